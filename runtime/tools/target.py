"""What it takes to call a tool, as plain data that can be sent to a worker."""

import os
from typing import Literal, NamedTuple, TypeAlias

from calculus.syntax import signatures as s
from calculus.syntax.datatypes import is_text, plain
from cek.values.kinds import Tool

Shape: TypeAlias = list[str] | int | None
"""Of a tool's argument: the fields of a record, the length of a tuple, or None for anything else."""
Gives: TypeAlias = Literal["text", "record", "other"]


class Target(NamedTuple):
    name: str
    python: str | None
    mcp: list[str] | None
    folder: str | None
    """Where the file that declares it is, unless that is part of lampi."""
    shape: Shape
    gives: Gives

    @staticmethod
    def of(tool: Tool, start: str) -> "Target":
        """`start` is the folder in which the run began."""
        source = tool.span.source
        folder = None if source.library else os.path.dirname(os.path.normpath(os.path.join(start, source.name)))
        command = list(tool.mcp) if tool.mcp else None
        return Target(tool.name, tool.python, command, folder, _shape(plain(tool.argument)), _gives(tool.result))


def _shape(argument: s.Signature) -> Shape:
    if isinstance(argument, s.RecordOf):
        return [name for name, _ in argument.fields]
    return len(argument.items) if isinstance(argument, s.TupleOf) else None


def _gives(result: s.Signature) -> Gives:
    if is_text(result):
        return "text"
    return "record" if isinstance(plain(result), s.RecordOf) else "other"
