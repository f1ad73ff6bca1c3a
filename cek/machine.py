"""The machine: it runs processes until they need the world, and hands out requests. It does no I/O.

The process at the front of the ready queue moves. `compute` lets the engine step it up to an operation, such as a send
or a call, and `perform` hands that to the scheduler's rule for it, in `_RULES` below. A call becomes a request, which
`advance` gives to the driver, and whose answer comes back through `complete`.

Given the same completions at the same steps, and the same choices, it does the same thing.
"""

from collections import deque
from collections.abc import Callable, Mapping
from hashlib import blake2b
from types import MappingProxyType
from typing import Any, NamedTuple

from calculus import core, limits
from calculus.data import Data
from calculus.diagnostics import Diagnostic, Label
from calculus.library import Library, standard
from calculus.program import Program
from calculus.source import Span
from calculus.syntax import terms as t
from calculus.syntax.walk import subterms
from cek.engine import operations as op
from cek.engine.interface import Engine
from cek.engine.programs import staged
from cek.engine.recursive import Recursive
from cek.engine.stepping import Cek
from cek.requests import FREE, Completion, Request
from cek.scheduler import calls, channels, forks, notes, store
from cek.scheduler.effects import Effect, tentative
from cek.scheduler.processes import Process
from cek.scheduler.state import Outcome, Scheduler
from cek.values.data import to_data
from cek.values.failures import Failure
from cek.values.kinds import PENDING, Value

SLICE = 50_000
"""After this many steps the next process gets its turn."""
SILENT = frozenset({op.Await, op.Assert, op.EnterTry, op.LeaveTry, op.Note})
"""These only keep overlap in order, or make a note. They are no step, and no point at which schedules differ."""
_NONE: Mapping[Any, Any] = MappingProxyType({})
_SMALL = 200  # terms
_CONCURRENT = frozenset({"pmap", "pmap_limit", "Pair", "timeout"})


class Snapshot(NamedTuple):
    """The parts that change in place are on the trail, so only its length is here."""

    mark: int
    steps: int
    scalars: tuple[Any, ...]
    ready: tuple[Process, ...]
    tables: tuple[dict[Any, Any], ...]
    reached: tuple[Span | str, ...]


