"""How the prompt's requests are carried out: by the runtime's own driver, under one budget for the whole session.

The ledger, the log's cost and the open connections last as long as the session. A driver lasts for one input, or for
one request while stepping, and is closed before the prompt returns. The timeline outlives it, so the driver is given a
view of the timeline that it can let go of without ending the run. A `Recorder` puts each input's live calls in
the journal.
"""

import os
import signal
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from threading import current_thread, main_thread

from attrs import define, evolve

from calculus.data import Data
from calculus.diagnostics import Diagnostic, LampiError, error
from cek.machine import SLICE
from cek.requests import Ask, Completion, Request, Use
from cek.scheduler.state import Outcome
from lampi.display import Display
from lampi.repl.recorder import Recorder
from lampi.repl.standalone import Start
from lampi.terminal import say
from lampi.viewer.timeline import SIMULATED, Origin, Timeline
from runtime.driver import Driver
from runtime.ending import Ending
from runtime.identity import name_of
from runtime.journal.history import History
from runtime.journal.log import Event, Log
from runtime.journal.records import Done, Record
from runtime.loop import PrivateLoop
from runtime.options import Options
from runtime.policy.standard import StandardPolicy
from runtime.roles import Drivable
from runtime.world import LiveObjects, LocalWorld


class World:
    def __init__(self, options: Options, at_terminal: bool) -> None:
        self.options = options
        self.ledger = options.ledger()
        self.log = Log(store=self._keep, on_event=self._hear)
        self.interrupted = False
        """Whether Ctrl-C has ever been pressed."""
        self._display = Display(simulated=False)
        person = self._display.ask if at_terminal else None
        live = LiveObjects(approve=person, ask=person)
        self._local = LocalWorld(live, self.log, os.getcwd(), options.trusted)
        self._loop = PrivateLoop(self._interrupt)
        self._driver: Driver | None = None
        self._unchecked = self._stepping = False
        self._recorder: Recorder | None = None
        self._forget(os.urandom(8).hex())

    @property
    def run_id(self) -> str | None:
        """In the journal, if the input that it serves has made a live call."""
        return self._recorder.id if self._recorder else None

    def switch(self, simulate: bool, model: str | None = None, real_tools: bool = False) -> None:
        self.options = evolve(self.options, simulate=simulate, real_tools=real_tools, model=model or self.options.model)

    def serve(self, timeline: Timeline, start: Start) -> None:
        """From now on, requests are this timeline's."""
        self.release()
        timeline.origin = self._origin
        self.log.began = self._local.now()
        self._recorder = Recorder(timeline, start)
        self._forget(self._recorder.first_id)  # so that a resume gives each tool the same key

    def record(self, stop: Ending | None = None) -> None:
        """Bring the journal up to where the input stands."""
        if self._recorder and (trouble := self._recorder.pause(stop)):
            say(f"note: {trouble.message}", err=True)

    def release(self) -> None:
        """The session is done with the input, so another process may resume its run."""
        if self._recorder:
            self._recorder.close()
            self._recorder = None

    def run(self, timeline: Timeline, limit: int, checked: bool) -> Diagnostic | None:
        """Run a new timeline, with its calls side by side. Gives the reason if it stopped short of an outcome."""
        self._unchecked, self._stepping = not checked, False
        view = _UpToLimit(timeline, limit)
        return self._drive(view, None, until=lambda: timeline.halted or view.at_limit)

    def answer(self, timeline: Timeline, request: Ask | Use) -> None:
        """Carry out one request. Raises LampiError if it cannot be."""
        self._unchecked, self._stepping = False, True
        asked_before = self._done[request.id]  # on another way through the run, and so with another argument
        self._local.run = f"{self._key}.{asked_before}" if asked_before else self._key
        problem = self._drive(_OneCompletion(timeline), [request], until=lambda: timeline.halted)
        if problem and not timeline.halted:
            raise LampiError(problem)

    @contextmanager
    def gently(self, timeline: Timeline) -> Iterator[None]:
        """Let Ctrl-C halt a timeline between steps, where no answer can be lost. A second one is not held back."""

        def interrupt(*_: object) -> None:
            urgent = timeline.halted or self._local.caller.blocking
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
        self.release()
        if self._loop.started:
            self._loop.run(self._local.close())
            self._loop.close()

    def _forget(self, key: str) -> None:
        self._key = self._local.run = key
        self._history = History()
        self._done = Counter[str]()  # how often each request has been carried out
        self._bodies: dict[str, list[Data]] = defaultdict(list)  # what the open requests have sent
        self._thinking: dict[str, list[str]] = defaultdict(list)
        self.log.notes.clear()

    def _drive(self, view: Drivable, out: list[Request] | None, until: Callable[[], bool]) -> Diagnostic | None:
        if self._recorder:
            self._recorder.go_on(self.options)
        policy = StandardPolicy(self.options, self.ledger, self.log, self._history, prepare=self._prepare)
        driver = self._driver = Driver(view, policy, self._local, out)
        try:
            if until():
                driver.stop()
            driver.drive_blocking(self._loop, until)
        finally:
            self._driver = None
            ending = driver.close()
            self._display.close()
            self.record(None if view.outcome else ending)
            if self._loop.started:
                self._loop.run(driver.wait_for_cancelled())
        return None if view.outcome else ending.error

    def _interrupt(self) -> None:
        if self._driver:
            self._driver.interrupt()

    def _prepare(self, request: Ask | Use) -> None:
        harmless = isinstance(request, Use) and (request.tool.readonly or self.options.simulates(request.tool))
        if self._unchecked and not harmless:
            problem = f"this input did not pass the checks, so `{name_of(request)}` was not called"
            raise error("config", problem, request.span)
        self._local.prepare(self.options, request)
        if self._recorder and not self.options.simulate:
            left = max(self.ledger.budget - self.ledger.spent, Decimal(0))
            self._recorder.begin(self.options, left, self._history.begun)

    def _origin(self, request: Request) -> Origin:
        if isinstance(request, Use) and self.options.simulates(request.tool):
            return SIMULATED
        if not isinstance(request, Ask):
            return Origin("tool")
        bodies = self._bodies.pop(request.id, [])
        thinking = "".join(self._thinking.pop(request.id, []))
        return SIMULATED if self.options.simulate else Origin("live", lambda: bodies, real=True, thinking=thinking)

    def _hear(self, event: Event) -> None:
        if event.kind == "call" and event.data and event.data not in self._bodies[event.id]:
            self._bodies[event.id].append(event.data)
        elif event.kind == "thinking":
            self._thinking[event.id].append(event.text)
        elif event.kind == "note":
            self._display.close()
            say(f"note: {event.text}", err=True)
        if self.options.simulate:
            return
        if self._stepping and event.kind in ("answer", "result", "fault"):  # the stepper shows these itself
            self._display.close()
            self._display = Display(simulated=False)
        else:
            self._display(event)

    def _keep(self, records: list[Record]) -> None:
        """Remember what is unfinished, so that a tool that was cut off is not run again unasked."""
        if self._recorder:
            self._recorder.store(records, may_refuse=self._driver is not None)
        for record in records:
            if isinstance(record, Done):
                self._done[record.id] += 1
                self._history.forget(record.id)
            else:
                self._history.add(record)


