"""What a driver needs of the three parts that it joins."""

from typing import Protocol

from cek.requests import Completion, Request
from cek.scheduler.state import Outcome
from cek.values.kinds import Tool
from runtime.effects import OtherWork, Routine, WorldEffect
from runtime.journal.log import Log
from runtime.ledger import Ledger


class Drivable(Protocol):
    """The part of `cek.machine.Machine` that a driver uses."""

    @property
    def steps(self) -> int: ...

    @property
    def outcome(self) -> Outcome | None: ...

    @property
    def busy(self) -> bool: ...

    def advance(self) -> list[Request]: ...

    def complete(self, id: str, completion: Completion) -> None: ...

    def take_withdrawn(self) -> list[str]: ...

    def take_notes(self) -> list[str]: ...


class Policy(Protocol):
    """Decides what must happen to a request."""

    log: Log
    ledger: Ledger

    def routine(self, request: Request) -> Routine: ...

    def asks_a_person(self, request: Request) -> bool: ...


class World(Protocol):
    """Makes it happen."""

    def now(self) -> float:
        """In seconds, from any origin."""

    def is_plain(self, tool: Tool) -> bool:
        """Whether it is a Python function that is not `async`."""

    def perform(self, effect: WorldEffect, others: OtherWork) -> object:
        """The effect's result, or an `Await` for it. A result that is an exception is raised in the routine."""
