"""Plain data, which is all that passes between a program and the world, and the term that spells it."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from attrs import field, frozen

from calculus.attachments import File
from calculus.diagnostics import error
from calculus.source import NOWHERE, Span
from calculus.syntax import terms as t
from calculus.syntax.signatures import Constructor

Data: TypeAlias = bool | int | float | str | File | Sequence["Data"] | Mapping[str, "Data"] | None
"""What JSON can hold, and files. None is `()`. On its way into a program, a Python tuple is a tuple, and no list."""


@frozen(order=True)
class Tagged:
    """A variant among plain data, for what JSON alone could not tell from a text or a record."""

    index: int
    held: Any
    constructor: Constructor = field(order=False)


def as_json(data: Any) -> Any:
    """With each `Tagged` as JSON spells it."""
    match data:
        case Tagged(_, held, constructor):
            if constructor.bare:
                return as_json(held)
            return {constructor.name: as_json(held)} if constructor.holds else constructor.name
        case list() | tuple():
            return [as_json(item) for item in data]
        case dict():
            return {label: as_json(item) for label, item in data.items()}
    return data


def literal(data: object, span: Span = NOWHERE) -> t.Term:
    """The term for some data. Any terms inside it are left as they are."""
    if isinstance(data, t.Term):
        return data
    if isinstance(data, Tagged):
        return t.Construct(data.constructor, literal(data.held, span) if data.constructor.holds else None, span=span)
    if isinstance(data, dict):
        fields = [(label, literal(item, span)) for label, item in data.items()]
        return t.Record(tuple(fields), span=span)
    if isinstance(data, list):
        return t.List(tuple([literal(item, span) for item in data]), span=span)
    if isinstance(data, tuple):
        items = [literal(item, span) for item in data]
        return t.Tuple(tuple(items), span=span) if items else t.Lit(None, span=span)
    if isinstance(data, t.Constant):
        return t.Lit(data, span=span)
    raise error("config", f"expected a text, a number or a bool, but found {data!r:.60}", span)
