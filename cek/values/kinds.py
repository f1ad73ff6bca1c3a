"""What terms evaluate to.

Numbers, texts and booleans are Python's own, `()` is None, a tuple is a tuple and a record is a dict. A text may have
files attached (see `calculus.attachments`). `Value` names every kind, so mypy reports each `assert_never` that a new
kind has not reached.
"""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import Any, ClassVar, Final, TypeAlias, assert_never

from attrs import define, field, frozen

from calculus.attachments import File
from calculus.builtins import MAX_TOOL_CALLS, RETRIES
from calculus.data import Data
from calculus.servers import Server
from calculus.shown import Shown
from calculus.source import NOWHERE, Span
from calculus.syntax import terms as t
from calculus.syntax.signatures import MAP_OF, Constructor, Signature
from cek.values.lists import List
from cek.values.trail import Part, Trail


@define(eq=False, repr=False)
class Closure:
    term: t.Lam
    code: Any
    env: Any
    """The body and the captured values, each in the form that suits the engine which made the closure."""


@define(eq=False)
class Variant:
    constructor: Constructor
    held: "Value" = None
    """None if the constructor holds nothing."""


@define(eq=False, repr=False)
class Action(Shown):
    """What a builtin gives in place of a value, when the engine or the scheduler must do something first."""


@define(eq=False)
class Primitive:
    """A builtin, with the arguments that it has been given so far."""

    name: str
    function: Callable[..., "Value | Action"]
    arity: int
    arguments: tuple["Value", ...] = ()


@define(eq=False)
class Composition:
    """`first >> second`"""

    first: "Value"
    second: "Value"


@define(eq=False)
class Unfolding:
    """`Y_bound function`"""

    bound: int
    function: "Value"
    span: Span
    """Of the `Y`."""


@frozen(eq=False)
class Tool:
    """The value of a `tool`. Exactly one of `python`, `server`, `run` and `human` is set. The machine calls `run`."""

    name: str
    argument: Signature
    result: Signature
    span: Span = field(repr=False)
    description: str = ""
    python: str | None = None
    server: Server | None = None
    schema: Mapping[str, Data] | None = field(default=None, repr=False)
    """Of its arguments, if that comes from its server."""
    lists: bool = False
    """Whether it only gives the tools that its server has."""
    exits: bool = False
    """Whether a model's call of it ends the model's turn, as in a handover."""
    run: "Value" = field(default=None, repr=False)
    readonly: bool = False
    idempotent: bool = False
    approval: bool = False
    human: bool = False
    checked: bool = True
    """Whether it is held to its signature, as it is in all but a recorded run of 0.1.0."""

    @property
    def needs_a_person(self) -> bool:
        return self.approval or self.human


@frozen(eq=False)
class Agent:
    """The value of an `agent`. With no `answer` it gives free text."""

    name: str
    answer: Signature | None
    span: Span = field(repr=False)
    system: "Value" = ""
    """A text, which may be an answer that has not arrived. A request holds the text itself."""
    description: str = ""
    model: str | None = None
    base_url: str | None = None
    price: Mapping[str, float] | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    effort: str | None = None
    extra: Mapping[str, Data] | None = None
    retries: int = RETRIES
    validator: str | None = None
    """It is for the world to apply."""
    tools: Sequence[Tool] = ()
    servers: Sequence[Server] = ()
    """Those whose tools are not yet among its own."""
    max_tool_calls: int = MAX_TOOL_CALLS


class Cell(Part):
    """All but its name, place and value is the scheduler's bookkeeping."""

    __slots__ = ("draft", "name", "readers", "span", "value", "writer")

    def __init__(self, value: "Value", name: str | None = None) -> None:
        self.name = name
        self.span = NOWHERE
        self.value = value
        self.draft: Any = None
        """The latest write that still waits for an earlier call."""
        self.writer: Any = None
        self.readers: tuple[Any, ...] = ()
        self.stamp = 0

    def save(self) -> Any:
        return self.value, self.draft, self.writer, self.readers

    def restore(self, saved: Any) -> None:
        self.value, self.draft, self.writer, self.readers = saved


class Channel(Part):
    __slots__ = ("buffer", "capacity", "closed", "name", "receivers", "senders", "span")

    def __init__(self, name: str, capacity: int) -> None:
        self.name = name
        self.span = NOWHERE
        self.capacity = capacity
        self.buffer: deque[Value] = deque()
        self.senders: deque[Any] = deque()
        """The processes that wait to send, longest first."""
        self.receivers: deque[Any] = deque()
        self.closed = False
        self.stamp = 0

    def save(self) -> Any:
        return tuple(self.buffer), tuple(self.senders), tuple(self.receivers), self.closed

    def restore(self, saved: Any) -> None:
        buffer, senders, receivers, self.closed = saved
        self.buffer, self.senders, self.receivers = deque(buffer), deque(senders), deque(receivers)


