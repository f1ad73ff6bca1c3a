"""The pure calculus as `lampi.testing` gives it to users: every term goes in and comes out as its source text."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from calculus.reduction import beta, substitution
from calculus.reduction.beta import STRATEGIES, Strategy
from calculus.reduction.normalizer import NormalForm, pure_term
from calculus.syntax import terms as t
from calculus.syntax.printer import show_term


class Term(str):
    """A term's source text, which prints without quotes. It is parsed at most once."""

    @classmethod
    def of(cls, syntax: t.Term) -> "Term":
        term = cls(show_term(syntax))
        term.syntax = syntax
        return term

    @cached_property
    def syntax(self) -> t.Term:
        return pure_term(self)

    def __repr__(self) -> str:
        return str(self)


class Step(NamedTuple):
    rule: str
    """`β`, `let` or `rec`."""
    redex: Term
    contractum: Term
    """What the redex becomes."""
    result: Term
    """What the whole term becomes."""


def redexes(term: str | NormalForm, strategy: Strategy = "normal") -> list[Step]:
    """The step for each redex that a strategy can see, its own choice first. `normal` sees them all."""
    return [_printed(found) for found in beta.beta_choices(_syntax(term), _known(strategy))]


def step(term: str | NormalForm, strategy: Strategy = "normal") -> Term | None:
    """The term after the strategy's next step, or None if it has none."""
    found = beta.beta_step(_syntax(term), _known(strategy))
    return Term.of(found.term) if found else None


def steps(term: str | NormalForm, strategy: Strategy = "normal") -> Iterator[Step]:
    """Each of the strategy's steps in turn. There may be no end to them."""
    return map(_printed, beta.beta_steps(_syntax(term), _known(strategy)))


def substitute(term: str | NormalForm, values: Mapping[str, str | NormalForm]) -> Term:
    """The term with each of these free variables replaced, all at once. A binder that would capture is renamed."""
    return Term.of(substitution.substitute(_syntax(term), {name: _syntax(value) for name, value in values.items()}))


def free_variables(term: str | NormalForm) -> set[str]:
    """The names of builtins and of the prelude count as free."""
    return substitution.free_variables(_syntax(term))


def alpha_equal(left: str | NormalForm, right: str | NormalForm) -> bool:
    """Whether two terms differ at most in the names of their bound variables."""
    return substitution.alpha_equal(_syntax(left), _syntax(right))


def _syntax(term: str | NormalForm) -> t.Term:
    if isinstance(term, NormalForm):
        return term.term
    if isinstance(term, Term):
        return term.syntax
    if isinstance(term, str):
        return pure_term(term)
    raise TypeError(f"a term is source text or a normal form, not a `{type(term).__name__}`")


def _known(strategy: Strategy) -> Strategy:
    if strategy not in STRATEGIES:
        raise ValueError(f"there is no strategy {strategy!r}; the strategies are {', '.join(STRATEGIES)}")
    return strategy


def _printed(found: beta.Step) -> Step:
    return Step(found.rule, Term.of(found.redex), Term.of(found.contractum), Term.of(found.term))
