"""Calling the user's Python functions: tools, a stand-in for the model, and `approve`.

An `async` function is awaited. A plain one is called in the caller's own thread, or if that is an event loop's, in one
thread that the run keeps for the purpose. It gets another only where it would hold up another branch or a clock, unless
it changes nothing and has proved to be instant. A plain function may also give something to await.
"""

from collections.abc import Callable
from functools import partial
from math import inf
from time import perf_counter
from typing import TYPE_CHECKING, Generic, TypeVar

from attrs import define, field

from calculus.diagnostics import LampiError
from runtime.effects import IN_SEQUENCE, Await, OnThread, OtherWork
from runtime.keys import mask_failure
from runtime.tools.python import Function

if TYPE_CHECKING:
    from runtime.tools.threads import Threads

S = TypeVar("S")
_INSTANT, _PROOF = 0.0005, 16
"""A plain function that has taken under so many seconds so many times in a row counts as instant."""
_MOST_CAUSES = 1000


@define(eq=False)
class Callee(Generic[S]):
    """What the runtime knows of one function. `S` is what a call of it is about, such as a request's id."""

    function: Function
    """It takes one argument."""
    on_return: Callable[[S, object], object]
    """Makes the effect's result from the function's. It may raise, and that counts as the function's own failure."""
    on_raise: Callable[[S, BaseException], object]
    is_async: bool
    pool: str = "tools"
    """Whose spare threads it takes. A model's function that overlaps a tool must not move that to another thread."""
    instant_calls: int = 0


@define(eq=False)
class Caller:
    may_block: bool = True
    """False on an event loop that is someone else's."""
    blocking: bool = field(default=False, init=False)
    """Whether the driver's own thread is inside a function that changes nothing, and so may be cut off."""
    causes: dict[str, BaseException] = field(factory=dict, init=False)
    """By the id of a request, what the latest functions that failed had raised."""
    _threads: "dict[str, Threads]" = field(factory=dict, init=False)

    def call(self, callee: Callee[S], subject: S, argument: object, others: OtherWork, readonly: bool) -> object:
        """The effect's result, or an `Await` for it."""
        if callee.is_async:
            return Await(_awaited, callee, subject, callee.function, argument)
        # An instant function that changes nothing cannot be waiting for another branch to act.
        instant = readonly and others is OtherWork.CALLS and callee.instant_calls >= _PROOF
        in_sequence = others in IN_SEQUENCE
        if not (self.may_block and (in_sequence or instant)):
            return OnThread(self._on_thread, callee, subject, argument, in_sequence, readonly)
        self.blocking = readonly
        try:
            return _timed(callee, subject, argument, (Exception, SystemExit))
        finally:
            self.blocking = False

    def failed(self, id: str, problem: BaseException) -> str:
        """Keep an exception for `Result.cause`, and give it in words."""
        self.causes[id] = problem
        if len(self.causes) > _MOST_CAUSES:
            del self.causes[next(iter(self.causes))]
        return in_words(problem)

    def close(self) -> None:
        for threads in self._threads.values():
            threads.close()

    async def _on_thread(
        self, callee: Callee[S], subject: S, argument: object, in_sequence: bool, readonly: bool
    ) -> object:
        pool = "sequence" if in_sequence else callee.pool
        if pool not in self._threads:
            from runtime.tools.threads import Threads

            self._threads[pool] = Threads(1 if in_sequence else inf)
        work = partial(_timed, callee, subject, argument, (BaseException,))
        result = await self._threads[pool].call(work, must_finish=not readonly)
        return await result() if isinstance(result, Await) else result


def _timed(callee: Callee[S], subject: S, argument: object, caught: tuple[type[BaseException], ...]) -> object:
    began = perf_counter()
    try:
        value = callee.function(argument)
        if hasattr(value, "__await__"):
            callee.instant_calls = 0
            return Await(_awaited, callee, subject, lambda pending: pending, value)
        callee.instant_calls = callee.instant_calls + 1 if perf_counter() - began < _INSTANT else 0
        return callee.on_return(subject, value)
    except caught as problem:
        callee.instant_calls = 0
        return callee.on_raise(subject, problem)


async def _awaited(callee: Callee[S], subject: S, start: Function, argument: object) -> object:
    try:
        return callee.on_return(subject, await start(argument))
    except BaseException as problem:
        if _comes_from_outside(problem):
            raise
        return callee.on_raise(subject, problem)


def _comes_from_outside(problem: BaseException) -> bool:
    """A function may raise CancelledError by itself, and that is only its failure."""
    from asyncio import CancelledError, current_task

    if isinstance(problem, GeneratorExit | KeyboardInterrupt):
        return True
    task = current_task()
    return task is None or (isinstance(problem, CancelledError) and task.cancelling() > 0)


def is_async(function: Function) -> bool:
    from inspect import iscoroutinefunction

    return iscoroutinefunction(function) or iscoroutinefunction(type(function).__call__)


def in_words(problem: BaseException) -> str:
    text = problem.diagnostic.message if isinstance(problem, LampiError) else str(problem)
    return mask_failure(f"{type(problem).__name__}: {text}".removesuffix(": "))
