"""`lampi resume`"""

import json
import os
from typing import Any, cast

import click

from calculus.diagnostics import LampiError, error
from calculus.files import read_source
from lampi.commands.cluster import cluster_options
from lampi.commands.common import TEXT, reporting
from lampi.commands.reports import BLANK, limit_options, report, watching
from lampi.files import rebuild
from lampi.running import runs
from lampi.running.interrupts import blocking
from lampi.running.options import ResumeOptions
from lampi.temporal.cluster import Temporal, home_of
from lampi.terminal import say
from runtime.journal.records import Assume, Decision
from runtime.runs import Run
from runtime.tools.python import plain


@click.command("resume")
@click.argument("run", default="last")
@click.option("--approve", is_flag=True, help="Run the tool calls that the run stopped at.")
@click.option("--decline", is_flag=True, help="Let them fail instead.")
@click.option(
    "--assume", type=TEXT, metavar="RESULT", help="Take this JSON as the result of the call that it stopped at."
)
@limit_options
@cluster_options
def command(
    run: str,
    approve: bool,
    decline: bool,
    assume: str | None,
    cluster: Temporal | None,
    quiet: bool,
    as_json: bool,
    **given: Any,
) -> None:
    """Go on with a run, repeating no recorded call. RUN is an id, or `last`."""
    with reporting(as_json, **BLANK):
        decision = _decision(approve, decline, assume)
        cluster = cluster or home_of(run)
        with watching(quiet or as_json or cluster is not None, simulated=False) as watchers:
            options = cast(ResumeOptions, {**given, **watchers})  # click's options have these names
            if cluster:
                result = blocking(cluster.resuming(run, decision, options))
            else:
                reopened = runs.reopen(run, decision, options, rebuild)
                _note_edits(reopened)
                result = runs.finish(reopened)
    report(result, as_json)


def _decision(approve: bool, decline: bool, assume: str | None) -> Decision | None:
    if approve + decline + (assume is not None) > 1:
        raise error("config", "give only one of --approve, --decline and --assume")
    if approve or decline:
        return approve
    try:
        return None if assume is None else Assume(plain(json.loads(assume)))
    except (ValueError, TypeError):
        raise error("config", "--assume takes JSON", hint="""write a text as '"sent"', and `()` as null""") from None


def _note_edits(run: Run) -> None:
    for source in run.program.sources:
        try:
            edited = read_source(os.path.join(run.folder, source.name)).text != source.text
        except LampiError:
            continue
        if edited:
            say(f"note: {source.name} has changed; this is still the program that the run began with", err=True)
            say(f"      to go on with the new one, add `--fork {run.id}` to `lampi run`", err=True)
