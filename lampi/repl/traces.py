"""A run's transitions as a file: JSON for programs, and LaTeX for papers and lecture notes."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from calculus.diagnostics import printable
from calculus.source import NOWHERE
from cek.values.kinds import Value
from lampi.repl.transitions import ROOM, UNCUT, Transition
from lampi.viewer.timeline import Timeline
from lampi.viewer.views import Row, Viewer, in_own_code, who
from runtime.keys import Keys

_TRANSITIONS = 10_000  # the most that a file holds
_TYPESET = 300, 12  # characters of a value and frames of a stack, since TeX holds a whole paragraph in its memory


class Line(NamedTuple):
    transition: Transition
    events: list[str]
    """What the processes did in it."""


class Listing(NamedTuple):
    lines: list[Line]
    status: str
    """That of the run's outcome, or `unfinished`. It is `cut` if the run is known further than the lines go."""


def listing(timeline: Timeline, defined: Mapping[str, Value], library: bool, typeset: bool) -> Listing:
    """As far as the run is known. Nothing is called, and the timeline is left where it stood."""
    size = _TYPESET if typeset else (UNCUT, UNCUT)
    stood, known, room = timeline.position, timeline.frontier, ROOM
    lines: list[Line] = []
    timeline.goto(0)
    while timeline.position < known and len(lines) < _TRANSITIONS and room > 0 and not timeline.halted:
        if not (library or in_own_code(timeline)):
            timeline.forward(known, lambda: in_own_code(timeline))
            continue
        viewer, told = Viewer(timeline, defined, library, *size), len(timeline.events)
        transition = Transition.next_in(viewer)
        timeline.forward(transition.step + 1)
        events = [f"{who(event.process)} {text}" for event in timeline.events[told:] if (text := viewer.event(event))]
        lines.append(Line(transition, events))
        room -= len(transition.state)
    status = "cut" if timeline.position < known else timeline.outcome.status if timeline.outcome else "unfinished"
    timeline.halted = False
    timeline.goto(stood)
    return Listing(lines, status)


def as_json(listing: Listing) -> str:
    """One transition to a line."""
    keys = Keys()
    lines = [json.dumps(keys.mask_data(_to_json(line)), ensure_ascii=False) for line in listing.lines]
    return f'{{"trace": 1, "status": "{listing.status}", "transitions": [\n' + ",\n".join(lines) + "\n]}\n"


def _to_json(line: Line) -> dict[str, object]:
    move, span = line.transition, line.transition.span
    return {
        "step": move.step,
        "rule": move.rule,
        "process": move.process,
        "mode": move.mode,
        "control": move.control,
        "env": _bindings(move.env),
        "kont": [{"frame": frame.name, "context": frame.context, "env": _bindings(frame.env)} for frame in move.kont],
        "at": None if span is NOWHERE else {"file": span.source.name, "line": span.line, "column": span.column},
        "events": line.events,
    }


def _bindings(rows: list[Row]) -> list[dict[str, str]]:
    return [{"name": name, "value": value} for name, value in rows]


_PREAMBLE = r"""% A trace of lampi's machine. For your own document, copy the commands and the lines that you want.
\documentclass{article}
\usepackage[T1]{fontenc}
\usepackage{amssymb}
\newcommand\lampiline[3]{\par\noindent\hangindent=12em\makebox[3em][r]{#1}\quad\makebox[8em][l]{#2}#3\par}
\newcommand\lampistep[3]{\lampiline{#1}{\textsc{#2}}{\texttt{#3}}}
\newcommand\lampievent[1]{\lampiline{}{}{\texttt{\slshape #1}}}
\newcommand\lampichar[1]{\textrm{\tiny[U+#1]}}
\begin{document}
\small\raggedright"""
_ENDINGS = {"cut": "The run goes on past this listing.", "unfinished": "The run is known only this far."}
_SIGNS = {
    "⟨": r"$\langle$",
    "⟩": r"$\rangle$",
    "□": r"$\square$",
    "…": r"\dots{}",
    "λ": r"$\lambda$",
    "'": r"\textquotesingle{}",
    "`": r"\textasciigrave{}",
    " ": r"\ ",
}
_SAFE = re.compile(r"[A-Za-z0-9().;:=+*/\[\]|!?@À-ÖØ-öø-ÿ]")
_PIECE = 30  # characters, after which a line may break even inside a word


def as_latex(listing: Listing) -> str:
    return "\n".join([_PREAMBLE, *_paragraphs(listing), r"\end{document}", ""])


def _paragraphs(listing: Listing) -> Iterator[str]:
    keys = Keys()
    for move, events in listing.lines:
        yield rf"\lampistep{{{move.step}}}{{{move.rule}}}{{{_as_text(keys.mask(move.whose + move.state))}}}"
        yield from (rf"\lampievent{{{_as_text(keys.mask(event))}}}" for event in events)
    if listing.status != "ok":
        yield _ENDINGS.get(listing.status, f"The run ends here: {listing.status}.")


def _as_text(text: str) -> str:
    """No character of it can act as a command, or join another in a ligature."""
    written, word = [], 0
    for character in printable(text):
        word = 0 if character == " " else word + 1
        written.append(_character(character))
        if word and word % _PIECE == 0:
            written.append("\\allowbreak%\n")
    return "".join(written)


def _character(character: str) -> str:
    if _SAFE.match(character):
        return character
    if character in _SIGNS:
        return _SIGNS[character]
    if character == ",":
        return ",{}"
    return rf"\symbol{{{ord(character)}}}{{}}" if " " < character <= "~" else rf"\lampichar{{{ord(character):04X}}}"
