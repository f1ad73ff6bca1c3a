"""Keeps the activities of one execution inside Temporal's limits.

Temporal ends a workflow that has too many activities pending, schedules too many bytes in one workflow task, or lets
its history grow too far. So a call first takes a place at the gate, in order of arrival, and is then paced. Once the
gate is `full` no place is given out, and the workflow continues as new when the last call in flight has ended.
"""

import asyncio
from collections import deque
from datetime import timedelta
from typing import NamedTuple

from temporalio import workflow

from runtime.temporal.parcels import KEEP

BRIEF = timedelta(seconds=60)
_PER_TASK = 2_000_000  # bytes scheduled by one workflow task; at 4 MiB Temporal ends the workflow
_PENDING, _MOST_PENDING = 128, 1000  # at 2,000 activities a workflow stalls
_EVENTS, _GROWTH = 9_000, 8_000_000  # what one execution adds to its history; at 51,200 or 50 MB Temporal ends it


class _Waiter(NamedTuple):
    id: str
    size: int
    turn: "asyncio.Future[None]"


class Gate:
    def __init__(self, max_in_flight: int) -> None:
        self.flying: set[str] = set()
        """Requests that are with a worker, or that wait to try again."""
        self.shut = False
        """Set once the run has used up the time of this execution."""
        self._width = min(max(_PENDING, max_in_flight), _MOST_PENDING)
        self._queue: deque[_Waiter] = deque()
        self._size_at_start = workflow.info().get_current_history_size()
        self._let_through = 0  # bytes, some of which the history does not show yet
        self._pacing = asyncio.Lock()
        self._task = 0  # the length of the history, which tells one workflow task from the next
        self._in_task = 0  # bytes scheduled in that task

    @property
    def full(self) -> bool:
        """Whether this execution has no room for more calls."""
        info = workflow.info()
        grown = max(info.get_current_history_size() - self._size_at_start, self._let_through)
        return self.shut or info.get_current_history_length() > _EVENTS or grown > _GROWTH

    def enter(self, id: str, size: int) -> "asyncio.Future[None] | None":
        """None, or what to wait for. Cancelling that gives up the place."""
        if not self._queue and self._take(id, size):
            return None
        turn = asyncio.get_running_loop().create_future()
        self._queue.append(_Waiter(id, size, turn))
        return turn

    def release(self) -> None:
        """Give the places that have come free to those that wait."""
        while self._queue:
            id, size, turn = self._queue[0]
            if not turn.done():
                if not self._take(id, size):
                    return
                turn.set_result(None)
            self._queue.popleft()

    async def pace(self, size: int) -> None:
        """Wait for a workflow task that can schedule so many more bytes."""
        async with self._pacing:
            while self._task == (task := workflow.info().get_current_history_length()):
                if self._in_task + size <= _PER_TASK:
                    self._in_task += size
                    return
                await end_task()
            self._task, self._in_task = task, size

    def _take(self, id: str, size: int) -> bool:
        if self.full or len(self.flying) >= self._width:
            return False
        self._let_through += size
        self.flying.add(id)
        return True


async def end_task() -> None:
    """Go on in the next workflow task, which brings any timers, answers and signals that are due."""
    await workflow.execute_activity(KEEP, start_to_close_timeout=BRIEF, summary="yield")
