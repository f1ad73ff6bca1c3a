"""A run as a stream of events that ends with its result.

The run is a task on the reader's event loop, and starts nothing until the reader has asked for more than it has been
given. So a reader who leaves at an event causes no further call, however long it takes Python to notice that it left.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

from calculus.diagnostics import LampiError
from lampi.running import runs
from lampi.running.recordings import find
from lampi.running.result import Result
from runtime.journal.log import Event
from runtime.runs import Run

_left: dict["asyncio.Task[Result]", str | None] = {}
"""The runs that are stopping because their readers left, with their ids."""


async def let_stop(run: str | None) -> None:
    """If a run was left on this event loop, wait until it can be resumed. No other run holds this up."""
    loop = asyncio.get_running_loop()
    stopping = {id: task for task, id in _left.copy().items() if task.get_loop() is loop}
    with suppress(LampiError):  # it is for the resume to say what is wrong with the name
        if stopping and (task := stopping.get(find(run))):
            await asyncio.wait([task])


class Stream(AsyncIterator[Event | Result]):
    """Each `Event` of a run, and last its `Result`. The run begins when the first is asked for."""

    def __init__(self, begin: Callable[[], Run], resumes: str | None = None) -> None:
        self._begin, self._resumes = begin, resumes
        self._events: asyncio.Queue[Event | None] = asyncio.Queue()
        self._caught_up = asyncio.Event()
        self._running: tuple[Run, asyncio.Task[Result]] | None = None
        self._over = False

    @property
    def run(self) -> str | None:
        """The id in the journal, once the run has begun."""
        return self._running[0].id if self._running else None

    async def __anext__(self) -> Event | Result:
        if self._over:
            raise StopAsyncIteration
        try:
            if self._running is None:
                if self._resumes:
                    await let_stop(self._resumes)
                self._running = self._start()
            if self._events.empty():
                self._caught_up.set()
            if event := await self._events.get():
                return event
            self._over = True
            return self._running[1].result()
        except BaseException:
            self._leave()
            raise

    async def aclose(self) -> None:
        """Stop the run, and wait until it has stopped."""
        self._leave()
        if self._running:
            await asyncio.wait([self._running[1]])

    def __del__(self) -> None:
        self._leave()

    def _start(self) -> tuple[Run, "asyncio.Task[Result]"]:
        """Nothing that the task holds refers to the stream, so `break` frees the stream at once."""
        run, events, caught_up = self._begin(), self._events, self._caught_up
        listener = run.log.on_event

        def pass_on(event: Event) -> None:
            if listener:
                listener(event)
            caught_up.clear()
            events.put_nowait(event)

        run.log.on_event = pass_on
        task = asyncio.create_task(runs.afinish(run, pace=caught_up.wait))
        task.add_done_callback(lambda _: events.put_nowait(None))
        return run, task

    def _leave(self) -> None:
        """The collector may call this in any thread."""
        was_over, self._over = self._over, True
        if was_over or self._running is None:
            return
        run, task = self._running
        if not task.done() and not task.get_loop().is_closed():
            _left[task] = run.id
            task.add_done_callback(_left.pop)
            run.interrupt()
            task.get_loop().call_soon_threadsafe(self._caught_up.set)
