"""The builtins that compute a value from values and do nothing else."""

import math
import re
from collections.abc import Callable
from decimal import Decimal
from hashlib import blake2b

from calculus import limits
from cek.requests import Data
from cek.values.data import show, to_data, to_json
from cek.values.kinds import Failure, Primitive, Value, expect, lazily, number, too_large, total, whole
from cek.values.lists import List
from cek.values.operators import fit_list, fit_text, rank, sequence

_NUMBER = re.compile(r"[-+]?([0-9]+)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_MARKUP = " \t*_`#>[]()<\"'.!:。！"


def text(value: Value) -> str:
    return value if type(value) is str else expect(value, str)


def length(items: Value) -> int:
    return items.size if type(items) is List else len(sequence(items))


def _slice(which: str, count: int, items: Value) -> Value:
    items = items if type(items) is List else sequence(items)
    size = items.size if type(items) is List else len(items)
    count = 0 if count < 0 else size if count > size else count
    start, stop = (0, count) if which == "take" else (count if which == "drop" else size - count, size)
    return items[start:stop] if type(items) is str else items.slice(start, stop)


def _cut(which: str) -> Callable[[Value, Value], Value]:
    def cut(count: Value, items: Value) -> Value:
        count = count if type(count) is int else whole(count, "a count")
        return _slice(which, count, items) if type(items) is List else lazily(_slice, which, count, items)

    return cut


def _at(index: Value, items: Value) -> Value:
    if type(index) is not int or type(items) is not List:
        index, items = whole(index, "an index"), expect(items, List)
    if not 0 <= index < items.size:
        raise Failure("index", f"a list of length {len(items)} has no item {show(index)}")
    return items.at(index)


def _range(start: Value, stop: Value) -> List:
    start, stop = whole(start, "the start of a range"), whole(stop, "the end of a range")
    fit_list(stop - start)
    return List(list(range(start, stop)))


def sort(items: Value) -> List:
    _, ranks = rank(items := expect(items, List))
    items = items.unpack()
    return List([items[index] for index in sorted(range(len(items)), key=ranks.__getitem__)])


def join(separator: Value, items: Value) -> str:
    between = separator if type(separator) is str else text(separator)
    texts = (items if type(items) is List else expect(items, List)).unpack()
    try:
        fit_text(sum(map(len, texts)) + len(between) * len(texts))
        return between.join(texts)
    except TypeError:  # some of them stand for answers
        return join(between, List([text(item) for item in reversed(texts)][::-1]))


def _split(separator: Value, subject: Value) -> List:
    separator, subject = text(separator), text(subject)
    fit_list(subject.count(separator))
    return List(subject.split(separator) if separator else list(subject))


def contains(part: Value, subject: Value) -> bool:
    return text(part) in text(subject)


def starts_with(part: Value, subject: Value) -> bool:
    return text(subject).startswith(text(part))


def ends_with(part: Value, subject: Value) -> bool:
    return text(subject).endswith(text(part))


def signals(word: Value, subject: Value) -> bool:
    subject, word = text(subject), text(word).strip(_MARKUP)
    if not word or word not in subject:
        return False
    lines = subject.strip().splitlines()
    return word in (lines[0].strip(_MARKUP), lines[-1].strip(_MARKUP))


def _replace(old: Value, new: Value, subject: Value) -> str:
    old, new, found = text(old), text(new), text(subject)
    fit_text(len(found) + found.count(old) * (len(new) - len(old)))
    return found.replace(old, new)


def _number(spelling: Value) -> int | float:
    found = _NUMBER.fullmatch(text(spelling).strip())
    if found and not (found[2] or found[3]):
        if len(found[1]) > limits.NUMBER_DIGITS:
            raise too_large("number", limits.NUMBER_DIGITS, "digits")
        return int(Decimal(found[0]))
    if found and math.isfinite(float(found[0])):
        return float(found[0])
    raise Failure("arithmetic", f"{to_json(text(spelling)[:80])} is not a number")


def _canonical(data: Data) -> Data:
    """The same data for values that are equal."""
    if type(data) is dict:
        return {name: _canonical(data[name]) for name in sorted(data)}
    if type(data) is list:
        return [_canonical(item) for item in data]
    return int(data) if type(data) is float and data.is_integer() else data


def _hash(value: Value) -> int:
    return int.from_bytes(blake2b(to_json(_canonical(to_data(value)), ascii=True).encode(), digest_size=4).digest())


def _fail(message: Value) -> Value:
    raise Failure("fail", message)


def _raise(failure: Value) -> Value:
    raise Failure(text(field(failure, "kind")), field(failure, "message"))


def _assert(test: Value) -> None:
    if not expect(test, bool):
        raise Failure("assert", "this assertion is false")


def field(record: Value, name: str) -> Value:
    try:
        return (record if type(record) is dict else expect(record, dict))[name]
    except KeyError:
        raise Failure("type", f"this record has no field `{name}`", fatal=True) from None


_FUNCTIONS: dict[str, tuple[int, Callable[..., Value]]] = {
    "show": (1, total(show)),
    "length": (1, total(length)),
    "take": (2, _cut("take")),
    "drop": (2, _cut("drop")),
    "last": (2, _cut("last")),
    "at": (2, _at),
    "range": (2, _range),
    "sort": (1, total(sort)),
    "join": (2, total(join)),
    "split": (2, total(_split)),
    "contains": (2, total(contains)),
    "starts_with": (2, total(starts_with)),
    "ends_with": (2, total(ends_with)),
    "signals": (2, total(signals)),
    "replace": (3, total(_replace)),
    "trim": (1, total(lambda subject: text(subject).strip())),
    "lower": (1, total(lambda subject: text(subject).lower())),
    "upper": (1, total(lambda subject: text(subject).upper())),
    "number": (1, _number),
    "floor": (1, total(lambda value: math.floor(number(value)))),
    "hash": (1, total(_hash)),
    "fail": (1, _fail),
    "raise": (1, _raise),
    "assert": (1, _assert),
}
PURE = {name: Primitive(name, function, arity) for name, (arity, function) in _FUNCTIONS.items()}
