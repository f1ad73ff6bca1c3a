"""Which of a team's functions may get which one's results. `runtime.tools.handing` says why that matters.

A stage of a pipeline has a known source. Any other function, such as one in a loop, may get the result of any step.
"""

import os
from collections.abc import Hashable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from attrs import define, field

from runtime.tools.handing import HandedOn, Remade, Taker, Takers, takers_in
from runtime.tools.locating import locate
from runtime.tools.parameters import name_of
from runtime.tools.python import Function
from runtime.tools.python_types import PythonType


class Source(NamedTuple):
    """Where a step's input comes from."""

    tool: Hashable = None
    """None for an agent, and for the team's own input."""
    gives: PythonType | None = None


class Named(NamedTuple):
    """A step that is given as "module:function". It is imported only if a fragile object may reach it."""

    name: str
    file: str
    """That declares it."""

    def takers(self) -> Iterator[Taker]:
        with suppress(LookupError, ImportError):  # then it is never called
            yield from takers_in(locate(self.name, os.path.dirname(os.path.abspath(self.file))))


@define
class Handovers:
    source: Source | None = None
    """That of the step which is about to be built, if it is a tool and that is known."""
    last: Source | None = None
    """That of the team's value."""
    _takers: list[tuple[Function | Named, Source | None, bool]] = field(factory=list)

    def take(self, function: Function | Named, source: Source | None = None, remakes: bool = False) -> None:
        self._takers.append((function, source, remakes))

    def give(self, tool: Hashable, gives: PythonType, is_open: bool) -> PythonType:
        """The type with which a step's function is lent."""
        if not (gives.fragile or is_open):
            return gives
        is_last = self.last is not None and self.last.tool is tool
        return HandedOn(gives, Takers(partial(self._takers_of, tool)), is_open, is_last, is_last or self.last is None)

    def _takers_of(self, tool: Hashable) -> Iterator[Taker]:
        for function, source, remakes in self._takers:
            if source and source.tool is not tool:
                continue
            if isinstance(function, Named):
                yield from function.takers()
            elif source is None or not remakes:
                yield from takers_in(function)
            elif source.gives:
                yield Taker(name_of(function), Remade(source.gives))
