"""Types as people write them: in annotations, aliases, and the signatures of agents and tools."""

from typing import TypeAlias

from attrs import define, field, frozen

from calculus.source import NOWHERE, Span


@frozen
class Node:
    """Any piece of syntax. Its place plays no part in equality."""

    span: Span = field(default=NOWHERE, kw_only=True, eq=False, repr=False)


@frozen
class Named(Node):
    """One of `BASE_TYPES`, or a declared name. Loading a program replaces the declared ones by what they stand for."""

    name: str
    arguments: tuple["Signature", ...] = ()


@frozen
class Variable(Node):
    name: str


@frozen
class OneOf(Node):
    """`"a" | "b"`"""

    options: tuple[str, ...]


@frozen
class TupleOf(Node):
    """With no items, `()`."""

    items: tuple["Signature", ...]


@frozen
class ListOf(Node):
    item: "Signature"


@frozen
class RecordOf(Node):
    fields: tuple[tuple[str, "Signature"], ...]
    open: bool = False
    """`{name: Text, ..}`: there may be more fields."""


@frozen
class ChanOf(Node):
    item: "Signature"


@frozen
class CellOf(Node):
    item: "Signature"


@frozen
class Effect(Node):
    """`llm`, or one of `tool`, `read`, `write`, `send` and `recv` with the name that it acts on."""

    action: str
    subject: str | None = None


@frozen
class Arrow(Node):
    argument: "Signature"
    result: "Signature"
    effects: tuple[Effect, ...] | None = None
    """None where they are left to inference."""


@define(eq=False, repr=False)
class Datatype:
    """A declared type that cannot be written out in place, since it has constructors or holds itself.

    It equals only itself. It is no `Node`, so a walk over syntax stops here, and never goes round in a circle.
    """

    name: str
    params: tuple[str, ...] = ()
    span: Span = NOWHERE
    constructors: tuple["Constructor", ...] = ()

    def __repr__(self) -> str:
        return self.name


@frozen(eq=False)
class Constructor:
    name: str
    holds: "Signature | None"
    """In terms of its type's parameters."""
    datatype: Datatype
    index: int
    """Values are ordered as their constructors are declared."""


@frozen
class Instance(Node):
    """A `Datatype`, with a type for each of its parameters."""

    datatype: Datatype
    arguments: tuple["Signature", ...] = ()


Signature: TypeAlias = Named | Variable | OneOf | TupleOf | ListOf | RecordOf | ChanOf | CellOf | Arrow | Instance

EFFECTS = ("llm", "tool", "read", "write", "send", "recv")
"""The actions of an `Effect`, in the order that a report lists them."""

BASE_TYPES = ("Text", "Number", "Int", "Bool", "Offer")
"""An `Offer` is a tool with its type forgotten, so that different tools fit in one list."""
TEXT, NUMBER, INT, BOOL = Named("Text"), Named("Number"), Named("Int"), Named("Bool")

TOOL_USE = RecordOf((("id", TEXT), ("name", TEXT), ("arguments", TEXT)))
MESSAGE = RecordOf(
    (
        ("role", TEXT),  # "user", "assistant" or "tool"
        ("text", TEXT),
        ("uses", ListOf(TOOL_USE)),  # the tool calls that an assistant asks for, with JSON arguments
        ("answers", TEXT),  # the id of the use that a tool's message answers
        ("failed", BOOL),  # whether that use failed
        ("opaque", TEXT),  # the provider's own blocks, to be sent back unchanged
    )
)
