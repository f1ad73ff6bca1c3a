"""From values to plain JSON data and its text, and back with no type in hand. `decoding` goes back with one."""

import json
import sys
from collections.abc import Callable, Mapping
from functools import cache
from typing import assert_never

from calculus.data import Data, Tagged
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
from cek.values.structure import unwrapped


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
            if constructor.bare:
                return fitted_data(unwrapped(value, known))
            return {constructor.name: fitted_data(held)} if constructor.holds else constructor.name
        case Unknown():
            return fitted_data(known(value))
        case Cell() | Channel() | Agent() | Tool():
            return f"<{type(value).__name__.lower()} {value.name}>" if value.name else "<cell>"
        case Closure() | Primitive() | Composition() | Unfolding():
            return "<function>"
    assert_never(value)


def tagged(value: Value) -> object:
    """A value that is all data, in the form from which `calculus.data.literal` makes its term."""
    match value:
        case Variant(constructor, held):
            return Tagged(constructor.index, tagged(held), constructor)
        case dict():
            return {label: tagged(part) for label, part in value.items()}
        case tuple():
            return tuple([tagged(item) for item in value])
        case List():
            return [tagged(item) for item in value]
    return value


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
