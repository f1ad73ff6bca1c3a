"""Every builtin by name. Those that call functions go on in `std/kernel.lampi`."""

from collections.abc import Callable

from cek.engine import agents
from cek.engine.operations import (
    Allocate,
    Apply,
    Assert,
    Close,
    EnterKernel,
    Fork,
    Pick,
    Read,
    Swap,
    Take,
    Write,
    tuple_or_only,
)
from cek.values.failures import Failure, expect, items, number, whole
from cek.values.kinds import Action, Cell, Channel, Primitive, Unknown, Value, so_far
from cek.values.lists import List
from cek.values.primitives import PURE

_LONGEST = 10**9  # seconds, which any clock can hold


def _pmap(function: Value, subjects: Value, limit: int | None = None) -> Fork:
    return Fork([Apply(function, item) for item in items(subjects)], List, limit=limit)


def _one_of(options: Value) -> Pick:
    if not items(options):
        raise Failure("index", "`one_of` was given an empty list")
    return Pick(tuple(items(options)))


def _timeout(seconds: Value, function: Value) -> Fork:
    return Fork([Apply(function, None)], tuple_or_only, seconds=max(0, min(number(seconds), _LONGEST)))


def _assert(test: Value) -> Assert | None:
    test = so_far(test)
    on_its_way = isinstance(test, Unknown) and test.arrives
    return Assert(test) if on_its_way or not expect(test, bool) else None


_CONTROL: dict[str, tuple[int, Callable[..., Value | Action]]] = {
    "ref": (1, lambda value: Allocate(Cell(value))),
    "read": (1, lambda cell: Read(expect(cell, Cell))),
    "write": (2, lambda cell, value: Write(expect(cell, Cell), value)),
    "update": (2, lambda cell, function: EnterKernel("change", (expect(cell, Cell), function))),
    "close": (1, lambda channel: Close(expect(channel, Channel))),
    "one_of": (1, _one_of),
    "pmap": (2, _pmap),
    "pmap_limit": (3, lambda limit, function, subjects: _pmap(function, subjects, whole(limit, "a limit", 1))),
    "timeout": (2, _timeout),
    "assert": (1, _assert),
    "Lam": (1, agents.short_form),
    "choose": (3, agents.choose),
    "converse": (2, agents.converse),
    "converse_until": (3, agents.converse_until),
    "offer": (1, agents.offer),
    # The scope check keeps the rest to the kernel.
    "take'": (1, Take),
    "swap'": (3, Swap),
    "ask'": (4, agents.take_turn),
    "used_up'": (1, agents.used_up),
    "use'": (2, agents.use),
    "apart'": (3, agents.delegate),
}
BUILTINS = {name: Primitive(name, function, arity) for name, (arity, function) in (PURE | _CONTROL).items()}


def feed(primitive: Primitive, argument: Value) -> Value | Action:
    """Give a builtin one more argument. With its last, it acts."""
    arguments = (*primitive.arguments, argument)
    if len(arguments) < primitive.arity:
        return Primitive(primitive.name, primitive.function, primitive.arity, arguments)
    return primitive.function(*arguments)
