"""Stepping back in a run of a million steps, and opening the page of a run of 10,000."""

import io
import shutil
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from lampi.repl.shell import Shell
from lampi.viewer.timeline import Timeline
from runtime.options import Options

_FIB = "let rec fib n = if n < 2 then n else fib (n - 1) + fib (n - 2)"
_TEAM = r"""
agent writer { system: "Write." }
shared count = 0
let rec produce c n = if n == 0 then close c else (c!(writer n); produce c (n - 1))
let team n = nu(c, 4). (produce c n | serve c (\text. write count (read count + length text))); read count
"""
_RUNS = {"recursion": (_FIB, "fib 22"), "agents and channels": (_TEAM, "team 11500")}
_OPEN = "open the page of 10,000 steps in Chromium, s"
TARGETS = {f"slowest step back, a million steps of {name}, s": 0.1 for name in _RUNS} | {_OPEN: 1.0}


def _seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def _stepping(definitions: str, expression: str) -> tuple[Shell, Timeline, float]:
    shell = Shell(Options(simulate=True))
    shell.handle(definitions)
    shell.handle(f":step {expression}")
    seconds = _seconds(lambda: shell.handle("continue"))
    assert shell.stepper and shell.stepper.timeline.outcome and not shell.screen.errors
    return shell, shell.stepper.timeline, seconds


def _going_back(name: str) -> dict[str, float]:
    shell, timeline, forward = _stepping(*_RUNS[name])
    end, times = timeline.frontier, []
    assert end >= 1_000_000, end
    for start in end, end * 2 // 3, end // 3:
        shell.handle(f"goto {start}")
        times += [_seconds(lambda: shell.handle("back")) for _ in range(200)]
        assert timeline.position <= start - 200
    return {
        f"run forward, a million steps of {name}, s": forward * 1_000_000 / end,
        f"median step back, a million steps of {name}, s": median(times),
        f"slowest step back, a million steps of {name}, s": max(times),
    }


def _page(folder: Path) -> dict[str, float]:
    shell, timeline, _ = _stepping(_TEAM, "team 115")
    assert timeline.frontier >= 10_000, timeline.frontier
    path = folder / "run.html"
    shell.handle("library on")  # so that the page holds every step
    figures = {
        "write the page of 10,000 steps, s": _seconds(lambda: shell.handle(f"save {path}")),
        "the page of 10,000 steps, B": path.stat().st_size,
    }
    if chromium := shutil.which("chromium"):
        from playwright.sync_api import sync_playwright

        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])

            def opened() -> float:
                tab = browser.new_page(offline=True)
                tab.goto(path.as_uri())
                drawn = "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
                milliseconds: float = tab.evaluate(drawn)
                assert tab.locator("#slider").get_attribute("max") == str(timeline.frontier)
                assert tab.locator(".card").count()
                return milliseconds / 1000

            figures[_OPEN] = median(opened() for _ in range(3))
    return figures


def measure() -> dict[str, float]:
    """CPU time of the stepper's own commands, with their output; 600 steps back, from three places in each run.

    Opening the page is wall time from navigation to the first drawn frame, the median of three.
    """
    with redirect_stdout(io.StringIO()), TemporaryDirectory() as folder:
        return {key: value for name in _RUNS for key, value in _going_back(name).items()} | _page(Path(folder))


if __name__ == "__main__":
    for label, figure in measure().items():
        print(f"{figure:12,.4f}  {label}")
