"""The life of one request: reserve, attempt, retry, repair and settle for a model; approval and care for a tool.

Each is a generator that yields what it needs from the world. So this file has no clock, thread, network or
database, and every driver follows the same rules.
"""

from collections.abc import Callable, Generator
from decimal import Decimal
from typing import Any, NamedTuple, Protocol, TypeAlias
from zlib import crc32

from attrs import define, field

from calculus.diagnostics import LampiError, error
from calculus.syntax.signatures import TEXT
from cek.requests import FREE, Agent, Answer, Ask, Completion, Cost, Data, Fault, Request, Timer, Tool, Use
from cek.values.data import parameters, to_json
from runtime.journal.records import History, Log
from runtime.ledger import Claim, Ledger
from runtime.models import answers, wire
from runtime.models.calls import NOTHING, Call, Reply, message
from runtime.models.endpoints import Endpoint
from runtime.models.prices import NO_CHARGE, Tariff, tariff
from runtime.options import Options
from runtime.policy.routes import endpoint_of, tariff_of

LONGEST_WAIT = 120.0
"""Seconds. A server that asks for more fails the call, and the run can be resumed later."""
_ZERO = Decimal(0)
_UNSENT, _CUT_OFF = Reply(stop="withdrawn"), Reply(stop="withdrawn", usage=None)


@define
class Send:
    """One attempt at a model. It gives a `Reply`."""

    call: Call
    ask: Ask


@define
class Invoke:
    """One call of a tool. It gives an `Answer` or a `Fault`."""

    use: Use


class Sleep(NamedTuple):
    seconds: float


class Question(NamedTuple):
    """May this tool be called? It gives True or False, or None if there is no one to ask."""

    id: str
    tool: str
    argument: Data
    again: bool
    """Whether the call was started before, and its outcome is unknown."""

    def __str__(self) -> str:
        call = f"`{self.tool}` with {to_json(self.argument)}"
        return (
            f"outcome unknown: the call of {call} was started and did not finish"
            if self.again
            else f"the call of {call} needs approval"
        )


Effect: TypeAlias = Claim | Send | Invoke | Sleep | Question
Life: TypeAlias = Generator[Effect, Any, Completion]
"""A life may also raise LampiError, which no program can catch: the run stops, and can be resumed."""


class Earlier(Protocol):
    """The run that this one is a fork of."""

    def recall(self, request: Request) -> Completion | None: ...

    def doubts(self, use: Use) -> bool: ...


class Withdrawn(Exception):
    """Thrown into a life whose request is no longer wanted."""

    def __init__(self, started: bool) -> None:
        self.started = started


def call_of(ask: Ask, endpoint: Endpoint, slips: list[tuple[str, str]]) -> Call:
    """The call for a request, after some replies that were no answers."""
    agent, messages = ask.agent, ask.messages
    if slips:
        messages = list(messages)
        for text, why in slips:
            complaint = f"That reply cannot be used: {why}. Answer again with only JSON that fits the schema."
            messages += [message("assistant", text), message("user", complaint)]
    tools = [_declared(tool) for tool in agent.tools] if agent.tools else []
    schema = None if ask.answer is None or ask.answer == TEXT else answers.answer_schema(ask.answer)
    return Call(
        ask.id, agent.name, endpoint, agent.system, messages, agent.max_tokens, agent.temperature, tools,
        ask.may_use_tools, schema,
    )  # fmt: skip


def _declared(tool: Tool) -> dict[str, Data]:
    return {"name": tool.name, "description": tool.description, "parameters": answers.schema(parameters(tool))}


