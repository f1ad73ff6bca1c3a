"""The means of turning a term into its rule: variables, operands evaluated in place, and frames for the others."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

from calculus.syntax import terms as t
from calculus.syntax.walk import binders
from cek.engine.forms import matcher, no_match
from cek.engine.frames import About, Env, Frame, Rule, State, named
from cek.engine.getters import getter
from cek.engine.scopes import Scope, Slot
from cek.values.kinds import Value

_DEPTH = 24  # of operands evaluated in place, which recurse in Python
VARIES: Any = object()


class Direct(NamedTuple):
    """A term that calls no function, so its value takes no step of its own."""

    get: Callable[[Env], Value]
    name: str
    term: t.Term
    scope: Scope
    depth: int = 0
    constant: Value = VARIES


Code: TypeAlias = Rule | Direct
Then: TypeAlias = Callable[[Value, Env, Frame], State]


def constant(value: Value, name: str, term: t.Term, scope: Scope) -> Direct:
    return Direct(lambda _: value, name, term, scope, 0, value)


def rule(code: Code) -> Rule:
    if not isinstance(code, Direct):
        return code
    get = code.get

    def give(env: Env, kont: Frame) -> State:
        """⟨e, ρ, κ⟩ → ⟨v, κ⟩"""
        return kont[0], get(env), kont

    return named(give, About(code.name, None, code.term, code.scope))


def tuple_getter(indexes: Sequence[int]) -> Callable[[Env], Env]:
    if len(indexes) == 1:
        return itemgetter(slice(indexes[0], indexes[0] + 1 or None))
    return itemgetter(*indexes)


class Staging:
    """When `fine`, every subterm takes its own steps, as in a textbook."""

    def __init__(self, fine: bool) -> None:
        self.fine = fine
        self.bound: dict[str, list[Any]] = defaultdict(list)
        """For each name its meanings, innermost last: a `Slot`, or a value that is known already."""

    def stage(self, term: t.Term, scope: Scope) -> Code:
        raise NotImplementedError

    def under(self, names: Sequence[str], body: t.Term, scope: Scope) -> Code:
        """Stage a term for an environment that has been extended by one value for each name."""
        for name in names:
            scope = scope.extend(name)
            self.bound[name].append(scope.newest)
        staged = self.stage(body, scope)
        for name in names:
            self.bound[name].pop()
        return staged

    def variable(self, slot: Slot, term: t.Var, scope: Scope) -> Direct:
        return Direct(itemgetter(scope.locate(slot)), "Var", term, scope)

    def in_place(self, code: Code) -> Callable[[Env], Value] | None:
        return code.get if isinstance(code, Direct) and not self.fine and code.depth < _DEPTH else None

    def after(self, part: t.Term, code: Code, then: Then, what: About) -> Rule:
        """Evaluate one part of a term, and go on with its value. `what` describes the frame that waits for it."""
        entry = About(type(what.term).__name__, None, what.term, what.scope)
        if get := self.in_place(code):
            return named(lambda env, kont: then(get(env), env, kont), entry._replace(name=what.name))
        first = rule(code)
        resume = named(lambda value, frame: then(value, frame[2], frame[1]), what._replace(hole=part))
        return named(lambda env, kont: (first, env, (resume, kont, env)), entry)

    def after_all(self, parts: Sequence[t.Term], codes: Sequence[Code], then: Then, what: About) -> Rule:
        """Evaluate parts from left to right, and go on with the list of their values.

        A frame holds the values so far last, as a linked list with the newest first.
        """
        entry = About(type(what.term).__name__, None, what.term, what.scope)
        getters = [self.in_place(code) for code in codes]
        if all(getters):
            ready: list[Any] = getters
            return named(lambda env, kont: then([get(env) for get in ready], env, kont), entry._replace(name=what.name))
        steps: list[Any] = [get or rule(code) for get, code in zip(getters, codes, strict=True)]
        resumes: dict[int, Rule] = {}

        def go(start: int, done: Any, env: Env, kont: Frame) -> State:
            for index in range(start, len(steps)):
                if index in resumes:
                    return steps[index], env, (resumes[index], kont, env, done)
                done = steps[index](env), done
            values = []
            while done:
                value, done = done
                values.append(value)
            return then(values[::-1], env, kont)

        def resume(index: int) -> Rule:
            name = what.name if index == len(steps) - 1 else "Next"
            about = what._replace(name=name, hole=parts[index])
            return named(lambda value, frame: go(index + 1, (value, frame[3]), frame[2], frame[1]), about)

        resumes.update({index: resume(index) for index, get in enumerate(getters) if not get})
        return named(lambda env, kont: go(0, None, env, kont), entry)

    def after_one(
        self, parts: Sequence[t.Term], codes: Sequence[Code], function: Callable[..., Value], what: About
    ) -> Rule | None:
        """A short cut for a pure function of one part that takes steps, and at most one other that cannot fail."""
        others = [code for code in codes if isinstance(code, Direct) and not code.depth and not self.fine]
        if len(codes) > 2 or len(others) != len(codes) - 1:
            return None
        get: Any = others and others[0].get
        hole = int(bool(others) and others[0] is codes[0])
        finish: Rule
        if not others:
            finish = lambda value, k: (k[1][0], function(value), k[1])  # noqa: E731
        elif hole:
            finish = lambda value, k: (k[1][0], function(get(k[2]), value), k[1])  # noqa: E731
        else:
            finish = lambda value, k: (k[1][0], function(value, get(k[2])), k[1])  # noqa: E731
        first, resume = rule(codes[hole]), named(finish, what._replace(hole=parts[hole]))
        entry = About(type(what.term).__name__, None, what.term, what.scope)
        return named(lambda env, kont: (first, env, (resume, kont, env, None)), entry)

    def combine(self, function: Callable[..., Value], codes: Sequence[Code], term: t.Term, scope: Scope) -> Code | None:
        """A pure function of parts, to be evaluated in place, if they all can be."""
        getters: list[Any] = [self.in_place(code) for code in codes]
        if not all(getters):
            return None
        return Direct(getter(term, function, getters), type(term).__name__, term, scope, depth_of(codes))

    def within(self, pattern: t.Pattern, body: t.Term, scope: Scope) -> Rule:
        """Stage a term in the scope of a pattern's names."""
        return rule(self.under([name.name for name in binders(pattern)], body, scope))


def binding(pattern: t.Pattern, get: Callable[[Env], Value], rest: Rule) -> Rule:
    """Match a value that is evaluated in place, and go on."""
    if type(pattern) is t.Name:
        return lambda env, kont: (rest, env + (get(env),), kont)  # noqa: RUF005
    bind, size = binder(pattern, rest), -1
    if type(pattern) is t.TuplePattern and all(type(item) is t.Name for item in pattern.items):
        size = len(pattern.items)

    def unpack(env: Env, kont: Frame) -> State:
        value = get(env)
        return (rest, env + value, kont) if type(value) is tuple and len(value) == size else bind(value, env, kont)

    return unpack


def binder(pattern: t.Pattern, rest: Rule) -> Then:
    """Match a value against a pattern, and go on."""
    if type(pattern) is t.Name:
        return lambda value, env, kont: (rest, env + (value,), kont)  # noqa: RUF005
    match = matcher(pattern)

    def bind(value: Value, env: Env, kont: Frame) -> State:
        found = match(value)
        if found is None:
            raise no_match(value).at(pattern.span)
        return rest, env + found, kont

    return bind


def depth_of(codes: Sequence[Code]) -> int:
    return 1 + max((code.depth for code in codes if isinstance(code, Direct)), default=0)
