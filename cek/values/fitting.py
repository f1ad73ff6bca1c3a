"""Holding a value to a tool's signature.

Types see to the shape of a value, but `Int`, `"a" | "b"`, a range and `or` say more than types know. Only those parts
wait for an answer that has not arrived. They are tested with the language's own `==` and `<`, so that the explorer sees
each test and tries it both ways.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import TypeVar

from calculus import limits
from calculus.syntax import signatures as s
from calculus.syntax.datatypes import cases, is_number, plain, undescribed, written_out
from cek.values.data import to_data, to_json
from cek.values.decoding import Mismatch, decode, out_of_range, refuse_attachments, scalar
from cek.values.failures import fields
from cek.values.kinds import Scalar, Unknown, Value, Variant, kind_of, known, lazily, so_far
from cek.values.lists import List
from cek.values.operators import equal, less
from cek.values.primitives import floor, length
from cek.values.sizes import fit

T = TypeVar("T")


def hold(signature: s.Signature, value: Value) -> None:
    """Raises Mismatch unless the value fits, and Wait if that hangs on an answer."""
    if isinstance(value, Scalar) and isinstance(signature, s.Named):
        scalar(signature.name, value)
    else:
        _hold_whole(signature, value)


@limits.deep_if_need_be
def _hold_whole(signature: s.Signature, value: Value) -> None:
    fit(value, wait=False)
    _hold(signature, value)


@lru_cache(maxsize=1024)
def narrows(signature: s.Signature) -> bool:
    """Whether a value can have the type and yet not fit."""
    return any(part == s.INT or isinstance(part, s.OneOf | s.Ranged | s.AnyOf) for part, _ in written_out(signature))


def _hold(signature: s.Signature, value: Value) -> None:
    if isinstance(signature, s.Named) and isinstance(value, Scalar):
        scalar(signature.name, value)
        return
    signature, value = undescribed(signature), so_far(value)
    if isinstance(value, Unknown):
        if value.surely_fits(signature) or not narrows(signature):
            return
        if isinstance(signature, s.OneOf | s.Named):
            return _test_unknown(signature, value)
    match signature:
        case s.Ranged(item):
            _hold(item, value)
            _hold_to_range(signature, value)
        case s.RecordOf(typed):
            record = _of_kind(value, dict, "a record")
            if missing := [name for name, _ in typed if name not in record]:
                raise Mismatch(f"the field {to_json(missing[0])} is missing")
            _hold_each((name, item, record[name]) for name, item in typed)
        case s.ListOf(item):
            _hold_each((index, item, part) for index, part in enumerate(_of_kind(value, List, "a list")))
        case s.TupleOf(items) if items and isinstance(found := known(value), tuple) and len(found) == len(items):
            _hold_each(zip(range(len(items)), items, found, strict=True))
        case s.Instance():
            _hold_variant(signature, _of_kind(value, Variant, "a variant"))
        case _:
            decode(signature, to_data(value))


def _hold_each(parts: Iterable[tuple[int | str, s.Signature, Value]]) -> None:
    for key, signature, value in parts:
        try:
            _hold(signature, value)
        except Mismatch as inner:
            raise inner.under(key) from None


def _hold_variant(instance: s.Instance, variant: Variant) -> None:
    constructor = variant.constructor
    if constructor is s.MAP_OF and instance.datatype is s.MAP:
        _hold_each((key, instance.arguments[0], part) for key, part in fields(variant.held).items())
    elif constructor.datatype is not instance.datatype:
        raise Mismatch(
            f"expected a value of `{instance.datatype.name}`, but found one of `{constructor.datatype.name}`"
        )
    elif instance.datatype is not s.JSON and (holds := cases(instance)[constructor]):
        if constructor.bare:
            _hold(holds, variant.held)
        else:
            _hold_each([(constructor.name, holds, variant.held)])


def _hold_to_range(ranged: s.Ranged, value: Value) -> None:
    if plain(ranged) == s.TEXT:
        refuse_attachments(value)
    if isinstance(value, Variant):
        measure: Value = len(fields(value.held))
    else:
        measure = value if is_number(ranged.item) else lazily(length, value)
    below = ranged.low is not None and known(lazily(less, measure, ranged.low))
    if below or (ranged.high is not None and known(lazily(less, ranged.high, measure))):
        raise out_of_range(ranged, "another" if isinstance(measure, Unknown) else to_json(measure))


def _test_unknown(signature: s.OneOf | s.Named, value: Unknown) -> None:
    """Only the explorer gets past a test on an unknown, and it never learns the value itself."""
    allowed: Iterable[Value] = signature.options if isinstance(signature, s.OneOf) else [lazily(floor, value)]
    if not any(known(lazily(equal, value, one)) for one in allowed):
        raise Mismatch("expected one of its texts" if isinstance(signature, s.OneOf) else "expected a whole number")


def _of_kind(value: Value, kind: type[T], wanted: str) -> T:
    found = known(value)
    if not isinstance(found, kind):
        raise Mismatch(f"expected {wanted}, but found {kind_of(found)}")
    return found
