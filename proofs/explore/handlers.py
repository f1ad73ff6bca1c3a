"""Tells a program's own failures from those of calls that it only passes on, which are no finding.

A failure is passed on if its message is made from that of a call's failure, or if it comes from a `fail` or a `raise`
that is written in a handler, while that handler deals with a call's failure.
"""

from collections.abc import Container
from typing import TypeAlias

from calculus.source import Span
from calculus.syntax import terms as t
from calculus.syntax.walk import subterms
from cek.engine.frames import TermFrame, kind_of
from cek.engine.operations import LeaveTry
from cek.scheduler.processes import DONE, Process
from cek.values.failures import fields
from cek.values.kinds import Value
from proofs.explore.symbols import Symbol, ingredients

Handling: TypeAlias = frozenset[tuple[Process, Span]]
"""The place of each `fail` and `raise` in a handler that a process last entered for a call's failure."""


class Handlers:
    def __init__(self, made_up: Container[Symbol]) -> None:
        """`made_up` holds the messages of the failures that calls were given."""
        self.made_up = made_up
        self.raises: dict[TermFrame, set[Span]] = {}

    def after(self, handling: Handling, process: Process, leaving: LeaveTry) -> Handling:
        """What is being handled once a process has left the body of a `try`."""
        _, _, kont = process.state
        frame = kind_of(kont)
        if not isinstance(frame, TermFrame) or frame.name != "CatchK":
            return handling
        if frame not in self.raises:
            assert isinstance(frame.term, t.Try)
            self.raises[frame] = raises_in(frame.term)
        places = {(process, span) for span in self.raises[frame]}
        if self.is_passed_on(handling, process, fields(leaving.value)["message"], leaving.span):
            return frozenset({held for held in handling if held[0].status is not DONE} | places)
        return handling - places

    def is_passed_on(self, handling: Handling, process: Process, message: Value, span: Span) -> bool:
        """Of a failure that has reached a process, which may have begun in one of its branches."""
        if any(isinstance(part, Symbol) and part in self.made_up for part in ingredients(message)):
            return True
        handlers = [handler for handler, place in handling if place == span]
        return any(handler in process.lineage() or process in handler.lineage() for handler in handlers)


def raises_in(guarded: t.Try) -> set[Span]:
    """The place of each `fail` and `raise` that is written in the handler."""
    return {term.span for term in subterms(guarded.handler) if _raises(term)}


def _raises(term: t.Term) -> bool:
    return isinstance(term, t.App) and isinstance(term.function, t.Var) and term.function.name in ("fail", "raise")
