"""`lampi run --inputs`: a batch, with its results as JSON Lines."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, NoReturn, TextIO

from calculus.diagnostics import shortened
from calculus.program import Program
from cek.requests import FREE
from cek.values.data import to_json
from lampi.commands.common import finish
from lampi.commands.inputs import read_inputs
from lampi.costs import money, spend
from lampi.files import rebuild
from lampi.running.batches import Batch
from lampi.running.interrupts import blocking
from lampi.running.options import RunOptions
from lampi.running.result import Result
from lampi.terminal import output, say
from runtime.journal.batches import tally, worst
from runtime.questions import Reason

if TYPE_CHECKING:
    from lampi.temporal.cluster import Temporal

_WAITS: dict[Reason, str] = {
    "approval": "for approval",
    "unknown": "that may repeat a change to the world",
    "question": "for a person's answer",
}


def run_batch(program: Program, path: str, cluster: "Temporal | None", quiet: bool, given: RunOptions) -> NoReturn:
    write_lines(Batch.of(program, read_inputs(path), given, None), cluster, quiet)


def write_lines(batch: Batch, cluster: "Temporal | None", quiet: bool) -> NoReturn:
    """Take a batch as far as it goes, and write a line for each of its inputs."""
    numbers = list(batch.standings)
    statuses, notes = Counter[str](), Counter[str]()
    early: dict[int, Result] = {}  # those that ended before an earlier one
    first_errors: dict[str, str] = {}  # by status, since the lines often go to a file
    waits: dict[Reason, list[int]] = {}  # the line of each call that waits
    cost, written = FREE, 0

    def on_result(index: int, result: Result) -> None:
        """Each line is written as soon as those before it have been."""
        nonlocal cost, written
        early[index] = result
        cost += result.cost
        statuses[result.status] += 1
        notes.update(result.notes)
        while written in early:
            number, due = numbers[written], early.pop(written)
            progress.write(to_json({"line": number, "batch": batch.id, **due.to_json()}, ascii=True))
            if due.error:
                first_errors.setdefault(due.status, f"line {number}: {shortened(due.error.message, 300)}")
            for call in due.pending:
                waits.setdefault(call.reason, []).append(number)
            written += 1
        progress.advance(f"{tally(statuses)}; {money(cost.usd)}")

    batch.on_result = on_result
    with _progress(len(numbers), quiet, output()) as progress:
        work = partial(cluster.batching, batch) if cluster else partial(batch.locally, rebuild)
        blocking(work, until_terminated=True)
    for status, said in first_errors.items():
        say(f"{status}, first at {said}", err=True)
    for reason, lines in waits.items():
        count = len(lines)
        say(f"waiting, first at line {lines[0]}: {count:,} call{'s' * (count != 1)} {_WAITS[reason]}", err=True)
    for note, count in notes.items():
        say(f"note, in {count:,} run{'s' * (count != 1)}: {note}", err=True)
    summary = f"{tally(statuses) or 'no inputs'}; {spend(cost, batch.options.simulate)}"
    say(f"{summary}; batch {batch.id}" if batch.id else summary, err=True)
    if batch.id and statuses["stopped"]:
        say(f"hint: `lampi resume {batch.id}` goes on; add any new `--budget` or decision that it needs", err=True)
    if batch.id and "unknown" in waits:
        named = "`--approve --only ID`" if len(waits) > 1 else "`--approve`"
        say(f"hint: {named} makes a change again; `--decline` and `--assume RESULT` do not", err=True)
    finish(worst(statuses))


class _Progress(NamedTuple):
    advance: Callable[[str], None]
    """Counts one more run, and shows a note beside the bar."""
    write: Callable[[str], None]
    """Writes a line of output, without garbling a terminal that also shows the bar."""


@contextmanager
def _progress(total: int, quiet: bool, out: TextIO) -> Iterator[_Progress]:
    write = partial(print, file=out, flush=True)
    if quiet or not sys.stderr.isatty():
        yield _Progress(lambda note: None, write)
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=total)
        if out.isatty():
            write = partial(bar.console.out, highlight=False)
        yield _Progress(lambda note: bar.update(task, advance=1, description=note), write)
