"""The definitions that a person has made, and the input that is being tried on them.

An input takes effect when it reaches its value. One that does not changes no definition and no cell.
"""

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from attrs import define, field, frozen

from calculus import limits
from calculus.library import standard
from calculus.program import Program, link
from calculus.reduction.substitution import free_variables, substitute
from calculus.source import Source
from calculus.syntax import terms as t
from calculus.syntax.parser import parse
from calculus.syntax.printer import show_term
from calculus.syntax.scope import bound_names
from calculus.syntax.type_names import TypeNames
from calculus.syntax.walk import subterms
from cek.engine.rules import standard_value
from cek.values.failures import expect
from cek.values.kinds import Cell, Channel, Closure, Value
from lampi.repl.standalone import Start, holdings
from lampi.viewer.readback import glimpse, library_name
from lampi.viewer.timeline import Timeline

PROMPT = "<input>"
"""The name of whatever is typed, as a source."""
_ORDER = count()
_LITERAL = 20_000  # characters


@frozen(eq=False)
class Definition:
    binding: t.Binding
    needs: tuple["Definition", ...]
    order: int = field(factory=_ORDER.__next__)


class Entry(NamedTuple):
    """An expression, or else some declarations."""

    term: t.Term | None
    bindings: Sequence[t.Binding] = ()
    types: TypeNames = TypeNames()
    apart: bool = False
    """Whether it is a file, which sees no earlier definition."""

    @property
    def own(self) -> "Entry":
        """Without what it imports from the standard library."""
        return self._replace(bindings=[one for one in self.bindings if not one.span.source.library])

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for binding in self.bindings for name in bound_names(binding.pattern)))

    @property
    def own_names(self) -> list[str]:
        """Those to tell a person of."""
        return [name for name in self.own.names if not re.search(r"'\d+'$", name)]


class Scope(NamedTuple):
    values: dict[str, Value]
    definitions: dict[str, Definition]
    types: TypeNames
    main_sees: dict[str, Value] | None = None
    """Set if `main` came from a file and has no value, so that loading a program does not run it."""

    def needed(self, term: t.Term, known: Container[Definition] = ()) -> list[Definition]:
        """The definitions behind a term, in order, but for those that are only behind `known` ones."""
        todo, found = list(_needs(term, self.definitions)), set[Definition]()
        while todo:
            if (definition := todo.pop()) not in found:
                found.add(definition)
                todo += () if definition in known else definition.needs
        return sorted(found, key=lambda definition: definition.order)

    def program(self, term: t.Term) -> Program:
        """Just the definitions that a term needs. So one that has no type does not spoil the others."""
        return Program(tuple(definition.binding for definition in self.needed(term)), (term.span.source,), self.types)

    def declaring(self, entry: Entry) -> "Scope":
        """With the definitions of an entry, and as yet none of their values."""
        seen, done = {} if entry.apart else dict(self.definitions), list[Definition]()
        for binding in entry.bindings:
            names = bound_names(binding.pattern)
            needs = _needs(t.Let(binding, t.Lit(None)), seen)
            definition = Definition(binding, (*needs, *done) if "main" in names else needs)
            seen |= dict.fromkeys(names, definition)
            done += [] if names else [definition]  # it is there for its effects
        return self._replace(definitions=self.definitions | seen, types=self.types | entry.types)


@define
class Attempt:
    timeline: Timeline
    before: Scope
    entry: Entry | None = None
    """None for a run that stands apart from the session: a counterexample, or a recorded run."""


