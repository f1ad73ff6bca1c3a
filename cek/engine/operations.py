"""The visible operations: what an engine hands to the scheduler, because one process cannot do it alone.

The first line of an operation's docstring is its rule, which the stepper shows.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

from attrs import define, field

from calculus.source import NOWHERE, Span
from cek.values.failures import Failure
from cek.values.kinds import Action, Agent, Cell, Channel, Tool, Unknown, Value


@define(eq=False, repr=False)
class Apply(Action):
    """Not for the scheduler: a builtin asks the engine to apply a function for it."""

    function: Value
    argument: Value


class Evaluate(NamedTuple):
    """A term with its environment, each in the form that suits the engine."""

    code: Any
    env: Any


Job: TypeAlias = Apply | Evaluate
"""What a new process is to do."""


@define(eq=False, repr=False)
class Operation(Action):
    span: Span = field(default=NOWHERE, init=False, repr=False)
    """The nearest place in the user's own code. The engine fills it in."""


@define(eq=False, repr=False)
class Allocate(Operation):
    """make a fresh cell or channel"""

    thing: Cell | Channel


@define(eq=False, repr=False)
class Read(Operation):
    """⟨read x, κ⟩ → ⟨σ(x), κ⟩"""

    cell: Cell


@define(eq=False, repr=False)
class Write(Operation):
    """⟨write x v, κ⟩ → ⟨(), κ⟩, with σ[x ↦ v]"""

    cell: Cell
    value: Value


@define(eq=False, repr=False)
class Take(Operation):
    """read the cell that is to be updated

    The first half of an `update`: a read that counts as a write.
    """

    cell: Cell


@define(eq=False, repr=False)
class Swap(Operation):
    """write the updated value, or start again if the cell has changed

    The second half: it writes and gives true, unless the cell no longer holds `old`.
    """

    cell: Cell
    value: Value
    old: Value


@define(eq=False, repr=False)
class Send(Operation):
    """give the message to a receiver or the buffer, or else wait"""

    channel: Channel
    value: Value


@define(eq=False, repr=False)
class Receive(Operation):
    """take a message from the buffer or a sender, or else wait

    It gives the index of the channel that the message came over, and the message.
    """

    channels: Sequence[Channel]

    def sends(self, arm: int) -> bool:
        return False


@define(eq=False, repr=False)
class Select(Receive):
    """send or take a message by an arm that can, or else wait

    Some of its arms send. For one of those it gives the index and `()`.
    """

    messages: Mapping[int, Value]

    def sends(self, arm: int) -> bool:
        return arm in self.messages


@define(eq=False, repr=False)
class Accept(Receive):
    """take a message and leave a new listener, or else wait

    The receive of a replicated input. It gives `()` in place of the pair if no message will come.
    """


def in_words(operation: Receive, name: Callable[[Channel], str]) -> str:
    """What it waits for, such as `to send on a or to receive on b or c`."""
    names: dict[str, list[str]] = {}
    for arm, channel in enumerate(operation.channels):
        names.setdefault("send" if operation.sends(arm) else "receive", []).append(name(channel))
    return " or ".join(f"to {verb} on {' or '.join(channels)}" for verb, channels in names.items())


@define(eq=False, repr=False)
class Pick(Operation):
    """⟨one_of [… v …], κ⟩ → ⟨v, κ⟩"""

    items: Sequence[Value]


@define(eq=False, repr=False)
class Close(Operation):
    """close the channel, and fail those who wait on it"""

    channel: Channel


@define(eq=False, repr=False)
class Fork(Operation):
    """start a process for each branch, and wait for all"""

    jobs: Sequence[Job]
    gather: Callable[[list[Value]], Value]
    """Makes the result from the branches' values."""
    spans: Sequence[Span] = ()
    racy: bool = False
    limit: int | None = None
    seconds: float | None = None

    @property
    def width(self) -> int:
        """How many of its branches run at once."""
        return min(len(self.jobs), self.limit) if self.limit else len(self.jobs)

    @property
    def is_group(self) -> bool:
        """A single branch is none. It stands in its parent's place, as the inside of a `timeout` does."""
        return len(self.jobs) > 1


@define(eq=False, repr=False)
class Replicate(Fork):
    """start a listener, and wait for it and for the copy that each message starts

    Its one job takes a message and goes on as the copy for that. It is started again for each message.
    """

    @property
    def is_group(self) -> bool:
        return True


def tuple_or_only(values: list[Value]) -> Value:
    """What a group of branches gives."""
    return tuple(values) if len(values) > 1 else values[0]


@define(eq=False, repr=False, kw_only=True)
class Apart(Fork):
    """start an agent's loop with its tools, or one of the calls that a model wants, as a process of its own

    One branch, which means the same as running its code in place. With overlap its parent need not wait for it. The
    parent must then use no cell or channel that the branch may use, until it has the branch's value.
    """

    name: str
    """Of the agent or the tool."""
    subject: Value
    changes_world: bool


@define(eq=False, repr=False)
class Ask(Operation):
    """send a request to the agent's model"""

    agent: Agent
    subject: Value
    conversation: bool = False
    """The subject is a list of messages, and the result has the fields `answer` and `messages`."""
    may_use_tools: bool = False
    private: bool = False
    """The program sees only the last answer, and not the tool calls on the way to it."""
    fits: ClassVar[bool] = True
    """As for `Use`. A model takes any subject."""


@define(eq=False, repr=False)
class Use(Operation):
    """call the tool"""

    tool: Tool
    argument: Value
    fits: bool = True
    """False until the argument is known to fit the signature. The scheduler finds out, so overlap need not wait."""


@define(eq=False, repr=False)
class Await(Operation):
    """The process takes its last step again once the value has arrived."""

    unknown: Unknown


@define(eq=False, repr=False)
class Assert(Operation):
    """Fails unless the test is true. A process need not wait for a test that has not arrived."""

    test: Value


@define(eq=False, repr=False)
class EnterTry(Operation):
    """Gives the mark for `LeaveTry`."""


@define(eq=False, repr=False)
class LeaveTry(Operation):
    """Gives the value back once no call made since the mark can still fail."""

    mark: int
    value: Value


@define(eq=False, repr=False)
class Note(Operation):
    """Leaves a note on the run, and gives the value back."""

    reached: Span | str
    """The place of a `Y` that has reached its bound, or the words of any other note."""
    value: Value = None


@define(eq=False, repr=False)
class Exit(Operation):
    """the process ends"""

    value: Value = None
    failure: Failure | None = None


@define(eq=False, repr=False)
class EnterKernel(Operation):
    """A builtin goes on in a function of `std/kernel.lampi`. The engine sees to it, and the scheduler never does."""

    name: str
    argument: Value
