"""How a run ended, or why it stopped."""

from typing import Literal, NamedTuple, TypeAlias

from calculus.data import Data
from calculus.diagnostics import Diagnostic
from cek.scheduler.state import Outcome
from runtime.questions import Question

Status: TypeAlias = Literal["ok", "failed", "deadlock", "stopped", "rejected"]
"""That of the machine's outcome; or `stopped` or `rejected`, if the runtime could not go on."""


class Ending(NamedTuple):
    status: Status
    value: Data = None
    error: Diagnostic | None = None
    request: str | None = None
    """The call whose failure ended the run."""
    pending: tuple[Question, ...] = ()
    """The calls that it stopped at, which wait for a person."""

    @staticmethod
    def of(outcome: Outcome) -> "Ending":
        return Ending(outcome.status, outcome.value, outcome.error, outcome.request)
