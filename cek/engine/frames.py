"""The states of the CEK machine, and the rules that belong to no one term: applying, failing and ending.

A state is `(rule, env, κ)`, about to evaluate a term, or `(κ[0], value, κ)`, about to return a value to the
frame κ. Either way a step is `rule(x, κ)`. A frame is `(rule, next frame, …)`, an environment a tuple of values.
`(None, operation, κ)` waits for the scheduler. All are tuples, so a state that was kept stays valid.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

from calculus.source import Span
from calculus.syntax import terms as t
from cek.engine import agents
from cek.engine.builtins import feed
from cek.engine.operations import Exit, Invoke, LeaveTry, Operation
from cek.requests import Agent, Tool
from cek.values.kinds import Closure, Composition, Failure, Primitive, Unfolding, Value, kind_of, known, stuck

Env: TypeAlias = tuple[Value, ...]
Frame: TypeAlias = tuple[Any, ...]
State: TypeAlias = tuple[Any, Any, Frame]
Rule: TypeAlias = Callable[[Any, Frame], State]

_SEARCH = 100  # frames to look through for the user's own code


class About(NamedTuple):
    """What a rule is called and where it comes from."""

    name: str
    frame: str | None = None
    """For a rule that takes a returned value, the name of its frame."""
    term: t.Term | None = None
    """The term that it was staged from. The frames of this module hold theirs last."""
    scope: Any = None
    """The names of the environment, which a staged frame holds third."""
    hole: t.Term | None = None
    """The part of `term` whose value the frame waits for."""
    inspects: bool = False
    """The frame branches on that value before it does anything else."""


def named(rule: Rule, about: About) -> Rule:
    rule.__dict__["about"] = about
    return rule


def about(rule: Rule) -> About:
    found: About = rule.__dict__["about"]
    return found


def _rule(name: str, frame: str | None = None) -> Callable[[Rule], Rule]:
    return lambda rule: named(rule, About(name, frame))


def frames(kont: Frame | None) -> Iterator[Frame]:
    while kont is not None:
        yield kont
        kont = kont[1]


def frame_span(frame: Frame) -> Span:
    term = frame[0].about.term
    span: Span = term.span if term else frame[-1]
    return span


def place(span: Span, kont: Frame) -> Span:
    """`span` if it is the user's, or else the nearest place of theirs that waits for it."""
    found, left = span, _SEARCH
    while found.source.library:
        if kont is None or not left:
            return span
        found, kont, left = frame_span(kont), kont[1], left - 1
    return found


def proceed(result: Value, span: Span, kont: Frame) -> State:
    """Go on with what a builtin gave: a value, an operation, or a function to apply."""
    if isinstance(result, Operation):
        result.span = place(span, kont) if span.source.library else span
        return None, result, kont
    if type(result) is Invoke:
        function = result.function
        if type(function) is str:
            from cek.engine.rules import library  # staging needs this module, and builtins need staged code

            function = library(function, fine=False)
        return apply(function, result.argument, span, enter_library(span, kont))
    return kont[0], result, kont


def apply(function: Value, argument: Value, span: Span, kont: Frame) -> State:
    frame = awaiting(function, span, kont)
    return frame[0], argument, frame


def awaiting(function: Value, span: Span, kont: Frame) -> Frame:
    """`FunK(function) :: κ`, whose rule depends on the kind of function."""
    rule = _APPLY.get(type(function), _resolve)
    return (_bound if rule is _unfold and not function.bound else rule), kont, function, span


@_rule("Beta", "FunK")
def beta(argument: Value, frame: Frame) -> State:
    """⟨v, FunK(λx.e, ρ) :: κ⟩ → ⟨e, ρ[x ↦ v], κ⟩"""
    function = frame[2]
    return function.code.body, function.env + (function, argument), frame[1]  # noqa: RUF005


@_rule("Delta", "FunK")
def _delta(argument: Value, frame: Frame) -> State:
    """⟨v, FunK(p) :: κ⟩ → ⟨δ(p, v), κ⟩"""
    return proceed(feed(frame[2], argument), frame[3], frame[1])


