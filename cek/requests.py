"""What the machine asks of the world, and what the world gives back. Everything that crosses is plain JSON data."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, TypeAlias

from attrs import define, field, frozen

from calculus.builtins import MAX_TOKENS, MAX_TOOL_CALLS, RETRIES
from calculus.source import Span
from calculus.syntax.signatures import Named, Signature, TupleOf

Data: TypeAlias = Any
"""None, a bool, a number, a text, or a list or dict of data."""
Message: TypeAlias = Mapping[str, Data]
"""A record with the fields of `calculus.syntax.signatures.MESSAGE`."""


@frozen(eq=False)
class Tool:
    """The value of a `tool`. Exactly one of `python`, `mcp` and `run` is set; the machine itself calls `run`."""

    name: str
    argument: Signature
    result: Signature
    span: Span = field(repr=False)
    description: str = ""
    python: str | None = None
    mcp: Sequence[str] | None = None
    run: object = field(default=None, repr=False)
    readonly: bool = False
    idempotent: bool = False
    approval: bool = False
    plain_result: type | None = field(init=False, repr=False)
    """A Python type whose every value fits `result`."""

    @plain_result.default
    def _plain_result(self) -> type | None:
        if isinstance(self.result, Named):
            return {"Text": str, "Bool": bool, "Int": int, "Number": int}.get(self.result.name)
        return type(None) if self.result == TupleOf(()) else None


@frozen(eq=False)
class Agent:
    """The value of an `agent`. With no `answer` it gives free text."""

    name: str
    answer: Signature | None
    span: Span = field(repr=False)
    system: str = ""
    description: str = ""
    model: str | None = None
    base_url: str | None = None
    price: Mapping[str, float] | None = None
    max_tokens: int = MAX_TOKENS
    temperature: float | None = None
    retries: int = RETRIES
    tools: Sequence[Tool] = ()
    max_tool_calls: int = MAX_TOOL_CALLS


@define(eq=False)
class Ask:
    """One turn of a model, with its repairs."""

    id: str
    """The request's place in the tree of processes. It is the same on every schedule, with or without overlap."""
    process: str
    """The name of the process that asks, for people."""
    span: Span = field(repr=False)
    agent: Agent
    messages: Sequence[Message]
    answer: Signature | None
    """The agent's own, or the options of a `choose`."""
    may_use_tools: bool = False
    """False with `agent.tools` means that the tools are still declared, but the model must now answer."""


@define(eq=False)
class Use:
    """One call of a Python or MCP tool."""

    id: str
    process: str
    span: Span = field(repr=False)
    tool: Tool
    argument: Data


@define(eq=False)
class Timer:
    """The clock of a `timeout`. Completing it means that the time is up."""

    id: str
    process: str
    span: Span = field(repr=False)
    seconds: float


Request: TypeAlias = Ask | Use | Timer


@frozen
class Cost:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    usd: Decimal = Decimal(0)
    seconds: float = 0.0
    """Spent waiting for models, summed over calls."""

    def __add__(self, more: "Cost") -> "Cost":
        return Cost(
            self.calls + more.calls,
            self.input_tokens + more.input_tokens,
            self.output_tokens + more.output_tokens,
            self.usd + more.usd,
            self.seconds + more.seconds,
        )

    def __le__(self, other: "Cost") -> bool:
        return (
            self.calls <= other.calls
            and self.input_tokens <= other.input_tokens
            and self.output_tokens <= other.output_tokens
            and self.usd <= other.usd
            and self.seconds <= other.seconds
        )


FREE = Cost()


@define
class Answer:
    """A request went well. The machine checks `value` against the type that it asked for."""

    value: Data = None
    cost: Cost = FREE
    message: Message | None = None
    """A model's own message, where it has tool uses (`value` is then ignored) or opaque blocks."""


@frozen
class Fault:
    """A request failed, in a way that `try` can catch."""

    kind: str
    message: str
    cost: Cost = FREE
    hint: str = ""


Completion: TypeAlias = Answer | Fault
