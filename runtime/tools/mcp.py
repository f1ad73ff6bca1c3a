"""Tools that an MCP server provides. Each server is started when it is first needed, and lives as long as the run."""

import asyncio
import json
import sys
from collections.abc import Mapping
from typing import Any

from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from calculus.data import Data
from calculus.diagnostics import did_you_mean, error
from runtime.tools.target import Target

START_SECONDS, CALL_SECONDS = 120, 600


class Server:
    """One task owns the connection. It sets `_ready` once there is a `_client`, or a `_problem` that says why not."""

    def __init__(self, command: list[str], folder: str | None) -> None:
        self._shown = " ".join(command)
        self._parameters = StdioServerParameters(command=command[0], args=command[1:], cwd=folder)
        self._client: Client | None = None
        self._schemas: dict[str, dict[str, Any]] = {}
        self._problem = ""
        self._ready, self._unwanted = asyncio.Event(), asyncio.Event()
        self._owner = asyncio.create_task(self._serve())

    async def _serve(self) -> None:
        """The SDK demands that one task both opens and closes a connection."""
        try:
            transport = stdio_client(self._parameters, errlog=sys.__stderr__ or sys.stderr)
            async with (
                asyncio.timeout(START_SECONDS) as limit,
                Client(transport, read_timeout_seconds=CALL_SECONDS) as client,
            ):
                page = await client.list_tools()
                while True:
                    self._schemas |= {tool.name: tool.input_schema for tool in page.tools}
                    if not page.next_cursor:
                        break
                    page = await client.list_tools(cursor=page.next_cursor)
                limit.reschedule(None)
                self._client = client
                self._ready.set()
                await self._unwanted.wait()
        except Exception as problem:
            while isinstance(problem, ExceptionGroup):
                problem = problem.exceptions[0]
            self._problem = str(problem) or type(problem).__name__
        finally:
            self._ready.set()

    async def open(self, name: str) -> None:
        """Raises LampiError unless the server is up and has the tool."""
        await self._ready.wait()
        if self._client is None:
            raise error("config", f"the MCP server `{self._shown}` did not start: {self._problem}")
        if name not in self._schemas:
            hint = did_you_mean(name, self._schemas) or f"it has {', '.join(self._schemas) or 'none'}"
            raise error("config", f"the MCP server `{self._shown}` has no tool `{name}`", hint=hint)

    async def call(self, target: Target, argument: Data) -> Data:
        assert self._client
        result = await self._client.call_tool(target.name, self._arguments(target, argument))
        text = "\n".join(block.text for block in result.content if block.type == "text")
        if result.is_error:
            raise RuntimeError(text)
        data: Data = result.structured_content
        if target.gives == "text":
            return text if text or data is None else json.dumps(data, ensure_ascii=False)
        if data is None:
            return json.loads(text) if text else None
        if target.gives != "record" and isinstance(data, Mapping) and data.keys() == {"result"}:
            return data["result"]
        return data

    def _arguments(self, target: Target, argument: Data) -> dict[str, Data]:
        """An argument that is not a record fills the server's parameters in order."""
        if isinstance(argument, dict) and isinstance(target.shape, list):
            return argument
        schema = self._schemas[target.name]
        names = [*schema.get("properties", ())] or ["input"]
        if target.shape is None:
            return {(schema.get("required") or names)[0]: argument}
        items = argument if isinstance(argument, list | tuple) else ()
        return dict(zip(names, items, strict=False))

    async def close(self) -> None:
        self._unwanted.set()
        if not self._ready.is_set():
            self._owner.cancel()
        await asyncio.gather(self._owner, return_exceptions=True)
