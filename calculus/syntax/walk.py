"""The shape of terms: what stands inside what, and which names are bound there."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from operator import is_
from typing import Any, TypeVar, assert_never

from calculus.syntax import terms as t
from calculus.syntax.signatures import Node

N = TypeVar("N", bound=Node)


def binders(pattern: t.Pattern) -> list[t.Name]:
    """The names of a pattern from left to right, `_` included."""
    match pattern:
        case t.Name():
            return [pattern]
        case t.Lit():
            return []
        case t.TuplePattern(items):
            return [name for item in items for name in binders(item)]
        case t.ListPattern(items, rest):
            return [name for item in items for name in binders(item)] + ([rest] if rest else [])
    assert_never(pattern)


def children(term: t.Term) -> list[tuple[t.Pattern | None, t.Term]]:
    """The terms directly inside one, in source order, each with the pattern newly in scope there."""
    inside: Iterable[t.Term]
    match term:
        case t.Var() | t.Lit():
            return []
        case t.App(a, b) | t.Binary(_, a, b) | t.Seq(a, b) | t.Send(a, b) | t.Try(a, b) | t.Receive(a, b):
            inside = a, b
        case t.Lam(param, body):
            return [(param, body)]
        case t.Let(binding, body):
            return [(binding.pattern if binding.recursive else None, binding.value), (binding.pattern, body)]
        case t.Nu(name, capacity, body):
            return [(None, capacity), (name, body)]
        case t.If(test, then, orelse):
            inside = test, then, orelse
        case t.Case(subject, arms):
            inside = subject, *arms
        case t.Field(a, _) | t.Unary(_, a) | t.Fix(a) | t.Shared(_, a) | t.Racy(a):
            inside = (a,)
        case t.Tuple(items) | t.List(items) | t.Format(_, items) | t.Par(items):
            inside = items
        case t.Select():
            inside = term.arms
        case t.Record() | t.Agent() | t.Tool():
            inside = [value for _, value in term.fields]
        case t.With(record, changes):
            inside = record, *[value for _, value in changes]
        case _:
            assert_never(term)
    return [(None, child) for child in inside]


def subterms(term: t.Term) -> Iterator[t.Term]:
    """A term and everything inside it, in source order."""
    todo = [term]
    while todo:
        term = todo.pop()
        yield term
        todo += [child for _, child in reversed(children(term))]


def rewrite(node: N, change: Callable[[Node], Node]) -> N:
    """Apply `change` to every term, pattern and signature in a node, innermost first. What is unchanged is shared."""

    def visit(part: Any) -> Any:
        if type(part) is tuple:
            items = [visit(item) for item in part]
            return part if all(map(is_, items, part)) else tuple(items)
        if not isinstance(part, Node):
            return part
        build: Any = type(part)
        before = [getattr(part, name) for name in build.__match_args__]
        after = [visit(item) for item in before]
        return change(part if all(map(is_, after, before)) else build(*after, span=part.span))

    rewritten: N = visit(node)
    return rewritten


def curry(params: Iterable[t.Pattern], body: t.Term) -> t.Term:
    """`\\p q. body`"""
    for param in reversed(list(params)):
        body = t.Lam(param, body, span=param.span.to(body.span))
    return body


def call(function: t.Term, *arguments: t.Term) -> t.Term:
    """`function a b`"""
    return reduce(lambda head, argument: t.App(head, argument, span=head.span), arguments, function)
