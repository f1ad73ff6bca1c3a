"""The facts that a run writes down as it goes. `codec.py` has the form in which they are stored.

Requests are not recorded, because the machine makes them again when it is given the same completions. A record names
a request by its id, which is the request's place in the tree of processes.
"""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Literal, NamedTuple, TypeAlias
from zlib import crc32

from attrs import define

from calculus.data import Data
from calculus.diagnostics import ErrorJson
from calculus.shown import Shown
from cek.requests import Ask, Completion, Cost, Fault, Request, Use
from runtime.ending import Status
from runtime.models.cache_marks import Marks

_WHOLE_TEXT, _WHOLE_LIST = 256, 8  # characters and items; `mark` reads only the two ends of anything longer


@define(repr=False)
class Sent(Shown):
    """An attempt at a model is about to leave."""

    id: str
    reserved: Decimal
    """The most that it can cost, in dollars."""


@define(repr=False)
class Paid(Shown):
    """What an attempt did cost."""

    id: str
    cost: Cost


@define(repr=False)
class Timed(Shown):
    """When a call was under way, from its first attempt to its end. Only the trace reads this."""

    id: str
    start: float
    """In seconds since the run began, or was last resumed."""
    seconds: float


@define(repr=False)
class Repair(Shown):
    """A model's reply was no answer, so the model is told why and asked again."""

    id: str
    reply: str
    why: str


@define(repr=False)
class Thought(Shown):
    """What a model showed of its thinking."""

    id: str
    text: str


@define(repr=False)
class Fitted(Shown):
    """How a request was changed to suit the budget or the provider, so that the trace can show it as it was sent."""

    id: str
    repairs: int
    """How many came before it."""
    max_tokens: int
    without: Sequence[str]
    """Each `Feature` that it left out."""
    room: int | None
    """The bytes that its tools' results were shortened to fit."""
    marks: Marks | None = None
    """Where it asked to be cached."""


@define(repr=False)
class CutOff(Shown):
    """A reply needed more tokens than the budget had left it."""

    id: str
    max_tokens: int


@define(repr=False)
class Noted(Shown):
    """Something that the user should know of the run, although it is no failure."""

    text: str
    about: str = ""
    """The agent or tool whose call it concerns. A fork that reuses its results gets the note too."""


@define(repr=False)
class Asked(Shown):
    """The run stopped for a person's decision on a tool call."""

    id: str
    made_by: str = ""
    """The run that the person was told had made the same change."""


@define(repr=False)
class Assume(Shown):
    """The decision not to run a tool, and to take this as its result."""

    result: Data


Decision: TypeAlias = bool | Assume
"""True runs the tool, and False declines the call."""


@define(repr=False)
class Decided(Shown):
    id: str
    decision: Decision


@define(repr=False)
class Begun(Shown):
    """A tool call that is not safe to repeat is about to start."""

    id: str


@define(repr=False)
class NotBegun(Shown):
    """It was withdrawn before it could start."""

    id: str


@define(repr=False)
class Completed(Shown):
    """How a request went. The stored form leaves out the cost, which the `Paid` records hold."""

    id: str
    mark: int | None
    """The request's `mark`, or None if that can no longer be checked."""
    completion: Completion

    def answers(self, request: Request) -> bool:
        return self.mark is None or self.mark == mark(request)


@define
class Done(Completed):
    """The machine was given this completion."""

    steps: int | None = None
    """The machine's count of steps at the time, if it was still computing."""


@define
class Spare(Completed):
    """This completion arrived when the machine no longer wanted it. A resume may want it again."""


@define
class Unchecked(Completed):
    """A model's answer as it wrote it, which is about to go to the agent's validator."""


@define
class Arrived(Completed):
    """A model's answer that came while the run was held up, as by a function that blocks. Its `Paid` is yet to come."""

    cost: Cost


@define(repr=False)
class Rewind(Shown):
    """A resume went back to before a failure, to try it again."""

    count: int
    """So many `Done` records still stand. The later ones become spares."""
    again: Sequence[str]
    """The ids of the failed calls, whose completions are dropped."""


