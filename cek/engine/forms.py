"""The forms that evaluate all of their parts, left to right, and then make a value of them. Also patterns."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias, assert_never

from calculus.syntax import terms as t
from cek.engine import agents
from cek.values.data import show, to_data, to_json
from cek.values.kinds import (
    Failure,
    Primitive,
    Unfolding,
    Unknown,
    Value,
    expect,
    kind_of,
    known,
    lazily,
    stuck,
    total,
    whole,
)
from cek.values.lists import List
from cek.values.operators import BINARY, UNARY, equal, fit_text
from cek.values.primitives import field

Strict: TypeAlias = (
    t.Binary | t.Unary | t.Fix | t.Tuple | t.List | t.Record | t.With | t.Field | t.Format | t.Agent | t.Tool
)
Matcher: TypeAlias = Callable[[Value], tuple[Value, ...] | None]


def strict(term: Strict) -> tuple[Sequence[t.Term], Callable[..., Value]]:
    """The parts of a term, and the function from their values to its own. `and` and `or` are not strict."""
    match term:
        case t.Binary(operator, left, right):
            return (left, right), BINARY[operator]
        case t.Unary(operator, operand):
            return (operand,), UNARY[operator]
        case t.Fix(bound):
            return (bound,), lambda value: Primitive("Y", Unfolding, 2, (whole(value, "the bound of `Y`", 0),))
        case t.Tuple(items):
            return items, lambda *values: values
        case t.List(items):
            return items, lambda *values: List([*values])
        case t.Record(fields):
            labels = [name for name, _ in fields]
            return [value for _, value in fields], lambda *values: dict(zip(labels, values, strict=False))
        case t.With(record, fields):
            changed = tuple(name for name, _ in fields)
            return [record, *[value for _, value in fields]], total(_change, changed)
        case t.Field(record, name):
            return (record,), lambda value: lazily(field, value, name)
        case t.Format(texts, holes):
            return holes, total(interpolate, texts)
        case t.Agent() | t.Tool():
            return [value for _, value in term.fields], partial(agents.declare, term)
    assert_never(term)


def _change(names: tuple[str, ...], record: Value, *values: Value) -> Value:
    record = expect(record, dict)
    changed = record | dict(zip(names, values, strict=False))
    if len(changed) != len(record):
        raise stuck(f"this record has no field `{next(name for name in names if name not in record)}`")
    return changed


def interpolate(texts: tuple[str, ...], *values: Value) -> str:
    pieces = [texts[0]]
    for value, text in zip(values, texts[1:], strict=False):
        pieces += value if type(value) is str else show(value), text
    fit_text(sum(map(len, pieces)))
    return "".join(pieces)


def matcher(pattern: t.Pattern) -> Matcher:
    """A function that gives the values of a pattern's binders, from left to right, or None if it does not match."""
    match pattern:
        case t.Name():
            return lambda value: (value,)
        case t.Lit(None):
            return lambda value: () if isinstance(value, Unknown) else expect(value, type(None)) or ()
        case t.Lit(constant):
            return partial(_match_constant, constant)
        case t.TuplePattern(items):
            return partial(_match_tuple, len(items), _each(items))
        case t.ListPattern((t.Name(),), t.Name()):
            return _match_first
        case t.ListPattern(items, rest):
            return partial(_match_list, len(items), _each(items), rest is not None)
    assert_never(pattern)


def _each(patterns: Sequence[t.Pattern]) -> list[Matcher] | None:
    """None stands for names alone, which match whatever they meet."""
    return None if all(type(item) is t.Name for item in patterns) else [matcher(item) for item in patterns]


def _match_all(matchers: list[Matcher], values: Sequence[Value]) -> tuple[Value, ...] | None:
    bound: list[Value] = []
    for match, value in zip(matchers, values, strict=True):
        found = match(value)
        if found is None:
            return None
        bound += found
    return tuple(bound)


def _match_constant(constant: Value, value: Value) -> tuple[()] | None:
    same = value == constant if type(value) is type(constant) else known(lazily(equal, value, constant))
    return () if same else None


def _item(items: Value, index: int) -> Value:
    return expect(items, tuple)[index]


def _match_tuple(size: int, matchers: list[Matcher] | None, value: Value) -> tuple[Value, ...] | None:
    if type(value) is not tuple and isinstance(value, Unknown):
        value = tuple([lazily(_item, value, index) for index in range(size)])
    if type(value) is not tuple or len(value) != size:
        raise stuck(f"expected a tuple of {size}, but found {kind_of(value)}")
    return value if matchers is None else _match_all(matchers, value)


def _match_first(value: Value) -> tuple[Value, ...] | None:
    """`[x, ..rest]`"""
    items = value if type(value) is List else expect(value, List)
    return items.split() if items.size else None


def _match_list(size: int, matchers: list[Matcher] | None, more: bool, value: Value) -> tuple[Value, ...] | None:
    items = value if type(value) is List else expect(value, List)
    if items.size < size or (items.size > size and not more):
        return None
    first = []
    for _ in range(size):
        item, items = items.split()
        first.append(item)
    bound = tuple(first) if matchers is None else _match_all(matchers, first)
    return (*bound, items) if more and bound is not None else bound


def no_match(value: Value) -> Failure:
    return Failure("match", lazily(_describe_miss, value))


def _describe_miss(value: Value) -> str:
    shown = to_json(to_data(value))
    return f"no pattern matches {shown if len(shown) <= 80 else shown[:80] + '…'}"
