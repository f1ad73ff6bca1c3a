"""What a Python type hint means to lampi: a type, and the way between its values and data.

pydantic knows that. It takes a while to import, so it is asked only about what is not JSON already.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from types import NoneType, UnionType
from typing import Any, Literal, Protocol, Union, get_args, get_origin

from attrs import frozen

from calculus.attachments import File
from calculus.data import Data
from calculus.syntax import signatures as s
from cek.values.decoding import decode
from runtime.tools.python import plain

_SCALARS: dict[object, s.Signature] = {
    str: s.TEXT,
    int: s.INT,
    float: s.NUMBER,
    bool: s.BOOL,
    None: s.TupleOf(()),
    NoneType: s.TupleOf(()),
    File: s.FILE,
}
_AS_IN_JSON = (str, int, bool, None, NoneType, Any, object, list, dict, File)


class PythonType(Protocol):
    @property
    def signature(self) -> s.Signature:
        """It allows every value of the hint. Raises TypeError if the hint does not stand for data."""

    @property
    def has_rules(self) -> bool:
        """Whether `load` may refuse or change data that fits the signature."""

    @property
    def fragile(self) -> frozenset[int]:
        """The ids of the user's validators and classes by which `load` may not undo `written`."""

    def load(self, data: Data, null_is_default: bool = False) -> Any:
        """Raises Mismatch for a broken rule.

        A `null` in a field that has a default stands for that default if the field cannot be None, or if asked.
        """

    def as_it_stands(self, data: Data) -> Any:
        """`load`, without the user's validators."""

    def validated(self, value: object) -> object:
        """A function's result, as a value of the hint. Raises Mismatch for a broken rule."""

    def written(self, value: object) -> Data:
        """The data, of the signature, that `load` would read as this value."""


def type_of(hint: object) -> PythonType:
    """It may run the user's code, so it must not be called under `limits.deep`."""
    if hint is float or _is_json(hint):
        return _Json(hint)
    return _read(hint)


def checked(kind: PythonType, data: Data) -> Any:
    """`load`, for data that no signature was held against."""
    if isinstance(kind, AsData):
        decode(kind.signature, data)
    return kind.load(data)


def keeps_data(kind: PythonType) -> bool:
    """Whether `load` gives back whatever it is given."""
    return isinstance(kind, _Json) and kind.hint is not float


def _is_json(hint: object) -> bool:
    """Whether its values are the very ones that JSON is read as. A `float` is not, since `1` is read as an `int`."""
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Literal:
        return all(type(part) is str for part in parts)
    if origin in (dict, Mapping) and parts[:1] not in ((), (str,)):
        return False
    if origin in (list, Sequence, dict, Mapping, Union, UnionType):
        return all(map(_is_json, parts))
    return any(hint is one for one in _AS_IN_JSON)


class AsData:
    """A type whose values are the data itself."""

    has_rules = False
    fragile = frozenset[int]()

    def load(self, data: Data, null_is_default: bool = False) -> Any:
        return data

    def as_it_stands(self, data: Data) -> Any:
        return self.load(data)

    def validated(self, value: object) -> object:
        return value

    def written(self, value: object) -> Data:
        return plain(value)


@frozen
class _Json(AsData):
    hint: Any

    @cached_property
    def signature(self) -> s.Signature:
        return _SCALARS.get(self.hint) or _read(self.hint).signature

    def load(self, data: Data, null_is_default: bool = False) -> Any:
        return float(data) if self.hint is float and type(data) is int else data


def _read(hint: object) -> PythonType:
    try:
        hash(hint)
    except TypeError:
        return _through_pydantic.__wrapped__(hint, "")
    return _through_pydantic(hint, repr(hint))


@lru_cache(maxsize=1024)
def _through_pydantic(hint: object, spelling: str) -> PythonType:
    """The spelling sets `A | B` apart from `B | A`, which Python takes to be equal."""
    from runtime.tools.pydantic_types import PydanticType

    return PydanticType(hint)
