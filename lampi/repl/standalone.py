"""An input as a whole program, which makes the same calls with no session around it.

The definitions behind an input have been evaluated, and may have called models to be. So the program is not made of
their source. It has a declaration for each value that the input can reach, and cells and channels start with what they
held when the input began. Those declarations call nothing and fork nothing, so each request keeps its id.
"""

import os
import sys
from collections.abc import Iterable, Mapping
from functools import partial, reduce
from typing import NamedTuple

from calculus import limits
from calculus.attachments import File, TextWithFiles, bare
from calculus.builtins import BUILTINS
from calculus.library import prelude, standard
from calculus.program import Program
from calculus.reduction.substitution import free_variables, fresh, substitute
from calculus.source import Source
from calculus.syntax import terms as t
from calculus.syntax.walk import call, subterms
from cek.engine.rules import standard_value
from cek.engine.scopes import captures
from cek.values.kinds import Agent, Cell, Channel, Closure, Tool, Value
from lampi.viewer.readback import ExactReader, library_name

NAME = "<prompt>"


class Held(NamedTuple):
    """By a cell, which holds one value, or by a channel."""

    values: tuple[Value, ...]
    closed: bool = False


class Start(NamedTuple):
    """All that an input began with. Other values never change, so they can be read later."""

    term: t.Term
    names: Mapping[str, Value]
    held: Mapping[Cell | Channel, Held]
    imported: Mapping[str, Value]
    """The session's functions from the library, which a closure uses without capturing them."""


def holdings(places: Iterable[Cell | Channel]) -> dict[Cell | Channel, Held]:
    return {
        place: Held((place.value,)) if isinstance(place, Cell) else Held(tuple(place.buffer), place.closed)
        for place in places
    }


@limits.deep()
def program_of(start: Start) -> Program:
    writer = _Writer(start)
    body = writer.closed(start.term, start.names)
    while isinstance(body, t.Let):  # a `shared` can stand only as a declaration
        writer.declarations.append(body.binding)
        body = body.body
    main = t.Binding(t.Name("main"), body)
    folder = os.path.dirname(writer.homes[0]) if writer.homes else ""
    return Program((*writer.declarations, main), (Source(os.path.join(folder, NAME), ""),))


class _Writer(ExactReader):
    def __init__(self, start: Start) -> None:
        super().__init__({}, None)
        self.room, self._start = sys.maxsize, start
        self.declarations: list[t.Binding] = []
        self.homes: list[str] = []
        """The files in which its tools were written. A tool's module is sought beside its file."""
        self._taken = {*prelude(), *BUILTINS, *t.KEYWORDS, "main", "_"}
        self._declared: dict[int, t.Var] = {}  # by the id of a value
        self._entered: set[Cell] = set()

    def closed(self, code: t.Term, names: Mapping[str, Value]) -> t.Term:
        """The code, with each free name standing for the declaration of its value."""
        for part in subterms(code):
            if isinstance(part, t.Tool | t.Agent):
                self._note_home(part)
        meant: dict[str, t.Term] = {}
        for name in sorted(free_variables(code)):
            if name in names:
                meant[name] = self._named(names[name], name)
            elif name not in BUILTINS and name not in prelude():  # of the library's kernel
                meant[name] = self._named(standard_value(name, standard(), True), name)
        return substitute(code, {name: term for name, term in meant.items() if term != t.Var(name)})

    def term(self, value: Value) -> t.Term:
        if isinstance(value, Closure | Agent | Tool | Cell | Channel):
            return self._named(value, getattr(value, "name", None) or "held")
        if isinstance(value, TextWithFiles):
            return reduce(partial(t.Binary, "++"), [t.Lit(bare(value)), *map(_attaching, value.files)])
        return super().term(value)

    def _named(self, value: Value, name: str) -> t.Term:
        if id(value) in self._declared:
            return self._declared[id(value)]
        match value:
            case Closure():
                known = library_name(value)
                if known and known in prelude() and value.term is _prelude_code(known):
                    return t.Var(known)
                return self._declare(value, name, self._function(value))
            case Agent() | Tool():
                self._note_home(value)
                return self._declare(value, name, self.oracle(value))
            case Cell():
                return self._cell(value, name)
            case Channel():
                return self._channel(value, name)
        return self._declare(value, name, self.term(value))

    def _function(self, closure: Closure) -> t.Term:
        code: t.Term = closure.term
        if (itself := closure.code.own_name) in free_variables(code):
            code = t.Let(t.Binding(t.Name(itself), code, recursive=True), t.Var(itself))
        imported = {} if closure.term.span.source.library else self._start.imported
        return self.closed(code, {**imported, **dict(captures(closure.code, closure.env))})

    def _cell(self, cell: Cell, name: str) -> t.Term:
        """One that is reached from what it holds starts empty, and is written afterwards."""
        name = cell.name or name
        if cell in self._entered:
            return self._declare(cell, name, _new_cell(cell, t.Lit(None)))
        self._entered.add(cell)
        [value] = map(self.term, self._start.held[cell].values)
        if id(cell) not in self._declared:
            return self._declare(cell, name, _new_cell(cell, value))
        self._do(call(t.Var("write"), self._declared[id(cell)], value))
        return self._declared[id(cell)]

    def _channel(self, channel: Channel, name: str) -> t.Term:
        made = t.Nu(t.Name(channel.name), t.Lit(channel.capacity), t.Var(channel.name))
        declared, held = self._declare(channel, name, made), self._start.held[channel]
        for message in held.values:
            self._do(t.Send(declared, self.term(message)))
        if held.closed:
            self._do(t.App(t.Var("close"), declared))
        return declared

    def _declare(self, value: Value, wanted: str, term: t.Term) -> t.Var:
        name = wanted if wanted.isidentifier() else "held"
        name = fresh(name, self._taken) if name in self._taken else name
        self._taken.add(name)
        self.declarations.append(t.Binding(t.Name(name), term))
        self._declared[id(value)] = t.Var(name)
        return t.Var(name)

    def _do(self, action: t.Term) -> None:
        self.declarations.append(t.Binding(t.Name("_"), action))

    def _note_home(self, oracle: Agent | Tool | t.Agent | t.Tool) -> None:
        """A tool counts before an agent, which needs a folder only for its validator or its servers."""
        if not oracle.span.source.library:
            self.homes.insert(0 if isinstance(oracle, Tool | t.Tool) else len(self.homes), oracle.span.source.name)


def _attaching(file: File) -> t.Term:
    """An empty text that has the file attached."""
    shown = t.App(t.Var("show"), t.Lit(file))
    return call(t.Var("replace"), shown, t.Lit(""), shown)


def _new_cell(cell: Cell, value: t.Term) -> t.Term:
    return t.Shared(cell.name, value) if cell.name else t.App(t.Var("ref"), value)


def _prelude_code(name: str) -> t.Term | None:
    value = standard_value(name, standard(), True)
    return value.term if isinstance(value, Closure) else None
