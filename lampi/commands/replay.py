"""`lampi replay`"""

import click

from lampi import api
from lampi.commands.common import json_option, reporting
from lampi.commands.reports import BLANK, report


@click.command("replay")
@click.argument("run", default="last")
@json_option
def command(run: str, as_json: bool) -> None:
    """Run a recorded run again, with no key, no call and no spend. RUN is an id, or `last`."""
    with reporting(as_json, **BLANK):
        result = api.replay(run)
    report(result, as_json, "replayed" + " a simulation" * result.simulated + " at no cost")
