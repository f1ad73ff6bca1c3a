"""What a test tells the provider to do, what it sees of a request, and what the providers' formats have in common."""

import json
import re
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field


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

    @property
    def tokens(self):
        return (*self.usage, 0, 0)[:4]


@dataclass
class Refuse:
    status: int
    message: str = "refused"
    retry_after: object = None
    type: str = "api_error"
    body: object = None
    """In place of the format's usual one."""
    headers: dict = field(default_factory=dict)


@dataclass
class Raw:
    """A stream, event by event. Bytes are sent as they are."""

    events: Iterable


@dataclass
class Seen:
    speaks: type
    path: str
    body: dict
    headers: dict

    @property
    def format(self):
        return self.speaks.name

    @property
    def key(self):
        named = (self.headers.get(name) for name in ("x-goog-api-key", "api-key", "authorization"))
        return next(filter(None, named), "").removeprefix("Bearer ")

    @property
    def system(self):
        return self.speaks.system(self.body)

    @property
    def turns(self):
        """(role, text) for each message but the system's. A tool's result counts as text."""
        return self.speaks.turns(self.body)

    @property
    def text(self):
        return self.turns[-1][1]

    @property
    def schema(self):
        return self.speaks.schema(self.body)

    @property
    def limit(self):
        return self.speaks.limit(self.body)

    @property
    def tools(self):
        """Each has a `name` and a `description`."""
        return self.speaks.tools(self.body)


class Format:
    """`events` gives the events up to the end of the text, and those after it."""

    content_type = "text/event-stream"
    overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}  # noqa: RUF012

    @staticmethod
    def frame(event):
        kind = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
        return f"{kind}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()

    @staticmethod
    def refusal(refuse):
        return {"type": "error", "error": {"type": refuse.type, "message": refuse.message}}

    @staticmethod
    def counted(seen, tokens):
        return {"input_tokens": tokens}


def text_of(content):
    if isinstance(content, list):
        return "\n\n".join(block.get("text") or block["content"] for block in content if {"text", "content"} & {*block})
    return content or ""


def halves(value):
    text = value if isinstance(value, str) else json.dumps(value)
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def check_name(name):
    assert re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name), f"bad name or id: {name}"


def check_common(seen):
    """The limit, the tools and the schema."""
    assert type(seen.limit) is int and seen.limit > 0, "no limit on tokens"
    assert seen.tools or not ({"tools", "tool_choice"} & seen.body.keys()), "an empty list of tools"
    assert len({tool["name"] for tool in seen.tools}) == len(seen.tools), "two tools share a name"
    for tool in seen.tools:
        check_name(tool["name"])


def check_strict(schema, top=True):
    assert not top or schema["type"] == "object", "the top of a schema must be an object"
    assert {"type", "anyOf"} & schema.keys(), "a schema needs a type"
    assert schema.keys() <= {"type", "anyOf", "enum", "items", "description", *_OBJECT}, "unsupported keyword"
    if schema.get("type") == "object":
        assert schema["additionalProperties"] is False and schema["required"] == list(schema["properties"])
    items = [schema["items"]] if "items" in schema else []
    for part in (*schema.get("properties", {}).values(), *schema.get("anyOf", ()), *items):
        check_strict(part, top=False)


_OBJECT = ("properties", "required", "additionalProperties")
