"""Hypothesis strategies for the values of a type: inputs, the arguments of claims, and answers."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import chain, count, cycle, islice
from math import ceil, floor, inf
from typing import Any, TypeVar, assert_never

from hypothesis import strategies as st

from calculus.data import Tagged, as_json, literal
from calculus.diagnostics import error
from calculus.syntax import signatures as s
from calculus.syntax import terms as t
from calculus.syntax.datatypes import Smallest, cases, ends, expansion, holds_itself, inside, is_number, written_out
from calculus.syntax.printer import show_signature
from calculus.syntax.walk import call
from cek.values.data import tagged
from cek.values.decoding import decode
from cek.values.samples import fitted, sample_file

T = TypeVar("T")
_DEEPEST = 3  # of a type inside itself
_LONGEST = 6  # items more than a list must have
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
            case s.Named("File"):
                return _texts(self.words).map(sample_file)
            case s.OneOf(options):
                return st.sampled_from(options)
            case s.TupleOf(items):
                return st.tuples(*[self.values(item, depth) for item in items]) if items else st.none()
            case s.ListOf() | s.Instance(s.MAP):
                return self._collection(signature, 0, inf, depth)
            case s.Ranged(item):
                if is_number(item):
                    return _between(*ends(signature), whole=item == s.INT)
                if item == s.TEXT:
                    return _texts(self.words).map(lambda text: fitted(text, signature))
                return self._collection(item, *ends(signature), depth)
            case s.Described(item):
                return self.values(item, depth)
            case s.AnyOf(options):
                return st.one_of(
                    [self.values(one, depth) for one in self._allowed(options, self.smallest.of, depth)]
                ).map(_json)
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
            case s.Instance(datatype):
                depth += holds_itself(datatype)
                return self.values(expansion(signature), depth) if datatype.body else self._variant(signature, depth)
            case s.Named():
                raise error("config", f"there is no way to draw a value of the type `{show_signature(signature)}`")
        assert_never(signature)

    def _variant(self, instance: s.Instance, depth: int) -> st.SearchStrategy[Any]:
        strategies, ways = [], cases(instance)
        for constructor in self._allowed(ways, lambda one: self.smallest.of(ways[one]), depth):
            held = self.values(holds, depth) if (holds := ways[constructor]) else st.none()
            strategies.append(st.builds(Tagged, st.just(constructor.index), held, st.just(constructor)))
        return st.one_of(strategies)

    def _allowed(self, ways: Iterable[T], size: Callable[[T], float], depth: int) -> list[T]:
        """The way to the smallest values comes first, so that an example shrinks towards it. Deep down it is alone."""
        return sorted((way for way in ways if size(way) < inf), key=size)[: 1 if depth > _DEEPEST else None]

    def _collection(self, signature: s.Signature, fewest: float, most: float, depth: int) -> st.SearchStrategy[Any]:
        """A list or a map. One that must be long repeats its items."""
        [item] = inside(signature)
        least = min(int(fewest), _LONGEST)
        spare = 0 if depth > _DEEPEST or self.smallest.of(item) == inf else _LONGEST // 2 if depth else _LONGEST
        longest = int(min(least + spare, most))
        drawn = st.lists(self.values(item, depth), min_size=least, max_size=longest) if longest else st.builds(list)
        items = drawn.map(lambda some: list(islice(cycle(some), max(len(some), int(fewest)))))
        if isinstance(signature, s.ListOf):
            return items
        return st.builds(_map, st.lists(_texts(self.words), max_size=longest, unique=True), items)


def _map(keys: list[str], items: list[Any]) -> Tagged:
    spare = (key for number in count() if (key := f"key{number}") not in keys)
    return Tagged(s.MAP_OF.index, dict(zip(chain(keys, spare), items, strict=False)), s.MAP_OF)


def _json(drawn: Any) -> Any:
    return tagged(decode(s.ANY_JSON, as_json(drawn)))


def _between(low: float, high: float, whole: bool) -> st.SearchStrategy[float]:
    """Numbers near the one that is nearest to 0, and the ends."""
    start = min(max(0, low), high)
    near = (_WHOLE if whole else _WHOLE | _QUARTERS).map(lambda step: min(max(start + step, low), high))
    inside = st.integers(ceil(low), floor(high)) if 1 <= high - low < inf else st.nothing()
    return inside | near | st.sampled_from([end for end in (low, high) if abs(end) < inf])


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
