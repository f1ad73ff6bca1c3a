"""What a program says of an MCP server: an item of an agent's `servers`, or the same settings on one `tool`.

The scope check applies these rules to what is written out, and the machine to what is computed. A program is recorded
with its run, so it holds the names of variables and never their values.
"""

import re
from collections.abc import Callable, Mapping
from string import Template
from types import EllipsisType
from typing import Any, NamedTuple, TypeAlias

from calculus.diagnostics import did_you_mean

MAX_BYTES = 100_000
"""The default limit on the names, descriptions and schemas of a server's tools. The bound of `check` rests on it."""
ADDRESS = ("mcp", "url", "env", "headers")
"""The settings that say how a server is reached."""
Problem: TypeAlias = tuple[str, str]
"""What is wrong, and a hint."""
Some: TypeAlias = tuple[str, ...] | bool
"""Of a server's tools: these, all or none."""
_Text: TypeAlias = str | EllipsisType

_CREDENTIAL = re.compile("auth|cookie|key|password|secret|token", re.IGNORECASE)
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_URL = re.compile(r"https?://[^\s/?#@]+([/?#]\S*)?|\$.+")


class Address(NamedTuple):
    """A command with the variables that it may see, or else a URL with its headers."""

    mcp: tuple[str, ...] = ()
    url: str = ""
    env: tuple[str, ...] = ()
    headers: tuple[tuple[str, str], ...] = ()

    def __str__(self) -> str:
        return self.url or " ".join(self.mcp)

    @property
    def variables(self) -> list[str]:
        """Those of the environment whose values the server gets."""
        texts = [self.url, *dict(self.headers).values()]
        return list(dict.fromkeys([*self.env, *[name for text in texts for name in _named_in(text)]]))


class Server(NamedTuple):
    address: Address
    only: Some = True
    approval: Some = False
    readonly: Some = False
    idempotent: Some = False
    prefix: str = ""
    max_bytes: int = MAX_BYTES

    @staticmethod
    def of(settings: Mapping[str, object]) -> "Server":
        """From settings that have no `server_problem`."""
        given: dict[str, Any] = {name: _frozen(value) for name, value in settings.items()}
        address = Address(**{name: given.pop(name) for name in ADDRESS if name in given})
        return Server(address, **given)

    def settings(self) -> dict[str, Any]:
        """The inverse of `of`."""
        own = {name: value for name, value in self._asdict().items() if name != "address"}
        settings = {**self.address._asdict(), **own, "headers": dict(self.address.headers)}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in settings.items()}

    @property
    def names(self) -> list[str]:
        """The tools that the program names."""
        choices = self.only, self.approval, self.readonly, self.idempotent
        return list(dict.fromkeys(name for some in choices if not isinstance(some, bool) for name in some))


def among(name: str, some: Some) -> bool:
    return some if isinstance(some, bool) else name in some


def covers(some: Some, offered: Some) -> bool:
    """Whether a choice of tools holds all those that are offered, whatever the server has."""
    return some is True if isinstance(offered, bool) else all(among(name, some) for name in offered)


def _frozen(value: object) -> object:
    if isinstance(value, Mapping):
        return tuple(value.items())
    return tuple(value) if isinstance(value, list) else value


def _named_in(text: str) -> list[str]:
    return Template(text).get_identifiers()


def _is_text(value: object) -> bool:
    return isinstance(value, str) or value is ...


def _is_texts(value: object) -> bool:
    return isinstance(value, list) and all(map(_is_text, value))


_SOME = "a list of tools' names, or `true` for all", lambda value: isinstance(value, bool) or _is_texts(value)
_SHAPES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "mcp": ('a command, as in `["python", "server.py"]`', lambda value: _is_texts(value) and value != []),
    "url": ("a text", _is_text),
    "env": ('a list of names of variables, as in `["TOKEN"]`', _is_texts),
    "headers": ("a record of texts", lambda value: isinstance(value, dict) and all(map(_is_text, value.values()))),
    "only": ("a list of tools' names", _is_texts),
    "approval": _SOME,
    "readonly": _SOME,
    "idempotent": _SOME,
    "prefix": ("a text", _is_text),
    "max_bytes": ("a whole number of at least 1", lambda value: type(value) is int and value > 0),
}


def server_problem(settings: Mapping[str, Any]) -> Problem | None:
    """`...` may stand for any part that is not known yet."""
    for name, value in settings.items():
        if name not in _SHAPES:
            hint = did_you_mean(name, _SHAPES) or f"the settings are {', '.join(_SHAPES)}"
            return f"a server has no setting `{name}`", hint
        wanted, fits = _SHAPES[name]
        if value is not ... and not fits(value):
            return f"the `{name}` of a server is {wanted}", ""
    if ("mcp" in settings) == ("url" in settings):
        return "a server needs exactly one of `mcp` and `url`", 'for example `{mcp: ["python", "server.py"]}`'
    env = settings.get("env", ())
    names = [] if env is ... else [name for name in env if name is not ...]
    if any("=" in name for name in names):
        return "`env` holds the names of variables, and not their values", "set the value in the environment"
    if "url" in settings:
        return _remote_problem(settings["url"], settings.get("headers", {}), names)
    if "headers" in settings:
        return "`headers` are for a server that has a `url`", "a command gets the variables that `env` names"
    return None


def _remote_problem(url: _Text, headers: Mapping[str, _Text] | EllipsisType, env: list[str]) -> Problem | None:
    example = 'as in `headers: {Authorization: "Bearer $TOKEN"}`'
    if isinstance(url, str) and not _URL.fullmatch(url):
        return "the `url` of a server starts with http:// or https://, and holds no password", ""
    if isinstance(headers, EllipsisType):
        return None
    for name, value in headers.items():
        if not _HEADER.fullmatch(name):
            return f"no header can have the name `{name}`", ""
        if isinstance(value, str) and _CREDENTIAL.search(name) and not _named_in(value):
            hint = f"take it from a variable of the environment, {example}"
            return f"the value of the header `{name}` would be recorded with the program", hint
    texts = [url, *headers.values()]
    if not all(Template(text).is_valid() for text in texts if isinstance(text, str)):
        return "in a `url` or a header, `$` starts the name of a variable", "write `$$` for the sign itself"
    for name in env:
        if all(isinstance(text, str) and name not in _named_in(text) for text in texts):
            return f"nothing sends `{name}` to this server", f"name it in a header, {example}"
    return None
