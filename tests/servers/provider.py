"""A strict model provider on loopback. It speaks both wire formats, follows a script, and injects faults.

    with FakeProvider(["hello", Say(stop="max_tokens"), Refuse(429, retry_after=0)]) as server:
        lampi.run(source, base_url=server.url)                              # Anthropic's format
        lampi.run(source, model="openai:local", base_url=server.url + "/v1")
        assert server.requests[0].text == "…"

A script is a list of replies in order of arrival, or a function from a `Seen` to a reply. A reply is a text, a `Say`
or a `Refuse`. Past the end of a list, the server echoes, or makes up a value that fits the schema asked for.
`server.environment` holds the variables that send any lampi process here. A request that a real provider would
refuse gets status 400, and fails the test when the `with` block ends.
"""

import json
import re
import socket
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-made-up-marker-0123456789"


@dataclass
class Say:
    text: str | None = None
    """None sends no text block at all."""
    uses: Sequence[tuple] = ()
    """Tool calls: a name, and its arguments as data or as raw text."""
    stop: str | None = None
    """In Anthropic's words. The default follows from `uses`."""
    usage: tuple = (10, 5, 0, 0)
    """Input, output, cache writes and cache reads."""
    thinking: str | None = None
    hold: threading.Event | None = None
    """After the text, the stream stays open until this is set."""
    fault: str | None = None
    """After the text: `overloaded` (an error event), `cut` (the connection), `early` (a clean end), `garbage`."""


@dataclass
class Refuse:
    status: int
    message: str = "refused"
    retry_after: object = None
    type: str = "api_error"


@dataclass
class Seen:
    format: str
    body: dict
    headers: dict

    @property
    def system(self):
        first = self.body["messages"][0]
        return first["content"] if first["role"] == "system" else self.body.get("system", "")

    @property
    def turns(self):
        """(role, text) for each message but the system's. A tool's result counts as text."""
        return [(m["role"], _text(m["content"])) for m in self.body["messages"] if m["role"] != "system"]

    @property
    def text(self):
        return self.turns[-1][1]

    @property
    def schema(self):
        holder = self.body.get("output_config", {}).get("format") or self.body.get("response_format", {})
        return holder.get("json_schema", holder).get("schema")


def _text(content):
    if isinstance(content, list):
        return "\n\n".join(block.get("text") or block["content"] for block in content if {"text", "content"} & {*block})
    return content or ""


def example(schema):
    """A value that fits a JSON schema."""
    if "enum" in schema:
        return schema["enum"][0]
    if schema.get("type") == "object":
        return {name: example(part) for name, part in schema["properties"].items()}
    return {"string": "text", "number": 1, "integer": 1, "boolean": True, "array": []}.get(schema.get("type"))


def echo(seen):
    return json.dumps(example(seen.schema)) if seen.schema else f"echo({seen.text[:200]})"


