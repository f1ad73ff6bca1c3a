"""The events of a run, laid out as a sequence diagram: a lane for each process, and time going down."""

import json
import re
from base64 import b64encode
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from heapq import merge

from attrs import astuple, define

from calculus.attachments import File, files_in
from calculus.data import Data
from cek.requests import FREE, Answer, Ask, Timer, Use
from cek.scheduler.processes import BLOCKED, Process, Server
from cek.values.data import to_json
from cek.values.kinds import Channel
from lampi.costs import money, spend
from lampi.viewer.timeline import Delivery, Event, ends_alone
from lampi.viewer.views import Viewer
from runtime.identity import name_of

_BASE_64 = re.compile(r"[\w+/=-]{2000,}", re.ASCII)
_EXCERPT = 2000  # characters of a text file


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


class Lanes:
    def __init__(self, viewer: Viewer, note: Callable[[Hashable], int], more: Sequence[Event]) -> None:
        self._viewer, self._note, timeline = viewer, note, viewer.timeline
        self._lanes: dict[str, Process] = {"main": timeline.main}
        self._rows: list[int] = []  # the position at which each has happened
        self._cards: list[_Card] = []
        self._lines = [_Line("life", 0, "main", -1, "main")]
        self._calls: list[dict[str, Data]] = []
        self._files: dict[File, int] = {}
        self._lives: dict[Process, _Line] = {}
        self._out: dict[str, tuple[int, _Line]] = {}
        self._sent: dict[Channel, deque[tuple[Event, _Card]]] = defaultdict(deque)
        previous = None
        for event in merge(timeline.events, more, key=lambda event: event.position):
            self._add(event, previous)
            previous = event
        self._end()

    def data(self) -> dict[str, Data]:
        lanes = sorted(self._lanes.values(), key=lambda process: (process.position, "/" not in process.name))
        return {
            "lanes": [(lane.name, " ".join(lane.span.text[:200].split()) if lane.join else "") for lane in lanes],
            "rows": self._rows,
            "cards": [astuple(card) for card in self._cards],
            "lines": [(one.kind, one.position, one.lane, one.row, one.to_lane, one.to_row) for one in self._lines],
            "calls": self._calls,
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
            self._sent[subject].append((event, card))
        elif kind == "receive":
            self._receive(event, previous)
        elif kind == "request" and isinstance(subject, Ask | Use):
            card = self._card(event, "ask", name_of(subject), viewer.request(subject), len(self._calls))
            self._lines.append(wait := _Line("wait", position, process.name, card.row, process.name, card.row))
            self._out[subject.id] = len(self._calls), wait
            self._calls.append(self._request(subject))
        elif kind == "answer" and not isinstance(subject, Timer):
            self._answer(event, value)
        elif kind == "bound":
            self._card(event, "note", "Y reaches its bound", "")
        elif text := viewer.event(event):
            self._card(event, "note" if kind in ("read", "write", "close", "pick") else "fault", text, "")

    def _receive(self, event: Event, previous: Event | None) -> None:
        viewer, waiting, name = self._viewer, self._sent[event.subject], event.process.name
        # A channel of the prompt's may hold a message from before this run.
        send, card = waiting.popleft() if waiting and waiting[0][0].value is event.value else (event, None)
        if card is None or send.process is event.process:
            self._card(event, "note", viewer.event(event) or "", "")
            return
        row = card.row if send is previous else self._row(event.position)
        card.to_lane = name
        self._lines.append(_Line("message", event.position, send.process.name, card.row, name, row))

    def _request(self, request: Ask | Use) -> dict[str, Data]:
        said: list[tuple[str, str]] = []
        if isinstance(request, Ask):
            files = [*files_in(request.system), *[file for one in request.messages for file in one.get("files", ())]]
            said = [("system", request.system)] * bool(request.system)
            for message in request.messages:
                uses = [f"{use['name']} {use['arguments']}" for use in message["uses"]]
                said.append((message["role"], "\n".join(filter(None, [message["text"], *uses]))))
        else:
            said, files = [("argument", to_json(request.argument))], list(files_in(request.argument))
        where = f"{request.span} · request {request.id}"
        noted = [self._note(part) for part in said]
        return {"name": name_of(request), "where": where, "said": noted, "files": self._shown(files), "bodies": []}

    def _shown(self, files: Iterable[File]) -> list[int]:
        """Each file is in the page once: an image whole, a text by its start, and a PDF by its name."""
        for file in (files := dict.fromkeys(files)):
            if file not in self._files:
                facts = f"{file.name} · {file.media_type} · {len(file.data):,} bytes"
                is_image = file.media_type.startswith("image/")
                picture = f"data:{file.media_type};base64,{b64encode(file.data).decode()}" if is_image else ""
                self._files[file] = self._note((facts, picture, (file.text or "")[:_EXCERPT]))
        return [self._files[file] for file in files]

    def _answer(self, event: Event, delivery: Delivery) -> None:
        completion, cost, (index, wait) = delivery.completion, delivery.completion.cost, self._out.pop(event.subject.id)
        real = cost.input_tokens or cost.output_tokens or cost.usd
        title = f"{name_of(event.subject)} · {money(cost.usd) if real else delivery.origin.label}"
        kind = "answer" if isinstance(completion, Answer) else "fault"
        wait.to_row = self._card(event, kind, title, self._viewer.completion(completion), index).row
        if isinstance(completion, Answer):
            said = completion.message if completion.message and completion.message["uses"] else completion.value
            answer = said if isinstance(said, str) else to_json(said)
        else:
            answer = f"{completion.kind}: {completion.message}"
        spent = f"{spend(cost)}, {cost.seconds:.2f} s" if real else "nothing" if cost == FREE else spend(cost, True)
        bodies = [self._body(body, bool(self._calls[index]["files"])) for body in delivery.origin.bodies()]
        self._calls[index] |= {"answer": answer, "origin": delivery.origin.label, "cost": spent, "bodies": bodies}
        if isinstance(completion, Answer):
            self._calls[index]["gave"] = self._shown(files_in(completion.value))
        if delivery.origin.thinking:
            self._calls[index]["thinking"] = delivery.origin.thinking

    def _body(self, body: Data, has_files: bool) -> Data:
        """A conversation repeats its messages in every request, so each is noted once. Gives their field too."""
        assert isinstance(body, dict)
        field = next(name for name in ("messages", "input", "contents") if name in body)
        messages = [json.dumps(message) for message in body[field]]
        if has_files:
            messages = [_BASE_64.sub(lambda found: f"{found[0][:40]}… (a file, left out)", one) for one in messages]
        return [field, {**body, field: [self._note(message) for message in messages]}]

    def _end(self) -> None:
        viewer, timeline = self._viewer, self._viewer.timeline
        outcome, position = timeline.outcome, timeline.position
        stuck = [one for one in timeline.processes() if one.status is BLOCKED and not one.inner]
        if outcome and outcome.status == "deadlock":
            row = self._row(position)
            self._cards += [_Card(row, one.name, "fault", "waits", viewer.awaited(one)) for one in stuck]
        ending = Event(position, "end", timeline.main, None, None, timeline.main.span)
        if outcome and outcome.error:
            self._card(ending, "fault", outcome.status, outcome.error.message[: viewer.limit])
        elif outcome:
            self._card(ending, "value", "value", viewer.value(outcome.result))

    def _row(self, position: int) -> int:
        self._rows.append(position)
        return len(self._rows) - 1

    def _card(self, event: Event, kind: str, title: str, text: str, call: int | None = None) -> _Card:
        self._cards.append(_Card(self._row(event.position), event.process.name, kind, title, text, call))
        return self._cards[-1]
