"""The rules by which a process ends: with a value at the bottom of its continuation, or with a failure."""

from calculus.source import Span
from cek.engine.applying import proceed
from cek.engine.frames import FrameKind, innermost_try, named
from cek.engine.operations import Exit, LeaveTry
from cek.engine.states import Frame, Rule, State
from cek.values.failures import Failure
from cek.values.kinds import Value


@named("Unwind")
def unwind(failure: Failure, kont: Frame) -> State:
    """drop the frames up to the nearest TryK; with none, the process fails"""
    guard = None if failure.fatal else innermost_try(kont)
    if guard is None:
        return proceed(Exit(failure=failure), failure.span, kont)
    _, env, mark, catch, below = guard
    return proceed(LeaveTry(mark, failure.record()), failure.span, (catch, env, below))


def _exit_rule(name: str, frame_name: str) -> Rule:
    @named(name, FrameKind(frame_name))
    def end(value: Value, frame: Frame) -> State:
        """⟨v, κ⟩ → ⟨exit v⟩"""
        _, span, _ = frame
        operation = Exit(value)
        operation.span = span
        return None, operation, frame

    return end


_HALT = _exit_rule("Halt", "HaltK")
_BRANCH = _exit_rule("Branch-Done", "BranchK")
_PAIR = _exit_rule("Pair-Left", "PairLK"), _exit_rule("Pair-Right", "PairRK")


def main_frame(span: Span) -> Frame:
    """The bottom of the main process."""
    return _HALT, span, None


def branch_frame(span: Span, index: int, count: int) -> Frame:
    """The bottom of one branch among `count`."""
    return _PAIR[index] if count == 2 else _BRANCH, span, None
