"""Types while they are being inferred, and their unification."""

from collections.abc import Iterable
from enum import IntFlag
from typing import TypeAlias, assert_never

from attrs import define

from calculus.diagnostics import Label
from calculus.syntax import signatures as s
from calculus.syntax.datatypes import bodies
from calculus.syntax.type_names import PREDEFINED

GENERIC = 1 << 60
"""The level of a variable that stands for any type."""
_SHOWN = 400  # parts of a type that are written out


class Need(IntFlag):
    """What an operator asks of a type that is not known yet."""

    NOTHING = 0
    SEQUENCE = 1
    EQUALITY = 2
    ORDER = 4


NEEDS = {
    Need.SEQUENCE: "is a text or a list",
    Need.EQUALITY: "holds no function",
    Need.ORDER: "has an order",
}


@define(eq=False)
class Unknown:
    level: int
    """The depth of the outermost `let` that can see it. It generalises at a deeper one."""
    needs: Need = Need.NOTHING
    asked: Label | None = None
    """Who needs that."""
    written: str = ""
    """Its name while the annotation that wrote it is checked. It then equals only itself."""
    link: "Type | None" = None


@define(eq=False)
class Built:
    """A base type, `->`, `List`, `Tuple`, `Chan`, `Cell` or `Data`, with its parts."""

    name: str
    parts: tuple["Type", ...] = ()
    ground: bool = False
    """Found to hold no variable, so that no walk need enter it again."""
    datatype: s.Datatype | None = None
    """Which declared type `Data` is. The parts are its arguments."""


@define(eq=False)
class Row:
    """A record. `rest` stands for its other fields, if it may have any."""

    fields: dict[str, "Type"]
    rest: "Type | None" = None
    ground: bool = False


Type: TypeAlias = Unknown | Built | Row

NUMBER, TEXT, BOOL, OFFER = (Built(name, ground=True) for name in ("Number", "Text", "Bool", "Offer"))
UNIT = Built("Tuple", ground=True)
FAILURE = Row({"kind": TEXT, "message": TEXT}, ground=True)
_NAMED = {"Number": NUMBER, "Int": NUMBER, "Text": TEXT, "Bool": BOOL, "Offer": OFFER}
_HOLDERS: dict[str, type[s.ListOf | s.ChanOf | s.CellOf]] = {"List": s.ListOf, "Chan": s.ChanOf, "Cell": s.CellOf}


def arrow(argument: Type, result: Type) -> Built:
    return Built("->", (argument, result))


def declared(datatype: s.Datatype, arguments: Iterable[Type]) -> Built:
    return Built("Data", tuple(arguments), datatype=datatype)


def resolve(type_: Type) -> Type:
    """Follow links. A row comes back with all the fields that it is known to have."""
    found = type_
    while type(found) is Unknown and found.link:
        found = found.link
    while type(type_) is Unknown and type_.link:
        type_.link, type_ = found, type_.link
    if type(found) is Row:
        while found.rest and type(more := resolve(found.rest)) is Row:
            found.fields.update(more.fields)
            found.rest = more.rest
    return found


def is_built(type_: Type, name: str) -> bool:
    found = resolve(type_)
    return isinstance(found, Built) and found.name == name


def _parts(type_: Built | Row) -> tuple[Type, ...]:
    if isinstance(type_, Built):
        return type_.parts
    return (*type_.fields.values(), type_.rest) if type_.rest else tuple(type_.fields.values())


@define
class Clash(Exception):
    """Two types differ. The other fields say how, where showing the two is not enough."""

    missing: str = ""
    surplus: str = ""
    row: Row | None = None
    """The record that has no such field."""
    circular: bool = False
    written: str = ""
    unmet: Need = Need.NOTHING
    culprit: Type | None = None
    asked: Label | None = None


class TooLarge(Exception):
    """Types can grow exponentially with the source."""


