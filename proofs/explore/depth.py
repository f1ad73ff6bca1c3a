"""Depth-first search of a system's runs, with dynamic partial-order reduction by source sets and sleep sets.

The method is that of Abdulla, Aronis, Jonsson and Sagonas, "Optimal dynamic partial order reduction" (POPL 2014),
in its form without wakeup trees. No two runs that are carried to their end differ only in moves that commute.

It remembers no states, so it cannot end a loop, and it is slow where many runs pass through few states. But it learns
from each run which moves really met, and so needs far fewer runs than `breadth` needs states where branches hold many
of the same cells and seldom clash.
"""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

from attrs import define

from cek.scheduler.processes import Process
from proofs.explore.clocks import Clocked
from proofs.explore.findings import Findings
from proofs.explore.moves import Footprint, commute, footprint
from proofs.explore.search import Search
from proofs.explore.system import Mover, Way

_CUT_SHORT = 3  # runs, after which the search gives up: it is probably in a loop with no end
_PAUSE = 200  # of work, inside one run
_PATIENCE = 64
"""The process that came last moves first, which keeps stories simple; but once in so many moves, the first."""

Sleep = dict[Process, Footprint]
"""The processes whose next move need not come next, because a run that was explored covers it."""


@define(eq=False)
class _Turn:
    """A point where several could move."""

    saved: tuple[Any, ...]
    movers: list[Mover]
    sleep: Sleep
    wanted: list[Mover]
    tried: int = 1


@define(eq=False)
class _Choice:
    saved: tuple[Any, ...]
    ways: Iterator[Way]
    sleep: Sleep


@define(eq=False)
class _Move:
    mover: Mover
    clock: int
    """Itself, and the moves that happen before it."""
    turn: _Turn | None


class Depth(Search):
    system: Clocked

    def __init__(self, found: Findings, reduce: bool = True, certified: Callable[[], bool] = bool) -> None:
        """If `certified()` is true, one schedule stands for all."""
        super().__init__(found)
        self.reduce = reduce
        self.certified = certified
        self.stack: list[_Turn | _Choice] = []
        self.moves: list[_Move] = []
        self.uses: dict[int, tuple[int, tuple[int, ...]]] = {}
        """For each resource, the last move that changed it (or -1), and the moves that have read it since."""
        self.sleep: Sleep = {}

    def unfinished(self) -> bool:
        return any(isinstance(point, _Choice) or point.tried < len(point.wanted) for point in self.stack)

    def _steps(self) -> Iterator[None]:
        while self.cut_short < _CUT_SHORT:
            yield from self._run()
            self.found.take_gaps()
            yield
            if not self._backtrack():
                self.exhausted = True
                return

    def _run(self) -> Iterator[None]:
        """Go on to the end of a run, or until it is given up."""
        system, machine = self.system, self.system.machine
        pause = self.work + _PAUSE
        while True:
            steps, noted = machine.steps, len(system.failed)
            ways = system.settle()
            self.work += 1 + (machine.steps - steps) // 100
            if machine.outcome:
                self.found.add_end(system.answers.last)
                return
            if len(system.failed) > noted:
                self._note_failures(system.answers.last, noted)
            if self._cuts_short(len(self.moves), choosing=ways is not None):
                return
            if not (self._move() if ways is None else self._decide(ways)):
                return
            if self.work > pause:
                pause = self.work + _PAUSE
                yield

    def _decide(self, ways: Iterator[Way]) -> bool:
        first, second = next(ways, None), next(ways, None)
        if first is None:
            return False
        if second:
            self.system.answers.decisions += 1
            self.stack.append(_Choice(self._save(), chain([second], ways), self.sleep))
        first()
        return True

    def _move(self) -> bool:
        movers, sleep = self.system.movers(), self.sleep
        awake = [mover for mover in movers if mover not in sleep] if sleep else movers
        if not awake:
            return False
        if len(self.moves) % _PATIENCE < _PATIENCE - 1:
            awake = awake[::-1]
        turn = None
        if len(movers) > 1:
            everything = not self.reduce or type(movers[-1]) is not Process  # a timeout commutes with nothing
            turn = _Turn(self._save(), movers, sleep.copy(), awake if everything else awake[:1])
            self.stack.append(turn)
        self._take(awake[0], turn)
        return True

    def _save(self) -> tuple[Any, ...]:
        return self.system.save(), self.system.save_clocks(), self.uses.copy(), len(self.moves)

    def _restore(self, point: _Turn | _Choice) -> None:
        saved, clocks, uses, moves = point.saved
        self.system.restore(saved)
        self.system.restore_clocks(clocks)
        self.uses, self.sleep = uses.copy(), point.sleep
        del self.moves[moves:]

    def _backtrack(self) -> bool:
        stack = self.stack
        while stack:
            point = stack[-1]
            if isinstance(point, _Choice):
                if way := next(point.ways, None):
                    self._restore(point)
                    way()
                    return True
            elif point.tried < len(point.wanted):
                self._restore(point)
                done, mover = point.wanted[point.tried - 1 : point.tried + 1]
                if self.reduce and type(done) is Process:
                    point.sleep[done] = footprint(done)
                point.tried += 1
                self._take(mover, point)
                return True
            stack.pop()
        return False

    def _take(self, mover: Mover, turn: _Turn | None) -> None:
        moves, uses, index = self.moves, self.uses, len(self.moves)
        rivals: list[int] = []
        if isinstance(mover, Process):
            before = self.system.clocks[mover]
            resources, changes = touched = footprint(mover)
            for resource in resources:
                writer, readers = uses.get(resource, (-1, ()))
                if writer != index:
                    rivals += readers if changes and readers else (writer,) if writer >= 0 else ()
                    uses[resource] = (index, ()) if changes else (writer, (*readers, index))
            if self.sleep or turn:
                self.sleep = {other: its for other, its in self.sleep.items() if commute(its, touched)}
        else:
            before = self.system.clocks[mover.parent] if mover else (1 << index) - 1
            rivals, self.sleep = [*range(index)], {}
        clock, races = before, []
        rivals.sort()
        for rival in reversed(rivals):
            if not clock >> rival & 1:
                races.append(rival)
                clock |= moves[rival].clock
        clock |= 1 << index
        moves.append(_Move(mover, clock, turn))
        if self.reduce:
            for rival in races:
                self._reverse(rival)
        self.system.take_after(mover, clock)

    def _reverse(self, rival: int) -> None:
        """The latest move could have come before `rival`. See to it that some run has it so."""
        moves, turn = self.moves, self.moves[rival].turn
        if turn is None:
            return
        last, independent, starters = len(moves) - 1, 0, []
        for index in range(rival + 1, last + 1):
            move = moves[index]
            if index == last or not move.clock >> rival & 1:
                if not move.clock & independent:
                    if move.mover in turn.wanted or move.mover in turn.sleep:
                        return
                    starters.append(move.mover)
                independent |= 1 << index
        if not self.certified():
            able = [mover for mover in starters if mover in turn.movers][-1:]
            turn.wanted += able or [mover for mover in turn.movers if mover not in (*turn.wanted, *turn.sleep)]
