"""The laws of the pure calculus."""

from itertools import count, islice

from hypothesis import assume
from hypothesis import strategies as st

from calculus.diagnostics import LampiError
from calculus.reduction.beta import beta_step, contract, redexes
from calculus.reduction.normalizer import normalize
from calculus.reduction.substitution import alpha_equal
from calculus.syntax import terms as t
from calculus.syntax.parser import parse_term
from calculus.syntax.printer import show_program, show_term
from calculus.syntax.walk import children, rebuild, subterms
from proofs.generate.terms import lambda_terms, terms
from proofs.search import Refuted, require

_STEPS, _SIZE = 60, 400


def round_trip(data: st.DataObject) -> None:
    """A printed term parses back to the same term."""
    term = data.draw(terms())
    for text in (show_term(term), show_program(term, 20)):
        try:
            require(parse_term(text) == term, lambda: f"{show_term(term)}\n# was printed from {term}")
        except LampiError as problem:
            raise Refuted(str(problem)) from None


def _normal_form(term: t.Term) -> t.Term:
    """By substitution in normal order. The example is skipped if that takes long."""
    for steps in count():
        if (step := beta_step(term)) is None:
            break
        term = step.term
        assume(steps < _STEPS and next(islice(subterms(term), _SIZE, None), None) is None)
    return term


def _apart(term: t.Term, names: dict[str, str], numbers: "count[int]") -> t.Term:
    """A name of its own for each binder of a λ-term."""
    if isinstance(term, t.Var):
        return t.Var(names.get(term.name, term.name))
    parts: list[tuple[t.Pattern | None, t.Term]] = []
    for pattern, child in children(term):
        new = {pattern.name: f"v{next(numbers)}"} if isinstance(pattern, t.Name) else {}
        parts.append((t.Name(*new.values()) if new else None, _apart(child, names | new, numbers)))
    return rebuild(term, parts)


def _require_alike(term: t.Term, ways: dict[str, t.Term]) -> None:
    first, second = ways.values()
    lines = [show_term(term), *[f"# {how}: {show_term(result)}" for how, result in ways.items()]]
    require(alpha_equal(first, second), lambda: "\n".join(lines))


def renaming(data: st.DataObject) -> None:
    """The names of bound variables make no difference to a step."""
    term = data.draw(lambda_terms())
    for ours, theirs in zip(redexes(term), redexes(_apart(term, {}, count())), strict=True):
        _require_alike(term, {"a step gives": contract(*ours).term, "after renaming": contract(*theirs).term})


def church_rosser(data: st.DataObject) -> None:
    """Two sequences of β-steps from one term lead on to the same normal form."""
    term = data.draw(lambda_terms())

    def wander(term: t.Term) -> t.Term:
        for choice in data.draw(st.lists(st.integers(0, 20), min_size=1, max_size=4)):
            if found := list(redexes(term)):
                term = contract(*found[choice % len(found)]).term
        return _normal_form(term)

    _require_alike(term, {"one way": wander(term), "another": wander(term)})


def normalizer(data: st.DataObject) -> None:
    """The fast normaliser finds what normal-order reduction finds."""
    term = data.draw(lambda_terms(24))
    expected = _normal_form(term)
    try:
        _require_alike(term, {"by substitution": expected, "by the normaliser": normalize(term, 10_000).term})
    except LampiError as problem:
        raise Refuted(f"{show_term(term)}\n# {problem.diagnostic.message}") from None
