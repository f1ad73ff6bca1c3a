"""The operators. Each gives an `Unknown` rather than wait, unless the missing value decides whether it fails."""

import operator
from collections.abc import Callable
from functools import partial
from math import isfinite, log2
from typing import Any

from calculus import limits
from cek.values.kinds import (
    Cell,
    Channel,
    Composition,
    Failure,
    Value,
    expect,
    kind_of,
    known,
    lazily,
    number,
    shortcut,
    stuck,
    too_large,
    total,
)
from cek.values.lists import List
from cek.values.sizes import fit

BITS = int(limits.NUMBER_DIGITS * log2(10))
_ATOMS = frozenset({str, int, float, bool, type(None), Cell, Channel})
ON_INTEGERS: dict[str, Callable[[int, int], Value]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "==": operator.eq, "!=": operator.ne,
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
"""Those that mean just what Python's do when both sides are integers, and the result is not too long."""


def calculate(function: Callable[[Any, Any], Any], left: Value, right: Value) -> Value:
    try:
        result = function(left if type(left) is int else number(left), right if type(right) is int else number(right))
    except OverflowError:
        raise too_large("inexact number", 308, "digits") from None
    if type(result) is float and not isfinite(result):
        raise too_large("inexact number", 308, "digits")
    if type(result) is int and result.bit_length() > BITS:
        raise too_large("number", limits.NUMBER_DIGITS, "digits")
    return result


def _divide(function: Callable[[Any, Any], Any], left: Value, right: Value) -> Value:
    if type(left) is int and type(right) is int and right and function is not _quotient:
        return function(left, right)
    if right == 0 if type(right) is int else known(lazily(equal, right, 0)):
        raise Failure("arithmetic", "division by zero")
    return lazily(calculate, function, left, right)


def _quotient(left: int | float, right: int | float) -> int | float:
    return left // right if type(left) is int and type(right) is int and left % right == 0 else left / right


def sequence(value: Value) -> str | List:
    value = known(value)
    if type(value) is str or type(value) is List:
        return value
    raise stuck(f"expected a text or a list, but found {kind_of(value)}")


def fit_text(length: int) -> None:
    if length > limits.TEXT_CHARACTERS:
        raise too_large("text", limits.TEXT_CHARACTERS, "characters")


def fit_list(length: int) -> None:
    if length > limits.LIST_ITEMS:
        raise too_large("list", limits.LIST_ITEMS, "items")


def concatenate(left: Value, right: Value) -> Value:
    if type(left) is str and type(right) is str:
        fit_text(len(left) + len(right))
    elif type(left) is List and type(right) is List:
        fit_list(left.size + right.size)
    else:
        right = sequence(right)
        return concatenate(expect(left, type(right)), right)
    return left + right


def append(items: Value, item: Value) -> Value:
    """`items ++ [item]`"""
    if type(items) is List and items.size < limits.LIST_ITEMS:
        return items.extended((item,))
    return lazily(concatenate, items, List([item]))


def equal(left: Value, right: Value) -> bool:
    if type(left) is type(right) and type(left) in _ATOMS:
        return bool(left == right)
    todo, seen = [iter([(left, right)])], set()  # a pair of shared parts is compared once
    while todo:
        for left, right in todo[-1]:
            left, right = known(left), known(right)
            kind = type(left)
            if kind is not type(right) and kind_of(left) != kind_of(right):
                raise stuck(f"cannot compare {kind_of(left)} with {kind_of(right)}")
            if kind in _ATOMS:
                if left != right:
                    return False
            elif kind not in (tuple, List, dict):
                raise stuck("functions cannot be compared")
            elif len(left) != len(right) or (kind is dict and left.keys() != right.keys()):
                return False
            elif (id(left), id(right)) not in seen:
                seen.add((id(left), id(right)))
                pair = (left.values(), [right[name] for name in left]) if kind is dict else (left, right)
                todo.append(zip(*pair, strict=True))
                break
        else:
            todo.pop()
    return True


def rank(value: Value) -> tuple[str, Any]:
    """A key that sorts as the value does. Tuples and lists go by their first difference."""
    if type(value) not in _ATOMS:
        fit(value)
    return _rank(value)


def _rank(value: Value) -> tuple[str, Any]:
    value = known(value)
    if type(value) is tuple or type(value) is List:
        return kind_of(value), [_rank(item) for item in value]
    if type(value) in (str, int, float, bool):
        return kind_of(value), value
    raise stuck(f"{kind_of(value)} has no order")


def less(left: Value, right: Value) -> bool:
    first, second = rank(left), rank(right)
    if first[0] != second[0]:
        raise stuck(f"cannot compare {first[0]} with {second[0]}")
    return first < second


def negation(value: Value) -> bool:
    return not expect(value, bool)


# Every comparison comes down to `equal` or `less`, so that the explorer sees when two tests are the same one.
BINARY: dict[str, Callable[[Value, Value], Value]] = {
    "+": total(calculate, operator.add),
    "-": total(calculate, operator.sub),
    "*": total(calculate, operator.mul),
    "/": partial(_divide, _quotient),
    "//": partial(_divide, operator.floordiv),
    "%": partial(_divide, operator.mod),
    "++": total(concatenate),
    "==": total(equal),
    "!=": shortcut(lambda left, right: lazily(negation, lazily(equal, left, right)), lambda a, b: not equal(a, b)),
    "<": total(less),
    ">": lambda left, right: lazily(less, right, left),
    "<=": lambda left, right: lazily(negation, lazily(less, right, left)),
    ">=": lambda left, right: lazily(negation, lazily(less, left, right)),
    ">>": Composition,
}
UNARY: dict[str, Callable[[Value], Value]] = {
    "not": total(negation),
    "-": total(calculate, operator.sub, 0),
}
