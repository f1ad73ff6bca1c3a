"""A request whose routine has started, as the driver keeps it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from attrs import define

from cek.requests import Request, Use
from runtime.clocks import Clock
from runtime.effects import Await, CallModel, CallTool, Effect, Routine
from runtime.ledger import Claim
from runtime.queues import Ticket

if TYPE_CHECKING:
    import asyncio


@define(eq=False)
class Job:
    request: Request
    routine: Routine
    places: list[Ticket]
    """In the queues of tools. It keeps them until it ends."""
    clocks: Sequence[Clock] = ()
    """Those of the timeouts around it."""
    plain: bool = False
    """Whether it may call a function that blocks, and that nothing can stop."""
    waiting: "Claim | Ticket | Await | asyncio.Task[None] | None" = None
    """An `Await` is yet to be started. None while the job moves, or its result is in the inbox."""
    effect: Effect | None = None
    """The latest that had to be awaited."""
    started: bool = False
    """Whether the effect that it waits for has reached the world."""
    queued: bool = False
    """Whether it waits in one of lampi's own queues."""
    wanted: bool = True
    began: float | None = None
    """When it first called a model or a tool, by the world's clock."""

    @property
    def only_looks(self) -> bool:
        return isinstance(self.request, Use) and self.request.tool.readonly

    @property
    def in_flight(self) -> bool:
        return self.started and self.waiting is not None

    @property
    def awaits_a_reply(self) -> bool:
        return self.in_flight and isinstance(self.effect, CallModel)

    @property
    def is_changing_the_world(self) -> bool:
        return self.in_flight and isinstance(self.effect, CallTool) and not self.effect.use.tool.readonly

    @property
    def waits_for_earlier_calls(self) -> bool:
        waiting = self.waiting
        return isinstance(waiting, Ticket) or (isinstance(waiting, Claim) and waiting.doubt.is_open)

    def set_queued(self, queued: bool) -> None:
        if change := queued - self.queued:
            self.queued = queued
            for clock in self.clocks:
                clock.count(under_way=-change, queued=change)
