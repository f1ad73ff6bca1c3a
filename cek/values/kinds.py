"""What terms evaluate to, and the two ways in which evaluating can break off.

Numbers, texts and booleans are Python's own, `()` is None, a tuple is a tuple and a record is a dict.
Lists are in `lists`, agents and tools in `requests`, and the rest are here.
"""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias, TypeVar

from attrs import define

from calculus.source import NOWHERE, Span
from calculus.syntax import terms as t
from cek.values.lists import List
from cek.values.trail import Part, Trail

Value: TypeAlias = Any
T = TypeVar("T")


@define(eq=False, repr=False)
class Closure:
    term: t.Lam
    code: Any
    """What the engine that made it needs to run the body."""
    env: Any


@define(eq=False)
class Primitive:
    """A builtin, with the arguments that it has been given so far."""

    name: str
    function: Callable[..., Value]
    arity: int
    arguments: tuple[Value, ...] = ()


@define(eq=False)
class Composition:
    first: Value
    second: Value


@define(eq=False)
class Unfolding:
    """`Y_bound function`"""

    bound: int
    function: Value


class Cell(Part):
    __slots__ = ("draft", "name", "readers", "span", "value", "writer")

    def __init__(self, value: Value, name: str | None = None) -> None:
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


PENDING: Any = object()
_OFFSPRING = 20_000
"""So much may be computed from one answer before it arrives. A loop that goes on longer waits for it."""


class Unknown(Part):
    """A value that has not arrived: an answer, or something computed from one. It may stand wherever a value may."""

    __slots__ = ("offspring", "origin", "trail", "value", "waiters")

    def __init__(self, trail: Trail, origin: "Unknown | None" = None) -> None:
        self.trail = trail
        self.origin = origin
        """The answer that it is computed from, which counts its `offspring`."""
        self.offspring = 0
        self.value: Value = PENDING
        self.waiters: list[Any] = []
        self.stamp = 0

    def save(self) -> Any:
        return self.value, self.waiters[:], self.offspring

    def restore(self, saved: Any) -> None:
        self.value, self.waiters, self.offspring = saved

    def notify(self, waiter: object) -> None:
        self.trail.keep(self)
        self.waiters.append(waiter)

    def derive(self, function: Callable[..., Value], arguments: tuple[Value, ...]) -> Value:
        """The result of a call that had to wait for this value."""
        origin = self.origin or self
        if origin.offspring >= _OFFSPRING:
            raise Wait(self)
        self.trail.keep(origin)
        origin.offspring += 1
        result = Unknown(self.trail, origin)
        self.notify(Derivation(result, function, arguments))
        return result


@define(eq=False)
class Derivation:
    result: Unknown
    function: Callable[..., Value]
    arguments: tuple[Value, ...]


class Wait(Exception):
    """A step needs a value that has not arrived. It changed nothing, and is tried again later."""

    def __init__(self, unknown: Unknown) -> None:
        self.unknown = unknown


@define(eq=False, slots=False)
class Failure(Exception):
    kind: str
    message: Value
    span: Span = NOWHERE
    hint: str = ""
    fatal: bool = False
    """No `try` catches it, and it ends the whole run."""
    request: str | None = None
    branch: tuple[str, Span] | None = None
    """The name and place of the innermost branch that it ended."""

    def at(self, span: Span) -> "Failure":
        """Itself, placed at `span` unless it already has a place in the user's code."""
        if self.span.source.library:
            self.span = span
        return self

    def record(self) -> Value:
        return {"kind": self.kind, "message": self.message}


def known(value: Value) -> Value:
    while isinstance(value, Unknown):
        if value.value is PENDING:
            raise Wait(value)
        value = value.value
    return value


def lazily(function: Callable[..., Value], *arguments: Value) -> Value:
    """Call a function now if it can be, or else once the values that it needs arrive.

    The program goes on meanwhile, so in a well-typed program the call must not be able to fail.
    """
    try:
        return function(*arguments)
    except Wait as wait:
        return wait.unknown.derive(function, arguments)


class Shortcut(partial[Value]):
    """A function with a `quick` form, which does the same unless it raises `Wait`."""

    quick: Callable[..., Value]


def shortcut(general: Callable[..., Value], quick: Callable[..., Value]) -> Shortcut:
    function = Shortcut(general)
    function.quick = quick
    return function


def total(function: Callable[..., Value], *first: Value) -> Shortcut:
    """The function, called `lazily`."""
    return shortcut(partial(lazily, function, *first), partial(function, *first) if first else function)


def quickly(function: Callable[..., Value]) -> Callable[..., Value]:
    return function.quick if type(function) is Shortcut else function


_KINDS = {
    str: "a text", int: "a number", float: "a number", bool: "a Bool", type(None): "()", tuple: "a tuple",
    dict: "a record", List: "a list", Cell: "a cell", Channel: "a channel",
}  # fmt: skip


def kind_of(value: Value) -> str:
    return _KINDS.get(type(value), "a function")


def stuck(message: str) -> Failure:
    """No rule applies. Only an unchecked program can get here."""
    return Failure("type", message, hint="`lampi check` finds this before a run", fatal=True)


def too_large(what: str, limit: int, unit: str) -> Failure:
    return Failure("limit", f"this {what} would have more than {limit:,} {unit}", fatal=True)


def expect(value: Value, kind: type[T]) -> T:
    if type(value) is not kind:
        value = known(value)
        if type(value) is not kind:
            raise stuck(f"expected {_KINDS[kind]}, but found {kind_of(value)}")
    return value


def number(value: Value) -> int | float:
    value = known(value)
    return value if type(value) is float else expect(value, int)


def whole(value: Value, what: str, least: int | None = None) -> int:
    if type(value) is int and (least is None or value >= least):
        return value
    found = number(value)
    if found != int(found):
        raise Failure("arithmetic", f"{what} must be a whole number, but is {found}")
    if least is not None and found < least:
        raise Failure("arithmetic", f"{what} must be at least {least}")
    return int(found)
