"""The body of a request in Anthropic's format, and what each Claude model takes. It needs no SDK, key or network."""

import json
import re
from base64 import b64encode
from functools import lru_cache
from typing import Any, NamedTuple

from calculus.attachments import File
from calculus.data import Data
from calculus.media import PDF
from cek.requests import Message
from runtime.models.cache_marks import Marks
from runtime.models.caching.blocks import mark
from runtime.models.calls import Feature
from runtime.models.conversation import held_in, labelled
from runtime.models.providers.exchange import Body, Exchange

_VERSION = re.compile(r"claude-(?:([a-z]+)-)?(\d+)(?:[-.](\d\d?)(?!\d))?")
_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192}  # tokens, for models that know no efforts
_LEAST_BUDGET = 1024
_PARSE = json.JSONDecoder().raw_decode
_ONLY_THE_TAIL = Marks(tail=True)


class Traits(NamedTuple):
    """How a model is told to think."""

    thinks_unasked: bool
    off: str | None
    """The type of `thinking` that stops it, if any does."""
    adaptive: bool
    """Whether it takes an effort. An older one takes a number of tokens."""
    is_recent: bool
    """Whether it has the effort `xhigh`, and refuses a temperature on any server."""


@lru_cache(maxsize=64)
def traits(model: str) -> Traits:
    """A model that is newer than these rules is taken to be like the newest. A refusal corrects that."""
    found = _VERSION.search(model)
    family, version = (found[1], (int(found[2]), int(found[3] or 0))) if found else (None, (99, 0))
    off = None
    if (version <= (5, 0) and family not in ("fable", "mythos")) or (family, version) == ("haiku", (5, 5)):
        off = "disabled"
    elif (family, version) == ("sonnet", (5, 5)):
        off = "between_tools"
    return Traits(version >= (5, 0), off, version >= (4, 6), version >= (4, 7))


def body(exchange: Exchange) -> Body:
    call, conversation = exchange.call, exchange.conversation
    is_claude = call.endpoint.is_claude
    messages = _messages(conversation.turns)
    request: Body = {"model": call.endpoint.model, "max_tokens": call.max_tokens, "messages": messages, "stream": True}
    if conversation.system:
        request["system"] = conversation.system
    if call.tools:
        request["tools"] = [
            {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
            for tool in conversation.tools
        ]
        if not call.may_use_tools:
            request["tool_choice"] = {"type": "none"}
    if call.temperature is not None:
        if is_claude:  # the SDK's version of the API refuses it on every model
            exchange.without.add(Feature.TEMPERATURE)
        if exchange.uses(Feature.TEMPERATURE):
            request["temperature"] = call.temperature
    thinking, effort = _claudes_thinking(exchange) if is_claude else _others_thinking(exchange)
    if thinking and "thinking" not in (call.extra or ()):
        request["thinking"] = thinking
    output: Body = {"effort": effort} if effort else {}
    if exchange.uses_schema(beside_tools=is_claude):
        output["format"] = {"type": "json_schema", "schema": call.schema}
    if output:
        request["output_config"] = output
    marks = exchange.marks or (_ONLY_THE_TAIL if len(conversation.turns) > 1 or call.may_use_tools else None)
    conversation.cuts = ()
    if marks and any(marks) and exchange.uses(Feature.CACHING):
        mark(request, marks)
        conversation.cuts = marks.cuts
    return request


def _claudes_thinking(exchange: Exchange) -> tuple[Body | None, str | None]:
    """The request's `thinking`, and its effort."""
    call = exchange.call
    model = traits(call.endpoint.model)
    if model.off is None and call.effort == "none":
        exchange.without.add(Feature.NO_THINKING)
    effort = call.effort_to_ask(exchange.without)
    if effort in (None, "none") and not model.thinks_unasked:
        return None, None
    if effort == "none" and model.off and exchange.uses(Feature.NO_THINKING):
        return {"type": model.off}, None
    if effort:
        exchange.uses(Feature.EFFORT)
    if not model.adaptive:
        budget = min(_BUDGETS.get(effort or "", call.max_tokens), call.max_tokens * 3 // 4)
        if budget < _LEAST_BUDGET:
            exchange.without.add(Feature.EFFORT)
            return None, None
        return {"type": "enabled", "budget_tokens": budget}, None
    nearest = {"none": "low", "minimal": "low", "xhigh": "xhigh" if model.is_recent else "max"}
    effort = effort and nearest.get(effort, effort)
    if exchange.uses(Feature.SUMMARY):
        return {"type": "adaptive", "display": "summarized"}, effort
    return (None if model.thinks_unasked else {"type": "adaptive"}), effort


def _others_thinking(exchange: Exchange) -> tuple[Body | None, str | None]:
    """For another model on a server that speaks this format."""
    effort = exchange.call.effort_to_ask(exchange.without)
    if effort == "none" and exchange.uses(Feature.NO_THINKING):
        return {"type": "disabled"}, None
    return None, effort if exchange.call.effort and exchange.uses(Feature.EFFORT) else None


def _messages(turns: list[Message]) -> list[dict[str, Any]]:
    """The two sides must take turns, and a tool's result is on the user's."""
    messages: list[dict[str, Any]] = []
    for said in turns:
        role = "assistant" if said["role"] == "assistant" else "user"
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += _blocks(said)
        else:
            messages.append({"role": role, "content": _blocks(said)})
    return messages


def _blocks(said: Message) -> list[Data]:
    if said["role"] == "tool":
        content = list(map(_block, labelled(said))) if said.get("files") else said["text"]
        return [{"type": "tool_result", "tool_use_id": said["answers"], "content": content, "is_error": said["failed"]}]
    blocks = list(map(_block, labelled(said)))
    for use in said["uses"]:
        blocks.append({"type": "tool_use", "id": use["id"], "name": use["name"], "input": _PARSE(use["arguments"])[0]})
    for held in held_in(said):
        if isinstance(position := held.get("at"), int):
            blocks.insert(position, held.get("block"))
    return blocks


def _block(part: File | str) -> Data:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "base64", "media_type": part.media_type, "data": b64encode(part.data).decode()}
    return {"type": "document" if part.media_type == PDF else "image", "source": source}
