"""Whether a tool might change the world, found by looking at all that its code can reach.

Code can call only the tools that it holds, or that it declares itself. Where that cannot be seen, the answer is yes.
"""

from collections.abc import Iterable

from cek.engine import servers
from cek.engine.scopes import Function
from cek.values.kinds import (
    Agent,
    Cell,
    Channel,
    Closure,
    Composition,
    Primitive,
    Tool,
    Unfolding,
    Unknown,
    Value,
    Variant,
    so_far,
)
from cek.values.lists import List


def may_change_world(start: Value) -> bool:
    todo, seen = [start], set()
    while todo:
        value = so_far(todo.pop())
        if id(value) not in seen:
            seen.add(id(value))
            if _may_by_itself(value):
                return True
            todo += _held(value)
    return False


def _may_by_itself(value: Value) -> bool:
    match value:
        case Tool():
            return value.run is None and (value.needs_a_person or not value.readonly)
        case Agent():
            return any(map(servers.changes_world, value.servers))
        case Closure(code=Function() as code):
            return code.declares_tools
    return isinstance(value, Closure | Channel | Unknown)


def _held(value: Value) -> Iterable[Value]:
    match value:
        case Tool():
            return [value.run]
        case Agent():
            return value.tools
        case Closure():
            held: Iterable[Value] = value.env
            return held
        case Primitive():
            return value.arguments
        case Composition():
            return value.first, value.second
        case Unfolding():
            return [value.function]
        case Cell():
            _, _, drafted = value.draft or (None, None, None)
            return value.value, drafted
        case Variant():
            return [value.held]
        case dict():
            return value.values()
        case tuple() | List():
            return value
    return ()
