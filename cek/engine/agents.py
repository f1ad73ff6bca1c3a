"""Agents and tools as values, and the loop in which an agent uses its tools."""

import json
from functools import partial
from typing import Any

from attrs import evolve

from calculus.attachments import bare
from calculus.data import Data
from calculus.servers import ADDRESS
from calculus.settings import effort_problem, extra_problem
from calculus.source import NOWHERE
from calculus.syntax import signatures as s
from calculus.syntax import terms as t
from calculus.syntax.scope import offer_problem
from cek.engine import servers
from cek.engine.operations import Apart, Apply, Ask, EnterKernel, Note, Use, tuple_or_only
from cek.engine.reach import may_change_world
from cek.requests import Answer, Completion, Fault, message
from cek.values.data import show, to_data, to_json
from cek.values.decoding import Mismatch, decode, parameters, takes_a_record
from cek.values.failures import Failure, expect, fields, items, number, stuck, text, whole
from cek.values.fitting import hold, narrows
from cek.values.kinds import Action, Agent, Composition, Primitive, Tool, Value, Variant, Wait, kind_of, known, lazily
from cek.values.lists import List
from cek.values.primitives import field

LEAST = {"max_tokens": 1, "retries": 0, "max_tool_calls": 0}
"""The settings that are whole numbers, each with its least value."""
_LEFT_OUT = Variant(s.NONE)
"""To a program it is `None` like any other."""


def _setting(name: str, value: Value) -> Any:
    if name in LEAST:
        return whole(value, f"`{name}`", LEAST[name])
    match name:
        case "system" | "run":
            return value  # a prompt may still be on its way
        case "temperature":
            if abs(temperature := number(value)) > 100:
                raise Failure("config", "no model takes such a `temperature`", fatal=True)
            return temperature
        case "effort":
            _refuse(effort_problem(text(value)))
        case "extra":
            return to_data(fields(value))
        case "price":
            rates = {unit: number(rate) for unit, rate in fields(value).items()}
            if min(rates.values(), default=0) < 0:
                raise Failure("config", "a price cannot be negative", fatal=True)
            return rates
        case "tools":
            return _distinct([offer(item) for item in items(value)])
        case "servers":
            return tuple(servers.server_of(item) for item in items(value))
        case "readonly" | "idempotent" | "approval" | "human":
            return expect(value, bool)
    return text(value)


def _refuse(problem: tuple[str, str] | None) -> None:
    if problem:
        message, hint = problem
        raise Failure("config", message, hint=hint, fatal=True)


def _distinct(tools: list[Tool]) -> tuple[Tool, ...]:
    named: dict[str, Tool] = {}
    for tool in tools:
        if named.setdefault(tool.name, tool) is not tool:
            raise Failure("config", f"this agent has two tools named `{tool.name}`", fatal=True)
    return tuple(named.values())


def declare(term: t.Agent | t.Tool, *values: Value) -> Agent | Tool:
    settings: dict[str, Any] = {"name": term.name}
    given = {name: value for (name, _), value in zip(term.fields, values, strict=True)}
    if address := {name: given.pop(name) for name in ADDRESS if name in given}:
        settings["server"] = servers.server_of(address)
    settings |= {name: _setting(name, value) for name, value in given.items()}
    if "extra" in settings:
        _refuse(extra_problem(settings["extra"], "price" in settings))
    if isinstance(term, t.Agent):
        return Agent(answer=term.answer, span=term.span, **settings)
    return Tool(argument=term.argument, result=term.result, span=term.span, checked=term.checked, **settings)


def offer(function: Value) -> Tool:
    function = known(function)
    if type(function) is not Tool:
        hint = "give it a name and a signature: `tool name : A -> B { run: f, description: … }`"
        raise Failure("config", "only a `tool` can be offered to an agent", hint=hint, fatal=True)
    _refuse(offer_problem(function.name, function.argument))
    return function


