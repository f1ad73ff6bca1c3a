"""One life of a server: a child process or an HTTP session, from its start until it is closed or lost.

The SDK demands that one task both opens and closes a connection. So a task of its own holds it open, and calls from any
other task use its client. It is closed once it is retired and the last of those calls has ended.
"""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from string import Template
from threading import Thread
from typing import TextIO

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from calculus.diagnostics import LampiError, error
from calculus.servers import Address
from runtime.keys import mask, mask_failure
from runtime.tools.mcp.errors import hushed, reason
from runtime.tools.mcp.launch import variables

START_SECONDS, CALL_SECONDS = 120, 600

# Unless the application has set up logging, Python would print a traceback for each stray line of a server's output.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class Connection:
    def __init__(self, address: Address, folder: str | None) -> None:
        self.retired = False
        """Whether a new call needs a new connection."""
        self._address, self._folder, self._values = address, folder, variables(address)
        self._client: Client | None = None
        self._problem = "it was stopped"
        self._refusal = ""  # the status with which an HTTP server last turned a request away
        self._calls = 0
        self._ready, self._unwanted = asyncio.Event(), asyncio.Event()
        self.owner = asyncio.create_task(self._hold_open())

    @asynccontextmanager
    async def client(self) -> AsyncIterator[Client]:
        """Raises LampiError if the server does not start."""
        self._calls += 1
        try:
            await self._ready.wait()
            if self._client is None:
                raise self.failure("cannot be reached" if self._address.url else "did not start", self._problem)
            yield self._client
        finally:
            self._calls -= 1
            if self.retired:
                self.retire()

    def retire(self) -> None:
        self.retired = True
        if not self._calls:
            self._unwanted.set()

    def close(self) -> None:
        """Await the `owner` afterwards."""
        self._unwanted.set()
        if not self._ready.is_set():
            self.owner.cancel()

    def failure(self, what: str, why: str) -> LampiError:
        return error("config", mask_failure(f"the MCP server `{self._address}` {what}: {self._refusal or why}"))

    async def _hold_open(self) -> None:
        try:
            async with asyncio.timeout(START_SECONDS) as limit, AsyncExitStack() as stack:
                self._client = await self._open(stack)
                limit.reschedule(None)
                self._ready.set()
                await self._unwanted.wait()
        except TimeoutError:
            self._problem = f"it did not answer in {START_SECONDS} seconds"
        except Exception as problem:
            self._problem = reason(problem)
        finally:
            self.retired = True
            self._ready.set()

    async def _open(self, stack: AsyncExitStack) -> Client:
        address = self._address
        if address.url:
            values = {name: value.strip() for name, value in self._values.items()}
            headers = {name: Template(text).substitute(values) for name, text in address.headers}
            timeout = httpx2.Timeout(30, read=CALL_SECONDS)
            http = httpx2.AsyncClient(headers=headers, timeout=timeout, event_hooks={"response": [self._note_status]})
            await stack.enter_async_context(http)
            url = Template(address.url).substitute(values)
            transport = streamable_http_client(url, http_client=http, keep_open_on_network_error=True)
        else:
            command, *arguments = address.mcp
            parameters = StdioServerParameters(command=command, args=arguments, env=self._values, cwd=self._folder)
            transport = stdio_client(parameters, errlog=stack.enter_context(_masked_log()))
        return await stack.enter_async_context(Client(hushed(transport), read_timeout_seconds=CALL_SECONDS, cache=None))

    async def _note_status(self, response: httpx2.Response) -> None:
        """The SDK's error does not say it."""
        self._refusal = f"HTTP {response.status_code} {response.reason_phrase}" if response.is_error else ""


@contextmanager
def _masked_log() -> Iterator[TextIO]:
    """A file for a server's standard error. Each line goes on to ours, without the keys."""
    reading, writing = os.pipe()

    def copy() -> None:
        with open(reading, encoding="utf-8", errors="replace") as lines:
            for line in lines:
                os.write(2, mask(line).encode())

    Thread(target=copy, name="lampi-mcp-log", daemon=True).start()
    with open(writing, "w", encoding="utf-8") as log:
        yield log
