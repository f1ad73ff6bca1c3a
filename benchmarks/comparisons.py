"""What is set beside what, and each target."""

from collections.abc import Callable
from itertools import zip_longest
from typing import Any, NamedTuple

from benchmarks.probe import Probe
from benchmarks.work import Figures

_WARM_UP = 3
_ALL_OF_IT = 60  # no work of `sdk` is done more often
_LATENCY = 200  # milliseconds


class Figure(NamedTuple):
    probe: Probe
    key: str
    """A measure, such as `cpu`. Where one probe does several works, it is `loop.cpu`."""
    per: int = 1


class Row(NamedTuple):
    work: str
    ours: Figure
    against: str
    theirs: Figure | float
    limit: float | None = None
    """The target: the most that lampi's figure may be, as a multiple of the other."""


class Group(NamedTuple):
    title: str
    rows: list[Row]
    repeats: int = 3

    def probes(self) -> list[Probe]:
        figures = [figure for row in self.rows for figure in (row.ours, row.theirs) if isinstance(figure, Figure)]
        return list(dict.fromkeys(figure.probe for figure in figures))

    def measure(self, run: Callable[[Probe], Figures] = Probe.apart) -> list[dict[str, Any]]:
        """The sides take turns, so that a slow spell of the machine falls on all of them."""
        rounds = [{probe: run(probe) for probe in self.probes()} for _ in range(self.repeats)]

        def best(figure: Figure | float) -> float:
            if not isinstance(figure, Figure):
                return figure
            return min(found[figure.probe][figure.key] for found in rounds) / figure.per

        return [
            row._asdict() | {"ours": best(row.ours), "theirs": best(row.theirs), "key": row.ours.key.split(".")[-1]}
            for row in self.rows
        ]


def _figure(side: str, work: str, key: str, size: int, *more: object) -> Figure:
    return Figure(Probe(f"sides.{side}", work, (size, *more), None if work == "verify" else _WARM_UP), key)


def _each(side: str, work: str, key: str, turns: int, *more: object) -> Figure:
    return _figure(side, work, key, turns, *more)._replace(per=turns)


def _sdk() -> Group:
    def side(module: str, function: str = "measure") -> Probe:
        return Probe(f"sdk.{module}", function, (_ALL_OF_IT,))

    sides = {
        "crash-safe LangGraph": side("langgraph", "measure_with_saver"),
        "LangGraph": side("langgraph"),
        "Pydantic AI": side("pydantic_ai"),
        "the bare SDK": side("bare"),
    }

    def beside(work: str, key: str, *limits: float) -> list[Row]:
        """The limits are for the first sides. The bare SDK is a floor, and has none."""
        return [
            Row(work, Figure(side("lampi"), key), name, Figure(sides[name], key), limit)
            for name, limit in zip_longest(sides, limits)
        ]

    rows = [
        *beside("One call, 60 runs in a row", "call.cpu", 1 / 2, 1, 1),
        *beside("One call, 100 runs at once", "crowd.cpu", 1 / 2, 1, 1),
        *beside("A loop of 20 tool calls", "loop.cpu", 1 / 2, 1 / 2, 1 / 2),
        *beside("One call, with 3 ms between the model's pieces", "slow.cpu"),
        *beside("A turn of a streamed chat", "chat.cpu"),
        *beside("A typed answer", "typed.cpu"),
        *beside("One call over TLS, 60 runs in a row", "tls.cpu"),
        *beside("One call over TLS, 60 runs in a row", "tls.connections", 1)[:1],
    ]
    return Group("A run through Anthropic's SDK, with the journal on", rows, repeats=7)


