"""What `run`, `resume` and `replay` share: their options, and how they report."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, TypedDict

import click
from attrs import evolve

from calculus.data import Data
from calculus.diagnostics import Diagnostic
from cek.requests import FREE
from cek.values.data import to_json
from lampi.commands.common import F, finish, json_option, price_option
from lampi.costs import cost_to_json, spend
from lampi.display import Display
from lampi.running.result import Result
from lampi.terminal import output, say
from runtime.journal.log import Event
from runtime.ledger import DEFAULT_BUDGET, DEFAULT_IN_FLIGHT
from runtime.options import DEFAULT_ATTEMPTS
from runtime.questions import Question

BLANK: dict[str, Any] = {
    "value": None, "store": {}, "cost": cost_to_json(FREE), "pending": [], "notes": [], "run": None,
}  # fmt: skip
"""The JSON keys of a run that never began."""

_HOW_TO_GO_ON = {
    "budget": "go on with `lampi resume {run} --budget USD`, giving the new total",
    "steps": "go on with `lampi resume {run} --max-steps N`, giving the new total",
    "approval": "decide with `lampi resume {run} --approve` or `--decline`",
    "unknown": "find out whether it took effect; then `lampi resume {run}` with `--assume RESULT` if it did,\n"
    "`--approve` to run it again, or `--decline` to let it fail",
    "question": "answer with `lampi resume {run} --answer JSON`, or `--decline`",
    "interrupted": "go on with `lampi resume {run}`",
    "config": "once that is put right, go on with `lampi resume {run}`",
    "provider": "`lampi resume {run}` tries this call again, and repeats no other",
    "tool": "`lampi resume {run}` tries this call again, and repeats no other;\n"
    "it asks first if the tool may have changed the world",
}


def limit_options(command: F) -> F:
    """Those that `resume` may change."""
    options = [
        click.option("--budget", metavar="USD", help=f"The most that the run may spend.  [default: {DEFAULT_BUDGET}]"),
        click.option("--max-steps", type=int, metavar="N", help="Stop after so many steps of the machine."),
        click.option(
            "--max-in-flight", type=int, metavar="N", help=f"Model calls at once.  [default: {DEFAULT_IN_FLIGHT}]"
        ),
        click.option(
            "--attempts",
            type=int,
            metavar="N",
            help=f"Tries of a call whose provider is busy.  [default: {DEFAULT_ATTEMPTS}]",
        ),
        click.option("--base-url", metavar="URL", help="The server for agents that name none."),
        click.option(
            "--trust",
            metavar="URL",
            multiple=True,
            callback=lambda _, __, urls: urls or None,
            help="Let the program send your key to this server.",
        ),
        price_option("Dollars for a million tokens, for --model and any model with no known price."),
        click.option("--quiet", "-q", is_flag=True, help="Do not show calls as they happen."),
        json_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command


class Watchers(TypedDict):
    on_event: Callable[[Event], object] | None
    approve: Callable[[Question], object] | None
    ask: Callable[[Question], object] | None


@contextmanager
def watching(quiet: bool, simulated: bool) -> Iterator[Watchers]:
    """The options that let a person follow a run, and answer it if they are at a terminal."""
    display = Display(simulated)
    at_terminal = sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()
    person = display.ask if at_terminal else None
    try:
        yield {"on_event": None if quiet else display, "approve": person, "ask": person}
    finally:
        display.close()


def report(result: Result, as_json: bool, summary: str | None = None) -> NoReturn:
    error = result.error and _with_how_to_go_on(result.error, result)
    if as_json:
        finish(result.status, {**result.to_json(), "error": error and error.to_json()})
    if error:
        say(error.render("error" if result.status in ("failed", "rejected") else result.status), err=True)
        if result.status == "stopped":
            for name, value in result.store.items():
                say(f"so far, {name} = {to_json(value)[:500]}", err=True)
    else:
        say(_shown(result.value))
    for note in result.notes:
        say(f"note: {note}", err=True)
    if summary or result.cost != FREE or result.simulated:
        summary = summary or spend(result.cost, result.simulated)
        say(f"{summary}; run {result.run}" if result.run else summary, err=True)
    finish(result.status)


def _shown(value: Data) -> str:
    """A text as it is, and anything else as JSON, which a terminal gets over several lines if it is long."""
    if value is None or isinstance(value, str):
        return "()" if value is None else value
    text = to_json(value)
    if output().isatty() and isinstance(value, list | dict) and 100 < len(text) < 4000:
        return json.dumps(value, ensure_ascii=False, indent=2)
    return text


def _with_how_to_go_on(error: Diagnostic, result: Result) -> Diagnostic:
    if result.run is None:
        return error
    kinds = sorted({question.reason for question in result.pending}) if result.pending else [error.kind]
    ways = [_HOW_TO_GO_ON[kind].format(run=result.run) for kind in kinds if kind in _HOW_TO_GO_ON]
    if "unknown" in kinds and len(kinds) > 1:
        ways.append("while calls wait for different reasons, `--approve` runs none again unless `--only` names it")
    if len(result.pending) > 1:
        ways.append(f"add `--only ID` for one call alone. In order, they are {' '.join(q.id for q in result.pending)}")
    return evolve(error, hint="\n".join([error.hint, *ways]).strip())
