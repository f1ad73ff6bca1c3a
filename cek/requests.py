"""What the machine asks of the world, and what the world gives back. Everything that crosses is plain data."""

from collections.abc import Sequence
from decimal import Decimal
from typing import NotRequired, TypeAlias, TypedDict

from attrs import define, field, frozen

from calculus.attachments import File
from calculus.data import Data
from calculus.source import Span
from calculus.syntax.signatures import Signature
from cek.lead import NO_LEAD, Lead
from cek.values.kinds import Agent, Tool


class ToolUse(TypedDict):
    """A call that a model asks for. The arguments are JSON text, exactly as it wrote them."""

    id: str
    name: str
    arguments: str


class Message(TypedDict):
    """The type `Message` of the language. `calculus.syntax.signatures.MESSAGE` explains the fields."""

    role: str
    text: str
    uses: list[ToolUse]
    answers: str
    failed: bool
    opaque: str
    files: NotRequired[list[File]]
    """Those that are attached to its text, if there are any. In the language they are a part of that text."""


def message(role: str, text: str, uses: Sequence[ToolUse] = (), opaque: str = "") -> Message:
    return {"role": role, "text": text, "uses": list(uses), "answers": "", "failed": False, "opaque": opaque}


@define(eq=False)
class Ask:
    """One turn of a model, with its repairs."""

    id: str
    """The request's place in the tree of processes. It is the same on every schedule, with or without overlap."""
    process: str
    """The name of the process that asks, for people."""
    span: Span = field(repr=False)
    agent: Agent
    system: str
    messages: Sequence[Message]
    answer: Signature | None
    """The agent's own, or the options of a `choose`."""
    may_use_tools: bool = False
    """False with `agent.tools` means that the tools are still declared, but the model must now answer."""
    lead: Lead = field(default=NO_LEAD, repr=False)


@define(eq=False)
class Use:
    """One call of a Python or MCP tool."""

    id: str
    process: str
    span: Span = field(repr=False)
    tool: Tool
    argument: Data
    lead: Lead = field(default=NO_LEAD, repr=False)
    branch: str = ""
    """How the ids start in the innermost branch around it that has others beside it. Empty outside all such."""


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
