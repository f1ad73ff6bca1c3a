"""Agents and tools as values, and the loop in which an agent uses its tools."""

import json
from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from typing import Any

from attrs import evolve

from calculus.source import NOWHERE
from calculus.syntax import signatures as s
from calculus.syntax import terms as t
from cek.engine.operations import Ask, Consult, Invoke, Operation, Use
from cek.requests import Agent, Completion, Fault, Message, Tool
from cek.values.data import Mismatch, decode, parameters, show, to_data
from cek.values.kinds import Failure, Primitive, Value, expect, kind_of, known, lazily, number, stuck, whole
from cek.values.lists import List
from cek.values.primitives import field, text

_FIELDS = frozenset(dict(s.MESSAGE.fields))
_LEAST = {"max_tokens": 1, "retries": 0, "max_tool_calls": 0}


def _setting(name: str, value: Value) -> Any:
    if name in _LEAST:
        return whole(value, f"`{name}`", _LEAST[name])
    match name:
        case "system" | "run":
            return value  # a prompt may still be on its way
        case "temperature":
            if abs(temperature := number(value)) > 100:
                raise Failure("config", "no model takes such a `temperature`", fatal=True)
            return temperature
        case "price":
            rates = {unit: number(rate) for unit, rate in expect(value, dict).items()}
            if min(rates.values(), default=0) < 0:
                raise Failure("config", "a price cannot be negative", fatal=True)
            return rates
        case "tools":
            return _distinct([offer(item) for item in expect(value, List)])
        case "mcp":
            return tuple(text(word) for word in expect(value, List))
        case "readonly" | "idempotent" | "approval":
            return expect(value, bool)
    return text(value)


def _distinct(tools: list[Tool]) -> tuple[Tool, ...]:
    named: dict[str, Tool] = {}
    for tool in tools:
        if named.setdefault(tool.name, tool) is not tool:
            raise Failure("config", f"this agent has two tools named `{tool.name}`", fatal=True)
    return tuple(named.values())


def declare(term: t.Agent | t.Tool, *values: Value) -> Agent | Tool:
    settings = {"name": term.name} | {name: _setting(name, v) for (name, _), v in zip(term.fields, values, strict=True)}
    if isinstance(term, t.Agent):
        return Agent(answer=term.answer, span=term.span, **settings)  # type: ignore[arg-type]
    return Tool(argument=term.argument, result=term.result, span=term.span, **settings)  # type: ignore[arg-type]


def offer(function: Value) -> Tool:
    function = known(function)
    if type(function) is not Tool:
        hint = "give it a name and a signature: `tool name : A -> B { run: f, description: … }`"
        raise Failure("config", "only a `tool` can be offered to an agent", hint=hint, fatal=True)
    return function


def call(function: Agent | Tool, argument: Value) -> Operation | Invoke:
    if isinstance(function, Tool):
        return Use(function, argument) if function.run is None else Invoke(known(function.run), argument)
    if function.tools:
        return _with_tools(function, "consult", (function, argument, function.max_tool_calls))
    return Ask(function, argument)


def _with_tools(agent: Agent, loop: str, argument: Value) -> Operation | Invoke:
    if any(tool.run is not None for tool in agent.tools):
        return Invoke(loop, argument)
    job = Primitive(agent.name, partial(Invoke, loop), 1), argument
    return Consult([job], itemgetter(0), changes_world=any(tool.approval or not tool.readonly for tool in agent.tools))


def choose(agent: Value, options: Value, subject: Value) -> Operation | Invoke:
    agent, texts = known(agent), [text(option) for option in expect(options, List)]
    if not texts:
        raise Failure("invalid", "there are no options to choose from")
    if type(agent) is not Agent:
        return Invoke("choose_plainly", (agent, options, subject))
    return call(evolve(agent, answer=s.OneOf(tuple(dict.fromkeys(texts)))), subject)


