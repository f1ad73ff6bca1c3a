"""Hypothesis strategies for the values of a type: inputs, the arguments of claims, and answers."""

from collections.abc import Sequence
from typing import Any, assert_never

from hypothesis import strategies as st

from calculus.data import literal
from calculus.diagnostics import error
from calculus.syntax import signatures as s
from calculus.syntax import terms as t
from calculus.syntax.printer import show_signature
from calculus.syntax.walk import call

_WHOLE = st.integers(0, 5) | st.integers(-1000, 1000)
_QUARTERS = st.integers(-40, 40).map(lambda quarters: quarters // 4 if quarters % 4 == 0 else quarters / 4)
"""Exact in binary, so that rounding refutes nothing."""


def values(signature: s.Signature, words: Sequence[str] = ()) -> st.SearchStrategy[Any]:
    """Python data of a type. Texts often hold the `words`. What is not data is a term that makes it."""
    match signature:
        case s.Named("Text") | s.Variable():
            return _texts(words)
        case s.Named("Int"):
            return _WHOLE
        case s.Named("Number"):
            return _WHOLE | _QUARTERS
        case s.Named("Bool"):
            return st.booleans()
        case s.OneOf(options):
            return st.sampled_from(options)
        case s.TupleOf(items):
            return st.tuples(*[values(item, words) for item in items]) if items else st.none()
        case s.ListOf(item):
            return st.lists(values(item, words), max_size=6)
        case s.RecordOf(fields):
            labels = [label for label, _ in fields]
            row = st.tuples(*[values(item, words) for _, item in fields])
            return row.map(lambda items: dict(zip(labels, items, strict=True)))
        case s.CellOf(item):
            return values(item, words).map(lambda value: call(t.Var("ref"), literal(value)))
        case s.ChanOf():
            return st.integers(0, 3).map(lambda capacity: t.Nu(t.Name("c"), t.Lit(capacity), t.Var("c")))
        case s.Arrow(argument, result):
            return st.lists(values(result, words), min_size=1, max_size=3 if _is_data(argument) else 1).map(_function)
        case s.Named():
            raise error("config", f"there is no way to draw a value of the type `{show_signature(signature)}`")
    assert_never(signature)


def _texts(words: Sequence[str]) -> st.SearchStrategy[str]:
    noise = st.text("abc \n", max_size=4) | st.text(max_size=12)
    if not words:
        return noise
    word = st.sampled_from(words)
    return noise | word | st.tuples(word | noise, st.sampled_from(["", " ", "\n"]), word | noise).map("".join)


def _is_data(signature: s.Signature) -> bool:
    match signature:
        case s.TupleOf(items):
            return all(map(_is_data, items))
        case s.RecordOf(fields):
            return all(_is_data(item) for _, item in fields)
        case s.ListOf(item):
            return _is_data(item)
    return isinstance(signature, s.Named | s.Variable | s.OneOf)


def _function(results: list[Any]) -> t.Term:
    """A pure function, which picks a result by the hash of its argument."""
    if len(results) == 1:
        return t.Lam(t.Name("_"), literal(results[0]))
    index = t.Binary("%", call(t.Var("hash"), t.Var("x")), t.Lit(len(results)))
    return t.Lam(t.Name("x"), call(t.Var("at"), index, literal(results)))
