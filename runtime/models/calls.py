"""One attempt at a model, and what came of it. Both are plain data, so they can be stored or sent to a worker."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, TypedDict

from attrs import define, field

from cek.requests import Message, ToolUse
from runtime.models.endpoints import Endpoint
from runtime.models.prices import Usage

NOTHING = Usage()
Schema: TypeAlias = Mapping[str, Any]
"""A JSON schema. The user's own model function reads it, so its parts are not narrowed."""


class DeclaredTool(TypedDict):
    """A tool, as a model is told of it."""

    name: str
    description: str
    parameters: Schema


@define
class Call:
    """What a model is asked. A Python function that stands in for a model receives one."""

    id: str
    agent: str
    endpoint: Endpoint
    system: str
    messages: Sequence[Message]
    max_tokens: int
    temperature: float | None = None
    tools: Sequence[DeclaredTool] = ()
    may_use_tools: bool = False
    schema: Schema | None = None
    """The JSON schema of a typed answer."""

    @property
    def text(self) -> str:
        """The text of the last message."""
        return str(self.messages[-1]["text"]) if self.messages else ""

    def to_data(self) -> list[Any]:
        return [
            self.id, self.agent, list(self.endpoint), self.system, [dict(message) for message in self.messages],
            self.max_tokens, self.temperature, list(self.tools), self.may_use_tools, self.schema,
        ]  # fmt: skip

    @staticmethod
    def from_data(data: Sequence[Any]) -> "Call":
        id, agent, endpoint, *rest = data
        return Call(id, agent, Endpoint(*endpoint), *rest)


@define
class Reply:
    """What a model said, or why it did not."""

    text: str = ""
    uses: Sequence[ToolUse] = ()
    """Tool calls, each with an `id`, a `name` and its `arguments` as JSON text."""
    stop: str = "end"
    """`end`, `truncated`, `refused` or `malformed`; or, with the cause in `text`, `busy` (worth another attempt),
    `error` (not worth one) or `withdrawn`."""
    usage: Usage | None = NOTHING
    """None where the provider may have charged, but did not say how much."""
    opaque: str = ""
    wait: float | None = None
    """The seconds that the server asked for before another attempt."""
    seconds: float = field(default=0.0, eq=False)

    def to_data(self) -> list[Any]:
        usage = list(self.usage) if self.usage else None
        return [self.text, list(self.uses), self.stop, usage, self.opaque, self.wait, self.seconds]

    @staticmethod
    def from_data(data: Sequence[Any]) -> "Reply":
        text, uses, stop, usage, *rest = data
        return Reply(text, uses, stop, Usage(*usage) if usage else None, *rest)
