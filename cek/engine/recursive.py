"""The recursive evaluator: what each form means, said directly.

It is written as generators so that Python's stack sets no limit. `yield e` evaluates `e` or performs an
operation; `return e` is a tail call. `site` is the nearest place in the user's own code.
"""

from collections.abc import Generator, Mapping, Sequence
from functools import cache
from types import GeneratorType
from typing import Any, NamedTuple, TypeAlias, assert_never

from attrs import define

from calculus import core
from calculus.library import Library
from calculus.source import Span
from calculus.syntax import terms as t
from calculus.syntax.walk import binders
from cek.engine import agents
from cek.engine import operations as op
from cek.engine.builtins import BUILTINS, feed
from cek.engine.forms import meaning, offers
from cek.engine.patterns import Bound, binder, matcher, no_match
from cek.values.failures import Failure, expect, stuck, too_deep, whole
from cek.values.kinds import (
    Action,
    Agent,
    Channel,
    Closure,
    Composition,
    Function,
    Primitive,
    Tool,
    Unfolding,
    Value,
    kind_of,
)

Work: TypeAlias = Generator[Any, Any, Any]


class Env(NamedTuple):
    names: Mapping[str, Value]
    outer: "Env | Library"
    """The outermost scope is the library's."""


def evaluate(term: core.Term, env: Env, site: Span) -> Work:
    span = term.source.span
    site = site if span.source.library else span
    try:
        match term:
            case core.Var(_, name):
                return look_up(name, env)
            case core.Const(_, value):
                return value
            case core.Lam(source):
                return Closure(source, term, env)
            case core.App(_, function, argument):
                callee = yield evaluate(function, env, site)
                given = yield evaluate(argument, env, site)
                return apply(callee, given, site)
            case core.Prim(form, operands):
                values = yield evaluate_all(operands, env, site)
                return act(meaning(form)(*values), site)
            case core.Let(_, core.Definition(value=core.Lam() as function, own_name=str(name)), body):
                return evaluate(body, recursive(name, function, env), site)
            case core.Let(_, definition, body):
                bound = yield evaluate(definition.value, env, site)
                return evaluate(body, bind(definition.pattern, bound, env), site)
            case core.If(_, test, then, orelse):
                holds = yield evaluate(test, env, site)
                return evaluate(then if expect(holds, bool) else orelse, env, site)
            case core.Case(_, subject, arms):
                found = yield evaluate(subject, env, site)
                for arm in arms:
                    matched = matcher(arm.param)(found)
                    if matched is not None:
                        return evaluate(arm.body, extend(arm.param, matched, env), site)
                raise no_match(found)
            case core.Seq(_, first, then):
                yield evaluate(first, env, site)
                return evaluate(then, env, site)
            case core.Try(_, body, handler):
                return attempt(evaluate(body, env, site), Closure(handler.source, handler, env), site)
            case core.Par(_, branches, racy):
                jobs = [op.Evaluate(branch, env) for branch in branches]
                return act(op.Fork(jobs, op.tuple_or_only, [branch.source.span for branch in branches], racy), site)
            case core.Nu(_, name, capacity, body):
                size = yield evaluate(capacity, env, site)
                channel = yield act(op.Allocate(Channel(name, whole(size, "a capacity", 0))), site)
                return evaluate(body, Env({name: channel}, env), site)
            case core.Select(arms=arms):
                values = yield evaluate_all(term.operands, env, site)
                index, message = yield act(offers(term)(values), site)
                return evaluate(arms[index].body, bind(arms[index].param, message, env), site)
        assert_never(term)
    except Failure as failure:
        raise failure.at(site) from None


def apply(function: Value, argument: Value, site: Span) -> Work:
    try:
        if not isinstance(function, Function):
            raise stuck(f"expected a function, but found {kind_of(function)}")
        match function:
            case Closure(_, code, env):
                return evaluate(code.body, bind(code.param, argument, env), site)
            case Composition(first, second):
                between = yield apply(first, argument, site)
                return apply(second, between, site)
            case Unfolding(0, _, span):
                return act(op.Note(span, argument), site)
            case Unfolding(bound, step, span):
                body = yield apply(step, Unfolding(bound - 1, step, span), site)
                return apply(body, argument, site)
            case Primitive():
                return act(feed(function, argument), site)
            case Agent() | Tool():
                return act(agents.call(function, argument), site)
        assert_never(function)
    except Failure as failure:
        raise failure.at(site) from None


