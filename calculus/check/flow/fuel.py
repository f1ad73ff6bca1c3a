"""A limit on the work of one study, so that every program gets an answer soon."""

from contextvars import ContextVar

from attrs import define


class Exhausted(Exception):
    """There is too much to follow in this detail."""


@define
class Tank:
    left: float

    def spend(self, fuel: float) -> None:
        self.left -= fuel
        if self.left < 0:
            raise Exhausted


TANK: ContextVar[Tank] = ContextVar("tank")
"""Of the study under way. Building a description draws on it, wherever that happens."""
