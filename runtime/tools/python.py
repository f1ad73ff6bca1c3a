"""Fitting a Python function to a tool: how it takes lampi's data, and how its result becomes data."""

from collections.abc import Callable, Mapping
from enum import Enum
from math import isfinite
from typing import TYPE_CHECKING, Any

from calculus.attachments import File, TextWithFiles
from calculus.data import Data
from runtime.tools.target import Shape

if TYPE_CHECKING:
    from inspect import Signature

Function = Callable[..., Any]
KEY = "idempotency_key"
"""A function with this parameter gets a text that is the same whenever the same call is tried again."""


def adapt(function: Function, shape: Shape) -> tuple[Function, bool]:
    """A function of one argument, and whether it also wants the key. Raises TypeError if the two cannot fit.

    A record is spread over keyword parameters and a tuple over positional ones, where that fits.
    """
    from inspect import signature

    try:
        parameters = signature(function)
    except ValueError:  # some builtins do not say
        return _spread(function, shape if isinstance(shape, int) else None), False
    key_is_a_field = isinstance(shape, list) and KEY in shape
    wants_key = KEY in parameters.parameters and not key_is_a_field
    for way in (shape, None):
        if _fits(parameters, way, [KEY] if wants_key else []):
            return _spread(function, way), wants_key
    raise TypeError(f"the function takes {parameters}, and the tool's signature gives it {_in_words(shape)}")


def _fits(parameters: "Signature", way: Shape, keywords: list[str]) -> bool:
    try:
        if isinstance(way, list):
            parameters.bind(**dict.fromkeys(way + keywords))
        else:
            parameters.bind(*range(1 if way is None else way), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True


def _in_words(shape: Shape) -> str:
    if shape is None:
        return "one argument"
    return f"{shape} arguments" if isinstance(shape, int) else ", ".join(shape)


def _spread(function: Function, way: Shape) -> Function:
    if way is None:
        return function
    if isinstance(way, list):
        return lambda argument, **key: function(**argument, **key)
    return lambda argument, **key: function(*argument or (), **key)


def plain(value: object) -> Data:
    """A Python value as lampi's data, sharing nothing that could change. Raises TypeError if it is none."""
    if type(value) is str or type(value) is int or type(value) is bool or value is None:
        return value
    if isinstance(value, File | TextWithFiles):
        return value
    if isinstance(value, Enum):
        return plain(value.value)
    if isinstance(value, float):
        if not isfinite(value):
            raise TypeError(f"{value} is not a number that lampi has")
        return float(value)
    if isinstance(value, str | int):
        return str.__str__(value) if isinstance(value, str) else int(value)
    if isinstance(value, list):
        return [plain(item) for item in value]
    if hasattr(value, "_asdict"):
        return plain(value._asdict())
    if isinstance(value, tuple):
        return tuple([plain(item) for item in value])
    if isinstance(value, Mapping):
        if not all(isinstance(name, str) for name in value):
            raise TypeError("the keys of a record must be texts")
        return {str.__str__(name): plain(item) for name, item in value.items()}
    if hasattr(value, "model_dump"):
        return plain(value.model_dump(mode="json"))
    kind = type(value)
    attrs_fields = [attribute.name for attribute in getattr(kind, "__attrs_attrs__", ())]
    if names := getattr(kind, "__dataclass_fields__", attrs_fields):
        return {name: plain(getattr(value, name)) for name in names}
    raise TypeError(f"a `{kind.__name__}` is not data; use texts, numbers, bools, lists, tuples and dicts")
