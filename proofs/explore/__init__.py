"""Explores every schedule of the real machine, and every answer that a model or a tool could give."""

from collections.abc import Callable
from functools import cache
from time import monotonic

from calculus import limits
from calculus.check import admit, argument_types, check, takes_input
from calculus.diagnostics import Diagnostic, LampiError, error
from calculus.program import Program
from calculus.syntax import terms as t
from calculus.syntax.signatures import TEXT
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
    input: str | None = None,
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
    subject, unknown = _subject(program, term, input, untyped)
    whole = program.around(subject) if term else program.term(t.Var(INPUT) if unknown else input)

    @cache
    def certified() -> bool:
        return not (everything or untyped) and check(program, None if unknown else subject, conflicts=False).confluent

    system = System(whole, TEXT if unknown else None, max_steps)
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
    conflict = found.conflict or (None if untyped else _refusal(program, None if unknown else subject))
    word, examples = _judge(found, deadlock, conflict is not None)
    notes = ["wherever a `try` could catch it, each call was also made to fail and each timeout to strike"]
    return Verdict(
        word, found.executions, [*found.outcomes.values()], examples, conflict, sorted(gaps),
        notes * system.answers.injected,
    )  # fmt: skip


def _subject(program: Program, term: t.Term | None, input: str | None, untyped: bool) -> tuple[t.Term, bool]:
    """What to explore, checked, and whether it is to be given an unknown input."""
    subject = term or t.Var("main", span=program.main.pattern.span)
    wants = not term and (isinstance(program.main.value, t.Lam) if untyped else takes_input(program))
    if input is not None and not (wants or untyped):
        raise error("config", "an input was given, but `main` takes none", subject.span, "leave the input out")
    if wants and input is None and not untyped and argument_types(program) != [TEXT]:
        raise error(
            "config", "`main` takes something other than a text", subject.span, "`lampi test` draws such inputs"
        )
    if input is not None:
        subject = t.App(subject, t.Lit(input, span=subject.span), span=subject.span)
    if not untyped:
        admit(program, subject if term or input is not None else None, conflicts=False)
    return subject, wants and input is None


def _refusal(program: Program, term: t.Term | None) -> Diagnostic | None:
    """The conflict for which `run` would refuse the program, even if no run reaches it."""
    try:
        admit(program, term)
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
