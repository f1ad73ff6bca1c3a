"""From values back to terms, so that they can be printed as source."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial, reduce
from typing import Any, assert_never, cast

from attrs import fields

from calculus import limits
from calculus.attachments import File
from calculus.builtins import AGENT_SETTINGS, TOOL_SETTINGS
from calculus.library import prelude, standard
from calculus.reduction.substitution import free_variables, substitute
from calculus.syntax import terms as t
from calculus.syntax.printer import show_program, show_term
from calculus.syntax.walk import call, subterms
from cek.engine.frames import MORE
from cek.engine.rules import standard_value
from cek.engine.scopes import captures
from cek.values.data import from_data
from cek.values.kinds import (
    PENDING,
    Agent,
    Cell,
    Channel,
    Closure,
    Composition,
    Primitive,
    Tool,
    Unfolding,
    Unknown,
    Value,
    Variant,
    so_far,
)
from cek.values.lists import List

_HEADING = re.compile(r"let (?:rec )?(\S+) ([^=]*)")
_NESTED = 200  # closures inside one another, each of which is substituted through all the rest
_WHOLE = 50_000  # characters, about, of a value that is printed in full


@limits.deep()
def source_of(value: Value, defined: Mapping[str, Value], width: int = 100) -> str:
    """Source that gives an equal value where the names in `defined` have those values.

    What cannot be written stands in angle brackets, and does not parse: a cell, a channel, or a hidden builtin.
    """
    return show_program(ExactReader(defined, value).term(value), width).rstrip("\n")


def glimpse(value: Value, defined: Mapping[str, Value], labels: Mapping[Any, str], limit: int) -> t.Term:
    """A term for about `limit` characters of a value. A closure is `⟨code, what it captured⟩`."""
    with limits.deep():
        return _Reader(defined, labels, limit).term(value)


class _Reader:
    def __init__(self, defined: Mapping[str, Value], labels: Mapping[Any, str], room: int) -> None:
        self.defined, self.labels, self.room = defined, labels, room

    def term(self, value: Value) -> t.Term:
        value = so_far(value)
        self.room -= 2
        if self.room < 0:
            return MORE
        match value:
            case str():
                text = value if len(value) <= self.room + 2 else value[: self.room + 2] + "…"
                self.room -= len(text)
                return t.Lit(text)
            case None | int() | float() | File():
                return t.Lit(value)
            case tuple():
                return t.Tuple(self.each(value, self.term, MORE))
            case List():
                return t.List(self.each(_items(value), self.term, MORE))
            case dict():
                return t.Record(self.each(value.items(), lambda item: (item[0], self.term(item[1])), ("…", MORE)))
            case Variant(constructor, held):
                return t.Construct(constructor, self.term(held) if constructor.holds else None)
            case Closure():
                return self.closure(value)
            case Primitive("Y", _, _, (int(bound),)):
                return t.Fix(t.Lit(bound))
            case Primitive():
                return call(self.builtin(value.name), *[self.term(argument) for argument in value.arguments])
            case Unfolding():
                return t.App(t.Fix(t.Lit(value.bound)), self.term(value.function))
            case Composition():
                return self.pipeline(value)
            case Agent() | Tool():
                return self.oracle(value)
            case Cell() | Channel():
                return self.place(value)
            case Unknown():
                return t.Var("<pending>")
        assert_never(value)

    def pipeline(self, composition: Composition) -> t.Term:
        """Of a long one, only the last few stages."""
        stages: list[Value] = []
        rest: Value = composition
        while isinstance(rest, Composition) and len(stages) <= self.room:
            stages.append(rest.second)
            rest = rest.first
        terms: tuple[t.Term, ...]
        if isinstance(rest, Composition):
            terms = MORE, *self.each(reversed(stages[:3]), self.term, MORE)
        else:
            terms = self.each([rest, *reversed(stages)], self.term, MORE)
        return reduce(partial(t.Binary, ">>"), terms)

    def each(self, items: Iterable[Any], read: Callable[[Any], Any], more: Any) -> tuple[Any, ...]:
        found: list[Any] = []
        for item in items:
            if self.room <= 0:
                return *found, more
            found.append(read(item))
        return tuple(found)

    def closure(self, closure: Closure) -> t.Term:
        if name := library_name(closure):
            return t.Var(name)
        heading = _heading(closure)
        code = f"{heading[0]} …" if heading else show_term(closure.term, max(self.room, 10))
        self.room -= len(code)
        held = (
            (name, value)
            for name, value in captures(closure.code, closure.env)
            if self.defined.get(name, PENDING) is not value and getattr(value, "name", None) != name
        )
        shown = self.each(held, lambda item: f"{item[0]} = {show_term(self.term(item[1]))}", "…")
        return t.Var(f"⟨{', '.join([code, *shown])}⟩")

    def builtin(self, name: str) -> t.Term:
        """A name of the language or a library, which the user may since have taken for something else."""
        return t.Var(name)

    def oracle(self, oracle: Agent | Tool) -> t.Term:
        return t.Var(oracle.name)

    def place(self, thing: Cell | Channel) -> t.Term:
        name = self.labels.get(thing, thing.name)
        return t.Var(f"<{'cell' if isinstance(thing, Cell) else 'chan'}{f' {name}' if name else ''}>")


def _setting(value: Any) -> Value:
    """The value that a setting of an agent or a tool was made from."""
    if type(value) is tuple:
        return List(list(value))
    return from_data(value) if type(value) is dict else cast(Value, value)


class ExactReader(_Reader):
    def __init__(self, defined: Mapping[str, Value], whole: Value) -> None:
        super().__init__(defined, {}, _WHOLE)
        self.depth = 0
        kinds = Closure, Composition, Unfolding, Agent, Tool, Cell, Channel
        self.names = {id(part): name for name, part in defined.items() if isinstance(part, kinds) and part is not whole}

    def term(self, value: Value) -> t.Term:
        if id(value) in self.names:
            return t.Var(self.names[id(value)])
        self.depth += type(value) is Closure
        term = MORE if self.depth > _NESTED else super().term(value)
        self.depth -= type(value) is Closure
        return term

    def closure(self, closure: Closure) -> t.Term:
        """Its code, with what it captured put in place, but for the names that still mean the same."""
        if (name := library_name(closure)) and self.defined.get(name, name in prelude() and closure) is closure:
            return t.Var(name)
        code: t.Term = closure.term
        self.room -= min(code.span.end - code.span.start, self.room // 2)
        itself = closure.code.own_name
        if itself in free_variables(code):
            code = t.Let(t.Binding(t.Name(itself), code, recursive=True), t.Var(itself))
        held = dict(captures(closure.code, closure.env))
        meant = {name: self.builtin(name) for name in sorted(free_variables(code) - held.keys())}
        meant |= {
            name: self.term(value) for name, value in held.items() if self.defined.get(name, PENDING) is not value
        }
        uses = Counter(part.name for part in subterms(code) if isinstance(part, t.Var))
        for name in [name for name in meant if uses[name] > 1 and not isinstance(meant[name], t.Var | t.Lit)]:
            meant[f"<{name}>"] = meant.pop(name)  # copies of copies would grow without bound
            code = t.Let(t.Binding(t.Name(name), t.Var(f"<{name}>")), code)
        return substitute(code, {name: term for name, term in meant.items() if term != t.Var(name)})

    def builtin(self, name: str) -> t.Term:
        if name not in self.defined or library_name(self.defined[name]) == name:
            return t.Var(name)
        return (
            self.term(standard_value(name, standard(), True)) if name in prelude() else t.Var(f"<the library's {name}>")
        )

    def oracle(self, oracle: Agent | Tool) -> t.Term:
        settings = AGENT_SETTINGS if isinstance(oracle, Agent) else TOOL_SETTINGS
        given = [
            (field.name, self.term(_setting(value)))
            for field in fields(type(oracle))
            if field.name in settings and (value := getattr(oracle, field.name)) != field.default
        ]
        plain = oracle.name.isidentifier() and oracle.name not in t.KEYWORDS
        name, rest = (oracle.name, tuple(given[1:])) if plain else ("unnamed", tuple(given))
        if isinstance(oracle, Agent):
            return t.Agent(name, oracle.answer, rest)
        return t.Tool(name, oracle.argument, oracle.result, rest)


def _items(items: List[Value]) -> Iterator[Value]:
    while items.size:
        first, items = items.split()
        yield first


def _heading(closure: Closure) -> tuple[str, bool] | None:
    """The function of a library that a closure is, and whether it has been given some of its arguments."""
    span = closure.term.span
    found = span.source.library and _HEADING.fullmatch(span.source.line(span.line)[: span.column - 1])
    return (found[1], bool(found[2])) if found else None


def library_name(value: Value) -> str | None:
    """What a library calls one of its own functions."""
    heading = _heading(value) if type(value) is Closure else None
    return heading[0] if heading and not heading[1] else None
