"""A server as a run knows it, which outlives any one connection.

A connection that is lost is replaced at the next need, and so is one that leaves a request unanswered for too long. A
request that it took with it is sent once more if that is safe.

A call that may change the world is never sent twice. So before such a call the server is asked for its tools, which
finds out about a death since the last call, while that is still harmless. Nor is it cancelled once it is sent, which
would leave its work half done: a caller that is cut off only stops waiting for it.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar, cast

from mcp import Client, MCPError, types
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError, SessionNotFoundError

from calculus.data import Data
from calculus.diagnostics import LampiError, did_you_mean, error
from calculus.servers import Address, Server, among
from cek.engine.servers import Listed
from runtime.models.sizes import declared_size
from runtime.tools.mcp.connection import Connection
from runtime.tools.mcp.content import arguments_for, result_of
from runtime.tools.mcp.errors import reason
from runtime.tools.target import Target

T = TypeVar("T")
_LOST = ConnectionClosedError, RequestTimeoutError, SessionNotFoundError
_MOST_PAGES = 1000


class Session:
    def __init__(self, address: Address, folder: str | None) -> None:
        self._address, self._folder = address, folder
        self._connections: list[Connection] = []  # the last is the current one, and the others are closing
        self._tools: dict[str, types.Tool] = {}
        self._probe: asyncio.Task[None] | None = None
        self.changes: set[asyncio.Task[types.CallToolResult]] = set()
        """The calls under way that are not made twice, whether or not anyone still waits for them."""

    async def check(self, target: Target) -> list[Listed]:
        """Raises LampiError unless the server is up, and has what the program asks of it. Gives what a lister lists."""
        assert target.server
        if target.lists:
            return await self._listing(target.server)
        await self._find(target.own_name)
        return []

    async def call(self, target: Target, argument: Data) -> Data:
        """Raises LampiError only if the call was not made."""
        assert target.server
        if target.lists:
            return cast(Data, await self._listing(target.server))
        if not target.repeatable:
            await self._list()
        tool = await self._find(target.own_name)
        arguments = arguments_for(tool, target.shape, argument)
        # Half of a surrogate pair would break the connection, and the SDK would send NaN as null.
        json.dumps(arguments, ensure_ascii=False, allow_nan=False).encode()

        async def send(client: Client) -> types.CallToolResult:
            return await client.call_tool(tool.name, arguments)

        try:
            result = await (self._twice(send) if target.repeatable else self._to_the_end(send))
        except _LOST as problem:
            outcome = "" if target.repeatable else " It may have taken effect, so it was not made again."
            raise ConnectionError(f"its server was lost during the call ({reason(problem)}).{outcome}") from problem
        except MCPError as problem:
            raise RuntimeError(reason(problem)) from problem
        return result_of(result, target.gives)

    async def close(self) -> None:
        tasks = [task for task in (self._probe, *self.changes) if task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for connection in self._connections:
            connection.close()
        await asyncio.gather(*[connection.owner for connection in self._connections], return_exceptions=True)

    async def _listing(self, server: Server) -> list[Listed]:
        """The tools that an agent gets. Raises LampiError if the program names another, or they are too large."""
        await self._list()
        for name in server.names:
            self._require(name)
        chosen = [tool for name, tool in self._tools.items() if among(name, server.only)]
        size = sum(_size(tool, server.prefix) for tool in chosen)
        if size > server.max_bytes:
            problem = (
                f"the tools of the MCP server `{self._address}` would add {size:,} bytes to each request, "
                f"and its `max_bytes` is {server.max_bytes:,}"
            )
            raise error("config", problem, hint="choose some of them with `only`, or raise `max_bytes`")
        return [
            {"name": tool.name, "description": _about(tool), "schema": json.dumps(tool.input_schema)} for tool in chosen
        ]

    async def _find(self, name: str) -> types.Tool:
        if name not in self._tools:
            await self._list()
        return self._require(name)

    def _require(self, name: str) -> types.Tool:
        if name not in self._tools:
            hint = did_you_mean(name, self._tools) or f"it has {', '.join(self._tools) or 'none'}"
            raise error("config", f"the MCP server `{self._address}` has no tool `{name}`", hint=hint)
        return self._tools[name]

    async def _list(self) -> None:
        try:
            self._tools = await self._twice(_all_tools)
        except (MCPError, ValueError) as problem:
            raise self._connections[-1].failure("did not list its tools", reason(problem)) from problem

    async def _to_the_end(self, change: Callable[[Client], Awaitable[types.CallToolResult]]) -> types.CallToolResult:
        task = asyncio.create_task(_through(self._connection(), change))
        self.changes.add(task)
        task.add_done_callback(self._forget)
        return await asyncio.shield(task)

    def _forget(self, change: asyncio.Task[types.CallToolResult]) -> None:
        self.changes.remove(change)
        if not change.cancelled():
            change.exception()  # or asyncio would print a failure that no one waited for

    async def _twice(self, request: Callable[[Client], Awaitable[T]]) -> T:
        try:
            return await self._once(request)
        except _LOST:
            return await self._once(request)

    def _connection(self) -> Connection:
        if not self._connections or self._connections[-1].retired:
            closing = [connection for connection in self._connections if not connection.owner.done()]
            self._connections = [*closing, Connection(self._address, self._folder)]
        return self._connections[-1]

    async def _once(self, request: Callable[[Client], Awaitable[T]]) -> T:
        connection = self._connection()
        try:
            return await _through(connection, request)
        except asyncio.CancelledError:
            if not connection.retired and (self._probe is None or self._probe.done()):
                self._probe = asyncio.create_task(_probe(connection))
            raise


async def _through(connection: Connection, request: Callable[[Client], Awaitable[T]]) -> T:
    async with connection.client() as client:
        try:
            return await request(client)
        except _LOST:
            connection.retire()
            raise


async def _probe(connection: Connection) -> None:
    """If a `timeout` cuts off every call, none would wait long enough to find that the server hangs. This one does."""
    with suppress(MCPError, ValueError, LampiError):
        await _through(connection, _all_tools)


async def _all_tools(client: Client) -> dict[str, types.Tool]:
    tools: dict[str, types.Tool] = {}
    cursor = None
    for _ in range(_MOST_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools |= {tool.name: tool for tool in page.tools}
        if not (cursor := page.next_cursor):
            return tools
    raise ValueError(f"the list has over {_MOST_PAGES:,} pages")


def _size(tool: types.Tool, prefix: str) -> int:
    return declared_size({"name": prefix + tool.name, "description": _about(tool), "parameters": tool.input_schema})


def _about(tool: types.Tool) -> str:
    return tool.description or tool.title or ""
