"""Types as people write them: in annotations, aliases, and the signatures of agents and tools."""

from typing import TypeAlias

from attrs import define, field, frozen

from calculus.shown import Shown
from calculus.source import NOWHERE, Span


@frozen(repr=False)
class Node(Shown):
    """Any piece of syntax. Its place plays no part in equality."""

    span: Span = field(default=NOWHERE, kw_only=True, eq=False, repr=False)


@frozen(repr=False)
class Named(Node):
    """One of `BASE_TYPES`, or a declared name. Loading a program replaces the declared ones by what they stand for."""

    name: str
    arguments: tuple["Signature", ...] = ()


@frozen(repr=False)
class Variable(Node):
    name: str


@frozen(repr=False)
class OneOf(Node):
    """`"a" | "b"`"""

    options: tuple[str, ...]


@frozen(repr=False)
class TupleOf(Node):
    """With no items, `()`."""

    items: tuple["Signature", ...]


@frozen(repr=False)
class ListOf(Node):
    item: "Signature"


@frozen(repr=False)
class RecordOf(Node):
    fields: tuple[tuple[str, "Signature"], ...]
    open: bool = False
    """`{name: Text, ..}`: there may be more fields."""


@frozen(repr=False)
class ChanOf(Node):
    item: "Signature"


@frozen(repr=False)
class CellOf(Node):
    item: "Signature"


@frozen(repr=False)
class Effect(Node):
    """`llm`, or one of `tool`, `read`, `write`, `send` and `recv` with the name that it acts on."""

    action: str
    subject: str | None = None


@frozen(repr=False)
class Arrow(Node):
    argument: "Signature"
    result: "Signature"
    effects: tuple[Effect, ...] | None = None
    """None where they are left to inference."""


@frozen(repr=False)
class Ranged(Node):
    """`Int 0..10`, or `[T] 1..5` for a length. The ends are included, and either may be open."""

    item: "Signature"
    low: float | None
    high: float | None

    def allows(self, measure: float) -> bool:
        return (self.low is None or self.low <= measure) and (self.high is None or measure <= self.high)


@frozen(repr=False)
class Described(Node):
    """`T @"words for the model"`"""

    item: "Signature"
    text: str


@frozen(repr=False)
class AnyOf(Node):
    """`A or B`: a `Json` that fits one of some types, with no constructor to say which."""

    options: tuple["Signature", ...]


@define(eq=False, repr=False)
class Datatype:
    """A declared type that cannot be written out in place, since it has constructors or holds itself.

    It equals only itself. It is no `Node`, so a walk over syntax stops here, and never goes round in a circle.
    """

    name: str
    params: tuple[str, ...] = ()
    span: Span = NOWHERE
    constructors: tuple["Constructor", ...] = ()
    body: "Signature | None" = None
    """For an alias that holds itself, or is named before it is declared. It is the same type as its body."""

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
    description: str = ""
    bare: bool = False
    """Its name leaves no trace in JSON, which is what it holds, or else `null`."""


@frozen(repr=False)
class Instance(Node):
    """A `Datatype`, with a type for each of its parameters."""

    datatype: Datatype
    arguments: tuple["Signature", ...] = ()


Signature: TypeAlias = (
    Named | Variable | OneOf | TupleOf | ListOf | RecordOf | ChanOf | CellOf | Arrow | Instance
    | Ranged | Described | AnyOf
)  # fmt: skip

EFFECTS = ("llm", "tool", "read", "write", "send", "recv")
"""The actions of an `Effect`, in the order that a report lists them."""

BASE_TYPES = ("Text", "Number", "Int", "Bool", "File", "Offer")
"""An `Offer` is a tool with its type forgotten, so that different tools fit in one list."""
TEXT, NUMBER, INT, BOOL = Named("Text"), Named("Number"), Named("Int"), Named("Bool")
FILE = Named("File")

OPTIONAL, MAP, JSON = Datatype("Optional", ("a",)), Datatype("Map", ("a",)), Datatype("Json")
ANY_JSON = Instance(JSON)


def _bare(datatype: Datatype, **holds: Signature | None) -> tuple[Constructor, ...]:
    return tuple(Constructor(name, holds[name], datatype, index, bare=True) for index, name in enumerate(holds))


NONE, SOME = OPTIONAL.constructors = _bare(OPTIONAL, **{"None": None}, Some=Variable("a"))
JSON.constructors = _bare(
    JSON,
    JsonNull=None,
    JsonBool=BOOL,
    JsonNumber=NUMBER,
    JsonText=TEXT,
    JsonList=ListOf(ANY_JSON),
    JsonMap=Instance(MAP, (ANY_JSON,)),
)
[MAP_OF] = _bare(MAP, to_map=Variable("record"))
"""A map is kept as a record inside this constructor, which no program can name. So no type looks at its keys."""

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
