"""The rules for a call of a model: reserve, attempt, settle, and then retry, repair or judge.

Every attempt claims its worst case from the ledger before it leaves, and settles exactly once, however it ends. Its
reservation is recorded before it leaves too, so an attempt that a crash cuts off is still counted.
"""

from collections.abc import Callable, Generator
from decimal import Decimal
from typing import Any
from zlib import crc32

from attrs import define, field

from calculus.diagnostics import LampiError, error
from cek.requests import FREE, Answer, Ask, Completion, Cost, Fault, message
from cek.values.data import to_json
from cek.values.kinds import Agent
from runtime.effects import CallModel, Effect, Routine, Sleep, Withdrawn
from runtime.journal.history import History
from runtime.journal.log import Log
from runtime.journal.records import Repair, Sent
from runtime.ledger import Claim, Ledger
from runtime.models import answers, wire
from runtime.models.calls import NOTHING, Call, Reply
from runtime.models.endpoints import Endpoint
from runtime.models.prices import NO_CHARGE, Tariff, tariff
from runtime.models.prompts import call_of
from runtime.models.simulator import Simulator
from runtime.options import Options
from runtime.policy.routes import endpoint_of, tariff_of

LONGEST_WAIT = 120.0
"""Seconds. A server that asks for more fails the call, and the run can be resumed later."""
_JITTER = 0.25  # the most that is added to a wait that the server asked for, as a part of it
_ZERO = Decimal(0)
_UNSENT = Reply(stop="withdrawn")
_CUT_OFF = Reply(stop="withdrawn", usage=None)


@define
class ModelPolicy:
    options: Options
    ledger: Ledger
    log: Log
    history: History
    run: str
    """The run's id. It keeps two runs from retrying in step."""
    prepare: Callable[[Ask], object]
    simulator: Simulator | None
    listed: Callable[[Endpoint], Tariff | None] = tariff
    """The list price at an endpoint."""
    failures: dict[str, int] = field(factory=dict)
    """The attempts that requests had already used when this driver took them over."""
    _routes: dict[object, tuple[Endpoint, Tariff]] = field(factory=dict, init=False)

    def routine(self, ask: Ask) -> Routine:
        log = self.log
        if self.simulator:
            log.tell("call", ask)
            completion = self.simulator.answer(ask)
            log.paid(ask.id, completion.cost)
            return completion
        self.prepare(ask)
        endpoint, price = self._route(ask.agent)
        repairs = self.history.repairs_of(ask.id)
        cost = self.history.costs.get(ask.id, FREE)
        failures = self.failures.pop(ask.id, 0)
        while True:
            call = call_of(ask, endpoint, repairs)
            reply, charged = yield from self._attempt(ask, call, price)
            cost = charged if cost is FREE else cost + charged
            if reply.stop == "withdrawn":
                raise Withdrawn(started=True)
            if reply.stop == "busy":
                failures += 1
                if (yield from self._wait_to_retry(ask, reply, failures)):
                    continue
            try:
                return _judge(ask, call, reply, cost)
            except answers.Unreadable as why:
                if call.schema is None or len(repairs) >= ask.agent.retries:
                    return _no_valid_answer(call, reply, str(why), cost)
                repairs.append((reply.text, str(why)))
                log.write(Repair(ask.id, reply.text, str(why)))
                log.tell("repair", ask, str(why))
                failures = 0

    def _route(self, agent: Agent) -> tuple[Endpoint, Tariff]:
        key = agent.model, agent.base_url, agent.price and tuple(agent.price.items())
        if key not in self._routes:
            self._routes[key] = endpoint_of(agent, self.options), tariff_of(agent, self.options, self.listed)
        return self._routes[key]

    def _attempt(self, ask: Ask, call: Call, price: Tariff) -> Generator[Effect, Any, tuple[Reply, Cost]]:
        log = self.log
        worst = _ZERO if price is NO_CHARGE else _worst_case(call, price)
        if not (yield Claim(worst)):
            raise self._over_budget(ask, worst)
        reply = _UNSENT  # at each line, `reply` is what an exception there would leave to be paid for
        try:
            if worst:
                log.write(Sent(ask.id, worst))
            if log.on_event:
                log.tell("call", ask, call.text, None if self.options.own_model else wire.body(call))
            reply = _CUT_OFF
            reply = yield CallModel(call, ask)
        except Withdrawn as withdrawn:
            reply = _CUT_OFF if withdrawn.started else _UNSENT
        finally:
            cost = _cost_of(reply, price, worst)
            self.ledger.settle(worst, cost.usd)
            log.paid(ask.id, cost)
        return reply, cost

    def _over_budget(self, ask: Ask, worst: Decimal) -> LampiError:
        problem = (
            f"the budget of ${self.ledger.budget:f} cannot cover the next call of `{ask.agent.name}`: "
            f"${self.ledger.spent.normalize():f} is spent, and it may cost ${worst.normalize():f}"
        )
        return error("budget", problem, ask.span, "raise the budget, or lower the agent's `max_tokens`")

    def _wait_to_retry(self, ask: Ask, reply: Reply, failures: int) -> Generator[Effect, Any, bool]:
        """Gives whether there is to be another attempt."""
        if failures >= self.options.attempts:
            return False
        seconds = self._pause(ask, failures, reply.wait)
        if seconds > LONGEST_WAIT * (1 + _JITTER):
            reply.text += f" (it asks for a wait of {reply.wait:,.0f} seconds)"
            return False
        self.log.tell("retry", ask, reply.text, seconds)
        yield Sleep(seconds)
        return True

    def _pause(self, ask: Ask, failures: int, retry_after: float | None) -> float:
        """Jitter comes from a hash, so that it is spread across calls and yet the same on a replay."""
        jitter = crc32(f"{self.run} {ask.id} {failures}".encode()) / 2**32
        if retry_after is not None:
            return retry_after * (1 + jitter * _JITTER)
        doubled = min(2.0 ** min(failures, 6), 30)
        return doubled * (1 + jitter) / 4


