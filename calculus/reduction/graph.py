"""A term's reduction graph: all that it can reduce to, in any order, up to the names of bound variables."""

from collections.abc import Hashable
from typing import NamedTuple

from attrs import define, field

from calculus import limits
from calculus.reduction.beta import Strategy, beta_choices, beta_step
from calculus.reduction.substitution import alpha_key
from calculus.syntax import terms as t
from calculus.syntax.printer import show_term

MAX_TERMS = 200
_LONGEST = 2_000  # characters of a term that is reduced further


class Reduction(NamedTuple):
    source: int
    target: int
    rule: str
    chosen: bool
    """Whether the strategy takes it, on its way from the first term."""


@define
class ReductionGraph:
    terms: list[t.Term] = field(factory=list)
    reductions: list[Reduction] = field(factory=list)
    """One for each redex, so two may join the same terms."""
    unfinished: set[int] = field(factory=set)
    """The terms that have reductions which are left out."""
    _numbers: dict[Hashable, int] = field(factory=dict)

    def number_of(self, term: t.Term) -> int | None:
        """A new term is added, if there is room for it."""
        if self.terms and _is_too_long(term):
            return None
        key = alpha_key(term)
        if key not in self._numbers and len(self.terms) < MAX_TERMS:
            self._numbers[key] = len(self.terms)
            self.terms.append(term)
        return self._numbers.get(key)


@limits.deep()
def reduction_graph(term: t.Term, strategy: Strategy = "normal") -> ReductionGraph:
    """The strategy's own way comes first, so that a graph which is cut short still shows where that leads."""
    graph, chosen = ReductionGraph(), dict[int, t.Term]()
    number = graph.number_of(term)
    while number is not None and number not in chosen and (step := beta_step(graph.terms[number], strategy)):
        chosen[number] = step.term
        number = graph.number_of(step.term)
    for source, reached in enumerate(graph.terms):  # which grows meanwhile
        wanted = chosen.get(source)
        for step in beta_choices(reached):
            if (target := graph.number_of(step.term)) is None:
                graph.unfinished.add(source)
                break
            is_chosen = step.term == wanted
            wanted = None if is_chosen else wanted
            graph.reductions.append(Reduction(source, target, step.rule, is_chosen))
    return graph


def _is_too_long(term: t.Term) -> bool:
    return len(show_term(term, _LONGEST)) >= _LONGEST
