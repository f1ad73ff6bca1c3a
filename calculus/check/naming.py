"""From inferred types back to signatures, for people and for whatever makes or reads values of a type."""

from calculus.check.types import Built, Need, Row, Type, Unknown, resolve
from calculus.syntax import signatures as s

_SHOWN = 400  # parts of a type that are written out for people
_HOLDERS: dict[str, type[s.ListOf | s.ChanOf | s.CellOf]] = {"List": s.ListOf, "Chan": s.ChanOf, "Cell": s.CellOf}
_NEEDS = {
    Need.SEQUENCE: "is a text or a list",
    Need.EQUALITY: "holds no function",
    Need.ORDER: "has an order",
}


class Namer:
    """Writes types as signatures, with the same letter for the same variable in all of them."""

    def __init__(self, concrete: bool = False, whole: bool = False, left_open: Need = Need.NOTHING) -> None:
        self.names: dict[Type, str] = {}
        self.concrete = concrete
        """Whether to give one instance: `Text` for every variable, but for those with a need that is `left_open`."""
        self.left_open = left_open
        self.for_people = not (concrete or whole)
        self.room = 0
        """For parts of the type in hand. Below zero, some were left out."""
        self._around: set[Type] = set()
        self._equations: dict[str, s.Signature] = {}
        """What each name stands for that was given to a type which holds itself."""

    def signature(self, type_: Type) -> s.Signature:
        self.room = _SHOWN if self.for_people else 100 * _SHOWN
        return self._write(type_)

    def show(self, type_: Type) -> str:
        from calculus.syntax.printer import show_signature

        self._equations = {}
        written = show_signature(self.signature(type_))
        equations = [f"{name} = {show_signature(body)}" for name, body in self._equations.items()]
        return f"{written} where {' and '.join(equations)}" if equations else written

    def conditions(self) -> str:
        """What the variables named so far must satisfy, to follow a type."""
        needs = [f"{name} {_NEEDS[need]}" for name, wanted in self.needs().items() for need in wanted]
        return (" and " if self._equations else " where ") + " and ".join(needs) if needs else ""

    def needs(self) -> dict[str, Need]:
        return {name: part.needs for part, name in self.names.items() if isinstance(part, Unknown) and part.needs}

    def _write(self, type_: Type) -> s.Signature:
        part = resolve(type_)
        self.room -= 1
        if isinstance(part, Unknown) or part in self._around:
            is_open = isinstance(part, Unknown) and part.needs & self.left_open
            return s.TEXT if self.concrete and not is_open else s.Variable(self._name(part))
        if self.room < 0:
            return s.Variable("…")
        self._around.add(part)
        written = self._row(part) if isinstance(part, Row) else self._built(part)
        self._around.remove(part)
        if part in self.names and self.for_people:
            self._equations[self.names[part]] = written
            return s.Variable(self.names[part])
        return written

    def _row(self, row: Row) -> s.Signature:
        fields = tuple([(name, self._write(inner)) for name, inner in row.fields.items()])
        return s.RecordOf(fields, row.rest is not None)

    def _built(self, built: Built) -> s.Signature:
        parts = tuple([self._write(inner) for inner in built.parts])
        if built.datatype:
            return s.Instance(built.datatype, parts)
        if built.name == "->":
            return s.Arrow(parts[0], parts[1])
        if built.name == "Tuple":
            return s.TupleOf(parts)
        return _HOLDERS[built.name](parts[0]) if parts else s.Named(built.name)

    def _name(self, part: Type) -> str:
        written = part.written if isinstance(part, Unknown) else ""
        number = len(self.names)
        while part not in self.names:
            name = chr(ord("a") + number % 26) + str(number // 26 or "")
            if written or name not in self.names.values():
                self.names[part] = written or name
            number += 1
        return self.names[part]