@define
class _UpToLimit:
    """A timeline that pauses at a position. The machine's own limit on steps would end its run for good."""

    timeline: Timeline
    limit: int

    @property
    def at_limit(self) -> bool:
        return self.timeline.position >= self.limit and self.timeline.outcome is None

    @property
    def steps(self) -> int:
        return self.timeline.steps

    @property
    def outcome(self) -> Outcome | None:
        return self.timeline.outcome

    @property
    def busy(self) -> bool:
        return self.timeline.busy and not self.at_limit

    def advance(self) -> list[Request]:
        left = max(0, self.limit - self.timeline.position)
        requests = self.timeline.advance(min(SLICE, left))
        return [] if self.at_limit else requests

    def complete(self, id: str, completion: Completion) -> None:
        self.timeline.complete(id, completion)

    def take_withdrawn(self) -> list[str]:
        return self.timeline.take_withdrawn()

    def take_notes(self) -> list[str]:
        return self.timeline.take_notes()


@define
class _OneCompletion:
    """A run that is over with its first completion, which it passes on to a timeline."""

    timeline: Timeline
    outcome: Outcome | None = None
    steps: int = 0
    busy: bool = False

    def advance(self) -> list[Request]:
        return []

    def complete(self, id: str, completion: Completion) -> None:
        self.timeline.complete(id, completion)
        self.outcome = Outcome("ok")

    def take_withdrawn(self) -> list[str]:
        return []

    def take_notes(self) -> list[str]:
        return []
