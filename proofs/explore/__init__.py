"""Explores every schedule of the real machine, and every answer that a model or a tool could give."""

from collections.abc import Callable

from attrs import evolve

from calculus import limits
from calculus.check import admit
from calculus.data import Data
from calculus.diagnostics import error
from calculus.program import Program
from calculus.syntax import terms as t
from calculus.syntax.datatypes import is_data, undescribed
from calculus.syntax.signatures import Signature
from cek.inputs import input_term
from proofs.explore.answers import INPUT
from proofs.explore.charting import Chart, Charting
from proofs.explore.exploration import Exploration, Method
from proofs.explore.findings import Findings
from proofs.explore.proved import Proved
from proofs.explore.system import System
from proofs.explore.verdicts import Verdict
from proofs.parameters import claim_as_main, input_types

__all__ = ["MAX_SECONDS", "MAX_STATES", "MAX_STEPS", "Verdict", "chart", "verify"]

MAX_SECONDS, MAX_STEPS, MAX_STATES = 120.0, 10_000_000, 500_000


@limits.deep()
def verify(
    program: Program,
    term: t.Term | None = None,
    *,
    input: Data = None,
    claim: str | None = None,
    everything: bool = False,
    untyped: bool = False,
    safety: bool = False,
    reduce: bool = True,
    method: Method = "both",
    max_steps: int = MAX_STEPS,
    max_executions: int | None = None,
    max_states: int = MAX_STATES,
    seconds: float = MAX_SECONDS,
    progress: Callable[[int], None] | None = None,
) -> Verdict:
    """Explore a term in the program's scope, or else `main`. An input that `main` takes and is not given is unknown.

    With `claim`, `main` is the assertion of that claim, and its input is the claim's parameter or a tuple of them.
    `everything` goes on after a deadlock, and trusts nothing that `check` proves. `safety` looks only for deadlocks and
    failures. Without `reduce`, every interleaving is run. `progress` is told the sum of executions and states.
    """
    if claim is not None:
        program = claim_as_main(program, claim, untyped)
    given = input_term(program, input, untyped)
    whole, unknown = _subject(program, term, given, untyped)
    proved = Proved(program, term, given, checked=not untyped, trusted=not (everything or untyped))
    verdict = Exploration(
        term=whole, unknown=unknown, input=input, proved=proved, everything=everything, safety=safety, untyped=untyped,
        method=method if reduce else "plain", max_steps=max_steps, max_executions=max_executions, max_states=max_states,
        seconds=seconds, progress=progress,
    ).run()  # fmt: skip
    examples = [evolve(one, story=evolve(one.story, claim=claim)) for one in verdict.examples]
    return evolve(verdict, examples=examples, claim=claim)


@limits.deep()
def chart(
    program: Program, input: Data = None, untyped: bool = False, everything: bool = False, max_steps: int = MAX_STEPS
) -> Chart:
    """The first states that the search by states comes to. With `everything`, on every interleaving."""
    whole, unknown = _subject(program, None, input_term(program, input, untyped), untyped)
    found = Findings(System(whole, unknown, max_steps), input, everything, compares=False)
    return Charting(found, reduce=not everything).chart()


def _subject(
    program: Program, term: t.Term | None, given: t.Term | None, untyped: bool
) -> tuple[t.Term, Signature | None]:
    """The whole term to explore, and the type of its input if that is unknown."""
    if not untyped:
        admit(program, term, input=given, conflicts=False)
    unknown = None if term or given else _unknown_input(program, untyped)
    return program.around(term) if term else program.term(t.Var(INPUT) if unknown else given), unknown


def _unknown_input(program: Program, untyped: bool) -> Signature | None:
    """The type of the input that `main` takes and was not given."""
    for signature in input_types(program, untyped):
        if not is_data(signature):
            hint = "`lampi test` can draw some"
            raise error(
                "config", "a function, a cell or a channel cannot be left unknown", program.main.pattern.span, hint
            )
        return undescribed(signature)
    return None
