"""The machine: it runs processes until they need the world, and hands out requests. It does no I/O.

Given the same completions at the same steps, and the same choices, it does the same thing.
"""

from collections import deque
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from calculus import limits
from calculus.diagnostics import Diagnostic, Label
from calculus.library import Library
from calculus.syntax import terms as t
from calculus.syntax.walk import subterms
from cek.engine import operations as op
from cek.engine.recursive import Recursive
from cek.engine.stepping import Cek, Engine, position
from cek.requests import FREE, Completion, Data, Request
from cek.scheduler import calls, channels, forks, store
from cek.scheduler.processes import Process
from cek.scheduler.state import Core, Outcome
from cek.values.data import to_data
from cek.values.kinds import PENDING, Failure, Value

SLICE = 50_000
"""After this many steps the next process gets its turn."""
SILENT = frozenset({op.Await, op.EnterTry, op.LeaveTry})
"""Operations that only keep overlap in order. They are no step, and no point at which schedules differ."""
_NONE: Mapping[Any, Any] = MappingProxyType({})
_SMALL = 200  # terms
_CONCURRENT = frozenset({"pmap", "pmap_limit", "Pair", "timeout"})


class Snapshot(NamedTuple):
    mark: int
    steps: int
    rest: tuple[Any, ...]


class Machine(Core):
    def __init__(
        self,
        term: t.Term,
        engine: str = "cek",
        overlap: bool = False,
        max_steps: int | None = None,
        choose: Callable[[int], int] | None = None,
        fine: bool = False,
        names: Mapping[str, Value] = _NONE,
        library: Library | None = None,
    ) -> None:
        """`choose(n)` picks one of n processes or `select` arms; without it the leftmost goes first.

        `fine` gives every subterm steps of its own, and `names` gives values to free variables.
        Overlap is only for programs that have been checked, and only the CEK engine has it.
        """
        recursive = engine == "recursive" or (engine == "adaptive" and _small_and_sequential(term))
        chosen: Engine = Recursive() if recursive else Cek(fine)
        super().__init__(chosen, overlap and not recursive)
        self.max_steps = max_steps
        self.choose = choose
        self.steps = 0
        self.main = Process(chosen.begin(term, names), term.span)
        self.ready.append(self.main)

    @property
    def busy(self) -> bool:
        """Whether `advance` has something to do without a completion."""
        return self.outcome is None and bool(self.ready or not (self.calls or (self.timers and not self.failing)))

    def advance(self, steps: int = SLICE, to_request: bool = False) -> list[Request]:
        """Run until nothing can move, or for some steps, or up to the next request. Gives the new requests."""
        ready, stop = self.ready, self.steps + steps
        pause = min(stop, self._turn_ends())
        while self.outcome is None and not (to_request and self.issued):
            if not ready:
                if (self.lenient and steps and self.steps >= stop) or not forks.unstick(self, self.main):
                    break
                continue
            operation = ready[0].operation
            if type(operation) in SILENT:
                self.perform()
                continue
            if self.steps >= stop:
                break
            if self.steps == self.max_steps:
                self._out_of_steps()
                break
            if operation is None:
                self.compute(pause - self.steps)
            else:
                self.perform()
                if self.choose and len(ready) > 1:
                    self.focus(ready[self.choose(len(ready))])
            if self.steps >= pause:
                if self.steps % SLICE == 0 and ready:
                    self._end_turn()
                pause = min(stop, self._turn_ends())
        issued, self.issued = self.issued, []
        return [new for new in issued if new.id in self.calls or new.id in self.timers] if self.withdrawn else issued

    def complete(self, id: str, completion: Completion) -> None:
        """Say how a request went. For one that was withdrawn, only the cost counts."""
        if completion.cost is not FREE:
            cost = self.cost + completion.cost
            if not self.cost <= cost:
                raise ValueError(f"a step cannot lower the cost, but {completion.cost} would")
            self.cost = cost
        if made := self.calls.pop(id, None):
            calls.complete(self, made, completion)
        elif id in self.timers:
            forks.expire(self, id)

    def take_withdrawn(self) -> list[str]:
        """The requests that are no longer wanted."""
        withdrawn, self.withdrawn = self.withdrawn, []
        return withdrawn

    def store(self) -> dict[str, Data]:
        return {name: _stored(cell.value) for name, cell in self.cells.items()}

    def catches(self, id: str) -> bool:
        """Whether some `try` stands around a request that is out."""
        made = self.calls.get(id)
        if made and self.engine.catches(made.state):
            return True
        join = made.process.join if made else self.timers[id][1]
        while join and not self.engine.catches(join.state):
            join = join.parent.join
        return join is not None

    def focus(self, process: Process) -> None:
        """Make a ready process the one that moves."""
        if self.ready[0] is not process:
            self.ready.remove(process)
            self.ready.appendleft(process)

    def compute(self, fuel: int) -> None:
        """Run the moving process towards its next operation."""
        process = self.ready[0]
        self.trail.keep(process)
        if self.unconfirmed > calls.WINDOW and not self.settled(process):
            return
        still = self.direct and len(self.ready) == 1 and not self.calls and not self.timers
        process.state, process.operation, steps = self.engine.run(process.state, fuel, self.direct if still else _NONE)
        self.steps += steps

    def perform(self) -> None:
        """Carry out the operation that the moving process has reached."""
        process = self.ready[0]
        kind = type(process.operation)
        self.trail.keep(process)
        self.steps += kind not in SILENT
        try:
            _RULES[kind](self, process, process.operation)
        except Failure as failure:
            self.throw(process, failure)

    def snapshot(self) -> Snapshot:
        """A point to `rewind` to, on the CEK engine. Rewinding spoils the snapshots taken after its own."""
        tables = self.cells.copy(), self.calls.copy(), self.timers.copy(), self.failing.copy()
        rest = self.outcome, self.cost, self.live, self.serial, self.unconfirmed, self.conflict, tuple(self.ready)
        return Snapshot(self.trail.mark(), self.steps, (*rest, tables))

    def rewind(self, snapshot: Snapshot) -> None:
        self.trail.rewind(snapshot.mark)
        self.steps = snapshot.steps
        self.outcome, self.cost, self.live, self.serial, self.unconfirmed, self.conflict, ready, tables = snapshot.rest
        self.ready = deque(ready)
        self.cells, self.calls, self.timers, self.failing = [table.copy() for table in tables]
        self.issued, self.withdrawn = [], []

    def _turn_ends(self) -> int:
        end = self.steps - self.steps % SLICE + SLICE
        return end if self.max_steps is None else min(end, self.max_steps)

    def _end_turn(self) -> None:
        process = self.ready[0]
        if self.engine.depth(process.state) > limits.CONTINUATION_FRAMES:
            message = f"more than {limits.CONTINUATION_FRAMES:,} calls wait for one another"
            hint = "look for a recursion that never ends, or make the recursive call a tail call"
            self.trail.keep(process)
            failure = Failure("limit", message, self._position(process), hint, fatal=True)
            process.state, process.operation = self.engine.throw(process.state, failure), None
        self.ready.rotate(-1)

    def _out_of_steps(self) -> None:
        here = Label(self._position(self.ready[0]), "it had got this far")
        error = Diagnostic("steps", f"stopped after {self.steps:,} steps", (here,), "raise `--max-steps` to go further")
        self.end(Outcome("stopped", None, error))

    def _position(self, process: Process) -> Any:
        return position(process.state) if isinstance(self.engine, Cek) else process.span


