"""Answers that stay unknown. The same computation on the same unknowns gives the same symbol, so tests agree."""

import operator
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

from calculus.syntax import signatures as s
from cek.requests import Agent, Data, Tool
from cek.values import operators, primitives
from cek.values.data import to_json
from cek.values.kinds import PENDING, Cell, Channel, Unknown, Value, Wait
from cek.values.lists import List
from cek.values.sizes import fit
from cek.values.trail import Trail

TEXT_TESTS = (primitives.contains, primitives.starts_with, primitives.ends_with, primitives.signals)
_ADDENDS = 32
TESTS = (operators.equal, operators.less, *TEXT_TESTS)


class Symbol(Unknown):
    """A leaf has a `signature` and stands for part of an answer. Any other stands for `function(*arguments)`."""

    __slots__ = ("arguments", "function", "label", "signature", "table")

    def __init__(self, trail: Trail, table: dict[Hashable, "Symbol"], label: str = "") -> None:
        super().__init__(trail)
        self.table = table
        self.label = label
        self.signature: s.Signature | None = None
        self.function: Callable[..., Value] | None = None
        self.arguments: tuple[Value, ...] = ()

    def derive(self, function: Callable[..., Value], arguments: tuple[Value, ...]) -> Value:
        fit(arguments, wait=False)
        keys = tuple([key(argument) for argument in arguments])
        if function is operators.equal and keys[0] == keys[1]:
            return True
        name = function, _orderless(function, arguments) or keys
        if name not in self.table:
            symbol = self.table[name] = Symbol(self.trail, self.table)
            symbol.function, symbol.arguments = function, arguments
        found = self.table[name]
        return found if found.value is PENDING else found.value


def _orderless(function: Callable[..., Value], arguments: tuple[Value, ...]) -> Hashable:
    """One key for every order of some operands, where their order cannot show in the result. Otherwise None."""
    if function is operators.equal:
        operands = list(arguments)
    elif function is primitives.sort and type(arguments[0]) is List and all(map(_exact, parts(arguments[0]))):
        operands = list(arguments[0])
    elif function is operators.calculate and arguments[0] is operator.add:
        operands = _addends(arguments[1:]) or list(arguments[1:])
    else:
        return None
    return frozenset(Counter(map(key, operands)).items())


def _addends(operands: tuple[Value, ...]) -> list[Value] | None:
    """The terms of a short sum of whole numbers. Inexact numbers round, so their grouping matters."""
    todo = list(operands)
    found: list[Value] = []
    while todo and len(todo) + len(found) <= _ADDENDS:
        one = todo.pop()
        if isinstance(one, Symbol) and one.function is operators.calculate and one.arguments[0] is operator.add:
            todo += one.arguments[1:]
        elif type(one) is int or (isinstance(one, Symbol) and one.signature == s.INT):
            found.append(one)
        else:
            return None
    return None if todo else found


def _exact(part: Value) -> bool:
    """`1` and `1.0` are equal but are written differently, so a sort would show which came first."""
    if not isinstance(part, Symbol):
        return type(part) is not float
    return part.signature in (s.TEXT, s.INT) or part.function is operators.concatenate


def key(value: Value) -> Hashable:
    """Equal for values that are the same as far as is known."""
    while isinstance(value, Unknown) and value.value is not PENDING:
        value = value.value
    kind = type(value)
    if kind is tuple or kind is List:
        return kind, *[key(item) for item in value]
    if kind is dict:
        return frozenset([(name, key(item)) for name, item in value.items()])
    found: Hashable = ("bool", value) if kind is bool else value
    return found


def rebuild(value: Value, symbol: Callable[[Symbol], Value]) -> Value:
    """A copy of a value in which each symbol is replaced."""
    kind = type(value)
    if isinstance(value, Symbol):
        return symbol(value)
    if kind is tuple or kind is list or kind is List:
        return kind([rebuild(item, symbol) for item in value])
    return {name: rebuild(item, symbol) for name, item in value.items()} if kind is dict else value


def simplify(value: Value) -> Value:
    """A value with all that has been learnt since it was made filled in."""
    done: dict[Symbol, Value] = {}

    def visit(symbol: Symbol) -> Value:
        if symbol not in done:
            done[symbol] = symbol
            if symbol.value is not PENDING:
                done[symbol] = rebuild(symbol.value, visit)
            elif symbol.function:
                arguments = rebuild(symbol.arguments, visit)
                try:
                    done[symbol] = rebuild(symbol.function(*arguments), visit)
                except Wait as wait:
                    done[symbol] = wait.unknown.derive(symbol.function, arguments)
        return done[symbol]

    return rebuild(value, visit)


def evaluate(value: Value, model: Mapping[Symbol, Value]) -> Value:
    """A value under a choice for every leaf."""
    done = dict(model)

    def visit(symbol: Symbol) -> Value:
        if symbol not in done:
            assert symbol.function
            done[symbol] = symbol.function(*rebuild(symbol.arguments, visit))
        return done[symbol]

    return rebuild(value, visit)


def parts(value: Value) -> Iterator[Value]:
    """The symbols and constants that a value is made from."""
    seen, todo = set(), [value]
    while todo:
        value = todo.pop()
        if isinstance(value, Symbol):
            if value not in seen:
                seen.add(value)
                todo += value.arguments
                yield value
        elif isinstance(value, tuple | list | List | dict):
            todo += value.values() if isinstance(value, dict) else value
        else:
            yield value


def describe(value: Value) -> Data:
    """A value as data, with a phrase in angle brackets for each symbol."""
    if isinstance(value, Symbol):
        leaves = [part.label for part in parts(value) if isinstance(part, Symbol) and part.signature]
        return f"<{value.label}>" if value.signature else f"<made from {', '.join(leaves[::-1][:3])}>"
    if isinstance(value, tuple | List):
        return [describe(item) for item in value]
    if isinstance(value, dict):
        return {name: describe(item) for name, item in value.items()}
    if isinstance(value, Cell | Channel | Agent | Tool):
        return f"<{type(value).__name__.lower()} {value.name}>" if value.name else "<cell>"
    return value if isinstance(value, str | int | float | None) else "<function>"


def outline(value: Any) -> Hashable:
    """The key of what a run shows of a simplified value."""
    if isinstance(value, tuple | List):
        return tuple([outline(item) for item in value])
    if isinstance(value, dict):
        return frozenset([(name, outline(item)) for name, item in value.items()])
    return value if isinstance(value, Symbol) else to_json(describe(value))
