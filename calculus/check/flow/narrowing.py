"""What the test of an `if` tells of the variables in it, on one of its two ways."""

from collections.abc import Mapping

from calculus.check.flow import operations
from calculus.check.flow import values as v
from calculus.check.flow.lattice import items
from calculus.check.flow.values import Kind, Value, interval
from calculus.syntax import terms as t


def given(test: t.Term, holds: bool, scope: Mapping[str, Value]) -> dict[str, Value]:
    """Closer descriptions of the numbers that it compares, and of the lists whose lengths it compares."""
    match test:
        case t.Unary("not", operand):
            return given(operand, not holds, scope)
        case t.Binary("and" | "or" as sign, left, right) if holds == (sign == "and"):
            first = given(left, holds, scope)
            return first | given(right, holds, {**scope, **first} if first else scope)
        case t.Binary("==" | "!=" as sign, t.Var(name), t.List(())) if holds == (sign == "!="):
            return _at_least(1, name, scope)
        case t.Binary(sign, left, right) if sign in operations.NEGATED:
            sign = sign if holds else operations.NEGATED[sign]
            return _compared(left, sign, right, scope) | _compared(right, operations.MIRRORED[sign], left, scope)
    return {}


def _compared(side: t.Term, sign: str, other: t.Term, scope: Mapping[str, Value]) -> dict[str, Value]:
    a, b = _at_hand(side, scope), _at_hand(other, scope)
    if not (a and b and a.kind is b.kind is Kind.NUMBER):
        return {}
    narrowed = operations.narrow(sign, a, b)
    if isinstance(side, t.Var):
        return {side.name: narrowed}
    name = _measured(side, scope)
    return _at_least(interval(narrowed).low, name, scope) if name else {}


def _at_least(fewest: float, name: str, scope: Mapping[str, Value]) -> dict[str, Value]:
    sequence = scope.get(name)
    if not (sequence and sequence.kind is Kind.LIST and sequence.amounts):
        return {}
    item, known, length, size = items(sequence)
    return {name: v.several(item, max(known, fewest), length, size, v.pool_of(sequence) or ())}


def _measured(term: t.Term, scope: Mapping[str, Value]) -> str | None:
    """The `xs` of `length xs`, unless the program has a `length` of its own."""
    match term:
        case t.App(t.Var("length"), t.Var(name)) if name in scope and "length" not in scope:
            return name
    return None


def _at_hand(term: t.Term, scope: Mapping[str, Value]) -> Value | None:
    """The value of a variable, of its length, or of a constant."""
    if isinstance(term, t.Var):
        return scope.get(term.name)
    if name := _measured(term, scope):
        return operations.PURE["length"](scope[name])
    return v.constant(term.value) if isinstance(term, t.Lit) else None
