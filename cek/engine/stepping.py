"""An engine runs one process up to its next visible operation. This is their interface, and the CEK engine."""

from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any, Protocol

from calculus.source import Span
from calculus.syntax import terms as t
from cek.engine import rules
from cek.engine.agents import result
from cek.engine.frames import State, about, apply, bottom, frame_span, innermost_try, place, unwind
from cek.engine.operations import Await, Operation, Use
from cek.requests import Answer, Data, Fault, Tool
from cek.values.data import to_data
from cek.values.kinds import Failure, Value, Wait

Direct = Mapping[Tool, Callable[[Data], Any]]


class Engine(Protocol):
    def begin(self, term: t.Term, names: Mapping[str, Value]) -> Any:
        """The state of the main process."""

    def branch(self, job: tuple[Any, Any], span: Span, index: int, count: int) -> Any:
        """The state of one branch of a fork."""

    def run(self, state: Any, fuel: int, direct: Direct) -> tuple[Any, Operation | None, int]:
        """Take at most `fuel` steps. Gives the new state, the operation that it reached, and the steps taken.

        It may answer the tools of `direct` with their functions, and go on.
        """

    def resume(self, state: Any, value: Value) -> Any:
        """Give an operation its result."""

    def throw(self, state: Any, failure: Failure) -> Any:
        """Make an operation fail."""

    def catches(self, state: Any) -> bool:
        """Whether the process is inside a `try`."""

    def depth(self, state: Any) -> int:
        """How many frames wait for a value."""


def too_deep() -> Failure:
    return Failure("limit", "this value is nested too deeply", fatal=True)


class Cek:
    def __init__(self, fine: bool = False) -> None:
        self.fine = fine

    def begin(self, term: t.Term, names: Mapping[str, Value]) -> State:
        body = term
        while isinstance(body, t.Let):
            body = body.body
        return rules.stage(term, self.fine, names), (), bottom(body.span)

    def branch(self, job: tuple[Any, Any], span: Span, index: int, count: int) -> State:
        kont = bottom(span, index, count)
        return (*job, kont) if type(job[0]) is FunctionType else apply(job[0], job[1], span, kont)

    def run(self, state: State, fuel: int, direct: Direct) -> tuple[State, Operation | None, int]:
        rule, x, kont = state
        steps = 0
        try:
            for steps in range(1, fuel + 1):
                rule, x, kont = rule(x, kont)
                if rule is None:
                    if not direct or type(x) is not Use or x.tool not in direct:
                        return (None, x, kont), x, steps
                    found = direct[x.tool](x.argument if type(x.argument) is int else to_data(x.argument))
                    if type(found) is not x.tool.plain_result:
                        found = result(x, found if type(found) is Fault else Answer(found))
                    rule, x = kont[0], found
        except Wait as wait:
            operation = Await(wait.unknown)
            operation.span = position((rule, x, kont))
            return (rule, x, kont), operation, steps - 1
        except (Failure, RecursionError) as problem:
            failure = problem.with_traceback(None) if isinstance(problem, Failure) else too_deep()
            return (unwind, failure.at(position((rule, x, kont))), kont), None, steps
        return (rule, x, kont), None, steps

    def resume(self, state: State, value: Value) -> State:
        kont = state[2]
        return kont[0], value, kont

    def throw(self, state: State, failure: Failure) -> State:
        return unwind, failure, state[2]

    def catches(self, state: State) -> bool:
        return innermost_try(state[2]) is not None

    def depth(self, state: State) -> int:
        kont, depth = state[2], 0
        while kont is not None:
            kont, depth = kont[1], depth + 1
        return depth


def inspects(state: State) -> bool:
    """Whether the result of the operation that a process has reached will be branched on at once."""
    kont = state[2]
    return about((kont[1] if about(kont[0]).frame == "LibraryK" else kont)[0]).inspects


def position(state: State) -> Span:
    """Where a process is, in the user's own code if it can be told."""
    rule, x, kont = state
    if rule is None or rule is unwind:
        return place(x.span, kont)
    term = about(rule).term
    return place(term.span if term else frame_span(kont), kont)
