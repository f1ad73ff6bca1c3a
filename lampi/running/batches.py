"""One program over many inputs, with one budget."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import TypeAlias

from attrs import define

from calculus.check import admit, takes_input
from calculus.diagnostics import Diagnostic, LampiError, error
from calculus.program import Program
from cek.requests import FREE
from lampi.running import runs
from lampi.running.options import RunOptions, refuse_unknown, settle
from lampi.running.recordings import Rebuild
from lampi.running.result import Result
from runtime.ending import Ending
from runtime.options import Options
from runtime.runs import Run

Listener: TypeAlias = Callable[[int, Result], object]
"""Told of each input's index and result, as soon as its run ends."""
_MOST_AT_ONCE = 128  # each run holds some open files


@define
class Batch:
    program: Program
    inputs: Sequence[object]
    """A `Diagnostic` stands for an input that could not be read."""
    given: RunOptions
    options: Options
    """The batch's own: its budget is for all the runs together."""
    on_result: Listener

    @staticmethod
    def of(program: Program, inputs: Iterable[object], given: RunOptions, listener: Listener | None) -> "Batch":
        """Raises LampiError for what is wrong whatever the input."""
        refuse_unknown(given, RunOptions)
        if isinstance(inputs, str | Mapping):
            raise TypeError("the inputs of a batch are a list, with one item for each run")
        options = settle(program, None, {**given, "untyped": True})
        if not given.get("untyped"):
            admit(program)
            if not takes_input(program):
                hint = "write `let main input = …`"
                raise error("config", "`main` takes no input, so there is no batch", program.main.pattern.span, hint)
        return Batch(program, list(inputs), given, options, listener or (lambda index, result: None))

    @property
    def width(self) -> int:
        return min(self.options.max_in_flight, _MOST_AT_ONCE, len(self.inputs))

    async def each(self, one: Callable[[object], Awaitable[Result]], stop: asyncio.Event) -> list[Result]:
        """A result for every input, come what may to its run."""
        results: dict[int, Result] = {}
        waiting = enumerate(self.inputs)

        async def work() -> None:
            for index, input in waiting:
                await asyncio.sleep(0)  # a simulated run never waits, and Ctrl-C needs its turn
                try:
                    if isinstance(input, Diagnostic):
                        raise LampiError(input)
                    if stop.is_set():
                        raise error("interrupted", "the batch was interrupted before this input")
                    results[index] = await one(input)
                except LampiError as problem:
                    results[index] = self.refused(problem.diagnostic)
                self.on_result(index, results[index])

        workers = [asyncio.create_task(work()) for _ in range(self.width)]
        try:
            await asyncio.gather(*workers)
        except Exception:
            stop.set()
            await asyncio.gather(*workers, return_exceptions=True)
            raise
        return [results[index] for index in range(len(results))]

    def refused(self, problem: Diagnostic, run: str | None = None) -> Result:
        status = "stopped" if problem.kind == "interrupted" else "rejected"
        return Result.of(Ending(status, error=problem), {}, FREE, run, self.program, self.options)

    async def locally(self, rebuild: Rebuild, stop: asyncio.Event) -> list[Result]:
        ledger = self.given.get("ledger") or self.options.ledger()
        running: set[Run] = set()
        # A run has no budget of its own, so resuming it cannot pass the batch's unless a new one is given.
        given: RunOptions = {**self.given, "budget": 0, "ledger": ledger}

        async def one(input: object) -> Result:
            run = runs.start(self.program, input, given, rebuild)
            running.add(run)
            try:
                return await runs.afinish(run)
            finally:
                running.remove(run)

        async def interrupt() -> None:
            await stop.wait()
            for run in running:
                run.driver.interrupt()

        watching = asyncio.create_task(interrupt())
        try:
            return await self.each(one, stop)
        finally:
            watching.cancel()
