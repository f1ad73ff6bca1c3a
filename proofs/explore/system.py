"""The real machine, one move at a time.

A move is a step whose order among the processes can matter (see `moves`). `settle` runs everything else, and parks each
process before its next move. A process that computes for long is parked too, so that it cannot keep the others from
their turn. To let it go on is then a move that touches nothing.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from calculus.syntax import terms as t
from calculus.syntax.signatures import Signature
from cek.engine import operations as op
from cek.machine import Machine, Snapshot
from cek.requests import Answer
from cek.scheduler import forks
from cek.scheduler.processes import READY, Join, Process
from proofs.explore.answers import INPUT, Answers, Entry
from proofs.explore.handlers import Handlers, Handling
from proofs.explore.moves import TURN, arms, is_move
from proofs.explore.symbols import Symbol

Mover: TypeAlias = Process | Join | None
"""A process, the fork of a `timeout` whose time is up, or None for what happens when nothing else can."""
Way: TypeAlias = Callable[[], None]


class Saved(NamedTuple):
    machine: Snapshot
    parked: dict[Process, None]
    last: Entry | None
    rest: tuple[Any, ...]


class System:
    pauses_after_calls = False
    """Whether an answer ends a process's turn. A loop of calls would otherwise keep the others waiting for ever."""

    def __init__(self, term: t.Term, input: Signature | None, max_steps: int) -> None:
        """With a type for the input, the term's free variable `INPUT` is unknown."""
        table: dict[Any, Symbol] = {}
        self.term = term
        self.input = Symbol(None, table, "the input") if input else None  # type: ignore[arg-type]
        machine = self.machine = Machine(term, names={INPUT: self.input})
        machine.symbolic = machine.lenient = True
        if self.input:
            self.input.trail, self.input.signature, table[INPUT] = machine.trail, input, self.input
        self.answers = Answers(machine, table, term)
        self.handlers = Handlers(self.answers.errors)
        self.max_steps = max_steps
        self.parked: dict[Process, None] = {}
        """The processes that stand before a move, longest first. They are kept out of the machine's ready queue."""
        self.doomed: tuple[Process, ...] = ()
        """Those about to end the whole run. They go last, so that what the others can do is still seen."""
        self.failed: tuple[Process, ...] = ()
        """The branches that have met a failure that no `try` will catch."""
        self.handling: Handling = frozenset()
        self.updating: Process | None = None
        """The process that is between the two halves of an `update`."""
        self.granted: Process | None = None
        """The process that has been let make its move."""
        self.answered: Process | None = None
        """The process whose turn ends with the answer to its call."""

    def save(self) -> Saved:
        answers = self.answers
        turn = self.updating, self.granted, self.answered
        rest = self.doomed, self.failed, self.handling, turn, answers.decisions
        return Saved(self.machine.snapshot(), self.parked.copy(), answers.last, rest)

    def restore(self, saved: Saved) -> None:
        answers = self.answers
        self.machine.rewind(saved.machine)
        self.parked, answers.last = saved.parked.copy(), saved.last
        self.doomed, self.failed, self.handling, turn, answers.decisions = saved.rest
        self.updating, self.granted, self.answered = turn

    def settle(self) -> Iterator[Way] | None:
        """Run every process up to its next move. Stops early with the ways to go on, where there is a choice."""
        machine = self.machine
        ready, pause = machine.ready, machine.steps + TURN
        while not machine.outcome:
            if machine.calls:
                return self._to_call(next(iter(machine.calls)))
            if not ready or machine.steps >= self.max_steps:
                break
            process = ready[0]
            operation = process.operation
            if operation is None:
                if process is self.updating:
                    machine.compute(self.max_steps - machine.steps)
                elif machine.steps < pause and process is not self.answered:
                    machine.compute(min(pause, self.max_steps) - machine.steps)
                else:
                    self.parked[ready.popleft()] = self.answered = None
                    pause = machine.steps + TURN
            elif process is self.granted:
                if (count := arms(process)) > 1:
                    return iter([partial(self._move, process, arm) for arm in range(count)])
                self._move(process, 0)
            elif type(operation) is op.Exit and operation.failure and operation.failure.fatal:
                self.doomed += (ready.popleft(),)
                self.failed += (process,)
            elif is_move(process, self.updating):
                self.parked[ready.popleft()] = None
            elif type(operation) is op.Await:
                if (ways := self.answers.to_wait(operation.unknown)) is not None:  # type: ignore[arg-type]
                    return ways
                machine.perform()
            else:
                self._perform(process)
        return None

    def _to_call(self, id: str) -> Iterator[Way]:
        if self.pauses_after_calls and (self.parked or self.machine.timers):
            self.answered = self.machine.calls[id].process
        return self.answers.to_call(id)

    def _perform(self, process: Process) -> None:
        operation = process.operation
        if type(operation) is op.Swap:
            self.updating = None
        elif type(operation) is op.LeaveTry:
            self.handling = self.handlers.after(self.handling, process, operation)
        elif type(operation) is op.Exit and operation.failure and self._is_first_to_fail(process):
            self.failed += (process,)
        self.machine.perform()

    def _is_first_to_fail(self, process: Process) -> bool:
        """Whether it is a branch with no `try` around it, and does not only pass on the failure of one of its own."""
        forks_above = [above.join for above in process.lineage() if above.join]
        if not forks_above or any(process in earlier.lineage() for earlier in self.failed):
            return False
        return not any(self.machine.engine.catches(join.state) for join in forks_above)

    def movers(self) -> list[Mover]:
        machine = self.machine
        movers: list[Mover] = [*self.parked]
        if movers and not machine.timers:
            return movers
        stuck = not movers and bool(self.doomed or not machine.awaits_world)
        timers = [join for id, (_, join) in machine.timers.items() if machine.catches(id) or not (movers or stuck)]
        self.answers.injected |= bool(timers and movers)
        return [*movers, *[None] * stuck, *timers]

    def take(self, mover: Mover) -> None:
        """Make a move. `settle` must follow."""
        machine = self.machine
        if type(mover) is Process:
            del self.parked[mover]
            self.granted = mover if mover.operation else None
            machine.ready.append(mover)
            return
        self.updating = None
        if isinstance(mover, Join):
            self.answers.last = Entry(self.answers.last, mover.id, True, {"timeout": mover.id})
            machine.complete(mover.id, Answer())
        elif self.doomed:
            machine.ready.append(self.doomed[0])
            machine.perform()
        else:
            self.answers.last = Entry(self.answers.last, None, None, {"stuck": True})
            forks.unstick(machine, machine.main)
        self.parked = {process: None for process in self.parked if process.status is READY}
        self.doomed = tuple([process for process in self.doomed if process.status is READY])

    def _move(self, process: Process, arm: int) -> None:
        machine, answers, kind = self.machine, self.answers, type(process.operation)
        self.granted, self.updating = None, process if kind is op.Take else None
        timed = process.join if kind is op.Exit and process.join and process.join.id in machine.timers else None
        answers.last = Entry(answers.last, timed and timed.id, False, (process, arm))
        machine.choose = lambda _: arm
        self._perform(process)
