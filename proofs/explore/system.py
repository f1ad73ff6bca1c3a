"""The real machine, one move at a time, with the order in which its moves had to happen.

A clock is a set of moves, as the bits of an integer: those that happen before a process's next one.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any, TypeAlias

from calculus.syntax import terms as t
from calculus.syntax.signatures import Signature
from cek.engine import operations as op
from cek.machine import Machine
from cek.requests import Answer
from cek.scheduler import channels, forks
from cek.scheduler.processes import READY, Join, Process
from cek.values.kinds import Channel
from proofs.explore.answers import INPUT, Answers, Entry
from proofs.explore.moves import is_move
from proofs.explore.symbols import Symbol

Mover: TypeAlias = Process | Join | None
"""A process, the fork of a `timeout` whose time is up, or None for what happens when nothing else can."""
_CHANNEL_MOVES = frozenset({op.Send, op.Receive, op.Close})


class System:
    def __init__(self, term: t.Term, input: Signature | None, max_steps: int) -> None:
        """With a type for the input, the term's free variable `INPUT` is unknown."""
        table: dict[Any, Symbol] = {}
        self.input = Symbol(None, table, "the input") if input else None  # type: ignore[arg-type]
        machine = self.machine = Machine(term, names={INPUT: self.input})
        machine.symbolic = machine.lenient = True
        if self.input:
            self.input.trail, self.input.signature, table[INPUT] = machine.trail, input, self.input
        self.answers = Answers(machine, table)
        self.max_steps = max_steps
        self.parked: dict[Process, None] = {}
        """The processes that stand before a move. They are kept out of the machine's ready queue."""
        self.doomed: tuple[Process, ...] = ()
        """Those about to end the whole run. They go last, so that what the others can do is still seen."""
        self.clocks: dict[Process, int] = {machine.main: 0}
        self.updating: Process | None = None
        self.granted: Process | None = None
        self.sends: dict[Channel, list[tuple[int, Process]]] = defaultdict(list)
        self.receives: dict[Channel, list[int]] = defaultdict(list)
        self.grown: list[list[Any]] = []

    def save(self) -> tuple[Any, ...]:
        answers = self.answers
        own = self.parked.copy(), self.clocks.copy(), self.doomed, self.updating, self.granted, len(self.grown)
        return self.machine.snapshot(), own, answers.last, answers.decisions

    def restore(self, saved: tuple[Any, ...]) -> None:
        snapshot, own, self.answers.last, self.answers.decisions = saved
        parked, clocks, self.doomed, self.updating, self.granted, grown = own
        self.machine.rewind(snapshot)
        self.parked, self.clocks = parked.copy(), clocks.copy()
        while len(self.grown) > grown:
            self.grown.pop().pop()

    def settle(self) -> Iterator[Any] | None:
        """Run every process up to its next move. Stops early with the ways to go on, where there is a choice."""
        machine = self.machine
        ready = machine.ready
        while not machine.outcome:
            if machine.calls:
                return self.answers.to_call(next(iter(machine.calls)))
            if not ready or machine.steps >= self.max_steps:
                break
            process = ready[0]
            operation = process.operation
            if operation is None:
                machine.compute(self.max_steps - machine.steps)
            elif process is self.granted:
                arms = channels.offers(operation) if type(operation) is op.Receive else ()
                if len(arms) > 1:
                    return iter([partial(self._move, process, arm) for arm in range(len(arms))])
                self._move(process, 0)
            elif type(operation) is op.Exit and operation.failure and operation.failure.fatal:
                self.doomed += (ready.popleft(),)
            elif is_move(process, self.updating):
                self.parked[ready.popleft()] = None
            elif type(operation) is op.Await:
                if (ways := self.answers.to_wait(operation.unknown)) is not None:  # type: ignore[arg-type]
                    return ways
                machine.perform()
            else:
                self._perform(process)
        return None

    def _perform(self, process: Process) -> None:
        machine, clocks, kind = self.machine, self.clocks, type(process.operation)
        join = process.join
        started = len(join.children) if join else 0
        machine.perform()
        if process.inner:
            clocks.update(dict.fromkeys(process.inner.children, clocks[process]))
        elif kind is op.Exit and join:
            if len(join.children) > started:
                clocks[join.children[-1]] = clocks[process]
            clocks[join.parent] |= clocks.pop(process)

    def movers(self) -> list[Mover]:
        machine = self.machine
        movers: list[Mover] = [*self.parked]
        if movers and not machine.timers:
            return movers
        stuck = not movers and bool(self.doomed or machine.failing or not machine.timers)
        timers = [join for id, (_, join) in machine.timers.items() if machine.catches(id) or not (movers or stuck)]
        self.answers.injected |= bool(timers and movers)
        return [*movers, *[None] * stuck, *timers]

    def take(self, mover: Mover, clock: int) -> None:
        """Make a move, which happens after the moves in `clock`. `settle` must follow."""
        machine = self.machine
        if type(mover) is Process:
            del self.parked[mover]
            self.clocks[mover], self.granted = clock, mover
            machine.ready.append(mover)
            return
        self.updating = None
        self.clocks = dict.fromkeys(self.clocks, clock)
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
        if kind not in _CHANNEL_MOVES:
            self._perform(process)
            return
        clock = self.clocks[process]
        machine.observer, machine.choose = self._observe, lambda _: arm
        machine.perform()
        machine.observer = None
        for woken in machine.ready:
            self.clocks[woken] |= clock

    def _observe(self, what: str, process: Process, channel: Channel, *_: object) -> None:
        """The k-th receiver goes on after the k-th send, and the k-th sender after the receive that made it room."""
        sends, receives, clocks = self.sends[channel], self.receives[channel], self.clocks
        clock = clocks[process]
        if what == "send":
            if 0 <= (room := len(sends) - channel.capacity) < len(receives):
                clocks[process] |= receives[room]
            sends.append((clock, process))
            self.grown.append(sends)
        elif what == "receive":
            clocks[process] |= sends[len(receives)][0]
            if (freed := len(receives) + channel.capacity) < len(sends):
                clocks[sends[freed][1]] |= clock
            receives.append(clock)
            self.grown.append(receives)
