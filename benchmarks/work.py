"""What all sides share: the clocks, the tool and the fake model. It needs only the standard library."""

import asyncio
import resource
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

Figures = dict[str, float]

PROGRAMS = Path(__file__).with_name("programs")
SPEAKERS = ("planner", "writer", "critic")
TASK = "Plan a night market."
WAIT = 0.05


def _cpu() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


@contextmanager
def timed() -> Iterator[Figures]:
    """Gives the block's `cpu` and `wall` seconds, and the process's peak `memory` in bytes, once the block ends."""
    figures: Figures = {}
    cpu, wall = _cpu(), time.perf_counter()
    yield figures
    figures.update(cpu=_cpu() - cpu, wall=time.perf_counter() - wall)
    figures["memory"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def expect(found: object, wanted: object) -> None:
    if found != wanted:
        raise AssertionError(f"wanted {wanted!r:.300}, found {found!r:.300}")


def output_of(*command: str | Path, folder: str | Path | None = None) -> str:
    ended = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", stdin=subprocess.DEVNULL)
    if ended.returncode:
        raise RuntimeError(f"{Path(command[0]).name} ended with {ended.returncode}: {ended.stderr or ended.stdout}")
    return ended.stdout


def bytes_in(folder: str | Path) -> int:
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())


async def wait(item: int) -> int:
    await asyncio.sleep(WAIT)
    return item


def fibonacci(n: int) -> int:
    a, b = 0, 1
    for _ in range(n):
        a, b = b, a + b
    return a


def reply(turn: int) -> str:
    """200 characters. No two are equal, so that no store gains by sharing them."""
    return f"Point {turn}: ".ljust(200, ".")


class Model:
    """Answers at once."""

    def __init__(self) -> None:
        self.calls = 0

    def __call__(self, _prompt: object) -> str:
        self.calls += 1
        return reply(self.calls)


def prompt(lines: Sequence[str], speaker: str) -> str:
    """A window like that of lampi's chat, for the peers: the task, the first round and the latest three."""
    size = len(SPEAKERS)
    seen = lines if len(lines) <= 4 * size else [*lines[:size], *lines[-3 * size :]]
    return "\n\n".join([TASK, *seen, f"You are {speaker}."])


def transcript(turns: int) -> list[str]:
    """What a chat must come to."""
    return [f"[{SPEAKERS[turn % len(SPEAKERS)]}] {reply(turn + 1)}" for turn in range(turns)]