class Pending(Enum):
    PENDING = "pending"


PENDING: Final = Pending.PENDING
_OFFSPRING = 20_000
"""So much may be computed from one answer before it arrives. A loop that goes on longer waits for it."""


class Unknown(Part):
    """A value that has not arrived: an answer, or something computed from one. It may stand wherever a value may."""

    __slots__ = ("offspring", "origin", "trail", "value", "waiters")
    arrives: ClassVar[bool] = True
    """The explorer's unknowns never do, unless a process waits for them."""

    def __init__(self, trail: Trail, origin: "Unknown | None" = None) -> None:
        self.trail = trail
        self.origin = origin
        """The answer that it is computed from, which counts its `offspring`."""
        self.offspring = 0
        self.value: Value | Pending = PENDING
        self.waiters: list[Waiter] = []
        self.stamp = 0

    def save(self) -> Any:
        return self.value, self.waiters[:], self.offspring

    def restore(self, saved: Any) -> None:
        self.value, self.waiters, self.offspring = saved

    def surely_fits(self, signature: Signature) -> bool:
        """Whether that is known without the value."""
        return False

    def notify(self, waiter: "Waiter") -> None:
        self.trail.keep(self)
        self.waiters.append(waiter)

    def derive(self, function: Callable[..., "Value"], arguments: tuple[Any, ...]) -> "Value":
        """The result of a call that had to wait for this value."""
        origin = self.origin or self
        if origin.offspring >= _OFFSPRING:
            raise Wait(self)
        self.trail.keep(origin)
        origin.offspring += 1
        result = Unknown(self.trail, origin)
        self.notify(Derivation(result, function, arguments, self.trail.ahead_of))
        return result


@define(eq=False)
class Derivation:
    """`result` is `function(*arguments)`, once that can be computed."""

    result: Unknown
    function: Callable[..., "Value"]
    arguments: tuple[Any, ...]
    ahead_of: tuple[Any, ...]
    """The effects that it comes after in the program."""


Waiter: TypeAlias = Derivation | Callable[[], None]


class Wait(Exception):
    """A step needs a value that has not arrived. It changed nothing, and is tried again later."""

    def __init__(self, unknown: Unknown) -> None:
        self.unknown = unknown


Scalar: TypeAlias = str | int | float | bool | File | None
Function: TypeAlias = Closure | Primitive | Composition | Unfolding | Agent | Tool
Atom: TypeAlias = Scalar | Function | Cell | Channel
"""The values that have no parts, as far as a program can tell."""
Compound: TypeAlias = tuple["Value", ...] | List["Value"] | dict[str, "Value"] | Variant
Known: TypeAlias = Atom | Compound
Value: TypeAlias = Known | Unknown


def known(value: Value) -> Known:
    """The value itself, or what an unknown has turned out to be. Its parts may still be unknown."""
    while isinstance(value, Unknown):
        if value.value is PENDING:
            raise Wait(value)
        value = value.value
    return value


def so_far(value: Value) -> Value:
    """As `known`, but an unknown that has not arrived stands for itself."""
    while isinstance(value, Unknown) and value.value is not PENDING:
        value = value.value
    return value


def lazily(function: Callable[..., Value], *arguments: object) -> Value:
    """Call a function now if it can be, or else once the values that it needs arrive.

    The program goes on meanwhile, so in a well-typed program the call must not be able to fail.
    """
    try:
        return function(*arguments)
    except Wait as wait:
        return wait.unknown.derive(function, arguments)


def kind_of(value: Value) -> str:
    """For an error message."""
    match value:
        case str():
            return "a text"
        case bool():
            return "a Bool"
        case int() | float():
            return "a number"
        case None:
            return "()"
        case File():
            return "a file"
        case tuple():
            return "a tuple"
        case List():
            return "a list"
        case dict():
            return "a record"
        case Variant():
            return "a map" if value.constructor is MAP_OF else "a variant"
        case Cell():
            return "a cell"
        case Channel():
            return "a channel"
        case Closure() | Primitive() | Composition() | Unfolding() | Agent() | Tool():
            return "a function"
        case Unknown():
            return "an answer"
    assert_never(value)
