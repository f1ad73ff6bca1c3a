"""Keys, and the two ways in which they are kept in.

What people and listeners see is *masked*: `[key]` takes the place of a key, or of a long piece of one. That cannot be
undone, so it is never done to a value. What is stored or sent to a cluster has a *stand-in* for each key, which is
turned back into the key wherever the environment still holds it. Where it does not, the program might compute something
else than it first did, so it is not run unless the user says that a stand-in will do.

A short plain word, such as `anything` or `not-needed`, is what people give to a server that wants no key. It is masked
like any key, but is stored as it is: it may be in any text by chance, and the run must not come to depend on it.
"""

import json
import os
import re
from collections.abc import Iterable
from functools import lru_cache
from hashlib import blake2b
from itertools import takewhile
from operator import eq
from urllib.parse import quote

from calculus.diagnostics import error

MASK = "[key]"
_CONSENT = "LAMPI_ACCEPT_STAND_INS"
_SHORTEST = 8
_PIECE = 2 * _SHORTEST  # any piece so long holds one of the blocks that `_places` looks for
_ENDINGS = ("_API_KEY", "_AUTH_TOKEN", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_BEARER_TOKEN_BEDROCK")
_MAY_NAME_A_KEY = re.compile(r"(key|token|secret|_pass)\Z", re.IGNORECASE)
_NAMES_A_PASSWORD = re.compile(r"passw(or)?d\Z", re.IGNORECASE)
_PASSWORD_IN_A_URL = re.compile(r"[\w+]+://[^:/@\s]*:([^/\s]+)@")
_NAMES_NO_KEY = re.compile(r"(cache|idempotency|object|partition|public|sort)_?key\Z|page_?token\Z", re.IGNORECASE)
_RANDOM = re.compile(r"(?=.*[a-zA-Z])(?=.*(\d|[a-z][A-Z]))\S{16,}")  # a stand-in inside a number would break JSON
_PATH = re.compile(r"\A[/~.]|\.([a-z]{2,7}|[A-Z]{3,4}|mp\d|m4[av])\Z")
_DUMMY = re.compile(r"(?=.{,12}$)([A-Z]?[a-z_ -]+|[A-Z_ -]+|[0-9]+)")
_protected: set[str] = set()
_readings: dict[bool, tuple[object, int, dict[str, str]]] = {}


def protect(variables: Iterable[str]) -> None:
    """From now on, this process takes the values of these environment variables for keys too."""
    _protected.update(variables)


class Keys:
    """The environment's keys. They are read on first use, and again once more variables are protected."""

    def __init__(self, dummies: bool = True) -> None:
        self._dummies = dummies
        self._names: dict[str, str] = {}
        self._protected = -1  # how many variables were, at the last reading

    @property
    def names(self) -> dict[str, str]:
        """The variable of each key, longest key first."""
        if self._protected != len(_protected):
            self._protected = len(_protected)
            self._names = _read(self._dummies)
        return self._names

    def mask(self, text: str) -> str:
        if len(text) < _SHORTEST:
            return text
        forms = [form for key in self.names for form in _forms(key)]
        parts, shown_from = [], 0
        for start, end in sorted(place for form in forms for place in _places(form, text)):
            if start >= shown_from:
                parts += [text[shown_from:start], MASK]
            shown_from = max(shown_from, end)
        return "".join(parts) + text[shown_from:]

    def mask_data(self, data: object) -> object:
        if isinstance(data, str):
            return self.mask(data)
        if isinstance(data, dict):
            return {self.mask_data(name): self.mask_data(item) for name, item in data.items()}
        if isinstance(data, list):
            return [self.mask_data(item) for item in data]
        if isinstance(data, tuple):
            return tuple(self.mask_data(item) for item in data)
        return data

    def split_stream(self, text: str) -> tuple[str, str]:
        """The part of a stream that can be shown, masked, and its end, which may yet turn out to be a key."""
        cut = len(text)
        for key in self.names:
            start = text.find(key[0], max(0, len(text) - len(key) + 1))
            while start >= 0 and not key.startswith(text[start:]):
                start = text.find(key[0], start + 1)
            if start >= 0:
                cut = min(cut, start)
        for key in self.names:  # a key may end with the first letters of a key
            start = text.find(key, max(0, cut - len(key) + 1))
            if 0 <= start < cut:
                cut = start
        return self.mask(text[:cut]), text[cut:]


def _read(dummies: bool) -> dict[str, str]:
    """Going through `os.environ` decodes all of it, so that is done only when the table behind it has changed."""
    table = getattr(os.environ, "_data", os.environ)
    was, protected, names = _readings.get(dummies, (None, 0, {}))
    if table != was or protected != len(_protected):
        was, protected = table.copy(), len(_protected)
        found = {password: name for name in os.environ if (password := _password_in(name))}
        found |= {_value(name): name for name in os.environ if _holds_a_key(name)}
        keys = [key for key in found if len(key) >= _SHORTEST and (dummies or not _DUMMY.fullmatch(key))]
        names = {key: found[key] for key in sorted(keys, key=len, reverse=True)}
        _readings[dummies] = was, protected, names
    return names


def _holds_a_key(variable: str) -> bool:
    """A name such as `S3_KEY` or `SSH_KEY` leaves it open, and then the value decides."""
    if variable.endswith(_ENDINGS) or variable in _protected:
        return True
    if not _MAY_NAME_A_KEY.search(variable) or _NAMES_NO_KEY.search(variable):
        return False
    value = _value(variable)
    return bool(_RANDOM.fullmatch(value) and not _PATH.search(value))


def _password_in(variable: str) -> str:
    """People choose these, so they need not look random. One that is a plain word or a number is left alone."""
    value = _value(variable)
    if in_a_url := _PASSWORD_IN_A_URL.match(value):
        value = in_a_url[1]
    elif not _NAMES_A_PASSWORD.search(variable):
        return ""
    return value if any(map(str.isalpha, value)) and not _DUMMY.fullmatch(value) else ""


def mask(text: str) -> str:
    return Keys().mask(text)


def mask_failure(text: str) -> str:
    """For the words of an exception or a server's error, which a program can catch, and a model may be sent."""
    return Keys(dummies=False).mask(text)


class StandIns:
    """Swaps keys for stand-ins in the JSON of one run, and back.

    A stand-in names the variable and the run, and has a seal that only the holder of the key can make. So no text can
    pass for one, and a variable that has changed is never put in the place of its old value.
    """

    def __init__(self, run: str, unsealed: bool = False) -> None:
        """With `unsealed`, the stand-ins of the first release are turned back too."""
        self.missing: set[str] = set()
        """The variables whose stand-ins `reveal` had to leave."""
        self.were_met = False
        """By `reveal`."""
        self._run, self._unsealed = run, unsealed
        self.keys = Keys(dummies=False)
        self._end = f" {run[-8:]}]".encode()

    def hide(self, data: bytes) -> bytes:
        held = {form: key for key in self.keys.names if (form := _as_bytes(key)) in data}
        if not held:
            return data
        stand_ins = {form: f"[{self.keys.names[key]} {self._seal(key)}".encode() for form, key in held.items()}
        return re.sub(b"|".join(map(re.escape, held)), lambda found: stand_ins[found[0]] + self._end, data)

    def are_in(self, data: bytes) -> bool:
        return self._end in data

    def reveal(self, data: bytes) -> bytes:
        if not self.are_in(data):
            return data
        self.were_met = True
        return re.sub(rb'\[([^\s"\\\[]+)(?: ([0-9a-f]{16}))?' + re.escape(self._end), self._key_for, data)

    def refuse_missing(self, what: str) -> None:
        """Call it before a program computes with what was revealed. `what` is such as "run 2026…"."""
        if self.missing and _value(_CONSENT) != "1":
            names = " and ".join(sorted(self.missing))
            problem = f"the {what} handled the key in {names}, which is not the same here, so its result could differ"
            hint = (
                "put the earlier key in that variable, or in one such as OLD_API_KEY; "
                f"or set {_CONSENT}=1 to go on with a stand-in in its place"
            )
            raise error("config", problem, hint=hint)

    def notes(self) -> list[str]:
        return [
            f"the run handled the key in {name}, which is not the same here, so a stand-in takes its place"
            for name in sorted(self.missing)
        ]

    def _key_for(self, stand_in: re.Match[bytes]) -> bytes:
        name, seal = stand_in[1].decode(errors="replace"), stand_in[2]
        if seal:
            fitting = [key for key in [_value(name), *self.keys.names] if self._seal(key) == seal.decode()]
        else:
            fitting = [_value(name)] if self._unsealed and name.endswith(_ENDINGS) else []
        if any(fitting):
            if fitting[0] != _password_in(name):
                protect([name])  # it may be one that only the run which recorded it took for a key
            return _as_bytes(fitting[0])
        self.missing.add(name)
        return stand_in[0]

    def _seal(self, key: str) -> str:
        return blake2b(f"{self._run} ".encode() + _as_bytes(key), digest_size=8).hexdigest()


def _places(key: str, text: str) -> Iterable[tuple[int, int]]:
    """Where a text holds the key, or a piece of it such as shortening leaves."""
    for block in range(0, len(key) - _SHORTEST + 1, _SHORTEST):
        wanted = key[block : block + _SHORTEST]
        at = text.find(wanted)
        while at >= 0:
            before = _in_common(reversed(key[:block]), reversed(text[max(0, at - block) : at]))
            after = _in_common(key[block:], text[at : at + len(key)])
            is_long = before + after >= min(_PIECE, len(key))
            if is_long:
                yield at - before, at + after
            at = text.find(wanted, at + (after if is_long else 1))


def _in_common(one: Iterable[str], other: Iterable[str]) -> int:
    """The length of their common start."""
    return sum(takewhile(bool, map(eq, one, other)))


def _value(variable: str) -> str:
    return os.environ.get(variable, "").strip()


@lru_cache(maxsize=256)
def _forms(key: str) -> frozenset[str]:
    """As it is, inside JSON, and inside a URL, which an HTTP client's error may quote."""
    return frozenset({key, _in_json(key), quote(key, safe="", errors="surrogatepass")})


def _in_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


@lru_cache(maxsize=256)
def _as_bytes(text: str) -> bytes:
    return _in_json(text).encode(errors="surrogatepass")
