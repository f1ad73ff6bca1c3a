"""Every builtin by name. Those that call functions go on in `std/kernel.lampi`."""

from collections.abc import Callable
from operator import itemgetter

from cek.engine import agents
from cek.engine.operations import Allocate, Ask, Close, Fork, Invoke, Read, Swap, Take, Write
from cek.values.kinds import Cell, Channel, Primitive, Value, expect, known, number, whole
from cek.values.lists import List
from cek.values.primitives import PURE

only = itemgetter(0)


def _pmap(function: Value, items: Value, limit: int | None = None) -> Fork:
    return Fork([(function, item) for item in expect(items, List)], List, limit=limit)


def _timeout(seconds: Value, function: Value) -> Fork:
    return Fork([(function, None)], only, seconds=max(0, min(number(seconds), 10**9)))  # any clock can hold that


_CONTROL: dict[str, tuple[int, Callable[..., Value]]] = {
    "ref": (1, lambda value: Allocate(Cell(value))),
    "read": (1, lambda cell: Read(expect(cell, Cell))),
    "write": (2, lambda cell, value: Write(expect(cell, Cell), value)),
    "update": (2, lambda cell, function: Invoke("change", (expect(cell, Cell), function))),
    "close": (1, lambda channel: Close(expect(channel, Channel))),
    "pmap": (2, _pmap),
    "pmap_limit": (3, lambda limit, function, items: _pmap(function, items, whole(limit, "a limit", 1))),
    "timeout": (2, _timeout),
    "Lam": (1, agents.short_form),
    "choose": (3, agents.choose),
    "converse": (2, agents.converse),
    "offer": (1, agents.offer),
    # The scope check keeps the rest to the kernel.
    "take'": (1, Take),
    "swap'": (3, Swap),
    "ask'": (4, lambda agent, messages, allowed, private: Ask(agent, messages, True, known(allowed), private)),
    "use'": (2, agents.use),
}
BUILTINS = PURE | {name: Primitive(name, function, arity) for name, (arity, function) in _CONTROL.items()}


def feed(primitive: Primitive, argument: Value) -> Value:
    """Give a builtin one more argument. With its last it gives a value, an `Operation` or an `Invoke`."""
    arguments = (*primitive.arguments, argument)
    if len(arguments) < primitive.arity:
        return Primitive(primitive.name, primitive.function, primitive.arity, arguments)
    return primitive.function(*arguments)