def _journal() -> Group:
    work = "Crash-safe chat of 1,000 turns, a turn"
    ours, graph = (_each(side, "saved_chat", "cpu", 1_000) for side in ("lampi", "langgraph"))
    floor, disk = _each("plain", "commits", "cpu", 1_000), ours._replace(key="disk")
    longer = _each("lampi", "saved_chat", "disk", 10_000)
    rows = [
        Row(work, ours, "LangGraph", graph, 1 / 4),
        Row(work, ours, "one SQLite commit", floor),
        Row(work, disk, "LangGraph", graph._replace(key="disk"), 1 / 8),
        Row(work, disk, "the reply alone in SQLite", floor._replace(key="disk")),
        Row("Crash-safe chat of 10,000 turns, a turn", longer, "lampi at 1,000", disk, 1.1),
    ]
    return Group("Journal against checkpointer", rows)


def _branches() -> Group:
    work, ours = "10,000 branches that wait 50 ms", _figure("lampi", "fan_out", "wall", 10_000)
    floor, memory = _figure("plain", "fan_out", "wall", 10_000), ours._replace(key="memory")
    graph = _figure("langgraph", "fan_out", "wall", 10_000)
    rows = [
        Row(work, ours, "asyncio", floor, 2),
        Row(work, ours, "PocketFlow", _figure("pocketflow", "fan_out", "wall", 10_000)),
        Row(work, ours, "LangGraph", graph),
        Row(work, memory, "the limit", 100e6, 1),
        Row(work, memory, "LangGraph", graph._replace(key="memory")),
        Row(f"{work}, with the journal", _figure("lampi", "fan_out", "wall", 10_000, True), "asyncio", floor),
    ]
    return Group("Parallel branches, with no journal", rows, repeats=7)


def _overlap() -> Group:
    def row(work: str, name: str, calls: int, depth: int) -> Row:
        ours = _figure("lampi", "overlap", "wall", _LATENCY, name, calls)
        return Row(f"{work}, {calls} calls", ours, "the critical path", depth * _LATENCY / 1000, 1.15)

    rows = [
        row("Successive `let`s", "lets", 5, 2),
        row("A `map` over a pipeline", "pipelines", 24, 3),
        row("A `fold` that gathers answers", "gathering", 13, 2),
        row("Agents with a memory each", "memories", 12, 3),
        row("The disaster team", "disaster", 7, 3),
    ]
    return Group(f"Calls of {_LATENCY} ms, written in sequence", rows)


def _machine() -> Group:
    ours, theirs = (_figure(side, "fib", "cpu", 25) for side in ("lampi", "plain"))
    return Group("The machine", [Row("Naive `fib 25`", ours, "CPython", theirs, 30)])


def _memory() -> Group:
    ours, shorter = (_figure("lampi", "long_loop", "memory", turns) for turns in (10_000_000, 100_000))
    return Group("Space", [Row("A loop of ten million turns", ours, "lampi at 100,000", shorter, 1.05)], repeats=1)


def _verify() -> Group:
    def row(name: str, size: int) -> Row:
        ours, theirs = (_figure(side, "verify", "cpu", size, name) for side in ("lampi", "spin"))
        return Row(f"`verify` {name} {size}", ours, "SPIN", theirs, 1 / 2)

    readers = row("readers", 13)
    told = _figure("spin", "verify", "cpu", 13, "readers", "-DLOCAL")
    rows = [readers, Row(readers.work, readers.ours, "SPIN, with local variables", told)]
    rows += row("lastzero", 10), row("philosophers", 10), row("counter", 8)
    return Group("Every schedule", rows, repeats=2)


def _start() -> Group:
    ours, theirs = (_figure(side, "start", "wall", 1) for side in ("lampi", "langgraph"))
    row = Row("Start, run a simulated hello, exit", ours, "importing LangGraph", theirs, 1 / 3)
    return Group("Start-up", [row], repeats=7)


GROUPS = {
    "sdk": _sdk(),
    "journal": _journal(),
    "branches": _branches(),
    "overlap": _overlap(),
    "machine": _machine(),
    "memory": _memory(),
    "verify": _verify(),
    "start": _start(),
}