def converse(agent: Value, messages: Value) -> Operation | Invoke:
    agent = known(agent)
    if type(agent) is not Agent:
        return Invoke("converse_plainly", (agent, messages))
    if agent.tools:
        return _with_tools(agent, "talk", (agent, messages, agent.max_tool_calls, False))
    return Ask(agent, messages, True)


def says(role: str, content: Value) -> dict[str, Value]:
    return {"role": role, "text": content, "uses": [], "answers": "", "failed": False, "opaque": ""}


class _Conversation(Sequence[Message]):
    """Messages that are turned into data only as they are read, so that a request costs the same at any turn."""

    def __init__(self, messages: List) -> None:
        self._messages = messages

    def __len__(self) -> int:
        return len(self._messages)

    def __getitem__(self, index: Any) -> Any:
        found = range(len(self))[index]
        return to_data(self._messages.at(found)) if type(found) is int else [self[one] for one in found]


def prompt(operation: Ask, arrived: bool) -> tuple[Agent, Sequence[Message]]:
    """What goes to the model. It waits until all of that is known, which `arrived` may vouch for."""
    agent = operation.agent
    messages: Sequence[Message]
    if not operation.conversation:
        messages = [says("user", show(operation.subject))]
    elif arrived:
        messages = _Conversation(expect(operation.subject, List))
    else:
        messages = to_data(expect(operation.subject, List))
        if not all(type(message) is dict and message.keys() >= _FIELDS for message in messages):
            raise stuck("a conversation is a list of messages")
    return agent if type(agent.system) is str else evolve(agent, system=text(agent.system)), messages


def result(operation: Ask | Use, answer: Completion) -> Value:
    """The value of a call, or its failure."""
    if isinstance(answer, Fault):
        raise Failure(answer.kind, answer.message, hint=answer.hint)
    if isinstance(operation, Use):
        if type(answer.value) is operation.tool.plain_result:
            return answer.value
        try:
            return decode(operation.tool.result, answer.value)
        except Mismatch as problem:
            raise Failure("tool", f"`{operation.tool.name}` broke its signature: {problem}") from None
    agent, message = operation.agent, answer.message
    if not (message or operation.conversation or agent.answer) and type(answer.value) is str:
        return answer.value
    uses = message and message["uses"]
    if uses and not operation.may_use_tools:
        hint = "raise `max_tool_calls`, or ask for less" if agent.tools else ""
        raise Failure("tools", f"`{agent.name}` asked for a tool when it had to answer", hint=hint)
    try:
        value = None if uses else decode(agent.answer or s.TEXT, answer.value)
    except Mismatch as problem:
        raise Failure("invalid", f"the answer of `{agent.name}` does not fit its type: {problem}") from None
    if not operation.conversation:
        return value
    added = decode(s.MESSAGE, message) if message else says("assistant", lazily(show, value)) | {"uses": List([])}
    return {"answer": value, "messages": List([added])}


def read_arguments(tool: Tool, written: Value) -> Value:
    record = decode(parameters(tool), json.loads(text(written) or "{}"))
    return record if isinstance(tool.argument, s.RecordOf) else record.get("input")


def use(agent: Agent, wanted: Value) -> Operation | Invoke:
    """Call the tool that a model asked for. Any slip of the model's is a failure that can be caught."""
    name, written = text(field(wanted, "name")), field(wanted, "arguments")
    tool = next((tool for tool in agent.tools if tool.name == name), None)
    if tool is None:
        raise Failure("tool", f"there is no tool `{name}`; there are {', '.join(tool.name for tool in agent.tools)}")
    try:
        return call(tool, lazily(read_arguments, tool, written))
    except (ValueError, RecursionError) as problem:
        raise Failure("tool", f"bad arguments for `{name}`: {problem}") from None


def short_form(pair: Value) -> Agent:
    """`Lam(name, prompt)`"""
    pair = known(pair)
    if type(pair) is not tuple or len(pair) != 2:
        raise stuck(f"`Lam` takes a name and a prompt, but was given {kind_of(pair)}")
    return Agent(text(pair[0]), None, NOWHERE, pair[1])
