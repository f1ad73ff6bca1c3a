"""The policy of a run: an answer that is already known comes first, and then the rules for a model or a tool."""

from collections.abc import Callable
from typing import Protocol

from cek.requests import Answer, Ask, Completion, Request, Timer, Use
from runtime.effects import Routine, Sleep
from runtime.journal.history import History
from runtime.journal.log import Log
from runtime.ledger import Ledger
from runtime.models.simulator import Simulator
from runtime.options import Options
from runtime.policy.models import ModelPolicy
from runtime.policy.tools import ToolPolicy


class ForkedRun(Protocol):
    """The run that this one is a fork of."""

    def recall(self, request: Request) -> Completion | None:
        """Its completion of the same request. Each is given out once."""

    def left_unknown(self, use: Use) -> bool:
        """Whether it started this very call, and never learnt the outcome."""


class StandardPolicy:
    def __init__(
        self,
        options: Options,
        ledger: Ledger,
        log: Log,
        history: History,
        run: str = "",
        prepare: Callable[[Ask | Use], object] = lambda request: None,
        fork: ForkedRun | None = None,
    ) -> None:
        """`history` is what happened before this driver took the run over, and `run` is the run's id.

        `prepare` raises LampiError if the world cannot carry out a request at all, as for want of a key.
        """
        self.options, self.ledger, self.log, self.history, self.fork = options, ledger, log, history, fork
        self.simulator = Simulator(options.answers or {}, options.seed) if options.simulate else None
        self.models = ModelPolicy(options, ledger, log, history, run, prepare, self.simulator)
        left_unknown = fork.left_unknown if fork else lambda use: False
        self.tools = ToolPolicy(options, log, history, prepare, left_unknown, self.simulator)

    def routine(self, request: Request) -> Routine:
        if (self.history.spares or self.fork) and (known := self._known(request)):
            return _at_once(known)
        if isinstance(request, Use):
            return self.tools.routine(request)
        if isinstance(request, Ask):
            return self.models.routine(request)
        return _timer(request)

    def asks_a_person(self, request: Request) -> bool:
        return isinstance(request, Use) and self.tools.question(request) is not None

    def _known(self, request: Request) -> Completion | None:
        spare = self.history.spares.pop(request.id, None)
        if spare and spare.answers(request):
            return spare.completion
        return self.fork.recall(request) if self.fork else None


def _timer(timer: Timer) -> Routine:
    yield Sleep(timer.seconds)
    return Answer()


def _at_once(completion: Completion) -> Routine:
    yield from ()
    return completion
