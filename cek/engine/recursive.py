"""The recursive evaluator: what each form means, said directly.

It is written as generators so that Python's stack sets no limit. `yield e` evaluates `e` or performs an
operation; `return e` is a tail call. `site` is the nearest place in the user's own code.
"""

from collections.abc import Generator, Mapping, Sequence
from functools import cache
from types import GeneratorType
from typing import Any, TypeAlias, assert_never

from attrs import define

from calculus.library import standard
from calculus.source import Span
from calculus.syntax import terms as t
from calculus.syntax.walk import binders
from cek.engine import agents
from cek.engine import operations as op
from cek.engine.builtins import BUILTINS, feed, only
from cek.engine.forms import matcher, no_match, strict
from cek.engine.stepping import too_deep
from cek.requests import Agent, Tool
from cek.values.kinds import (
    Cell,
    Channel,
    Closure,
    Composition,
    Failure,
    Primitive,
    Unfolding,
    Value,
    expect,
    kind_of,
    stuck,
    whole,
)

Env: TypeAlias = tuple[Mapping[str, Value], Any] | None
Work: TypeAlias = Generator[Any, Value, Value]


def evaluate(term: t.Term, env: Env, site: Span) -> Work:
    site = site if term.span.source.library else term.span
    try:
        match term:
            case t.Var(name):
                return look_up(name, env)
            case t.Lit(value):
                return value
            case t.App(function, argument):
                return apply((yield evaluate(function, env, site)), (yield evaluate(argument, env, site)), site)
            case t.Lam():
                return Closure(term, None, env)
            case t.Let(t.Binding(t.Name(name), t.Lam() as function, True), body):
                return evaluate(body, recursive(name, function, env), site)
            case t.Let(t.Binding(pattern, bound), body):
                return evaluate(body, bind(pattern, (yield evaluate(bound, env, site)), env), site)
            case t.If(test, then, orelse):
                return evaluate(then if expect((yield evaluate(test, env, site)), bool) else orelse, env, site)
            case t.Binary("and" | "or" as operator, left, right):
                decided = expect((yield evaluate(left, env, site)), bool) == (operator == "or")
                return operator == "or" if decided else evaluate(right, env, site)
            case t.Seq(first, then):
                yield evaluate(first, env, site)
                return evaluate(then, env, site)
            case t.Case(subject, arms):
                found = yield evaluate(subject, env, site)
                for arm in arms:
                    if inner := try_bind(arm.param, found, env):
                        return evaluate(arm.body, inner, site)
                raise no_match(found)
            case t.Try(body, handler):
                return attempt(evaluate(body, env, site), handler, env, site)
            case t.Par(branches) | t.Racy(t.Par(branches)):
                return (yield fork(branches, env, tuple, type(term) is t.Racy, site))
            case t.Racy(body):
                return (yield fork([body], env, only, True, site))
            case t.Shared(name, start):
                return (yield placed(op.Allocate(Cell((yield evaluate(start, env, site)), name)), site))
            case t.Nu(binder, capacity, body):
                channel = Channel(binder.name, whole((yield evaluate(capacity, env, site)), "a capacity", 0))
                return evaluate(body, bind(binder, (yield placed(op.Allocate(channel), site)), env), site)
            case t.Send(target, message):
                to, what = yield evaluate_all([target, message], env, site)
                return (yield placed(op.Send(expect(to, Channel), what), site))
            case t.Receive() | t.Select():
                offers = term.arms if isinstance(term, t.Select) else [term]
                channels = yield evaluate_all([offer.channel for offer in offers], env, site)
                index, got = yield placed(op.Receive([expect(source, Channel) for source in channels]), site)
                return evaluate(offers[index].then.body, bind(offers[index].then.param, got, env), site)
            case (
                t.Binary() | t.Unary() | t.Fix() | t.Tuple() | t.List() | t.Record() | t.With() | t.Field()
                | t.Format() | t.Agent() | t.Tool()
            ):  # fmt: skip
                parts, combine = strict(term)
                return combine(*(yield evaluate_all(parts, env, site)))
        assert_never(term)
    except Failure as failure:
        raise failure.at(site) from None


