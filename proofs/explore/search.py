"""What the two searches have in common. Each drives a machine of its own, and keeps what it finds."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from proofs.explore.answers import Entry
from proofs.explore.findings import Findings

MOVES, DECISIONS, MOVERS = 20_000, 1_000, 500
"""The most that one run may have of moves, of answers that go several ways, and of processes that can move at once."""


class Search(ABC):
    def __init__(self, found: Findings) -> None:
        self.found, self.system = found, found.system
        self.work = 0
        """Roughly in moves of the machine. Searches take turns by it and not by the clock, so that they repeat."""
        self.exhausted = False
        """Whether it has been everywhere that it can go."""
        self.cut_short = 0
        self.steps = self._steps()

    @property
    def executions(self) -> int:
        return self.found.executions

    @property
    def states(self) -> int:
        """How many it remembers."""
        return 0

    @abstractmethod
    def _steps(self) -> Iterator[None]:
        """The whole search, with a pause after each little piece of work."""

    @abstractmethod
    def unfinished(self) -> bool:
        """Whether it knows of a way that it has yet to go."""

    def _cuts_short(self, moves: int, choosing: bool) -> bool:
        """Whether the run in hand, which has settled, is past a limit. That is noted."""
        system = self.system
        if system.machine.ready and not choosing:
            reached = f"{system.max_steps:,} steps"
        elif moves >= MOVES:
            reached = f"{MOVES:,} moves"
        elif system.answers.decisions > DECISIONS:
            reached = f"{DECISIONS:,} answers that go several ways"
        elif len(system.parked) > MOVERS:
            reached = f"{MOVERS} processes at once"
        else:
            return False
        self.cut_short += 1
        system.answers.gaps.add(f"a run was cut short at {reached}")
        return True

    def _note_failures(self, path: Entry | None, noted: int) -> bool:
        """Note the uncaught failures of branches after the first so many. True if one of them is a finding."""
        faults = [self.found.add_failure(path, process) for process in self.system.failed[noted:]]
        return any(faults)
