"""What people see on standard error while a run goes on: who speaks, what they say, and the spend so far."""

import os
import sys
from threading import Lock
from typing import TYPE_CHECKING

from calculus.diagnostics import printable
from cek.requests import FREE
from cek.values.data import to_json
from lampi.costs import money, spend
from runtime.effects import Question
from runtime.journal.log import Event
from runtime.keys import mask

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

_OPEN_CALLS_SHOWN = 8
_LINE = 160


class Display:
    """One line for each call that ends. A terminal also shows the open calls as they stream, below those lines."""

    def __init__(self, simulated: bool) -> None:
        self._simulated = simulated
        self._streams = sys.stderr.isatty() and not simulated
        self._open: dict[str, tuple[str, str]] = {}  # the speaker, and the end of the text so far
        self._spent = FREE
        self._live: Live | None = None
        self._asking = Lock()

    def __call__(self, event: Event) -> None:
        who = f"{event.name} [{event.process}]"
        self._spent = event.spent
        if event.kind == "note":  # those are shown at the end
            return
        if event.kind in ("text", "thinking"):
            _, so_far = self._open[event.id]
            self._open[event.id] = who, (so_far + event.text)[-2 * _LINE :]
        elif event.kind in ("call", "tool"):
            argument = to_json(event.data)[:_LINE] if event.kind == "tool" else ""
            self._open[event.id] = who, argument
            if self._streams and not self._asking.locked():
                self._begin()
        else:
            self._open.pop(event.id, None)
            self._print(who, event)

    def approve(self, question: Question) -> bool | None:
        """Ask at the terminal. Anything but a yes or a no leaves the decision for a later `resume`."""
        with self._asking:
            self.close()
            choice = "Run it again" if question.again else "Run it"
            asked = mask(f"{question}\n{choice}? [yes/no/later] ")
            print(printable(asked), end="", file=sys.stderr, flush=True)
            # A thread that still waits inside `sys.stdin` when the run ends would crash Python's exit.
            said = os.read(sys.stdin.fileno(), 1024).strip().lower()
            return {b"y": True, b"yes": True, b"n": False, b"no": False}.get(said)

    def close(self) -> None:
        live, self._live = self._live, None
        if live:
            live.stop()

    def _print(self, who: str, event: Event) -> None:
        text = _one_line(event.text[: 2 * _LINE])
        text = text if len(text) <= _LINE else text[:_LINE] + "…"
        if event.kind == "retry":
            text = f"trying again in {event.data:.1f} s: {text}"
        elif event.kind == "repair":
            text = f"asking again: {text}"
        elif event.kind == "withdrawn":
            text = "no longer needed"
        who = _one_line(who)
        total = f"  ({money(event.spent.usd)})" if event.spent.usd else ""
        if live := self._live:
            from rich.text import Text

            live.console.print(Text.assemble((who, "bold"), f": {text}", (total, "dim")), soft_wrap=True)
        else:
            print(f"{who}: {text}{total}", file=sys.stderr)

    def _begin(self) -> None:
        if self._live is None:
            from rich.console import Console
            from rich.live import Live

            console = Console(stderr=True)
            self._live = Live(console=console, get_renderable=self._render, transient=True, refresh_per_second=12)
            self._live.start()

    def _render(self) -> "RenderableType":
        from shutil import get_terminal_size

        from rich.cells import cell_len
        from rich.console import Group
        from rich.text import Text

        calls, lines = list(self._open.values()), []
        for who, text in calls[:_OPEN_CALLS_SHOWN]:
            who, text = _one_line(who), _one_line(text)
            while text and cell_len(f"{who}: {text}…") > get_terminal_size().columns:
                text = text[4:]
            lines.append(Text.assemble((who, "bold cyan"), f": {text}…", no_wrap=True, overflow="ellipsis"))
        more = f"{len(calls) - _OPEN_CALLS_SHOWN:,} more; " if len(calls) > _OPEN_CALLS_SHOWN else ""
        return Group(*lines, Text(f"{more}so far {spend(self._spent, self._simulated)}", "dim"))


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))
