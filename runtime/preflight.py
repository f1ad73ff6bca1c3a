"""Finds, before anything is spent, the settings that would stop a run later: no price, no key, no such tool.

It reads the agents and tools whose settings are written out. Computed ones meet the same checks at their first call.
"""

from collections.abc import Iterator

from calculus import terms as t
from calculus.program import Program
from calculus.scope import bound_names
from calculus.walk import subterms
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
    for term in reversed(found):
        wanted = ("model", "base_url", "price") if isinstance(term, t.Agent) else ("python", "mcp")
        settings = {name: _constant(value) for name, value in term.fields if name in wanted}
        if not all(isinstance(value, _KINDS.get(name, str)) for name, value in settings.items()):
            continue
        if isinstance(term, t.Agent):
            yield Agent(term.name, term.answer, term.span, **settings)
        elif settings:
            yield Tool(term.name, term.argument, term.result, term.span, **settings)


def tools_in(program: Program) -> Iterator[Tool]:
    """The Python and MCP tools that the user's own files write out. A computed flag counts at its most careful."""
    for term in (term for binding in program.bindings for term in subterms(binding.value)):
        if isinstance(term, t.Tool) and not term.span.source.library:
            written = {name: _constant(value) for name, value in term.fields}
            code = {name: written[name] for name in ("python", "mcp") if written.get(name)}
            flags = {name: written.get(name) is True for name in ("readonly", "idempotent")}
            flags["approval"] = written.get("approval", False) is not False
            if code and all(isinstance(value, _KINDS.get(name, str)) for name, value in code.items()):
                yield Tool(term.name, term.argument, term.result, term.span, **code, **flags)  # type: ignore[arg-type]


def _constant(term: t.Term) -> Data:
    if isinstance(term, t.Lit):
        return term.value
    if isinstance(term, t.List) and all(isinstance(_constant(item), str) for item in term.items):
        return [_constant(item) for item in term.items] or None
    if isinstance(term, t.Record) and all(isinstance(item, t.Lit) for _, item in term.fields):
        return {name: _constant(item) for name, item in term.fields}
    return None
