"""What `check` proves of a program, and so spares the search. Each thing is worked out when it is first needed."""

from functools import cached_property
from typing import TYPE_CHECKING

from calculus.check import admit, check, interpret
from calculus.diagnostics import Diagnostic, LampiError
from calculus.program import Program
from calculus.syntax import terms as t

if TYPE_CHECKING:
    from calculus.check.report import Report
    from proofs.explore.mishaps import Mishaps


class Proved:
    def __init__(self, program: Program, term: t.Term | None, input: t.Term | None, checked: bool, trusted: bool):
        """Nothing is known of a program that is not `checked`, and no short cut is taken unless it is `trusted`."""
        self.program, self.term, self.input = program, term, input
        self.checked, self.trusted = checked, trusted

    @cached_property
    def _report(self) -> "Report | None":
        return check(self.program, self.term, input=self.input, conflicts=False) if self.trusted else None

    @cached_property
    def _mishaps(self) -> "Mishaps | None":
        from proofs.explore.mishaps import Mishaps

        return interpret(self.program, self.term, self.input, Mishaps) if self.trusted else None

    def is_confluent(self) -> bool:
        return bool(self._report and self._report.confluent)

    def is_deadlock_free(self) -> bool:
        return bool(self._report and self._report.deadlock_free)

    def settles(self, safety: bool) -> bool:
        """Whether the verdict is `confluent`, or for `safety` `safe`, with no search."""
        if not ((safety or self.is_confluent()) and self.is_deadlock_free()):
            return False
        mishaps = self._mishaps
        if mishaps is None or mishaps.may_fail():
            return False
        return (self.is_confluent() or not mishaps.closes_a_channel()) and (safety or not mishaps.may_not_end())

    def refusal(self) -> Diagnostic | None:
        """The conflict for which `run` would refuse the program, even if no run reaches it."""
        try:
            if self.checked:
                admit(self.program, self.term, input=self.input)
        except LampiError as refusal:
            return refusal.diagnostic
        return None
