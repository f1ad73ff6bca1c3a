"""Made-up data of a type, for a simulation.

Left to itself it takes the first of everything. Where a type meets itself, or once the data has grown large, it takes
the smallest value that there is, so it always ends.
"""

from collections.abc import Callable
from functools import cached_property
from math import inf
from typing import TypeAlias, assert_never

from calculus.data import Data
from calculus.syntax import signatures as s
from calculus.syntax.datatypes import Smallest, cases, datatypes_in, holds_itself

Choose: TypeAlias = Callable[[int], int]
"""Picks one of so many."""
_ROOM = 10_000  # parts
_CHOSEN_DEPTH = 3  # of a type inside itself


def sample(signature: s.Signature, choose: Choose | None = None) -> Data:
    """The first value of a type, or one that `choose` picks."""
    return _Sampler(signature, choose).value(signature, (), small=False)


class _Sampler:
    def __init__(self, whole: s.Signature, choose: Choose | None) -> None:
        self.whole, self.choose = whole, choose
        self.room = _ROOM

    @cached_property
    def smallest(self) -> Smallest:
        return Smallest(self.whole)

    def pick(self, count: int, otherwise: int = 0) -> int:
        return self.choose(count) if self.choose else otherwise

    def value(self, signature: s.Signature, around: tuple[s.Datatype, ...], small: bool) -> Data:
        """`around` lists the types that hold themselves, and that this value is a part of."""
        self.room -= 1
        small = small or self.room < 0 or self.goes_too_deep(signature, around)
        match signature:
            case s.OneOf(options):
                return options[self.pick(len(options))]
            case s.Named("Bool"):
                return self.pick(2) == 0
            case s.Named("Text"):
                return ("", "a", "b")[self.pick(3)]
            case s.Named():
                return self.pick(11)
            case s.TupleOf(items):
                return [self.value(item, around, small) for item in items] or None
            case s.ListOf(item):
                count = 0 if small or self.smallest.of(item) == inf else self.pick(4, otherwise=2)
                return [self.value(item, around, small) for _ in range(count)]
            case s.RecordOf(fields):
                return {name: self.value(item, around, small) for name, item in fields}
            case s.Instance():
                return self.variant(signature, around, small)
            case s.Variable() | s.ChanOf() | s.CellOf() | s.Arrow():
                raise ValueError("only plain data can be made up")
        assert_never(signature)

    def goes_too_deep(self, signature: s.Signature, around: tuple[s.Datatype, ...]) -> bool:
        if not (around and isinstance(signature, s.ListOf | s.Instance)):
            return False
        deepest = _CHOSEN_DEPTH if self.choose else 1
        return any(around.count(datatype) >= deepest for datatype in datatypes_in(signature))

    def variant(self, instance: s.Instance, around: tuple[s.Datatype, ...], small: bool) -> Data:
        ways = self.smallest.ways(instance)
        constructor = min(ways, key=ways.__getitem__) if small else list(ways)[self.pick(len(ways))]
        holds = cases(instance)[constructor]
        if holds is None:
            return constructor.name
        if holds_itself(instance.datatype):
            around = (*around, instance.datatype)
        return {constructor.name: self.value(holds, around, small)}
