"""Answers that stay unknown. The same computation on the same unknowns gives the same symbol, so tests agree."""

import operator
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, cast

from calculus.attachments import File, TextWithFiles, bare, files_in
from calculus.data import Data
from calculus.syntax import signatures as s
from calculus.syntax.datatypes import is_number, plain, undescribed
from cek.values import operators, primitives
from cek.values.data import fitted_data, show, to_json
from cek.values.decoding import has_files
from cek.values.kinds import PENDING, Unknown, Value, Wait, so_far
from cek.values.lists import List
from cek.values.sizes import fit
from cek.values.structure import comparable, is_compound, parts, rebuild
from cek.values.trail import Trail

TEXT_TESTS = (primitives.contains, primitives.starts_with, primitives.ends_with, primitives.signals)
FREE_TEXT = s.Described(s.Ranged(s.TEXT, 1, None), "not blank")
"""The type of a leaf that has more than white space, as a model's free text has."""
_ADDENDS = 32
_KEEP_FILLED = (primitives.trim, primitives.lower, primitives.upper, show, operators.concatenate)
_KEEP_WHOLE = (operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod)
_GIVE_WHOLE = (primitives.length, primitives.floor, primitives.hash_of)
TESTS = (operators.equal, operators.less, has_files, *TEXT_TESTS)


class Symbol(Unknown):
    """A leaf has a `signature` and stands for part of an answer. Any other stands for `function(*arguments)`."""

    __slots__ = ("arguments", "function", "label", "signature", "table")
    arrives = False

    def __init__(self, trail: Trail, table: dict[Hashable, "Symbol"], label: str = "") -> None:
        super().__init__(trail)
        self.table = table
        self.label = label
        self.signature: s.Signature | None = None
        self.function: Callable[..., Value] | None = None
        self.arguments: tuple[Any, ...] = ()
        """Values, and for arithmetic the Python function that does it."""

    def surely_fits(self, signature: s.Signature) -> bool:
        return self.signature == signature or (signature == s.INT and is_whole(self))

    def derive(self, function: Callable[..., Value], arguments: tuple[Any, ...]) -> Value:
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


def is_whole(value: Value) -> bool:
    """Whether a number is whole whatever the answers are."""
    todo, seen = [value], set()
    while todo:
        value = so_far(todo.pop())
        if not isinstance(value, Symbol):
            if type(value) is not int:
                return False
        elif value.function is operators.calculate and value.arguments[0] in _KEEP_WHOLE:
            todo += () if value in seen else value.arguments[1:]
            seen.add(value)
        elif not (value.function in _GIVE_WHOLE or _has_type(value, s.INT)):
            return False
    return True


def is_filled(value: Value) -> bool:
    """Whether it is a text that is not blank, whatever the answers are."""
    todo, seen = [value], set()
    while todo:
        value = so_far(todo.pop())
        if isinstance(value, Symbol) and value not in seen:
            if value.signature == FREE_TEXT:
                return True
            seen.add(value)
            todo += value.arguments if value.function in _KEEP_FILLED else ()
        elif isinstance(value, str) and value.strip():
            return True
    return False


def may_have_files(value: Value) -> bool:
    """Whether a text is made from a file, or from an unknown that a tool or the input could have attached one to."""

    def may_bring_one(part: Value) -> bool:
        if not isinstance(part, Symbol):
            return isinstance(part, File | TextWithFiles)
        if part.signature is None:
            return False
        signature, base = undescribed(part.signature), plain(part.signature)
        is_ranged_text = isinstance(signature, s.Ranged) and base == s.TEXT
        return not (is_ranged_text or isinstance(base, s.OneOf) or is_number(base))

    return any(map(may_bring_one, ingredients(value)))


def _has_type(symbol: Symbol, *types: s.Signature) -> bool:
    return symbol.signature is not None and plain(symbol.signature) in types


