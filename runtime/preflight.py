"""Finds, before anything is spent, the settings that would stop a run later: no price, no key, no such tool.

It reads the agents and tools whose settings are written out. Computed ones meet the same checks at their first call.
"""

from collections.abc import Iterator
from typing import Any

from calculus.data import Data
from calculus.program import Program
from calculus.syntax import terms as t
from calculus.syntax.scope import bound_names
from calculus.syntax.walk import subterms
from cek.values.kinds import Agent, Tool

_SETTINGS = {"model": str, "base_url": str, "price": dict, "python": str, "mcp": list}
"""Those that are checked here, each with the type that it has when it is written out."""


def declared(program: Program) -> Iterator[Agent | Tool]:
    """Those that `main` can reach, in source order."""
    needed = {"main"}
    found: list[t.Agent | t.Tool] = []
    for binding in reversed(program.bindings):
        only_defines = isinstance(binding.value, t.Lam | t.Agent | t.Tool)
        unused = only_defines and needed.isdisjoint(bound_names(binding.pattern))
        if unused or binding.value.span.source.library:
            continue
        inside = []
        for term in subterms(binding.value):
            if type(term) is t.Var:
                needed.add(term.name)
            elif isinstance(term, t.Agent | t.Tool):
                inside.append(term)
        found += reversed(inside)
    yield from filter(None, map(_written, reversed(found)))


def tools_in(program: Program) -> Iterator[Tool]:
    """The Python and MCP tools that the user's own files write out, whether or not `main` reaches them."""
    for binding in program.bindings:
        for term in subterms(binding.value):
            if isinstance(term, t.Tool) and not term.span.source.library:
                tool = _written(term)
                if isinstance(tool, Tool):
                    yield tool


def _written(term: t.Agent | t.Tool) -> Agent | Tool | None:
    """None if one of the settings is computed. A computed flag of a tool counts at its most careful."""
    fields = {name: _constant(value) for name, value in term.fields}
    settings: dict[str, Any] = {name: value for name, value in fields.items() if name in _SETTINGS}
    if not all(isinstance(value, _SETTINGS[name]) for name, value in settings.items()):
        return None
    if isinstance(term, t.Agent):
        return Agent(term.name, term.answer, term.span, **settings)
    if not settings:  # it is written in lampi
        return None
    return Tool(
        term.name,
        term.argument,
        term.result,
        term.span,
        readonly=fields.get("readonly") is True,
        idempotent=fields.get("idempotent") is True,
        approval=fields.get("approval", False) is not False,
        **settings,
    )


def _constant(term: t.Term) -> Data:
    """None for what is computed."""
    if isinstance(term, t.Lit):
        return term.value
    if isinstance(term, t.List) and all(isinstance(_constant(item), str) for item in term.items):
        return [_constant(item) for item in term.items] or None
    if isinstance(term, t.Record) and all(isinstance(item, t.Lit) for _, item in term.fields):
        return {name: _constant(item) for name, item in term.fields}
    return None