def call(function: Agent | Tool, argument: Value) -> Action:
    if isinstance(function, Tool):
        return _call_tool(function, argument)
    if function.tools or function.servers:
        return _with_tools(function, "consult", argument)
    return Ask(function, argument)


def _call_tool(tool: Tool, argument: Value) -> Action:
    if tool.run is None:
        return Use(tool, argument, _fits_already(tool, argument))
    if not tool.checked:
        return Apply(known(tool.run), argument)
    hold_argument(tool, argument)
    if not narrows(tool.result):
        return Apply(known(tool.run), argument)
    return Apply(Composition(known(tool.run), Primitive("id", partial(_held_result, tool), 1)), argument)


def _fits_already(tool: Tool, argument: Value) -> bool:
    try:
        if tool.checked:
            hold(tool.argument, argument)
    except Mismatch:
        return False
    except Wait as wait:
        if not wait.unknown.arrives:
            raise
        return False
    return True


def hold_argument(tool: Tool, argument: Value) -> None:
    try:
        hold(tool.argument, argument)
    except Mismatch as problem:
        raise Failure("tool", f"the argument of `{tool.name}` does not fit its signature: {problem}") from None


def _held_result(tool: Tool, value: Value) -> Value:
    try:
        hold(tool.result, value)
    except Mismatch as problem:
        raise _broken(tool, problem) from None
    return value


def _broken(tool: Tool, problem: Mismatch) -> Failure:
    return Failure("tool", f"`{tool.name}` broke its signature: {problem}")


def _with_tools(agent: Agent, loop: str, subject: Value, *more: Value) -> Action:
    """Enter a loop of the kernel. If no tool runs lampi code, the loop is a process apart, and counts as one call."""
    argument = agent, subject, agent.max_tool_calls, *more
    enter = partial(servers.with_listings, partial(EnterKernel, loop))
    if any(tool.run is not None for tool in agent.tools):
        return enter(argument)
    job = Apply(Primitive(agent.name, enter, 1), argument)
    return Apart([job], tuple_or_only, name=agent.name, subject=subject, changes_world=may_change_world(agent))


def take_turn(agent: Agent, messages: Value, may_use_tools: Value, private: Value) -> Ask:
    """One request of such a loop."""
    return Ask(agent, messages, True, expect(may_use_tools, bool), expect(private, bool))


def used_up(agent: Value) -> Note:
    name = expect(agent, Agent).name
    return Note(f"`{name}` used up its `max_tool_calls`, and was told to answer with what it had")


def choose(agent: Value, options: Value, subject: Value) -> Action:
    agent, texts = known(agent), [bare(text(option)) for option in items(options)]
    if not texts:
        raise Failure("invalid", "there are no options to choose from")
    if type(agent) is not Agent:
        return EnterKernel("choose_plainly", (agent, options, subject))
    return call(evolve(agent, answer=s.OneOf(tuple(dict.fromkeys(texts))), validator=None), subject)


def converse(agent: Value, messages: Value) -> Action:
    agent = known(agent)
    if type(agent) is not Agent:
        return EnterKernel("converse_plainly", (agent, messages))
    if agent.tools or agent.servers:
        return _with_tools(agent, "talk", messages, False)
    return Ask(agent, messages, True)


def converse_until(exits: Value, agent: Value, messages: Value) -> Action:
    agent = known(agent)
    to_the_end = partial(EnterKernel, "converse_to_the_end")
    if not items(exits):
        return to_the_end((agent, messages))
    if type(agent) is not Agent:
        names = " or ".join(f"`{text(field(exit, 'name'))}`" for exit in items(exits))
        note = partial(Note, f"a speaker that is not a bare agent could not call {names}, and kept the conversation")
        return Apply(Composition(Primitive("id", note, 1), Primitive("converse", to_the_end, 1)), (agent, messages))
    tools = [*agent.tools, *[_exit_tool(exit, agent) for exit in items(exits)]]
    return _with_tools(evolve(agent, tools=_distinct(tools)), "talk_until", messages, False, exits)


