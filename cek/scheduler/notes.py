"""Notes on a run, such as that a loop ran out of turns, or an agent out of tool calls.

A note is no step, and no program can see it. It is kept only once all the work before it is confirmed, so a run has the
same notes with overlap and without.
"""

from functools import partial

from calculus.library import name_at
from calculus.source import NOWHERE, Span
from cek.engine.operations import Note
from cek.lead import Doubt
from cek.scheduler.processes import Process
from cek.scheduler.state import Scheduler


def note(scheduler: Scheduler, process: Process, operation: Note) -> None:
    if operation.reached not in scheduler.reached:
        doubt = Doubt.of(process.ahead_of)
        doubt.when_over(partial(_keep, scheduler, operation.reached, doubt))
    scheduler.resume(process, operation.value)


def _keep(scheduler: Scheduler, reached: Span | str, doubt: Doubt) -> None:
    if not doubt.is_undone and reached not in scheduler.reached:
        scheduler.reached += (reached,)


def in_words(reached: Span | str) -> str:
    """A loop of the library is named and not placed, since a team built in Python has other places on a resume."""
    if isinstance(reached, str):
        return reached
    in_the_library = reached.source.library and reached is not NOWHERE
    loop = f"`{name_at(reached)}`" if in_the_library else f"the loop at {reached}"
    return f"{loop} ran out of turns, and gave the value that it had by then"