def apply(function: Value, argument: Value, site: Span) -> Work:
    try:
        match function:
            case Closure(t.Lam(param, body), _, env):
                return evaluate(body, bind(param, argument, env), site)
            case Composition(first, second):
                return apply(second, (yield apply(first, argument, site)), site)
            case Unfolding(0):
                return argument
            case Unfolding(bound, step):
                return apply((yield apply(step, Unfolding(bound - 1, step), site)), argument, site)
            case Primitive():
                result = feed(function, argument)
            case Agent() | Tool():
                result = agents.call(function, argument)
            case _:
                raise stuck(f"expected a function, but found {kind_of(function)}")
        if isinstance(result, op.Invoke):
            called = result.function
            return apply(library(called) if type(called) is str else called, result.argument, site)
        return (yield placed(result, site)) if isinstance(result, op.Operation) else result
    except Failure as failure:
        raise failure.at(site) from None


def attempt(body: Work, handler: t.Lam, env: Env, site: Span) -> Work:
    try:
        return (yield body)
    except Failure as failure:
        if failure.fatal:
            raise
        return apply(Closure(handler, None, env), failure.record(), site)


def evaluate_all(terms: Sequence[t.Term], env: Env, site: Span) -> Work:
    values = []
    for term in terms:
        values.append((yield evaluate(term, env, site)))
    return values


def fork(branches: Sequence[t.Term], env: Env, gather: Any, racy: bool, site: Span) -> op.Operation:
    return placed(op.Fork([(term, env) for term in branches], gather, [term.span for term in branches], racy), site)


def placed(operation: op.Operation, site: Span) -> op.Operation:
    operation.span = site
    return operation


def look_up(name: str, env: Env) -> Value:
    while env:
        names, env = env
        if name in names:
            return names[name]
    return library(name)


def try_bind(pattern: t.Pattern, value: Value, env: Env) -> Env:
    found = matcher(pattern)(value)
    return None if found is None else ({name.name: v for name, v in zip(binders(pattern), found, strict=True)}, env)


def bind(pattern: t.Pattern, value: Value, env: Env) -> Env:
    if inner := ({pattern.name: value}, env) if type(pattern) is t.Name else try_bind(pattern, value, env):
        return inner
    raise no_match(value).at(pattern.span)


def recursive(name: str, function: t.Lam, env: Env) -> Env:
    names: dict[str, Value] = {}
    names[name] = Closure(function, None, (names, env))
    return names, env


@cache
def library(name: str) -> Value:
    if name in BUILTINS:
        return BUILTINS[name]
    function = standard().definition(name).value
    assert isinstance(function, t.Lam)
    return Closure(function, None, None)  # it finds itself, like any other library function, by its name


@define
class _Thread:
    """The evaluations under way in one process, and what the innermost is about to be given."""

    stack: list[Any]
    span: Span
    value: Value = None
    failure: Failure | None = None


class Recursive:
    """The evaluator as an engine. Its states change in place, so it can neither go back nor run ahead."""

    def begin(self, term: t.Term, names: Mapping[str, Value]) -> _Thread:
        return _Thread([evaluate(term, (names, None), term.span)], term.span)

    def branch(self, job: tuple[Any, Any], span: Span, index: int, count: int) -> _Thread:
        return _Thread([evaluate(*job, span) if isinstance(job[0], t.Term) else apply(*job, span)], span)

    def run(self, state: _Thread, fuel: int, direct: object) -> tuple[_Thread, op.Operation | None, int]:
        stack = state.stack
        for steps in range(1, fuel + 1):
            if not stack:
                return state, placed(op.Exit(state.value, state.failure), state.span), steps
            value, failure, state.value, state.failure = state.value, state.failure, None, None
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
                if type(wanted) is not GeneratorType:
                    return state, wanted, steps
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
