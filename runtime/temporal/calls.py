"""The world as a workflow sees it: each attempt at a model or a tool is an activity that Temporal tries only once.

Whether to try again is the policy's decision, as it is anywhere. This file adds what only a cluster has: a worker
may refuse a call or vanish during one, and the history has only so much room.
"""

import asyncio
import json
from collections import deque
from collections.abc import Awaitable, Callable, Generator, Iterable
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple, NoReturn

from attrs import define, field
from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from calculus.diagnostics import LampiError, error
from cek.requests import Agent, Ask, Data, Fault, Request, Timer, Tool, Use
from runtime.driver import Company
from runtime.identity import name_of
from runtime.journal.records import completion_from_data
from runtime.ledger import Claim
from runtime.models.calls import Reply
from runtime.models.endpoints import Endpoint
from runtime.models.prices import Rates, Tariff
from runtime.policy.policy import Invoke, Life, Policy, Question, Send, Sleep, Withdrawn
from runtime.policy.routes import endpoint_of
from runtime.temporal.parcels import ADMIT, ASK, KEEP, USE
from runtime.temporal.state import State, decode, encode
from runtime.tools.python import Target

PAYLOAD = 1_500_000
"""Compressed bytes in one request or result. At 2 MiB Temporal refuses a payload."""
BRIEF = timedelta(seconds=60)
_PER_TASK = 2_000_000  # bytes scheduled by one workflow task; at 4 MiB Temporal ends the workflow
_PENDING, _MOST_PENDING = 128, 1000  # at 2,000 activities a workflow stalls
_EVENTS, _GROWTH = 9_000, 8_000_000  # what one execution adds to its history; at 51,200 or 50 MB Temporal ends it
_WISH = 20_000  # characters
_ONCE = RetryPolicy(maximum_attempts=1)


class Wait(NamedTuple):
    """An effect that only a workflow has: something of its own to await."""

    start: Callable[[], Awaitable[Any]]


@define(eq=False)
class Gate:
    """Lets activities start, in order of arrival, as fast as Temporal's limits allow."""

    width: int
    flying: set[str] = field(factory=set)
    """Requests that are with a worker, or that wait to try again."""
    shut: bool = False
    _queue: deque[tuple[str, int, "asyncio.Future[None]"]] = field(factory=deque)
    _base: int = field(factory=lambda: workflow.info().get_current_history_size())
    _let_through: int = 0  # bytes, some of which the history does not show yet
    _pacing: asyncio.Lock = field(factory=asyncio.Lock)
    _task: int = 0
    _in_task: int = 0

    @property
    def full(self) -> bool:
        """Whether this execution has no room for more calls."""
        info = workflow.info()
        grown = max(info.get_current_history_size() - self._base, self._let_through)
        return self.shut or info.get_current_history_length() > _EVENTS or grown > _GROWTH

    def enter(self, id: str, size: int) -> "asyncio.Future[None] | None":
        """None, or what to wait for. Cancelling that gives up the place."""
        if not self._queue and self._take(id, size):
            return None
        self._queue.append((id, size, turn := asyncio.get_running_loop().create_future()))
        return turn

    def release(self) -> None:
        while self._queue:
            id, size, turn = self._queue[0]
            if not turn.done():
                if not self._take(id, size):
                    return
                turn.set_result(None)
            self._queue.popleft()

    async def pace(self, size: int) -> None:
        """Wait for a workflow task that can schedule so many more bytes."""
        async with self._pacing:
            while self._task == (task := workflow.info().get_current_history_length()):
                if self._in_task + size <= _PER_TASK:
                    self._in_task += size
                    return
                await end_task()
            self._task, self._in_task = task, size

    def _take(self, id: str, size: int) -> bool:
        if self.full or len(self.flying) >= self.width:
            return False
        self._let_through += size
        self.flying.add(id)
        return True


async def end_task() -> None:
    """Go on in the next workflow task, which brings any timers, answers and signals that are due."""
    await workflow.execute_activity(KEEP, start_to_close_timeout=BRIEF, summary="yield")


