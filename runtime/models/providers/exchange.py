"""One request with its reply, and what every way of sending one has in common."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Protocol
from weakref import ref

from attrs import define, field

from calculus.data import Data
from runtime.models.cache_marks import Marks
from runtime.models.caching.plans import Plan
from runtime.models.calls import Call, Feature, Reply
from runtime.models.conversation import Conversation
from runtime.models.prices import Usage
from runtime.models.schemas import is_closed
from runtime.models.thinking import Speech

Body = dict[str, Data]
NO_KEY = "none"
"""The SDKs demand a key, even for a server that wants none."""

_SPARE_BYTES, _BYTES_A_TOKEN = 4_000_000, 1_500  # a stream may wrap each token in an event of its own
_STOPS = {
    "end": "end_turn stop_sequence tool_use stop tool_calls tool_call function_call "
    "eos eos_token end complete completed",
    "truncated": "max_tokens max_output_tokens pause_turn length",
    "full": "model_context_window_exceeded model_length",
    "refused": "refusal content_filter content_filtered sensitive safety recitation",
    "malformed": "schema_enforcement_failed",
    "busy": "error abort insufficient_system_resource network_error",
}
_STOP_OF = {reason: stop for stop, reasons in _STOPS.items() for reason in reasons.split()}


class TooLarge(Exception):
    """A reply has gone past any size that its limit on tokens allows."""


@define(eq=False)
class Exchange:
    call: Call
    without: set[str]
    """Each `Feature` to leave out. A route adds those that it knows the model to refuse."""
    speech: Speech = field(factory=Speech)
    on_request: Callable[[Body], object] | None = None
    """Given the body as it leaves."""
    plan: Plan | None = None
    """For a call that is long enough to be cached."""
    marks: Marks | None = None
    on_accept: Callable[[], object] = lambda: None
    on_bytes: Callable[[bytes], bytes] = lambda chunk: chunk
    """Given each chunk of a reply, and last an empty one. What it gives is passed on to the SDK."""
    has_begun: bool = field(default=False, init=False)
    sent: set[str] = field(factory=set, init=False)
    """Each `Feature` that the request has, and so may be refused for."""
    conversation: Conversation = field(init=False)
    opening: bytes = field(default=b"", init=False)
    """The first bytes of a reply whose status was 200."""
    redirect: str = field(default="", init=False)
    """Another server, to which this one tried to send the request."""
    _bytes_left: int = field(init=False)

    def __attrs_post_init__(self) -> None:
        whole = Feature.EARLIER_THINKING not in self.without
        self.conversation = self.plan.conversation if self.plan and whole else Conversation(self.call, whole)
        if self.conversation.has_opaque:
            self.sent.add(Feature.EARLIER_THINKING)
        self._bytes_left = _SPARE_BYTES + _BYTES_A_TOKEN * self.call.max_tokens

    def uses(self, feature: Feature) -> bool:
        """Whether to put a feature in the request."""
        if feature not in self.without:
            self.sent.add(feature)
        return feature not in self.without

    def uses_schema(self, beside_tools: bool) -> bool:
        """Most servers call no tool while they hold a reply to a schema. `beside_tools` says that this one does."""
        call = self.call
        wanted = call.schema is not None and is_closed(call.schema) and (beside_tools or not call.may_use_tools)
        return wanted and self.uses(Feature.SCHEMA)

    def begin(self) -> None:
        """The model has read the request. That may be well after the server has accepted it."""
        if self.plan and not self.has_begun:
            self.plan.begin()
        self.has_begun = True

    @property
    def only_the_end_matters(self) -> bool:
        """Whether no one waits for the next piece of the reply."""
        return self.has_begun and not self.speech.is_heard

    def received(self, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise TooLarge

    def reply(self, usage: Usage | None, reason: str | None, read_as: str | None = None) -> Reply:
        """What was said. `reason` is the provider's word for why the stream ended, and `read_as` a library's."""
        if read_as == "content_filter" or reason is None:  # a refusal may come with any reason
            reason = read_as
        if reason is None:
            return Reply("the reply ended before it was finished", stop="busy", usage=None)
        stop = _STOP_OF.get(reason.lower()) or _STOP_OF.get(read_as or "", "error")
        text, thinking = self.speech.finish()
        if usage and not _is_credible(usage, has_spoken=bool(text or thinking)):
            usage = None
        if stop in ("busy", "error"):
            text = f"the reply stopped for the reason `{reason}`"
        return Reply(text, stop=stop, usage=usage, thinking=thinking)


def _is_credible(usage: Usage, has_spoken: bool) -> bool:
    """A gateway that does not know the figures may give zeros."""
    are_counts = all(type(tokens) is int and tokens >= 0 for tokens in usage)
    return are_counts and usage.all_input > 0 and (usage.output > 0 or not has_spoken)


# A timer or a kept connection has a copy of the context, and may outlive the request by minutes. So the hold is weak.
_CURRENT: ContextVar[Callable[[], Exchange | None]] = ContextVar("exchange", default=lambda: None)


def make_current(exchange: Exchange) -> None:
    _CURRENT.set(ref(exchange))


def current() -> Exchange | None:
    """For the layer under an SDK, which sees the bytes."""
    return _CURRENT.get()()


class Route(Protocol):
    """The way to one model on one server. Each call of a method is at most one request."""

    async def send(self, exchange: Exchange) -> Reply:
        """Whatever the server does, the result is a `Reply`."""

    async def count(self, exchange: Exchange) -> int | None:
        """The input tokens, if the server can say."""


def merged(body: Mapping[str, Data], extra: Mapping[str, Data]) -> Body:
    """A request with an agent's `extra`. Records are merged, and any other value of `extra` wins."""
    whole = dict(body)
    for name, value in extra.items():
        before = whole.get(name)
        whole[name] = merged(before, value) if isinstance(before, Mapping) and isinstance(value, Mapping) else value
    return whole
