"""The exact body of a request, in each provider's format. It needs no SDK, key or network."""

import json
import re
from collections.abc import Iterator
from itertools import groupby
from zlib import crc32

from calculus.data import Data
from cek.requests import Message, ToolUse, message
from cek.values.data import to_json
from runtime.models.calls import Call
from runtime.models.schemas import is_closed

_UNSAFE = re.compile(r"[^a-zA-Z0-9_-]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_FRAMING, _MESSAGE_FRAMING, _PREAMBLE = 32, 8, 1024


def body(call: Call) -> dict[str, Data]:
    request = _anthropic(call) if call.endpoint.provider == "anthropic" else _openai(call)
    if call.temperature is not None:
        request["temperature"] = call.temperature
    return {"model": call.endpoint.model, **request, "stream": True}


def most_input_tokens(call: Call) -> int:
    """No tokeniser makes more tokens than bytes. Providers add some framing, and a preamble for tools and schemas."""
    request = body(call)
    messages = request["messages"]
    assert isinstance(messages, list)
    size = len(to_json(request).encode(errors="replace"))
    preamble = _PREAMBLE if call.tools or call.schema else 0
    return size + _FRAMING + _MESSAGE_FRAMING * len(messages) + preamble


def wire_name(name: str) -> str:
    """Providers allow few characters in a tool's name or a call's id. Distinct names stay distinct."""
    if 0 < len(name) <= 64 and not _UNSAFE.search(name):
        return name
    return f"{_UNSAFE.sub('_', name)[:55]}_{crc32(name.encode(errors='replace')):08x}"


def _clean(text: str) -> str:
    """Half of a surrogate pair, as in a file name that is not UTF-8, cannot be sent."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def _system(call: Call) -> str:
    """The schema is also said in words, because some servers ignore the structured form."""
    if call.schema is None:
        return _clean(call.system)
    schema = json.dumps(call.schema, ensure_ascii=False)
    instruction = f"Give your answer as one JSON object that fits this schema:\n{schema}"
    return _clean(f"{call.system}\n\n{instruction}".lstrip())


def _conversation(call: Call) -> list[Message]:
    """One that every provider takes: it opens and ends with the user, no message is empty, and each tool call
    is followed by exactly one result. A call or a result that cannot be sent as such is sent as words."""
    turns = list(_paired(call))
    if not turns or turns[0]["role"] != "user":
        turns.insert(0, message("user", "(no message)"))
    if turns[-1]["role"] == "assistant":
        turns.append(message("user", "Go on."))
    return turns


def _paired(call: Call) -> Iterator[Message]:
    messages = list(call.messages)
    taken: set[int] = set()
    ids: set[str] = set()
    for index, said in enumerate(messages):
        text, role = _clean(said["text"]), said["role"]
        if index in taken:
            continue
        if role == "assistant" and said["uses"] and call.tools:
            results: dict[str, list[int]] = {}
            for later in range(index + 1, len(messages)):
                if messages[later]["role"] != "tool":
                    break
                results.setdefault(messages[later]["answers"], []).append(later)
            uses, answers = list[ToolUse](), list[Message]()
            for use in said["uses"]:
                id = wire_name(use["id"])
                id = wire_name(f"{id}_{len(ids)}") if id in ids else id
                ids.add(id)
                uses.append({"id": id, "name": wire_name(use["name"]), "arguments": _arguments(use["arguments"])})
                result: Message = {**message("tool", "This call was not carried out."), "failed": True}
                if results.get(use["id"]):
                    taken.add(found := results[use["id"]].pop(0))
                    result = messages[found]
                shown = _clean(result["text"]) if result["text"].strip() else "(nothing)"
                answers.append({**result, "answers": id, "text": shown})
            yield message("assistant", text if text.strip() else "", uses, said["opaque"])
            yield from answers
        elif role == "assistant":
            text += "".join(_clean(f"\n[called {use['name']} with {use['arguments']}]") for use in said["uses"])
            if text.strip():
                yield message(role, text, opaque=said["opaque"])
        elif text.strip():
            yield message("user", f"[a tool gave: {text}]" if role == "tool" else text)


def _arguments(text: str) -> str:
    """Servers refuse a history in which a model's own mistake is not a JSON object."""
    try:
        if isinstance(value := json.loads(text), dict):
            return _clean(json.dumps(value, ensure_ascii=False, allow_nan=False))
    except (ValueError, RecursionError):
        pass
    return "{}"


def _blocks(said: Message) -> list[Data]:
    if said["role"] == "tool":
        result = {"type": "tool_result", "tool_use_id": said["answers"], "content": said["text"]}
        return [{**result, "is_error": said["failed"]}]
    blocks: list[Data] = [{"type": "text", "text": said["text"]}] if said["text"] else []
    for use in said["uses"]:
        blocks.append({"type": "tool_use", "id": use["id"], "name": use["name"], "input": json.loads(use["arguments"])})
    for position, block in _opaque(said["opaque"]) if said["opaque"] else ():
        blocks.insert(position, block)
    return blocks


def _opaque(text: str) -> list[tuple[int, Data]]:
    """The provider's own blocks, each with its position. A program may have put anything there."""
    try:
        return [(int(position), dict(block)) for position, block in json.loads(text)]
    except (ValueError, TypeError):
        return []


def _anthropic(call: Call) -> dict[str, Data]:
    conversation = _conversation(call)
    sides = groupby(conversation, lambda said: "assistant" if said["role"] == "assistant" else "user")
    messages = [{"role": role, "content": [b for said in run for b in _blocks(said)]} for role, run in sides]
    request: dict[str, Data] = {"max_tokens": call.max_tokens, "messages": messages}
    if (system := _system(call)).strip():
        request["system"] = system
    if call.tools:
        request["tools"] = [
            {"name": wire_name(tool["name"]), "description": tool["description"], "input_schema": tool["parameters"]}
            for tool in call.tools
        ]
        if not call.may_use_tools:
            request["tool_choice"] = {"type": "none"}
    if call.schema and is_closed(call.schema):
        request["output_config"] = {"format": {"type": "json_schema", "schema": call.schema}}
    if len(conversation) > 1 or call.may_use_tools:  # a prefix that is likely to come again
        request["cache_control"] = {"type": "ephemeral"}
    return request


def _openai(call: Call) -> dict[str, Data]:
    system = _system(call)
    messages: list[dict[str, Data]] = [{"role": "system", "content": system}] if system.strip() else []
    for role, run in groupby(_conversation(call), lambda said: said["role"]):
        turns = list(run)
        if role == "tool":
            messages += [
                {"role": role, "tool_call_id": said["answers"], "content": "Error: " * said["failed"] + said["text"]}
                for said in turns
            ]
            continue
        # Many chat templates demand that the sides take turns.
        messages.append({"role": role, "content": "\n\n".join(said["text"] for said in turns if said["text"]) or None})
        if uses := turns[-1]["uses"]:
            messages[-1]["tool_calls"] = [
                {"id": use["id"], "type": "function", "function": {"name": use["name"], "arguments": use["arguments"]}}
                for use in uses
            ]
    request: dict[str, Data] = {"messages": messages, "stream_options": {"include_usage": True}}
    request["max_completion_tokens"] = call.max_tokens
    if not re.match(r"gpt-\d|o\d", call.endpoint.model):  # other servers may know only the older name
        request["max_tokens"] = call.max_tokens
    if call.tools:
        functions: list[Data] = [
            {"name": wire_name(tool["name"]), "description": tool["description"], "parameters": tool["parameters"]}
            for tool in call.tools
        ]
        request["tools"] = [{"type": "function", "function": function} for function in functions]
        if not call.may_use_tools:
            request["tool_choice"] = "none"
    if call.schema and is_closed(call.schema):
        structure: Data = {"name": "answer", "strict": True, "schema": call.schema}
        request["response_format"] = {"type": "json_schema", "json_schema": structure}
    return request