def _orderless(function: Callable[..., Value], arguments: tuple[Any, ...]) -> Hashable:
    """One key for every order of some operands, where their order cannot show in the result. Otherwise None."""
    if function is operators.equal:
        operands = list(arguments)
    elif function is primitives.sort and type(arguments[0]) is List and all(map(_exact, ingredients(arguments[0]))):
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
        elif type(one) is int or (isinstance(one, Symbol) and _has_type(one, s.INT)):
            found.append(one)
        else:
            return None
    return None if todo else found


def _exact(part: Value) -> bool:
    """`1` and `1.0` are equal but are written differently, so a sort would show which came first."""
    if not isinstance(part, Symbol):
        return type(part) is not float
    return _has_type(part, s.TEXT, s.INT) or part.function is operators.concatenate


def key(value: Value) -> Hashable:
    """Equal for values that no program can tell apart, as far as is known.

    That is finer than `==`. `show` tells `1` from `1.0`, and one order of fields from another.
    """
    value = so_far(value)
    if isinstance(value, dict):
        return tuple(value), *map(key, value.values())
    if is_compound(value):
        shape, inside = comparable(value)
        return shape, *map(key, inside)
    if isinstance(value, TextWithFiles):
        return TextWithFiles, bare(value), *value.files
    return ("written", repr(value)) if isinstance(value, bool | float) else cast(Hashable, value)


def replaced(value: Value, replace: Callable[[Symbol], Value]) -> Value:
    """A copy of a value in which each symbol is replaced."""
    if isinstance(value, Symbol):
        return replace(value)
    if is_compound(value):
        return rebuild(value, [replaced(part, replace) for part in parts(value)])
    return value


def simplify(value: Value) -> Value:
    """A value with all that has been learnt since it was made filled in."""
    done: dict[Symbol, Value] = {}

    def visit(symbol: Symbol) -> Value:
        if symbol not in done:
            done[symbol] = symbol
            if symbol.value is not PENDING:
                done[symbol] = replaced(symbol.value, visit)
            elif symbol.function:
                arguments = tuple([replaced(argument, visit) for argument in symbol.arguments])
                try:
                    done[symbol] = replaced(symbol.function(*arguments), visit)
                except Wait as wait:
                    done[symbol] = wait.unknown.derive(symbol.function, arguments)
        return done[symbol]

    return replaced(value, visit)


def evaluate(value: Value, model: Mapping[Symbol, Value]) -> Value:
    """A value under a choice for its leaves, which may hold further leaves. Raises Wait if it needs another."""
    done: dict[Symbol, Value] = {}

    def visit(symbol: Symbol) -> Value:
        if symbol not in done:
            if symbol in model:
                done[symbol] = replaced(model[symbol], visit)
            elif symbol.function:
                done[symbol] = symbol.function(*[replaced(argument, visit) for argument in symbol.arguments])
            else:
                done[symbol] = symbol
        return done[symbol]

    return replaced(value, visit)


def ingredients(value: Value) -> Iterator[Value]:
    """The symbols and constants that a value is made from."""
    seen, todo = set(), [value]
    while todo:
        value = todo.pop()
        if isinstance(value, Symbol):
            if value not in seen:
                seen.add(value)
                todo += value.arguments
                yield value
        elif is_compound(value):
            todo += parts(value)
        else:
            yield value


def describe(value: Value) -> Data:
    """A value as data, with a phrase in angle brackets for each symbol."""
    return fitted_data(replaced(value, _phrase))


def _phrase(symbol: Symbol) -> str:
    if symbol.signature:
        return f"<{symbol.label}>"
    leaves = [part.label for part in ingredients(symbol) if isinstance(part, Symbol) and part.signature]
    return f"<made from {', '.join(leaves[::-1][:3])}>"


def outline(value: Value) -> Hashable:
    """The key of what a run shows of a simplified value."""
    if is_compound(value):
        shape, inside = comparable(value)
        return shape, *[outline(part) for part in inside]
    if isinstance(value, Symbol):
        return value
    return to_json(data := fitted_data(value)), *files_in(data)
