"""How values, states and errors look in a terminal. All text passes through `printable`."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from os.path import basename

from rich.console import Console
from rich.table import Table
from rich.text import Text

from calculus.diagnostics import Diagnostic, printable
from calculus.source import NOWHERE, Span
from cek.requests import Ask
from cek.scheduler.processes import DONE, Process
from cek.values.kinds import Cell, Channel
from lampi.repl.session import PROMPT
from lampi.repl.syntax import COLOURS, tokens
from lampi.repl.transitions import Transition, environment
from lampi.viewer.timeline import Event
from lampi.viewer.views import Row, Viewer, cost_of, meaning_of, rule_of, who
from runtime.identity import name_of
from runtime.keys import Keys

_PIPED = 110  # columns, where there is no terminal to ask
_MARGIN = 12


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def code(source: str) -> Text:
    return Text.assemble(*[(piece, COLOURS.get(kind, "")) for kind, piece in tokens(printable(source))])


class Screen:
    def __init__(self) -> None:
        self._out, self._err = (Console(stderr=err, soft_wrap=True, highlight=False) for err in (False, True))
        self._keys = Keys()
        self.errors = 0

    @property
    def piped(self) -> bool:
        return not self._out.is_terminal

    @property
    def width(self) -> int:
        return _PIPED if self.piped else self._out.width

    def say(self, *parts: str | Text, cut: bool = False, err: bool = False) -> None:
        """With `cut`, a terminal gets no more than fits on a line."""
        line = Text.assemble(*[plain(part) if isinstance(part, str) else part for part in parts])
        if (safe := self._keys.mask(line.plain)) != line.plain:
            line = Text(safe)
        line.rstrip()
        if cut and not self.piped:
            line.truncate(self.width, overflow="ellipsis")
        (self._err if err else self._out).print(line)

    def note(self, text: str) -> None:
        self.say(plain(text, "dim"))

    def problem(self, diagnostic: Diagnostic, title: str = "error") -> None:
        self.errors += 1
        self.say(_titled(diagnostic, title), err=True)

    def table(self, rows: Iterable[Row]) -> None:
        grid = Table.grid(padding=(0, 0, 0, 2), pad_edge=True)
        grid.add_column(style="bold", no_wrap=True)
        for row in rows:
            grid.add_row(*map(plain, row))
        for line in self._out.render_lines(grid, self._out.options.update_width(self.width), pad=False):
            self.say(Text.assemble(*[(part.text, part.style or "") for part in line]))

    def events(self, viewer: Viewer, events: Sequence[Event], first: int, most: int) -> None:
        """The latest of those from `first` on."""
        told = ((events[index], viewer.event(events[index])) for index in reversed(range(first, len(events))))
        latest = list(islice(((event, text) for event, text in told if text), most + 1))
        if len(latest) > most:
            self.note("       …")
        for event, text in reversed(latest[:most]):
            self.say(plain(f"{event.position - 1:>8}  ", "dim"), _who(event.process), " ", code(text), cut=True)

    def transition(self, move: Transition) -> None:
        head = plain(f"{move.step:>4}  ", "dim"), plain(f"{move.rule:<14}", "bold"), plain(move.whose, "blue")
        self.say(*head, plain(move.state) if self.piped else code(move.state), cut=True)

    def state(self, viewer: Viewer, process: Process | None = None, whole: bool = False) -> None:
        """Of one process, by default the one that moves next, and of all that is around it."""
        timeline, outcome = viewer.timeline, viewer.timeline.outcome
        count = f"step {timeline.position:,}" + (f" of {timeline.frontier:,}" if timeline.ended else "")
        shown = process or (None if outcome else timeline.mover)
        if shown is None:
            self.say(plain(f"{count} · the end", "bold"))
        elif shown is timeline.mover and not outcome:
            rule = plain(rule_of(timeline), "bold yellow")
            self.say(
                plain(f"{count} · ", "bold"),
                _who(shown),
                " · ",
                rule,
                plain(f"  {meaning_of(timeline)}", "dim"),
                cut=True,
            )
        else:
            self.say(plain(f"{count} · ", "bold"), _who(shown))
        for title, lines in self._sections(viewer, shown, whole):
            for index, line in enumerate(lines):
                self.say(plain(f"  {'' if index else title}".ljust(_MARGIN), "dim"), line, cut=not whole)
        if outcome and outcome.error and shown is None:
            self.say(_titled(outcome.error, "error" if outcome.status == "failed" else outcome.status))

    def _sections(self, viewer: Viewer, shown: Process | None, whole: bool) -> Iterator[tuple[str, list[Text]]]:
        timeline, outcome = viewer.timeline, viewer.timeline.outcome
        if shown:
            view = viewer.view(shown)
            if view.span is not NOWHERE:
                yield "at", [_excerpt(view.span, viewer.limit - _MARGIN)]
            yield (
                "control",
                [Text.assemble((view.mode + "s" * (view.mode == "wait"), "italic"), " ", code(view.control))],
            )
            env = [code(f"{name} = {value}" if value else name) for name, value in view.env]
            yield "env", env or [plain("∅")] * (view.mode == "evaluate")
            yield "kont", _columns(_with_saved(view.frames, viewer.saved(shown)) if whole else view.frames, "blue")
        elif outcome and not outcome.error:
            yield "value", [code(viewer.value(outcome.result))]
        for title, kind in ("store", Cell), ("channels", Channel):
            things = _most_telling([thing for thing in timeline.labels if isinstance(thing, kind)], viewer.rows)
            rows = [(viewer.label(thing), "= " * (kind is Cell) + viewer.contents(thing)) for thing in things]
            yield title, _columns(_with_rest(rows, sum(isinstance(thing, kind) for thing in timeline.labels)), "")
        others = [one for one in timeline.processes() if one is not shown and (one.join or one.status is not DONE)]
        others.sort(key=lambda one: len(others) > viewer.rows and one.status is DONE)
        rows = [
            (one.name, _cut(viewer.summary(one), viewer.limit - 35) + _line_of(viewer, one))
            for one in others[: viewer.rows]
        ]
        yield "others" if shown else "processes", _columns(_with_rest(rows, len(others)), "blue")
        calls = [call.request for call in timeline.calls.values() if call.request]
        if timeline.overlap:  # no process need be waiting for them
            rows = [(name_of(request), viewer.request(request)) for request in calls[: viewer.rows]]
            yield "calls out", _columns(_with_rest(rows, len(calls)), "")
        for request in calls if whole and shown else ():
            if isinstance(request, Ask) and shown and request.process == shown.name:
                said = [("system", request.system), *[(one["role"], one["text"]) for one in request.messages]]
                yield from ((role, [plain(line) for line in text.split("\n")]) for role, text in said)
        yield "cost", [plain(cost)] if (cost := cost_of(timeline)) else []


def _who(process: Process) -> Text:
    return plain(who(process), "bold blue")


def _titled(diagnostic: Diagnostic, title: str) -> Text:
    text = Text(diagnostic.render(title))
    text.stylize("bold red", 0, len(title) + 1)
    return text


def _columns(rows: list[Row], style: str) -> list[Text]:
    width = max((len(name) for name, _ in rows), default=0)
    gap = 1 if all(text.startswith("= ") for _, text in rows) else 2
    return [Text.assemble(plain(name.ljust(width + gap), style), code(text)) for name, text in rows]


def _with_saved(frames: list[Row], saved: Iterable[list[Row]]) -> list[Row]:
    return [
        (name, f"{context}  with {environment(env)}" if env else context)
        for (name, context), env in zip(frames, saved, strict=False)
    ]


def _with_rest(rows: list[Row], count: int) -> list[Row]:
    return rows if count <= len(rows) else [*rows, ("…", f"and {count - len(rows):,} more")]


def _most_telling(things: list[Cell | Channel], most: int) -> list[Cell | Channel]:
    """Those that have a name or are in use, then the newest; in the order that they were made."""

    def rank(index: int) -> tuple[bool, int]:
        thing = things[index]
        return not (thing.name if isinstance(thing, Cell) else thing.buffer or thing.senders or thing.receivers), -index

    return [things[index] for index in sorted(sorted(range(len(things)), key=rank)[:most])]


def _line_of(viewer: Viewer, process: Process) -> str:
    span = viewer.span(process)
    return "" if process.status is DONE or span is NOWHERE or span.source.name == PROMPT else f"  # line {span.line}"


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def _excerpt(span: Span, width: int) -> Text:
    """A place, and its line with the place marked."""
    where = "" if span.source.name == PROMPT else f"{basename(span.source.name)}:{span.line}  "
    line, start = span.source.line(span.line), span.column - 1
    before, inside = line[:start].lstrip(), line[start : start + span.end - span.start]
    room = max(width - len(where) - min(len(inside), 40) - 2, 8)
    before = before if len(before) <= room else "…" + before[-min(room, 30) :]
    after = line[start + len(inside) :][:width]
    parts = (before, ""), (inside[:width], "bold underline"), (after, "")
    return Text.assemble(plain(where, "dim"), *[plain(part.replace("\t", " "), style) for part, style in parts])
