"""Free variables, substitution without capture, and equality up to the names of bound variables."""

from collections.abc import Container, Mapping
from itertools import count

from attrs import evolve

from calculus import limits
from calculus.syntax import terms as t
from calculus.syntax.walk import Child, binders, children, rebuild, rewrite


def names_of(pattern: t.Pattern | None) -> list[str]:
    return [] if pattern is None else [binder.name for binder in binders(pattern)]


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
    return alpha_key(left) == alpha_key(right)


def alpha_key(term: t.Term) -> tuple[object, ...]:
    """The term's forms in a row, where a bound variable is the number of its binder."""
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
    return tuple(forms)
