"""`lampi check`"""

from decimal import Decimal

import click

from calculus.check import ASSUMED_TOKENS, check
from lampi.commands.common import finish, json_option, reporting, say
from lampi.files import open_file


@click.command("check")
@click.argument("file")
@click.option("--model", metavar="NAME", help="Price the agents that name no model as this one.")
@click.option(
    "--assume-tokens",
    type=click.IntRange(0, 10**9),
    default=ASSUMED_TOKENS,
    show_default=True,
    metavar="N",
    help="The size of the input, and of each tool result, in the bound on dollars.",
)
@json_option
def command(file: str, model: str | None, assume_tokens: int, as_json: bool) -> None:
    """Show the type, effects, confluence and worst-case cost of FILE. Nothing is run."""

    def prices(name: str | None, base_url: str | None) -> tuple[Decimal, Decimal] | None:
        from runtime.prices import rates

        return rates(name or model, base_url)

    with reporting(as_json, type=None, effects=None, confluent=False, cost={"calls": None, "usd": None}):
        report = check(open_file(file).program, prices=prices, assumed_tokens=assume_tokens)
    if not as_json:
        say(report.render())
    finish("ok", report.to_json() if as_json else None)
