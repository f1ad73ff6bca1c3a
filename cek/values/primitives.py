"""The builtins that compute a value from values and do nothing else."""

import math
import re
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from hashlib import blake2b

from calculus import limits
from calculus.attachments import File, made_from
from cek.values import maps
from cek.values.data import canonical_json, fitted_data, show, to_json
from cek.values.failures import Failure, expect, fields, items, number, text, too_large, whole
from cek.values.kinds import Value, known, lazily
from cek.values.lists import List
from cek.values.operators import rank, sequence
from cek.values.sizes import fit, fit_list, fit_text
from cek.values.structure import is_compound, parts, rebuild

_NUMBER = re.compile(r"[-+]?([0-9]+)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_MARKUP = " \t*_`#>[]()<\"'.!:。！"


def length(subject: Value) -> int:
    return len(sequence(subject))


def _slice(which: str, count: int, subject: Value) -> Value:
    found = sequence(subject)
    size = len(found)
    count = max(0, min(count, size))
    if which == "take":
        start, stop = 0, count
    else:
        start, stop = count if which == "drop" else size - count, size
    return found[start:stop] if isinstance(found, str) else found.slice(start, stop)


def _cut(which: str, count: Value, subject: Value) -> Value:
    return lazily(_slice, which, whole(count, "a count"), subject)


def _at(index: Value, subject: Value) -> Value:
    position, found = whole(index, "an index"), items(subject)
    if not 0 <= position < found.size:
        raise Failure("index", f"a list of length {found.size} has no item {show(position)}")
    return found.at(position)


def _range(start: Value, stop: Value) -> List[Value]:
    first, end = whole(start, "the start of a range"), whole(stop, "the end of a range")
    fit_list(end - first)
    return List(list(range(first, end)))


def sort(subject: Value) -> List[Value]:
    _, ranks = rank(items(subject))
    unsorted = items(subject).unpack()
    order = sorted(range(len(unsorted)), key=ranks.__getitem__)
    return List([unsorted[index] for index in order])


def join(separator: Value, subject: Value) -> str:
    between, pieces = text(separator), items(subject).unpack()
    # Last first: the last answer tends to arrive last, so waiting for it saves starting over.
    texts = [text(piece) for piece in reversed(pieces)]
    fit_text(sum(map(len, texts)) + len(between) * len(texts))
    texts.reverse()
    return made_from(between.join(texts), [*texts, between])


def _split(separator: Value, subject: Value) -> List[Value]:
    between, found = text(separator), text(subject)
    fit_list(found.count(between))
    return List(list(found.split(between) if between else found))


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
    return made_from(found.replace(old, new), [found, new] if old in found else [found])


def _respelt(change: Callable[[str], str], subject: Value) -> str:
    return made_from(change(text(subject)), [text(subject)])


def trim(subject: Value) -> str:
    return _respelt(str.strip, subject)


def lower(subject: Value) -> str:
    return _respelt(str.lower, subject)


def upper(subject: Value) -> str:
    return _respelt(str.upper, subject)


def _file_text(subject: Value) -> str:
    file = expect(subject, File)
    if (held := file.text) is None:
        raise Failure("invalid", f"{file.name} is no text file", hint="give the file itself to an agent")
    return held


def _number(spelling: Value) -> int | float:
    found = _NUMBER.fullmatch(text(spelling).strip())
    if found and not (found[2] or found[3]):
        if len(found[1]) > limits.NUMBER_DIGITS:
            raise too_large("number", limits.NUMBER_DIGITS, "digits")
        return int(Decimal(found[0]))
    if found and math.isfinite(float(found[0])):
        return float(found[0])
    raise Failure("arithmetic", f"{to_json(text(spelling)[:80])} is not a number")


def floor(value: Value) -> int:
    return math.floor(number(value))


def hash_of(value: Value) -> int:
    fit(value)
    written = canonical_json(fitted_data(_exact(value)))
    return int.from_bytes(blake2b(written.encode(), digest_size=4).digest())


def _exact(value: Value) -> Value:
    """`1.0` equals `1`, so it must hash as `1` does."""
    value = known(value)
    if is_compound(value):
        return rebuild(value, [_exact(part) for part in parts(value)])
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _fail(message: Value) -> Value:
    raise Failure("fail", message)


def _raise(failure: Value) -> Value:
    raise Failure(text(field(failure, "kind")), field(failure, "message"))


def field(record: Value, name: str) -> Value:
    try:
        return fields(record)[name]
    except KeyError:
        raise Failure("type", f"this record has no field `{name}`", fatal=True) from None


PURE: dict[str, tuple[int, Callable[..., Value]]] = {
    "show": (1, partial(lazily, show)),
    "length": (1, partial(lazily, length)),
    "take": (2, partial(_cut, "take")),
    "drop": (2, partial(_cut, "drop")),
    "last": (2, partial(_cut, "last")),
    "at": (2, _at),
    "range": (2, _range),
    "sort": (1, partial(lazily, sort)),
    "join": (2, partial(lazily, join)),
    "split": (2, partial(lazily, _split)),
    "contains": (2, partial(lazily, contains)),
    "starts_with": (2, partial(lazily, starts_with)),
    "ends_with": (2, partial(lazily, ends_with)),
    "signals": (2, partial(lazily, signals)),
    "replace": (3, partial(lazily, _replace)),
    "trim": (1, partial(lazily, trim)),
    "lower": (1, partial(lazily, lower)),
    "upper": (1, partial(lazily, upper)),
    "number": (1, _number),
    "floor": (1, partial(lazily, floor)),
    "hash": (1, partial(lazily, hash_of)),
    "to_map": (1, partial(lazily, maps.to_map)),
    "entries": (1, partial(lazily, maps.entries)),
    "lookup": (2, partial(lazily, maps.lookup)),
    "to_json": (1, partial(lazily, maps.json_of)),
    "parse_json": (1, maps.parse_json),
    "file_name": (1, partial(lazily, lambda file: expect(file, File).name)),
    "file_text": (1, _file_text),
    "fail": (1, _fail),
    "raise": (1, _raise),
}
"""The arity and the function of each. One that is called `lazily` cannot fail, so it need not wait for an answer."""
