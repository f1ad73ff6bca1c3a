"""Threads for Python functions that block."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from queue import SimpleQueue
from threading import Semaphore, Thread
from typing import TypeVar

T = TypeVar("T")
MOST_THREADS = 1024


class Threads:
    """Unlike those of ThreadPoolExecutor they are daemons, so a tool that hangs cannot keep Ctrl-C from working."""

    def __init__(self) -> None:
        self._work: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._idle = Semaphore(0)
        self._count = 0

    def call(self, function: Callable[..., T], *arguments: object) -> "asyncio.Future[T]":
        """The function must not raise."""
        loop, context = asyncio.get_running_loop(), copy_context()
        future: asyncio.Future[T] = loop.create_future()

        def deliver(result: T) -> None:
            if not future.done():
                future.set_result(result)

        def work() -> None:
            if not future.done():
                result = context.run(function, *arguments)
                with suppress(RuntimeError):  # the run is over, and its loop closed
                    loop.call_soon_threadsafe(deliver, result)

        self._work.put(work)
        if not self._idle.acquire(blocking=False) and self._count < MOST_THREADS:
            self._count += 1
            Thread(target=self._serve, name="lampi-tool", daemon=True).start()
        return future

    def _serve(self) -> None:
        while work := self._work.get():
            work()
            self._idle.release()

    def close(self) -> None:
        for _ in range(self._count):
            self._work.put(None)
