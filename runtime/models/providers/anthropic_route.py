"""Anthropic's format, through its own SDK.

The SDK signs and sends the request. The stream is read here as lines of JSON, since the SDK's typed events take twice
the time, and its helpers hide the usage of a reply that they cannot parse.
"""

import json
import os
import re
from collections.abc import AsyncIterable
from typing import Any

import anthropic
import httpx2
from pydantic_core import to_json

from calculus.data import Data
from cek.requests import ToolUse
from runtime.models.calls import NOTHING, Reply
from runtime.models.endpoints import Access, Endpoint
from runtime.models.prices import Usage
from runtime.models.providers import claude, connections
from runtime.models.providers.anthropic_client import Client
from runtime.models.providers.exchange import NO_KEY, Body, Exchange
from runtime.models.providers.failures import refusal, unreachable

_SIGN_INS = ("ANTHROPIC_PROFILE", "ANTHROPIC_FEDERATION_RULE_ID")
_COUNTED = ("model", "messages", "system", "tools", "tool_choice", "thinking", "output_config")
_USAGE = ("input_tokens", "output_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_DATA = re.compile(rb"\ndata:(?!\s*\[DONE])(.*)")  # some gateways add that last line
_PIECES = ("text", "thinking", "signature", "partial_json")


class AnthropicRoute:
    def __init__(self, endpoint: Endpoint, access: Access) -> None:
        """With no key, the SDK looks for a profile or a workload identity."""
        signs_in = access.trusted and (endpoint.is_official or any(map(os.environ.get, _SIGN_INS)))
        try:
            sdk = anthropic.AsyncAnthropic(
                api_key=access.key or (None if signs_in else NO_KEY),
                base_url=access.url,
                max_retries=0,
                open_telemetry=False,  # a second span for each call would count its tokens twice
                http_client=connections.pool(endpoint.is_local, access.trusted),
            )
        except anthropic.AnthropicError as problem:
            raise endpoint.no_key() from problem
        if not (sdk.api_key or sdk.credentials):
            raise endpoint.no_key()
        self._client = Client(sdk)

    async def send(self, exchange: Exchange) -> Reply:
        try:
            response = await self._client.post("/v1/messages", _encoded(claude.body(exchange)), stream=True)
            try:
                exchange.on_accept()
                assert isinstance(response.stream, httpx2.AsyncByteStream)  # the pool has already decoded it
                return await _Reader(exchange).read(response.stream)
            finally:
                await response.aclose()
        except anthropic.APIStatusError as problem:
            return refusal(problem.status_code, problem.body, problem.response.headers)
        except (anthropic.APIConnectionError, httpx2.HTTPError) as problem:
            return unreachable(problem, isinstance(problem.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout))
        except anthropic.AnthropicError as problem:  # as when signing in fails
            return Reply(str(problem), stop="error")

    async def count(self, exchange: Exchange) -> int | None:
        body = _encoded(body_to_count(exchange))
        counted = await self._client.post("/v1/messages/count_tokens", body, stream=False)
        return int(counted.json()["input_tokens"])


def _encoded(body: Body) -> bytes:
    try:
        return to_json(body)
    except ValueError:  # it is over twice as quick as `json`, but takes no half of a surrogate pair and no deep nesting
        return json.dumps(body, ensure_ascii=False).encode(errors="replace")


def body_to_count(exchange: Exchange) -> Body:
    return {name: value for name, value in claude.body(exchange).items() if name in _COUNTED}


def _events_in(lines: bytes) -> list[dict[str, Any]]:
    """One call of the parser for all of them is much quicker than one for each."""
    data = b",".join(_DATA.findall(lines)).decode(errors="replace")
    events: list[dict[str, Any]] = json.loads(f"[{data}]")
    return events


class _Reader:
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._blocks: dict[object, dict[str, Any]] = {}
        self._pieces: dict[object, dict[str, list[str]]] = {}  # by the block's index, and then by its field
        self._ending: dict[str, Any] = {}
        self._opening = NOTHING
        self._usage: Usage | None = None

    async def read(self, chunks: AsyncIterable[bytes]) -> Reply:
        unended = [b"\n"]
        try:
            async for chunk in chunks:
                lines, newline, rest = chunk.rpartition(b"\n")
                if newline:
                    for event in _events_in(b"".join([*unended, lines])):
                        if failure := self._take(event):
                            return failure
                    unended = [newline]
                unended.append(rest)
            return self._reply()
        except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as problem:
            return Reply(f"the reply broke off: an event makes no sense ({problem!r})", stop="busy", usage=None)

    def _take(self, event: dict[str, Any]) -> Reply | None:
        """Note an event. Gives the failure, if it is one."""
        match event.get("type", "error"):
            case "content_block_delta":
                self._add(event["index"], event["delta"])
            case "content_block_start":
                index, block = event["index"], event["content_block"]
                self._blocks[index], self._pieces[index] = block, {}
                self._add(index, {name: block.pop(name) for name in ("text", "thinking") if block.get(name)})
            case "message_start":
                self._exchange.begin()
                self._opening = self._usage_in(event["message"].get("usage") or {})._replace(output=0)
            case "message_delta":
                self._ending = event["delta"]
                self._usage = self._usage_in(event["usage"]) if event.get("usage") else None
            case "error":
                return refusal(200, event, {})
        return None

    def _add(self, index: object, delta: dict[str, Any]) -> None:
        speech, pieces = self._exchange.speech, self._pieces[index]
        if "text" in delta:
            speech.say(delta["text"])
        elif "thinking" in delta:
            speech.think(delta["thinking"])
        for name in delta:
            if name in _PIECES:
                pieces.setdefault(name, []).append(delta[name])

    def _usage_in(self, said: dict[str, Any]) -> Usage:
        return Usage(*(said.get(name) or before for name, before in zip(_USAGE, self._opening, strict=True)))

    def _reply(self) -> Reply:
        conversation = self._exchange.conversation
        reply = self._exchange.reply(self._usage, self._ending.get("stop_reason"))
        uses: list[ToolUse] = []
        held: list[Data] = []
        has_text = False
        for index, block in self._blocks.items():
            gathered = {name: "".join(pieces) for name, pieces in self._pieces[index].items()}
            if block.get("type") == "text":
                has_text |= bool(gathered.get("text", "").strip() and reply.text.strip())
            elif block.get("type") == "tool_use":
                arguments = gathered.get("partial_json") or json.dumps(block.get("input") or {}, ensure_ascii=False)
                uses.append(
                    conversation.use(block.get("id") or f"call_{len(uses)}", block.get("name") or "", arguments)
                )
            else:
                held.append({"at": has_text + len(uses) + len(held), "block": {**block, **gathered}})
        reply.uses, reply.opaque = uses, conversation.sealed(held)
        if details := self._ending.get("stop_details"):
            why = ": ".join(str(details[name]) for name in ("category", "explanation") if details.get(name))
            reply.text = f"{reply.text} ({why})".lstrip() if why and reply.stop == "refused" else reply.text
        return reply
