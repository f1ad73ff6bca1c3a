"""For your own test suites. Nothing here calls a model or runs a tool: Hypothesis draws their answers."""

from collections.abc import Sequence

from hypothesis import strategies as st

from calculus.diagnostics import printable
from calculus.reduction.printed import Step, Term, alpha_equal, free_variables, redexes, step, steps, substitute
from lampi.files import Runnable, program_of
from proofs.claims import EXAMPLES, Effort, Finding, try_claim, try_equivalence, try_main
from proofs.generate import terms as syntax
from proofs.generate.programs import programs
from proofs.generate.vocabulary import Features
from proofs.runs import MAX_STEPS
from runtime.policy.fingerprint import identity

__all__ = [
    "Features", "Step", "Term", "alpha_equal", "assert_claims", "assert_confluent", "assert_equivalent",
    "free_variables", "lambda_terms", "programs", "redexes", "step", "steps", "substitute", "terms",
]  # fmt: skip


@st.composite
def lambda_terms(draw: st.DrawFn, size: int = 16, names: Sequence[str] = syntax.LETTERS) -> Term:
    """Terms of the pure λ-calculus with `let`, of at most about `size` nodes. They may be open, and may diverge."""
    return Term.of(draw(syntax.lambda_terms(size, names)))


@st.composite
def terms(draw: st.DrawFn, depth: int = 4) -> Term:
    """Every form of expression, with no regard for types."""
    return Term.of(draw(syntax.terms(depth)))


def assert_confluent(
    program: Runnable, *, examples: int = EXAMPLES, seed: int = 0, max_steps: int = MAX_STEPS, untyped: bool = False
) -> None:
    """For the same input and answers, `main` has one outcome. It does not deadlock or fail an `assert`."""
    __tracebackhide__ = True
    _require(try_main(program_of(program), Effort(identity, examples, seed, max_steps, untyped)))


def assert_equivalent(
    left: Runnable,
    right: Runnable,
    *,
    examples: int = EXAMPLES,
    seed: int = 0,
    max_steps: int = MAX_STEPS,
    untyped: bool = False,
) -> None:
    """For the same input and answers, two programs end with the same value or failure, and the same store."""
    __tracebackhide__ = True
    _require(try_equivalence(program_of(left), program_of(right), Effort(identity, examples, seed, max_steps, untyped)))


def assert_claims(
    program: Runnable, *, examples: int = EXAMPLES, seed: int = 0, max_steps: int = MAX_STEPS, untyped: bool = False
) -> None:
    """The program has claims, and each of them holds."""
    __tracebackhide__ = True
    loaded = program_of(program)
    if not loaded.claims:
        raise AssertionError("the program has no claims")
    for claim in loaded.claims:
        _require(try_claim(loaded, claim, Effort(identity, examples, seed, max_steps, untyped)))


def _require(finding: Finding) -> None:
    __tracebackhide__ = True
    if finding.verdict == "failed":
        raise AssertionError(printable(f"{finding.name} fails:\n{finding.evidence.counterexample}"))
    if finding.verdict == "incomplete":
        raise AssertionError(f"{finding.name}: {finding.evidence.skipped} examples met a limit; raise `max_steps`")
