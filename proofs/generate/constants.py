"""The texts and numbers that a program mentions. Its tests are likely to turn on these, so drawn values reach them."""

from typing import NamedTuple

from calculus import limits
from calculus.memo import mentioned
from calculus.program import Program
from calculus.syntax import terms as t
from calculus.syntax.scope import bound_names
from calculus.syntax.signatures import Node
from calculus.syntax.walk import rewrite


class Constants(NamedTuple):
    words: tuple[str, ...] = ()
    numbers: tuple[float, ...] = ()
    """Without their signs, smallest first."""


def constants_of(*subjects: tuple[Program, t.Term]) -> Constants:
    """Those of some terms, and of the definitions that they use. The library's and those of settings are left out."""
    terms = [part for program, term in subjects for used in _used(program, term) for part in nodes_of(used)]
    settings = {id(value) for term in terms if isinstance(term, t.Agent | t.Tool) for _, value in term.fields}
    found = [term.value for term in terms if isinstance(term, t.Lit) and id(term) not in settings]
    words = {value for value in found if isinstance(value, str) and value}
    numbers = {abs(value) for value in found if isinstance(value, int | float) and not isinstance(value, bool)}
    return Constants(tuple(sorted(words)), tuple(sorted(numbers)))


@limits.deep()
def nodes_of(term: t.Term) -> list[Node]:
    """All the terms, patterns and signatures in a term."""
    nodes: list[Node] = []

    def note(node: Node) -> Node:
        nodes.append(node)
        return node

    rewrite(term, note)
    return nodes


def _used(program: Program, term: t.Term) -> list[t.Term]:
    used, names = [term], set(mentioned(term))
    for binding in reversed(program.bindings):
        if not binding.span.source.library and not names.isdisjoint(bound_names(binding.pattern)):
            used.append(binding.value)
            names.update(mentioned(binding.value))
    return used
