"""Tests of an answer against a text that it cannot be, and answers that a `case` has no arm for.

A text that comes from a declared `"a" | "b"` carries a mark, which it loses when it is joined with any other text. Each
literal that the program tests against remembers what it has met. It is blamed only if all of that was marked, so a
helper that is also used on other texts is left alone.

Only the first test of an answer must have every arm. After `if kind == "spam" then … else case kind of …` the program
knows more than the type says.
"""

from collections.abc import Iterator, Sequence

from attrs import define, field

from calculus.check.coverage import missed, no_arm
from calculus.check.flow import values as v
from calculus.check.flow.lattice import held_by
from calculus.check.flow.operations import match
from calculus.check.flow.values import Value
from calculus.diagnostics import Diagnostic, Label, did_you_mean
from calculus.syntax import terms as t
from calculus.syntax.printer import show_term


@define
class _Met:
    """What one literal has been tested against."""

    literal: t.Lit
    declared: dict[str, None] = field(factory=dict)
    possible: set[str] = field(factory=set)
    """Those of `declared` that can get this far."""
    others: bool = False
    """Whether some text had no mark."""
    follows_a_test: bool = False


class Choices:
    """Those of one pass."""

    def __init__(self) -> None:
        self._met: dict[int, _Met] = {}
        self._cases: dict[int, t.Case] = {}
        self._first_tests: dict[v.Mark, t.Term | None] = {}

    def examine(self, values: Sequence[Value], test: t.Term | None = None) -> None:
        """Something is being worked out from these, on which the program may then branch."""
        for mark in filter(None, map(v.mark_of, values)):
            self._first_tests.setdefault(mark, test)

    def operator(self, term: t.Binary, operands: Sequence[Value]) -> None:
        if term.operator in t.COMPARISONS:
            self.examine(operands)
        if term.operator in ("==", "!="):
            for side, other in zip((term.left, term.right), reversed(operands), strict=True):
                self._meet(*_unwrapped(side, other), term)

    def case(self, term: t.Case, subject: Value) -> None:
        """Every arm counts, even one that comes after another which is sure to match."""

        def visit(pattern: t.Pattern, part: Value) -> Value:
            self._meet(pattern, part, term)
            return part

        self._cases[id(term)] = term
        for arm in term.arms:
            match(arm.param, subject, {}, visit)

    def _meet(self, literal: t.Term | t.Pattern, value: Value, test: t.Term) -> None:
        if not (isinstance(literal, t.Lit) and isinstance(literal.value, str)) or value is v.NOTHING:
            return
        self.examine([value], test)
        met, mark = self._met.setdefault(id(literal), _Met(literal)), v.mark_of(value)
        if mark is None:
            met.others = True
            return
        met.declared |= dict.fromkeys(mark.options)
        met.possible.update(v.texts(value) or mark.options)
        met.follows_a_test |= mark.call is None or self._first_tests[mark] is not test

    def faults(self) -> Iterator[Diagnostic]:
        for met in self._met.values():
            if not met.others and met.literal.value not in met.declared:
                yield _impossible(met)
        for case in self._cases.values():
            if gap := missed([arm.param for arm in case.arms], self._all_that_may_come):
                yield no_arm(case, gap)

    def _all_that_may_come(self, literal: t.Lit) -> Sequence[str] | None:
        met = self._met.get(id(literal))
        if met is None or met.others or met.follows_a_test:
            return None
        return [option for option in met.declared if option in met.possible]


def _unwrapped(side: t.Term, other: Value) -> tuple[t.Term, Value]:
    """In `answer == Some "a"`, the text is tested against what the answer holds."""
    while isinstance(side, t.Construct) and side.held:
        other = held_by(other, side.constructor)
        side = side.held
    return side, other


def _impossible(met: _Met) -> Diagnostic:
    options = " | ".join(show_term(t.Lit(option), 40) for option in met.declared)
    by_case = {option.casefold(): option for option in met.declared}
    near = did_you_mean(str(met.literal.value).casefold(), by_case)
    hint = next((f"did you mean {show_term(t.Lit(by_case[one]))}?" for one in by_case if f"`{one}`" in near), "")
    message = f"this is never {show_term(met.literal, 80)}, since its type is {options}"
    return Diagnostic("type", message, (Label(met.literal.span),), hint or "add it to that type, or take the test out")
