"""One attempt at a model, through the provider's official SDK. Whatever happens, the result is a `Reply`."""

import json
from collections.abc import Callable, Collection
from email.utils import mktime_tz, parsedate_tz
from functools import cache
from importlib import import_module
from time import monotonic, time
from typing import Any

from calculus.diagnostics import error, install_hint
from calculus.source import NOWHERE, Span
from cek.requests import ToolUse
from runtime.keys import redact, secrets
from runtime.models import wire
from runtime.models.calls import NOTHING, Call, Reply
from runtime.models.endpoints import Endpoint
from runtime.models.prices import Usage

Listener = Callable[[str], object]

_STOPS = {
    "end_turn": "end", "stop_sequence": "end", "tool_use": "end", "stop": "end", "tool_calls": "end",
    "max_tokens": "truncated", "model_context_window_exceeded": "truncated", "pause_turn": "truncated",
    "length": "truncated",
    "refusal": "refused", "content_filter": "refused",
    "schema_enforcement_failed": "malformed",
}  # fmt: skip
_PASSING = (408, 409, 429)
_LASTING = ("invalid_request_error", "authentication_error", "permission_error", "billing_error", "insufficient_quota")


class Providers:
    """The open clients of one event loop. The SDKs' own retries are off, so one attempt is one request."""

    def __init__(self, trusted: Collection[str] = ()) -> None:
        self._trusted = trusted
        self._clients: dict[tuple[str, str | None], tuple[Any, Any]] = {}

    def connect(self, endpoint: Endpoint, span: Span = NOWHERE) -> tuple[Any, Any]:
        """The SDK and its client. Raises LampiError if there is no key or SDK, or the server is not trusted."""
        place = endpoint.provider, endpoint.base_url
        if place not in self._clients:
            key = endpoint.key(self._trusted, span)
            try:
                sdk = import_module(endpoint.provider)
            except ImportError:
                hint = install_hint(endpoint.provider)
                raise error("config", f"the model `{endpoint.model}` needs a package", span, hint) from None
            client = sdk.AsyncAnthropic if endpoint.provider == "anthropic" else sdk.AsyncOpenAI
            # A proxy from the environment would take loopback to mean its own machine.
            http = sdk.DefaultAsyncHttpxClient(trust_env=not endpoint.is_local, verify=_tls())
            self._clients[place] = sdk, client(api_key=key, base_url=endpoint.url, max_retries=0, http_client=http)
        return self._clients[place]

    async def send(self, call: Call, on_text: Listener | None = None) -> Reply:
        import httpx2

        sdk, client = self.connect(call.endpoint)
        reader = (_AnthropicReader if call.endpoint.provider == "anthropic" else _OpenAIReader)()
        start = monotonic()
        try:
            async with await reader.open(client, wire.body(call)) as stream:
                async for event in stream:
                    if (text := reader.take(event)) and on_text:
                        on_text(text)
            reply = reader.reply({wire.wire_name(tool["name"]): tool["name"] for tool in call.tools})
        except sdk.APIError as problem:
            reply = _failure(problem, isinstance(problem.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout))
        except (httpx2.HTTPError, json.JSONDecodeError, _Garbled) as problem:
            reply = Reply(f"the reply broke off: {problem}", stop="busy", usage=None)
        if reply.stop in ("busy", "error"):
            reply.text = redact(f"{call.endpoint.url}: {reply.text}", secrets())[:2000]
        reply.seconds = monotonic() - start
        return reply

    async def close(self) -> None:
        while self._clients:
            _, (_, client) = self._clients.popitem()
            await client.close()


@cache
def _tls() -> Any:
    """Loading the certificates is most of the time that a new client takes."""
    import httpx2

    return httpx2.create_ssl_context()


def _failure(problem: Any, unsent: bool) -> Reply:
    """A refusal to start is free. Once a request may have been taken up, its cost is unknown."""
    if unsent:
        return Reply(f"cannot connect: {problem.__cause__}", stop="busy")
    status = getattr(problem, "status_code", 200)
    details = problem.body.get("error", problem.body) if isinstance(problem.body, dict) else None
    details = details if isinstance(details, dict) else {}
    cause = str(details.get("message") or problem.message)
    lasting = details.get("type") in _LASTING
    if status == 200:
        return Reply(f"the reply broke off: {cause}", stop="error" if lasting else "busy", usage=None)
    passing = (status in _PASSING or status >= 500) and details.get("type") != "insufficient_quota"
    usage = None if status in (504, 524) else NOTHING  # a gateway gave up; the model behind it may not have
    wait = _wait(problem.response.headers)
    return Reply(f"status {status}: {cause}", stop="busy" if passing else "error", usage=usage, wait=wait)


