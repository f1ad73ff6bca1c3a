"""What is set beside what, and each target."""

from collections.abc import Callable
from typing import Any, NamedTuple

from benchmarks.probe import Probe
from benchmarks.work import Figures

_WARM_UP = 3
_LATENCY = 200  # milliseconds


class Figure(NamedTuple):
    probe: Probe
    key: str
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
            row._asdict() | {"ours": best(row.ours), "theirs": best(row.theirs), "key": row.ours.key}
            for row in self.rows
        ]


def _figure(side: str, work: str, key: str, size: int, *more: object) -> Figure:
    return Figure(Probe(f"sides.{side}", work, (size, *more), None if work == "verify" else _WARM_UP), key)


def _each(side: str, work: str, key: str, turns: int, *more: object) -> Figure:
    return _figure(side, work, key, turns, *more)._replace(per=turns)


def _journal() -> Group:
    def both(work: str, name: str, key: str, limit: float | None, *arguments: Any) -> Row:
        ours, theirs = (_each(side, name, key, *arguments) for side in ("lampi", "langgraph"))
        return Row(work, ours, "LangGraph", theirs, limit)

    chat = both("Crash-safe chat of 1,000 turns, a turn", "saved_chat", "cpu", 1 / 4, 1_000)
    disk = both(chat.work, "saved_chat", "disk", 1 / 8, 1_000)
    longer = _each("lampi", "saved_chat", "disk", 10_000)
    rows = [
        chat,
        Row(chat.work, chat.ours, "one SQLite commit", _each("plain", "commits", "cpu", 1_000)),
        disk,
        Row(chat.work, disk.ours, "the reply alone in SQLite", _each("plain", "commits", "disk", 1_000)),
        Row("Crash-safe chat of 10,000 turns, a turn", longer, "lampi at 1,000", disk.ours, 1.1),
        both("A journalled call", "saved_calls", "cpu", 1 / 4, 1_000),
        both("A paid call, flushed to the disk", "saved_calls", "cpu", 1 / 4, 200, True),
        both("A paid call, flushed to the disk", "saved_calls", "wall", None, 200, True),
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
    return Group("Parallel branches, with no journal", rows)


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
    return Group("Start-up", [row])


GROUPS = {
    "journal": _journal(),
    "branches": _branches(),
    "overlap": _overlap(),
    "machine": _machine(),
    "memory": _memory(),
    "verify": _verify(),
    "start": _start(),
}
