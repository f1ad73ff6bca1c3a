"""The state that all processes share, and how values and confirmations spread through it.

Between any two steps these hold:

- A process that has not ended is in `ready`, or else is blocked in exactly one thing that will wake it: a channel's
  queue, a fork, a call in `calls`, or the waiters of an `Unknown`.
- `calls` and `timers` are the requests that are out. A request leaves them when it is completed or withdrawn.
- Nothing that a tentative effect does can be seen by another branch or by the world (see `effects`).
- A part is kept on the trail before it changes, so the machine can be rewound. The tables here are copied instead.
- Once there is an `outcome`, no request is out and nothing moves again.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal

from attrs import define, frozen

from calculus.data import Data
from calculus.diagnostics import Diagnostic, Label
from calculus.source import Span
from cek.engine.interface import Engine, EngineState
from cek.engine.operations import Apart, Ask, Assert, Use
from cek.lead import CONFIRMED, NO_LEAD, UNDONE, Doubt, Lead
from cek.requests import FREE, Request, Timer
from cek.scheduler import effects, idling
from cek.scheduler.effects import Effect, tentative
from cek.scheduler.processes import BLOCKED, Join, Process, Processes, Server
from cek.values.data import fitted_data, show
from cek.values.failures import Failure
from cek.values.kinds import PENDING, Cell, Derivation, Unknown, Value, Wait
from cek.values.sizes import fit
from cek.values.trail import Trail

Status = Literal["ok", "failed", "deadlock", "stopped"]


@frozen
class Outcome:
    status: Status
    result: Value = None
    """The value as the machine holds it, functions and all."""
    error: Diagnostic | None = None
    request: str | None = None
    """The call whose failure ended the run, if one did."""

    @property
    def value(self) -> Data:
        return fitted_data(self.result)


@define(eq=False)
class Call:
    id: str
    process: Process
    operation: Ask | Use | Apart | Assert
    state: EngineState
    """Where the process stood, which is where a failure is raised."""
    effect: Effect | None = None
    answer: Unknown | None = None
    """Both None if the process waits for the answer."""
    request: Request | None = None
    lead: Lead = NO_LEAD


class Scheduler(Processes):
    main: Process

    def __init__(self, engine: Engine, overlap: bool) -> None:
        super().__init__(engine, Trail())
        self.overlap = overlap
        self.outcome: Outcome | None = None
        self.cost = FREE
        self.cells: dict[str, Cell] = {}
        """The `shared` ones."""
        self.calls: dict[str, Call] = {}
        """Those that are out."""
        self.timers: dict[str, tuple[Timer, Join]] = {}
        self.failing: dict[Join, list[float]] = {}
        """The forks that hold a branch's failure, each with a key that sorts children first, left to right."""
        self.servers: dict[Server, None] = {}
        """The replicated inputs that have not ended."""
        self.issued: list[Request] = []
        self.withdrawn: list[str] = []
        self.live = 1
        """How many processes have not ended."""
        self.serial = 0
        """That of the newest effect."""
        self.unconfirmed = 0
        """How many effects are tentative."""
        self.wasted = 0
        """How many steps ran ahead and were undone. They do not count against a limit on steps."""
        self.guards_wait = False
        """For a recorded run of 0.1.0, in which no call ran ahead of an assertion."""
        self.symbolic = False
        """For the explorer: requests go out empty, without waiting for what they would hold."""
        self.lenient = False
        """For following a story: a conflict is only noted, and being stuck is dealt with in an `advance` of its own."""
        self.conflict: Diagnostic | None = None
        self.reached: tuple[Span | str, ...] = ()
        """The bounds that were reached, as a `Note` names them."""

    @property
    def awaits_world(self) -> bool:
        """Whether a run in which no process can move must wait. A clock is awaited only if nothing else is due."""
        return bool(self.calls or (self.timers and not self.failing and not idling.finished(self.servers)))

    def issue(self, process: Process, request: Request) -> None:
        self.issued.append(request)
        if self.observer:
            self.observer("request", process, request)

    def withdraw(self, id: str) -> None:
        if self.calls.pop(id, None) or self.timers.pop(id, None):
            self.withdrawn.append(id)

    def end(self, outcome: Outcome) -> None:
        if self.outcome is None:
            self.outcome = outcome
            for id in [*self.calls, *self.timers]:
                self.withdraw(id)

    def succeed(self, value: Value, span: Span) -> None:
        """End with a value, unless it or a `shared` cell is too large to write out."""
        stored = [(cell.value, cell.span) for cell in self.cells.values()]
        for result, place in [(value, span), *stored]:
            try:
                fit(result, wait=False)
            except Failure as failure:
                return self.abort(failure.at(place))
        self.end(Outcome("ok", value))

    def abort(self, failure: Failure, group: Join | None = None) -> None:
        """End with a failure. How far any branches had got depends on the schedule, so their writes are taken back."""
        group = group or self.main.inner
        if group and group.overwritten and self.outcome is None:
            for cell, value in group.overwritten.items():
                self.trail.keep(cell)
                cell.value = value
        labels = [Label(failure.span)]
        if failure.branch:
            name, span = failure.branch
            same = span.source is failure.span.source and span.line == failure.span.line
            labels = [Label(failure.span, f"in branch {name}")]
            if not same:
                labels.append(Label(span, f"branch {name}"))
        try:
            message = show(failure.message)
        except Wait:
            message = "(a text that depends on an answer)"
        except Failure:
            message = "(a value that is too large to write out)"
        status: Status = "stopped" if failure.fatal and failure.kind == "limit" else "failed"
        error = Diagnostic(failure.kind, message, tuple(labels), failure.hint)
        self.end(Outcome(status, None, error, failure.request))

    def learn(self, unknown: Unknown, value: Value) -> None:
        """Give an unknown its value, and go on with everything that waited for it."""
        for waiter in self.derive(unknown, value):
            waiter()

    def derive(self, unknown: Unknown, value: Value) -> Iterator[Callable[[], object]]:
        """Give an unknown its value, and compute those that follow from it. Yields all else that waited for them."""
        todo = [(unknown, value)]
        for unknown, value in todo:
            self.trail.keep(unknown)
            waiters = unknown.waiters
            unknown.value, unknown.waiters = value, []
            for waiter in waiters:
                if not isinstance(waiter, Derivation):
                    yield waiter
                    continue
                self.trail.ahead_of = waiter.ahead_of
                try:
                    todo.append((waiter.result, waiter.function(*waiter.arguments)))
                except Wait as wait:
                    wait.unknown.notify(waiter)
                except Failure as failure:
                    self._abort_in_turn(failure, Doubt(filter(None, waiter.ahead_of)))

    def _abort_in_turn(self, failure: Failure, doubt: Doubt) -> None:
        """A limit was met by a step that ran ahead. It ends the run only if that step turns out to have been due."""
        if doubt.is_undone:
            return
        earlier = [effect for effect in doubt if isinstance(effect, Effect) and tentative(effect)]
        if not earlier:
            return self.abort(failure)
        effect = self.effect(*earlier)
        effect.commit = partial(self.abort, failure)
        for before in earlier:  # ahead of what the process went on to do
            before.after.insert(0, before.after.pop())

    def wait_for(self, process: Process, unknown: Unknown) -> None:
        """Block the moving process. It tries its operation again when the unknown arrives."""
        operation = process.operation

        def wake() -> None:
            if process.operation is operation and process.status is BLOCKED:
                self.wake(process)

        unknown.notify(wake)
        self.block()

    def settled(self, process: Process) -> bool:
        """Whether none of the calls in the moving process's graph can still fail. If not, it is made to wait."""
        last = process.last
        if last is None or last.value is not PENDING:
            return True
        self.wait_for(process, last)
        return False

    def caught_up(self, process: Process) -> bool:
        """Whether all that came before the moving process was set apart is confirmed. If not, it is made to wait."""
        if process.apart:
            for effect in process.apart.calls:
                if effect.value is PENDING:
                    self.wait_for(process, effect)
                    return False
        return True

    def in_order(self, process: Process) -> bool:
        """Whether nothing that the moving process did can still be undone. If not, it is made to wait for that."""
        return not self.unconfirmed or (self.settled(process) and self.caught_up(process))

    def effect(self, *after: Effect | None) -> Effect:
        self.serial += 1
        self.unconfirmed += 1
        effect = Effect(self.trail, self.serial)
        for earlier in after:
            effect.follow(earlier)
        return effect

    def in_turn(self, process: Process, commit: Callable[[], None]) -> Effect | None:
        """Do something now, or else once all that the process did before is confirmed."""
        if not tentative(process.last):
            commit()
            return None
        effect = process.last = self.effect(process.last)
        effect.commit = commit
        return effect

    def release(self, effect: Effect) -> None:
        """One thing that an effect waited for has happened."""
        todo = [effect]
        while todo and self.outcome is None:
            effect = todo.pop()
            if effect.value is not PENDING:
                continue
            self.trail.keep(effect)
            effect.missing -= 1
            if effect.missing:
                continue
            self.unconfirmed -= 1
            effect.value = CONFIRMED
            if effect.commit:
                effect.commit()
            todo += reversed(effect.after)
            effect.before, effect.after, effect.commit, effect.undo = [], [], None, None
            if effect.waiters and self.outcome is None:
                self.learn(effect, effect.value)

    def undo(self, start: list[Effect], backwards: bool = False) -> None:
        """Undo some effects with all after them, or with all before them that are still tentative."""
        undone = effects.undo(start, lambda effect: effect.before if backwards else effect.after)
        self.unconfirmed -= len(undone)
        for effect in undone:
            self.wasted += effect.steps
            self.learn(effect, UNDONE)