class Calls:
    """Stands to the driver for both the policy and the world."""

    def __init__(self, policy: Policy, state: State) -> None:
        self.policy, self.log, self.ledger, self._state = policy, policy.log, policy.ledger, state
        self.gate = Gate(min(max(_PENDING, policy.options.max_in_flight), _MOST_PENDING))
        self.questions: dict[str, Question] = {}
        self.needs = Decimal(0)
        """The dearest call that the budget has refused."""
        self.effort = 0
        """The time that encoding and decoding have taken, in steps."""
        self.closing = False
        self._verdicts: dict[str, asyncio.Future[Data]] = {}  # by what is asked of a worker
        self._inquiring = asyncio.Semaphore(16)
        self._tariffs: dict[Endpoint, Tariff] = {}
        self._payloads: dict[str, bytes] = {}
        self._carried, state.timers = state.timers, dict(state.timers)
        self._heartbeat = BRIEF
        policy.listed, policy.failures = self._tariffs.get, dict(state.failures)

    async def admit(self, declared: Iterable[Agent | Tool]) -> None:
        """Before anything is spent, ask this worker about all the agents and tools that are written out."""
        wishes = {self._wish(it): it for it in declared if isinstance(it, Tool) or not self.policy.simulate}
        if wishes:
            verdicts = await workflow.execute_local_activity(ADMIT, list(wishes), start_to_close_timeout=BRIEF)
            for (wish, subject), verdict in zip(wishes.items(), verdicts, strict=True):
                self._verdicts[wish] = known = asyncio.get_running_loop().create_future()
                known.set_result([verdict])
                self._accept(subject, verdict)

    def life(self, request: Request) -> Generator[Any, Any, Any]:
        if isinstance(request, Timer):
            now = workflow.time()
            due = self._state.timers[request.id] = self._carried.pop(request.id, now + request.seconds)
            return self.policy.life(Timer(request.id, request.process, request.span, min(due - now, request.seconds)))
        self._state.work += 300 + 10 * len(getattr(request, "messages", ()))
        return self.policy.life(request) if self.policy.simulate and isinstance(request, Ask) else self._life(request)

    def perform(self, effect: Send | Invoke | Sleep | Question | Wait, company: Company) -> Any:
        match effect:
            case Wait(start):
                return partial(start)
            case Sleep(seconds):
                return partial(asyncio.sleep, min(seconds, 1e9))
            case Question():
                self.questions[effect.id] = effect
                return None
            case Send(ask=request) | Invoke(use=request):
                return partial(self._activity, request, self._payloads.pop(request.id))

    def _life(self, request: Ask | Use) -> Generator[Any, Any, Any]:
        """The policy's own life, with each attempt sent to a worker."""
        subject = request.agent if isinstance(request, Ask) else request.tool
        wish = self._wish(subject)
        if wish not in self._verdicts:
            self._verdicts[wish] = asyncio.create_task(self._inquire(wish))
        if not (verdict := self._verdicts[wish]).done():
            yield Wait(partial(asyncio.shield, verdict))
        self._accept(subject, verdict.result()[0])
        life, failures = self.policy.life(request), self._state.failures
        result: Any = None
        while True:
            try:
                effect = life.throw(result) if isinstance(result, Withdrawn) else life.send(result)
            except StopIteration as end:
                failures.pop(request.id, None)
                return end.value
            try:
                if isinstance(effect, Send):
                    result = yield from self._send(life, effect)
                    failures[request.id] = failures.get(request.id, 0) + 1 if result.stop == "busy" else 0
                elif isinstance(effect, Invoke):
                    if (result := (yield from self._invoke(life, effect))) is None:
                        # The call may have changed the world. The policy takes it up as it would after a crash.
                        _abandon(life, started=True)
                        self.policy.history.begun.add(request.id)
                        life = self.policy.life(request)
                else:
                    if isinstance(effect, Sleep):
                        self.gate.flying.add(request.id)
                    result = yield effect
                    if isinstance(effect, Claim) and not result:
                        self.needs = max(self.needs, effect.amount)
            except Withdrawn as withdrawn:
                if isinstance(effect, Invoke) and self.closing and not withdrawn.started:
                    self._keep_approval(life, effect.use)
                    raise
                result = withdrawn
            finally:
                self.gate.flying.discard(request.id)

    async def _inquire(self, wish: str) -> Data:
        async with self._inquiring:
            return await workflow.execute_activity(ADMIT, [wish], start_to_close_timeout=BRIEF)

    def _send(self, life: Life, effect: Send) -> Generator[Any, Any, Reply]:
        found = yield from self._attempt(life, effect, effect.ask, effect.call.to_data())
        return Reply.from_data(found) if found else Reply("its worker was lost", stop="busy", usage=None)

    def _invoke(self, life: Life, effect: Invoke) -> Generator[Any, Any, Any]:
        """None if the worker was lost during a call that is not safe to repeat."""
        use, tool = effect.use, effect.use.tool
        for _ in range(self.policy.options.attempts):
            if found := (yield from self._attempt(life, effect, use, [_target(tool), use.id, use.argument])):
                return completion_from_data(found)
            self.gate.flying.discard(use.id)
            if not (tool.readonly or tool.idempotent):
                return None
        return Fault("tool", f"the tool `{tool.name}` failed: its worker was lost on each attempt")

    def _attempt(self, life: Life, effect: Send | Invoke, request: Ask | Use, data: Data) -> Generator[Any, Any, Data]:
        """What the worker gave, or None if it was lost."""
        payload = encode(data)
        self.effort += len(payload) // 2
        if len(payload) > PAYLOAD:
            _give_up(life, False, too_large(f"the request of `{name_of(request)}`", len(payload)), request)
        if turn := self.gate.enter(request.id, len(payload)):
            try:
                yield Wait(lambda: turn)
            except Withdrawn:
                turn.cancel()
                raise Withdrawn(started=False) from None
        self._payloads[request.id] = payload
        found = yield effect
        if isinstance(found, dict):
            _give_up(life, found["started"], error(found["kind"], found["message"], hint=found["hint"]), request)
        return found

    async def _activity(self, request: Ask | Use, payload: bytes) -> Data:
        try:
            await self.gate.pace(len(payload))
            result = await workflow.execute_activity(
                ASK if isinstance(request, Ask) else USE,
                payload,
                summary=name_of(request)[:100],
                start_to_close_timeout=timedelta(days=365),
                heartbeat_timeout=self._heartbeat,
                retry_policy=_ONCE,
            )
        except ActivityError:
            return None
        self.effort += len(result) // 2
        return decode(result)

    def _keep_approval(self, life: Life, use: Use) -> None:
        """A call that was approved and never left stays approved."""
        _abandon(life, started=False)
        if use.tool.approval or use.id in self.policy.history.begun:
            self.log.write("decided", use.id, True)

    def _wish(self, subject: Agent | Tool) -> str:
        """What a worker is asked about an agent or a tool."""
        if isinstance(subject, Tool):
            wish = json.dumps(["tool", _target(subject), subject.readonly, subject.idempotent, subject.approval])
        else:
            options = self.policy.options
            wish = json.dumps(
                ["model", endpoint_of(subject, options), bool(subject.price is not None or options.price)]
            )
        if len(wish) > _WISH:
            raise error("config", f"the names in this declaration have over {_WISH:,} characters", subject.span)
        return wish

    def _accept(self, subject: Agent | Tool, verdict: dict[str, Data]) -> None:
        if "message" in verdict:
            raise error(verdict["kind"], verdict["message"], subject.span, verdict["hint"])
        self._heartbeat = timedelta(seconds=verdict["heartbeat"])
        if isinstance(subject, Agent) and verdict["tariff"]:
            tiers = [Rates(above, *map(Decimal, rates)) for above, *rates in verdict["tariff"]]
            self._tariffs[endpoint_of(subject, self.policy.options)] = Tariff(tuple(tiers))


def too_large(what: str, size: int, limit: int = PAYLOAD) -> LampiError:
    return error("limit", f"{what} takes {size / 1e6:.1f} MB compressed, and only {limit / 1e6:g} MB fit on Temporal")


def _target(tool: Tool) -> list[Data]:
    """Where a tool's code is to be found is for the worker to say."""
    return list(Target.of(tool, "")._replace(folder=None))


def _abandon(life: Life, started: bool) -> None:
    with suppress(Withdrawn):
        life.throw(Withdrawn(started))


def _give_up(life: Life, started: bool, problem: LampiError, request: Ask | Use) -> NoReturn:
    _abandon(life, started)
    raise error(problem.diagnostic.kind, problem.diagnostic.message, request.span, problem.diagnostic.hint)
