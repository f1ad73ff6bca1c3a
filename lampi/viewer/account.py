"""What a run came to. A journal knows more of that than a machine can: calls that were cut off, and why it stopped."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from calculus.diagnostics import ErrorJson
from cek.requests import Completion, Cost
from lampi.viewer.timeline import Timeline
from runtime.journal import store
from runtime.replay.recording import Recording

_UNENDED = {
    "running": "The run is still going on.",
    "crashed": "The run's process ended before it could record an end. `lampi resume` goes on with it.",
}


class Account(NamedTuple):
    """A table is keyed by the id of a request."""

    status: str
    cost: Cost
    simulated: bool
    reason: str = "The run is known only this far."
    """Why it stops where it does, if the machine has not ended there."""
    notes: Sequence[str] = ()
    costs: Mapping[str, Cost] = MappingProxyType({})
    times: Mapping[str, tuple[float, float]] = MappingProxyType({})
    late: Mapping[str, Completion] = MappingProxyType({})
    """What arrived when the machine no longer wanted it."""


def known_to(timeline: Timeline) -> Account:
    """Up to where it stands."""
    return Account(timeline.outcome.status if timeline.outcome else "unfinished", timeline.cost, timeline.simulated)


def account_of(recording: Recording) -> Account:
    """The status and the cost are those that `lampi runs` lists."""
    history, end = recording.history, recording.history.end
    if end:
        status, cost = str(end.status), end.cost
    else:
        status, cost = "crashed" if store.summary(recording.id).status == "crashed" else "running", history.cost
    reason = _told(end.error) if end and end.error else _UNENDED.get(status, "")
    late = {id: spare.completion for id, spare in history.spares.items()}
    return Account(status, cost, recording.options.simulate, reason, history.notes, history.costs, history.times, late)


def _told(error: ErrorJson) -> str:
    place = error["file"] and f"{error['file']}:{error['line']}:{error['column']}"
    return "\n\n".join(filter(None, [error["message"], place, error["hint"]]))
