"""Between values and plain JSON data."""

import json
import sys
from collections.abc import Callable, Mapping
from functools import cache
from math import isfinite
from typing import assert_never

from calculus import limits
from calculus.data import Data
from calculus.syntax import signatures as s
from calculus.syntax.datatypes import cases
from cek.values.kinds import (
    Agent,
    Cell,
    Channel,
    Closure,
    Composition,
    Primitive,
    Scalar,
    Tool,
    Unfolding,
    Unknown,
    Value,
    Variant,
    known,
)
from cek.values.lists import List
from cek.values.sizes import fit, fit_text


class Mismatch(ValueError):
    """Data does not have the type that was asked for."""

    def __init__(self, problem: str, path: str = "") -> None:
        self.problem, self.path = problem, path

    def __str__(self) -> str:
        return f"at ${self.path}: {self.problem}" if self.path else self.problem


def to_data(value: Value) -> Data:
    """What is not data is named in angle brackets. Fails if it would be too large."""
    if isinstance(value, Scalar):
        return value
    fit(value)
    return fitted_data(value)


def fitted_data(value: Value) -> Data:
    """As `to_data`, for a value that is known to `fit`."""
    if isinstance(value, Scalar):
        return value
    match value:
        case dict():
            return {label: fitted_data(part) for label, part in value.items()}
        case tuple() | List():
            return [fitted_data(item) for item in value]
        case Variant(constructor, held):
            return {constructor.name: fitted_data(held)} if constructor.holds else constructor.name
        case Unknown():
            return fitted_data(known(value))
        case Cell() | Channel() | Agent() | Tool():
            return f"<{type(value).__name__.lower()} {value.name}>" if value.name else "<cell>"
        case Closure() | Primitive() | Composition() | Unfolding():
            return "<function>"
    assert_never(value)


def from_data(data: Data) -> Value:
    """The value that some data spells, with no type to hold it to."""
    if isinstance(data, Scalar | Unknown):  # the explorer's data holds unknowns
        return data
    if isinstance(data, Mapping):
        return {label: from_data(part) for label, part in data.items()}
    items = [from_data(item) for item in data]
    return tuple(items) if isinstance(data, tuple) else List(items)


def to_json(data: object, ascii: bool = False, sort: bool = False) -> str:
    encode = _encoder(ascii, sort)
    try:
        return encode(data)
    except ValueError:  # lampi's integers may have more digits than Python writes unasked
        digits = sys.get_int_max_str_digits()
        sys.set_int_max_str_digits(0)
        try:
            return encode(data)
        finally:
            sys.set_int_max_str_digits(digits)


def canonical_json(data: object) -> str:
    """JSON in which the order of a record's fields leaves no trace."""
    return to_json(data, ascii=True, sort=True)


@cache
def _encoder(ascii: bool, sort: bool) -> Callable[[object], str]:
    return json.JSONEncoder(ensure_ascii=ascii, sort_keys=sort).encode


def show(value: Value) -> str:
    if type(value) is str:
        return value
    data = to_data(value)
    shown = data if isinstance(data, str) else to_json(data)
    fit_text(len(shown))
    return shown


def parameters(tool: Tool) -> s.RecordOf:
    """The arguments that a model sends to a tool, which are always a record."""
    if isinstance(tool.argument, s.RecordOf):
        return tool.argument
    return s.RecordOf(() if tool.argument == s.TupleOf(()) else (("input", tool.argument),))


def decode(signature: s.Signature, data: object) -> Value:
    """The value of the given type that some data stands for. Fields that the type does not name are dropped."""
    if isinstance(data, Unknown | Variant):  # as the explorer gives
        return data
    match signature:
        case s.Named(name):
            return _scalar(name, data)
        case s.OneOf(options):
            if isinstance(data, str) and data in options:
                return data
            raise _mismatch("one of " + ", ".join(map(to_json, options)), data)
        case s.TupleOf(()):
            if data is None:
                return None
            raise _mismatch("null", data)
        case s.TupleOf(items):
            if not isinstance(data, list | tuple) or len(data) != len(items):
                raise _mismatch(f"an array of {len(items)} items", data)
            return tuple([_inside(item, data[index], index) for index, item in enumerate(items)])
        case s.ListOf(item):
            if not isinstance(data, list | tuple):
                raise _mismatch("an array", data)
            if len(data) > limits.LIST_ITEMS:
                raise Mismatch(f"the array has more than {limits.LIST_ITEMS:,} items")
            return List([_inside(item, part, index) for index, part in enumerate(data)])
        case s.RecordOf(fields):
            if not isinstance(data, dict):
                raise _mismatch("an object", data)
            for name, _ in fields:
                if name not in data:
                    raise Mismatch(f"the field {to_json(name)} is missing")
            return {name: _inside(item, data[name], name) for name, item in fields}
        case s.Instance():
            return _variant(signature, data)
        case s.Variable() | s.ChanOf() | s.CellOf() | s.Arrow():
            raise Mismatch("only plain data can come from outside")
    assert_never(signature)


def _variant(instance: s.Instance, data: object) -> Variant:
    for constructor, holds in cases(instance).items():
        name = constructor.name
        if holds is None and data == name:
            return Variant(constructor)
        if holds and isinstance(data, dict) and data.keys() == {name}:
            return Variant(constructor, _inside(holds, data[name], name))
    forms = [f'{{"{one.name}": …}}' if one.holds else f'"{one.name}"' for one in instance.datatype.constructors]
    raise _mismatch("one of " + ", ".join(forms), data)


def _scalar(name: str, data: object) -> Value:
    if name == "Text":
        if isinstance(data, str):
            return data if type(data) is str else str.__str__(data)
        raise _mismatch("a string", data)
    if name == "Bool":
        if type(data) is bool:
            return data
        raise _mismatch("true or false", data)
    if isinstance(data, int) and type(data) is not bool:
        return int(data)
    if isinstance(data, float) and isfinite(data) and (name == "Number" or data.is_integer()):
        return float(data) if name == "Number" else int(data)
    raise _mismatch("a number" if name == "Number" else "a whole number", data)


def _inside(signature: s.Signature, data: object, key: int | str) -> Value:
    try:
        return decode(signature, data)
    except Mismatch as inner:
        raise Mismatch(inner.problem, (f"[{key}]" if isinstance(key, int) else f".{key}") + inner.path) from None


def _mismatch(wanted: str, data: object) -> Mismatch:
    kinds: dict[type, str] = {list: "an array", tuple: "an array", dict: "an object"}
    found = to_json(data) if isinstance(data, Scalar) else kinds.get(type(data), f"a {type(data).__name__}")
    return Mismatch(f"expected {wanted}, but found {found if len(found) <= 80 else found[:80] + '…'}")
