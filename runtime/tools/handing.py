"""An object that goes from one Python function to another, by way of its data.

A program holds only data, so the second function gets an object that is made anew. For most types it is equal to the
first. It need not be where a type has *fragile* parts: a validator that changes a value each time, or a field that is
left out of the data. Data does not say whether it has been validated, so:

- Where the data is known to come from a function, the object is `Remade`: no validator changes it again.
- Wherever else a later function may validate it, the first function's result is tried out. If it would come back as
  another object, the call fails, and no function gets the wrong one.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cached_property
from typing import Any, NamedTuple

from attrs import frozen

from calculus.data import Data
from calculus.syntax import signatures as s
from cek.values.decoding import Mismatch
from runtime.tools.parameters import name_of, read
from runtime.tools.python import Function, plain
from runtime.tools.python_types import PythonType, type_of

_ADVICE = (
    "An object is handed on as its JSON, and validated again. Let its validators leave a valid value alone, "
    "give each field a type and exclude none, or hand on a `dict`"
)
_ADDRESS = re.compile(r"<.* at 0x[0-9a-fA-F]+>+")


class Taker(NamedTuple):
    """A parameter to which a result may go."""

    function: str
    type: PythonType


class Takers:
    """Those of one function's results. They are looked for only when a result has fragile parts, and then once."""

    def __init__(self, find: Callable[[], Iterable[Taker]]) -> None:
        self._find = [find]  # in a list, where `versions` does not take it for a part of the function

    @cached_property
    def all(self) -> list[Taker]:
        return list(self._find[0]())

    def try_out(self, found: object) -> None:
        """`hand_on`, for an object in a result that has no hint."""
        if kind := _own_type(found):
            hand_on(kind, found, self)


NO_TAKERS = Takers(tuple)


def takers_in(*functions: Function) -> list[Taker]:
    hints = ((function, one.hint) for function in functions for one in read(function).parameters)
    return [Taker(name_of(function), hint.type) for function, hint in hints if hint.type]


@frozen
class Like:
    """A type that is the same as another, but for what a subclass changes."""

    type: PythonType

    @property
    def signature(self) -> s.Signature:
        return self.type.signature

    @property
    def has_rules(self) -> bool:
        return self.type.has_rules

    @property
    def fragile(self) -> frozenset[int]:
        return self.type.fragile

    def load(self, data: Data, null_is_default: bool = False) -> Any:
        return self.type.load(data, null_is_default)

    def as_it_stands(self, data: Data) -> Any:
        return self.type.as_it_stands(data)

    def validated(self, value: object) -> object:
        return self.type.validated(value)

    def written(self, value: object) -> Data:
        return self.type.written(value)


@frozen
class Remade(Like):
    """For data that was written from a valid object. Validators may do other work, so they run if they can."""

    def load(self, data: Data, null_is_default: bool = False) -> Any:
        with suppress(Exception):  # one that parses a text, say, may raise anything at what it has parsed already
            value = self.type.load(data)
            if _difference(self.written(value), data) is None:
                return value
        return self.as_it_stands(data)


@frozen
class HandedOn(Like):
    """The type of a function's results, where they may go to other functions."""

    takers: Takers = NO_TAKERS
    is_open: bool = False
    """Whether the function has no hint, and so may give objects of any class."""
    is_the_value: bool = False
    """Whether the run's value is surely one of them."""
    may_be_the_value: bool = True

    def written(self, value: object) -> Data:
        if self.is_open:
            return written_as_it_is(value, self.takers)
        hand_on(self.type, value, self.takers)
        return self.type.written(value)


def written_as_it_is(value: object, takers: Takers = NO_TAKERS) -> Data:
    """A result that has no hint. A model in it is written as if its class were the hint, and so with its aliases."""

    def of_an_object(found: object) -> Data:
        kind = _own_type(found)
        if kind is None:
            return None
        hand_on(kind, found, takers)
        try:
            return kind.written(found)
        except TypeError:  # it holds what JSON has no form for
            return None

    return plain(value, _as_text, of_an_object)


def _as_text(value: object) -> str:
    """Raises TypeError if the text would say no more than where the object lies in memory."""
    text = str(value)
    if _ADDRESS.fullmatch(text):
        name = type(value).__name__
        raise TypeError(f"a `{name}` is not data, and has no text of its own; return data, or give it a `__str__`")
    return text


def hand_on(kind: PythonType, value: object, takers: Takers) -> None:
    """Raises ValueError if one of the takers would get another object than this result."""
    if not kind.fragile:
        return
    for function, wanted in takers.all:
        if kind.fragile.isdisjoint(wanted.fragile):
            continue
        data = kind.written(value)
        try:
            arrived = (wanted if isinstance(wanted, Remade) else kind).load(data)
        except Mismatch:  # the later call fails, and says why
            continue
        except Exception as problem:
            raise ValueError(f"the object would not reach `{function}`: {problem!r}. {_ADVICE}") from problem
        if (place := _difference(value, arrived)) is not None:
            raise ValueError(f"the object would reach `{function}` with another value at ${place}. {_ADVICE}")


def _own_type(value: object) -> PythonType | None:
    """The class of an object, if pydantic's view of that may matter."""
    if hasattr(value, "__pydantic_core_schema__") or hasattr(value, "__post_init__"):
        with suppress(TypeError):
            return type_of(type(value))
    return None


def validated_once(kind: PythonType, data: Data) -> Any:
    """For data that may or may not have been validated. Raises Mismatch where that would make a difference."""
    value = kind.load(data)
    if (place := _difference(value, kind.load(kind.written(value)))) is not None:
        raise Mismatch(f"a validator changes ${place} each time, and a function may have applied it already")
    return value


def _difference(one: Any, other: Any) -> str | None:
    """The path to the first part of one value that another does not have."""
    parts: Iterable[tuple[str, object, object]]
    if names := _fields(other):
        parts = [(f".{name}", getattr(one, name, None), getattr(other, name, None)) for name in names]
    elif isinstance(one, Mapping) and isinstance(other, Mapping):
        parts = [(f".{key}", item, other.get(key)) for key, item in one.items()]
    elif isinstance(one, list | tuple) and isinstance(other, list | tuple) and len(one) == len(other):
        parts = [(f"[{index}]", item, other[index]) for index, item in enumerate(one)]
    else:
        has_no_equality = type(one) is type(other) and one.__eq__(other) is NotImplemented
        return None if has_no_equality or one == other or _is_its_json(other, one) else ""
    for step, part, counterpart in parts:
        if (rest := _difference(part, counterpart)) is not None:
            return step + rest
    return None


def _is_its_json(data: object, value: object) -> bool:
    """So it is where a field has the type `Any`."""
    return type(data) is not type(value) and isinstance(data, str | list | dict) and plain(value, str) == data


def _fields(value: Any) -> list[str]:
    if is_dataclass(value):
        return [field.name for field in fields(value)]
    return list(getattr(type(value), "__pydantic_fields__", ()))
