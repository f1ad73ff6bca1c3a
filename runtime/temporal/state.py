"""What a run carries from one workflow execution to the next, and to its client.

A machine cannot be stored, so the state is the run's records, from which the machine is made again.
"""

import json
import zlib
from collections.abc import Iterator
from functools import lru_cache

from attrs import define, field

from calculus.diagnostics import Diagnostic, Label, error
from calculus.library import PREFIX, standard
from calculus.program import Program, load
from calculus.source import NOWHERE, Source, Span
from cek.requests import Data
from runtime.journal.records import History, Record
from runtime.journal.store import Packer

SOURCE_CHARACTERS = 200_000
"""A worker must be able to parse a program within the two seconds that a workflow may go without yielding."""
CHUNK = 500  # records


def encode(data: Data) -> bytes:
    text = json.dumps(Packer().pack(data), ensure_ascii=False, separators=(",", ":"))
    return zlib.compress(text.encode(errors="surrogatepass"), 1)


def decode(blob: bytes) -> Data:
    return Packer().unpack(json.loads(zlib.decompress(blob).decode(errors="surrogatepass")))


def chunked(records: list[Record]) -> list[bytes]:
    return [encode(records[at : at + CHUNK]) for at in range(0, len(records), CHUNK)]


def join(parts: list[bytes]) -> bytes:
    return b"".join(len(part).to_bytes(4) + part for part in parts)


def split(blob: bytes) -> Iterator[bytes]:
    at = 0
    while at < len(blob):
        start = at + 4
        at = start + int.from_bytes(blob[at:start])
        yield blob[start:at]


@define
class State:
    header: dict[str, Data]
    """As in a journal: `sources`, `folder` and `options`."""
    chunks: list[bytes] = field(factory=list)
    """The records, in encoded lists that are each quick to read."""
    timers: dict[str, float] = field(factory=dict)
    """When each open `timeout` expires."""
    failures: dict[str, int] = field(factory=dict)
    """The attempts that open requests have used."""
    work: int = 0
    """What its requests add to the machine's steps, as a measure of the time that making the machine again takes."""
    ending: dict[str, Data] | None = None
    """`status`, `value`, `error`, `store`, `cost`, `time`, the `questions` that wait for a person, and the dollars that
    the call which the budget refused `needs`."""
    _header: bytes = field(default=b"", init=False, repr=False)  # it may be large, and never changes

    @property
    def size(self) -> int:
        """In bytes, without the ending."""
        self._header = self._header or encode(self.header)
        return len(self._header) + sum(map(len, self.chunks))

    def to_bytes(self) -> bytes:
        rest = encode([self.timers, self.failures, self.work, self.ending])
        return join([self._header or encode(self.header), rest, *self.chunks])

    @staticmethod
    def from_bytes(blob: bytes) -> "State":
        header, rest, *chunks = split(blob)
        state = State(decode(header), chunks, *decode(rest))
        state._header = header
        return state

    def records(self) -> list[Record]:
        return [record for chunk in self.chunks for record in decode(chunk)]

    def history(self) -> History:
        history = History()
        for record in self.records():
            history.add(record)
        return history


def program_in(sources: list[list[str]]) -> Program:
    """The program in some lampi sources. An import can name only one of them, never a file of this machine."""
    return _program(tuple((name, text) for name, text in sources))


@lru_cache(maxsize=64)
def _program(sources: tuple[tuple[str, str], ...]) -> Program:
    if sum(len(text) for _, text in sources) > SOURCE_CHARACTERS:
        problem = f"a program on Temporal has at most {SOURCE_CHARACTERS:,} characters"
        raise error("limit", problem, hint="give long texts as its input")
    files = {name: Source(name, text) for name, text in sources}

    def read(path: str, wanted_at: Span) -> Source:
        if path not in files:
            raise error("config", f"{path} was not sent with the program", wanted_at)
        return files[path]

    return load(files[sources[0][0]], read)


def error_to_data(diagnostic: Diagnostic) -> list[Data]:
    places = [[label.span.source.name, label.span.start, label.span.end, label.text] for label in diagnostic.labels]
    return [diagnostic.kind, diagnostic.message, diagnostic.hint, places]


def error_from_data(data: list[Data], program: Program) -> Diagnostic:
    kind, message, hint, places = data
    sources = {source.name: source for source in program.sources}

    def span(name: str, start: int, end: int) -> Span:
        if name not in sources and name.startswith(PREFIX):
            sources[name] = standard().source(name)
        return Span(sources[name], start, end) if name in sources else NOWHERE

    return Diagnostic(kind, message, tuple(Label(span(*place), text) for *place, text in places), hint)
