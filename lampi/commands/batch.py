"""`lampi run --inputs`: JSON Lines in, and JSON Lines out."""

import json
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from calculus.diagnostics import Diagnostic, error
from calculus.program import Program
from cek.requests import FREE, Data
from cek.values.data import to_json
from lampi.batches import Batch
from lampi.commands.common import finish
from lampi.costs import money, spend
from lampi.running.interrupts import blocking
from lampi.running.result import Result
from lampi.terminal import say

if TYPE_CHECKING:
    from lampi.temporal.cluster import Temporal

_WORST_FIRST = ("failed", "deadlock", "rejected", "stopped", "ok")


def run_batch(program: Program, path: str, cluster: "Temporal | None", quiet: bool, given: dict[str, Any]) -> NoReturn:
    numbers, inputs = _read(path)
    out, statuses, early, cost, written = sys.stdout, Counter[str](), dict[int, Result](), FREE, 0

    def on_result(index: int, result: Result) -> None:
        """Each line is written as soon as those before it have been."""
        nonlocal cost, written
        early[index], cost = result, cost + result.cost
        statuses[result.status] += 1
        while written in early:
            line = {"line": numbers[written], **early.pop(written).to_json()}
            show(partial(print, to_json(line, ascii=True), file=out, flush=True))
            written += 1
        advance(f"{_tally(statuses)}; {money(cost.usd)}")

    batch = Batch.of(program, inputs, given, on_result)
    with redirect_stdout(sys.stderr), _progress(len(inputs), quiet, out.isatty()) as (advance, show):
        blocking(partial(cluster.batching, batch) if cluster else batch.locally)
    say(f"{_tally(statuses) or 'no inputs'}; {spend(cost, batch.options.simulate)}", err=True)
    finish(next((status for status in _WORST_FIRST if statuses[status]), "ok"))


def _tally(statuses: Counter[str]) -> str:
    return ", ".join(f"{statuses[status]:,} {status}" for status in reversed(_WORST_FIRST) if statuses[status])


def _read(path: str) -> tuple[list[int], list[Data | Diagnostic]]:
    """The number and the value of each line that is not blank. The file may be far longer than a program."""
    try:
        with open(sys.stdin.fileno() if path == "-" else path, encoding="utf-8-sig", closefd=path != "-") as file:
            lines = {number: line for number, line in enumerate(file, start=1) if line.strip()}
    except UnicodeDecodeError:
        raise error("config", f"{path} is not UTF-8 text", hint="save it again with the encoding UTF-8") from None
    except (OSError, ValueError) as problem:
        raise error("config", f"cannot read {path}: {getattr(problem, 'strerror', problem)}") from None
    return list(lines), [_value(line, f"line {number} of {path}") for number, line in lines.items()]


def _value(line: str, where: str) -> Data | Diagnostic:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError) as problem:
        cause = f"{problem.msg} at column {problem.colno}" if isinstance(problem, json.JSONDecodeError) else problem
        return Diagnostic("config", f"{where} is not JSON: {cause}", hint='write a text in quotes: "like this"')
    return () if value is None else value


@contextmanager
def _progress(total: int, quiet: bool, shared: bool) -> Iterator[tuple[Callable[[str], None], Callable[[Any], None]]]:
    """A function that counts one more run, and one that writes a line without garbling a `shared` terminal."""
    if quiet or not sys.stderr.isatty():
        yield (lambda note: None), (lambda write: write())
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=total)

        def show(write: "partial[None]") -> None:
            bar.console.out(*write.args, highlight=False) if shared else write()

        yield (lambda note: bar.update(task, advance=1, description=note)), show
