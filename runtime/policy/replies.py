"""What a model's reply comes to: an answer, a failure or a repair, and any notes for the user."""

from collections.abc import Iterator

from cek.requests import Answer, Ask, Completion, Cost, Fault, message
from cek.values.data import to_json
from runtime.models import answers
from runtime.models.calls import ROOM_TO_THINK, Call, Feature, Reply
from runtime.models.prompts import MALFORMED
from runtime.models.sizes import size_of_files

_BYTES_A_TOKEN = 10  # more than any tokeniser makes of a long text
_SLACK = 8000  # bytes


def judge(ask: Ask, call: Call, reply: Reply, cost: Cost) -> Completion:
    """Raises Unreadable if the reply is no answer, but a repair might bring one."""
    name, text = call.agent, reply.text
    if reply.stop == "truncated":
        where = f"after: {text}" if text.strip() else "before its answer began"
        hint = f"raise its `max_tokens`, now {reply.max_tokens or call.max_tokens}, lower its `effort`, or send it less"
        return Fault("truncated", f"the reply of `{name}` was cut short, {where}", cost, hint)
    if reply.stop == "refused":
        return Fault("refused", f"`{name}` refused to answer" + (f": {text}" if text else ""), cost)
    if reply.stop == "malformed":
        raise answers.Unreadable(MALFORMED)
    if reply.stop != "end":
        hint = "send it less, or use a model with a larger context" if reply.stop == "too_long" else ""
        if reply.stop == "error" and call.pictures:
            names = ", ".join(dict.fromkeys(file.name for file in call.pictures))
            hint = f"it was sent {names[:200]}; if `{call.endpoint.model}` cannot take that, choose a model that can"
        return Fault("provider", f"the model of `{name}` failed: {text}", cost, hint)
    if reply.uses:
        if not call.may_use_tools:
            raise answers.Unreadable("it calls a tool, and no calls are left")
        return Answer(None, cost, message("assistant", text, reply.uses, reply.opaque))
    if call.schema is None and (not text or text.isspace()):
        return Fault("empty", f"the reply of `{name}` is empty", cost)
    value = answers.read(ask.answer, text) if call.schema and ask.answer else text
    return Answer(value, cost, message("assistant", text, (), reply.opaque) if reply.opaque else None)


def no_valid_answer(call: Call, reply: Reply, why: str, cost: Cost) -> Fault:
    text = reply.text if len(reply.text) <= 2000 else f"{reply.text[:1000]} … {reply.text[-1000:]}"
    kind = "tools" if reply.uses and reply.stop == "end" else "invalid"
    return Fault(kind, f"`{call.agent}` gave no valid answer: {why}; it said {to_json(text)}", cost)


def notes_on(ask: Ask, call: Call, size: int, reply: Reply) -> Iterator[str]:
    """How a provider's call differed from what the program asked for."""
    agent, who, model = ask.agent, f"`{call.agent}`", f"`{call.endpoint.model}`"
    if Feature.TEMPERATURE in reply.without and agent.temperature is not None:
        yield f"the `temperature` of {who} was left out, since {model} does not take it"
    if Feature.EFFORT in reply.without and agent.effort:
        yield f"the `effort` of {who} was left out, since {model} does not take it"
    elif Feature.NO_THINKING in reply.without and agent.effort == "none":
        yield f"{model} cannot stop thinking, so {who} asked for the least `effort` instead of none"
    if Feature.THINKING in reply.without and Feature.CHAT not in reply.without:
        yield f"{who} did not think, since {model} takes tools there only without; state an `effort` to have both"
    if Feature.SCHEMA in reply.without and call.schema:
        yield f"the server refused the schema of {who}, so its type was asked for in words"
    if reply.max_tokens and agent.max_tokens:
        yield f"the `max_tokens` of {who} was lowered, since {model} has no room for so many"
    if agent.max_tokens is None and call.max_tokens < ROOM_TO_THINK:
        thinking = "" if agent.effort else ", so it was asked to think as little as it can"
        yield f"the budget left {who} fewer than {ROOM_TO_THINK:,} tokens for a reply{thinking}"
    read = reply.usage.all_input * _BYTES_A_TOKEN if reply.usage else 0
    if call.endpoint.is_ollama and 0 < read < size - _SLACK - size_of_files(call.pictures, call):
        # It drops what does not fit, and says nothing.
        yield f"Ollama seems to have read only a part of what {who} was sent; raise its OLLAMA_CONTEXT_LENGTH"


def past_the_limit(model: str) -> str:
    return f"`{model}` is billed for more than its `max_tokens` allows, so the calls in flight can pass the budget"
