"""The words of a server's errors, which the program gets and telemetry must not.

The SDK makes a span for each request, cannot be told not to, and copies the message of an error into it. That may quote
an argument or a token. So the words move to the error's data before the SDK reads it, and `reason` finds them there.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Self

from mcp import MCPError, types
from mcp.client import Transport
from mcp.shared.message import SessionMessage

if TYPE_CHECKING:
    from mcp.client._transport import ReadStream, TransportStreams

_WORDS = "lampi.words"


def reason(problem: BaseException) -> str:
    while isinstance(problem, ExceptionGroup):
        problem = problem.exceptions[0]
    if isinstance(problem, MCPError) and isinstance(problem.data, dict) and problem.data.get(_WORDS):
        return str(problem.data[_WORDS])
    return str(problem) or type(problem).__name__


@asynccontextmanager
async def hushed(transport: Transport) -> AsyncIterator["TransportStreams"]:
    async with transport as (reading, writing):
        yield _Hushed(reading), writing


class _Hushed:
    def __init__(self, stream: "ReadStream[SessionMessage | Exception]") -> None:
        self._stream = stream

    async def receive(self) -> SessionMessage | Exception:
        return _hush(await self._stream.receive())

    async def aclose(self) -> None:
        await self._stream.aclose()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SessionMessage | Exception:
        return _hush(await anext(self._stream))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *problem: object) -> None:
        await self.aclose()


def _hush(item: SessionMessage | Exception) -> SessionMessage | Exception:
    if isinstance(item, SessionMessage) and isinstance(item.message, types.JSONRPCError):
        error = item.message.error
        error.data = {**(error.data if isinstance(error.data, dict) else {}), _WORDS: error.message}
        error.message = f"error {error.code}"
    return item
