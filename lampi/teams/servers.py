"""An MCP server's settings, as Python and YAML give them."""

import os
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import TypedDict

from calculus.diagnostics import error
from calculus.servers import server_problem
from calculus.source import Span
from lampi.teams.document import Node


class Server(TypedDict, total=False):
    """An MCP server, for an agent's `servers`: its command `mcp` or its `url`, and what the agent may do with it."""

    mcp: Sequence[str | PathLike[str]]
    url: str
    env: Sequence[str]
    headers: Mapping[str, str]
    only: Sequence[str]
    approval: Sequence[str] | bool
    readonly: Sequence[str] | bool
    idempotent: Sequence[str] | bool
    prefix: str
    max_bytes: int


def server_settings(server: object, span: Span) -> dict[str, object]:
    """As plain data. Raises LampiError if they are wrong."""
    if not isinstance(server, Mapping):
        raise error("config", "a server is a dict of settings", span, 'Server(mcp=["python", "server.py"])')
    settings = {name: _plain(value) for name, value in server.items() if value is not None}
    if problem := server_problem(settings):
        message, hint = problem
        raise error("config", message, span, hint)
    return settings


def _plain(value: object) -> object:
    if isinstance(value, list | tuple):
        return [os.fspath(item) if isinstance(item, PathLike) else item for item in value]
    return dict(value) if isinstance(value, Mapping) else value


def _some(node: Node) -> list[str] | bool:
    is_flag = isinstance(node.value, str) and isinstance(node.scalar(), bool)
    return node.flag() if is_flag else node.words()


YAML_SETTINGS: dict[str, Callable[[Node], object]] = {
    "mcp": lambda node: [item.text() for item in node.items()],
    "url": Node.word,
    "env": Node.words,
    "headers": lambda node: {name: node.at(name).text() for name in node.entries()},
    "only": Node.words,
    "approval": _some,
    "readonly": _some,
    "idempotent": _some,
    "prefix": Node.word,
    "maxBytes": lambda node: node.number(1, whole=True),
}


def read_servers(node: Node) -> list[dict[str, object]]:
    servers = []
    for item in node.items():
        given = {key: YAML_SETTINGS[key](value) for key, value in item.keyed(YAML_SETTINGS, "a server").items()}
        given["max_bytes"] = given.pop("maxBytes", None)
        servers.append(server_settings(given, item.span))
    return servers
