"""A quick look for any test on a text that `flow/choices.py` could refuse. Most programs have none, and skip that."""

from attrs import define, field

from calculus.syntax import signatures as s
from calculus.syntax import terms as t
from calculus.syntax.datatypes import written_out
from calculus.syntax.walk import subpatterns


@define
class Suspects:
    """Of the user's own code. It pays no heed to which answer goes to which test."""

    _declared: set[frozenset[str]] = field(factory=set)
    _tested: set[str] = field(factory=set)
    _arms: list[set[str]] = field(factory=list)
    """For each `case` on texts with no arm for all the rest, those that it is sure to take."""

    def declare(self, signature: s.Signature | None) -> None:
        if signature and not signature.span.source.library:
            self._declared |= {frozenset(part.options) for part, _ in written_out(signature) if type(part) is s.OneOf}

    def compare(self, *sides: t.Term | t.Pattern) -> None:
        self._tested |= _texts(*map(_held, sides))

    def case(self, term: t.Case) -> None:
        patterns = [arm.param for arm in term.arms]
        if texts := _texts(*[part for pattern in patterns for part in subpatterns(pattern)]):
            self._tested |= texts
            if not isinstance(patterns[-1], t.Name):
                self._arms.append(_texts(*patterns))

    def __bool__(self) -> bool:
        if not self._declared:
            return False
        some, every = frozenset.union(*self._declared), frozenset.intersection(*self._declared)
        return not self._tested <= every or any(not arms >= some for arms in self._arms)


def _held(side: t.Term | t.Pattern) -> t.Term | t.Pattern:
    while isinstance(side, t.Construct) and side.held:
        side = side.held
    return side


def _texts(*parts: t.Term | t.Pattern) -> set[str]:
    literals = [part for part in parts if type(part) is t.Lit and not part.span.source.library]
    return {literal.value for literal in literals if isinstance(literal.value, str)}
