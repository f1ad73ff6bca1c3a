"""What the scheduler needs of an engine."""

from collections.abc import Mapping
from typing import Any, Protocol, TypeAlias

from calculus import core
from calculus.source import Span
from cek.engine.operations import Job, Operation
from cek.values.failures import Failure
from cek.values.kinds import Value

EngineState: TypeAlias = Any
"""Where one process stands. Each engine has its own, and the scheduler only keeps it."""


class Engine(Protocol):
    def begin(self, term: core.Term, names: Mapping[str, Value]) -> EngineState:
        """The state of the main process."""

    def branch(self, job: Job, span: Span, index: int, count: int) -> EngineState:
        """The state of one branch of a fork."""

    def run(self, state: EngineState, fuel: int) -> tuple[EngineState, Operation | None, int]:
        """Take at most `fuel` steps. Gives the new state, the operation that it reached, and the steps taken."""

    def resume(self, state: EngineState, value: Value) -> EngineState:
        """Give an operation its result."""

    def throw(self, state: EngineState, failure: Failure) -> EngineState:
        """Make an operation fail."""

    def catches(self, state: EngineState) -> bool:
        """Whether the process is inside a `try`."""

    def depth(self, state: EngineState) -> int:
        """How many frames wait for a value."""

    def position(self, state: EngineState) -> Span:
        """Where the process is, in the user's own code if that can be told."""