def _stored(value: Value) -> Data:
    try:
        return to_data(value)
    except Failure:  # only after a run that did not end well
        return "<too large>"


def _small_and_sequential(term: t.Term) -> bool:
    for count, part in enumerate(subterms(term)):
        if count > _SMALL or isinstance(part, t.Par | t.Nu) or (isinstance(part, t.Var) and part.name in _CONCURRENT):
            return False
    return True


def _await(machine: Machine, process: Process, operation: op.Await) -> None:
    if operation.unknown.value is PENDING:
        machine.wait_for(process, operation.unknown)
    else:
        process.operation = None


def _when_settled(rule: Callable[[Machine, Process, Any], None]) -> Callable[[Machine, Process, Any], None]:
    """Others would see it, so it waits for the calls before it."""
    return lambda machine, process, operation: rule(machine, process, operation) if machine.settled(process) else None


_RULES: dict[type, Callable[[Machine, Process, Any], None]] = {
    op.Allocate: store.allocate,
    op.Read: store.access,
    op.Write: store.access,
    op.Take: store.access,
    op.Swap: store.access,
    op.Send: _when_settled(channels.send),
    op.Receive: _when_settled(lambda machine, process, wish: channels.receive(machine, process, wish, machine.choose)),
    op.Close: _when_settled(channels.close),
    op.Fork: forks.fork,
    op.Consult: calls.consult,
    op.Exit: forks.leave,
    op.Ask: calls.call,
    op.Use: calls.call,
    op.Await: _await,
    op.EnterTry: calls.enter_try,
    op.LeaveTry: calls.leave_try,
}
