"""Runs that have already happened, as timelines."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from calculus.diagnostics import error
from calculus.program import Program
from cek.channels import offers
from cek.engines import Cek
from cek.machine import SILENT, Machine
from cek.operations import Receive
from cek.requests import Ask, Completion, Request
from lampi.trace.timeline import SIMULATED, Origin, Timeline
from runtime.recording import Follower, Recording
from runtime.records import Done

if TYPE_CHECKING:
    from proofs.explore.stories import Story

_UNENDED = 10_000_000  # steps to go on for, after the last record of a run that was killed


def timeline_of(recording: Recording) -> Timeline:
    """At the end of the record. Nothing is called."""
    options, history, original = recording.options, recording.history, recording.machine()
    same_steps = isinstance(original.engine, Cek)
    term = recording.program.around(options.main(recording.program))
    limit = options.max_steps if same_steps else None
    timeline = Timeline(term, fine=False, overlap=original.overlap, choose=original.choose, max_steps=limit)

    def origin(request: Request) -> Origin:
        if not isinstance(request, Ask):
            return Origin("recorded")
        if options.simulate:
            return Origin("simulated")
        return Origin("recorded", list if options.own_model else partial(recording.bodies, request), real=True)

    timeline.origin = origin
    follower = Follower(timeline)
    for _ in follower.follow(history.dones if same_steps else _once_asked(follower, history.dones)):
        pass
    stopped = history.end if history.end and history.end.status in ("stopped", "rejected") else None
    if stopped is None:
        follower.run_to(None if history.end else timeline.steps + _UNENDED)
    elif not (stopped.error and stopped.error["kind"] in ("steps", "limit") and same_steps):
        follower.run_to(stopped.steps)
    else:
        follower.run_to(None)
    timeline.choose = None
    return timeline


def timeline_of_story(program: Program, story: "Story") -> Timeline:
    """At the end of a counterexample."""
    timeline = Timeline(program.term(story.input))
    timeline.lenient, timeline.origin = True, lambda _: Origin("chosen by verify")
    for _ in story.play(_Lead(timeline)):
        pass
    timeline.origin = lambda _: SIMULATED
    return timeline


class _Lead(Machine):
    """Makes a timeline take each step that it takes itself, however it is driven."""

    def __init__(self, timeline: Timeline) -> None:
        super().__init__(timeline.term, fine=True)
        self.timeline = timeline

    def compute(self, fuel: int) -> None:
        self._show()
        super().compute(1)

    def perform(self) -> None:
        if type(self.ready[0].operation) not in SILENT:
            self._show()
        super().perform()

    def complete(self, id: str, completion: Completion) -> None:
        if id in self.timeline.calls or id in self.timeline.timers:
            self.timeline.complete(id, completion)
        super().complete(id, completion)

    def _show(self) -> None:
        timeline, leader = self.timeline, self.ready[0]
        twin = next((process for process in timeline.ready if process.name == leader.name), None)
        if twin is None:
            raise error("config", "the stepper cannot follow this story", hint="`lampi run --story` replays it")
        timeline.focus(twin)
        if self.choose and isinstance(leader.operation, Receive) and len(arms := offers(leader.operation)) > 1:
            timeline.pick_arm(self.choose(len(arms)))
        timeline.forward(timeline.position + 1)


def _once_asked(follower: Follower, dones: Iterable[Done]) -> Iterable[Done]:
    """The recursive engine counts steps in its own way, so a completion may have to wait for its request."""
    for done in dones:
        while done.id not in follower.out and follower.machine.busy:
            follower.advance()
        yield done