@define
class Session:
    scope: Scope = field(factory=lambda: Scope({}, {}, TypeNames()))
    last: Attempt | None = None
    _places: dict[Cell | Channel, None] = field(factory=dict)  # all that its inputs have made and kept
    _imported: dict[str, Value] = field(factory=dict)

    def read(self, text: str) -> Entry:
        source = Source(PROMPT, text)
        parsed = parse(source)
        if isinstance(parsed, list) and all(isinstance(declaration, t.Import) for declaration in parsed):
            return entry_of(link(parsed, source))
        known = tuple(definition.binding for definition in dict.fromkeys(self.scope.definitions.values()))
        program = link(parsed, source, after=Program(known, (source,), self.scope.types))
        added = _bindings(program)[len(known) :]
        return Entry(None, added, program.types) if isinstance(parsed, list) else Entry(added[0].value)

    def begin(self, entry: Entry) -> tuple[Timeline, Start]:
        self.drop()
        scope, eager = self.scope, _eager(entry)
        body = entry.term or t.Tuple(tuple(map(t.Var, eager.names)))
        term, names = Program(tuple(eager.bindings), ()).around(body), {} if entry.apart else scope.values
        if scope.main_sees is not None and not entry.apart and "main" in free_variables(term):
            term, names = _with_main(term, scope, scope.main_sees)
        self.last = Attempt(Timeline(term, names), scope, entry)
        self.last.timeline.types = scope.types | entry.types
        self._imported = self._imported | {name: value for name, value in names.items() if library_name(value) == name}
        return self.last.timeline, Start(term, names, holdings(self._places), self._imported)

    def visit(self, timeline: Timeline) -> None:
        """Make a run from elsewhere the one to step through."""
        self.drop()
        self.last = Attempt(timeline, self.scope)

    def settle(self) -> bool:
        """Let the last input take effect, if it is known to reach its value. Says whether it is."""
        if self.last is None or (entry := self.last.entry) is None:
            return False
        timeline, self.scope = self.last.timeline, self.last.before
        if timeline.ended:
            timeline.goto(timeline.frontier)
        if not (timeline.outcome and timeline.outcome.status == "ok"):
            return False
        if entry.term is None:
            eager = _eager(entry)
            new = dict(zip(eager.names, expect(timeline.outcome.result, tuple), strict=True))
            kept = {name: value for name, value in self.scope.values.items() if name != "main" or eager is entry}
            sees = new if eager is not entry else None if "main" in new else self.scope.main_sees
            self.scope = self.scope.declaring(entry)._replace(values=kept | new, main_sees=sees)
            for name, value in () if entry.apart else new.items():
                _evaluated(self.scope.definitions, name, value)
        return True

    def drop(self) -> None:
        """Forget the last input, and put back the cells and channels if it took no effect."""
        if self.last and self.last.entry and not self.settle():
            self.last.timeline.goto(0)
        if self.last and self.last.entry:
            self._places |= dict.fromkeys(self.last.timeline.labels)
        self.last = None

    def terms(self) -> Iterable[t.Term]:
        """All the code that the last input may run."""
        if self.last:
            yield self.last.timeline.term
            if self.last.entry:
                yield from (binding.value for binding in self.last.before.program(self.last.timeline.term).bindings)
        yield from (definition.binding.value for definition in self.scope.definitions.values())


def entry_of(program: Program) -> Entry:
    return Entry(None, _bindings(program), program.types, apart=True)


def _bindings(program: Program) -> list[t.Binding]:
    """An imported definition that hides one of the prelude has a primed name. At the prompt it gets its own back."""
    places = {name: binding.span for binding in program.bindings for name in bound_names(binding.pattern)}
    again = [
        t.Binding(t.Name(name), t.Var(primed, span=places[primed]), span=places[primed])
        for name, primed in program.renamed.items()
    ]
    return [*program.bindings, *again]


def _needs(term: t.Term, definitions: Mapping[str, Definition]) -> tuple[Definition, ...]:
    return tuple(definitions[name] for name in free_variables(term) if name in definitions)


def _evaluated(definitions: dict[str, Definition], name: str, value: Value) -> None:
    """Let plain data stand for its definition, whose calls are made and no longer part of any cost."""
    if type(value) is Closure:
        return
    old = definitions[name].binding
    term = glimpse(value, {}, {}, _LITERAL)
    if not any(isinstance(part, t.Var) for part in subterms(term)) and len(show_term(term)) < _LITERAL // 2:
        signature = old.signature if isinstance(old.pattern, t.Name) else None
        definitions[name] = Definition(t.Binding(t.Name(name), term, signature=signature, span=old.span), ())


def _eager(entry: Entry) -> Entry:
    """Without a file's `main`, unless that is a function or a later definition uses it."""
    for index in reversed(range(len(entry.bindings) * entry.apart)):
        binding = entry.bindings[index]
        if binding.pattern == t.Name("main") and not isinstance(binding.value, t.Lam):
            rest = entry._replace(bindings=[*entry.bindings[:index], *entry.bindings[index + 1 :]])
            return entry if "main" in rest.names else rest
        if "main" in free_variables(binding.value):
            break
    return entry


@limits.deep()
def _with_main(term: t.Term, scope: Scope, sees: Mapping[str, Value]) -> tuple[t.Term, dict[str, Value]]:
    """Put a file's `main` into a term. A name that has been defined anew since keeps its old meaning there."""
    main = scope.definitions["main"].binding.value
    meant = {
        name: sees[name] if name in sees else standard_value(name, standard(), True) for name in free_variables(main)
    }
    hidden = {name: f"{name}'0'" for name, value in meant.items() if scope.values.get(name, value) is not value}
    main = substitute(main, {name: t.Var(alias) for name, alias in hidden.items()})
    whole = main if term == t.Var("main") else t.Let(t.Binding(t.Name("main"), main), term, span=term.span)
    return whole, scope.values | {alias: meant[name] for name, alias in hidden.items()}
