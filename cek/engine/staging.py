"""What the rules of every form are built with: variables, parts that are evaluated in place, and lists of operands.

Staging turns a term into its rule, once, so that a step does only the work that depends on the state. A part that
calls no function, such as `n - 1` or `{name: m.name}`, is `Direct`: the rule around it computes its value in place,
where a textbook machine would push a frame and take steps. In the same way `rules.py` makes one step of a call whose
parts are direct, of a builtin that has all of its arguments, and of arithmetic on integers. With `fine`, as in the
stepper, every part takes its own steps. A law holds the two ways to the same outcome.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

from calculus import core
from calculus.source import Span
from calculus.syntax import terms as t
from calculus.syntax.walk import binders
from cek.engine.frames import OperandFrame, about, evaluates, named
from cek.engine.scopes import Scope, Slot
from cek.engine.states import RULE, Env, Frame, Rule, State
from cek.values.failures import Failure
from cek.values.kinds import Value
from cek.values.operators import BITS, ON_INTEGERS

Getter: TypeAlias = Callable[[Env], Value]
Finish: TypeAlias = Callable[[list[Value], Env, Frame], State]
"""What a form does with the values of its operands."""

_DEPTH = 24  # of parts evaluated in place, which recurse in Python


class Direct(NamedTuple):
    get: Getter
    term: t.Term
    scope: Scope
    depth: int = 0
    constant: Value = None
    """The value, where that is a function or a number and the same in every environment."""


Code: TypeAlias = Rule | Direct


def constant(value: Value, term: t.Term, scope: Scope) -> Direct:
    return Direct(lambda _: value, term, scope, constant=value)


_REDUCTIONS = {t.Lit: "⟨c, ρ, κ⟩ → ⟨c, κ⟩", t.Var: "⟨x, ρ, κ⟩ → ⟨ρ(x), κ⟩", t.Lam: "⟨λx.e, ρ, κ⟩ → ⟨⟨λx.e, ρ⟩, κ⟩"}


def as_rule(code: Code) -> Rule:
    """The rule that takes a step to evaluate a part."""
    if not isinstance(code, Direct):
        return code
    get, form = code.get, type(code.term)

    @evaluates(form.__name__, code.term, code.scope)
    def evaluate(env: Env, kont: Frame) -> State:
        return kont[RULE], get(env), kont

    evaluate.__doc__ = _REDUCTIONS.get(form, "⟨e, ρ, κ⟩ → ⟨v, κ⟩")
    return evaluate


class Staging(ABC):
    def __init__(self, fine: bool) -> None:
        self.fine = fine
        self.bound: dict[str, list[Slot | Value]] = defaultdict(list)
        """For each name its meanings, innermost last: a place in the environment, or a value that is known already."""

    @abstractmethod
    def stage(self, term: core.Term, scope: Scope) -> Code: ...

    def rule(self, term: core.Term, scope: Scope) -> Rule:
        return as_rule(self.stage(term, scope))

    def under(self, names: Sequence[str], body: core.Term, scope: Scope) -> Rule:
        """Stage a term for an environment that has been extended by one value for each name."""
        for name in names:
            scope = self.bind(name, scope)
        staged = self.rule(body, scope)
        for name in names:
            self.bound[name].pop()
        return staged

    def within(self, pattern: t.Pattern, body: core.Term, scope: Scope) -> Rule:
        """Stage a term in the scope of a pattern's names."""
        return self.under([binder.name for binder in binders(pattern)], body, scope)

    def bind(self, name: str, scope: Scope) -> Scope:
        """Give a name the next place in the environment, until the caller pops it from `bound`."""
        inner = scope.extend(name)
        self.bound[name].append(inner.newest)
        return inner

    def variable(self, slot: Slot, term: t.Var, scope: Scope) -> Direct:
        return Direct(itemgetter(scope.locate(slot)), term, scope)

    def in_place(self, code: Code) -> Getter | None:
        if isinstance(code, Direct) and not self.fine and code.depth < _DEPTH:
            return code.get
        return None

    def all_in_place(self, codes: Sequence[Code]) -> list[Getter] | None:
        getters = [get for code in codes if (get := self.in_place(code))]
        return getters if len(getters) == len(codes) else None

    def entry(self, term: core.Term, scope: Scope, first: Code, enter: Rule, resume: Rule) -> Rule:
        """The rule of a form that starts by evaluating one part.

        That is `enter`, which pushes a frame for `resume`. If the part can be evaluated in place, the two are one step.
        """
        get = self.in_place(first)
        if get is None:
            return evaluates(type(term.source).__name__, term.source, scope)(enter)

        @evaluates(about(resume).name, term.source, scope)
        def at_once(env: Env, kont: Frame) -> State:
            """⟨F[e], ρ, κ⟩ → what ⟨v, F[□] :: κ⟩ steps to, if e is direct and its value is v"""
            return resume(get(env), (resume, env, kont))

        return at_once

    def operands(
        self, term: t.Term, scope: Scope, parts: Sequence[core.Term], codes: Sequence[Code], last: "Last"
    ) -> Rule:
        """The rule of a form that evaluates several parts from left to right, and then finishes with their values."""
        finish, sources = last.finish, [part.source for part in parts]
        getters = [self.in_place(code) for code in codes]
        pushes: dict[int, tuple[Rule, Rule]] = {}  # for each part that takes steps: its rule, and that of its frame

        def go_on(start: int, done: Any, env: Env, kont: Frame) -> State:
            for index in range(start, len(getters)):
                get = getters[index]
                if get is None:
                    operand, resume = pushes[index]
                    return operand, env, (resume, env, done, kont)
                done = get(env), done
            return finish(_unlinked(done), env, kont)

        def frame_rule(index: int) -> Rule:
            is_last = index == len(parts) - 1

            @named(last.name if is_last else "Next", OperandFrame(last.frame, term, scope, sources, index))
            def next_operand(value: Value, frame: Frame) -> State:
                """⟨v, op(… □ e …) :: κ⟩ → ⟨e, ρ, op(… v □ …) :: κ⟩"""
                _, env, done, kont = frame
                return go_on(index + 1, (value, done), env, kont)

            if is_last:
                next_operand.__doc__ = finish.__doc__
            return next_operand

        for index, code in enumerate(codes):
            if getters[index] is None:
                pushes[index] = as_rule(code), frame_rule(index)
        name = type(term).__name__
        if isinstance(term, t.Send | t.Receive | t.Replicate | t.Select):
            name += "-Start"  # the scheduler's own steps have these names

        @evaluates(name if pushes else last.name, term, scope)
        def enter(env: Env, kont: Frame) -> State:
            """⟨op(e₁ … eₙ), ρ, κ⟩ → ⟨e₁, ρ, op(□ … eₙ) :: κ⟩"""
            return go_on(0, None, env, kont)

        return enter


