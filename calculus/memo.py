"""Work on a definition of the library that would otherwise be done again for every program that imports it."""

from collections.abc import Callable, Sequence
from operator import is_
from typing import Generic, TypeVar

from calculus.source import NOWHERE, Span
from calculus.syntax import terms as t
from calculus.syntax.signatures import Node
from calculus.syntax.walk import subterms

T = TypeVar("T")


def in_library(node: Node) -> bool:
    return node.span.source.library and node.span is not NOWHERE


class Memo(Generic[T]):
    """It holds one result for each place in the library, so it cannot grow."""

    def __init__(self) -> None:
        self._kept: dict[Span, tuple[Sequence[object], T]] = {}

    def get(self, node: Node, make: Callable[[], T], context: Sequence[object] = ()) -> T:
        """What `make` gave before, for the very same node and context."""
        if not in_library(node):
            return make()
        given, kept = (node, *context), self._kept.get(node.span)
        if kept is None or not all(map(is_, kept[0], given)):
            kept = self._kept[node.span] = given, make()
        return kept[1]


_MENTIONED = Memo[Sequence[str]]()


def mentioned(term: t.Term) -> Sequence[str]:
    """The names of a term's variables, bound or free, in a fixed order."""
    return _MENTIONED.get(term, lambda: [*{part.name: None for part in subterms(term) if type(part) is t.Var}])
