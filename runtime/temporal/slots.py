"""How much a worker takes on, so that tools which hang cannot keep it from its other work.

A worker asks for an activity only while it has a free slot. A tool call that goes on for long gives its slot back, so
models and other tools are still served. Each tool then has a limit of its own, and a call over that is turned away, for
its run to offer again later, perhaps to another worker. A call that has hung for very long counts for nothing.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Lock

from temporalio.worker import (
    CustomSlotSupplier,
    SlotMarkUsedContext,
    SlotPermit,
    SlotReleaseContext,
    SlotReserveContext,
)

_LONG = 5.0  # seconds


class Slots(CustomSlotSupplier):
    """Temporal's own threads call the methods that are not `async`."""

    def __init__(self, count: int, hung_after: float) -> None:
        self._hung_after = hung_after
        self._count = self._free = count
        self._lock = Lock()
        self._freed = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self._calls = defaultdict[str, set[object]](set)  # by tool

    def has_room_for(self, tool: str) -> bool:
        return len(self._calls[tool]) < self._count

    @contextmanager
    def calling(self, tool: str) -> Iterator[None]:
        is_given_back = False

        def give_back() -> None:
            nonlocal is_given_back
            is_given_back = True
            self._add(1)

        calls, call = self._calls[tool], object()
        calls.add(call)
        timers = self._loop.call_later(_LONG, give_back), self._loop.call_later(self._hung_after, calls.discard, call)
        try:
            yield
        finally:
            for timer in timers:
                timer.cancel()
            calls.discard(call)
            if is_given_back:  # Temporal is about to release it again
                self._add(-1)

    async def reserve_slot(self, ctx: SlotReserveContext) -> SlotPermit:
        while not (permit := self.try_reserve_slot(ctx)):
            self._freed.clear()
            await self._freed.wait()
        return permit

    def try_reserve_slot(self, ctx: SlotReserveContext) -> SlotPermit | None:
        with self._lock:
            if self._free <= 0:
                return None
            self._free -= 1
            return SlotPermit()

    def mark_slot_used(self, ctx: SlotMarkUsedContext) -> None:
        pass

    def release_slot(self, ctx: SlotReleaseContext) -> None:
        self._add(1)

    def _add(self, slots: int) -> None:
        with self._lock:
            self._free += slots
            were_none_free = self._free == 1
        if were_none_free:
            with suppress(RuntimeError):  # the worker has ended, and its loop is closed
                self._loop.call_soon_threadsafe(self._freed.set)
