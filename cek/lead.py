"""How far a request has run ahead of the program, for a driver that must keep that from showing."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from cek.values.kinds import PENDING, Unknown

CONFIRMED, UNDONE = "confirmed", "undone"
"""What a tentative effect comes to."""


class Doubt(tuple[Unknown, ...]):
    """Some effects that were tentative when a request was made. It is over once all are confirmed, or one is undone."""

    __slots__ = ()

    @staticmethod
    def of(effects: Iterable[Unknown | None]) -> "Doubt":
        return Doubt([effect for effect in effects if effect is not None and effect.value is PENDING])

    @property
    def is_open(self) -> bool:
        return any(effect.value is PENDING for effect in self) and not self.is_undone

    @property
    def is_undone(self) -> bool:
        return any(effect.value is UNDONE for effect in self)

    def when_over(self, callback: Callable[[], object]) -> None:
        """The callback may be called in the middle of a step, so it must leave the machine alone."""
        if self.is_open:
            pending = next(effect for effect in self if effect.value is PENDING)
            pending.notify(partial(self.when_over, callback))
        else:
            callback()


class Lead(NamedTuple):
    calls: Doubt = Doubt()
    """All that it ran ahead of. Without overlap, the request would be made only once this is confirmed."""
    tried: Doubt = Doubt()
    """What it ran ahead of inside a `try`. If that undoes it, the run goes on, and needs money to do so."""
    guards: Doubt = Doubt()
    """The assertions that it ran ahead of."""


NO_LEAD = Lead()
