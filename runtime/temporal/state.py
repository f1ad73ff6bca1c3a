"""What a run carries from one workflow execution to the next, and to its client.

A machine cannot be stored, so the state is the run's header and records, from which the machine is made again.
"""

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from attrs import Factory, define, field, frozen

from calculus.data import Data
from calculus.diagnostics import Diagnostic, Label, error
from calculus.program import Program
from calculus.source import NOWHERE, Source, Span
from cek.requests import Cost
from runtime.ending import Status
from runtime.journal import codec
from runtime.journal.header import Header, StoredProgram
from runtime.journal.history import History
from runtime.journal.records import Record
from runtime.keys import StandIns
from runtime.questions import Question, Reason
from runtime.temporal.payloads import decode, encode

SOURCE_CHARACTERS = 200_000
"""A worker parses a program again for each execution, and all its other runs wait meanwhile."""
CHUNK = 500  # records


def chunked(records: Sequence[Record], keys: StandIns | None = None) -> list[bytes]:
    stored = [codec.encode(record) for record in records]
    return [encode(stored[at : at + CHUNK], keys) for at in range(0, len(stored), CHUNK)]


def join(parts: list[bytes]) -> bytes:
    return b"".join(len(part).to_bytes(4) + part for part in parts)


def split(blob: bytes) -> Iterator[bytes]:
    at = 0
    while at < len(blob):
        start = at + 4
        at = start + int.from_bytes(blob[at:start])
        yield blob[start:at]


class Problem(NamedTuple):
    """A diagnostic that can travel, because it names its sources and does not hold them."""

    kind: str
    message: str
    hint: str
    labels: list[list[Any]]
    """Each is the name of a source, a start, an end and a text."""

    @staticmethod
    def of(diagnostic: Diagnostic) -> "Problem":
        labels = [[label.span.source.name, label.span.start, label.span.end, label.text] for label in diagnostic.labels]
        return Problem(diagnostic.kind, diagnostic.message, diagnostic.hint, labels)

    def within(self, program: StoredProgram) -> Diagnostic:
        sources = {name: Source(name, text, library=True) for name, text in program.library_texts().items()}
        sources |= {source.name: source for source in program_in(program).sources}
        labels = [
            Label(Span(sources[name], start, end) if name in sources else NOWHERE, text)
            for name, start, end, text in self.labels
        ]
        return Diagnostic(self.kind, self.message, tuple(labels), self.hint)


@frozen(kw_only=True)
class Report:
    """How a run ended or why it stopped, with all that its client needs and has no machine to work out."""

    status: Status
    value: Data
    error: Problem | None
    store: dict[str, Data]
    cost: Cost
    notes: Sequence[str]
    time: float
    questions: Sequence[Question]
    """Those that wait for a person."""
    needs: Decimal
    """The dollars that the dearest call which the budget refused could cost."""

    def stopped_for(self, kind: str) -> bool:
        return self.status == "stopped" and self.error is not None and self.error.kind == kind

    def to_data(self) -> dict[str, object]:
        return {
            "status": self.status,
            "value": self.value,
            "error": list(self.error) if self.error else None,
            "store": self.store,
            "cost": codec.encode_cost(self.cost),
            "notes": list(self.notes),
            "time": self.time,
            "questions": [list(question) for question in self.questions],
            "needs": str(self.needs),
        }

    @staticmethod
    def from_data(data: Mapping[str, Any]) -> "Report":
        return Report(
            status=data["status"],
            value=data["value"],
            error=Problem(*data["error"]) if data["error"] else None,
            store=data["store"],
            cost=codec.decode_cost(data["cost"]),
            notes=data.get("notes", ()),
            time=data["time"],
            questions=[_question(*fields) for fields in data["questions"]],
            needs=Decimal(data["needs"]),
        )


def _question(id: str, tool: str, argument: Data, reason: Reason | bool, *wanted: Any) -> Question:
    """In a report of 0.1.0, the reason is whether the outcome is unknown."""
    if isinstance(reason, bool):
        reason = "unknown" if reason else "approval"
    return Question(id, tool, argument, reason, *wanted)


@define
class State:
    id: str
    header: Header
    chunks: list[bytes] = field(factory=list)
    """The records, in encoded lists that are each quick to read."""
    timers: dict[str, float] = field(factory=dict)
    """When each open `timeout` expires."""
    failures: dict[str, int] = field(factory=dict)
    """The attempts that open requests have used."""
    report: Report | None = None
    """None while the run goes on."""
    keys: StandIns = field(default=Factory(lambda self: StandIns(self.id), takes_self=True), init=False)
    _header_bytes: bytes = field(default=b"", init=False, repr=False)  # it may be large, and never changes

    @property
    def size(self) -> int:
        """In bytes, without the report."""
        return len(self._encoded_header()) + sum(map(len, self.chunks))

    def to_bytes(self) -> bytes:
        report = self.report.to_data() if self.report else None
        rest = encode([self.timers, self.failures, report], self.keys)
        return join([self._encoded_header(), rest, *self.chunks])

    @staticmethod
    def from_bytes(id: str, blob: bytes) -> "State":
        header, rest, *chunks = split(blob)
        state = State(id, Header.from_data(decode(header, None)), chunks)
        state.timers, state.failures, *_, report = decode(rest, state.keys)  # 0.1.0 had one more
        state.report = Report.from_data(report) if report else None
        state._header_bytes = header
        return state

    def records_in(self, chunk: bytes) -> list[Record]:
        return [codec.decode(stored) for stored in decode(chunk, self.keys)]

    def records(self) -> list[Record]:
        return [record for chunk in self.chunks for record in self.records_in(chunk)]

    def history(self) -> History:
        history = History.of(self.records())
        history.notes += self.keys.notes()
        if self.keys.were_met:  # requests may differ by a key between a worker and its client
            for done in history.dones:
                done.mark = None
        return history

    def _encoded_header(self) -> bytes:
        self._header_bytes = self._header_bytes or encode(self.header.to_data(), None)
        return self._header_bytes


@lru_cache(maxsize=64)
def program_in(stored: StoredProgram) -> Program:
    """The client sends the library too, so that has the same limit as the user's own text."""
    own = sum(len(text) for _, text in stored.files) + len(stored.translation or "")
    library = sum(map(len, stored.library_texts().values()))
    if max(own, library) > SOURCE_CHARACTERS:
        problem = f"a program on Temporal has at most {SOURCE_CHARACTERS:,} characters"
        raise error("limit", problem, hint="give long texts as its input")
    return stored.load()
