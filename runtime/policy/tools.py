"""The rules for a call of a tool: a person first, and no change to the world twice without asking.

A tool that is neither `readonly` nor `idempotent` is recorded as begun before it starts. If a resume meets such a call
again, its outcome is unknown, and only a person can say what is to happen. So it is where another run of the same
family of forks has begun the call, or a resume has gone back past a call of the same tool. A person also approves a
guarded tool, and gives the result of a `human` one. Each of these is a `Question`, and what the person says is a
`Decision`.
"""

from collections.abc import Callable, Generator
from typing import Any, NamedTuple, Protocol

from attrs import define

from calculus.data import Data
from calculus.diagnostics import LampiError
from cek.requests import Answer, Ask, Completion, Fault, Use
from cek.values.decoding import Mismatch, decode
from cek.values.failures import Failure
from cek.values.kinds import Tool
from cek.values.sizes import fit
from runtime.effects import CallTool, Effect, Routine, Withdrawn
from runtime.journal.history import History
from runtime.journal.log import Log
from runtime.journal.records import Asked, Assume, Begun, Decided, Decision, NotBegun, Origin
from runtime.models.schemas import schema
from runtime.models.simulator import Simulator
from runtime.options import Options
from runtime.questions import Question, Refusals, Unanswered

_DECLINED = {
    "approval": "was declined",
    "unknown": "was cut off, its outcome is unknown, and it was not run again",
    "question": "was declined: no answer was given",
}
_MADE_BEFORE = "had been started by an earlier run, and was not run again"


class Earlier(NamedTuple):
    """The same change to the world, by another run of the family."""

    origin: Origin
    finished: bool
    """Whether that is known."""
    result: Completion | None
    """If it is known, and the function has not been edited since."""


class Family(Protocol):
    """A run with all its forks, as one of them sees it. `runtime.replay.forking` has the rules."""

    def recall(self, request: Ask | Use) -> Completion | None:
        """A result that this run inherited, and may reuse. Each is given out once."""

    def earlier(self, use: Use) -> Earlier | None: ...

    def claim(self, use: Use) -> None:
        """From now on, `earlier` gives the same for this call, and other runs find this one."""

    def give_up(self, use: Use) -> None:
        """The call that was claimed did not start."""

    def diverge(self) -> None:
        """This run is about to change the world."""


@define
class ToolPolicy:
    options: Options
    log: Log
    history: History
    prepare: Callable[[Use], object]
    family: Family | None
    simulator: Simulator | None
    _prepared: Tool | None = None  # the latest, which a loop or a `pmap` calls again and again

    def question(self, use: Use) -> Question | None:
        """What a person must say before this call can go on."""
        tool = use.tool
        if tool.human:
            from calculus.syntax.printer import show_signature

            wanted = show_signature(tool.result), schema(tool.result, all_fields=False)
            return Question(use.id, tool.name, use.argument, "question", *wanted)
        only_once = not (tool.readonly or tool.idempotent) and self.options.changes_the_world(tool)
        if only_once and use.id in self.history.begun:
            return Question(use.id, tool.name, use.argument, "unknown")
        if only_once and self.family and (earlier := self.family.earlier(use)):
            return Question(
                use.id, tool.name, use.argument, "unknown", made_by=earlier.origin.run, finished=earlier.finished
            )
        if self.history.passed_over and may_replace_a_change(use, self.history):
            return Question(use.id, tool.name, use.argument, "unknown", replaces=True)
        return Question(use.id, tool.name, use.argument, "approval") if tool.approval else None

    def routine(self, use: Use) -> Routine:
        if use.tool is not self._prepared:
            self.prepare(use)
            self._prepared = use.tool
        if self.family and (known := self.family.recall(use)):
            return known
        if self.options.changes_the_world(use.tool):
            return (yield from self._claimed(use, self.family) if self.family else self._change(use))
        simulator = self.simulator if self.simulator and self.options.simulates(use.tool) else None
        if simulator:
            self.log.note(f"the tool `{use.tool.name}` was simulated, because it may change the world", use)
        if (question := self.question(use)) and (instead := (yield from self._ask(use, question))):
            return instead
        if self.log.on_event:
            self.log.tell("tool", use, data=use.argument)
        completion: Completion = simulator.answer(use) if simulator else (yield CallTool(use))
        return completion

    def _claimed(self, use: Use, family: Family) -> Routine:
        """A change to the world, which other runs of the family must know of unless it never starts."""
        family.claim(use)
        try:
            completion = yield from self._change(use, family.earlier(use))
        except (Withdrawn, LampiError) as problem:
            if not _had_started(problem):
                family.give_up(use)
            raise
        if isinstance(completion, Fault) and completion.kind == "declined":
            family.give_up(use)
        return completion

    def _change(self, use: Use, earlier: Earlier | None = None) -> Routine:
        log, only_once = self.log, not use.tool.idempotent
        if (question := self.question(use)) and (instead := (yield from self._ask(use, question, earlier))):
            return instead
        log.tell("tool", use, data=use.argument)
        if self.family:
            self.family.diverge()
        if only_once:
            log.write(Begun(use.id))
        try:
            completion: Completion = yield CallTool(use, earlier.origin if earlier else None)
        except (Withdrawn, LampiError) as problem:
            if only_once and not _had_started(problem) and use.id not in self.history.begun:
                log.write(NotBegun(use.id))
            raise
        return completion

    def _ask(
        self, use: Use, question: Question, earlier: Earlier | None = None
    ) -> Generator[Effect, Any, Completion | None]:
        """What the program gets instead of the call's result, or None if the person lets the call go on."""
        decision = yield from self._decision(use, question)
        if isinstance(decision, Assume):
            return Answer(decision.result)
        if decision:
            return None
        if earlier and earlier.result and question.made_by:
            return earlier.result
        why = _MADE_BEFORE if question.made_by else _DECLINED[question.reason]
        why = "was declined" if question.replaces else why
        return Fault("declined", f"the call of `{use.tool.name}` {why}")

    def _decision(self, use: Use, question: Question) -> Generator[Effect, Any, Decision]:
        """The one that a resume recorded, or else that of whoever is there. The program sees no wrong answer."""
        recorded = self.history.decisions.pop(use.id, None)
        if recorded is True and question.made_by not in ("", self.history.warnings.get(use.id)):
            recorded = None  # the person approved a change, and did not know that it would be a repeat
        refusals = Refusals()
        while refusals.allow(question):
            decision: Decision | None = (yield question) if recorded is None else recorded
            if decision is None:
                break
            if use.tool.human and isinstance(decision, Assume) and (problem := misfit(use.tool, decision.result)):
                question, recorded = question._replace(problem=problem), None
                continue
            if recorded is None:
                self.log.write(Decided(use.id, decision))
            return decision
        self.log.write(Asked(use.id, question.made_by))
        raise Unanswered(question, use.span)


def may_replace_a_change(use: Use, history: History) -> bool:
    """Once a person has been asked, their decision stands, even if the earlier change has since been matched."""
    calls = history.passed_over.get(use.tool.name, ())
    return any(history.displaced[call] or use.id in history.decisions for call in calls)


def _had_started(problem: Withdrawn | LampiError) -> bool:
    return isinstance(problem, Withdrawn) and problem.started


def misfit(tool: Tool, result: Data) -> str | None:
    """Why a tool cannot have this result."""
    try:
        fit(decode(tool.result, result))
    except Mismatch as problem:
        return str(problem)
    except Failure as failure:
        return str(failure.message)
    return None
