"""Finds, before anything is spent, the settings that would stop a run later: no price, no key, no such tool.

It reads the agents and tools whose settings are written out. Computed ones meet the same checks at their first call.
"""

from collections.abc import Iterator

from calculus.program import Program
from calculus.syntax import terms as t
from calculus.syntax.scope import bound_names
from calculus.syntax.walk import subterms
from cek.requests import Agent, Data, Tool

_KINDS = {"price": dict, "mcp": list}


def declared(program: Program) -> Iterator[Agent | Tool]:
    """Those that `main` can reach, in source order."""
    needed, found = {"main"}, list[t.Agent | t.Tool]()
    for binding in reversed(program.bindings):
        if binding.value.span.source.library or (
            needed.isdisjoint(bound_names(binding.pattern)) and isinstance(binding.value, t.Lam | t.Agent | t.Tool)
        ):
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
    for term in (term for binding in program.bindings for term in subterms(binding.value)):
        if isinstance(term, t.Tool) and not term.span.source.library and isinstance(tool := _written(term), Tool):
            yield tool


def _written(term: t.Agent | t.Tool) -> Agent | Tool | None:
    """A computed flag of a tool counts at its most careful."""
    wanted = ("model", "base_url", "price") if isinstance(term, t.Agent) else ("python", "mcp")
    fields = {name: _constant(value) for name, value in term.fields}
    settings = {name: value for name, value in fields.items() if name in wanted}
    if not all(isinstance(value, _KINDS.get(name, str)) for name, value in settings.items()):
        return None
    if isinstance(term, t.Agent):
        return Agent(term.name, term.answer, term.span, **settings)
    flags: dict[str, Data] = {name: fields.get(name) is True for name in ("readonly", "idempotent")}
    flags["approval"] = fields.get("approval", False) is not False
    return Tool(term.name, term.argument, term.result, term.span, **settings, **flags) if settings else None


def _constant(term: t.Term) -> Data:
    if isinstance(term, t.Lit):
        return term.value
    if isinstance(term, t.List) and all(isinstance(_constant(item), str) for item in term.items):
        return [_constant(item) for item in term.items] or None
    if isinstance(term, t.Record) and all(isinstance(item, t.Lit) for _, item in term.fields):
        return {name: _constant(item) for name, item in term.fields}
    return None