class FakeProvider:
    def __init__(self, script=()):
        self.script = script if callable(script) else list(script)
        self.requests, self.violations = [], []
        self.in_flight = self.most_in_flight = 0
        self.changed = threading.Condition()
        self.closing = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.environment = {
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": KEY,
            "OPENAI_BASE_URL": self.url + "/v1",
            "OPENAI_API_KEY": KEY,
        }

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *problem):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()
        assert not self.violations, self.violations

    def wait_for(self, count):
        """Block until so many requests have arrived."""
        with self.changed:
            assert self.changed.wait_for(lambda: len(self.requests) >= count, 30), f"saw {len(self.requests)} requests"

    def _begin(self, seen):
        with self.changed:
            self.requests.append(seen)
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
            self.changed.notify_all()
            if not callable(self.script):
                return self.script.pop(0) if self.script else echo(seen)
        return self.script(seen)

    def _end(self):
        with self.changed:
            self.in_flight -= 1


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024
    block_on_close = False


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        provider = self.server.provider
        body = json.loads(self.rfile.read(int(self.headers["content-length"])).decode())
        format = {"/v1/messages": "anthropic", "/v1/chat/completions": "openai"}.get(self.path)
        try:
            assert format, f"no such path: {self.path}"
            assert self.headers.get("authorization", "").startswith("Bearer "), "no key"
            (_check_anthropic if format == "anthropic" else _check_openai)(body)
        except (AssertionError, KeyError, TypeError, ValueError) as problem:
            provider.violations.append((repr(problem), body))
            return self.refuse(Refuse(400, repr(problem), type="invalid_request_error"))
        reply = provider._begin(Seen(format, body, {name.lower(): value for name, value in self.headers.items()}))
        if isinstance(reply, Refuse):
            provider._end()
            return self.refuse(reply)
        reply = Say(reply) if isinstance(reply, str) else reply
        first, rest = (_anthropic_events if format == "anthropic" else _openai_events)(reply, len(provider.requests))
        try:
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.send_header("transfer-encoding", "chunked")
            self.end_headers()
            self.emit(first)
            while reply.hold and not reply.hold.wait(0.02) and not provider.closing.is_set():
                pass
        finally:
            provider._end()
        if reply.fault == "cut":
            self.close_connection = True
            return self.connection.shutdown(socket.SHUT_RDWR)
        overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
        self.emit({None: rest, "early": [], "overloaded": [overloaded], "garbage": ["{not json"]}[reply.fault])
        self.wfile.write(b"0\r\n\r\n")

    def emit(self, events):
        text = ""
        for event in events:
            if self.path == "/v1/messages":
                text += f"event: {'message_delta' if isinstance(event, str) else event['type']}\n"
            text += f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n"
        if text:
            self.wfile.write(f"{len(text):x}\r\n{text}\r\n".encode())

    def refuse(self, refusal):
        data = json.dumps({"type": "error", "error": {"type": refusal.type, "message": refusal.message}}).encode()
        self.send_response(refusal.status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        if refusal.retry_after is not None:
            self.send_header("retry-after", str(refusal.retry_after))
        self.end_headers()
        self.wfile.write(data)


def _halves(value):
    text = value if isinstance(value, str) else json.dumps(value)
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def _anthropic_events(say, serial):
    names = ("input_tokens", "output_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
    usage = {**dict(zip(names, say.usage, strict=False)), "output_tokens": 1}
    opening = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    blocks = []
    if say.thinking:
        deltas = [{"type": "thinking_delta", "thinking": half} for half in _halves(say.thinking)]
        deltas.append({"type": "signature_delta", "signature": f"signed:{say.thinking}"})
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
    if say.text is not None:
        blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": h} for h in _halves(say.text)]))
    for number, (name, arguments) in enumerate(say.uses):
        deltas = [{"type": "input_json_delta", "partial_json": half} for half in _halves(arguments)]
        blocks.append(({"type": "tool_use", "id": f"use_{serial}_{number}", "name": name, "input": {}}, deltas))
    events = [{"type": "message_start", "message": opening}, {"type": "ping"}]
    for index, (block, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    stop = {"stop_reason": say.stop or ("tool_use" if say.uses else "end_turn")}
    closing = {"type": "message_delta", "delta": stop, "usage": {"output_tokens": say.usage[1]}}
    return events, [closing, {"type": "message_stop"}]


def _openai_events(say, serial):
    def chunk(delta, finish=None):
        return {"id": "c", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    events = [chunk({"role": "assistant"})]
    if say.text is not None:
        events += [chunk({"refusal" if say.stop == "refusal" else "content": half}) for half in _halves(say.text)]
    for index, (name, arguments) in enumerate(say.uses):
        opening = {"index": index, "id": f"use_{serial}_{index}", "type": "function", "function": {"name": name}}
        parts = [opening, *({"index": index, "function": {"arguments": half}} for half in _halves(arguments))]
        events += [chunk({"tool_calls": [part]}) for part in parts]
    finishes = {None: "tool_calls" if say.uses else "stop", "max_tokens": "length", "refusal": "stop"}
    input, output, written, read = (*say.usage, 0, 0)[:4]
    usage = {"prompt_tokens": input + written + read, "completion_tokens": output}
    usage["prompt_tokens_details"] = {"cached_tokens": read}
    return events, [chunk({}, finishes.get(say.stop, say.stop)), {"id": "c", "choices": [], "usage": usage}, "[DONE]"]


def _check_name(name):
    assert re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name), f"bad name or id: {name}"


def _check_schema(schema, top=True):
    assert not top or schema["type"] == "object", "the top of a schema must be an object"
    assert {"type", "anyOf"} & schema.keys(), "a schema needs a type"
    assert schema.keys() <= {"type", "anyOf", "enum", "items", "description", *_OBJECT}, "unsupported keyword"
    if schema.get("type") == "object":
        assert schema["additionalProperties"] is False and schema["required"] == list(schema["properties"])
    items = [schema["items"]] if "items" in schema else []
    for part in (*schema.get("properties", {}).values(), *schema.get("anyOf", ()), *items):
        _check_schema(part, top=False)


_OBJECT = ("properties", "required", "additionalProperties")
_COMMON = {"model", "messages", "stream", "max_tokens", "temperature", "tools", "tool_choice"}


def _check_common(body, own, tools):
    assert body.keys() <= _COMMON | own, "unknown parameter"
    assert body["stream"] is True and body["model"]
    assert tools or not ({"tools", "tool_choice"} & body.keys()), "an empty list of tools"
    assert len({tool["name"] for tool in tools}) == len(tools), "two tools share a name"
    for tool in tools:
        _check_name(tool["name"])
        assert (tool.get("input_schema") or tool["parameters"])["type"] == "object"
    if schema := Seen("", body, {}).schema:
        _check_schema(schema)


def _check_anthropic(body):
    _check_common(body, {"system", "output_config", "cache_control"}, body.get("tools", []))
    assert type(body["max_tokens"]) is int and body["max_tokens"] > 0
    assert body.get("system", "x").strip(), "an empty system prompt"
    roles = [message["role"] for message in body["messages"]]
    assert roles == ["user", "assistant"] * (len(roles) // 2) + ["user"], "sides must take turns, from and to the user"
    asked, ids = [], set()
    for message in body["messages"]:
        blocks = message["content"]
        assert blocks, "an empty message"
        assert [block.get("tool_use_id") for block in blocks[: len(asked)]] == asked, "results must follow their calls"
        assert sum(block["type"] == "tool_result" for block in blocks) == len(asked), "a result with no call"
        asked = [block["id"] for block in blocks if block["type"] == "tool_use"]
        for block in blocks:
            assert block["type"] != "text" or block["text"].strip(), "an empty text"
            assert block["type"] != "thinking" or block["signature"] == f"signed:{block['thinking']}", (
                "changed thinking"
            )
            if block["type"] == "tool_use":
                _check_name(block["id"])
                _check_name(block["name"])
                assert "tools" in body and isinstance(block["input"], dict) and block["id"] not in ids
                ids.add(block["id"])


def _check_openai(body):
    tools = [tool["function"] for tool in body.get("tools", [])]
    _check_common(body, {"max_completion_tokens", "stream_options", "response_format"}, tools)
    assert type(body["max_completion_tokens"]) is int and body["max_completion_tokens"] > 0
    assert "max_tokens" not in body or not body["model"].startswith("gpt-5"), "max_tokens is not supported"
    asked, last = [], None
    for message in body["messages"]:
        assert (message["content"] or "").strip() or message.get("tool_calls"), "an empty message"
        if message["role"] == "tool":
            assert asked and message["tool_call_id"] == asked.pop(0), "a result with no call"
        else:
            assert not asked, "a call with no result"
            assert message["role"] != last, "sides must take turns"
            asked = [call["id"] for call in message.get("tool_calls", [])]
            for call in message.get("tool_calls", []):
                _check_name(call["function"]["name"])
                assert isinstance(json.loads(call["function"]["arguments"]), dict)
        last = message["role"]
    assert not asked and last != "assistant", "the conversation must end with the user or a result"