class Last(NamedTuple):
    """The step after a form's last operand: its name, that of the frames before it, and what it does."""

    name: str
    frame: str
    finish: Finish


def _unlinked(done: Any) -> list[Value]:
    values = []
    while done:
        value, done = done
        values.append(value)
    values.reverse()
    return values


def combined(function: Callable[..., Value], getters: Sequence[Getter], span: Span) -> Getter:
    """A pure function of parts, evaluated in place."""
    count = len(getters)

    def get(env: Env) -> Value:
        try:
            if count == 1:
                return function(getters[0](env))
            if count == 2:
                return function(getters[0](env), getters[1](env))
            return function(*[get_part(env) for get_part in getters])
        except Failure as failure:
            raise failure.at(span) from None

    return get


def on_integers(sign: str, left: Direct, right: Direct, general: Getter) -> Getter:
    """An operator in place, with Python's own arithmetic when both sides are integers. `general` takes the pair."""
    quick, get_left, get_right, fixed = ON_INTEGERS[sign], left.get, right.get, right.constant

    def with_constant(env: Env) -> Value:
        a = get_left(env)
        return quick(a, fixed) if type(a) is int else general((a, fixed))

    def get(env: Env) -> Value:
        a, b = get_left(env), get_right(env)
        if type(a) is int and type(b) is int:
            result = quick(a, b)
            if result.bit_length() <= BITS:
                return result
        return general((a, b))

    # Only a product can soon outgrow the limit.
    return with_constant if type(fixed) is int and sign != "*" else get


def depth_of(codes: Sequence[Code]) -> int:
    return 1 + max((code.depth for code in codes if isinstance(code, Direct)), default=0)
