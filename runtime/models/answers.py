"""Typed answers: the JSON schema that asks for one, and the reading of a reply."""

import json
import re
from collections.abc import Iterator
from typing import NoReturn, assert_never

from calculus.data import Data
from calculus.syntax import signatures as s
from cek.values.data import Mismatch, decode
from runtime.models.calls import Schema

_WRAPPER = "answer"
_TYPES = {"Text": "string", "Number": "number", "Int": "integer", "Bool": "boolean"}
_MARKUP = " \t\r\n*_`'\"“”‘’.。!"
_OPENING = re.compile(r'\{\s*(?:["\'}]|\w+\s*:)|\[')
_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}]', re.DOTALL)
_FENCE = re.compile(r"```\w*\n(.*)```", re.DOTALL)


class Unreadable(Exception):
    """A reply is not an answer of the type that was asked for."""


def schema(signature: s.Signature) -> dict[str, Data]:
    """Only what both providers can enforce. The rest is said in words, and checked by `read`."""
    match signature:
        case s.Named(name) if name in _TYPES:
            return {"type": _TYPES[name]}
        case s.OneOf(options):
            return {"type": "string", "enum": list(options)}
        case s.TupleOf(()):
            return {"type": "null"}
        case s.TupleOf(items):
            parts = [schema(item) for item in items]
            order = f"exactly {len(parts)} items, in this order: {json.dumps(parts, ensure_ascii=False)}"
            kinds = [part for index, part in enumerate(parts) if part not in parts[:index]]
            return {"type": "array", "items": kinds[0] if len(kinds) == 1 else {"anyOf": kinds}, "description": order}
        case s.ListOf(item):
            return {"type": "array", "items": schema(item)}
        case s.RecordOf(fields, is_open):
            properties = {name: schema(field) for name, field in fields}
            return {
                "type": "object",
                "properties": properties,
                "required": list(properties),
                "additionalProperties": is_open,
            }
        case s.Named() | s.Variable() | s.ChanOf() | s.CellOf() | s.Arrow():
            return {}
    assert_never(signature)


def answer_schema(signature: s.Signature) -> dict[str, Data]:
    """Providers want an object at the top, so any other answer goes in a field."""
    return schema(signature if isinstance(signature, s.RecordOf) else s.RecordOf(((_WRAPPER, signature),)))


def is_closed(part: Schema) -> bool:
    """Whether a schema leaves nothing open, as structured output demands."""
    inner = [
        *part.get("properties", {}).values(),
        *part.get("anyOf", ()),
        *([part["items"]] if "items" in part else ()),
    ]
    return bool(part) and not part.get("additionalProperties") and all(map(is_closed, inner))


def read(signature: s.Signature, text: str) -> Data:
    """The one value that a reply holds: bare, in a fence, or among prose. Nothing is guessed or dropped."""
    values: list[Data] = []
    for found in _candidates(signature, text.strip()):
        if not isinstance(signature, s.RecordOf) and isinstance(found, dict) and found.keys() == {_WRAPPER}:
            found = found[_WRAPPER]
        if isinstance(signature, s.OneOf) and isinstance(found, str):
            found = _option(signature.options, found)
        if values and found != values[0]:
            raise Unreadable("it holds more than one JSON value")
        values.append(found)
    if not values:
        raise Unreadable("it holds no JSON value of that shape")
    try:
        decode(signature, values[0])
    except Mismatch as mismatch:
        raise Unreadable(str(mismatch)) from None
    return values[0]


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a number")


_DECODER = json.JSONDecoder(parse_constant=_refuse, strict=False)


def _candidates(signature: s.Signature, text: str) -> list[Data]:
    if fenced := _FENCE.fullmatch(text):
        text = fenced[1].strip()
    if isinstance(signature, s.OneOf) and text in signature.options:
        return [text]
    for whole in (text, text.lstrip(_MARKUP.replace(".", "")).rstrip(_MARKUP).lower()):
        try:
            value = _DECODER.decode(whole)
        except (ValueError, RecursionError):
            continue
        if whole is text or not isinstance(value, str | list | dict):
            return [value]
    shapes = (dict, list) if isinstance(signature, s.ListOf | s.TupleOf | s.Variable) else (dict,)
    found: list[Data] = [value for value in _bracketed(text, list in shapes) if isinstance(value, shapes)]
    if not found and isinstance(signature, s.OneOf):
        return [text]
    return found


def _bracketed(text: str, lists_count: bool) -> Iterator[Data]:
    """The outermost JSON objects and arrays. One that is broken is an error, so that no part of it is taken."""
    position = 0
    while opening := _OPENING.search(text, position):
        start = opening.start()
        position = _closing(text, start)
        piece = text[start:position]
        try:
            yield _DECODER.decode(piece)
        except (ValueError, RecursionError) as problem:
            if piece[0] == "{" or "{" in piece or (lists_count and re.search(r'[\[",]', piece[1:])):
                raise Unreadable(f"its JSON is broken: {getattr(problem, 'msg', problem)}") from None


def _closing(text: str, start: int) -> int:
    depth = 0
    for token in _BRACKET.finditer(text, start):
        depth += (token[0] in "[{") - (token[0] in "]}")
        if depth == 0:
            return token.end()
    return len(text)


def _option(options: tuple[str, ...], said: str) -> str:
    """The option that a text names once its markup and case are set aside, if it names just one."""
    if said in options:
        return said
    for tidy in (str.strip, lambda text: text.strip(_MARKUP), lambda text: text.strip(_MARKUP).casefold()):
        matches = [option for option in options if tidy(option) == tidy(said) != ""]
        if len(matches) == 1:
            return matches[0]
    return said
