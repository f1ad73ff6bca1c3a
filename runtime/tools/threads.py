"""Threads for Python functions that block."""

import asyncio
import atexit
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from threading import Event, Lock, Thread
from typing import TypeAlias, TypeVar

T = TypeVar("T")
_Work: TypeAlias = Callable[[Callable[[], None]], None]
"""It is given a function that frees its thread, to call before it passes on its result."""
_Mailbox: TypeAlias = SimpleQueue[_Work | None]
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
    """Unlike those of ThreadPoolExecutor they are daemons, so a tool that hangs cannot keep Ctrl-C from working.

    The thread that was last to be free is the next to be used, so calls that follow one another stay on one thread.
    """

    def __init__(self, most: float = 1) -> None:
        self._most = most
        self._lock = Lock()
        self._idle: list[_Mailbox] = []
        self._all: list[_Mailbox] = []
        self._waiting: deque[_Work] = deque()

    def call(self, function: Callable[[], T], must_finish: bool = False) -> "asyncio.Future[T]":
        """The function must not raise. If it `must_finish`, then once it has begun the process waits for it at exit."""
        loop, context = asyncio.get_running_loop(), copy_context()
        future: asyncio.Future[T] = loop.create_future()

        def deliver(result: T) -> None:
            if not future.done():
                future.set_result(result)

        def work(free: Callable[[], None]) -> None:
            if future.done():
                return free()
            with _holding_up_exit() if must_finish else nullcontext():
                result = context.run(function)
            free()
            with suppress(RuntimeError):  # the run is over, and its loop closed
                loop.call_soon_threadsafe(deliver, result)

        with self._lock:
            if self._idle:
                self._idle.pop().put(work)
                return future
            self._waiting.append(work)
        if len(self._all) < self._most:
            self._add_thread()
        return future

    def _add_thread(self) -> None:
        mailbox: _Mailbox = SimpleQueue()
        with suppress(RuntimeError):  # the system allows no more, so the work waits for one to be free
            Thread(target=self._serve, args=(mailbox,), name="lampi-tool", daemon=True).start()
            self._all.append(mailbox)
            self._free(mailbox)

    def _serve(self, mailbox: _Mailbox) -> None:
        while work := mailbox.get():
            work(partial(self._free, mailbox))

    def _free(self, mailbox: _Mailbox) -> None:
        with self._lock:
            if self._waiting:
                mailbox.put(self._waiting.popleft())
            else:
                self._idle.append(mailbox)

    def close(self) -> None:
        for mailbox in self._all:
            mailbox.put(None)