class Machine(Scheduler):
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
        seed: int | None = None,
        inside: Program | None = None,
    ) -> None:
        """`choose(n)` picks one of n processes or `select` arms; without it the leftmost goes first. It also picks for
        `one_of`, unless there is a `seed`.

        `fine` gives every subterm steps of its own, and `names` gives values to free variables. With
        `inside`, the term stands in the scope of that program's definitions.
        Overlap is only for programs that have been checked, and only the CEK engine has it.
        """
        library = library or standard()
        if inside and (engine != "cek" or fine or names):
            term, inside = inside.around(term), None
        recursive = engine == "recursive" or (engine == "adaptive" and _small_and_sequential(term))
        chosen: Engine = Recursive(library) if recursive else Cek(library, fine)
        super().__init__(chosen, overlap and not recursive)
        self.guards_wait = library.is_of_0_1_0
        self.max_steps = max_steps
        self.choose = choose
        self.seed = seed
        self.steps = 0
        self._noted = 0
        self.main = _main_process(chosen, term, names, inside)
        self.ready.append(self.main)

    @property
    def busy(self) -> bool:
        """Whether `advance` has something to do without a completion."""
        return self.outcome is None and (bool(self.ready) or not self.awaits_world)

    def advance(self, steps: int = SLICE) -> list[Request]:
        """Run until nothing can move, or for some steps. Gives the new requests."""
        ready, stop = self.ready, self.steps + steps
        pause = self._next_pause(stop)
        while self.outcome is None:
            if not ready:
                left_for_later = self.lenient and steps > 0 and self.steps >= stop
                if self.calls or self.awaits_world or left_for_later:
                    break
                forks.unstick(self, self.main)
                continue
            operation = ready[0].operation
            if operation is not None and type(operation) in SILENT:
                self.perform()
                continue
            if self.steps >= pause:
                if self.steps >= stop:
                    break
                if self.max_steps is not None and self.steps >= self.max_steps + self.wasted:
                    if self.in_order(ready[0]):
                        self._out_of_steps()
                    continue
            if operation is None:
                self.compute(pause - self.steps)
            else:
                self.perform()
                if self.choose and len(ready) > 1:
                    self.focus(ready[self.choose(len(ready))])
            if self.steps >= pause:
                if self.steps % SLICE == 0 and ready:
                    self._end_turn()
                pause = self._next_pause(stop)
        issued, self.issued = self.issued, []
        if not self.withdrawn:
            return issued
        return [request for request in issued if request.id in self.calls or request.id in self.timers]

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

    def take_notes(self) -> list[str]:
        """On the bounds that have been reached since this was last called."""
        if self._noted == len(self.reached):
            return []
        fresh, self._noted = self.reached[self._noted :], len(self.reached)
        return [notes.in_words(reached) for reached in fresh]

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

    def waits_for_a_model(self, timer: str) -> bool:
        """Whether a request to a model is out inside a `timeout`."""
        return any(id.startswith(f"{timer}.") and type(made.operation) is op.Ask for id, made in self.calls.items())

    def focus(self, process: Process) -> None:
        """Make a ready process the one that moves."""
        if self.ready[0] is not process:
            self.ready.remove(process)
            self.ready.appendleft(process)

    def pick(self, process: Process, count: int) -> int:
        """Which of its items a `one_of` gives."""
        return self.choose(count) if self.choose and self.seed is None else self.draw(process, count)

    def draw(self, process: Process, count: int) -> int:
        """By the seed and the place in the tree of processes, which no schedule, overlap or resume can change."""
        place = f"{self.seed or 0} {process.next_id()}"
        return int.from_bytes(blake2b(place.encode(), digest_size=8).digest()) % count

    def compute(self, fuel: int) -> None:
        """Run the moving process towards its next operation."""
        process = self.ready[0]
        self.trail.keep(process)
        if self.unconfirmed:
            if self.unconfirmed > calls.WINDOW and not self.settled(process):
                return
            self.trail.ahead_of = process.ahead_of
        process.state, process.operation, steps = self.engine.run(process.state, fuel)
        self.steps += steps
        if self.max_steps is not None:
            self._count_if_ahead(process, steps)

    def perform(self) -> None:
        """Carry out the operation that the moving process has reached."""
        process = self.ready[0]
        kind = type(process.operation)
        self.trail.keep(process)
        self.steps += kind not in SILENT
        if self.max_steps is not None:
            self._count_if_ahead(process, kind not in SILENT)
        try:
            _RULES[kind](self, process, process.operation)
        except Failure as failure:
            self.throw(process, failure)

    def snapshot(self) -> Snapshot:
        """A point to `rewind` to, on the CEK engine. Rewinding spoils the snapshots taken after its own."""
        scalars = self.outcome, self.cost, self.live, self.serial, self.unconfirmed, self.wasted, self.conflict
        tables = self.cells.copy(), self.calls.copy(), self.timers.copy(), self.failing.copy(), self.servers.copy()
        return Snapshot(self.trail.mark(), self.steps, scalars, tuple(self.ready), tables, self.reached)

    def rewind(self, snapshot: Snapshot) -> None:
        self.trail.rewind(snapshot.mark)
        self.steps = snapshot.steps
        self.outcome, self.cost, self.live, self.serial, self.unconfirmed, self.wasted, self.conflict = snapshot.scalars
        self.reached, self._noted = snapshot.reached, min(self._noted, len(snapshot.reached))
        self.ready = deque(snapshot.ready)
        self.cells, self.calls, self.timers, self.failing, self.servers = [table.copy() for table in snapshot.tables]
        self.issued, self.withdrawn = [], []

    def _next_pause(self, stop: int) -> int:
        """At the end of this turn, at `stop` or at the limit on steps, whichever comes first."""
        end = self.steps - self.steps % SLICE + SLICE
        pause = end if end < stop else stop
        return pause if self.max_steps is None else min(pause, self.max_steps + self.wasted)

    def _count_if_ahead(self, process: Process, steps: int) -> None:
        for effect in process.ahead_of:
            if isinstance(effect, Effect) and tentative(effect):
                self.trail.keep(effect)
                effect.steps += steps
                return

    def _end_turn(self) -> None:
        process = self.ready[0]
        if self.engine.depth(process.state) > limits.CONTINUATION_FRAMES:
            message = f"more than {limits.CONTINUATION_FRAMES:,} calls wait for one another"
            hint = "look for a recursion that never ends, or make the recursive call a tail call"
            self.trail.keep(process)
            failure = Failure("limit", message, self.engine.position(process.state), hint, fatal=True)
            process.state, process.operation = self.engine.throw(process.state, failure), None
        self.ready.rotate(-1)

    def _out_of_steps(self) -> None:
        here = Label(self.engine.position(self.ready[0].state), "it had got this far")
        error = Diagnostic(
            "steps", f"stopped after {self.max_steps:,} steps", (here,), "raise `--max-steps` to go further"
        )
        self.end(Outcome("stopped", None, error))


def _stored(value: Value) -> Data:
    try:
        return to_data(value)
    except Failure:  # only after a run that did not end well
        return "<too large>"


@limits.deep_if_need_be
def _main_process(engine: Engine, term: t.Term, names: Mapping[str, Value], inside: Program | None) -> Process:
    if inside:
        definitions = staged(inside)
        return Process(definitions.begin(term), definitions.span)
    return Process(engine.begin(core.lower(term), names), term.span)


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


def _receive(machine: Machine, process: Process, operation: op.Receive) -> None:
    channels.select(machine, process, operation, machine.choose)


def _pick(machine: Machine, process: Process, operation: op.Pick) -> None:
    index = machine.pick(process, len(operation.items))
    if machine.observer:
        machine.observer("pick", process, None, operation.items[index])
    machine.resume(process, operation.items[index])


_Rule = Callable[[Machine, Process, Any], None]


def _when_settled(rule: _Rule) -> _Rule:
    """Others would see the operation, so it waits for the calls before it."""

    def perform(machine: Machine, process: Process, operation: op.Operation) -> None:
        if machine.in_order(process):
            rule(machine, process, operation)

    return perform


_RULES: dict[type, _Rule] = {
    op.Allocate: store.allocate,
    op.Read: store.access,
    op.Write: store.access,
    op.Take: store.access,
    op.Swap: store.access,
    op.Send: _when_settled(channels.send),
    op.Receive: _when_settled(_receive),
    op.Select: _when_settled(_receive),
    op.Accept: _when_settled(_receive),
    op.Pick: _pick,
    op.Close: _when_settled(channels.close),
    op.Fork: forks.fork,
    op.Replicate: _when_settled(forks.fork),
    op.Apart: calls.set_apart,
    op.Exit: forks.leave,
    op.Ask: calls.call,
    op.Use: calls.call,
    op.Await: _await,
    op.Assert: calls.guard,
    op.EnterTry: calls.enter_try,
    op.LeaveTry: calls.leave_try,
    op.Note: notes.note,
}
