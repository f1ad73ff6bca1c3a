"""Runs that have already happened, as timelines."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from calculus.program import Program
from cek.engine.stepping import Cek
from cek.requests import Ask, Request
from lampi.viewer.timeline import SIMULATED, Origin, Timeline
from runtime.journal.records import Done
from runtime.replay.recording import Follower, Recording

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
    timeline.origin = lambda _: Origin("chosen by verify")
    for _ in story.play(timeline):
        pass
    timeline.origin = lambda _: SIMULATED
    return timeline


def _once_asked(follower: Follower, dones: Iterable[Done]) -> Iterable[Done]:
    """The recursive engine counts steps in its own way, so a completion may have to wait for its request."""
    for done in dones:
        while done.id not in follower.out and follower.machine.busy:
            follower.advance()
        yield done
