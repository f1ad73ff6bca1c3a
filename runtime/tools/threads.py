"""Threads for Python functions that block."""

import asyncio
import atexit
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import copy_context
from queue import SimpleQueue
from threading import Event, Semaphore, Thread
from typing import TypeVar

T = TypeVar("T")
_unfinished: set[Event] = set()  # one for each running function that may be changing the world
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unfinished.clear)


@atexit.register
def _wait_for_unfinished() -> None:
    """A function may outlive its `timeout`, and its run. To end the process under it would leave its work half done."""
    with suppress(KeyboardInterrupt):
        if not all(finished.wait(1) for finished in _unfinished.copy()):
            print("lampi: waiting for tools that have begun to finish; Ctrl-C cuts them off", file=sys.stderr)
        for finished in _unfinished.copy():
            finished.wait()


@contextmanager
def _holding_up_exit() -> Iterator[None]:
    _unfinished.add(finished := Event())
    try:
        yield
    finally:
        _unfinished.remove(finished)
        finished.set()


class Threads:
    """Unlike those of ThreadPoolExecutor they are daemons, so a tool that hangs cannot keep Ctrl-C from working."""

    def __init__(self, most: int = 1) -> None:
        self._most = most
        self._work: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._idle = Semaphore(0)
        self._count = 0

    def call(self, function: Callable[[], T], must_finish: bool = False) -> "asyncio.Future[T]":
        """The function must not raise. If it `must_finish`, then once it has begun the process waits for it at exit."""
        loop, context = asyncio.get_running_loop(), copy_context()
        future: asyncio.Future[T] = loop.create_future()

        def deliver(result: T) -> None:
            if not future.done():
                future.set_result(result)

        def work() -> None:
            if not future.done():
                with _holding_up_exit() if must_finish else nullcontext():
                    result = context.run(function)
                with suppress(RuntimeError):  # the run is over, and its loop closed
                    loop.call_soon_threadsafe(deliver, result)

        self._work.put(work)
        if not self._idle.acquire(blocking=False) and self._count < self._most:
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
