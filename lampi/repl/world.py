"""How the prompt's requests are carried out: by the runtime's own driver, under one budget for the whole session."""

import os
import signal
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from threading import current_thread, main_thread
from typing import TYPE_CHECKING

from attrs import evolve

from calculus.diagnostics import Diagnostic, LampiError, error
from calculus.syntax import terms as t
from cek.machine import SLICE, Machine
from cek.requests import Ask, Completion, Data, Request, Use
from cek.scheduler.state import Outcome
from lampi.display import Display
from lampi.viewer.timeline import SIMULATED, Origin, Timeline
from runtime.driver import Driver
from runtime.identity import name_of
from runtime.journal.records import Event, History, Log, Record
from runtime.models.simulator import Simulator
from runtime.options import Options
from runtime.policy.policy import Policy
from runtime.policy.routes import endpoint_of
from runtime.world import LocalWorld

if TYPE_CHECKING:
    from runtime.threads import PrivateLoop


class World:
    def __init__(self, options: Options, at_terminal: bool) -> None:
        self.options = options
        self.ledger = options.ledger()
        self.log = Log(store=self._keep, on_event=self._hear)
        self._display = Display(simulated=False)
        self._local = LocalWorld(
            self.log, trusted=options.trusted, approve=self._display.approve if at_terminal else None
        )
        self._driver: Driver | None = None
        self._loop: PrivateLoop | None = None
        self.interrupted = False
        """Whether Ctrl-C has ever been pressed."""
        self._unchecked = False
        self._forget()

    def switch(self, simulate: bool, model: str | None = None) -> None:
        self.options = evolve(self.options, simulate=simulate, model=model or self.options.model)

    def serve(self, timeline: Timeline) -> None:
        """From now on, requests are this timeline's."""
        timeline.origin = self._origin
        self._forget()

    def run(self, timeline: Timeline, limit: int, checked: bool) -> Diagnostic | None:
        """Run a new timeline, with its calls side by side. Gives the reason if it stopped short of an outcome."""
        self._unchecked = not checked
        try:
            return self._drive(_Leash(timeline, limit), None)
        finally:
            self._unchecked = False

    def answer(self, timeline: Timeline, request: Ask | Use) -> None:
        """Carry out one request. Raises LampiError if it cannot be."""
        asked_before = self._done[request.id]  # on another way through the run, and so with another argument
        self._local.run = f"{self._key}.{asked_before}" if asked_before else self._key
        if (problem := self._drive(_Errand(timeline), [request])) and not timeline.halted:
            raise LampiError(problem)

    @contextmanager
    def gently(self, timeline: Timeline) -> Iterator[None]:
        """Let Ctrl-C halt a timeline between steps, where no answer can be lost. A second one is not held back."""

        def interrupt(*_: object) -> None:
            urgent = timeline.halted or self._local.calling
            timeline.halted = self.interrupted = True
            self._interrupt()
            if urgent:
                raise KeyboardInterrupt

        before = signal.signal(signal.SIGINT, interrupt) if current_thread() is main_thread() else None
        try:
            yield
        except KeyboardInterrupt:
            timeline.recover()
            raise
        finally:
            timeline.halted = False
            if before is not None:
                signal.signal(signal.SIGINT, before)

    def close(self) -> None:
        if self._loop:
            self._loop.run(self._local.close())
            self._loop.close()

    def _forget(self) -> None:
        self._key = self._local.run = os.urandom(8).hex()
        self._history, self._done = History(), Counter[str]()
        self._bodies: dict[str, list[Data]] = defaultdict(list)

    def _drive(self, machine: "_Leash", out: list[Request] | None) -> Diagnostic | None:
        simulator = Simulator(self.options) if self.options.simulate else None
        policy = Policy(self.options, self.ledger, self.log, self._history, prepare=self._prepare, simulate=simulator)
        driver = self._driver = Driver(machine, policy, self._local, out)
        try:
            while not driver.finished and not machine.timeline.halted:
                driver.pump()
                if machine.tired:
                    break
                if driver.must_wait:
                    self._private_loop().run(driver.wait())
        finally:
            self._driver = None
            ending = driver.close()
            self._display.close()
            if self._loop:
                self._loop.run(driver.buried())
        return None if machine.outcome else ending.error

    def _interrupt(self) -> None:
        if self._driver:
            self._driver.interrupt()

    def _private_loop(self) -> "PrivateLoop":
        if self._loop is None:
            from runtime.threads import PrivateLoop

            self._loop = PrivateLoop(self._interrupt)
        return self._loop

    def _prepare(self, request: Ask | Use) -> None:
        if self._unchecked and not (isinstance(request, Use) and request.tool.readonly):
            problem = f"this input did not pass the checks, so `{name_of(request)}` was not called"
            raise error("config", problem, request.span)
        if isinstance(request, Use):
            self._local.bind(request.tool)
        else:
            self._local.connect(endpoint_of(request.agent, self.options), request.agent.span)

    def _origin(self, request: Request) -> Origin:
        if not isinstance(request, Ask):
            return Origin("tool")
        bodies = self._bodies.pop(request.id, [])
        return SIMULATED if self.options.simulate else Origin("live", lambda: bodies, real=True)

    def _hear(self, event: Event) -> None:
        if event.kind == "call" and event.data and event.data not in self._bodies[event.id]:
            self._bodies[event.id].append(event.data)
        stepping = self._driver and isinstance(self._driver.machine, _Errand)
        if not self.options.simulate and not (stepping and event.kind in ("answer", "result", "fault")):
            self._display(event)
        elif not self.options.simulate:
            self._display.close()
            self._display = Display(simulated=False)

    def _keep(self, records: list[Record]) -> None:
        """Remember what is unfinished, so that a tool that was cut off is not run again unasked."""
        history = self._history
        for record in records:
            if record[0] != "done":
                history.add(record)
                continue
            self._done[id := record[1]] += 1
            history.begun.discard(id)
            for table in history.slips, history.costs, history.decisions:
                table.pop(id, None)


class _Leash(Machine):
    """What the driver holds in place of a timeline, so that it can let go without ending the run."""

    def __init__(self, timeline: Timeline, limit: int = 0) -> None:
        super().__init__(t.Lit(None))
        self.timeline, self.limit = timeline, limit

    @property
    def busy(self) -> bool:
        return self.timeline.busy and not self.tired

    @property
    def tired(self) -> bool:
        return self.timeline.position >= self.limit and self.timeline.outcome is None

    def advance(self, steps: int = SLICE, to_request: bool = False) -> list[Request]:
        requests = self.timeline.advance(max(0, min(steps, self.limit - self.timeline.position)))
        self.outcome, self.withdrawn = self.timeline.outcome, self.timeline.take_withdrawn()
        return [] if self.tired else requests

    def complete(self, id: str, completion: Completion) -> None:
        self.timeline.complete(id, completion)


class _Errand(_Leash):
    """A run that is over with its first completion."""

    busy = tired = False

    def advance(self, steps: int = SLICE, to_request: bool = False) -> list[Request]:
        return []

    def complete(self, id: str, completion: Completion) -> None:
        self.timeline.complete(id, completion)
        self.outcome = Outcome("ok")
