"""Writing what has been drawn or listed to the file that a person names."""

from pathlib import Path
from typing import TYPE_CHECKING

from calculus.diagnostics import error

if TYPE_CHECKING:
    from lampi.repl.graphs import Dot


def write(path: str, text: str) -> None:
    try:
        Path(path).expanduser().write_text(text, encoding="utf-8", errors="backslashreplace")
    except (OSError, ValueError) as problem:
        raise error("config", f"cannot write {path}: {getattr(problem, 'strerror', problem)}") from None


def save_graph(path: str, graph: "Dot") -> str:
    """Gives what to tell of it."""
    write(path, graph.text)
    return f"wrote {path}: {graph.summary}"


def graph_file(path: str) -> str:
    """The same path. Any other ending is more likely a program that would be overwritten."""
    if not is_for_a_graph(path):
        raise error("config", f"a graph's name must end in .dot or .gv, and `{path}` does not")
    return path


def is_for_a_graph(path: str) -> bool:
    return path.lower().endswith((".dot", ".gv"))
