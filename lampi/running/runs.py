"""Checking, starting and resuming a `Program` in this process, and making a `Result` of the run."""

import sys
from collections.abc import Mapping
from contextlib import ExitStack, closing
from decimal import Decimal
from functools import cache, partial
from typing import TYPE_CHECKING

from attrs import evolve

from calculus import check as checker
from calculus.diagnostics import error
from calculus.limits import fewer_collections
from calculus.program import Program
from cek.requests import Cost
from lampi.running.interrupts import name_in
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
from runtime.replay import paused
from runtime.replay.deciding import Ruling
from runtime.replay.recording import Recording
from runtime.runs import Run
from runtime.tools.neighbours import Neighbours

if TYPE_CHECKING:
    from calculus.check.report import Report


def check(
    program: Program,
    input: object,
    *,
    model: str | None = None,
    base_url: str | None = None,
    price: Mapping[str, object] | None = None,
    assume_tokens: int = checker.ASSUMED_TOKENS,
) -> "Report":
    from runtime.estimate import Estimate, estimate

    options = Options(input=as_data(input, "the input"), model=model, base_url=base_url, price=price)
    prices = cache(partial(rates, options))
    given = options.input_term(program)
    report = checker.check(program, input=given, prices=prices, assumed_tokens=assume_tokens, model=model)
    expected = Estimate(Decimal(0), ()) if report.cost.calls == 0 else estimate(program, options, report.confluent)
    return evolve(report, cost=report.cost.expecting(*expected))


@fewer_collections()
def start(program: Program, input: object, given: RunOptions, rebuild: Rebuild) -> Run:
    """`rebuild` is for the program of the run that `fork` names."""
    refuse_unknown(given, RunOptions)
    options = settle(program, input, given)
    fork = given.get("fork")
    if fork and not isinstance(fork, Recording):
        from lampi.running.forks import forked

        fork = open_recording(forked(fork, options.simulate), rebuild, with_keys=True)
    stored = stored_form(program) if is_journalled(options, given) else None
    return Run.start(program, options, live_objects(given), stored, fork or None)


def is_journalled(options: Options, given: Mapping[str, object]) -> bool:
    if given.get("journal") is not None:
        return bool(given["journal"])
    ipython = sys.modules.get("IPython")
    return not options.simulate or bool(ipython and ipython.get_ipython())  # a notebook shows the trace of a result


def reopen(run: str | None, given: ResumeOptions, rebuild: Rebuild) -> Run:
    from runtime.journal import batches

    ruling, given = ruling_of(given)
    if isinstance(run, str) and (batch := batches.find(run)):
        raise error("config", f"{batch} is a batch, and not one run", hint=f'use `lampi.resume_batch("{batch}")`')
    id = find(run)
    return go_on(id, ruling and ruling.within(id), given, rebuild)


@fewer_collections()
def go_on(id: str, ruling: Ruling | None, given: Mapping[str, object], rebuild: Rebuild) -> Run:
    """A run of a batch that has no budget or ledger of its own spends what the batch has left."""
    from runtime.journal import batches
    from runtime.journal.writing import Journal

    with ExitStack() as held:
        kept = paused.take(id, given.get("max_steps"))
        journal, header, history = Journal.reopen(id, kept.bookmark if kept else None)
        held.callback(journal.close)
        machine = None
        if kept and journal.is_at_the_bookmark:
            machine, rebuild = kept.machine, lambda stored: kept.program
        if header.temporal:
            problem = f"the run {id} lives on Temporal, and this is only a copy"
            raise error("config", problem, hint=f'use `lampi.Temporal("{header.temporal}").resume(…)`')
        changes, live = recorded_options(given), live_objects(given)
        if given.get("model"):
            changes["own_model"] = True
        if header.in_batch:
            changes["lent"] = False
        earlier = recording_of(id, header, history, rebuild)
        if header.line:
            batches.going_on(header.line, id)
            had_its_own = "budget" in history.changes and not header.in_batch  # on Temporal it was only lent
            if not (live.ledger or "budget" in changes or had_its_own):
                batch = held.enter_context(closing(batches.BatchJournal(header.line.batch)))
                ledger = earlier.options.changed(changes).ledger()
                ledger.budget, ledger.spent = batch.budget_and_spent(apart_from=id)
                live = evolve(live, ledger=ledger)
        run = Run.resume(earlier, journal, live, changes, ruling, machine)
        run.held.push(held.pop_all())
        return run


def replayed(recorded: Recording, cost: Cost, functions: Neighbours | None = None) -> Result:
    machine, ending = recorded.replay()
    program, options, notes = recorded.program, recorded.options, recorded.history.notes
    return Result.of(ending, machine.store(), cost, recorded.id, program, options, notes, functions=functions)


def finish(run: Run) -> Result:
    """Ctrl-C gives a result that is `stopped`."""
    return _result(run, run.finish())


async def afinish(run: Run, pace: Pace | None = None) -> Result:
    from asyncio import CancelledError

    try:
        return _result(run, await run.afinish(pace))
    except CancelledError as cancelled:
        name_in(cancelled, "run", run.id, "lampi.resume")
        raise


def unless_interrupted(result: Result) -> Result:
    """Ctrl-C must stop the caller's own loop too."""
    if result.status == "stopped" and result.error and result.error.kind == "interrupted":
        raise name_in(KeyboardInterrupt(), "run", result.run, "lampi.resume")
    return result


def _result(run: Run, ending: Ending) -> Result:
    store, log = run.machine.store(), run.log
    live = run.cause_of(ending), run.world.tools.neighbours
    return Result.of(ending, store, log.cost, run.id, run.program, run.options, log.notes, *live)