def _exit_tool(exit: Value, agent: Agent) -> Tool:
    """An exit as the model is shown it. The kernel gives its result, so it counts as a tool inside lampi."""
    name, description = text(field(exit, "name")), text(field(exit, "description"))
    result = Primitive(name, lambda exit, _: field(exit, "result"), 2, (exit,))
    return Tool(name, s.TupleOf(()), s.TEXT, agent.span, description, run=result, exits=True)


def result(operation: Ask | Use, completion: Completion) -> Value:
    """The value of a call, or its failure."""
    if isinstance(completion, Fault):
        raise Failure(completion.kind, completion.message, hint=completion.hint)
    if isinstance(operation, Ask):
        return _answer(operation, completion)
    return tool_result(operation.tool, completion)


def tool_result(tool: Tool, answer: Answer) -> Value:
    try:
        return decode(tool.result, answer.value)
    except Mismatch as problem:
        raise _broken(tool, problem) from None


def _answer(operation: Ask, answer: Answer) -> Value:
    agent, said = operation.agent, answer.message
    wants_tools = said is not None and bool(said["uses"])
    if wants_tools and not operation.may_use_tools:
        hint = "raise `max_tool_calls`, or ask for less" if agent.tools else ""
        raise Failure("tools", f"`{agent.name}` asked for a tool when it had to answer", hint=hint)
    try:
        value = None if wants_tools else decode(agent.answer or s.TEXT, answer.value)
    except Mismatch as problem:
        raise Failure("invalid", f"the answer of `{agent.name}` does not fit its type: {problem}") from None
    if not operation.conversation:
        return value
    added = fields(decode(s.MESSAGE, said or message("assistant", "")))
    if said is None:
        added["text"] = lazily(show, value)
    return {"answer": value, "messages": List([added])}


def read_arguments(tool: Tool, written: Value) -> Value:
    given = json.loads(text(written) or "{}")
    record = fields(decode(parameters(tool), given))
    left_out = [name for name in record if name not in given]
    unknown = [name for name in given if name not in record]
    if left_out and unknown:  # the one may be a misspelling of the other, and the tool would then use its default
        raise Mismatch(f"there is no parameter {to_json(unknown[0])}; there are {', '.join(record)}")
    return record | dict.fromkeys(left_out, _LEFT_OUT) if takes_a_record(tool) else record.get("input")


def argument_of(operation: Use) -> Data:
    """What goes to the tool. A parameter that a model left out is left out here too, since it may have a default."""
    data = to_data(operation.argument)
    if isinstance(data, dict) and isinstance(argument := known(operation.argument), dict):
        return {name: item for name, item in data.items() if argument[name] is not _LEFT_OUT}
    return data


def use(agent: Agent, wanted: Value) -> Action:
    """Call the tool that a model asked for. Any slip of the model's is a failure that can be caught."""
    name, written = text(field(wanted, "name")), field(wanted, "arguments")
    tool = next((tool for tool in agent.tools if tool.name == name), None)
    if tool is None:
        raise Failure("tool", f"there is no tool `{name}`; there are {', '.join(tool.name for tool in agent.tools)}")
    try:
        return call(tool, lazily(read_arguments, tool, written))
    except (ValueError, RecursionError) as problem:
        raise Failure("tool", f"bad arguments for `{name}`: {problem}") from None


def delegate(agent: Agent, grant: Value, wanted: Value) -> Apart:
    """Set apart one of several calls that a model asked for in one turn."""
    name, written = text(field(wanted, "name")), field(wanted, "arguments")
    changes_world = any(may_change_world(tool) for tool in agent.tools if tool.name == name)
    return Apart([Apply(grant, wanted)], tuple_or_only, name=name, subject=written, changes_world=changes_world)


def short_form(pair: Value) -> Agent:
    """`Lam(name, prompt)`"""
    pair = known(pair)
    if type(pair) is not tuple or len(pair) != 2:
        raise stuck(f"`Lam` takes a name and a prompt, but was given {kind_of(pair)}")
    return Agent(text(pair[0]), None, NOWHERE, pair[1])
