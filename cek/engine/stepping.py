"""The CEK machine as an engine: the loop that takes one step after another."""

from collections.abc import Mapping

from calculus import core
from calculus.library import Library
from calculus.source import Span
from cek.engine import rules
from cek.engine.applying import apply, library_frame
from cek.engine.ending import branch_frame, main_frame, unwind
from cek.engine.frames import about, frames, innermost_try, kind_of, place
from cek.engine.operations import Apply, Await, EnterKernel, Job, Operation
from cek.engine.states import RULE, Frame, State
from cek.values.failures import Failure, too_deep
from cek.values.kinds import Value, Wait


class Cek:
    def __init__(self, library: Library, fine: bool = False) -> None:
        self.library = library
        self.fine = fine

    def begin(self, term: core.Term, names: Mapping[str, Value]) -> State:
        body = term
        while isinstance(body, core.Let):
            body = body.body
        return rules.stage(term, self.library, self.fine, names), (), main_frame(body.source.span)

    def branch(self, job: Job, span: Span, index: int, count: int) -> State:
        kont = branch_frame(span, index, count)
        if isinstance(job, Apply):
            return apply(job.function, job.argument, span, kont)
        return job.code, job.env, kont

    def run(self, state: State, fuel: int) -> tuple[State, Operation | None, int]:
        """A step that raises has changed nothing, so the state before it is still in hand."""
        rule, subject, kont = state
        assert rule
        steps = 0
        try:
            while steps < fuel:
                steps += 1
                rule, subject, kont = rule(subject, kont)
                if rule is None:
                    if type(subject) is not EnterKernel:
                        return (None, subject, kont), subject, steps
                    rule, subject, kont = self._enter_kernel(subject, kont)
                    assert rule
        except Wait as wait:
            operation = Await(wait.unknown)
            operation.span = self.position((rule, subject, kont))
            return (rule, subject, kont), operation, steps - 1
        except (Failure, RecursionError) as problem:
            failure = problem.with_traceback(None) if isinstance(problem, Failure) else too_deep()
            failure = failure.at(self.position((rule, subject, kont)))
            return (unwind, failure, kont), None, steps
        return (rule, subject, kont), None, steps

    def _enter_kernel(self, call: EnterKernel, kont: Frame) -> State:
        """The rules are shared by all programs, so it is the engine that knows whose kernel is meant."""
        function = rules.standard_value(call.name, self.library, False)
        return apply(function, call.argument, call.span, library_frame(call.span, kont))

    def resume(self, state: State, value: Value) -> State:
        _, _, kont = state
        return kont[RULE], value, kont

    def throw(self, state: State, failure: Failure) -> State:
        _, _, kont = state
        return unwind, failure, kont

    def catches(self, state: State) -> bool:
        _, _, kont = state
        return innermost_try(kont) is not None

    def depth(self, state: State) -> int:
        _, _, kont = state
        return sum(1 for _ in frames(kont))

    def position(self, state: State) -> Span:
        _, _, kont = state
        return place(exact_position(state), kont)


def exact_position(state: State) -> Span:
    """Where a process is, even if that is inside the library."""
    rule, subject, kont = state
    if rule is None or rule is unwind:
        span: Span = subject.span
        return span
    term = about(rule).term
    return term.span if term else kind_of(kont).span(kont)
