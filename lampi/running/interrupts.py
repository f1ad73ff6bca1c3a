"""Work that must end in good order. Ctrl-C or a cancelled task sets its `stop` event, and then waits for it."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeAlias, TypeVar

from runtime.loop import PrivateLoop

T = TypeVar("T")
Work: TypeAlias = Callable[[asyncio.Event], Coroutine[Any, Any, T]]


async def gently(work: Work[T], cancelled: Callable[[BaseException, T], object] = lambda stop, result: None) -> T:
    """`cancelled` is shown a cancellation and the result, before the cancellation goes on."""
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


def blocking(work: Work[T], interrupted: Callable[[BaseException, T], BaseException] | None = None) -> T:
    """For synchronous code. After Ctrl-C it raises what `interrupted` makes of it and the result, if given."""
    stop = asyncio.Event()
    results: list[T] = []
    running: asyncio.AbstractEventLoop | None = None

    def stop_from_another_thread() -> None:
        if running:
            running.call_soon_threadsafe(stop.set)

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
        loop.run(main())
    finally:
        loop.close()
    if interrupted and stop.is_set():
        raise interrupted(KeyboardInterrupt(), results[0])
    return results[0]
