"""This process's world: the providers, Python functions and MCP servers that carry out the policy's effects.

It decides nothing. Whether a call is made, paid for, tried again or recorded is the policy's business. It opens MCP
servers and threads on first use, and keeps them until `close`. The connections to providers belong to the process.
"""

import sys
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, assert_never

from attrs import evolve, field, frozen

from calculus.diagnostics import LampiError, error
from calculus.source import NOWHERE, Span
from cek.requests import Ask, Cost, ToolUse, Use
from cek.values.data import to_json
from cek.values.kinds import Tool
from runtime.effects import Await, CallModel, CallTool, CountTokens, OtherWork, Share, Sleep, Turn, Vet, WorldEffect
from runtime.ending import Ending
from runtime.journal.log import Event, Log
from runtime.journal.records import Assume, Decision
from runtime.ledger import Ledger
from runtime.models.calls import Call, Reply
from runtime.models.endpoints import Endpoint
from runtime.models.thinking import set_apart
from runtime.options import Options
from runtime.policy.routes import endpoint_of
from runtime.questions import Question
from runtime.tools.calling import Callee, Caller, in_words, is_async
from runtime.tools.python import Function, plain
from runtime.tools.toolbox import Bound, Toolbox

if TYPE_CHECKING:
    from runtime.models.providers.links import Link
    from runtime.telemetry import Telemetry, ToolCall


@frozen(kw_only=True)
class LiveObjects:
    """What the caller lends to a run, and no journal can hold."""

    model: Function | None = None
    tools: Mapping[str, Function] = field(factory=dict)
    approve: Function | None = None
    ask: Function | None = None
    on_event: Callable[[Event], object] | None = None
    ledger: Ledger | None = None
    """For runs on one event loop that share a budget and a cap on calls in flight."""


class LocalWorld:
    def __init__(self, live: LiveObjects, log: Log, folder: str, trusted: Collection[str], run: str = "") -> None:
        """`folder` is where the run began, and `trusted` holds the servers that may be sent a key."""
        self.run = run
        """It sets this run's idempotency keys apart from those of any other."""
        self.caller = Caller()
        self.tools = Toolbox(self.caller, folder, live.tools)
        self.telemetry = _telemetry()
        self.call_tool = self.telemetry.of_tools(self.tools.call)
        self._live, self._log, self._trusted = live, log, trusted
        self._links: dict[Endpoint, Link] = {}
        self._model = live.model and Callee(live.model, _replied, self._no_reply, is_async(live.model), "model")
        self._handlers = {
            option: Callee(function, decision_of, no_decision, is_async(function))
            for option, function in (("approve", live.approve), ("ask", live.ask))
            if function
        }

    def prepare(self, options: Options, request: Ask | Use) -> None:
        """Raises LampiError if a request cannot be carried out at all, as for want of a key."""
        if isinstance(request, Use):
            tool = request.tool
            if tool.python in options.own_tools and tool.python not in self._live.tools:  # it may replace a real one
                hint = "resume it from Python: `lampi.resume(run, tools=…)`"
                raise error("config", f"this simulation was handed a function for `{tool.name}`", tool.span, hint)
            if not tool.human:
                self.tools.bind(tool)
        elif not options.own_model:
            self.link(endpoint_of(request.agent, options), request.agent.span)
        elif self._live.model is None:
            hint = "resume it from Python: `lampi.resume(run, model=…)`"
            raise error("config", "a Python function answered for this run's models", request.span, hint)

    def link(self, endpoint: Endpoint, span: Span = NOWHERE) -> "Link":
        """Raises LampiError if there is no key or SDK, or the server is not trusted."""
        if endpoint not in self._links:
            from runtime.models.providers.links import link_to

            self._links[endpoint] = link_to(endpoint, self._trusted, span)
        return self._links[endpoint]

    def now(self) -> float:
        return monotonic()

    def is_plain(self, tool: Tool) -> bool:
        try:
            return tool.python is not None and self.tools.is_plain(self.tools.bind(tool))
        except LampiError:  # the policy will meet it too
            return False

    def perform(self, effect: WorldEffect, others: OtherWork) -> object:
        if isinstance(effect, CallTool):
            use = effect.use
            origin = effect.repeats or (self.run, use.id)
            return self.call_tool(self.tools.bind(use.tool), origin, use.id, use.argument, others, use.tool.readonly)
        if isinstance(effect, CallModel):
            return self.telemetry.call(effect.call, partial(self._call_model, effect, others))
        if isinstance(effect, Turn):
            link = self.link(effect.endpoint)
            return Await(link.turn) if link.is_held_up else None
        if isinstance(effect, Share):
            return self.link(effect.call.endpoint).cache.join(effect.call)
        if isinstance(effect, Vet):
            link = self.link(effect.endpoint)
            return Await(link.vet) if link.is_a_gateway is None else link.is_a_gateway
        if isinstance(effect, CountTokens):
            return Await(self.link(effect.call.endpoint).count, effect.call)
        if isinstance(effect, Sleep):
            return effect.on_the_loop()
        if isinstance(effect, Question):
            return self._put(effect, others)
        assert_never(effect)

    async def close(self) -> None:
        self.caller.close()
        await self.tools.close()

    def _call_model(self, effect: CallModel, others: OtherWork) -> object:
        call = effect.call
        if self._model:
            others = OtherWork.CALLS if others is OtherWork.AHEAD else others  # it overlaps, as a model would
            if others is OtherWork.NONE and self.caller.may_block and not self._log.on_event:
                effect.arrived = None  # nothing can come between the reply and its record
            return self.caller.call(self._model, effect, call, others, readonly=True)
        listener = partial(self._hear, effect) if self._log.on_event else None
        return Await(self.link(call.endpoint).send, call, listener, effect.plan, effect.arrived)

    def _put(self, question: Question, others: OtherWork) -> object:
        """None if no one is there."""
        if question.handler not in self._handlers:
            return None
        return self.caller.call(self._handlers[question.handler], question, question, others, readonly=True)

    def _hear(self, effect: CallModel, kind: str, content: object) -> None:
        if isinstance(content, str):
            self._log.tell(kind, effect.ask, content)
        else:
            self._log.tell(kind, effect.ask, effect.call.text, content)

    def _no_reply(self, effect: CallModel, problem: BaseException) -> Reply:
        return Reply(self.caller.failed(effect.call.id, problem), stop="error")


