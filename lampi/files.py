"""Opening the file that a command or a caller names: lampi source, or a YAML team."""

from os import PathLike
from typing import Any

from attrs import field, frozen

from calculus.diagnostics import error
from calculus.files import read_source
from calculus.program import Program, Reader, load
from calculus.source import Source


@frozen
class Loaded:
    program: Program
    options: dict[str, Any] = field(factory=dict)
    """What a YAML team says of `engine`, `budget` and `max_steps`. The caller's own choices come first."""


def open_file(path: str | PathLike[str]) -> Loaded:
    source = read_source(path)
    if source.name.endswith(".py"):
        raise error("config", f"{path} is Python, not lampi or YAML", hint=f"run it with `python {path}`")
    return open_source(source)


def open_source(source: Source, read: Reader = read_source) -> Loaded:
    """`open_file`, for text that is already read. The source's name says which language it is in."""
    if not is_team(source):
        return Loaded(load(source, read))
    from lampi.teams.loader import load_team

    return Loaded(*load_team(source))


def is_team(source: Source) -> bool:
    return source.name.lower().endswith((".yml", ".yaml"))
