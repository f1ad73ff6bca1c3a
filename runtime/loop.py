"""An event loop for callers that have none to lend."""

from collections.abc import Callable, Coroutine
from contextvars import copy_context
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import asyncio


class PrivateLoop:
    """Runs coroutines for synchronous code. It starts, and imports asyncio, only when it is first used.

    That code may itself be called from a loop, as in a notebook. A thread can run only one loop, so this one then runs
    on a helper thread while the caller waits, and Ctrl-C reaches it through `interrupt`.
    """

    def __init__(self, interrupt: Callable[[], object]) -> None:
        self._interrupt = interrupt
        self._runner: asyncio.Runner | None = None
        self._nested = False

    @property
    def started(self) -> bool:
        return self._runner is not None

    def run(self, coroutine: Coroutine[Any, Any, object]) -> None:
        runner, context = self._runner or self._start(), copy_context()
        self._do(lambda: runner.run(coroutine, context=context))

    def close(self) -> None:
        if self._runner:
            self._do(self._runner.close)

    def _start(self) -> "asyncio.Runner":
        import asyncio

        try:
            self._nested = bool(asyncio.get_running_loop())
        except RuntimeError:
            self._nested = False
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        return self._runner

    def _do(self, work: Callable[[], object]) -> None:
        if not self._nested:
            work()
            return
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1) as helper:
            try:
                helper.submit(work).result()
            except KeyboardInterrupt:
                self._interrupt()
                raise