@_rule("Oracle", "FunK")
def _oracle(argument: Value, frame: Frame) -> State:
    """⟨v, FunK(a) :: κ⟩ → ⟨ask a v, κ⟩, for an agent or a tool"""
    return proceed(agents.call(frame[2], argument), frame[3], frame[1])


@_rule("Compose", "FunK")
def _compose(argument: Value, frame: Frame) -> State:
    """⟨v, FunK(f >> g) :: κ⟩ → ⟨v, FunK(f) :: FunK(g) :: κ⟩"""
    _, kont, both, span = frame
    return apply(both.first, argument, span, awaiting(both.second, span, kont))


@_rule("Y-Unfold", "FunK")
def _unfold(argument: Value, frame: Frame) -> State:
    """⟨v, FunK(Y_n f) :: κ⟩ → ⟨Y_(n-1) f, FunK(f) :: GiveK(v) :: κ⟩"""
    _, kont, fix, span = frame
    f = fix.function
    if type(f) is Closure and f.code.curried:
        f = f.code.curried(f.env + (f, Unfolding(fix.bound - 1, f)))  # noqa: RUF005
        return f.code.body, f.env + (f, argument), kont  # noqa: RUF005
    return apply(f, Unfolding(fix.bound - 1, f), span, (_give, kont, argument, span))


@_rule("Y-Bound", "FunK")
def _bound(argument: Value, frame: Frame) -> State:
    """⟨v, FunK(Y_0 f) :: κ⟩ → ⟨v, κ⟩"""
    return frame[1][0], argument, frame[1]


@_rule("Give", "GiveK")
def _give(function: Value, frame: Frame) -> State:
    """⟨f, GiveK(v) :: κ⟩ → ⟨v, FunK(f) :: κ⟩"""
    return apply(function, frame[2], frame[3], frame[1])


@_rule("Resolve", "FunK")
def _resolve(argument: Value, frame: Frame) -> State:
    """⟨v, FunK(u) :: κ⟩ → ⟨v, FunK(f) :: κ⟩, once the unknown u is f"""
    function = known(frame[2])
    if type(function) not in _APPLY:
        raise stuck(f"expected a function, but found {kind_of(function)}")
    return apply(function, argument, frame[3], frame[1])


_APPLY = {Closure: beta, Primitive: _delta, Agent: _oracle, Tool: _oracle, Composition: _compose, Unfolding: _unfold}


def enter_library(span: Span, kont: Frame) -> Frame:
    """Remember where the user's code called the library. One such frame replaces another, so tail calls stay flat."""
    if span.source.library:
        return kont
    return _leave_library, (kont[1] if kont[0] is _leave_library else kont), span


@_rule("Return", "LibraryK")
def _leave_library(value: Value, frame: Frame) -> State:
    """⟨v, LibraryK :: κ⟩ → ⟨v, κ⟩"""
    return frame[1][0], value, frame[1]


@_rule("Unwind")
def unwind(failure: Failure, kont: Frame) -> State:
    """⟨fail, … :: TryK(h, ρ) :: κ⟩ → ⟨err, CatchK(h, ρ) :: κ⟩; with no TryK the process ends in failure"""
    guard = None if failure.fatal else innermost_try(kont)
    if guard is None:
        return proceed(Exit(failure=failure), failure.span, kont)
    _, rest, env, mark, catch = guard
    return proceed(LeaveTry(mark, failure.record()), failure.span, (catch, rest, env))


def innermost_try(kont: Frame) -> Frame | None:
    return next((frame for frame in frames(kont) if about(frame[0]).frame == "TryK"), None)


def _ending(name: str, frame: str) -> Rule:
    def end(value: Value, kont: Frame) -> State:
        """⟨v, κ⟩ → exit v, for the κ at the bottom of a process"""
        operation = Exit(value)
        operation.span = kont[2]
        return None, operation, kont

    return named(end, About(name, frame))


_HALT, _BRANCH = _ending("Halt", "HaltK"), _ending("Branch-Done", "BranchK")
_PAIR = _ending("Pair-Left", "PairLK"), _ending("Pair-Right", "PairRK")


def bottom(span: Span, index: int | None = None, count: int = 0) -> Frame:
    """The last frame of the main process, or of one branch among `count`."""
    return _HALT if index is None else _PAIR[index] if count == 2 else _BRANCH, None, span
