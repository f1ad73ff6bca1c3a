"""The rules for a call of a tool: approval first, and no change to the world twice without asking.

A tool that is neither `readonly` nor `idempotent` is recorded as begun before it starts. If a resume meets such a call
again, its outcome is unknown, and only a person can say what is to happen.
"""

from collections.abc import Callable, Generator
from typing import Any

from attrs import define

from calculus.diagnostics import LampiError, error
from cek.requests import Answer, Completion, Fault, Use
from runtime.effects import CallTool, Effect, Question, Routine, Withdrawn
from runtime.journal.history import History
from runtime.journal.log import Log
from runtime.journal.records import Asked, Assume, Begun, Decided, Decision, NotBegun


@define
class ToolPolicy:
    log: Log
    history: History
    prepare: Callable[[Use], object]
    begun_before_fork: Callable[[Use], bool]
    """Whether the run that this one is a fork of started the very same call, and left its outcome unknown."""

    def routine(self, use: Use) -> Routine:
        tool, log = use.tool, self.log
        self.prepare(use)
        only_once = not (tool.readonly or tool.idempotent)
        again = only_once and (use.id in self.history.begun or self.begun_before_fork(use))
        if again or tool.approval:
            decision = yield from self._decision(use, again)
            if isinstance(decision, Assume):
                return Answer(decision.result)
            if not decision:
                cause = "was cut off, its outcome is unknown, and it was not run again" if again else "was declined"
                return Fault("declined", f"the call of `{tool.name}` {cause}")
        if log.on_event:
            log.tell("tool", use, data=use.argument)
        if only_once and log.store:
            log.write(Begun(use.id))
        try:
            completion: Completion = yield CallTool(use)
        except (Withdrawn, LampiError) as problem:
            started = isinstance(problem, Withdrawn) and problem.started
            if only_once and not again and not started:
                log.write(NotBegun(use.id))
            raise
        return completion

    def _decision(self, use: Use, again: bool) -> Generator[Effect, Any, Decision]:
        if use.id in self.history.decisions:
            return self.history.decisions.pop(use.id)
        question = Question(use.id, use.tool.name, use.argument, again)
        decision: bool | None = yield question
        if decision is None:
            self.log.write(Asked(use.id))
            raise error("approval", str(question), use.span)
        self.log.write(Decided(use.id, decision))
        return decision
