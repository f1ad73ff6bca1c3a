"""Where a variable's value lies in the environment, worked out once for each term.

An environment holds what the closure captured, then the closure itself, its argument, and the locals in order.
The captured are counted from the front and the others from the back.
"""

from collections.abc import Iterator
from typing import NamedTuple

from attrs import define, field

from cek.values.kinds import Value


@define(eq=False)
class Function:
    """A function being staged. At run time only `body` and `curried` are needed."""

    captured: dict["Slot", int] = field(factory=dict)
    body: Value = None
    curried: Value = None
    """If the body is itself a function, what makes that closure from the environment, with no step taken."""


@define(eq=False)
class Slot:
    name: str
    function: Function
    position: int


class Scope(NamedTuple):
    function: Function
    size: int = 0
    newest: Slot | None = None
    older: "Scope | None" = None

    def extend(self, name: str) -> "Scope":
        return Scope(self.function, self.size + 1, Slot(name, self.function, self.size), self)

    def locate(self, slot: Slot) -> int:
        """Asking for a variable of an enclosing function captures it."""
        if slot.function is self.function:
            return slot.position - self.size
        return self.function.captured.setdefault(slot, len(self.function.captured))

    def bindings(self, env: tuple[Value, ...]) -> Iterator[tuple[str, Value]]:
        """The names in an environment with their values, innermost first, hidden ones too."""
        scope = self
        while scope.newest and scope.older:
            if scope.newest.name != "_":
                yield scope.newest.name, env[self.locate(scope.newest)]
            scope = scope.older
        yield from captures(self.function, env)


def captures(function: Function, env: tuple[Value, ...]) -> Iterator[tuple[str, Value]]:
    return ((slot.name, env[index]) for slot, index in function.captured.items())
