"""The builtins on `Map` and `Json`. The rest of what takes those apart is in the prelude."""

import json
from typing import NoReturn

from calculus.attachments import bare
from calculus.syntax import signatures as s
from cek.values.data import to_data, to_json
from cek.values.decoding import decode
from cek.values.failures import Failure, expect, fields, items, stuck, text
from cek.values.kinds import Value, Variant, kind_of
from cek.values.lists import List


def _contents(subject: Value) -> dict[str, Value]:
    variant = expect(subject, Variant)
    if variant.constructor is not s.MAP_OF:
        raise stuck(f"expected a map, but found {kind_of(variant)}")
    return fields(variant.held)


def to_map(pairs: Value) -> Value:
    contents = {}
    for pair in items(pairs):
        match expect(pair, tuple):
            case key, value:
                contents[bare(text(key))] = value
            case _:
                raise stuck("expected pairs of a key and a value")
    return Variant(s.MAP_OF, contents)


def entries(subject: Value) -> Value:
    return List(list(_contents(subject).items()))


def lookup(key: Value, subject: Value) -> Value:
    contents, key = _contents(subject), bare(text(key))
    return Variant(s.SOME, contents[key]) if key in contents else Variant(s.NONE)


def json_of(value: Value) -> Value:
    return decode(s.ANY_JSON, to_data(value, files=[]))


def parse_json(spelling: Value) -> Value:
    try:
        return decode(s.ANY_JSON, json.loads(text(spelling), parse_constant=_refuse))
    except (ValueError, RecursionError) as problem:
        cause = (
            "it is nested too deeply" if isinstance(problem, RecursionError) else getattr(problem, "problem", problem)
        )
        raise Failure("invalid", f"{to_json(text(spelling)[:80])} is not JSON: {cause}") from None


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a number")