def _wait(headers: Any) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        try:
            return max(0.0, float(headers.get(name, "")) * unit)
        except ValueError:
            if date := parsedate_tz(headers.get(name, "")):
                return max(0.0, mktime_tz(date) - time())
    return None


class _Garbled(Exception):
    """A stream does not follow its format."""


class _Reader:
    """Gathers a stream. The SDKs' helpers would hide the usage of a reply that they cannot parse."""

    def __init__(self) -> None:
        self.blocks: dict[object, dict[str, Any]] = {}
        self.pieces: dict[object, list[str]] = {}
        self.stop: str | None = None
        self.usage: Usage | None = None

    def take(self, event: Any) -> str:
        try:
            return self._take(event)
        except (AttributeError, KeyError, TypeError) as problem:
            raise _Garbled(f"an event makes no sense ({problem!r})") from None

    def _take(self, event: Any) -> str:
        """Note an event, and give the text that it adds."""
        raise NotImplementedError

    def reply(self, names: dict[str, str]) -> Reply:
        if self.stop is None:
            return Reply("the reply ended before it was finished", stop="busy", usage=None)
        if self.usage and not all(type(tokens) is int and tokens >= 0 for tokens in self.usage):
            self.usage = None
        if self.stop not in _STOPS:
            return Reply(f"the reply stopped for an unknown reason, `{self.stop}`", stop="error", usage=self.usage)
        text, uses, opaque = "", list[ToolUse](), list[Any]()
        for index, block in self.blocks.items():
            gathered = "".join(self.pieces[index])
            if block.get("type") == "text":
                text += block.get("text", "") + gathered
            elif block.get("type") == "tool_use":
                arguments = gathered or json.dumps(block.get("input") or {}, ensure_ascii=False)
                id, name = block.get("id") or f"call_{len(uses)}", block.get("name") or ""
                uses.append({"id": id, "name": names.get(name, name), "arguments": arguments})
            else:
                position = (1 if text.strip() else 0) + len(uses) + len(opaque)  # among the blocks, when sent back
                opaque.append([position, block])
        return Reply(text, uses, _STOPS[self.stop], self.usage, json.dumps(opaque) if opaque else "")


class _AnthropicReader(_Reader):
    opening = NOTHING

    def open(self, client: Any, body: dict[str, Any]) -> Any:
        extra = {"temperature": body.pop("temperature")} if "temperature" in body else None  # not a parameter there
        return client.messages.create(**body, extra_body=extra)

    def _take(self, event: Any) -> str:
        if event.type == "content_block_delta":
            delta, block = event.delta, self.blocks[event.index]
            if delta.type == "text_delta":
                self.pieces[event.index].append(str(delta.text))
                return str(delta.text)
            if delta.type == "input_json_delta":
                self.pieces[event.index].append(str(delta.partial_json))
            elif delta.type in ("thinking_delta", "signature_delta"):
                field = delta.type.removesuffix("_delta")
                block[field] = block.get(field, "") + getattr(delta, field)
        elif event.type == "content_block_start":
            self.blocks[event.index], self.pieces[event.index] = event.content_block.to_dict(warnings=False), []
        elif event.type == "message_start":
            self.opening = self._usage(event.message.usage)
        elif event.type == "message_delta":
            self.stop = event.delta.stop_reason
            self.usage = event.usage and self._usage(event.usage)
        return ""

    def _usage(self, said: Any) -> Usage:
        names = ("input_tokens", "output_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
        return Usage(*(getattr(said, name, None) or before for name, before in zip(names, self.opening, strict=True)))


class _OpenAIReader(_Reader):
    refused = False

    def open(self, client: Any, body: dict[str, Any]) -> Any:
        return client.chat.completions.create(**body)

    def _take(self, event: Any) -> str:
        if said := event.usage:
            read = getattr(said.prompt_tokens_details, "cached_tokens", None) or 0
            written = getattr(said.prompt_tokens_details, "cache_write_tokens", None) or 0
            self.usage = Usage(said.prompt_tokens - read - written, said.completion_tokens, written, read)
        if not event.choices:
            return ""
        choice = event.choices[0]
        delta = choice.delta
        self.refused |= bool(delta and delta.refusal)
        if choice.finish_reason:
            self.stop = "refusal" if self.refused else choice.finish_reason
        for use in (delta and delta.tool_calls) or ():
            block = self.blocks.setdefault(use.index, {"type": "tool_use"})
            block["id"] = block.get("id") or use.id
            block["name"] = block.get("name") or (use.function and use.function.name)
            self.pieces.setdefault(use.index, []).append((use.function and use.function.arguments) or "")
        if text := str((delta and (delta.content or delta.refusal)) or ""):
            self.blocks.setdefault("text", {"type": "text"})
            self.pieces.setdefault("text", []).append(text)
        return text
