"""What every subcommand shares: `--json`, exit statuses, and how an error is shown."""

import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, cast

import click

from calculus.attachments import File
from calculus.data import Data
from calculus.diagnostics import Diagnostic, LampiError, error, quotes_hint
from calculus.source import Source, Span
from cek.values.data import to_json
from lampi.terminal import output, say

if TYPE_CHECKING:
    from calculus.program import Program

F = TypeVar("F", bound=Callable[..., Any])
EXIT = {"ok": 0, "confluent": 0, "safe": 0, "rejected": 2, "stopped": 3, "incomplete": 3}
"""By status or verdict. Any other is a fault, and gives 1."""


def _text(value: str) -> str:
    """An argument read as UTF-8, whatever the locale."""
    try:
        return os.fsencode(value).decode()
    except UnicodeError:
        raise click.BadParameter("it is not UTF-8 text") from None


TEXT = click.types.FuncParamType(_text)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def price_option(help: str) -> Callable[[F], F]:
    """`--price IN OUT`, which reaches the command as the `price` of `lampi.run`."""

    def stated(context: object, option: object, given: tuple[str, str] | None) -> dict[str, str] | None:
        return given and {"input": given[0], "output": given[1]}

    return click.option("--price", nargs=2, metavar="IN OUT", callback=stated, help=help)


input_json_option = click.option("--input-json", type=TEXT, metavar="TEXT", help="Any JSON, as the input.")


attach_option = click.option(
    "--attach", metavar="FILE", multiple=True, help="Add an image, a PDF or a text file to the input. May be repeated."
)


def attached(program: "Program", input: object, paths: Sequence[str], untyped: bool = False) -> object:
    """The input, with the files of `--attach`."""
    if not paths:
        return input
    from cek.inputs import with_attachments

    return with_attachments(program, cast(Data, input), [File(path) for path in paths], untyped)


def input_of(text: str | None, as_json: str | None) -> object:
    """The input that a command was given, if any."""
    if as_json is None:
        return text
    if text is not None:
        raise error("config", "give a text as the input, or --input-json, but not both")
    value = read_json(Source("--input-json", as_json), "the input", hint='write a text in quotes: "like this"')
    return () if value is None else value


def read_json(source: Source, what: str, hint: str = "") -> Any:
    try:
        return json.loads(source.text)
    except json.JSONDecodeError as problem:
        place = Span(source, problem.pos, problem.pos + 1)
        raise error("config", f"{what} is not JSON: {problem.msg}", place, quotes_hint(place) or hint) from None
    except (ValueError, RecursionError):
        raise error("limit", f"{source.name} holds a number that is too long, or is nested too deeply") from None


def finish(word: str, report: Mapping[str, object] | None = None) -> NoReturn:
    """Print the JSON report, if there is one, and exit as a status or verdict demands."""
    if report is not None:
        click.echo(to_json(report, ascii=True), output())
    sys.exit(EXIT.get(word, 1))


@contextmanager
def reporting(as_json: bool, **blank: object) -> Iterator[None]:
    """End the command on a rejection or Ctrl-C. `blank` holds the other keys of its JSON report."""
    try:
        yield
    except LampiError as problem:
        status, diagnostic = "rejected", problem.diagnostic
    except KeyboardInterrupt:
        status, diagnostic = "stopped", Diagnostic("interrupted", "interrupted")
    else:
        return
    if not as_json:
        say(diagnostic.render(), err=True)
    finish(status, {"status": status, **blank, "error": diagnostic.to_json()} if as_json else None)
