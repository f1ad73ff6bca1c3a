"""Where a variable's value lies in the environment, worked out once for each term.

An environment holds what the closure captured, then the closure itself, its argument, and the locals in order.
The captured are counted from the front and the others from the back.
"""

from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import NamedTuple

from attrs import define, field

from cek.engine.states import Env, Rule
from cek.values.kinds import Value


@define(eq=False)
class Function:
    """The code of a closure. `captured` grows while its body is staged."""

    captured: dict["Slot", int] = field(factory=dict)
    body: Rule = field(init=False)
    own_name: str | None = None
    """What a `let rec` calls it."""
    declares_tools: bool = False
    """Whether a `tool` or a server is written in its body, or in a function that it uses without capturing it."""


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

    def bindings(self, env: Env) -> Iterator[tuple[str, Value]]:
        """The names in an environment with their values, innermost first, hidden ones too."""
        scope = self
        while scope.newest and scope.older:
            if scope.newest.name != "_":
                yield scope.newest.name, env[self.locate(scope.newest)]
            scope = scope.older
        yield from captures(self.function, env)


def capturing(function: Function, scope: Scope) -> Callable[[Env], Env]:
    """What picks a closure's environment out of the one that it is made in."""
    indexes = [scope.locate(slot) for slot in function.captured]
    if len(indexes) > 1:
        return itemgetter(*indexes)
    [index] = indexes
    return lambda env: (env[index],)


def captures(function: Function, env: Env) -> Iterator[tuple[str, Value]]:
    return ((slot.name, env[index]) for slot, index in function.captured.items())
