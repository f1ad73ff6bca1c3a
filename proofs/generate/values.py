"""Hypothesis strategies for the values of a type: inputs, the arguments of claims, and answers."""

from collections.abc import Sequence
from functools import cache
from math import inf
from typing import Any, assert_never

from hypothesis import strategies as st

from calculus.data import Tagged, literal
from calculus.diagnostics import error
from calculus.syntax import signatures as s
from calculus.syntax import terms as t
from calculus.syntax.datatypes import Smallest, cases, holds_itself, written_out
from calculus.syntax.printer import show_signature
from calculus.syntax.walk import call

_DEEPEST = 4  # of a type inside itself
_WHOLE = st.integers(0, 5) | st.integers(-1000, 1000)
_QUARTERS = st.integers(-40, 40).map(lambda quarters: quarters // 4 if quarters % 4 == 0 else quarters / 4)
"""Exact in binary, so that rounding refutes nothing."""


def values(signature: s.Signature, words: Sequence[str] = ()) -> st.SearchStrategy[Any]:
    """Python data of a type. Texts often hold the `words`. What is not data is a term that makes it."""
    return _Drawer(signature, words).values(signature, 0)


class _Drawer:
    def __init__(self, whole: s.Signature, words: Sequence[str]) -> None:
        self.words, self.smallest = words, Smallest(whole)
        self.values = cache(self._values)

    def _values(self, signature: s.Signature, depth: int) -> st.SearchStrategy[Any]:
        """`depth` counts the values around this one whose types hold themselves."""
        if self.smallest.of(signature) == inf:
            raise error("config", f"no finite value has the type `{show_signature(signature)}`", signature.span)
        match signature:
            case s.Named("Text") | s.Variable():
                return _texts(self.words)
            case s.Named("Int"):
                return _WHOLE
            case s.Named("Number"):
                return _WHOLE | _QUARTERS
            case s.Named("Bool"):
                return st.booleans()
            case s.OneOf(options):
                return st.sampled_from(options)
            case s.TupleOf(items):
                return st.tuples(*[self.values(item, depth) for item in items]) if items else st.none()
            case s.ListOf(item):
                if depth >= _DEEPEST or self.smallest.of(item) == inf:
                    return st.builds(list)
                return st.lists(self.values(item, depth), max_size=3 if depth else 6)
            case s.RecordOf(fields):
                labels = [label for label, _ in fields]
                row = st.tuples(*[self.values(item, depth) for _, item in fields])
                return row.map(lambda items: dict(zip(labels, items, strict=True)))
            case s.CellOf(item):
                return self.values(item, depth).map(lambda value: call(t.Var("ref"), literal(value)))
            case s.ChanOf():
                return st.integers(0, 3).map(lambda capacity: t.Nu(t.Name("c"), t.Lit(capacity), t.Var("c")))
            case s.Arrow(argument, result):
                results = self.values(result, depth)
                return st.lists(results, min_size=1, max_size=3 if _is_data(argument) else 1).map(_function)
            case s.Instance():
                return self._variant(signature, depth)
            case s.Named():
                raise error("config", f"there is no way to draw a value of the type `{show_signature(signature)}`")
        assert_never(signature)

    def _variant(self, instance: s.Instance, depth: int) -> st.SearchStrategy[Any]:
        """The constructor with the smallest values comes first, so that an example shrinks towards it."""
        ways = self.smallest.ways(instance)
        constructors = sorted(ways, key=ways.__getitem__)[: 1 if depth >= _DEEPEST else None]
        strategies = []
        for constructor in constructors:
            holds = cases(instance)[constructor]
            held = self.values(holds, depth + holds_itself(instance.datatype)) if holds else st.none()
            strategies.append(st.builds(Tagged, st.just(constructor.index), held, st.just(constructor)))
        return st.one_of(strategies)


def _texts(words: Sequence[str]) -> st.SearchStrategy[str]:
    noise = st.text("abc \n", max_size=4) | st.text(max_size=12)
    if not words:
        return noise
    word = st.sampled_from(words)
    return noise | word | st.tuples(word | noise, st.sampled_from(["", " ", "\n"]), word | noise).map("".join)


def _is_data(signature: s.Signature) -> bool:
    return not any(isinstance(part, s.Arrow | s.CellOf | s.ChanOf) for part, _ in written_out(signature))


def _function(results: list[Any]) -> t.Term:
    """A pure function, which picks a result by the hash of its argument."""
    if len(results) == 1:
        return t.Lam(t.Name("_"), literal(results[0]))
    index = t.Binary("%", call(t.Var("hash"), t.Var("x")), t.Lit(len(results)))
    return t.Lam(t.Name("x"), call(t.Var("at"), index, literal(results)))
