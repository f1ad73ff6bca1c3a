"""The rules for a call of a tool: a person first, and no change to the world twice without asking.

A tool that is neither `readonly` nor `idempotent` is recorded as begun before it starts. If a resume meets such a call
again, its outcome is unknown, and only a person can say what is to happen. A person also approves a guarded tool, and
gives the result of a `human` one. All three are a `Question`, and what the person says is a `Decision`.
"""

from collections.abc import Callable, Generator
from typing import Any

from attrs import define

from calculus.data import Data
from calculus.diagnostics import LampiError
from cek.requests import Answer, Completion, Fault, Use
from cek.values.decoding import Mismatch, decode
from cek.values.failures import Failure
from cek.values.kinds import Tool
from cek.values.sizes import fit
from runtime.effects import CallTool, Effect, Routine, Withdrawn
from runtime.journal.history import History
from runtime.journal.log import Log
from runtime.journal.records import Asked, Assume, Begun, Decided, Decision, NotBegun
from runtime.models.schemas import schema
from runtime.models.simulator import Simulator
from runtime.options import Options
from runtime.questions import Question, Unanswered

MOST_ANSWERS = 3
"""After so many answers that do not fit, a question is left for a resume."""
_DECLINED = {
    "approval": "was declined",
    "unknown": "was cut off, its outcome is unknown, and it was not run again",
    "question": "was declined: no answer was given",
}


@define
class ToolPolicy:
    options: Options
    log: Log
    history: History
    prepare: Callable[[Use], object]
    begun_before_fork: Callable[[Use], bool]
    """Whether the run that this one is a fork of started the very same call, and left its outcome unknown."""
    simulator: Simulator | None

    def question(self, use: Use) -> Question | None:
        """What a person must say before this call can go on."""
        tool = use.tool
        if tool.human:
            from calculus.syntax.printer import show_signature

            wanted = show_signature(tool.result), schema(tool.result, all_fields=False)
            return Question(use.id, tool.name, use.argument, "question", *wanted)
        if self._only_once(tool) and (use.id in self.history.begun or self.begun_before_fork(use)):
            return Question(use.id, tool.name, use.argument, "unknown")
        return Question(use.id, tool.name, use.argument, "approval") if tool.approval else None

    def routine(self, use: Use) -> Routine:
        tool, log = use.tool, self.log
        self.prepare(use)
        simulator = self.simulator if self.options.simulates(tool) else None
        if simulator:
            log.note(f"the tool `{tool.name}` was simulated, because it may change the world", use)
        question = self.question(use)
        if question:
            decision = yield from self._decision(use, question)
            if isinstance(decision, Assume):
                return Answer(decision.result)
            if not decision:
                return Fault("declined", f"the call of `{tool.name}` {_DECLINED[question.reason]}")
        if log.on_event:
            log.tell("tool", use, data=use.argument)
        if simulator:
            return simulator.answer(use)
        only_once = self._only_once(tool)
        if only_once and log.store:
            log.write(Begun(use.id))
        try:
            completion: Completion = yield CallTool(use)
        except (Withdrawn, LampiError) as problem:
            started = isinstance(problem, Withdrawn) and problem.started
            if only_once and not started and not (question and question.again):
                log.write(NotBegun(use.id))
            raise
        return completion

    def _only_once(self, tool: Tool) -> bool:
        return not (tool.readonly or tool.idempotent or self.options.simulates(tool))

    def _decision(self, use: Use, question: Question) -> Generator[Effect, Any, Decision]:
        """The one that a resume recorded, or else that of whoever is there. The program sees no wrong answer."""
        recorded = self.history.decisions.pop(use.id, None)
        for _ in range(MOST_ANSWERS):
            decision: Decision | None = (yield question) if recorded is None else recorded
            if decision is None:
                break
            if use.tool.human and isinstance(decision, Assume) and (problem := misfit(use.tool, decision.result)):
                question, recorded = question._replace(problem=problem), None
                continue
            if recorded is None:
                self.log.write(Decided(use.id, decision))
            return decision
        self.log.write(Asked(use.id))
        raise Unanswered(question, use.span)


def misfit(tool: Tool, result: Data) -> str | None:
    """Why a tool cannot have this result."""
    try:
        fit(decode(tool.result, result))
    except Mismatch as problem:
        return str(problem)
    except Failure as failure:
        return str(failure.message)
    return None
