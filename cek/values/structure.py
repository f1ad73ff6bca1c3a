"""The one way to take a value apart and put it together again.

Whatever walks a value without caring what it is, to measure it, compare it or fill in its unknowns, goes through these.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, TypeGuard, assert_never

from cek.values.kinds import Atom, Compound, Unknown, Value, Variant
from cek.values.lists import List


def is_compound(value: Value) -> TypeGuard[Compound]:
    if isinstance(value, (tuple, List, dict, Variant)):
        return True
    if TYPE_CHECKING and not isinstance(value, Atom | Unknown):
        assert_never(value)
    return False


def parts(value: Compound) -> Sequence[Value]:
    if isinstance(value, tuple):
        return value
    if isinstance(value, List):
        return value.unpack()
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, Variant):
        return (value.held,) if value.constructor.holds else ()
    assert_never(value)


def rebuild(value: Compound, new_parts: list[Value]) -> Compound:
    """The same shape around other parts."""
    if isinstance(value, tuple):
        return tuple(new_parts)
    if isinstance(value, List):
        return List(new_parts)
    if isinstance(value, dict):
        return dict(zip(value, new_parts, strict=True))
    if isinstance(value, Variant):
        return Variant(value.constructor, *new_parts)
    assert_never(value)


def unwrapped(value: Value, resolve: Callable[[Value], Value]) -> Value:
    """Without the constructors around it that JSON does not show, such as `Some`. `None` becomes `()`."""
    value = resolve(value)
    while isinstance(value, Variant) and value.constructor.bare:
        value = resolve(value.held)
    return value


def comparable(value: Compound) -> tuple[Hashable, Sequence[Value]]:
    """A shape and parts such that two values are equal just when those are. The order of fields leaves no trace."""
    if isinstance(value, tuple | List):
        return (type(value).__name__, len(value)), parts(value)
    if isinstance(value, dict):
        labels = tuple(sorted(value))
        return labels, [value[label] for label in labels]
    if isinstance(value, Variant):
        return value.constructor, parts(value)
    assert_never(value)
