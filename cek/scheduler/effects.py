"""Running ahead of calls without anyone being able to tell.

With overlap, a process that makes a call goes straight on with an `Unknown` for the answer. What it does next
is tentative, and is kept as a graph of effects in the order of the program. An effect is confirmed once all
before it are. When a call fails with all before it confirmed, everything after it is undone, latest first.

A process may also run *apart*: its parent counts the whole of it as one call, and it keeps a graph of its own. So its
`try`s wait only for its own calls. Whatever others could see of it waits until what it ran ahead of is confirmed.
"""

from collections.abc import Callable, Iterable
from typing import Any

from cek.lead import UNDONE
from cek.values.kinds import PENDING, Unknown
from cek.values.trail import Trail


class Effect(Unknown):
    """As an `Unknown`, it arrives when it is confirmed, so a process can wait for that as for an answer."""

    __slots__ = ("after", "backlog", "before", "commit", "inside", "missing", "serial", "steps", "undo")

    def __init__(self, trail: Trail, serial: int) -> None:
        self.trail, self.value, self.waiters, self.stamp = trail, PENDING, [], 0
        self.serial = serial
        self.backlog = 0
        self.steps = 0
        """How many were taken after it while it was tentative. They are counted only under a limit on steps."""
        self.inside: Any = None
        """The process that runs apart, if this effect stands for one."""
        self.before: list[Effect] = []
        self.after: list[Effect] = []
        self.missing = 0
        """How many of the effects before it are unconfirmed, plus one for a call that has not come back."""
        self.commit: Callable[[], None] | None = None
        self.undo: Callable[[], None] | None = None

    def save(self) -> Any:
        return self.value, self.waiters[:], self.before, self.after[:], self.missing, self.steps, self.commit, self.undo

    def restore(self, saved: Any) -> None:
        self.value, self.waiters, self.before, self.after, self.missing, self.steps, self.commit, self.undo = saved

    def follow(self, earlier: "Effect | None") -> None:
        if earlier is not None and earlier.value is PENDING:
            self.trail.keep(earlier)
            earlier.after.append(self)
            self.before.append(earlier)
            self.missing += 1


def tentative(effect: Effect | None) -> bool:
    return effect is not None and effect.value is PENDING


def undo(start: Iterable[Effect | None], onward: Callable[[Effect], Iterable[Effect]]) -> list[Effect]:
    """Undo the tentative effects that can be reached from some, and give them."""
    found, todo = [], list(start)
    while todo:
        effect = todo.pop()
        if effect is not None and effect.value is PENDING:
            effect.trail.keep(effect)
            effect.value = UNDONE
            found.append(effect)
            todo += onward(effect)
    for effect in sorted(found, key=lambda effect: -effect.serial):
        if effect.undo:
            effect.undo()
    return found