@define
class Policy:
    options: Options
    ledger: Ledger
    log: Log = field(factory=Log)
    history: History = field(factory=History)
    """What happened before this process took the run over."""
    run: str = ""
    """The run's id. It keeps two runs from retrying in step."""
    listed: Callable[[Endpoint], Tariff | None] = tariff
    prepare: Callable[[Ask | Use], object] = lambda request: None
    """Raises LampiError if a request cannot be carried out at all, as for want of a key."""
    fork: Earlier | None = None
    simulate: Callable[[Ask], Completion] | None = None
    failures: dict[str, int] = field(factory=dict)
    """The attempts that requests had already used when this driver took them over."""
    _routes: dict[object, tuple[Endpoint, Tariff]] = field(factory=dict, init=False)

    def life(self, request: Request) -> Life:
        known = self._known(request) if self.history.spares or self.fork else None
        if known:
            return _at_once(known)
        if isinstance(request, Use):
            return self._use(request)
        return self._ask(request) if isinstance(request, Ask) else _timer(request)

    def _known(self, request: Request) -> Completion | None:
        spare = self.history.spares.pop(request.id, None)
        if spare and spare.answers(request):
            return spare.completion
        return self.fork.recall(request) if self.fork else None

    def _route(self, agent: Agent) -> tuple[Endpoint, Tariff]:
        key = agent.model, agent.base_url, agent.price and tuple(agent.price.items())
        if key not in self._routes:
            self._routes[key] = endpoint_of(agent, self.options), tariff_of(agent, self.options, self.listed)
        return self._routes[key]

    def _ask(self, ask: Ask) -> Life:
        log = self.log
        if self.simulate:
            log.tell("call", ask)
            completion = self.simulate(ask)
            log.paid(ask.id, completion.cost)
            return completion
        self.prepare(ask)
        endpoint, price = self._route(ask.agent)
        slips = list(self.history.slips.get(ask.id, ()))
        cost, failures = self.history.costs.get(ask.id, FREE), self.failures.pop(ask.id, 0)
        while True:
            call = call_of(ask, endpoint, slips)
            reply, charged = yield from self._attempt(ask, call, price)
            cost = charged if cost is FREE else cost + charged
            if reply.stop == "withdrawn":
                raise Withdrawn(started=True)
            if reply.stop == "busy" and (failures := failures + 1) < self.options.attempts:
                seconds = self._pause(ask, failures, reply.wait)
                if seconds <= LONGEST_WAIT * 1.25:
                    log.tell("retry", ask, reply.text, seconds)
                    yield Sleep(seconds)
                    continue
                reply.text += f" (it asks for a wait of {reply.wait:,.0f} seconds)"
            try:
                return _judge(ask, call, reply, cost)
            except answers.Unreadable as why:
                if call.schema is None or len(slips) >= ask.agent.retries:
                    problem = f"`{call.agent}` gave no valid answer: {why}; it said {_quoted(reply.text)}"
                    return Fault("tools" if reply.uses and reply.stop == "end" else "invalid", problem, cost)
                slips.append((reply.text, str(why)))
                log.write("slip", ask.id, *slips[-1])
                log.tell("repair", ask, str(why))
                failures = 0

    def _attempt(self, ask: Ask, call: Call, price: Tariff) -> Generator[Effect, Any, tuple[Reply, Cost]]:
        worst, log = _ZERO, self.log
        if price is not NO_CHARGE:
            tokens = wire.most_input_tokens(call)
            input, output = price.dearest(tokens)
            worst = input * tokens + output * call.max_tokens
        if not (yield Claim(worst)):
            ledger = self.ledger
            problem = (
                f"the budget of ${ledger.budget:f} cannot cover the next call of `{call.agent}`: "
                f"${ledger.spent.normalize():f} is spent, and it may cost ${worst.normalize():f}"
            )
            raise error("budget", problem, ask.span, "raise the budget, or lower the agent's `max_tokens`")
        reply = _UNSENT
        try:
            if worst:
                log.write("sent", ask.id, str(worst))
            if log.on_event:
                log.tell("call", ask, call.text, None if self.options.own_model else wire.body(call))
            reply = _CUT_OFF
            reply = yield Send(call, ask)
        except Withdrawn as withdrawn:
            reply = _CUT_OFF if withdrawn.started else _UNSENT
        finally:
            usage = reply.usage or NOTHING
            usd = worst if reply.usage is None else price.charge(usage) if worst else _ZERO
            answered = reply.stop not in ("busy", "error", "withdrawn")
            cost = Cost(int(answered), usage.all_input, usage.output, usd, reply.seconds)
            self.ledger.settle(worst, usd)
            log.paid(ask.id, cost)
        return reply, cost

    def _pause(self, ask: Ask, failures: int, wish: float | None) -> float:
        """Jitter comes from a hash, so that it is spread across calls and yet the same on a replay."""
        jitter = crc32(f"{self.run} {ask.id} {failures}".encode()) / 2**32
        return wish * (1 + jitter / 4) if wish is not None else min(2.0 ** min(failures, 6), 30) * (1 + jitter) / 4

    def _use(self, use: Use) -> Life:
        tool, log = use.tool, self.log
        self.prepare(use)
        careful = not (tool.readonly or tool.idempotent)
        again = careful and (use.id in self.history.begun or bool(self.fork and self.fork.doubts(use)))
        if again or tool.approval:
            decision = yield from self._decision(use, Question(use.id, tool.name, use.argument, again))
            if isinstance(decision, list):
                return Answer(decision[0])
            if not decision:
                cause = "was cut off, its outcome is unknown, and it was not run again" if again else "was declined"
                return Fault("declined", f"the call of `{tool.name}` {cause}")
        if log.on_event:
            log.tell("tool", use, data=use.argument)
        if careful and log.store:
            log.write("begun", use.id)
        try:
            completion: Completion = yield Invoke(use)
        except (Withdrawn, LampiError) as problem:
            if careful and not again and not getattr(problem, "started", False):
                log.write("unbegun", use.id)
            raise
        return completion

    def _decision(self, use: Use, question: Question) -> Generator[Effect, Any, Data]:
        if use.id in self.history.decisions:
            return self.history.decisions.pop(use.id)
        decision = yield question
        if decision is None:
            self.log.write("asked", use.id)
            raise error("approval", str(question), use.span)
        self.log.write("decided", use.id, decision)
        return decision


def _judge(ask: Ask, call: Call, reply: Reply, cost: Cost) -> Completion:
    """What a reply comes to. Raises Unreadable if it is no answer but a repair might bring one."""
    name, text = call.agent, reply.text
    if reply.stop != "end":
        if reply.stop == "truncated":
            hint = f"raise its `max_tokens`, now {call.max_tokens}, or send it less"
            return Fault("truncated", f"the reply of `{name}` was cut short, after: {text}", cost, hint)
        if reply.stop == "refused":
            return Fault("refused", f"`{name}` refused to answer" + (f": {text}" if text else ""), cost)
        if reply.stop == "malformed":
            raise answers.Unreadable("the provider could not hold it to the schema")
        return Fault("provider", f"the model of `{name}` failed: {text}", cost)
    if reply.uses:
        if not call.may_use_tools:
            raise answers.Unreadable("it calls a tool, and no calls are left")
        return Answer(None, cost, message("assistant", text, reply.uses, reply.opaque))
    if call.schema is None and (not text or text.isspace()):
        return Fault("empty", f"the reply of `{name}` is empty", cost)
    value = answers.read(ask.answer, text) if call.schema and ask.answer else text
    return Answer(value, cost, message("assistant", text, (), reply.opaque) if reply.opaque else None)


def _quoted(text: str) -> str:
    return to_json(text if len(text) <= 2000 else f"{text[:1000]} … {text[-1000:]}")


def _timer(timer: Timer) -> Life:
    yield Sleep(timer.seconds)
    return Answer()


def _at_once(completion: Completion) -> Life:
    yield from ()
    return completion