class NoTelemetry:
    """In place of `Telemetry`, where OpenTelemetry is not set up. It makes no spans."""

    def run(self, name: str, id: str | None) -> AbstractContextManager[Callable[[Ending, Cost], None]]:
        return nullcontext(lambda ending, cost: None)

    def call(self, call: Call, perform: Callable[[], object]) -> object:
        return perform()

    def of_tools(self, call: "ToolCall[Bound]") -> "ToolCall[Bound]":
        return call


def _telemetry() -> "Telemetry | NoTelemetry":
    if "opentelemetry.trace" not in sys.modules:  # then nothing can have set it up
        return NoTelemetry()
    from runtime import telemetry

    return telemetry.Telemetry() if telemetry.is_set_up() else NoTelemetry()


def _replied(effect: CallModel, value: object) -> Reply:
    reply = _reply(effect.call, value)
    if effect.arrived:
        effect.arrived(reply)
    return reply


def _reply(call: Call, value: object) -> Reply:
    if isinstance(value, str):
        text, thinking = set_apart(value, call)
        return Reply(text, thinking=thinking)
    if isinstance(value, Reply):
        text, thinking = set_apart(value.text, call)
        return evolve(value, text=text, thinking=value.thinking + thinking, uses=list(map(_written_out, value.uses)))
    if call.schema is None:
        raise TypeError(f"the model's function must give a text or a Reply, and gave a `{type(value).__name__}`")
    return Reply(to_json(plain(value)))


def _written_out(use: ToolUse) -> ToolUse:
    """A function may well give the arguments as data."""
    arguments = use["arguments"]
    written = arguments if isinstance(arguments, str) else to_json(plain(arguments))
    return {"id": str(use["id"]), "name": str(use["name"]), "arguments": written}


def decision_of(question: Question, value: object) -> Decision | None:
    """From what `approve` or `ask` gave. Only True approves: the text "no" must not. `...` is no answer."""
    if question.reason == "question":
        return None if value is ... else Assume(plain(value))
    return value if isinstance(value, bool) else None


def no_decision(question: Question, problem: BaseException) -> LampiError:
    wanted = "the answer to" if question.reason == "question" else "approval of"
    return error("config", f"asking for {wanted} `{question.tool}` failed: {in_words(problem)}")
