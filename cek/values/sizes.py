"""The limits on the size of a value. Parts are shared, so sixty steps can make one that would fill any memory."""

from collections.abc import Callable
from typing import NamedTuple

from calculus import limits
from cek.values.failures import too_large
from cek.values.kinds import Compound, Unknown, Value, Variant, known, so_far
from cek.values.structure import is_compound, parts, unwrapped

_WRITTEN = "value, written out,"


class _Size(NamedTuple):
    items: int
    characters: int
    depth: int


def fit_text(length: int) -> None:
    if length > limits.TEXT_CHARACTERS:
        raise too_large("text", limits.TEXT_CHARACTERS, "characters")


def fit_list(length: int) -> None:
    if length > limits.LIST_ITEMS:
        raise too_large("list", limits.LIST_ITEMS, "items")


def fit(value: Value, wait: bool = True) -> None:
    """Fails unless a value can be written out within the limits. Each shared part is visited once.

    Unless it is to `wait` for them, the parts that have not arrived count as empty.
    """
    resolve = known if wait else so_far
    value = unwrapped(value, resolve)
    if is_compound(value):
        _measure(value, 1, {}, resolve)


def _measure(value: Compound, level: int, seen: dict[int, _Size], resolve: Callable[[Value], Value]) -> _Size:
    if level > limits.DATA_DEPTH:
        raise too_large(_WRITTEN, limits.DATA_DEPTH, "levels")
    inside = parts(value)
    items, depth = len(inside), 0
    characters = sum(map(len, value)) if isinstance(value, dict) else 0
    for part in reversed(inside):  # the last answer tends to arrive last, so waiting for it saves starting over
        if isinstance(part, (Unknown, Variant)):
            part = unwrapped(part, resolve)
        if isinstance(part, str):
            characters += len(part)
        elif isinstance(part, int):
            characters += part.bit_length() * 3 // 10
        elif is_compound(part):
            if id(part) not in seen:
                seen[id(part)] = _measure(part, level + 1, seen, resolve)
            size = seen[id(part)]
            items += size.items
            characters += size.characters
            depth = max(depth, size.depth)
    if level + depth > limits.DATA_DEPTH:
        raise too_large(_WRITTEN, limits.DATA_DEPTH, "levels")
    if items > limits.LIST_ITEMS:
        raise too_large(_WRITTEN, limits.LIST_ITEMS, "items")
    if characters > limits.TEXT_CHARACTERS:
        raise too_large(_WRITTEN, limits.TEXT_CHARACTERS, "characters")
    return _Size(items, characters, depth + 1)
