"""Checking, starting and resuming a `Program` in this process, and making a `Result` of the run."""

import sys
from collections.abc import Mapping
from functools import cache, partial
from typing import TYPE_CHECKING, TypeVar

from attrs import evolve

from calculus import check as checker
from calculus.diagnostics import error
from calculus.program import Program
from lampi.running.options import (
    ResumeOptions,
    RunOptions,
    as_data,
    live_objects,
    recorded_options,
    refuse_unknown,
    ruling_of,
    settle,
)
from lampi.running.recordings import Rebuild, find, open_recording, recording_of
from lampi.running.result import Result
from lampi.running.sources import stored_form
from runtime.driver import Pace
from runtime.ending import Ending
from runtime.options import Options
from runtime.policy.routes import rates
from runtime.replay.recording import Recording
from runtime.runs import Run

if TYPE_CHECKING:
    from calculus.check.report import Report

Stop = TypeVar("Stop", bound=BaseException)


def check(
    program: Program,
    input: object,
    *,
    model: str | None = None,
    base_url: str | None = None,
    price: Mapping[str, object] | None = None,
    assume_tokens: int = checker.ASSUMED_TOKENS,
) -> "Report":
    options = Options(input=as_data(input, "the input"), model=model, base_url=base_url, price=price)
    prices = cache(partial(rates, options))
    given = options.input_term(program)
    return checker.check(program, input=given, prices=prices, assumed_tokens=assume_tokens, model=model)


def start(program: Program, input: object, given: RunOptions, rebuild: Rebuild) -> Run:
    """`rebuild` is for the program of the run that `fork` names."""
    refuse_unknown(given, RunOptions)
    options = settle(program, input, given)
    journal = given.get("journal")
    if journal is None:
        journal = not options.simulate or "IPython" in sys.modules  # a notebook shows the trace of a result
    fork = given.get("fork")
    if fork and not isinstance(fork, Recording):
        fork = open_recording(fork, rebuild, with_keys=True)
    return Run.start(program, options, live_objects(given), stored_form(program) if journal else None, fork or None)


def reopen(run: str | None, given: ResumeOptions, rebuild: Rebuild) -> Run:
    from runtime.journal.store import Journal

    ruling, given = ruling_of(given)
    journal, header, history = Journal.reopen(find(run))
    try:
        if header.temporal:
            problem = f"the run {journal.id} lives on Temporal, and this is only a copy"
            raise error("config", problem, hint=f'use `lampi.Temporal("{header.temporal}").resume(…)`')
        changes = recorded_options(given)
        if given.get("model"):
            changes["own_model"] = True
        if header.in_batch:
            changes["lent"] = False
        earlier = recording_of(journal.id, header, history, rebuild)
        return Run.resume(earlier, journal, live_objects(given), changes, ruling)
    except BaseException:
        journal.close()
        raise


def finish(run: Run) -> Result:
    """Ctrl-C gives a result that is `stopped`."""
    return _result(run, run.finish())


async def afinish(run: Run, pace: Pace | None = None) -> Result:
    from asyncio import CancelledError

    try:
        return _result(run, await run.afinish(pace))
    except CancelledError as cancelled:
        name_the_run(cancelled, run.id)
        raise


def unless_interrupted(result: Result) -> Result:
    """Ctrl-C must stop the caller's own loop too."""
    if result.status == "stopped" and result.error and result.error.kind == "interrupted":
        raise name_the_run(KeyboardInterrupt(), result.run)
    return result


def name_the_run(stop: Stop, run: str | None, through: str = "lampi") -> Stop:
    """Make an exception say what it stopped. A cancellation keeps any message that it has: anyio relies on that."""
    vars(stop)["run"] = run
    advice = f'go on with {through}.resume("{run}")'
    if run and stop.args:
        stop.add_note(advice)
    elif run:
        stop.args = (advice,)
    return stop


def _result(run: Run, ending: Ending) -> Result:
    result = Result.of(ending, run.machine.store(), run.log.cost, run.id, run.program, run.options, run.log.notes)
    return evolve(result, cause=run.cause_of(ending))
