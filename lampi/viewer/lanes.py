"""The events of a run, laid out as a sequence diagram: a lane for each process, and time going down."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from heapq import merge

from attrs import astuple, define

from calculus.data import Data
from cek.engine import operations as op
from cek.requests import Answer, Ask, Timer, Use
from cek.scheduler.processes import BLOCKED, Process, Server
from cek.values.failures import Failure
from cek.values.kinds import Channel, Value
from lampi.costs import money
from lampi.viewer.account import Account
from lampi.viewer.calls import Calls
from lampi.viewer.timeline import Delivery, Event, ends_alone
from lampi.viewer.views import Viewer
from runtime.identity import name_of

_ROOM = 2_000_000
"""Characters for the whole form of messages, and as many for what cells held, where those are not texts.

A list that grows as it is handed on would otherwise fill the page with its copies.
"""


@define
class _Line:
    """From a row of one lane to a row of another. Until it has an end, it runs to the bottom."""

    kind: str
    position: int
    lane: str
    row: int
    to_lane: str
    to_row: int | None = None


@define
class _Card:
    row: int
    lane: str
    kind: str
    title: str
    text: str
    call: int | None = None
    to_lane: str | None = None
    """Where a message goes."""
    whole: int | None = None
    """The note of all that the card shows the start of."""


class Lanes:
    def __init__(
        self, viewer: Viewer, note: Callable[[Hashable], int], more: Sequence[Event], account: Account, ending: str
    ) -> None:
        self._viewer, self._note, timeline = viewer, note, viewer.timeline
        self._lanes: dict[str, Process] = {"main": timeline.main}
        self._rows: list[int] = []  # the position at which each has happened
        self._cards: list[_Card] = []
        self._lines = [_Line("life", 0, "main", -1, "main")]
        self._calls = Calls(account, note)
        self._room = {"message": _ROOM, "note": _ROOM}
        # A branch that ran ahead of a call exits again if the call fails, and only that exit is its failure.
        self._exits = {event.process: event for event in timeline.events if event.kind == "exit"}
        self._failed_calls: set[str | None] = set()
        self._failures: dict[int, Failure] = {}  # those that have a card, by identity
        self._lives: dict[Process, _Line] = {}
        self._waits: dict[str, _Line] = {}
        self._sent: dict[Channel, deque[tuple[Event, _Card]]] = defaultdict(deque)
        previous = None
        for event in merge(timeline.events, more, key=lambda event: event.position):
            self._add(event, previous)
            previous = event
        self._end(account.status, ending)

    def data(self) -> dict[str, Data]:
        lanes = sorted(self._lanes.values(), key=lambda process: (process.position, "/" not in process.name))
        return {
            "lanes": [(lane.name, " ".join(lane.span.text[:200].split()) if lane.join else "") for lane in lanes],
            "rows": self._rows,
            "cards": [astuple(card) for card in self._cards],
            "lines": [(one.kind, one.position, one.lane, one.row, one.to_lane, one.to_row) for one in self._lines],
            **self._calls.data(),
        }

    def _add(self, event: Event, previous: Event | None) -> None:
        position, kind, process, subject, value, _ = event
        viewer, last = self._viewer, len(self._rows) - 1
        if kind == "start" and (join := process.join):
            together = previous and previous.kind == "start" and previous.process.join is join
            serves = isinstance(join, Server)
            row = last if together else self._row(position)
            self._lanes.setdefault(process.name, process)
            self._lives[process] = life = _Line("life", position, process.name, row, process.name)
            if serves or process is join.children[0] or process is join.children[-1] or join.fork.limit:
                self._lines.append(_Line("fork", position, join.parent.name, row, process.name, row))
            self._lines.append(life)
        elif kind == "join":
            row = self._row(position)
            for child in subject.children:
                self._lives[child].to_row = row
            for child in subject.children[-1:]:
                self._lines.append(_Line("join", position, child.name, row, process.name, row))
        elif kind in ("exit", "cancel") and process.join and ends_alone(process):
            row = self._lives[process].to_row = self._row(position)
            self._lines.append(_Line("join", position, process.name, row, process.join.parent.name, row))
        elif kind == "send":
            card = self._card(event, "message", viewer.label(subject), viewer.value(value))
            card.whole = self._whole(value, "message")
            self._sent[subject].append((event, card))
        elif kind == "receive":
            self._receive(event, previous)
        elif kind == "request" and isinstance(subject, Ask | Use):
            call = self._calls.begin(subject, len(self._cards))
            card = self._card(event, "ask", name_of(subject), viewer.request(subject), call)
            self._waits[subject.id] = _Line("wait", position, process.name, card.row, process.name, card.row)
            self._lines.append(self._waits[subject.id])
        elif kind == "answer" and not isinstance(subject, Timer):
            self._answer(event, value)
        elif kind == "bound":
            self._card(event, "note", "Y reaches its bound", "")
        elif kind == "exit":
            self._exit(event)
        elif text := viewer.event(event):
            card = self._card(event, "note" if kind in ("read", "write", "close", "pick") else "fault", text, "")
            card.whole = self._whole(value, "note") if kind in ("read", "write", "pick") else None

    def _whole(self, value: Value, kind: str) -> int | None:
        if isinstance(value, str):
            return self._note(value)
        if self._room[kind] <= self._viewer.limit:
            return None
        text = Viewer(self._viewer.timeline, self._viewer.defined, limit=self._room[kind]).value(value)
        self._room[kind] -= len(text)
        return self._note(text)

    def _exit(self, event: Event) -> None:
        """A failure has one card, where it began."""
        process = event.process
        failure = process.operation.failure if isinstance(process.operation, op.Exit) else None
        if not (failure and process.join and self._exits[process] is event):
            return
        if failure.request not in self._failed_calls and id(failure) not in self._failures:
            self._failures[id(failure)] = failure
            card = self._card(event, "fault", f"fails with {failure.kind}", self._viewer.value(failure.message))
            card.whole = self._whole(failure.message, "message")

    def _receive(self, event: Event, previous: Event | None) -> None:
        viewer, waiting, name = self._viewer, self._sent[event.subject], event.process.name
        # A channel of the prompt's may hold a message from before this run.
        send, card = waiting.popleft() if waiting and waiting[0][0].value is event.value else (event, None)
        if card is None or send.process is event.process:
            self._card(event, "note", viewer.event(event) or "", "").whole = self._whole(event.value, "note")
            return
        row = card.row if send is previous else self._row(event.position)
        card.to_lane = name
        self._lines.append(_Line("message", event.position, send.process.name, card.row, name, row))

    def _answer(self, event: Event, delivery: Delivery) -> None:
        request, completion, usd = delivery.request, delivery.completion, delivery.completion.cost.usd
        title = f"{name_of(event.subject)} · {money(usd) if usd else delivery.origin.label}"
        kind = "answer" if isinstance(completion, Answer) else "fault"
        card = self._card(event, kind, title, self._viewer.completion(completion), self._calls.answer(delivery))
        self._waits.pop(request.id).to_row = card.row
        if kind == "fault":
            self._failed_calls.add(request.id)

    def _end(self, status: str, ending: str) -> None:
        """The last card is always the ending."""
        viewer, timeline = self._viewer, self._viewer.timeline
        outcome, position = timeline.outcome, timeline.position
        stuck = [one for one in timeline.processes() if one.status is BLOCKED and not one.inner]
        if outcome and outcome.status == "deadlock":
            row = self._row(position)
            self._cards += [_Card(row, one.name, "fault", "waits", viewer.awaited(one)) for one in stuck]
        event = Event(position, "end", timeline.main, None, None, timeline.main.span)
        if outcome and not outcome.error:
            card = self._card(event, "value", "value", viewer.value(outcome.result))
        else:
            text = "by the failure above" if self._shows_why() else ending.partition("\n")[0][: viewer.limit]
            card = self._card(event, "fault", status, text)
        card.whole = self._note(ending)

    def _shows_why(self) -> bool:
        """Whether the failure that ended the run already has a card."""
        outcome = self._viewer.timeline.outcome
        if not (outcome and outcome.error and outcome.status == "failed"):
            return False
        places = [failure.span for failure in self._failures.values()]
        return outcome.request in self._failed_calls or outcome.error.span in places

    def _row(self, position: int) -> int:
        self._rows.append(position)
        return len(self._rows) - 1

    def _card(self, event: Event, kind: str, title: str, text: str, call: int | None = None) -> _Card:
        self._cards.append(_Card(self._row(event.position), event.process.name, kind, title, text, call))
        return self._cards[-1]
