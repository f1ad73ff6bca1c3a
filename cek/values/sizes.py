"""How large a value is when written out. Parts are shared, so sixty steps can make one that fills any memory."""

from collections.abc import Callable

from calculus import limits
from cek.values.kinds import Failure, Unknown, Value, known, too_large
from cek.values.lists import List

_COMPOUND = frozenset({tuple, dict, List, list})
_Size = tuple[int, int, int]
"""Items, characters and depth."""


def fit(value: Value, wait: bool = True) -> None:
    """Fails unless a value, or some data, can be written out within the limits. Each shared part is visited once.

    Unless it is to `wait` for them, the parts that have not arrived count as empty.
    """
    if isinstance(value, Unknown):
        value = known(value) if wait else _so_far(value)
    if type(value) in _COMPOUND:
        _measure(value, 1, {}, known if wait else _so_far)


def _so_far(value: Value) -> Value:
    while isinstance(value, Unknown):
        value = value.value
    return value


def _measure(value: Value, level: int, seen: dict[int, _Size], resolve: Callable[[Value], Value]) -> _Size:
    if level > limits.DATA_DEPTH:
        raise _too_deep()
    kind = type(value)
    parts = value.values() if kind is dict else value.unpack() if kind is List else value
    items, characters, depth = len(parts), sum(map(len, value)) if kind is dict else 0, 0
    for part in reversed(parts):  # the last answer tends to arrive last, so waiting for it saves starting over
        if type(part) is not str and isinstance(part, Unknown):
            part = resolve(part)
        kind = type(part)
        if kind is str:
            characters += len(part)
        elif kind is int:
            characters += part.bit_length() * 3 // 10
        elif kind in _COMPOUND:
            size = seen.get(id(part)) or seen.setdefault(id(part), _measure(part, level + 1, seen, resolve))
            items, characters, depth = items + size[0], characters + size[1], max(depth, size[2])
    if level + depth > limits.DATA_DEPTH:
        raise _too_deep()
    if items > limits.LIST_ITEMS:
        raise too_large("value, written out,", limits.LIST_ITEMS, "items")
    if characters > limits.TEXT_CHARACTERS:
        raise too_large("value, written out,", limits.TEXT_CHARACTERS, "characters")
    return items, characters, depth + 1


def _too_deep() -> Failure:
    return too_large("value, written out,", limits.DATA_DEPTH, "levels")
