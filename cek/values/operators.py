"""The operators. Each gives an `Unknown` rather than wait, unless the missing value decides whether it fails."""

import operator
from collections.abc import Callable, Iterator
from functools import partial
from math import isfinite, log2
from typing import Any

from calculus import limits
from calculus.attachments import bare, made_from
from cek.values.failures import Failure, expect, items, number, stuck, text, too_large
from cek.values.kinds import Composition, Function, Scalar, Unknown, Value, Variant, kind_of, known, lazily
from cek.values.lists import List
from cek.values.sizes import fit, fit_list, fit_text
from cek.values.structure import comparable, is_compound, parts

Arithmetic = Callable[[Any, Any], int | float]

BITS = int(limits.NUMBER_DIGITS * log2(10))
ON_INTEGERS: dict[str, Callable[[int, Any], int]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "==": operator.eq, "!=": operator.ne,
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
"""Those that mean just what Python's do when both sides are integers, and the result has at most `BITS` bits."""


def calculate(function: Arithmetic, left: Value, right: Value) -> int | float:
    try:
        result = function(number(left), number(right))
    except OverflowError:
        raise too_large("inexact number", 308, "digits") from None
    if type(result) is float and not isfinite(result):
        raise too_large("inexact number", 308, "digits")
    if type(result) is int and result.bit_length() > BITS:
        raise too_large("number", limits.NUMBER_DIGITS, "digits")
    return result


def _divide(function: Arithmetic, left: Value, right: Value) -> Value:
    if known(lazily(equal, right, 0)):
        raise Failure("arithmetic", "division by zero")
    return lazily(calculate, function, left, right)


def _quotient(left: int | float, right: int | float) -> int | float:
    exact = type(left) is int and type(right) is int and left % right == 0
    return left // right if exact else left / right


def sequence(value: Value) -> str | List[Value]:
    if isinstance(value, (str, List)):
        return value
    if isinstance(value, Unknown):
        return sequence(known(value))
    raise stuck(f"expected a text or a list, but found {kind_of(value)}")


def concatenate(left: Value, right: Value) -> Value:
    right = sequence(right)
    if isinstance(right, str):
        start = text(left)
        fit_text(len(start) + len(right))
        return start + right if type(start) is type(right) is str else made_from(start + right, [start, right])
    first = items(left)
    fit_list(first.size + right.size)
    return first + right


def equal(left: Value, right: Value) -> bool:
    """It keeps a stack of its own, so values of any depth compare. A pair of shared parts is compared once."""
    if type(left) is type(right) and isinstance(left, Scalar):
        return left == right
    todo: list[Iterator[tuple[Value, Value]]] = [iter([(left, right)])]
    seen = set()
    while todo:
        pair = next(todo[-1], None)
        if pair is None:
            todo.pop()
            continue
        left, right = known(pair[0]), known(pair[1])
        if type(left) is not type(right) and kind_of(left) != kind_of(right):
            raise stuck(f"cannot compare {kind_of(left)} with {kind_of(right)}")
        if isinstance(left, Function):
            raise stuck("functions cannot be compared")
        if not (is_compound(left) and is_compound(right)):
            if left != right:
                return False
        elif isinstance(left, List) and isinstance(right, List) and left.size != right.size:
            return False
        elif (id(left), id(right)) not in seen:
            seen.add((id(left), id(right)))
            shape, ours = comparable(left)
            other_shape, theirs = comparable(right)
            if shape != other_shape:
                return False
            todo.append(zip(ours, theirs, strict=True))
    return True


def rank(value: Value) -> tuple[str, Any]:
    """A key that sorts as the value does. Tuples and lists go by their first difference, and variants as declared."""
    fit(value)
    return _rank(value)


def _rank(value: Value) -> tuple[str, Any]:
    value = known(value)
    if isinstance(value, str | int | float):
        return kind_of(value), bare(value) if isinstance(value, str) else value
    if isinstance(value, tuple | List):
        return kind_of(value), [_rank(item) for item in value]
    if isinstance(value, Variant):
        return kind_of(value), [("", value.constructor.index), *[_rank(held) for held in parts(value)]]
    raise stuck(f"{kind_of(value)} has no order")


def less(left: Value, right: Value) -> bool:
    (kind, ours), (other_kind, theirs) = rank(left), rank(right)
    if kind != other_kind:
        raise stuck(f"cannot compare {kind} with {other_kind}")
    return bool(ours < theirs)


def negation(value: Value) -> bool:
    return not expect(value, bool)


# Every comparison comes down to `equal` or `less`, so that the explorer sees when two tests are the same one.
BINARY: dict[str, Callable[[Value, Value], Value]] = {
    "+": partial(lazily, calculate, operator.add),
    "-": partial(lazily, calculate, operator.sub),
    "*": partial(lazily, calculate, operator.mul),
    "/": partial(_divide, _quotient),
    "//": partial(_divide, operator.floordiv),
    "%": partial(_divide, operator.mod),
    "++": partial(lazily, concatenate),
    "==": partial(lazily, equal),
    "!=": lambda left, right: lazily(negation, lazily(equal, left, right)),
    "<": partial(lazily, less),
    ">": lambda left, right: lazily(less, right, left),
    "<=": lambda left, right: lazily(negation, lazily(less, right, left)),
    ">=": lambda left, right: lazily(negation, lazily(less, left, right)),
    ">>": Composition,
}
UNARY: dict[str, Callable[[Value], Value]] = {
    "not": partial(lazily, negation),
    "-": partial(lazily, calculate, operator.sub, 0),
}
