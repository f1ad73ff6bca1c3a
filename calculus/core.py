"""The small language that the engines and the checker's interpreter run, and the lowering of terms into it.

Most forms are strict: they evaluate their parts from left to right, and then do one thing with the values. All of those
become one `Prim`, so an evaluator needs one rule for them, and a table of what each does with its operands. The other
nodes are the forms that bind a name, or that choose what is evaluated and when.

Each node keeps the term that it came from, for error messages and for the stepper.
"""

from typing import TypeAlias, assert_never

from attrs import define

from calculus.memo import Memo
from calculus.shown import Shown
from calculus.syntax import terms as t
from calculus.syntax.signatures import Signature
from calculus.syntax.walk import children

Pure: TypeAlias = (
    t.Binary | t.Unary | t.Fix | t.Tuple | t.List | t.Record | t.With | t.Field | t.Construct | t.Format
    | t.Agent | t.Tool
)  # fmt: skip
"""The strict forms that only make a value."""
Strict: TypeAlias = Pure | t.Shared | t.Send | t.Replicate


@define(eq=False, repr=False)
class Const(Shown):
    source: t.Term
    value: t.Constant


@define(eq=False, repr=False)
class Var(Shown):
    source: t.Var
    name: str


@define(eq=False, repr=False)
class Lam(Shown):
    source: t.Lam
    param: t.Pattern
    body: "Term"


@define(eq=False, repr=False)
class App(Shown):
    source: t.App
    function: "Term"
    argument: "Term"


@define(eq=False, repr=False)
class Prim(Shown):
    """The operation is the kind of `source`, with its constants, such as an operator's sign or a record's labels."""

    source: Strict
    operands: list["Term"]


@define(eq=False, repr=False)
class Definition(Shown):
    source: t.Binding
    pattern: t.Pattern
    value: "Term"
    own_name: str | None
    """What a `let rec` calls its function."""
    signature: Signature | None


@define(eq=False, repr=False)
class Let(Shown):
    source: t.Let
    definition: Definition
    body: "Term"


@define(eq=False, repr=False)
class If(Shown):
    """Also `and` and `or`."""

    source: t.Term
    test: "Term"
    then: "Term"
    orelse: "Term"


@define(eq=False, repr=False)
class Case(Shown):
    source: t.Case
    subject: "Term"
    arms: list[Lam]


@define(eq=False, repr=False)
class Seq(Shown):
    source: t.Seq
    first: "Term"
    then: "Term"


@define(eq=False, repr=False)
class Try(Shown):
    source: t.Try
    body: "Term"
    handler: Lam


@define(eq=False, repr=False)
class Par(Shown):
    """It gives the tuple of its branches' values. `racy (e)` has just one branch, and gives that one's value."""

    source: t.Term
    branches: list["Term"]
    racy: bool


@define(eq=False, repr=False)
class Nu(Shown):
    source: t.Nu
    name: str
    capacity: "Term"
    body: "Term"


@define(eq=False, repr=False)
class Select(Shown):
    """A plain receive is a `select` with one arm. `arms[i]` takes a message from `channels[i]`.

    If there is a `messages[i]`, that is sent on the channel instead, and the arm takes `()`.
    """

    source: t.Term
    channels: list["Term"]
    messages: list["Term | None"]
    arms: list[Lam]

    @property
    def operands(self) -> list["Term"]:
        """In the order that they are evaluated, which is before any arm is chosen."""
        return [part for offer in zip(self.channels, self.messages, strict=True) for part in offer if part]


Term: TypeAlias = Const | Var | Lam | App | Prim | Let | If | Case | Seq | Try | Par | Nu | Select

_LOWERED = Memo[Term]()


def lower(term: t.Term) -> Term:
    """It recurses as deep as the term is, so call it under `limits.deep`."""
    if isinstance(term, t.Var):
        return Var(term, term.name)
    if isinstance(term, t.App):
        return App(term, lower(term.function), lower(term.argument))
    if isinstance(term, t.Lit):
        return Const(term, term.value)
    match term:
        case t.Lam():
            return _function(term)
        case t.Let(binding, body):
            return Let(term, lower_definition(binding), lower(body))
        case t.If(test, then, orelse):
            return If(term, lower(test), lower(then), lower(orelse))
        case t.Binary() if term.operator == "and":
            return If(term, lower(term.left), lower(term.right), lower(t.Lit(False, span=term.span)))
        case t.Binary() if term.operator == "or":
            return If(term, lower(term.left), lower(t.Lit(True, span=term.span)), lower(term.right))
        case t.Case(subject, arms):
            return Case(term, lower(subject), [_function(arm) for arm in arms])
        case t.Seq(first, then):
            return Seq(term, lower(first), lower(then))
        case t.Try(body, handler):
            return Try(term, lower(body), _function(handler))
        case t.Par(branches) | t.Racy(t.Par(branches)):
            return Par(term, [lower(branch) for branch in branches], racy=isinstance(term, t.Racy))
        case t.Racy(body):
            return Par(term, [lower(body)], racy=True)
        case t.Nu(binder, capacity, body):
            return Nu(term, binder.name, lower(capacity), lower(body))
        case t.Receive():
            return _select(term, (term,))
        case t.Select():
            return _select(term, term.arms)
    if isinstance(term, Strict):
        return Prim(term, [lower(operand) for _, operand in children(term)])
    assert_never(term)


def lower_definition(binding: t.Binding) -> Definition:
    value = _LOWERED.get(binding.value, lambda: lower(binding.value))
    pattern = binding.pattern
    own_name = pattern.name if binding.recursive and isinstance(pattern, t.Name) else None
    return Definition(binding, pattern, value, own_name, binding.signature)


def _function(term: t.Lam) -> Lam:
    return Lam(term, term.param, lower(term.body))


def _select(term: t.Term, arms: tuple[t.Receive | t.Seq, ...]) -> Select:
    guards = [t.guard_of(arm) for arm in arms]
    channels = [lower(guard.channel) for guard in guards]
    messages = [lower(guard.value) if isinstance(guard, t.Send) else None for guard in guards]
    return Select(term, channels, messages, [_function(t.rest_of(arm)) for arm in arms])
