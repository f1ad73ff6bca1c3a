"""The visible operations: what an engine hands to the scheduler, because one process cannot do it alone."""

from collections.abc import Sequence
from typing import Any

from attrs import define, field

from calculus.source import NOWHERE, Span
from cek.requests import Agent, Tool
from cek.values.kinds import Cell, Channel, Failure, Unknown, Value


@define(eq=False)
class Operation:
    span: Span = field(default=NOWHERE, init=False, repr=False)
    """The nearest place in the user's own code. The engine fills it in."""


@define(eq=False)
class Allocate(Operation):
    thing: Cell | Channel


@define(eq=False)
class Read(Operation):
    cell: Cell


@define(eq=False)
class Write(Operation):
    cell: Cell
    value: Value


@define(eq=False)
class Take(Operation):
    """The first half of an `update`: a read that counts as a write."""

    cell: Cell


@define(eq=False)
class Swap(Operation):
    """The second half: it writes and gives true, unless the cell no longer holds `old`."""

    cell: Cell
    value: Value
    old: Value


@define(eq=False)
class Send(Operation):
    channel: Channel
    value: Value


@define(eq=False)
class Receive(Operation):
    """From one of the channels. It gives that channel's index and the message."""

    channels: Sequence[Channel]


@define(eq=False)
class Close(Operation):
    channel: Channel


@define(eq=False)
class Fork(Operation):
    """Starts a process for each job, which is a function with its argument or an engine's code with its environment."""

    jobs: Sequence[tuple[Any, Any]]
    gather: Any
    """Makes the result from the Python list of the branches' values."""
    spans: Sequence[Span] = ()
    racy: bool = False
    limit: int | None = None
    seconds: float | None = None


@define(eq=False)
class Consult(Fork):
    """One branch, which only calls models and outside tools. With overlap its parent need not wait for it."""

    changes_world: bool = False


@define(eq=False)
class Ask(Operation):
    agent: Agent
    subject: Value
    conversation: bool = False
    """The subject is a list of messages, and the result has the fields `answer` and `messages`."""
    may_use_tools: bool = False
    private: bool = False
    """The program sees only the last answer, and not the tool calls on the way to it."""


@define(eq=False)
class Use(Operation):
    tool: Tool
    argument: Value


@define(eq=False)
class Await(Operation):
    """The process takes its last step again once the value has arrived."""

    unknown: Unknown


@define(eq=False)
class EnterTry(Operation):
    """Gives the mark for `LeaveTry`."""


@define(eq=False)
class LeaveTry(Operation):
    """Gives the value back once no call made since the mark can still fail."""

    mark: int
    value: Value


@define(eq=False)
class Exit(Operation):
    value: Value = None
    failure: Failure | None = None


@define(eq=False)
class Invoke:
    """Not for the scheduler: a builtin asks the engine to apply a function for it. A text names one of the kernel."""

    function: Value
    argument: Value