def act(result: Value | Action, site: Span) -> Work:
    """Go on with what a builtin gave: a value, a function to apply, or an operation to hand over."""
    if isinstance(result, op.Apply):
        return apply(result.function, result.argument, site)
    if isinstance(result, op.Operation):
        result.span = site
        return (yield result)
    return result


def attempt(body: Work, handler: Closure, site: Span) -> Work:
    try:
        return (yield body)
    except Failure as failure:
        if failure.fatal:
            raise
        return apply(handler, failure.record(), site)


def evaluate_all(terms: Sequence[core.Term], env: Env, site: Span) -> Work:
    values = []
    for term in terms:
        values.append((yield evaluate(term, env, site)))
    return values


def look_up(name: str, env: Env | Library) -> Value:
    while isinstance(env, Env):
        if name in env.names:
            return env.names[name]
        env = env.outer
    return _standard_value(name, env)


@cache
def _standard_value(name: str, library: Library) -> Value:
    """A recursive one finds itself as it finds any other, by its name."""
    if name in BUILTINS:
        return BUILTINS[name]
    function = core.lower(library.definition(name).value)
    assert isinstance(function, core.Lam)
    return Closure(function.source, function, Env({}, library))


def extend(pattern: t.Pattern, values: Bound, env: Env) -> Env:
    return Env({name.name: value for name, value in zip(binders(pattern), values, strict=True)}, env)


def bind(pattern: t.Pattern, value: Value, env: Env) -> Env:
    return extend(pattern, binder(pattern)(value), env)


def recursive(name: str, function: core.Lam, env: Env) -> Env:
    names: dict[str, Value] = {}
    inner = Env(names, env)
    names[name] = Closure(function.source, function, inner)
    return inner


@define
class _Thread:
    """The evaluations under way in one process, and what the innermost is about to be given."""

    stack: list[Any]
    span: Span
    value: Value = None
    failure: Failure | None = None


class Recursive:
    """The evaluator as an engine. Its states change in place, so it can neither go back nor run ahead."""

    def __init__(self, library: Library) -> None:
        self.library = library

    def begin(self, term: core.Term, names: Mapping[str, Value]) -> _Thread:
        span = term.source.span
        return _Thread([evaluate(term, Env(names, self.library), span)], span)

    def branch(self, job: op.Job, span: Span, index: int, count: int) -> _Thread:
        if isinstance(job, op.Apply):
            return _Thread([apply(job.function, job.argument, span)], span)
        return _Thread([evaluate(job.code, job.env, span)], span)

    def run(self, state: _Thread, fuel: int) -> tuple[_Thread, op.Operation | None, int]:
        stack = state.stack
        for steps in range(1, fuel + 1):
            if not stack:
                end = op.Exit(state.value, state.failure)
                end.span = state.span
                return state, end, steps
            value, failure = state.value, state.failure
            state.value = state.failure = None
            try:
                wanted = stack[-1].throw(failure) if failure else stack[-1].send(value)
            except StopIteration as done:
                if type(done.value) is GeneratorType:
                    stack[-1] = done.value
                else:
                    state.value = done.value
                    stack.pop()
            except (Failure, RecursionError) as problem:
                state.failure = problem.with_traceback(None) if isinstance(problem, Failure) else too_deep()
                stack.pop()
            else:
                if isinstance(wanted, op.EnterKernel):  # a tail call
                    stack[-1] = apply(_standard_value(wanted.name, self.library), wanted.argument, wanted.span)
                elif isinstance(wanted, op.Operation):
                    return state, wanted, steps
                else:
                    stack.append(wanted)
        return state, None, fuel

    def resume(self, state: _Thread, value: Value) -> _Thread:
        state.value = value
        return state

    def throw(self, state: _Thread, failure: Failure) -> _Thread:
        state.failure = failure
        return state

    def catches(self, state: _Thread) -> bool:
        return any(work.gi_code is attempt.__code__ for work in state.stack)

    def depth(self, state: _Thread) -> int:
        return len(state.stack)

    def position(self, state: _Thread) -> Span:
        return state.span
