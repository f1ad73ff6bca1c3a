"""One move of a timeline as text, for `:trace` and for the files that a trace is saved as."""

from collections.abc import Iterable
from typing import NamedTuple

from calculus.source import Span
from lampi.viewer.views import Row, Viewer, rule_of

UNCUT = 1_000_000
"""Characters of a value, and frames of a stack, where nothing is to be cut. A value that shares its parts may be far
too large to print, so there is a limit all the same."""
ROOM = 20_000_000
"""Characters of the states that are printed at a time, or saved. Each repeats the stack, which may be very deep."""


class Frame(NamedTuple):
    name: str
    context: str
    """The term with a hole that it stands for, if there is one."""
    env: list[Row]
    """What it saves."""

    def __str__(self) -> str:
        return f"({self.context or self.name}, {environment(self.env)})" if self.env else self.context or self.name


class Transition(NamedTuple):
    """A rule, and the state that it applies to."""

    step: int
    rule: str
    process: str
    mode: str
    control: str
    env: list[Row]
    kont: list[Frame]
    span: Span

    @staticmethod
    def next_in(viewer: Viewer) -> "Transition":
        timeline, process = viewer.timeline, viewer.timeline.mover
        mode, control, span, env, frames = viewer.view(process)
        kont = [Frame(*row, saved) for row, saved in zip(frames, viewer.saved(process), strict=False)]
        own = env if mode == "evaluate" else []
        return Transition(timeline.position, rule_of(timeline), process.name, mode, control, own, kont, span)

    @property
    def whose(self) -> str:
        return "" if self.process == "main" else f"[{self.process}] "

    @property
    def state(self) -> str:
        if self.mode == "wait":
            return f"waits {self.control}"
        kont = " :: ".join(map(str, self.kont))
        if self.mode == "evaluate":
            return f"⟨{self.control}, {environment(self.env)}, {kont}⟩"
        return f"⟨{self.control}, {kont}⟩"


def environment(rows: Iterable[Row]) -> str:
    return "{" + ", ".join(f"{name} = {value}" if value else name for name, value in rows) + "}"
