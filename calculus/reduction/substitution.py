"""Free variables, substitution without capture, and equality up to the names of bound variables."""

from collections.abc import Container, Mapping, Sequence
from itertools import count
from typing import Any, assert_never

from attrs import evolve

from calculus import limits
from calculus.syntax import terms as t
from calculus.syntax.walk import binders, children, rewrite

Child = tuple[t.Pattern | None, t.Term]


def names_of(pattern: t.Pattern | None) -> list[str]:
    return [] if pattern is None else [binder.name for binder in binders(pattern)]


def rebuild(term: t.Term, parts: Sequence[Child]) -> t.Term:
    """The inverse of `walk.children`: the same form, around other patterns and terms."""
    inside: list[Any] = [child for _, child in parts]
    pattern: Any = parts[-1][0] if parts else None
    span = term.span
    match term:
        case t.Var() | t.Lit():
            return term
        case t.App() | t.Seq() | t.Send() | t.Try() | t.Receive() | t.If() | t.Fix() | t.Racy():
            return type(term)(*inside, span=span)
        case t.Binary(operator):
            return t.Binary(operator, inside[0], inside[1], span=span)
        case t.Lam():
            return t.Lam(pattern, inside[0], span=span)
        case t.Let(binding):
            return t.Let(evolve(binding, pattern=pattern, value=inside[0]), inside[1], span=span)
        case t.Nu():
            return t.Nu(pattern, inside[0], inside[1], span=span)
        case t.Case():
            return t.Case(inside[0], tuple(inside[1:]), span=span)
        case t.Field(_, name):
            return t.Field(inside[0], name, span=span)
        case t.Unary(operator):
            return t.Unary(operator, inside[0], span=span)
        case t.Shared():
            return evolve(term, value=inside[0])
        case t.Tuple() | t.List() | t.Par() | t.Select():
            return type(term)(tuple(inside), span=span)
        case t.Format(texts):
            return t.Format(texts, tuple(inside), span=span)
        case t.Record() | t.Agent() | t.Tool():
            return evolve(term, fields=_relabel(term.fields, inside))
        case t.With(_, fields):
            return t.With(inside[0], _relabel(fields, inside[1:]), span=span)
    assert_never(term)


def replace_child(term: t.Term, index: int, child: t.Term) -> t.Term:
    parts = children(term)
    parts[index] = parts[index][0], child
    return rebuild(term, parts)


def _relabel(fields: Sequence[tuple[str, t.Term]], values: Sequence[t.Term]) -> tuple[tuple[str, t.Term], ...]:
    return tuple((label, value) for (label, _), value in zip(fields, values, strict=True))


@limits.deep()
def free_variables(term: t.Term) -> set[str]:
    free: set[str] = set()
    bound: dict[str, int] = {}

    def visit(term: t.Term) -> None:
        if isinstance(term, t.Var) and not bound.get(term.name):
            free.add(term.name)
        for pattern, child in children(term):
            names = names_of(pattern)
            for name in names:
                bound[name] = bound.get(name, 0) + 1
            visit(child)
            for name in names:
                bound[name] -= 1

    visit(term)
    return free


def fresh(name: str, taken: Container[str]) -> str:
    """`x'`, or failing that `x1`, `x2`, …"""
    stem = name.rstrip("'0123456789")
    numbered = (f"{stem}{number}" for number in count(1))
    return name + "'" if name + "'" not in taken else next(new for new in numbered if new not in taken)


def rename_pattern(pattern: t.Pattern, names: Mapping[str, str]) -> t.Pattern:
    return rewrite(
        pattern, lambda part: evolve(part, name=names.get(part.name, part.name)) if isinstance(part, t.Name) else part
    )


@limits.deep()
def substitute(term: t.Term, values: Mapping[str, t.Term]) -> t.Term:
    """`term[x := v, …]`, all at once. A binder is renamed only where it would capture."""
    return _substitute(term, {name: (value, free_variables(value)) for name, value in values.items() if name != "_"})


_Values = dict[str, tuple[t.Term, set[str]]]
"""Each value with its free variables."""


def _substitute(term: t.Term, values: _Values) -> t.Term:
    if isinstance(term, t.Var):
        return values[term.name][0] if term.name in values else term
    if not values:
        return term
    before = children(term)
    after: list[Child] = []
    scope = [child for pattern, child in before if pattern is not None]
    renamed, inner = _enter(before[-1][0], scope, values) if before and before[-1][0] else (None, values)
    changed = False
    for pattern, child in before:
        after.append((None, _substitute(child, values)) if pattern is None else (renamed, _substitute(child, inner)))
        changed = changed or after[-1][1] is not child
    return rebuild(term, after) if changed else term


def _enter(pattern: t.Pattern, scope: list[t.Term], values: _Values) -> tuple[t.Pattern, _Values]:
    """Go under a binder: it hides the names that it binds, and must not capture a value's free variables."""
    names = names_of(pattern)
    values = {name: value for name, value in values.items() if name not in names}
    if all(free.isdisjoint(names) for _, free in values.values()):
        return pattern, values
    used = set[str]().union(*[free_variables(child) for child in scope])
    values = {name: value for name, value in values.items() if name in used}
    arriving = set[str]().union(*[free for _, free in values.values()])
    new: dict[str, str] = {}
    for name in sorted(arriving.intersection(names)):
        new[name] = fresh(name, {*used, *arriving, *names, *new.values()})
    return rename_pattern(pattern, new), values | {old: (t.Var(name), {name}) for old, name in new.items()}


@limits.deep()
def alpha_equal(left: t.Term, right: t.Term) -> bool:
    """Whether two terms differ at most in the names of their bound variables."""
    return _nameless(left) == _nameless(right)


def _nameless(term: t.Term) -> list[object]:
    """A flat list of the term's forms, where a bound variable is the number of its binder."""
    forms: list[object] = []
    scopes: dict[str, list[int]] = {}
    numbers = count()
    hole = t.Lit(None)

    def visit(term: t.Term) -> None:
        if isinstance(term, t.Var):
            forms.append(scopes[term.name][-1] if scopes.get(term.name) else term)
            return
        parts = children(term)
        blank = [(pattern and rename_pattern(pattern, dict.fromkeys(names_of(pattern), "_"))) for pattern, _ in parts]
        forms.append(rebuild(term, [(pattern, hole) for pattern in blank]))
        for pattern, child in parts:
            for name in names_of(pattern):
                scopes.setdefault(name, []).append(next(numbers))
            visit(child)
            for name in names_of(pattern):
                scopes[name].pop()

    visit(term)
    return forms