@define(repr=False)
class Displaced(Shown):
    """After a rewind, this spare is for whichever request makes the same call, since that may have another id."""

    id: str
    call: str
    """The fingerprint of its request."""
    tool: str = ""
    """If it is a change to the world that the resume went back past, and which another might now replace."""


@define(repr=False)
class Reused(Shown):
    """The oldest displaced result of this call has been given out."""

    call: str


@define(repr=False)
class Resumed(Shown):
    changes: Mapping[str, Data]
    """The options that the resume changed, as `Options.to_data` has them."""


@define(repr=False)
class Version(Shown):
    """The results of a tool that follow come from this version of its function."""

    tool: str
    version: str


class Origin(NamedTuple):
    """Where a call was really made."""

    run: str
    request: str


class Change(NamedTuple):
    """A call that changes the world.

    Two are the same if their arguments are, and any one of the rest. So renaming a tool hides nothing.
    """

    argument: str
    """A digest."""
    name: str
    function: str | None
    """The tool's `python` setting."""
    version: str | None
    """That of its Python function."""


@define(repr=False)
class Inherited(Shown):
    """A result that a fork has from an earlier run."""

    origin: Origin
    call: str
    """The fingerprint of its request."""
    completion: Completion
    of_a_tool: bool
    version: str | None
    """Of the tool's function, if that was recorded."""
    notes: Sequence[str]


@define(repr=False)
class Matched(Shown):
    """This request stands for a call that another run of the family made."""

    id: str
    origin: Origin


@define(repr=False)
class Diverged(Shown):
    """A fork has changed the world itself, so the results of tools that it inherited may no longer hold."""


@define(repr=False)
class End(Shown):
    """The run ended or stopped. A resume adds more records after this one."""

    status: Status | Literal["running"]
    """`running` closes the copy of a run that is still going on, on Temporal."""
    error: ErrorJson | None
    cost: Cost
    steps: int

    @property
    def error_kind(self) -> str | None:
        return self.error["kind"] if self.error else None


Record: TypeAlias = (
    Sent | Paid | Repair | Thought | Fitted | CutOff | Noted | Asked | Decided | Begun | NotBegun | Done | Spare
    | Unchecked | Arrived | Rewind | Displaced | Reused | Resumed | Version | Inherited | Matched | Diverged
    | Timed | End
)  # fmt: skip


def is_worth_retrying(completion: Completion) -> bool:
    """Whether a resume tries the call again, where this failure ended the run."""
    return isinstance(completion, Fault) and completion.kind in ("provider", "tool")


def is_worth_keeping(completion: Completion) -> bool:
    """As a spare. A provider's failure says nothing about the next attempt, but a tool that failed may have acted."""
    return not (isinstance(completion, Fault) and completion.kind == "provider")


def mark(request: Request) -> int:
    """A checksum that shows when a replay makes another request than the recorded one. It is part of the format.

    It only samples long values, so that its time does not grow with a conversation. That is enough to notice a change
    in lampi, but not to prove two requests equal, which is the job of `runtime.policy.fingerprint`.
    """
    if isinstance(request, Ask):
        agent, messages = request.agent, request.messages
        last = _sample(messages[-1]["text"]) if messages else ""
        return crc32(ascii((agent.name, _sample(request.system), len(messages), last)).encode())
    if isinstance(request, Use):
        return crc32(ascii((request.tool.name, _sample(request.argument))).encode())
    return 0


def _sample(data: Data, depth: int = 3) -> object:
    if isinstance(data, str):
        half = _WHOLE_TEXT // 2
        return data if len(data) <= _WHOLE_TEXT else (len(data), data[:half], data[-half:])
    if isinstance(data, dict):
        data = [data[name] for name in sorted(data)]
    if isinstance(data, list | tuple):
        half = _WHOLE_LIST // 2
        ends = data if len(data) <= _WHOLE_LIST else (*data[:half], *data[-half:])
        return len(data), [_sample(item, depth - 1) for item in ends if depth]
    return hash(data) if isinstance(data, int) else data
