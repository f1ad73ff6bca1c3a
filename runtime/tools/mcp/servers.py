"""The MCP servers that a run or a worker has started. All the tools of one server share its session.

A server may have state, so no two runs of a batch have it at once, and none gets one that another has changed. But a
server takes long to start. So one that has only answered `readonly` calls is handed on to the batch's next run.
It must have started before its run's first step. One that starts later may load what the steps so far have made.
"""

from typing import TYPE_CHECKING, TypeAlias

from calculus.servers import Address
from runtime.tools.target import Target

if TYPE_CHECKING:
    from runtime.tools.mcp.session import Session

_Key: TypeAlias = tuple[Address, str | None]


class Servers:
    def __init__(self, hands_on: bool = False) -> None:
        """With `hands_on`, it is for runs that follow one another, and its owner calls `close` after the last."""
        self._hands_on = hands_on
        self._in_use: dict[_Key, Session] = {}
        self._left_over: dict[_Key, Session] = {}  # from the run before
        self._spoilt: set[Session] = set()

    @property
    def has_any(self) -> bool:
        return bool(self._in_use or self._left_over)

    def session(self, target: Target, before_first_step: bool = False) -> "Session":
        from runtime.tools.mcp.session import Session

        assert target.server
        key = target.server.address, target.folder
        if key in self._left_over:
            self._in_use[key] = self._left_over.pop(key)
        elif key not in self._in_use:
            self._in_use[key] = Session(*key)
            if not before_first_step:
                self.spoil(self._in_use[key])
        return self._in_use[key]

    def spoil(self, session: "Session") -> None:
        """It may hold something of this run, or may still be at work on a call that was cut off."""
        self._spoilt.add(session)

    @property
    def are_making_changes(self) -> bool:
        return any(session.changes for session in self._in_use.values())

    async def let_changes_finish(self, seconds: float) -> None:
        """Those that were cut off, as by a `timeout`. To end their servers would leave their work half done."""
        from asyncio import wait

        if changes := [change for session in self._in_use.values() for change in session.changes]:
            await wait(changes, timeout=seconds)

    async def end_run(self) -> None:
        kept = [key for key, session in self._in_use.items() if self._hands_on and session not in self._spoilt]
        handed_on = {key: self._in_use.pop(key) for key in kept}
        try:
            await self.close()
        finally:
            self._left_over |= handed_on

    async def close(self) -> None:
        for sessions in self._in_use, self._left_over:
            while sessions:
                _, session = sessions.popitem()
                await session.close()
        self._spoilt.clear()
