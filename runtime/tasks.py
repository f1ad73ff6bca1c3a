"""The driver's side of the event loop: a task for each effect that must be awaited, and an inbox for the results.

A task that ends only adds to the inbox. The driver moves its job on later, in its own order.
"""

from collections import deque
from typing import TYPE_CHECKING

from attrs import define, field

from runtime.effects import Await, OnThread
from runtime.jobs import Job

if TYPE_CHECKING:
    import asyncio

MOST_THREADS = 1024
"""For the calls that a run waits for. One that was cut off and runs on does not count, so it holds up no other."""


@define(eq=False)
class Tasks:
    inbox: deque[tuple[Job, object]] = field(factory=deque)
    """The jobs that can move, each with the result of its last effect."""
    cancelled: "list[asyncio.Task[None]]" = field(factory=list)
    """They may still be cleaning up."""
    _to_launch: list[Job] = field(factory=list)
    _lack_a_thread: deque[Job] = field(factory=deque)
    _on_threads: set[Job] = field(factory=set)
    _waker: "asyncio.Future[None] | None" = None

    def add(self, job: Job) -> None:
        """It has begun to wait for an `Await`."""
        if type(job.waiting) is OnThread:
            job.set_queued(True)
            self._lack_a_thread.append(job)
        else:
            self._to_launch.append(job)

    def launch(self, loop: "asyncio.AbstractEventLoop") -> None:
        for job in self._to_launch:
            if isinstance(job.waiting, Await):
                job.waiting = loop.create_task(self._await(job, job.waiting))
        self._to_launch.clear()
        while self._lack_a_thread and len(self._on_threads) < MOST_THREADS:
            job = self._lack_a_thread.popleft()
            if isinstance(job.waiting, Await):
                job.set_queued(False)
                self._on_threads.add(job)
                job.waiting = loop.create_task(self._await(job, job.waiting))

    def cancel(self, job: Job, task: "asyncio.Task[None]") -> None:
        task.cancel()
        self.cancelled.append(task)
        self._on_threads.discard(job)

    def forget_cleaned_up(self) -> None:
        self.cancelled = [task for task in self.cancelled if not task.done()]

    def deliver(self, job: Job, result: object) -> None:
        job.waiting = None
        self.inbox.append((job, result))
        if self._waker:
            self.wake()

    def waker(self, loop: "asyncio.AbstractEventLoop") -> "asyncio.Future[None]":
        """It is done at the next `deliver` or `wake`."""
        self._waker = loop.create_future()
        return self._waker

    def wake(self) -> None:
        waker, self._waker = self._waker, None
        if waker and not waker.done():
            waker.set_result(None)

    def wake_from_anywhere(self) -> None:
        """For a signal handler or another thread."""
        waker = self._waker
        if waker and not waker.get_loop().is_closed():
            waker.get_loop().call_soon_threadsafe(self.wake)

    async def _await(self, job: Job, start: Await) -> None:
        job.started = True
        try:
            result = await start()
        except Exception as problem:
            result = problem
        if job.waiting is not None:  # a function may swallow its cancellation
            self._on_threads.discard(job)
            self.deliver(job, result)
