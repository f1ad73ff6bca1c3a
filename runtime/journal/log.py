"""What a live run reports: records for its store, and events for its listener."""

from collections.abc import Callable
from typing import Any

from attrs import define, field

from cek.requests import FREE, Ask, Completion, Cost, Fault, Use
from cek.values.data import to_json
from runtime.identity import name_of
from runtime.journal.records import Paid, Record
from runtime.keys import redact, secrets


@define
class Event:
    """Something that people may want to see while a run goes on."""

    kind: str
    """For a model: `call`, `text`, `retry`, `repair` and `answer`. For a tool: `tool` and `result`.
    For both: `fault` and `withdrawn`."""
    id: str
    process: str
    name: str
    """Of the agent or the tool."""
    text: str = ""
    data: Any = field(default=None, repr=False)
    """The body of a `call` as the provider gets it, the argument of a `tool`, or an `answer` or a `result`."""
    spent: Cost = FREE
    """By the whole run so far."""


@define
class Log:
    """Counts what a run spends, and passes records and events on to whoever wants them.

    An event is passed on at once. Records are held until `flush`, so that those of one call share a write.
    """

    store: Callable[[list[Record]], object] | None = None
    """Keeps some records, all or none, before it returns."""
    on_event: Callable[[Event], object] | None = None
    cost: Cost = FREE
    _unsaved: list[Record] = field(factory=list, init=False)
    _secrets: dict[str, str] | None = field(default=None, init=False, repr=False)

    def write(self, record: Record) -> None:
        if self.store:
            self._unsaved.append(record)

    def paid(self, id: str, cost: Cost) -> None:
        self.cost += cost
        if self.store:
            self._unsaved.append(Paid(id, cost))

    def flush(self) -> None:
        if self._unsaved and self.store:
            records, self._unsaved = self._unsaved, []
            self.store(records)

    def tell(self, kind: str, request: Ask | Use, text: str = "", data: object = None) -> None:
        if self.on_event is None:
            return
        if self._secrets is None:
            self._secrets = secrets()
        event = Event(kind, request.id, request.process, name_of(request), redact(text, self._secrets), data, self.cost)
        try:
            self.on_event(event)
        except BaseException:
            self.on_event = None  # the run now ends, and must be able to save what it has
            raise

    def tell_end(self, request: Ask | Use, completion: Completion) -> None:
        if isinstance(completion, Fault):
            return self.tell("fault", request, completion.message, completion.kind)
        value = completion.message["text"] if completion.message else completion.value
        text = value if isinstance(value, str) else to_json(value)
        self.tell("answer" if isinstance(request, Ask) else "result", request, text, completion.value)
