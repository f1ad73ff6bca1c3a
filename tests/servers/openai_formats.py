"""OpenAI's chat completions and Responses, with what OpenAI and the servers that imitate it are reported to refuse."""

import json
import re
from functools import cache

from tests.servers.script import Format, check_common, check_name, check_strict, halves, text_of


@cache
def _parameters(api):
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    return set(
        {"chat": CompletionCreateParamsStreaming, "responses": ResponseCreateParamsStreaming}[api].__annotations__
    )


def _gpt_version(model):
    found = re.match(r"gpt-(\d+(\.\d+)?)", model)
    return float(found[1]) if found else 0


def _check_reasoning(body, effort):
    model, version = body["model"], _gpt_version(body["model"])
    reasons = effort != "none" if effort else version == 5 or version >= 5.5 or bool(re.match(r"o\d", model))
    assert not (reasons and version >= 5 and "temperature" in body), "no temperature while reasoning"
    assert not (effort == "none" and (version == 5 or "astra" in model)), "this model cannot stop reasoning"


def chunk(delta, finish=None, **more):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice], **more}


class Chat(Format):
    name = "openai"

    @staticmethod
    def serves(path):
        return path.partition("?")[0].endswith("/chat/completions")

    @staticmethod
    def system(body):
        first = body["messages"][0]
        return text_of(first["content"]) if first["role"] == "system" else ""

    @staticmethod
    def turns(body):
        return [(said["role"], text_of(said.get("content"))) for said in body["messages"] if said["role"] != "system"]

    @staticmethod
    def schema(body):
        return body.get("response_format", {}).get("json_schema", {}).get("schema")

    @staticmethod
    def limit(body):
        return body.get("max_tokens") or body["max_completion_tokens"]

    @staticmethod
    def tools(body):
        return [tool["function"] for tool in body.get("tools") or ()]

    @staticmethod
    def check(seen):
        body, model = seen.body, seen.body["model"]
        own = {"reasoning", "usage"} if seen.path.startswith("/openrouter") else set()
        assert body.keys() <= _parameters("chat") | own | {"thinking"}, "unknown parameter"
        assert body["stream"] is True
        check_common(seen)
        assert not {"max_tokens", "max_completion_tokens"} <= body.keys(), "both limits"
        assert "max_tokens" not in body or not re.match(r"gpt-[5-9]|o\d", model), "max_tokens is not supported"
        assert "max_tokens" in body or not re.match("mistral|llama|deepseek", model), "an unknown name for the limit"
        assert not (seen.tools and _gpt_version(model) >= 5.6) or body.get("reasoning_effort") == "none", (
            "use Responses"
        )
        _check_reasoning(body, body.get("reasoning_effort"))
        if seen.schema:
            assert not seen.path.startswith("/deepseek"), "this response_format type is unavailable"
            assert not seen.tools or body.get("tool_choice") == "none", "no tool would be called"
            check_strict(seen.schema)
        _check_chat_messages(seen)

    @staticmethod
    def events(say, seen, serial):
        events = [chunk({"role": "assistant"})]
        for half in halves(say.thinking) if say.thinking else ():
            if seen.path.startswith("/mistral"):
                events.append(chunk({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": half}]}]}))
            elif seen.path.startswith("/openrouter"):
                detail = {"type": "reasoning.text", "text": half, "format": "unknown", "index": 0}
                events.append(chunk({"reasoning": half, "reasoning_details": [detail]}))
            else:
                events.append(chunk({"reasoning" if seen.path.startswith("/ollama") else "reasoning_content": half}))
        if say.text is not None:
            events += [chunk({"refusal" if say.stop == "refusal" else "content": half}) for half in halves(say.text)]
        for index, (name, arguments) in enumerate(say.uses):
            first, second = halves(arguments)
            use = {"index": index, "id": f"use{serial:03}{index:03}", "type": "function"}
            if seen.path.startswith("/mistral"):  # it sends each call whole
                parts = [{**use, "function": {"name": name, "arguments": first + second}}]
            else:
                parts = [{**use, "function": {"name": name}}]
                parts += [{"index": index, "function": {"arguments": half}} for half in (first, second)]
            events += [chunk({"tool_calls": [part]}) for part in parts]
        finishes = {None: "tool_calls" if say.uses else "stop", "max_tokens": "length", "refusal": "stop"}
        input, output, written, read = say.tokens
        usage = {"prompt_tokens": input + written + read, "completion_tokens": output, "total_tokens": sum(say.tokens)}
        usage["prompt_tokens_details"] = {"cached_tokens": read}
        closing = chunk({}, finishes.get(say.stop, say.stop))
        if seen.path.startswith("/mistral"):
            return events, [{**closing, "usage": usage}, "[DONE]"]
        return events, [closing, {**closing, "choices": [], "usage": usage}, "[DONE]"]


def _check_chat_messages(seen):
    asked, last = [], None
    for message in seen.body["messages"]:
        assert text_of(message.get("content")).strip() or message.get("tool_calls"), "an empty message"
        if message["role"] == "tool":
            assert asked and message["tool_call_id"] == asked.pop(0), "a result with no call"
        else:
            assert not asked, "a call with no result"
            assert message["role"] != last, "sides must take turns"
            asked = [call["id"] for call in message.get("tool_calls") or ()]
            for call in message.get("tool_calls") or ():
                check_name(call["function"]["name"])
                arguments = call["function"]["arguments"]
                assert isinstance(json.loads(arguments) if isinstance(arguments, str) else arguments, dict)
                assert "reasoning_content" in message or not seen.path.startswith("/deepseek"), "reasoning is missing"
        last = message["role"]
    assert not asked and last != "assistant", "the conversation must end with the user or a result"


class Responses(Format):
    name = "responses"
    overloaded = {"type": "error", "code": "server_is_overloaded", "message": "Overloaded"}  # noqa: RUF012

    @staticmethod
    def serves(path):
        return "/responses" in path

    @staticmethod
    def system(body):
        first = body["input"][0]
        return first["content"] if first.get("role") in ("system", "developer") else body.get("instructions", "")

    @staticmethod
    def turns(body):
        said = [item for item in body["input"] if item.get("role") in ("user", "assistant") or "output" in item]
        return [(item.get("role", "tool"), text_of(item.get("content") or item.get("output"))) for item in said]

    @staticmethod
    def schema(body):
        return body.get("text", {}).get("format", {}).get("schema")

    @staticmethod
    def limit(body):
        return body["max_output_tokens"]

    @staticmethod
    def tools(body):
        return body.get("tools", [])

    @staticmethod
    def check(seen):
        body = seen.body
        assert body.keys() <= _parameters("responses"), "unknown parameter"
        check_common(seen)
        assert seen.limit >= 16, "the least limit is 16"
        _check_reasoning(body, body.get("reasoning", {}).get("effort"))
        if seen.schema:
            check_strict(seen.schema)
        calls, results = ([i["call_id"] for i in body["input"] if i.get("type") == kind] for kind in _CALL_AND_RESULT)
        assert calls == results, "each call needs its result"
        for item in body["input"]:
            if item.get("type") == "reasoning":
                assert body.get("store", True) or item["encrypted_content"] == f"sealed {item['id']}", "item not found"

    @staticmethod
    def events(say, seen, serial):
        events, output = [], []

        def add(item, opening, kind, pieces, **place):
            place = {"output_index": len(output), "item_id": item["id"], **place}
            events.append({"type": "response.output_item.added", **place, "item": {**item, **opening}})
            events.extend({"type": f"response.{kind}.delta", **place, "delta": piece} for piece in pieces)
            events.append({"type": "response.output_item.done", **place, "item": item})
            output.append(item)

        if say.thinking:
            item = {"type": "reasoning", "id": f"rs_{serial}", "encrypted_content": f"sealed rs_{serial}"}
            item["summary"] = [{"type": "summary_text", "text": say.thinking}]
            add(item, {"summary": []}, "reasoning_summary_text", halves(say.thinking), summary_index=0)
        if say.text is not None:
            kind, field = ("refusal", "refusal") if say.stop == "refusal" else ("output_text", "text")
            item = {"type": "message", "id": f"msg_{serial}", "role": "assistant", "status": "completed"}
            item["content"] = [{"type": kind, field: say.text, "annotations": []}]
            add(item, {"content": []}, kind, halves(say.text), content_index=0, logprobs=[])
            events.insert(-1, {**events[-2], "type": f"response.{kind}.done", field: say.text})
        for number, (name, arguments) in enumerate(say.uses):
            item = {"type": "function_call", "id": f"fc_{serial}_{number}", "call_id": f"use_{serial}_{number}"}
            item |= {"name": name, "arguments": "".join(halves(arguments))}
            add(item, {"arguments": ""}, "function_call_arguments", halves(arguments))
        input, written, cached, read = say.tokens
        usage = {"input_tokens": input + cached + read, "output_tokens": written, "total_tokens": sum(say.tokens)}
        usage |= {"input_tokens_details": {"cached_tokens": read}, "output_tokens_details": {"reasoning_tokens": 0}}
        response = {"id": f"resp_{serial}", "object": "response", "created_at": 1, "model": seen.body["model"]}
        opening = {"type": "response.created", "response": {**response, "status": "in_progress", "output": []}}
        reason = {"max_tokens": "max_output_tokens", "content_filter": "content_filter"}.get(say.stop)
        status = "incomplete" if reason else "completed"
        response |= {
            "status": status,
            "output": output,
            "usage": usage,
            "incomplete_details": reason and {"reason": reason},
        }
        return [opening, *events], [{"type": f"response.{status}", "response": response}]


_CALL_AND_RESULT = ("function_call", "function_call_output")
