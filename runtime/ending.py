"""How a run ended, or why it stopped."""

from typing import NamedTuple

from calculus.data import Data
from calculus.diagnostics import Diagnostic
from cek.scheduler.state import Outcome


class Ending(NamedTuple):
    status: str
    """That of the machine's outcome; or `stopped` or `rejected`, if the runtime could not go on."""
    value: Data = None
    error: Diagnostic | None = None
    request: str | None = None
    """The call whose failure ended the run."""

    @staticmethod
    def of(outcome: Outcome) -> "Ending":
        return Ending(outcome.status, outcome.value, outcome.error, outcome.request)
