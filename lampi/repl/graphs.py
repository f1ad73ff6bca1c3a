"""A term's reductions, and the states of a search, in Graphviz's language."""

from collections.abc import Iterable
from textwrap import wrap
from typing import TYPE_CHECKING, NamedTuple

from calculus.diagnostics import printable
from calculus.reduction.graph import ReductionGraph
from calculus.syntax.printer import show_term
from runtime.keys import Keys

if TYPE_CHECKING:
    from proofs.explore.charting import Chart

_COLUMNS, _SHOWN = 70, 2_000  # characters of a line, and of a term
_STYLES = {
    "state": "",
    "unfinished": ", style=dashed",
    "trap": ", color=red",
    "value": ", peripheries=2",
    "fault": ", peripheries=2, color=red",
}


class Dot(NamedTuple):
    text: str
    summary: str
    """What to tell the one who saves it."""


def of_reductions(graph: ReductionGraph) -> Dot:
    reducible = {reduction.source for reduction in graph.reductions}
    nodes = [
        ([show_term(term, _SHOWN)], "unfinished" if n in graph.unfinished else "state" if n in reducible else "value")
        for n, term in enumerate(graph.terms)
    ]
    edges = [(source, target, [rule], chosen) for source, target, rule, chosen in graph.reductions]
    return _dot("term", nodes, edges)


def of_states(chart: "Chart") -> Dot:
    return _dot("state", [*chart.places], [(*move, False) for move in chart.moves])


def _dot(noun: str, nodes: list[tuple[list[str], str]], edges: list[tuple[int, int, list[str], bool]]) -> Dot:
    """A node has its lines and its kind. An edge has its two ends, its lines, and whether it is bold."""
    keys = Keys()
    lines = [f"digraph {noun}s {{", "  node [shape=box, fontname=monospace]", "  edge [fontname=monospace]"]
    for number, (text, kind) in enumerate(nodes):
        lines.append(f"  {number} [label={_quoted(map(keys.mask, text))}{_STYLES[kind]}]")
    for source, target, text, bold in edges:
        lines.append(f"  {source} -> {target} [label={_quoted(map(keys.mask, text))}{', penwidth=3' * bold}]")
    summary = f"{len(nodes):,} {noun}{'s' * (len(nodes) != 1)}"
    if any(kind == "unfinished" for _, kind in nodes):
        summary += "; the graph goes on past those that are dashed"
    return Dot("\n".join([*lines, "}", ""]), summary)


def _quoted(lines: Iterable[str]) -> str:
    """Graphviz gives a meaning to backslashes and to HTML's entities, even between quotes."""
    pieces = [piece for line in lines for piece in wrap(printable(line), _COLUMNS, break_on_hyphens=False)]
    escaped = [piece.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for piece in pieces]
    return '"' + "".join(piece + "\\l" for piece in escaped) + '"'
