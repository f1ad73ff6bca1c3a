"""Slips in a YAML file whose error would point away from their cause."""

import re
from collections.abc import Iterator

from attrs import evolve

from calculus.diagnostics import ODD_SPACE, Diagnostic, Label, space_hint
from calculus.source import Source, Span
from lampi.teams.document import Node

_IN_THE_LAYOUT = re.compile(rf"[ -]*(?:[\w\"']+ *(?:: *(?:\S+?(?={ODD_SPACE}\s*$))?)?)?({ODD_SPACE})")
"""In a line's indentation, beside the colon of its key, or after a value of one word."""
_CREW_KEYS = {"role", "goal", "backstory", "expected_output", "tasks"}
_CREW_HINT = """\
this looks like a file for CrewAI, whose keys lampi does not read. Put an agent's `role`, `goal` and `backstory`,
and its task, in its `systemPrompt`. For tasks that follow one another, write:
  type: pipeline
  agents:
    - {name: researcher, systemPrompt: "You are a researcher. Find the facts."}
    - {name: writer, systemPrompt: "You are a writer. Make a report of them."}"""


def explained(fault: Diagnostic, source: Source, root: Node | None) -> Diagnostic:
    """With a better hint, if there is one. `root` is None if the source is not YAML."""
    place = fault.span
    if not place or place.source is not source:
        return fault
    if space := _odd_space_near(place):
        return evolve(fault, labels=(*fault.labels, Label(space, "not a plain space")), hint=space_hint(space.text))
    if root and any(map(_is_of_a_crew, _mappings(root))):
        is_a_team = isinstance(root.value, dict) and not root.value.keys().isdisjoint(("type", "systemPrompt"))
        if place.text in _CREW_KEYS or not is_a_team:
            return evolve(fault, hint=_CREW_HINT)
    return fault


def _odd_space_near(place: Span) -> Span | None:
    """YAML takes one for a letter, so a line with one runs into its neighbour."""
    source = place.source
    for line in place.line, place.line + 1, place.line - 1:
        if 0 < line < len(source.line_starts) and (found := _IN_THE_LAYOUT.match(source.line(line))):
            start = source.line_starts[line - 1] + found.start(1)
            return Span(source, start, start + 1)
    return None


def _is_of_a_crew(keys: set[str]) -> bool:
    return bool(keys & {"backstory", "expected_output"}) or keys >= {"role", "goal"}


def _mappings(node: Node) -> Iterator[set[str]]:
    """The keys of each."""
    if isinstance(node.value, dict):
        yield set(node.value)
        for _, value in node.value.values():
            yield from _mappings(value)
    elif isinstance(node.value, list):
        for item in node.value:
            yield from _mappings(item)