@define
class Unifier:
    level: int = 0
    allowance: int = 500_000
    """The parts of types that may still be visited. Each term that is typed adds to it."""

    def fresh(self, needs: Need = Need.NOTHING, asked: Label | None = None) -> Unknown:
        return Unknown(self.level, needs, asked)

    def unify(self, found: Type, wanted: Type) -> None:
        todo, seen = [(found, wanted)], set()
        while todo:
            found, wanted = todo.pop()
            found, wanted = resolve(found), resolve(wanted)
            if found is wanted or (found, wanted) in seen:
                continue
            seen.add((found, wanted))
            self._spend(1)
            if isinstance(wanted, Unknown) and not wanted.written:
                self._bind(wanted, found)
            elif isinstance(found, Unknown) and not found.written:
                self._bind(found, wanted)
            elif isinstance(found, Row) and isinstance(wanted, Row):
                todo += self._align(found, wanted)
            elif isinstance(found, Built) and isinstance(wanted, Built):
                if (found.name, found.datatype, len(found.parts)) != (wanted.name, wanted.datatype, len(wanted.parts)):
                    raise Clash
                todo += reversed(list(zip(found.parts, wanted.parts, strict=True)))
            else:
                raise Clash(written="".join([side.written for side in (found, wanted) if type(side) is Unknown][:1]))

    def _align(self, found: Row, wanted: Row) -> list[tuple[Type, Type]]:
        """Give each row the fields that only the other has. What is left is to unify those they share."""
        shared = [(type_, wanted.fields[name]) for name, type_ in found.fields.items() if name in wanted.fields]
        missing = {name: type_ for name, type_ in wanted.fields.items() if name not in found.fields}
        surplus = {name: type_ for name, type_ in found.fields.items() if name not in wanted.fields}
        ours, theirs = found.rest and resolve(found.rest), wanted.rest and resolve(wanted.rest)
        if missing and (ours is None or ours is theirs):
            raise Clash(missing=next(iter(missing)), row=found)
        if surplus and (theirs is None or ours is theirs):
            raise Clash(surplus=next(iter(surplus)), row=wanted)
        if ours is not theirs:
            rest = Unknown(GENERIC) if ours and theirs else None
            for variable, fields in (ours, missing), (theirs, surplus):
                if isinstance(variable, Unknown):
                    if variable.link:
                        raise Clash(circular=True)
                    self._bind(variable, Row(fields, rest))
        return shared

    def _bind(self, variable: Unknown, type_: Type) -> None:
        for inner in self.variables(type_):
            if inner is variable:
                raise Clash(circular=True)
            inner.level = min(inner.level, variable.level)
        if variable.needs:
            for need in variable.needs:
                self._require(type_, need, variable.asked)
        variable.link = type_

    def _require(self, type_: Type, need: Need, asked: Label | None) -> None:
        todo, seen = [type_], set[Type | s.Datatype]()
        while todo:
            part = resolve(todo.pop())
            if part in seen:
                continue
            seen.add(part)
            if isinstance(part, Unknown):
                part.needs, part.asked = part.needs | need, part.asked or asked
                continue
            name = part.name if isinstance(part, Built) else "Row"
            if need == Need.SEQUENCE:
                fits = name in ("Text", "List")
            elif need == Need.EQUALITY:
                fits = name not in ("->", "Offer")
            else:
                fits = name in ("Number", "Text", "Bool", "List", "Data") or (name == "Tuple" and bool(_parts(part)))
            if not fits:
                raise Clash(unmet=need, culprit=part, asked=asked)
            if need != Need.SEQUENCE and name not in ("Cell", "Chan"):
                todo += _parts(part)
            if isinstance(part, Built) and part.datatype and part.datatype not in seen:
                seen.add(part.datatype)
                todo += [self.read(held, {}) for held in bodies(part.datatype)]

    def variables(self, type_: Type) -> list[Unknown]:
        found: list[Unknown] = []
        seen: set[Type] = set()

        def ground(part: Type) -> bool:
            part = resolve(part)
            if isinstance(part, Unknown):
                found.append(part)
                return False
            if not part.ground and part not in seen:
                seen.add(part)
                part.ground = all([ground(inner) for inner in _parts(part)])  # noqa: C419 (it must visit them all)
            return part.ground

        ground(type_)
        self._spend(len(seen))
        return found

    def close(self, type_: Type, general: bool) -> bool:
        """End a `let`: its own variables become generic, or else pass to the outer `let`. True if any is generic."""
        own = [variable for variable in self.variables(type_) if variable.level > self.level]
        for variable in own:
            variable.level = GENERIC if general else self.level
        return general and bool(own)

    def instantiate(self, type_: Type, asked: Label) -> Type:
        copies: dict[Type, Type] = {}

        def copy(part: Type) -> Type:
            part = resolve(part)
            if part not in copies:
                if isinstance(part, Unknown):
                    copies[part] = Unknown(self.level, part.needs, asked) if part.level == GENERIC else part
                elif part.ground:
                    return part
                elif isinstance(part, Built):
                    copies[part] = Built(
                        part.name, tuple([copy(inner) for inner in part.parts]), datatype=part.datatype
                    )
                else:
                    fields = {name: copy(inner) for name, inner in part.fields.items()}
                    copies[part] = Row(fields, part.rest and copy(part.rest))
            return copies[part]

        fresh = copy(type_)
        self._spend(len(copies))
        return fresh

    def read(self, signature: s.Signature, names: dict[str, Unknown]) -> Type:
        """The type that a signature stands for. Its variables are looked up in `names`, or added there."""
        self._spend(1)
        match signature:
            case s.Named(name):
                return _NAMED[name] if name in _NAMED else self.read(PREDEFINED[name].signature, names)
            case s.Variable(name):
                return names.setdefault(name, self.fresh())
            case s.OneOf():
                return TEXT
            case s.TupleOf(items):
                return Built("Tuple", tuple([self.read(item, names) for item in items]))
            case s.ListOf(item) | s.ChanOf(item) | s.CellOf(item):
                return Built(type(signature).__name__.removesuffix("Of"), (self.read(item, names),))
            case s.RecordOf(fields, open):
                return Row({name: self.read(item, names) for name, item in fields}, self.fresh() if open else None)
            case s.Arrow(argument, result):
                return arrow(self.read(argument, names), self.read(result, names))
            case s.Instance(datatype, arguments):
                return declared(datatype, [self.read(argument, names) for argument in arguments])
        assert_never(signature)

    def constructor(self, constructor: s.Constructor) -> tuple[Type | None, Type]:
        """The type of what it holds, and of what it makes, with fresh variables for the parameters."""
        names = {param: self.fresh() for param in constructor.datatype.params}
        holds = self.read(constructor.holds, names) if constructor.holds else None
        return holds, declared(constructor.datatype, names.values())

    def _spend(self, parts: int) -> None:
        self.allowance -= parts
        if self.allowance < 0:
            raise TooLarge


