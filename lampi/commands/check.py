"""`lampi check`"""

import click

from calculus.check import ASSUMED_TOKENS
from lampi import api
from lampi.commands.common import finish, json_option, price_option, reporting
from lampi.terminal import say


@click.command("check")
@click.argument("file")
@click.option("--model", metavar="NAME", help="For agents that name none.")
@click.option("--base-url", metavar="URL", help="The server for agents that name none.")
@price_option("Dollars for a million tokens, for --model and any model with no known price.")
@click.option(
    "--assume-tokens",
    type=click.IntRange(0, 10**9),
    default=ASSUMED_TOKENS,
    show_default=True,
    metavar="N",
    help="The size of the input, and of each tool result, in the bound on dollars.",
)
@json_option
def command(
    file: str, model: str | None, base_url: str | None, price: dict[str, str] | None, assume_tokens: int, as_json: bool
) -> None:
    """Show the type, effects, confluence and worst-case cost of FILE. Nothing is run."""
    with reporting(as_json, type=None, effects=None, confluent=False, cost={"calls": None, "usd": None}):
        report = api.check(api.load(file), model=model, base_url=base_url, price=price, assume_tokens=assume_tokens)
    if not as_json:
        say(report.render())
    finish("ok", report.to_json() if as_json else None)
