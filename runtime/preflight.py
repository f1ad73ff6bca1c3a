"""Finds, before anything is spent, the settings that would stop a run later: no price, no key, no such tool.

It reads the agents and tools whose settings are written out. Computed ones meet the same checks at their first call.
An agent's MCP server appears here as the tool that lists what it has, and its `validator` as a tool too.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from calculus.data import Data
from calculus.diagnostics import error
from calculus.program import Program
from calculus.servers import ADDRESS, Server, server_problem
from calculus.syntax import terms as t
from calculus.syntax.scope import bound_names
from calculus.syntax.walk import children, subterms
from cek.engine.servers import lister, namesake_problem
from cek.values.kinds import Agent, Tool
from runtime.validators import validator_of

_SETTINGS = {"model": str, "base_url": str, "price": dict, "python": str, "validator": str}
"""Those that are checked here, each with the type that it has when it is written out."""
_DECLARED = WeakKeyDictionary[Program, Sequence[Agent | Tool]]()


def declared(program: Program) -> Sequence[Agent | Tool]:
    """Those that `main` can reach, in source order."""
    if program not in _DECLARED:
        _DECLARED[program] = tuple(_reached(program))
    return _DECLARED[program]


def _reached(program: Program) -> Iterator[Agent | Tool]:
    needed = {"main"}
    found: list[Agent | Tool] = []
    for place, binding in reversed(list(enumerate(program.bindings))):
        only_defines = isinstance(binding.value, t.Lam | t.Agent | t.Tool)
        unused = only_defines and needed.isdisjoint(bound_names(binding.pattern))
        if unused or binding.value.span.source.library:
            continue
        inside: list[Agent | Tool] = []
        for term in subterms(binding.value):
            if type(term) is t.Var:
                needed.add(term.name)
            elif isinstance(term, t.Agent | t.Tool):
                inside += _written(term, _Constants(program.bindings, place))
        found += reversed(inside)
    yield from reversed(found)


def tools_in(program: Program) -> Iterator[Tool]:
    """The Python and MCP tools that the user's own files write out, whether or not `main` reaches them."""
    for place, binding in enumerate(program.bindings):
        for term in subterms(binding.value):
            if isinstance(term, t.Agent | t.Tool) and not term.span.source.library:
                written = _written(term, _Constants(program.bindings, place))
                yield from (tool for tool in written if isinstance(tool, Tool))


def called_directly(program: Program) -> list[Tool]:
    """The Python tools with which the program does more than offer them to agents, in source order."""
    bindings, used = program.bindings, {"main"}
    defined = {name for binding in bindings for name in bound_names(binding.pattern)}
    found: list[Agent | Tool] = []
    for place, binding in reversed(list(enumerate(bindings))):
        if binding.value.span.source.library:
            continue
        for term in _uses(binding.value, defined, is_offered=used.isdisjoint(bound_names(binding.pattern))):
            if isinstance(term, t.Var):
                used.add(term.name)
            else:
                found += _written(term, _Constants(bindings, place))
    return [tool for tool in reversed(found) if isinstance(tool, Tool) and tool.python]


def _uses(whole: t.Term, defined: set[str], is_offered: bool) -> Iterator[t.Var | t.Tool]:
    """A term's tools and its uses of definitions, last first, but for those that are only offered to an agent."""
    todo = [(whole, is_offered, frozenset[str]())]
    while todo:
        term, is_offered, hidden = todo.pop()
        if not is_offered and (isinstance(term, t.Tool) or (isinstance(term, t.Var) and term.name not in hidden)):
            yield term
        offered = _offered_by(term)
        for pattern, child in children(term):
            is_an_offer = child is offered or (is_offered and isinstance(term, t.List))
            hides = defined.intersection(bound_names(pattern)) if pattern else set()
            todo.append((child, is_an_offer, hidden | hides if hides else hidden))


def _offered_by(term: t.Term) -> t.Term | None:
    if isinstance(term, t.Agent):
        return dict(term.fields).get("tools")
    return term.argument if isinstance(term, t.App) and term.function == t.Var("offer") else None


def refuse_namesakes(declared: Iterable[Agent | Tool], listed: Mapping[Tool, Sequence[str]]) -> None:
    """Raises LampiError if a server gives an agent a second tool of some name. `listed` has what each lister found."""
    offered = {(tool.server, tool.span): names for tool, names in listed.items()}
    for agent in (found for found in declared if isinstance(found, Agent)):
        taken = {tool.name for tool in agent.tools}
        for server in agent.servers:
            names = [server.prefix + name for name in offered.get((server, agent.span), ())]
            if twice := [name for name in names if name in taken]:
                message, hint = namesake_problem(agent, server, twice[0])
                raise error("config", message, agent.span, hint)
            taken.update(names)


