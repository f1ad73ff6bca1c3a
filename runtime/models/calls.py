"""One attempt at a model, and what came of it. Both are plain data, so they can be stored or sent to a worker."""

from collections.abc import Mapping, Sequence

from attrs import define, field

from cek.engine.agents import says
from cek.requests import Data, Message
from runtime.models.endpoints import Endpoint
from runtime.models.prices import Usage

NOTHING = Usage()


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
    tools: Sequence[Mapping[str, Data]] = ()
    """Each has a `name`, a `description` and the JSON schema of its `parameters`."""
    may_use_tools: bool = False
    schema: Mapping[str, Data] | None = None
    """The JSON schema of a typed answer."""

    @property
    def text(self) -> str:
        """The text of the last message."""
        return str(self.messages[-1]["text"]) if self.messages else ""

    def to_data(self) -> list[Data]:
        return [
            self.id, self.agent, list(self.endpoint), self.system, [dict(message) for message in self.messages],
            self.max_tokens, self.temperature, list(self.tools), self.may_use_tools, self.schema,
        ]  # fmt: skip

    @staticmethod
    def from_data(data: Sequence[Data]) -> "Call":
        return Call(data[0], data[1], Endpoint(*data[2]), *data[3:])


@define
class Reply:
    """What a model said, or why it did not."""

    text: str = ""
    uses: Sequence[Mapping[str, str]] = ()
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

    def to_data(self) -> list[Data]:
        usage = self.usage and list(self.usage)
        return [self.text, list(self.uses), self.stop, usage, self.opaque, self.wait, self.seconds]

    @staticmethod
    def from_data(data: Sequence[Data]) -> "Reply":
        return Reply(data[0], data[1], data[2], data[3] and Usage(*data[3]), *data[4:])


def message(role: str, text: str, uses: Sequence[Mapping[str, str]] = (), opaque: str = "") -> Message:
    return says(role, text) | {"uses": list(uses), "opaque": opaque}
