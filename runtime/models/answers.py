"""The reading of a reply as a typed answer."""

import json
import re
from collections.abc import Iterator
from typing import NoReturn

from calculus.data import Data
from calculus.syntax import signatures as s
from calculus.syntax.datatypes import inside, is_optional, plain
from cek.values.decoding import Mismatch, decode
from runtime.models.schemas import WRAPPER, is_wrapped

_MARKUP = " \t\r\n*_`'\"“”‘’.。!"
_OPENING = re.compile(r'\{\s*(?:["\'}]|\w+\s*:)|\[')
_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}]', re.DOTALL)
_FENCE = re.compile(r"```\w*[ \r]*\n(.*)```", re.DOTALL)
_ESCAPE = re.compile(r"\\([!-/:-@\[-`{-~])")  # Markdown's
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"', re.DOTALL)
_ESCAPED_NAME = re.compile(r'"(?:[\w -]|\\[_-])++"')
_LEAD_IN = re.compile(r"(?:[:=：]|\b(?:is|are))\Z")
_CITING = re.compile(r"\b(?:sources?|ref(?:erence)?s?|citations?|notes?|see)\W*(?:is|are)?\Z", re.IGNORECASE)
_AROUND = 80  # characters of prose that are read on each side of an array


class Unreadable(Exception):
    """A reply is not an answer of the type that was asked for."""


def read(signature: s.Signature, text: str) -> Data:
    """The one value that a reply holds: bare, in a fence, or among prose. Nothing is guessed or dropped."""
    values: list[Data] = []
    core = _core(signature)
    for found in _candidates(core, text.strip()):
        if is_wrapped(signature) and isinstance(found, dict) and found.keys() == {WRAPPER}:
            found = found[WRAPPER]
        elif core == s.TEXT and not isinstance(found, str | dict | None):  # such as 42, as a text
            found = text.strip()
        if isinstance(found, str):
            found = _option(_words(core), found)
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


def _core(signature: s.Signature) -> s.Signature:
    """What says how a reply looks, under any description, range or `?`."""
    signature = plain(signature)
    return _core(inside(signature)[0]) if is_optional(signature) else signature


def _words(core: s.Signature) -> tuple[str, ...]:
    """The answers that are a word alone."""
    if isinstance(core, s.Instance):
        return tuple(one.name for one in core.datatype.constructors if not (one.holds or one.bare))
    return core.options if isinstance(core, s.OneOf) else ()


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a number")


def _record(fields: list[tuple[str, Data]]) -> dict[str, Data]:
    record = dict(fields)
    for name, value in fields if len(record) < len(fields) else ():
        if value != record[name]:
            raise Unreadable(f'it gives the field "{name}" two values')
    return record


_DECODER = json.JSONDecoder(parse_constant=_refuse, object_pairs_hook=_record, strict=False)


def _candidates(signature: s.Signature, text: str) -> list[Data]:
    if fenced := _FENCE.fullmatch(text):
        text = fenced[1].strip()
    if text in _words(signature):
        return [text]
    if "\\_" in text or "\\-" in text:
        text = _STRING.sub(_unescaped_name, text)
    for whole in (text, text.lstrip(_MARKUP.replace(".", "")).rstrip(_MARKUP).lower()):
        try:
            value = _DECODER.decode(whole)
        except (ValueError, RecursionError):
            continue
        if whole is text or not isinstance(value, str | list | dict):
            return [value]
    may_be_array = isinstance(signature, s.ListOf | s.TupleOf | s.Variable | s.AnyOf) or signature == s.ANY_JSON
    shapes = (dict, list) if may_be_array else (dict,)
    found: list[Data] = [value for value in _bracketed(text, list in shapes) if isinstance(value, shapes)]
    if not found and (_words(signature) or signature == s.TEXT):
        return [text]
    return found


def _unescaped_name(string: re.Match[str]) -> str:
    """JSON has no escape `\\_`, so nothing that was valid changes its meaning."""
    return string[0].replace("\\", "") if _ESCAPED_NAME.fullmatch(string[0]) else string[0]


def _bracketed(text: str, lists_count: bool) -> Iterator[Data]:
    """The outermost JSON objects and arrays. One that is broken is an error, so that no part of it is taken."""
    position = 0
    while opening := _OPENING.search(text, position):
        start = opening.start()
        position = _closing(text, start)
        piece = text[start:position]
        try:
            value = _DECODER.decode(piece)
        except (ValueError, RecursionError) as problem:
            if piece[0] == "{" or "{" in piece or (lists_count and re.search(r'[\[",]', piece[1:])):
                raise Unreadable(f"its JSON is broken: {getattr(problem, 'msg', problem)}") from None
            continue
        before, after = text[max(0, start - _AROUND) : start], text[position : position + _AROUND]
        if not (isinstance(value, list) and _is_prose(value, before, after, piece == "[ ]")):
            yield value


def _is_prose(items: list[Data], before: str, after: str, is_a_box: bool) -> bool:
    """Whether some brackets may be a tick box, a citation, an index or a link, although they read as JSON."""
    if re.search(r"[\w\])]\Z", before, re.ASCII) or after.startswith("("):
        return True
    if any(isinstance(item, str | list | dict) for item in items):
        return False
    lead_in, (rest, _, below) = before.rpartition("\n")[2].strip(" \t*`"), after.partition("\n")
    if not lead_in and not rest.strip(_MARKUP):  # a line of its own
        return bool(_CITING.search(before.rstrip()) or (is_a_box and below.strip(_MARKUP)))
    return len(items) < 2 or not _LEAD_IN.search(lead_in) or bool(_CITING.search(lead_in))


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
    for tidy in (str.strip, _unescaped, _bare, lambda text: _bare(text).casefold()):
        matches = [option for option in options if tidy(option) == tidy(said) != ""]
        if len(matches) == 1:
            return matches[0]
    return said


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(r"\1", text.strip())


def _bare(text: str) -> str:
    return _unescaped(text).strip(_MARKUP)
