"""Keeps a computation inside the time that Temporal gives to one workflow task.

A task that takes too long is tried again for ever, and a worker that takes a run over must redo all its computing in
one task. Steps are no measure of that, since one may sort a million items. So the machine is run against a real clock,
and is *halted* when its time is up.

A replay must halt at the same place, whatever its clock says. Patch markers record the place: `workflow.patched` is
true when it is first called live, and in a replay only if the history has that marker. One names the call of `advance`,
and one the stride within it, so that a replay need not ask at every stride.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from time import monotonic, thread_time

from temporalio import workflow

from cek.machine import SLICE, Machine
from cek.requests import Completion, Request

_STRIDE = 100  # steps between two looks at the clock
_overran: deque[str] = deque(maxlen=1000)
"""Executions in which one stride outlasted a task on this worker. On the next try, they halt at once."""


class Stopwatch:
    def __init__(self) -> None:
        self._info = workflow.info()
        self._timeout = self._info.task_timeout.total_seconds()
        self._processor_time = 0.0  # of the whole execution
        self._in_task = 0.0  # seconds that this task has taken, with the replay before it
        self._task: int | None = None  # the length of the history; None in a replay
        self._deadline = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        """Around work that does not yield."""
        task = None if workflow.unsafe.is_replaying() else self._info.get_current_history_length()
        if self._task not in (None, task):
            self._in_task = 0
        self._task = task
        began, processor_began = monotonic(), thread_time()
        used_up = self._processor_time > self._timeout / 3 or self._info.run_id in _overran
        self._deadline = 0 if used_up else began + self._timeout / 2 - self._in_task
        try:
            yield
        finally:
            self._processor_time += thread_time() - processor_began
            self._in_task += monotonic() - began
            if self._in_task > 0.9 * self._timeout and self._info.run_id not in _overran:
                _overran.append(self._info.run_id)

    @property
    def is_up(self) -> bool:
        return self._task is not None and monotonic() > self._deadline


class TimedMachine(Machine):
    """Once it has halted, it is for ever busy, and does nothing."""

    def start(self, stopwatch: Stopwatch) -> None:
        """Before anything else."""
        self.halted = False
        self.ignored: set[str] = set()
        """The requests that were completed after it halted."""
        self._stopwatch = stopwatch
        self._advances = 0

    @property
    def busy(self) -> bool:
        return self.halted or super().busy

    def advance(self, steps: int = SLICE) -> list[Request]:
        if self.halted:
            return []
        self._advances += 1
        marker, stop = f"halted at {self._advances}", self.steps + steps
        halts_in_replay = workflow.unsafe.is_replaying() and workflow.patched(marker)
        requests: list[Request] = []
        for stride in count():
            is_due = halts_in_replay or self._stopwatch.is_up
            self.halted = is_due and workflow.patched(marker) and workflow.patched(f"halted after {stride}")
            if self.halted:
                break
            requests += super().advance(min(_STRIDE, stop - self.steps))
            if self.steps >= stop or not self.busy:
                break
        return requests

    def complete(self, id: str, completion: Completion) -> None:
        if self.halted:
            self.ignored.add(id)
        else:
            super().complete(id, completion)
