"""The standard policy, with what only a cluster has: a worker may refuse a call or vanish during one, and the history
has only so much room.

Each routine here runs the standard one inside it. It passes most effects through, and steps in where a call leaves.
What must outlive this execution (the deadlines of timers, and the attempts used so far) it keeps in the `State`.
"""

from asyncio import Task
from collections.abc import Generator
from contextlib import suppress
from decimal import Decimal
from typing import Any, NoReturn, TypeAlias, cast

from attrs import evolve
from temporalio import workflow

from calculus.diagnostics import Diagnostic, error
from calculus.program import Program
from cek.requests import Ask, Completion, Fault, Request, Timer, Use
from runtime import preflight
from runtime.effects import Await, CallModel, CallTool, CountTokens, Effect, Routine, Sleep, Withdrawn
from runtime.identity import name_of
from runtime.journal.codec import Stored, decode_completion
from runtime.journal.records import Decided
from runtime.ledger import Claim
from runtime.models.calls import Reply
from runtime.policy.standard import StandardPolicy
from runtime.queues import steps_to
from runtime.temporal.admission import Admission, target_of
from runtime.temporal.gate import Gate
from runtime.temporal.payloads import LATER, PAYLOAD, Refusal, encode, too_large
from runtime.temporal.state import State
from runtime.temporal.world import Call, WorkflowWorld

_Given: TypeAlias = Stored | Refusal | str | None
"""By a worker: a result, a refusal or `LATER`. None if it was lost."""
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 10.0  # seconds before a call that was turned away is offered again


