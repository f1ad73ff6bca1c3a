"""Patterns, terms and declarations. They are plain data; the functions over them live elsewhere."""

from typing import TypeAlias

from attrs import field, frozen

from calculus.attachments import File
from calculus.syntax.signatures import Constructor, Node, Signature

Constant: TypeAlias = bool | int | float | str | File | None


@frozen(repr=False)
class Lit(Node):
    """A constant, as a term or as a pattern. None is `()`."""

    value: Constant = field(eq=lambda value: (type(value), value))


@frozen(repr=False)
class Name(Node):
    """The pattern that binds. `_` binds a name that no term can mention."""

    name: str


@frozen(repr=False)
class TuplePattern(Node):
    items: tuple["Pattern", ...]


@frozen(repr=False)
class ListPattern(Node):
    items: tuple["Pattern", ...]
    rest: Name | None = None


@frozen(repr=False)
class ConstructorPattern(Node):
    """`Node p`. The parser knows only the name, and takes one that stands alone for a `Name`. Loading settles both."""

    name: str
    held: "Pattern | None" = None
    constructor: Constructor | None = None


@frozen(repr=False)
class RecordPattern(Node):
    """`{a, b: p}`, which ignores any other fields."""

    fields: tuple[tuple[str, "Pattern"], ...]


@frozen(repr=False)
class TypedPattern(Node):
    pattern: "Pattern"
    signature: Signature


Pattern: TypeAlias = Name | Lit | TuplePattern | ListPattern | ConstructorPattern | RecordPattern | TypedPattern


@frozen(repr=False)
class Var(Node):
    name: str


@frozen(repr=False)
class Lam(Node):
    param: Pattern
    body: "Term"


@frozen(repr=False)
class App(Node):
    function: "Term"
    argument: "Term"


@frozen(repr=False)
class Binding(Node):
    """The part of a `let` before `in`, or a declaration. A recursive one binds a `Name` to a `Lam`."""

    pattern: Pattern
    value: "Term"
    recursive: bool = False
    signature: Signature | None = None


@frozen(repr=False)
class Let(Node):
    binding: Binding
    body: "Term"


@frozen(repr=False)
class If(Node):
    test: "Term"
    then: "Term"
    orelse: "Term"


@frozen(repr=False)
class Case(Node):
    subject: "Term"
    arms: tuple[Lam, ...]


@frozen(repr=False)
class Seq(Node):
    first: "Term"
    then: "Term"


@frozen(repr=False)
class Binary(Node):
    """Any operator of `PRECEDENCE` but `not`. `and` and `or` may skip their right side."""

    operator: str
    left: "Term"
    right: "Term"


@frozen(repr=False)
class Unary(Node):
    """`not` or `-`. A negative number is a `Lit`."""

    operator: str
    operand: "Term"


@frozen(repr=False)
class Fix(Node):
    """`Y_bound`, a function that awaits the function to unfold."""

    bound: "Term"


@frozen(repr=False)
class Tuple(Node):
    items: tuple["Term", ...]


@frozen(repr=False)
class List(Node):
    items: tuple["Term", ...]


@frozen(repr=False)
class Record(Node):
    fields: tuple[tuple[str, "Term"], ...]


@frozen(repr=False)
class With(Node):
    record: "Term"
    fields: tuple[tuple[str, "Term"], ...]


@frozen(repr=False)
class Field(Node):
    record: "Term"
    name: str


@frozen(repr=False)
class Construct(Node):
    """`Node e`, which loading makes of a constructor's name. Without what it holds, a constructor is a function."""

    constructor: Constructor
    held: "Term | None" = None


@frozen(repr=False)
class Format(Node):
    """An f-string: `texts` has one more item than `holes`, and they alternate."""

    texts: tuple[str, ...]
    holes: tuple["Term", ...]


@frozen(repr=False)
class Try(Node):
    body: "Term"
    handler: Lam


@frozen(repr=False)
class Agent(Node):
    name: str
    answer: Signature | None
    fields: tuple[tuple[str, "Term"], ...]


@frozen(repr=False)
class Tool(Node):
    name: str
    argument: Signature
    result: Signature
    fields: tuple[tuple[str, "Term"], ...]
    checked: bool = True
    """Whether it is held to its signature. Loading turns that off for a recorded run of 0.1.0, which was not."""


@frozen(repr=False)
class Shared(Node):
    """A new cell that the store lists by name. It stands only as the value of a declaration."""

    name: str
    value: "Term"
    signature: Signature | None = None


@frozen(repr=False)
class Par(Node):
    branches: tuple["Term", ...]


@frozen(repr=False)
class Racy(Node):
    body: "Term"


@frozen(repr=False)
class Nu(Node):
    name: Name
    capacity: "Term"
    body: "Term"


@frozen(repr=False)
class Send(Node):
    channel: "Term"
    value: "Term"


@frozen(repr=False)
class Receive(Node):
    channel: "Term"
    then: Lam


@frozen(repr=False)
class Replicate(Node):
    """`!c?(p). P`"""

    channel: "Term"
    then: Lam


@frozen(repr=False)
class Select(Node):
    arms: tuple[Receive | Seq, ...]
    """Each is the term that it would be alone, so `c!(v) -> P` is `c!(v); P`."""


def guard_of(arm: Receive | Seq) -> Receive | Send:
    """What an arm of a `select` starts with."""
    guard = arm.first if isinstance(arm, Seq) else arm
    assert isinstance(guard, Receive | Send)
    return guard


def rest_of(arm: Receive | Seq) -> Lam:
    """What an arm of a `select` goes on with: a function of the message, or of the `()` that a send gives."""
    return Lam(Name("_", span=arm.first.span), arm.then, span=arm.span) if isinstance(arm, Seq) else arm.then


Term: TypeAlias = (
    Lit | Var | Lam | App | Let | If | Case | Seq | Binary | Unary | Fix | Tuple | List | Record | With | Field
    | Construct | Format | Try | Agent | Tool | Shared | Par | Racy | Nu | Send | Receive | Replicate | Select
)  # fmt: skip


@frozen(repr=False)
class Claim(Node):
    name: str
    params: tuple[Pattern, ...]
    body: Term


@frozen(repr=False)
class Alias(Node):
    name: str
    signature: Signature
    params: tuple[str, ...] = ()


@frozen(repr=False)
class Alternative(Node):
    """A constructor, as its type declares it."""

    name: str
    holds: Signature | None = None
    description: str = ""


@frozen(repr=False)
class VariantType(Node):
    name: str
    alternatives: tuple[Alternative, ...]
    params: tuple[str, ...] = ()


@frozen(repr=False)
class Import(Node):
    path: str


TypeDeclaration: TypeAlias = Alias | VariantType
Declaration: TypeAlias = Binding | Claim | TypeDeclaration | Import

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
PRECEDENCE = {
    operator: level
    for level, operators in enumerate(
        [(">>",), ("or",), ("and",), ("not",), COMPARISONS, ("++",), ("+", "-"), ("*", "/", "//", "%")], start=1
    )
    for operator in operators
}
"""Loosest first. Binary operators group to the left, and comparisons do not chain."""

KEYWORDS = frozenset(
    {"agent", "and", "case", "catch", "claim", "else", "end", "false", "if", "import", "in", "lambda", "let", "not"}
    | {"nu", "of", "or", "racy", "rec", "select", "shared", "then", "tool", "true", "try", "type", "with"}
)


def may_be_constructor(name: str) -> bool:
    """Many scripts have no capitals, so any name will do that does not start with a small letter or `_`."""
    return not name[0].islower() and name[0] != "_"