class Namer:
    """Writes types as signatures, with the same letter for the same variable in all of them."""

    def __init__(self, concrete: bool = False) -> None:
        self.names: dict[Unknown, str] = {}
        self.concrete = concrete
        """Whether to give one instance: `Text` for every variable, and no more fields than are needed."""

    def signature(self, type_: Type) -> s.Signature:
        room = 100 * _SHOWN if self.concrete else _SHOWN

        def write(part: Type) -> s.Signature:
            nonlocal room
            part, room = resolve(part), room - 1
            if isinstance(part, Unknown):
                return s.TEXT if self.concrete else s.Variable(self._name(part))
            if room < 0:
                return s.Variable("…")
            if isinstance(part, Row):
                fields = tuple([(name, write(inner)) for name, inner in part.fields.items()])
                return s.RecordOf(fields, part.rest is not None and not self.concrete)
            parts = tuple([write(inner) for inner in part.parts])
            if part.datatype:
                return s.Instance(part.datatype, parts)
            if part.name == "->":
                return s.Arrow(parts[0], parts[1])
            if part.name == "Tuple":
                return s.TupleOf(parts)
            return _HOLDERS[part.name](parts[0]) if parts else s.Named(part.name)

        return write(type_)

    def show(self, type_: Type) -> str:
        from calculus.syntax.printer import show_signature

        return show_signature(self.signature(type_))

    def conditions(self) -> str:
        """What the variables named so far must satisfy, to follow a type."""
        needs = [f"{name} {NEEDS[need]}" for variable, name in self.names.items() for need in variable.needs]
        return " where " + " and ".join(needs) if needs else ""

    def _name(self, variable: Unknown) -> str:
        number = len(self.names)
        while variable not in self.names:
            name = chr(ord("a") + number % 26) + str(number // 26 or "")
            if variable.written or name not in self.names.values():
                self.names[variable] = variable.written or name
            number += 1
        return self.names[variable]
