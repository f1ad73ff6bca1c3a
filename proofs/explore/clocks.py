"""A system that also knows the order in which its moves had to happen.

A clock is a set of moves, as the bits of an integer: those that happen before a process's next one.
"""

from collections import defaultdict
from typing import Any

from calculus.syntax import terms as t
from calculus.syntax.signatures import Signature
from cek.engine import operations as op
from cek.scheduler.processes import Process
from cek.values.kinds import Channel
from proofs.explore.system import Mover, System

_CHANNEL_MOVES = frozenset({op.Send, op.Receive, op.Select, op.Accept, op.Close})


class Clocked(System):
    def __init__(self, term: t.Term, input: Signature | None, max_steps: int) -> None:
        super().__init__(term, input, max_steps)
        self.clocks: dict[Process, int] = {self.machine.main: 0}
        self.sends: dict[Channel, list[tuple[int, Process]]] = defaultdict(list)
        self.receives: dict[Channel, list[int]] = defaultdict(list)
        self.grown: list[list[Any]] = []
        """The lists above, once for each item that was added."""

    def save_clocks(self) -> tuple[dict[Process, int], int]:
        return self.clocks.copy(), len(self.grown)

    def restore_clocks(self, saved: tuple[dict[Process, int], int]) -> None:
        clocks, grown = saved
        self.clocks = clocks.copy()
        while len(self.grown) > grown:
            self.grown.pop().pop()

    def take_after(self, mover: Mover, clock: int) -> None:
        """Make a move, which happens after the moves in `clock`."""
        if type(mover) is Process:
            self.clocks[mover] = clock
        else:
            self.clocks = dict.fromkeys(self.clocks, clock)
        self.take(mover)

    def _perform(self, process: Process) -> None:
        machine, clocks, kind = self.machine, self.clocks, type(process.operation)
        if kind in _CHANNEL_MOVES:
            clock, machine.observer = clocks[process], self._observe
            machine.perform()
            machine.observer = None
            for woken in machine.ready:
                clocks[woken] |= clock
            return
        join = process.join
        started = len(join.children) if join else 0
        super()._perform(process)
        if process.inner:
            clocks.update(dict.fromkeys(process.inner.children, clocks[process]))
        elif kind is op.Exit and join:
            if len(join.children) > started:
                clocks[join.children[-1]] = clocks[process]
            clocks[join.parent] |= clocks.pop(process)

    def _observe(self, what: str, process: Process, channel: Channel | None = None, *_: object) -> None:
        """The k-th receiver goes on after the k-th send, and the k-th sender after the receive that made it room."""
        if channel is None:  # a listener starts, after the one before it took its message
            assert process.join
            copy, listener = process.join.children[-2:]
            self.clocks[listener] = self.clocks[copy]
            return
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
