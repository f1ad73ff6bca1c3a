"""Hypothesis strategies for the values of a type: inputs, the arguments of claims, and answers."""

from collections.abc import Callable, Iterable
from functools import cache
from itertools import chain, count, cycle, islice
from math import ceil, floor, inf
from operator import neg
from typing import Any, TypeVar, assert_never

from hypothesis import strategies as st

from calculus.data import Tagged, as_json, literal
from calculus.diagnostics import error
from calculus.syntax import signatures as s
from calculus.syntax import terms as t
from calculus.syntax.datatypes import Smallest, cases, ends, expansion, holds_itself, inside, is_number
from calculus.syntax.printer import show_signature
from cek.values.data import tagged
from cek.values.decoding import decode
from cek.values.samples import fitted, sample_file
from proofs.generate.constants import Constants
from proofs.generate.functions import Functions, Places, builtin

T = TypeVar("T")
_DEEPEST = 3  # of a type inside itself
_LONGEST = 6  # items more than a list must have, unless it is drawn long
_MOST_ITEMS, _MOST_CHARACTERS = 300, 1_000_000
_NO_CONSTANTS = Constants()
_WHOLE = st.integers(0, 5) | st.integers(-1000, 1000)
_QUARTERS = st.integers(-40, 40).map(lambda quarters: quarters // 4 if quarters % 4 == 0 else quarters / 4)
"""Exact in binary, so that rounding refutes nothing."""


def values(
    signature: s.Signature, constants: Constants = _NO_CONSTANTS, places: Places | None = None
) -> st.SearchStrategy[Any]:
    """Python data of a type. What is not data is a term that makes it, and a function may use the `places`."""
    return _Drawer(signature, constants, places or {}).values(signature, 0)


class _Drawer:
    def __init__(self, whole: s.Signature, constants: Constants, places: Places) -> None:
        self.places, self.smallest = places, Smallest(s.TupleOf((whole, *places.values())))
        self.lists = _outermost_lists(whole)
        """The outermost ones. Only these may be drawn long, so that lengths do not multiply."""
        self.texts = _texts(constants)
        self.whole_numbers = _numbers(constants, whole=True)
        self.numbers = _numbers(constants, whole=False)
        self.long = _sizes(constants, 20, _MOST_ITEMS)
        self.values = cache(self._values)

    def _values(self, signature: s.Signature, depth: int) -> st.SearchStrategy[Any]:
        """`depth` counts the values around this one whose types hold themselves."""
        if self.smallest.of(signature) == inf:
            raise error("config", f"no finite value has the type `{show_signature(signature)}`", signature.span)
        match signature:
            case s.Named("Text") | s.Variable():
                return self.texts
            case s.Named("Int"):
                return self.whole_numbers
            case s.Named("Number"):
                return self.numbers
            case s.Named("Bool"):
                return st.booleans()
            case s.Named("File"):
                return self.texts.map(sample_file)
            case s.OneOf(options):
                return st.sampled_from(options)
            case s.TupleOf(items):
                return st.tuples(*[self.values(item, depth) for item in items]) if items else st.none()
            case s.ListOf() | s.Instance(s.MAP):
                return self._collection(signature, 0, inf, depth)
            case s.Ranged(item):
                if is_number(item):
                    return _between(*ends(signature), self.values(item, depth))
                if item == s.TEXT:
                    return self.texts.map(lambda text: fitted(text, signature))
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
                return self.values(item, depth).map(lambda value: builtin("ref", literal(value)))
            case s.ChanOf():
                return st.integers(0, 3).map(lambda capacity: t.Nu(t.Name("c"), t.Lit(capacity), t.Var("c")))
            case s.Arrow():
                return Functions(lambda part: self.values(part, depth), self.places).of(signature)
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
        """A list or a map. One that is long repeats its items."""
        [item] = inside(signature)
        least = min(int(fewest), _LONGEST)
        spare = 0 if depth > _DEEPEST or self.smallest.of(item) == inf else _LONGEST // 2 if depth else _LONGEST
        longest = int(min(least + spare, most))
        drawn = st.lists(self.values(item, depth), min_size=least, max_size=longest) if longest else st.builds(list)
        sizes = _seldom(self.long, st.just(0)) if not depth and signature in self.lists else st.just(0)
        items = st.builds(_repeated, drawn, sizes.map(lambda size: int(min(max(size, fewest), most))))
        if isinstance(signature, s.ListOf):
            return items
        return st.builds(_map, st.lists(self.texts, max_size=longest, unique=True), items)


def _map(keys: list[str], items: list[Any]) -> Tagged:
    spare = (key for number in count() if (key := f"key{number}") not in keys)
    return Tagged(s.MAP_OF.index, dict(zip(chain(keys, spare), items, strict=False)), s.MAP_OF)


def _json(drawn: Any) -> Any:
    return tagged(decode(s.ANY_JSON, as_json(drawn)))


def _outermost_lists(signature: s.Signature) -> list[s.Signature]:
    if isinstance(signature, s.ListOf):
        return [signature]
    return [found for part in inside(signature) for found in _outermost_lists(part)]


def _repeated(items: list[T], size: int) -> list[T]:
    return list(islice(cycle(items), max(len(items), size)))


def _seldom(rare: st.SearchStrategy[T], usual: st.SearchStrategy[T]) -> st.SearchStrategy[T]:
    return st.sampled_from([usual, usual, usual, rare]).flatmap(lambda chosen: chosen)


def _between(low: float, high: float, numbers: st.SearchStrategy[float]) -> st.SearchStrategy[float]:
    """Some `numbers`, as they are or as steps from the one in the range that is nearest to 0, and the ends."""
    start = min(max(0, low), high)
    near = (numbers.map(lambda step: start + step) | numbers).map(lambda number: min(max(number, low), high))
    inside = st.integers(ceil(low), floor(high)) if 1 <= high - low < inf else st.nothing()
    return inside | near | st.sampled_from([end for end in (low, high) if abs(end) < inf])


def _numbers(constants: Constants, whole: bool) -> st.SearchStrategy[Any]:
    """Ordinary ones, the program's own, their neighbours, and some far beyond, on either side of 0."""
    ordinary = _WHOLE if whole else _WHOLE | _QUARTERS
    own = [floor(number) if whole else number for number in constants.numbers]
    if not own:
        return ordinary
    near = [*own, *[floor(number) + step for number in own for step in (1, -1)]]
    far = [10 * ceil(number) + 1 for number in own]
    sizes = st.sampled_from(own) | st.sampled_from(near) | st.sampled_from(far)
    return st.booleans().flatmap(lambda special: _seldom(sizes.map(neg), sizes) if special else ordinary)


def _sizes(constants: Constants, usual: int, most: int) -> st.SearchStrategy[int]:
    """Lengths up to a usual one, or at a number of the program's, just past it, or well past it."""
    own = [floor(number) for number in constants.numbers if _LONGEST <= number < most]
    sizes = {min(size, most) for number in own for size in (number, number + 1, 4 * number)}
    return st.integers(0, usual) | (st.sampled_from(sorted(sizes)) if sizes else st.nothing())


def _texts(constants: Constants) -> st.SearchStrategy[str]:
    """Every part is drawn whether or not it is used, so that a text can shrink from any form to any other."""
    noise = st.text("abc \n", max_size=4) | st.text(max_size=12) | _numbers(constants, whole=False).map(str)
    word = st.sampled_from([""] * max(len(constants.words), 1) + [*constants.words])
    piece = st.builds(lambda some, own: own or some, noise, word)
    between = st.sampled_from([None, None, None, None, "", " ", "\n"])
    size = _seldom(_sizes(constants, 2000, _MOST_CHARACTERS), st.just(0))
    return st.builds(_text, piece, between, piece, size)


def _text(first: str, between: str | None, second: str, size: int) -> str:
    """With a size, the text is repeated up to it."""
    text = first if between is None else first + between + second
    return ((text or "a") * (size // max(len(text), 1) + 1))[:size] if size else text
