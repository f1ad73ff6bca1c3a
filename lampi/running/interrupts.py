"""Work that must end in good order. Ctrl-C or a cancelled task sets its `stop` event, and then waits for it."""

import signal
from collections.abc import Callable, Coroutine, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from runtime.loop import PrivateLoop

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")
Stop = TypeVar("Stop", bound=BaseException)
Work: TypeAlias = Callable[["asyncio.Event"], Coroutine[Any, Any, T]]
_TERMINATIONS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def name_in(stop: Stop, what: str, id: str | None, function: str) -> Stop:
    """Make an exception say which `run` or `batch` it stopped, and which function goes on with that."""
    vars(stop)[what] = id
    advice = f'go on with {function}("{id}")'
    if id and stop.args:  # anyio knows its own cancellations by their message
        stop.add_note(advice)
    elif id:
        stop.args = (advice,)
    return stop


@contextmanager
def on_termination(stop: Callable[[], object]) -> Iterator[None]:
    """Call `stop` for a signal that would kill the process. A second one does kill it."""

    def terminated(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        stop()

    with ExitStack() as handlers:
        with suppress(ValueError):  # not the main thread
            for number in _TERMINATIONS:
                if signal.getsignal(number) is signal.SIG_DFL:
                    handlers.callback(signal.signal, number, signal.signal(number, terminated))
        yield


async def gently(work: Work[T], cancelled: Callable[[BaseException, T], object] = lambda stop, result: None) -> T:
    """`cancelled` is shown a cancellation and the result, before the cancellation goes on."""
    import asyncio

    stop = asyncio.Event()
    task = asyncio.create_task(work(stop))
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError as cancellation:
        stop.set()
        [result] = await asyncio.gather(task, return_exceptions=True)
        if not isinstance(result, BaseException):
            cancelled(cancellation, result)
        raise


def blocking(
    work: Work[T],
    interrupted: Callable[[BaseException, T], BaseException] | None = None,
    until_terminated: bool = False,
) -> T:
    """For synchronous code. After Ctrl-C it raises what `interrupted` makes of it and the result, if given.

    With `until_terminated`, a signal to terminate counts as Ctrl-C.
    """
    import asyncio

    stop = asyncio.Event()
    results: list[T] = []
    running: asyncio.AbstractEventLoop | None = None

    def stop_from_another_thread() -> None:
        if running:
            running.call_soon_threadsafe(stop.set)
        else:
            stop.set()

    async def main() -> None:
        nonlocal running
        running = asyncio.get_running_loop()
        task = asyncio.create_task(work(stop))
        try:
            results.append(await asyncio.shield(task))
        except asyncio.CancelledError:
            stop.set()
            results.append(await task)

    loop = PrivateLoop(stop_from_another_thread)
    try:
        with on_termination(stop_from_another_thread) if until_terminated else nullcontext():
            loop.run(main())
    finally:
        loop.close()
    if interrupted and stop.is_set():
        raise interrupted(KeyboardInterrupt(), results[0])
    return results[0]
