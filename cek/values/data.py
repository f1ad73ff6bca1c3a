"""From values to plain JSON data and its text, and back with no type in hand. `decoding` goes back with one."""

import json
import sys
from collections.abc import Callable, Mapping
from functools import cache
from typing import assert_never, cast

from calculus.attachments import File, attach, bare, files_in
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
    so_far,
)
from cek.values.lists import List
from cek.values.sizes import fit, fit_text
from cek.values.structure import unwrapped

PLAIN = frozenset({str, int, float, bool, type(None)})


def to_data(value: Value, files: list[File] | None = None) -> Data:
    """What is not data is named in angle brackets. Fails if it would be too large.

    Given `files`, it adds all that it meets to them. Otherwise a text loses its attachments.
    """
    if type(value) in PLAIN:
        return value  # type: ignore[return-value]
    fit(value)
    return fitted_data(value, files)


def fitted_data(value: Value, files: list[File] | None = None) -> Data:
    """As `to_data`, for a value that is known to `fit`."""
    if type(value) in PLAIN:
        return value  # type: ignore[return-value]
    match value:
        case dict():
            return {label: fitted_data(part, files) for label, part in value.items()}
        case List() if PLAIN.issuperset(map(type, value)):
            return cast(Data, value.unpack())
        case tuple() | List():
            return [fitted_data(item, files) for item in value]
        case Variant(constructor, held):
            if constructor.bare:
                return fitted_data(unwrapped(value, known), files)
            return {constructor.name: fitted_data(held, files)} if constructor.holds else constructor.name
        case Unknown():
            return fitted_data(known(value), files)
        case str() | int() | float() | File() | None:
            if files is None:
                return bare(value) if isinstance(value, str) else value
            files += files_in(value)
            return value
        case Channel():  # no program can tell what its names are, so they can be renamed
            return "<channel>"
        case Cell() | Agent() | Tool():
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
    """A file is only named."""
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
    return json.JSONEncoder(ensure_ascii=ascii, sort_keys=sort, default=_name).encode


def _name(file: object) -> str:
    if not isinstance(file, File):
        raise TypeError(f"a `{type(file).__name__}` is not data")
    return str(file)


def show(value: Value) -> str:
    """The files in the value are attached."""
    if type(arrived := so_far(value)) is str:
        return arrived
    files: list[File] = []
    data = to_data(value, files)
    shown = str(data) if isinstance(data, str | File) else to_json(data)
    fit_text(len(shown))
    return attach(shown, files) if files else shown
