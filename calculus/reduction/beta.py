"""Full β-reduction by substitution, one step at a time, under a chosen strategy.

A redex is `(\\x. e) a` or `let x = a in e`. Every other form stays as it is, and reduction goes on inside it.
"""

from collections.abc import Iterator
from typing import Literal, TypeAlias, get_args

from attrs import evolve, frozen

from calculus.reduction.substitution import substitute
from calculus.syntax import terms as t
from calculus.syntax.walk import children, replace_child

Strategy: TypeAlias = Literal["normal", "applicative", "name", "value"]
"""`normal` takes the leftmost outermost redex, and `applicative` the leftmost innermost.

`name` and `value` do the same but never look under a binder, and `name` never looks inside an argument.
"""
STRATEGIES: tuple[Strategy, ...] = get_args(Strategy)

Context: TypeAlias = "tuple[t.Term, int, Context] | None"
"""A term with a hole, from the inside out: the hole's parent, which child the hole is, and the parent's context."""


@frozen
class Step:
    rule: str
    """`β`, `let` or `rec`."""
    redex: t.Term
    contractum: t.Term
    term: t.Term
    """The whole term after the step."""


def plug(context: Context, term: t.Term) -> t.Term:
    while context:
        parent, index, context = context
        term = replace_child(parent, index, term)
    return term


def beta_step(term: t.Term, strategy: Strategy = "normal") -> Step | None:
    """The strategy's next step, or None if it has finished."""
    return next(beta_choices(term, strategy), None)


def beta_steps(term: t.Term, strategy: Strategy = "normal") -> Iterator[Step]:
    """Every step in turn. There may be no end to them."""
    while step := beta_step(term, strategy):
        yield step
        term = step.term


def beta_choices(term: t.Term, strategy: Strategy = "normal") -> Iterator[Step]:
    """One step for each redex that the strategy can see, its favourite first."""
    for redex, context in redexes(term, strategy):
        yield contract(redex, context)


def redexes(term: t.Term, strategy: Strategy = "normal") -> Iterator[tuple[t.Term, Context]]:
    innermost, weak = strategy in ("applicative", "value"), strategy in ("name", "value")
    todo: list[tuple[t.Term, Context, bool]] = [(term, None, False)]
    while todo:
        term, context, entered = todo.pop()
        if entered:
            yield term, context
            continue
        if _is_redex(term):
            if innermost:
                todo.append((term, context, True))
            else:
                yield term, context
        for index, (pattern, child) in reversed(list(enumerate(children(term)))):
            is_argument = isinstance(term, t.App) and index == 1
            if not (weak and pattern) and not (strategy == "name" and is_argument):
                todo.append((child, (term, index, context), False))


def _is_redex(term: t.Term) -> bool:
    match term:
        case t.App(t.Lam(t.Name())) | t.Let(t.Binding(t.Name())):
            return True
    return False


def contract(redex: t.Term, context: Context) -> Step:
    match redex:
        case t.App(t.Lam(t.Name(name), body), argument):
            rule, result = "β", substitute(body, {name: argument})
        case t.Let(t.Binding(t.Name(name), value, False), body):
            rule, result = "let", substitute(body, {name: value})
        case t.Let(t.Binding(t.Name(name), value, True), body):
            rule, result = "rec", substitute(body, {name: substitute(value, {name: evolve(redex, body=t.Var(name))})})
        case _:
            raise ValueError("this term is not a redex")
    return Step(rule, redex, result, plug(context, result))
