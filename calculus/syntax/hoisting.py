"""The way back from loading: declarations for the datatypes that some syntax points to, so that it can be printed."""

from collections.abc import Container, Iterable
from itertools import count

from attrs import define, field

from calculus.syntax import signatures as s
from calculus.syntax import terms as t
from calculus.syntax.datatypes import datatypes_in
from calculus.syntax.type_names import PREDEFINED
from calculus.syntax.walk import N, rewrite

_BUILT_IN = (s.OPTIONAL, s.MAP, s.JSON)


@define
class Hoister:
    """Each datatype gets a name that no other has, so all can be declared together at the top of a file."""

    _names: dict[s.Datatype, str] = field(factory=dict)
    _taken: set[str] = field(factory=lambda: {*s.BASE_TYPES, *PREDEFINED, "Chan", "Cell"})

    def named(self, node: N) -> N:
        """With a name in place of each datatype."""
        return rewrite(node, self._name)

    def declarations(self) -> list[t.TypeDeclaration]:
        """Of all the datatypes that have been met."""
        return [self._declaration(datatype) for datatype in self._names]

    def _name(self, part: s.Node) -> s.Node:
        if isinstance(part, t.Construct | t.ConstructorPattern) and part.constructor:
            self._meet(part.constructor.datatype)
        if not isinstance(part, s.Instance) or part.datatype in _BUILT_IN:
            return part
        self._meet(part.datatype)
        return s.Named(self._names[part.datatype], part.arguments, span=part.span)

    def _meet(self, first: s.Datatype) -> None:
        if first not in self._names:
            for datatype in reversed(datatypes_in(s.Instance(first))):
                if datatype not in self._names and datatype not in _BUILT_IN:
                    self._names[datatype] = _unused(datatype.name, self._taken)
                    self._taken.add(self._names[datatype])

    def _declaration(self, datatype: s.Datatype) -> t.TypeDeclaration:
        if datatype.body:
            return t.Alias(self._names[datatype], self.named(datatype.body), datatype.params, span=datatype.span)
        alternatives = [
            t.Alternative(one.name, one.holds and self.named(one.holds), one.description)
            for one in datatype.constructors
        ]
        return t.VariantType(self._names[datatype], tuple(alternatives), datatype.params, span=datatype.span)


def with_their_types(declarations: Iterable[t.Declaration]) -> list[t.Declaration]:
    """A loaded program's declarations, after those of the datatypes in them."""
    hoister = Hoister()
    named = [hoister.named(declaration) for declaration in declarations]
    return [*hoister.declarations(), *named]


def _unused(name: str, taken: Container[str]) -> str:
    numbered = (f"{name}{number}" for number in count(2))
    return name if name not in taken else next(new for new in numbered if new not in taken)
