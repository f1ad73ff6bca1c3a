"""Drawn functions. One does a few of the things that its type allows, and then gives a result.

The result depends on the argument and on all that the function has read. Besides the cells and channels in scope, the
functions of one example share a counter, so one can tell how often it or another was called.

A drawn term stands inside the program, where it can name the program's cells. So each name of its own starts with `@`,
which no program can write or hide, and `provided` binds those names from outside.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

from attrs import evolve, frozen
from hypothesis import strategies as st

from calculus.data import literal
from calculus.syntax import signatures as s
from calculus.syntax import terms as t
from calculus.syntax.datatypes import is_data, is_number, undescribed
from calculus.syntax.printer import show_term
from calculus.syntax.walk import call, curry, rewrite

Places: TypeAlias = Mapping[str, s.CellOf | s.ChanOf]
"""The cells and channels in scope, by name."""

_BUILTINS = ("at", "fail", "hash", "read", "ref", "show", "write")
_COUNTER = t.Var("@counter")
_DEEDS, _RESULTS, _ITEMS = 2, 8, 3  # the most of a function, of a table of results, and of a computed list


class _Deed(NamedTuple):
    action: str
    """An effect, or `count`, `peek` (at the counter), `fail` or `block`."""
    place: str = ""


def builtin(name: str, *arguments: t.Term) -> t.Term:
    return call(t.Var(f"@{name}"), *arguments)


def provided(term: t.Term) -> t.Term:
    """A whole program, with what the drawn terms in it need."""
    names = [*[f"@{name}" for name in _BUILTINS], _COUNTER.name]
    return call(curry(map(t.Name, names), term), *map(t.Var, _BUILTINS), call(t.Var("ref"), t.Lit(0)))


def show_drawn(term: t.Term, width: int | None = None) -> str:
    def plainly(part: s.Node) -> s.Node:
        return evolve(part, name=part.name.lstrip("@")) if isinstance(part, t.Var | t.Name) else part

    return show_term(rewrite(term, plainly), width)


@frozen
class Functions:
    values: Callable[[s.Signature], st.SearchStrategy[Any]]
    places: Places
    seen: tuple[t.Term, ...] = ()
    """What a result may depend on."""
    depth: int = 0
    """The functions around this one."""

    def of(self, arrow: s.Arrow) -> st.SearchStrategy[t.Term]:
        return st.composite(lambda draw: self._function(draw, arrow))()

    def _function(self, draw: st.DrawFn, arrow: s.Arrow) -> t.Term:
        name, taken = "@" + "xyz"[self.depth % 3] + "'" * (self.depth // 3), undescribed(arrow.argument)
        inner = evolve(self, depth=self.depth + 1, seen=(*self.seen, t.Var(name)) if is_data(taken) else self.seen)
        if isinstance(taken, s.CellOf | s.ChanOf):
            inner = evolve(inner, places={**self.places, name: taken})
        allowed = inner._allowed(arrow, name)
        deeds = draw(st.lists(st.sampled_from(allowed), max_size=_DEEDS, unique=True)) if allowed else []
        inner = evolve(inner, seen=(*inner.seen, *[read for deed in deeds for read in inner._reads(deed)]))
        body = inner._result(draw, arrow.result)
        for deed in deeds:
            if statement := inner._statement(draw, deed):
                body = t.Seq(statement, body)
        return t.Lam(t.Name(name), body)

    def _allowed(self, arrow: s.Arrow, parameter: str) -> list[_Deed]:
        """A function of several arguments does nothing until it has the last, unless its type says that it may."""
        uses = [
            _Deed(action, name)
            for name, place in self.places.items()
            for action in (("read", "write") if isinstance(place, s.CellOf) else ("send", "recv"))
        ]
        if arrow.effects is None:
            anything = [_Deed("count"), _Deed("peek"), _Deed("fail"), *uses, _Deed("block")]
            return [] if isinstance(undescribed(arrow.result), s.Arrow) else anything
        stated = {(one.action, one.subject if one.subject in self.places else parameter) for one in arrow.effects}
        makes_calls = any(effect.action in ("llm", "tool") for effect in arrow.effects)
        return [_Deed("fail")] * makes_calls + [use for use in uses if use in stated]

    def _reads(self, deed: _Deed) -> list[t.Term]:
        if deed.action in ("count", "peek"):
            return [builtin("read", _COUNTER)]
        is_read = deed.action == "read" and is_data(self.places[deed.place].item)
        return [builtin("read", t.Var(deed.place))] * is_read

    def _statement(self, draw: st.DrawFn, deed: _Deed) -> t.Term | None:
        place = t.Var(deed.place)
        match deed.action:
            case "count":
                return builtin("write", _COUNTER, t.Binary("+", builtin("read", _COUNTER), t.Lit(1)))
            case "write":
                return builtin("write", place, self._held(draw, deed.place))
            case "send":
                return t.Send(place, self._held(draw, deed.place))
            case "recv":
                return t.Receive(place, t.Lam(t.Name("_"), t.Lit(None)))
            case "block":
                return t.Nu(t.Name("@nobody"), t.Lit(0), t.Send(t.Var("@nobody"), t.Lit(None)))
            case "fail":
                failure = builtin("fail", t.Lit(draw(st.sampled_from("abc"))))
                return t.If(self._bit(draw), failure, t.Lit(None)) if draw(st.booleans()) else failure
        return None

    def _held(self, draw: st.DrawFn, place: str) -> t.Term:
        """Something to put in a cell or a channel. A function there uses no others, so the drawing ends."""
        return evolve(self, places={})._result(draw, self.places[place].item)

    def _result(self, draw: st.DrawFn, signature: s.Signature) -> t.Term:
        """A constant, one of a table of them, or a value that is computed, and so may differ for every argument."""
        signature = undescribed(signature)
        if isinstance(signature, s.Arrow):
            return self._function(draw, signature)
        is_computed = bool(self.seen) and draw(st.booleans())
        if is_computed and (computed := self._computed(draw, signature)):
            return computed
        table = draw(st.lists(self.values(signature), min_size=1, max_size=_RESULTS if self.seen else 1))
        if len(table) == 1:
            return literal(table[0])
        return builtin("at", t.Binary("%", self._hash(draw), t.Lit(len(table))), literal(table))

    def _computed(self, draw: st.DrawFn, signature: s.Signature) -> t.Term | None:
        match signature:
            case s.Named("Text"):
                return builtin("show", self._hash(draw))
            case s.Named("Bool"):
                return self._bit(draw)
            case s.TupleOf(items) if items:
                return t.Tuple(tuple([self._result(draw, item) for item in items]))
            case s.RecordOf(fields):
                return t.Record(tuple([(name, self._result(draw, item)) for name, item in fields]))
            case s.ListOf(item) if isinstance(item, s.Named):
                return t.List(tuple([self._result(draw, item) for _ in range(draw(st.integers(1, _ITEMS)))]))
        return t.Binary("%", self._hash(draw), t.Lit(1000)) if is_number(signature) else None

    def _bit(self, draw: st.DrawFn) -> t.Term:
        return t.Binary("==", t.Binary("%", self._hash(draw), t.Lit(2)), t.Lit(0))

    def _hash(self, draw: st.DrawFn) -> t.Term:
        salt = draw(st.integers(0, 99))
        parts = (*self.seen, t.Lit(salt)) if salt or not self.seen else self.seen
        return builtin("hash", t.Tuple(parts) if len(parts) > 1 else parts[0])
