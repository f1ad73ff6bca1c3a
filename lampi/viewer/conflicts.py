"""Whether the branches of a run, as it really went, kept out of each other's way."""

from collections.abc import Iterator
from typing import NamedTuple

from calculus.diagnostics import Diagnostic, Label
from cek.requests import Use
from cek.scheduler.processes import Join, Process
from lampi.viewer.timeline import Event, Timeline
from lampi.viewer.views import who

_VERBS = {"read": "reads it", "write": "writes it", "send": "sends", "receive": "receives", "close": "closes it"}


class Audit(NamedTuple):
    accesses: int
    conflicts: list[Diagnostic]

    @property
    def summary(self) -> str:
        among = f"{self.accesses:,} use{'s' * (self.accesses != 1)} of cells, channels and tools"
        count = len(self.conflicts)
        return f"{count or 'no'} conflict{'s' * (count != 1)} in {among}"


class _Access(NamedTuple):
    event: Event
    what: object
    """A cell, one end of a channel, or the world that tools act on."""
    changes: bool


def audit(timeline: Timeline) -> Audit:
    """Of the run up to where it stands. Two accesses conflict if they are in parallel and one makes a change."""
    accesses = list(_accesses(timeline))
    # For each thing and fork: up to two branches that looked at it, and two that changed it.
    seen: dict[tuple[object, Join, bool], dict[Process, _Access]] = {}
    found: dict[object, Diagnostic] = {}
    for access in accesses:
        for branch in access.event.process.lineage():
            if branch.join is None or access.what in found:
                break
            alike = seen.setdefault((access.what, branch.join, access.changes), {})
            if branch in alike:
                break
            for changes in (True, False) if access.changes else (True,):
                for other, earlier in seen.get((access.what, branch.join, changes), {}).items():
                    if other is not branch:
                        found.setdefault(access.what, _conflict(timeline, earlier.event, access.event))
            if len(alike) < 2:
                alike[branch] = access
    fatal = [timeline.conflict] if timeline.conflict and not timeline.lenient else []  # that access was never made
    return Audit(len(accesses), [*found.values(), *fatal])


def _accesses(timeline: Timeline) -> Iterator[_Access]:
    for event in timeline.events:
        if event.kind in ("read", "write"):
            yield _Access(event, event.subject, event.kind == "write")
        elif event.kind in ("send", "close", "receive"):
            yield _Access(event, (event.subject, event.kind == "receive"), True)
        elif event.kind == "request" and isinstance(event.subject, Use):
            yield _Access(event, Use, not event.subject.tool.readonly)


def _conflict(timeline: Timeline, first: Event, second: Event) -> Diagnostic:
    labels = []
    for event in second, first:
        deed = _VERBS.get(event.kind) or f"calls `{event.subject.tool.name}`"
        labels.append(Label(event.span, f"{who(event.process)} {deed} at step {event.position - 1}"))
    if second.kind == "request":
        message = "two branches called tools, and one of those changes the world"
    else:
        name = f"`{timeline.labels.get(second.subject, second.subject.name)}`"
        cell = second.kind in ("read", "write")
        message = f"two branches raced on {name}" if cell else f"two branches used the same end of {name}"
    return Diagnostic("conflict", message, tuple(labels), "another schedule may have another outcome")
