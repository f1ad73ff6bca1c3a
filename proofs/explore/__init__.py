"""Explores every schedule of the real machine, and every answer that a model or a tool could give."""

from collections.abc import Callable
from functools import cache
from time import monotonic

from calculus import limits
from calculus.check import admit, argument_types, check
from calculus.data import Data
from calculus.diagnostics import Diagnostic, LampiError, error
from calculus.program import Program
from calculus.syntax import terms as t
from calculus.syntax.datatypes import is_number, is_text, plain, undescribed
from calculus.syntax.signatures import FILE, TEXT, Signature
from cek.inputs import input_term
from proofs.explore.answers import INPUT
from proofs.explore.findings import Findings
from proofs.explore.search import Search
from proofs.explore.system import System
from proofs.explore.verdicts import Example, Verdict, Word

__all__ = ["MAX_SECONDS", "MAX_STEPS", "Verdict", "verify"]

MAX_SECONDS, MAX_STEPS = 120.0, 10_000_000
_CUT_SHORT = 3  # runs, after which the search gives up: it is probably in a loop with no end
_SHORTER = 2_000  # further runs in which to look for a shorter deadlock


@limits.deep()
def verify(
    program: Program,
    term: t.Term | None = None,
    *,
    input: Data = None,
    everything: bool = False,
    untyped: bool = False,
    reduce: bool = True,
    max_steps: int = MAX_STEPS,
    max_executions: int | None = None,
    seconds: float = MAX_SECONDS,
    progress: Callable[[int], None] | None = None,
) -> Verdict:
    """Explore a term in the program's scope, or else `main`. An input that `main` takes and is not given is unknown.

    `everything` goes on after a deadlock, and ignores the certificate. Without `reduce`, every interleaving is run.
    """
    given = input_term(program, input, untyped)
    if not untyped:
        admit(program, term, input=given, conflicts=False)
    unknown = None if term or given else _unknown_input(program, untyped)
    whole = program.around(term) if term else program.term(t.Var(INPUT) if unknown else given)

    @cache
    def certified() -> bool:
        return not (everything or untyped) and check(program, term, input=given, conflicts=False).confluent

    system = System(whole, unknown, max_steps)
    search, found, gaps = Search(system, reduce, certified), Findings(system, whole, input), system.answers.gaps
    deadline, enough, deadlock = monotonic() + seconds, None, []
    for count, ended in enumerate(search.runs(), 1):
        if ended:
            found.add(len(search.moves))
        if enough is None and found.faults["deadlock"] and not everything:
            enough = count + _SHORTER
        if count == enough and (deadlock := found.fault("deadlock")):
            gaps.add("the search stopped soon after it found a deadlock")
        elif monotonic() > deadline:
            gaps.add(f"the search stopped after {seconds:g} s")
        elif found.executions == max_executions and search.unfinished():
            gaps.add(f"the search stopped after {max_executions:,} executions")
        elif search.cut_short < _CUT_SHORT:
            if progress:
                progress(found.executions)
            continue
        break
    if untyped and any(symbol.function for symbol in system.answers.table.values()):
        gaps.add("with no check of types, an operation on an unknown answer may be stuck")
    conflict = found.conflict or (None if untyped else _refusal(program, term, given))
    word, examples = _judge(found, deadlock, conflict is not None)
    notes = ["wherever a `try` could catch it, each call was also made to fail and each timeout to strike"]
    return Verdict(
        word, found.executions, [*found.outcomes.values()], examples, conflict, sorted(gaps),
        notes * system.answers.injected,
    )  # fmt: skip


def _unknown_input(program: Program, untyped: bool) -> Signature | None:
    """The type of the input that `main` takes and was not given."""
    if untyped:
        return TEXT if isinstance(program.main.value, t.Lam) else None
    for signature in argument_types(program):
        if is_text(signature) or is_number(plain(signature)) or plain(signature) == FILE:
            return undescribed(signature)
        hint = "give an input with `--input-json`, or let `lampi test` draw some"
        raise error(
            "config", "`main` takes something other than a text, a number or a file", program.main.pattern.span, hint
        )
    return None


def _refusal(program: Program, term: t.Term | None, input: t.Term | None) -> Diagnostic | None:
    """The conflict for which `run` would refuse the program, even if no run reaches it."""
    try:
        admit(program, term, input=input)
    except LampiError as refusal:
        return refusal.diagnostic
    return None


def _judge(found: Findings, deadlock: list[Example], conflict: bool) -> tuple[Word, list[Example]]:
    gaps = found.system.answers.gaps
    if examples := deadlock or found.fault("deadlock"):
        return "deadlock", examples
    if found.faults["deadlock"]:
        gaps.add("a deadlock may be possible, but no answers were found that lead to it")
    if examples := found.fault("failed"):
        return "failure", examples
    if found.faults["failed"]:
        gaps.add("a failure may be possible, but no answers were found that lead to it")
    if examples := found.race():
        return "racy", examples
    if found.races:
        gaps.add("two schedules compute the outcome differently, but no answers were found on which they disagree")
    return "conflict" if conflict else "incomplete" if gaps else "confluent", []
