"""What can be known of a program before it runs: its type, its effects, whether it can race, and what it may cost.

Types come from `inference`. The rest comes from `flow`, which is imported only for a program that needs it.
"""

from typing import TYPE_CHECKING

from calculus import limits
from calculus.check.inference import Inference
from calculus.check.types import Built, Namer, Type, is_built, resolve
from calculus.diagnostics import Diagnostic, Label, LampiError
from calculus.program import Program
from calculus.syntax import terms as t
from calculus.syntax.signatures import TEXT, Signature

if TYPE_CHECKING:
    from calculus.check.flow.analysis import Analysis
    from calculus.check.flow.run import Prices
    from calculus.check.report import Report

__all__ = ["ASSUMED_TOKENS", "admit", "argument_types", "check", "takes_input"]

ASSUMED_TOKENS = 4000
"""The size that the bound on dollars allows for the input, and for each result of a tool."""


@limits.deep()
def admit(program: Program, term: t.Term | None = None, *, conflicts: bool = True) -> bool:
    """Raise `LampiError` unless a term in the program's scope, by default `main`, may run. True for a function."""
    inference, subject = Inference(), term or _main(program)
    found = inference.program(program, subject)
    if _needs_flow(inference, conflicts):
        inputs = [] if term else _inputs(found)
        match term:
            case t.App(t.Var("main") as main, t.Lit(str())):  # the verdict is that of `check`, whatever the text
                subject, inputs = main, [TEXT]
        _follow(inference, subject, inputs, conflicts, ASSUMED_TOKENS, None, verdict_only=True)
    return is_built(found, "->")


@limits.deep()
def check(
    program: Program,
    term: t.Term | None = None,
    *,
    conflicts: bool = True,
    prices: "Prices | None" = None,
    assumed_tokens: int = ASSUMED_TOKENS,
) -> "Report":
    """`admit`, and a report. A function is judged as applied to any input.

    Without `conflicts`, a race is a reason to withhold the certificate, and not to refuse the program.
    """
    from calculus.check import report

    inference, subject, namer = Inference(), term or _main(program), Namer()
    found = inference.program(program, subject)
    inputs, shown = _inputs(found), namer.show(found) + namer.conditions()
    analysis = _follow(inference, subject, inputs, conflicts, assumed_tokens, prices)
    if analysis is None:
        reasons = (_too_much(subject),)
        return report.Report(shown, namer.signature(found), ("unknown",), reasons, report.Bound(unbounded=reasons))
    cost = report.bound(analysis, assumed_tokens, bool(inputs))
    reasons_found = *analysis.found.conflicts, *analysis.found.reasons
    return report.Report(shown, namer.signature(found), report.effects(analysis), reasons_found, cost)


@limits.deep()
def takes_input(program: Program) -> bool:
    """Whether `main` is a function."""
    return isinstance(program.main.value, t.Lam) or is_built(Inference().program(program, _main(program)), "->")


@limits.deep()
def argument_types(program: Program, claim: t.Claim | None = None) -> list[Signature]:
    """The types of a claim's parameters, or of `main`'s input. Where any type would do, it is `Text`."""
    inference = Inference()
    found = inference.program(program, None if claim else _main(program))
    return [Namer(concrete=True).signature(one) for one in inference.claims[id(claim)]] if claim else _inputs(found)


def _main(program: Program) -> t.Term:
    return t.Var("main", span=program.main.pattern.span)


def _inputs(found: Type) -> list[Signature]:
    found = resolve(found)
    return [Namer(concrete=True).signature(found.parts[0])] if isinstance(found, Built) and found.name == "->" else []


def _needs_flow(inference: Inference, conflicts: bool) -> bool:
    seen = inference.seen
    may_race = not seen.isdisjoint(["Par", "pmap", "pmap_limit"]) and "write" in seen
    return (conflicts and may_race) or "effects" in seen or "update" in seen


def _follow(
    inference: Inference,
    term: t.Term,
    inputs: list[Signature],
    conflicts: bool,
    size: int,
    prices: "Prices | None",
    verdict_only: bool = False,
) -> "Analysis | None":
    """Analyse a term, and raise the first fault that is found."""
    from calculus.check.flow.analysis import analyse

    analysis = analyse(inference.bindings, term, inputs, size, prices, verdict_only)
    if analysis is None:
        if _needs_flow(inference, conflicts):
            raise LampiError(_too_much(term))
        return None
    for fault in (*analysis.found.errors, *(analysis.found.conflicts if conflicts else ())):
        raise LampiError(fault)
    return analysis


def _too_much(term: t.Term) -> Diagnostic:
    hint = "`lampi run --untyped` skips the checks; the machine still stops a race when it happens"
    return Diagnostic("limit", "this program has too many ways through it to check", (Label(term.span),), hint)