def _worst_case(call: Call, price: Tariff) -> Decimal:
    tokens = wire.most_input_tokens(call)
    input_rate, output_rate = price.dearest(tokens)
    return input_rate * tokens + output_rate * call.max_tokens


def _cost_of(reply: Reply, price: Tariff, worst: Decimal) -> Cost:
    usd = worst
    if worst and reply.usage is not None:
        usd = price.charge(reply.usage)
    usage = reply.usage or NOTHING
    answered = reply.stop not in ("busy", "error", "withdrawn")
    return Cost(int(answered), usage.all_input, usage.output, usd, reply.seconds)


def _judge(ask: Ask, call: Call, reply: Reply, cost: Cost) -> Completion:
    """What a reply comes to. Raises Unreadable if it is no answer but a repair might bring one."""
    name, text = call.agent, reply.text
    if reply.stop == "truncated":
        hint = f"raise its `max_tokens`, now {call.max_tokens}, or send it less"
        return Fault("truncated", f"the reply of `{name}` was cut short, after: {text}", cost, hint)
    if reply.stop == "refused":
        return Fault("refused", f"`{name}` refused to answer" + (f": {text}" if text else ""), cost)
    if reply.stop == "malformed":
        raise answers.Unreadable("the provider could not hold it to the schema")
    if reply.stop != "end":
        return Fault("provider", f"the model of `{name}` failed: {text}", cost)
    if reply.uses:
        if not call.may_use_tools:
            raise answers.Unreadable("it calls a tool, and no calls are left")
        return Answer(None, cost, message("assistant", text, reply.uses, reply.opaque))
    if call.schema is None and (not text or text.isspace()):
        return Fault("empty", f"the reply of `{name}` is empty", cost)
    value = answers.read(ask.answer, text) if call.schema and ask.answer else text
    return Answer(value, cost, message("assistant", text, (), reply.opaque) if reply.opaque else None)


def _no_valid_answer(call: Call, reply: Reply, why: str, cost: Cost) -> Fault:
    text = reply.text if len(reply.text) <= 2000 else f"{reply.text[:1000]} … {reply.text[-1000:]}"
    kind = "tools" if reply.uses and reply.stop == "end" else "invalid"
    return Fault(kind, f"`{call.agent}` gave no valid answer: {why}; it said {to_json(text)}", cost)