class _Computed(Exception):
    """A part of a setting is not known before the run."""


class _Constants(NamedTuple):
    """What the terms of one definition spell, with the help of the top-level constants that it can see."""

    bindings: Sequence[t.Binding]
    place: int

    def servers(self, term: t.Term | None) -> Iterator[Server]:
        """Those of a list that are known. Any other is left to the machine, which says what is wrong with it."""
        for item, constants in self._items(term):
            yield from constants.server(item)

    def tools(self, term: t.Term | None) -> Iterator[Tool]:
        """Those of a list whose names are known, with no other setting."""
        for item, constants in self._items(term):
            with suppress(_Computed):
                tool, _ = constants._definition(item)
                if isinstance(tool, t.Tool) and isinstance(name := _name(tool), str):
                    yield Tool(name, tool.argument, tool.result, tool.span)

    def server(self, term: t.Term) -> Iterator[Server]:
        with suppress(_Computed):
            settings = self.data(term, depth=2)
            if isinstance(settings, dict) and not server_problem(settings):
                yield Server.of(settings)

    def _items(self, term: t.Term | None) -> "list[tuple[t.Term, _Constants]]":
        with suppress(_Computed):
            listed, constants = self._definition(term) if term else (None, self)
            if isinstance(listed, t.List):
                return [(item, constants) for item in listed.items]
        return []

    def data(self, term: t.Term, depth: int) -> Data:
        term, constants = self._definition(term)
        if isinstance(term, t.Lit) and term.value is not None:
            return term.value
        if isinstance(term, t.List) and depth:
            return [constants.data(item, 0) for item in term.items]
        if isinstance(term, t.Record) and depth:
            return {name: constants.data(item, depth - 1) for name, item in term.fields}
        if isinstance(term, t.With) and depth:
            base = constants.data(term.record, depth)
            if isinstance(base, dict):
                return base | {name: constants.data(item, depth - 1) for name, item in term.fields}
        raise _Computed

    def _definition(self, term: t.Term) -> "tuple[t.Term, _Constants]":
        """The term that a name stands for. One that its own definition binds anywhere counts as computed."""
        bindings, place = self
        while isinstance(term, t.Var):
            inner = [pattern for part in subterms(bindings[place].value) for pattern, _ in children(part) if pattern]
            if bindings[place].recursive or any(term.name in bound_names(pattern) for pattern in inner):
                raise _Computed
            place = next((at for at in reversed(range(place)) if term.name in bound_names(bindings[at].pattern)), -1)
            if place < 0 or not isinstance(bindings[place].pattern, t.Name):
                raise _Computed
            term = bindings[place].value
        return term, _Constants(bindings, place)


def _written(term: t.Agent | t.Tool, constants: _Constants) -> Iterator[Agent | Tool]:
    """Nothing if one of the settings is computed. A computed flag of a tool counts at its most careful."""
    fields = {name: _constant(value) for name, value in term.fields}
    if isinstance(python := dict(term.fields).get("python"), t.Var):
        with suppress(_Computed):
            fields["python"] = constants.data(python, depth=0)
    settings: dict[str, Any] = {name: value for name, value in fields.items() if name in _SETTINGS}
    is_known = all(isinstance(value, _SETTINGS[name]) for name, value in settings.items())
    if isinstance(term, t.Agent):
        servers = tuple(constants.servers(dict(term.fields).get("servers")))
        if is_known:
            tools = tuple(constants.tools(dict(term.fields).get("tools"))) if servers else ()
            agent = Agent(term.name, term.answer, term.span, tools=tools, servers=servers, **settings)
            yield from (agent, validator_of(agent)) if agent.validator else (agent,)
        yield from (lister(server, term.span) for server in servers)
        return
    name = _name(term)
    if address := tuple((label, value) for label, value in term.fields if label in ADDRESS):
        settings["server"] = next(constants.server(t.Record(address, span=term.span)), None)
        is_known = settings["server"] is not None and isinstance(name, str)
    if not (settings and is_known):  # with no settings, it is written in lampi
        return
    yield Tool(
        name if isinstance(name, str) else term.name,
        term.argument,
        term.result,
        term.span,
        readonly=fields.get("readonly") is True,
        idempotent=fields.get("idempotent") is True,
        approval=fields.get("approval", False) is not False,
        **settings,
    )


def _name(tool: t.Tool) -> Data:
    return next((_constant(value) for label, value in tool.fields if label == "name"), tool.name)


def _constant(term: t.Term) -> Data:
    """None for what is computed."""
    if isinstance(term, t.Lit):
        return term.value
    if isinstance(term, t.Record) and all(isinstance(item, t.Lit) for _, item in term.fields):
        return {name: _constant(item) for name, item in term.fields}
    return None
