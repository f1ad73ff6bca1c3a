"""Describes values, frames and processes without their dead variables, and up to the renaming of what is private.

A name is a cell, a channel or an unknown answer. A shape is a number that stands for everything else about a thing,
together with its names in the order that they first occur. Two things with the same number differ only in their names.

What is described never changes in place, so each object's shape is worked out once. What a name holds does change, and
is no part of a shape: `states` adds it.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import attrs

from calculus.attachments import File, TextWithFiles, bare
from calculus.source import Span
from calculus.syntax import terms as t
from calculus.syntax.signatures import Node
from calculus.syntax.walk import binders, children
from cek.engine import operations as op
from cek.engine.frames import OperandFrame, TermFrame, about, kind_of
from cek.engine.scopes import Scope
from cek.engine.states import BELOW, RULE, Env, Frame, Rule, State
from cek.scheduler.processes import Join
from cek.values.failures import Failure
from cek.values.kinds import Action, Agent, Cell, Channel, Closure, Composition, Primitive, Tool, Unfolding, Variant
from cek.values.lists import List
from proofs.explore.symbols import Symbol


@attrs.frozen(eq=False)
class Bundle:
    """It stands as one name for a part that has many. Each link of a long chain would otherwise list them all."""

    shape: "Shape"


Name: TypeAlias = Cell | Channel | Symbol | Bundle
Shape: TypeAlias = tuple[int, tuple[Name, ...]]

_NAMES = (Cell, Channel, Symbol)
_PLAIN = frozenset({int, str, bool, type(None), Span})
_RECORDS = (Action, Agent, Composition, Failure, Primitive, Tool, Unfolding, Variant)
_MANY = 64  # names
_KEPT = 200_000  # shapes of objects, which are then forgotten so that the objects can be freed


class Shapes:
    def __init__(self) -> None:
        self.numbers: dict[object, int] = {"name": 0, "bundle": 1}
        self.known: dict[int, tuple[Shape, object]] = {}
        """By the `id` of an object. The object is kept too, so that its `id` is not used again."""
        self.live: dict[Rule, Sequence[int]] = {}
        self.free: dict[int, frozenset[str]] = {}
        self.parts = 0
        """How many were put together, as a measure of work."""

    def of(self, value: Any) -> Shape:
        kind = type(value)
        if kind in _PLAIN:
            return self.numbers.setdefault((kind, value), len(self.numbers)), ()
        if isinstance(value, _NAMES):
            return 0, (value,)
        if found := self.known.get(id(value)):
            return found[0]
        return self._keep(value, self._of_object(value))

    def _of_object(self, value: Any) -> Shape:
        kind = type(value)
        if kind is Closure:
            return self.of_all(value.code, value.env)
        if kind is op.Evaluate:
            return self.of_all(value.code, self._alive(value.code, value.env))
        if isinstance(value, (tuple, list, List)):
            return self.of_all(kind, value)
        if isinstance(value, Mapping):
            return self.of_all((kind, *value), value.values())
        if isinstance(value, _RECORDS):
            return self.of_all(kind, [getattr(value, field.name) for field in attrs.fields(kind)])
        if kind is TextWithFiles:
            return self.of_all(kind, [bare(value), *value.files])
        if kind is float:
            return self.of_all((kind, repr(value)), ())
        return self.of_all(value if isinstance(value, Node | File) else _Itself(value), ())

    def of_all(self, tag: object, values: Iterable[Any], *more: Shape) -> Shape:
        numbers: list[object] = [tag]
        names: list[Name] = []
        for number, inside in [self.of(value) for value in values] + [*more]:
            numbers.append(number)
            names += inside
        self.parts += len(numbers) + len(names)
        if len(names) > 1 and len(distinct := dict.fromkeys(names)) < len(names):
            places = {name: place for place, name in enumerate(distinct)}
            numbers.append(tuple([places[name] for name in names]))
            names = list(distinct)
        shape = self.numbers.setdefault(tuple(numbers), len(self.numbers)), tuple(names)
        return shape if len(names) <= _MANY else (1, (Bundle(shape),))

    def of_state(self, state: State) -> Shape:
        """Of a process that waits for no branches."""
        if found := self.known.get(id(state)):
            return found[0]
        rule, subject, kont = state
        if type(subject) is op.Exit:
            return self._keep(state, self.of_all(op.Exit, [subject.value, subject.failure]))
        evaluates = rule is not None and about(rule).term is not None
        values = self._alive(rule, subject) if rule and evaluates else [subject]
        return self._keep(state, self.of_all(rule, values, self._of_continuation(kont)))

    def of_parent(self, join: Join) -> Shape:
        """Of the process that waits for a fork. The jobs of the fork are its branches' affair."""
        if found := self.known.get(id(join)):
            return found[0]
        fork, (_, _, kont) = join.fork, join.state
        tag = type(fork), fork.gather, fork.span, fork.racy, fork.limit, fork.seconds, len(fork.jobs)
        return self._keep(join, self.of_all(tag, (), self._of_continuation(kont)))

    def _of_continuation(self, kont: Frame | None) -> Shape:
        new = []
        while kont is not None and id(kont) not in self.known:
            new.append(kont)
            kont = kont[BELOW]
        shape = self.of(None) if kont is None else self.known[id(kont)][0]
        for frame in reversed(new):
            rule, *values, _ = frame
            if isinstance(kind_of(frame), TermFrame):
                values[:1] = self._alive(frame[RULE], values[0])
            shape = self._keep(frame, self.of_all(rule, values, shape))
        return shape

    def _keep(self, thing: object, shape: Shape) -> Shape:
        if len(self.known) > _KEPT:
            self.known.clear()
        self.known[id(thing)] = shape, thing
        return shape

    # What is alive

    def _alive(self, rule: Rule, env: Env) -> list[Any]:
        """The values of an environment that a rule, and those that it leads to, can still use."""
        if rule not in self.live:
            self.live[rule] = self._places_used_by(rule)
        return [env[place] for place in self.live[rule]]

    def _places_used_by(self, rule: Rule) -> list[int]:
        what = about(rule)
        if isinstance(frame := what.frame, TermFrame):
            return _places(self._free_after(frame.term, _evaluated(frame)), frame.scope)
        assert what.term and what.scope
        takes_a_pattern = what.scope.newest is not None and what.scope.newest.name == "_" and what.name == "Match"
        return _places(self._free(what.term), what.scope) + [-1] * takes_a_pattern

    def _free(self, term: t.Term) -> frozenset[str]:
        if id(term) not in self.free:
            self.free[id(term)] = frozenset({term.name}) if type(term) is t.Var else self._free_after(term, [])
        return self.free[id(term)]

    def _free_after(self, term: t.Term, evaluated: list[t.Term]) -> frozenset[str]:
        """The free variables of a term, but for some parts at its left. In `f a b` and a `select` they lie deeper."""
        names: set[str] = set()
        for index, (pattern, child) in enumerate(children(term)):
            if evaluated and child is evaluated[0]:
                del evaluated[0]
                continue
            holds_operands = type(term) is t.Select or (type(term) is type(child) is t.App and not index)
            inside = self._free_after(child, evaluated) if evaluated and holds_operands else self._free(child)
            names |= inside - {name.name for name in binders(pattern)} if pattern else inside
        return frozenset(names)


def _evaluated(frame: TermFrame) -> list[t.Term]:
    """The parts of a frame's term that will not be evaluated again."""
    if isinstance(frame, OperandFrame):
        return list(frame.operands[: frame.index + 1])
    return [frame.hole] if frame.hole and frame.name != "GuardK" else []  # that one's hole has yet to be entered


def _places(names: frozenset[str], scope: Scope) -> list[int]:
    """Where those of some names that have a place in the environment lie. An inner one hides an outer."""
    places = {slot.name: place for slot, place in scope.function.captured.items()}
    slots = []
    while scope.newest and scope.older:
        slots.append(scope.newest)
        scope = scope.older
    places |= {slot.name: slot.position - len(slots) for slot in reversed(slots)}
    return [place for name, place in places.items() if name in names]


@attrs.frozen
class _Itself:
    """Anything else, such as a rule or a constructor, is the same only as itself."""

    thing: object = attrs.field(eq=id)