class WorkflowPolicy:
    def __init__(self, standard: StandardPolicy, state: State, program: Program) -> None:
        self.log, self.ledger = standard.log, standard.ledger
        self.admission = Admission(standard.options)
        self.gate = Gate(standard.options.max_in_flight)
        self.world = WorkflowWorld(self.gate, self.admission, state.keys)
        self.needs = Decimal(0)
        """The dearest call that the budget has refused."""
        self.closing = False
        """Whether requests are now withdrawn only because this execution ends."""
        self._standard, self._state = standard, state
        direct = preflight.called_directly(program)
        self._givers = {tool.name for tool in direct}
        self._takers = list(dict.fromkeys(tool.python for tool in direct))
        self._carried_timers = dict(state.timers)
        standard.models.listed = self.admission.tariffs.get
        standard.models.failures = dict(state.failures)

    def routine(self, request: Request) -> Routine:
        if isinstance(request, Timer):
            now = workflow.time()
            due = self._state.timers[request.id] = self._carried_timers.pop(request.id, now + request.seconds)
            return self._standard.routine(evolve(request, seconds=min(due - now, request.seconds)))
        if self._needs_no_worker(request):
            return self._standard.routine(request)
        return self._through_workers(request)

    def asks_a_person(self, request: Request) -> bool:
        return self._standard.asks_a_person(request)

    def _needs_no_worker(self, request: Ask | Use) -> bool:
        options = self._standard.options
        return options.simulate if isinstance(request, Ask) else request.tool.human or options.simulates(request.tool)

    def _through_workers(self, request: Ask | Use) -> Routine:
        yield from self.admission.admit(request.agent if isinstance(request, Ask) else request.tool)
        inner = self._standard.routine(request)
        result: object = None
        while True:
            try:
                effect = inner.throw(result) if isinstance(result, Withdrawn) else inner.send(result)
            except StopIteration as end:
                self._state.failures.pop(request.id, None)
                completion: Completion = end.value
                return completion
            try:
                if isinstance(effect, CallModel):
                    result = yield from self._call_model(inner, effect)
                elif isinstance(effect, CountTokens):
                    [result] = (yield from self._attempt(inner, effect, request, effect.call.to_data())) or [None]
                elif isinstance(effect, CallTool):
                    result = yield from self._call_tool(inner, effect)
                    if result is None:
                        inner = self._as_after_a_crash(inner, effect.use)
                else:
                    result = yield from self._pass_on(request, effect)
            except Withdrawn as withdrawn:
                if isinstance(effect, CallTool) and self.closing and not withdrawn.started:
                    self._keep_approval(inner, effect.use)
                    raise
                result = withdrawn
            finally:
                self.gate.flying.discard(request.id)

    def _pass_on(self, request: Ask | Use, effect: Effect) -> Generator[Effect, Any, object]:
        if isinstance(effect, Sleep):  # the pause before a retry
            self.gate.flying.add(request.id)
        result = yield effect
        if isinstance(effect, Claim) and effect.least is not None and not result:
            self.needs = max(self.needs, effect.least)
        return result

    def _call_model(self, inner: Routine, effect: CallModel) -> Generator[Effect, Any, Reply]:
        id, failures = effect.ask.id, self._state.failures
        found = yield from self._attempt(inner, effect, effect.ask, effect.call.to_data())
        reply = Reply.from_data(found) if found else Reply("its worker was lost", stop="busy", usage=None)
        if reply.stop != "limited":
            failures[id] = failures.get(id, 0) + 1 if reply.stop == "busy" else 0
        return reply

    def _call_tool(self, inner: Routine, effect: CallTool) -> Generator[Effect, Any, Completion | None]:
        """None if the worker was lost during a call that is not safe to repeat."""
        use, tool = effect.use, effect.use.tool
        takers = self._takers if tool.name in self._givers else []
        request = [target_of(tool), use.id, use.argument, tool.readonly, takers]
        for _ in range(self._standard.options.attempts):
            found = yield from self._attempt(inner, effect, use, request)
            if found:
                return decode_completion(found)
            self.gate.flying.discard(use.id)
            if not (tool.readonly or tool.idempotent):
                return None
        return Fault("tool", f"the tool `{tool.name}` failed: its worker was lost on each attempt")

    def _attempt(
        self, inner: Routine, effect: Call, request: Ask | Use, data: object
    ) -> Generator[Effect, Any, Stored | None]:
        """What the worker gave, or None if it was lost."""
        payload = encode(data, self._state.keys)
        if len(payload) > PAYLOAD:
            problem = too_large(f"the request of `{name_of(request)}`", len(payload)).diagnostic
            _give_up(inner, request, problem, started=False)
        pause = _FIRST_PAUSE
        while (found := (yield from self._offer(effect, request, payload))) == LATER:
            self.gate.flying.discard(request.id)
            yield from _queued(Sleep(pause).on_the_loop())
            pause = min(2 * pause, _LONGEST_PAUSE)
        assert not isinstance(found, str)
        if isinstance(found, dict):
            _give_up(inner, request, Diagnostic(found["kind"], found["message"], hint=found["hint"]), found["started"])
        return found

    def _offer(self, effect: Call, request: Ask | Use, payload: bytes) -> Generator[Effect, Any, _Given]:
        """A `timeout` does not count the time of an `Await`. So inside one, the wait for a worker is set apart."""
        world = self.world
        if turn := self.gate.enter(request.id, len(payload)):
            try:
                yield from _queued(Await(lambda: turn))
            finally:
                turn.cancel()
        if not any(path + step in self._state.timers for path, step in steps_to(request.id)):
            world.prepared[request.id] = Await(world.call, effect, request, payload)
            return cast(_Given, (yield effect))
        call: Task[object] = yield Await(world.hand_over, effect, request, payload)
        world.prepared[request.id] = Await(lambda: call)
        try:
            return cast(_Given, (yield effect))
        except Withdrawn:
            call.cancel()
            raise Withdrawn(started=True) from None

    def _as_after_a_crash(self, inner: Routine, use: Use) -> Routine:
        """The call may have changed the world, so a new routine starts with its outcome unknown."""
        _abandon(inner, started=True)
        self._standard.history.begun.add(use.id)
        return self._standard.routine(use)

    def _keep_approval(self, inner: Routine, use: Use) -> None:
        """A call that was approved and never left stays approved."""
        _abandon(inner, started=False)
        if use.tool.approval or use.id in self._standard.history.begun:
            self.log.write(Decided(use.id, True))


def _queued(wait: Await) -> Generator[Effect, Any, None]:
    """A wait before a call leaves."""
    try:
        yield wait
    except Withdrawn:
        raise Withdrawn(started=False) from None


def _abandon(inner: Routine, started: bool) -> None:
    with suppress(Withdrawn):
        inner.throw(Withdrawn(started))


def _give_up(inner: Routine, request: Ask | Use, problem: Diagnostic, started: bool) -> NoReturn:
    _abandon(inner, started)
    raise error(problem.kind, problem.message, request.span, problem.hint)
