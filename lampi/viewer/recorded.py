"""Runs that have already happened, as timelines."""

from functools import partial
from typing import TYPE_CHECKING

from calculus.program import Program
from cek.engine.stepping import Cek
from cek.requests import Ask, Request, Use
from lampi.viewer.timeline import SIMULATED, Origin, Timeline
from runtime.replay.follower import Follower
from runtime.replay.recording import Recording

if TYPE_CHECKING:
    from proofs.explore.stories import Story

_UNENDED = 10_000_000  # steps to go on for, after the last record of a run that was killed


def timeline_of(recording: Recording) -> Timeline:
    """At the end of the record. Nothing is called."""
    options, history, original = recording.options, recording.history, recording.machine()
    same_steps = isinstance(original.engine, Cek)
    term = recording.program.around(options.main(recording.program))
    timeline = Timeline(
        term,
        fine=False,
        overlap=original.overlap,
        choose=original.choose,
        seed=original.seed,
        max_steps=original.max_steps if same_steps else None,
        library=recording.program.library,
    )

    def origin(request: Request) -> Origin:
        if isinstance(request, Use) and options.simulates(request.tool):
            return Origin("simulated")
        if not isinstance(request, Ask):
            return Origin("recorded")
        if options.simulate:
            return Origin("simulated")
        bodies = list if options.own_model else partial(recording.bodies, request)
        return Origin("recorded", bodies, real=True, thinking=recording.thinking(request))

    timeline.origin, timeline.types = origin, recording.program.types
    follower = Follower(timeline, history)
    follower.to_the_end()
    end = history.end
    if end is None:
        follower.run_to(timeline.steps + _UNENDED)
    elif end.status in ("stopped", "rejected"):
        stops_by_itself = same_steps and end.error_kind in ("steps", "limit")
        follower.run_to(None if stops_by_itself else end.steps)
    else:
        follower.run_to(None)
    timeline.choose = None
    return timeline


def timeline_of_story(program: Program, story: "Story") -> Timeline:
    """At the end of a counterexample."""
    timeline = Timeline(story.term(program), library=program.library)
    timeline.types = program.types
    timeline.origin = lambda _: Origin("chosen by verify")
    for _ in story.play(timeline):
        pass
    timeline.origin = lambda _: SIMULATED
    return timeline
