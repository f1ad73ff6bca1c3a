"""What it takes to call a tool, as plain data that can be sent to a worker."""

import os
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from calculus.servers import Server
from calculus.syntax import signatures as s
from calculus.syntax.datatypes import is_text, plain
from cek.values.kinds import Tool
from runtime.validators import ANSWER

Shape: TypeAlias = list[str] | int | Literal["answer"] | None
"""Of a tool's argument: the fields of a record, the length of a tuple, or None for anything else.

`answer` is for an agent's `validator`, which is called as a tool is.
"""
Gives: TypeAlias = Literal["text", "nothing", "file", "files", "record", "other"]


class Target(NamedTuple):
    name: str
    python: str | None
    server: Server | None
    folder: str | None
    """Where the file that declares it is, unless that is part of lampi."""
    shape: Shape
    gives: Gives
    repeatable: bool = False
    """Whether it is `readonly` or `idempotent`."""
    lists: bool = False
    """Whether it only gives the tools that its server has."""

    @staticmethod
    def of(tool: Tool, start: str) -> "Target":
        """`start` is the folder in which the run began."""
        source = tool.span.source
        folder = None if source.library else os.path.dirname(os.path.normpath(os.path.join(start, source.name)))
        shape, repeatable = _shape(plain(tool.argument)), tool.readonly or tool.idempotent
        return Target(tool.name, tool.python, tool.server, folder, shape, _gives(tool.result), repeatable, tool.lists)

    @property
    def own_name(self) -> str:
        """What its server calls it."""
        return self.name.removeprefix(self.server.prefix) if self.server else self.name

    def to_data(self) -> list[object]:
        name, python, server, *rest = self
        return [name, python, server and server.settings(), *rest]

    @staticmethod
    def from_data(data: Sequence[Any]) -> "Target":
        name, python, server, *rest = data
        return Target(name, python, server and Server.of(server), *rest)


def _shape(argument: s.Signature) -> Shape:
    if argument is ANSWER:
        return "answer"
    if isinstance(argument, s.RecordOf):
        return [name for name, _ in argument.fields]
    return len(argument.items) if isinstance(argument, s.TupleOf) else None


def _gives(result: s.Signature) -> Gives:
    if is_text(result):
        return "text"
    match plain(result):
        case s.TupleOf(()):
            return "nothing"
        case s.FILE:
            return "file"
        case s.ListOf(item) if plain(item) == s.FILE:
            return "files"
        case s.RecordOf():
            return "record"
    return "other"
