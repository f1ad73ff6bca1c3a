"""How a Python value becomes lampi's data, where no hint says what it is."""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from functools import partial
from math import isfinite
from typing import Any, NoReturn

from calculus.attachments import File, TextWithFiles
from calculus.data import Data

Function = Callable[..., Any]
Otherwise = Callable[[object], Data]
"""What to make of a value that JSON has no form for."""
OfAnObject = Callable[[object], Data]
"""It is shown each object of a class, and may give its data. With None, that is written as usual."""


def _refuse(value: object) -> NoReturn:
    if isinstance(value, float):
        raise TypeError(f"{value} is not a number that lampi has")
    raise TypeError(f"a `{type(value).__name__}` is not data; use texts, numbers, bools, lists, tuples and dicts")


def plain(value: object, otherwise: Otherwise = _refuse, of_an_object: OfAnObject | None = None) -> Data:
    """A Python value as lampi's data, sharing nothing that could change. Raises TypeError if it is none."""
    if type(value) is str or type(value) is int or type(value) is bool or value is None:
        return value
    if isinstance(value, File | TextWithFiles):
        return value
    if isinstance(value, Enum):
        return plain(value.value, otherwise)
    if isinstance(value, float):
        return float(value) if isfinite(value) else otherwise(value)
    if isinstance(value, str | int):
        return str.__str__(value) if isinstance(value, str) else int(value)
    if isinstance(value, list):
        return [plain(item, otherwise, of_an_object) for item in value]
    if isinstance(value, type):
        return otherwise(value)
    if hasattr(value, "_asdict"):
        return plain(value._asdict(), otherwise, of_an_object)
    if isinstance(value, tuple):
        return tuple([plain(item, otherwise, of_an_object) for item in value])
    if isinstance(value, Mapping):
        record = {_key(name, otherwise): plain(item, otherwise, of_an_object) for name, item in value.items()}
        if len(record) < len(value):
            raise TypeError("two keys of a dict are the same as texts")
        return record
    if isinstance(value, Sequence) and hasattr(value, "keys"):  # a row of SQLite's, whose columns may share a name
        row = dict(zip(value.keys(), value, strict=True))
        return plain(row if len(row) == len(value) else list(value), otherwise)
    if of_an_object and (data := of_an_object(value)) is not None:
        return data
    if hasattr(value, "model_dump"):
        return jsonable(partial(value.model_dump, mode="json"), otherwise)
    kind = type(value)
    attrs_fields = [attribute.name for attribute in getattr(kind, "__attrs_attrs__", ())]
    if names := getattr(kind, "__dataclass_fields__", attrs_fields):
        return {name: plain(getattr(value, name), otherwise, of_an_object) for name in names}
    from pydantic_core import to_jsonable_python

    return jsonable(partial(to_jsonable_python, value), otherwise)


def _key(name: object, otherwise: Otherwise) -> str:
    key = plain(name, otherwise)
    return str.__str__(key) if isinstance(key, str) else str(key)


def jsonable(write: Function, otherwise: Otherwise = _refuse) -> Data:
    """What one of pydantic's functions writes. A file has no JSON, so a text stands in for it meanwhile."""
    aside: dict[str, object] = {}

    def stand_in(unknown: object) -> str:
        text = f"\0{id(aside)} {len(aside)}"
        aside[text] = unknown
        return text

    def restored(data: object) -> object:
        if isinstance(data, str) and data in aside:
            return aside[data] if isinstance(aside[data], File) else otherwise(aside[data])
        if isinstance(data, dict):
            return {name: restored(item) for name, item in data.items()}
        return [restored(item) for item in data] if isinstance(data, list) else data

    try:
        written = write(fallback=stand_in)
    except ValueError as problem:  # as for bytes that are no text, or a value that holds itself
        raise TypeError(f"it cannot be written as JSON: {problem}") from problem
    return plain(restored(written) if aside else written, otherwise)
