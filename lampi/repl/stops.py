"""Conditions on which the stepper stops: breakpoints, and the end of a call."""

import os
import re
from collections.abc import Callable, Iterable

from attrs import frozen

from calculus.diagnostics import did_you_mean, error
from calculus.syntax import terms as t
from calculus.syntax.walk import children, subterms
from cek.engine import operations as op
from cek.engine.ending import unwind
from cek.engine.frames import FunctionFrame, LibraryFrame, about, frames, kind_of
from cek.engine.states import Frame, is_returning
from cek.scheduler.processes import DONE
from lampi.viewer.timeline import Stop, Timeline
from lampi.viewer.views import evaluated


@frozen
class Breakpoint:
    """It holds of a state, so it stops at the same places going either way."""

    title: str
    holds: Callable[[Timeline], bool]


def on_line(place: str, file: str, code: Iterable[t.Term]) -> Breakpoint | None:
    """For `7` or `team.lampi:7`: before each expression that a process enters that line by."""
    found = re.fullmatch(r"(?:(.+):)?([0-9]{1,9})", place)
    if found is None:
        return None
    file, line = found[1] or file, int(found[2])
    entrances: dict[int, t.Term] = {}
    todo = [(term, False) for term in code]
    while todo:
        term, inside = todo.pop()
        name = term.span.source.name
        here = term.span.line == line and file in (name, os.path.basename(name))
        makes_function = isinstance(term.binding.value if isinstance(term, t.Let) else term, t.Lam)
        if here and not inside and not makes_function:
            entrances[id(term)] = term
        todo += [(child, here and not makes_function) for _, child in children(term)]
    if not entrances:
        raise error("config", f"no expression starts on line {line} of {file}")

    def holds(timeline: Timeline) -> bool:
        process = timeline.ready[0]
        rule, _, _ = process.state
        return id(evaluated(process)) in entrances and not about(rule).marks_only

    return Breakpoint(f"{file}:{line}", holds)


def on_name(name: str) -> Breakpoint:
    """Before each use of the agents, tools, channels and cells of that name or label."""

    def holds(timeline: Timeline) -> bool:
        match timeline.ready[0].operation:
            case op.Ask(called) | op.Use(called):
                return called.name == name
            case op.Read(one) | op.Write(one) | op.Take(one) | op.Send(one) | op.Close(one):
                return name in (one.name, timeline.labels.get(one))
            case op.Receive(channels):
                return any(name in (one.name, timeline.labels.get(one)) for one in channels)
        return False

    return Breakpoint(name, holds)


def names_in(code: Iterable[t.Term]) -> set[str]:
    """Of the agents, tools, channels and shared cells that are written out in some code."""
    found = [term for whole in code for term in subterms(whole) if isinstance(term, t.Agent | t.Tool | t.Shared | t.Nu)]
    return {term.name.name if isinstance(term, t.Nu) else term.name for term in found}


def doubt(name: str, known: set[str]) -> str:
    """A name may be computed, so one that is not known is only remarked on."""
    if name.partition("#")[0] in {*known, "ref"}:
        return ""
    return f"; no agent, tool, channel or cell has that name yet. {did_you_mean(name, known)}".rstrip(" .")


def returning(timeline: Timeline, out: bool) -> Stop | None:
    """When the moving process has the value of its control, or of the call that it is entering.

    With `out`, of the term around that, or else when the process ends. None if the value is only a step away.
    """
    process = timeline.mover
    rule, _, kont = process.state
    entering = is_returning(process.state) and isinstance(kind_of(kont), FunctionFrame)
    if not (out or entering or rule is None or evaluated(process)):
        return None
    # The library's marker may be replaced on the way, so the frame to wait for is the first real one.
    real = (frame for frame in frames(kont) if not isinstance(kind_of(frame), LibraryFrame))
    target: Frame | None = next(real)
    if out or entering:
        target = next(real, None)
    unwinding = False

    def returned() -> bool:
        nonlocal unwinding
        rule, _, kont = process.state
        if process.status is DONE or (kont is target and is_returning(process.state)):
            return True
        thrown_past = unwinding and rule is not unwind and all(frame is not target for frame in frames(kont))
        unwinding = rule is unwind
        return thrown_past

    return returned
