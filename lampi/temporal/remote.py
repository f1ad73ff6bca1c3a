"""Runs on Temporal, from the client's side: what is sent, the wait, and the copy that the local journal keeps."""

import asyncio
import os
from collections.abc import Callable, Mapping
from contextlib import closing
from decimal import ROUND_DOWN, Decimal
from inspect import isawaitable
from typing import Any

from attrs import define, evolve, field

from calculus.diagnostics import Diagnostic, LampiError, error
from calculus.program import Program
from calculus.syntax.printer import show_program
from cek.requests import Data
from lampi import api
from lampi.batches import Batch
from lampi.files import is_team
from lampi.running.result import Result
from runtime.driver import Ending
from runtime.journal import store as journal
from runtime.journal.records import Record, cost_from_data, cost_to_data
from runtime.ledger import Claim, Ledger
from runtime.options import Options
from runtime.policy.policy import Question
from runtime.runs import Live, Run
from runtime.temporal.client import Cluster, Found
from runtime.temporal.state import State, error_from_data, program_in

_NOT_SENT = {
    "tools": "give the functions to the workers",
    "trust": "start the workers with `--trust URL`",
    "on_event": "`lampi trace` shows the calls of a run",
    "ledger": "a batch shares one budget",
    "providers": "the workers make the calls",
    "fork": "fork it on this machine",
}


def refuse_local(given: Mapping[str, Any]) -> None:
    for name, hint in _NOT_SENT.items():
        if given.get(name):
            raise error("config", f"a run on Temporal cannot be given `{name}`", hint=hint)
    if callable(given.get("model")):
        raise error("config", "a Python function cannot be the model of a run on Temporal", hint="name a model")


def sources_for(program: Program) -> list[list[str]]:
    """A team goes as the lampi source that it stands for, so a worker reads one language and none of its own files."""
    sources = api.sources_of(program)
    if is_team(program.sources[0]) and sources[0][0] == program.sources[0].name:
        sources = [[f"{sources[0][0]}.lampi", show_program(program.declarations)]]
    program_in(sources)  # it may be too long
    return sources


def new_state(sources: list[list[str]], options: Options, **more: Data) -> State:
    return State({"sources": sources, "folder": "", "options": options.to_data(), **more})


@define
class Remote:
    cluster: Cluster
    stop: asyncio.Event
    given: Mapping[str, Any]
    _asking: asyncio.Lock = field(factory=asyncio.Lock, init=False)

    async def follow(self, id: str, execution: str) -> Found:
        """Wait for a run's ending. If it stops for a decision that `approve` makes, let it go on."""
        while True:
            found = await self.cluster.wait(id, execution, self.stop)
            if not (decisions := await self._decisions(found)):
                return found
            execution = await self.cluster.resume(found, decisions)

    async def resume(self, id: str, decision: Data) -> Result:
        found, changes = await self.cluster.find(id), api.recorded_options(self.given)
        ending = found.state.ending
        if ending is None:
            if changes or decision is not None:
                hint = "resume it with no change to wait for it; Ctrl-C then stops it"
                raise error("config", f"the run {id} is still going on", hint=hint)
            return self.result(await self.follow(id, found.execution))
        if _outgrown(found) or (ending["status"] == "ok" and decision is None):
            return self.result(found)
        if found.state.header.get("batch"):
            changes.setdefault("budget", 0)  # what it did not spend went back to the batch
        history, records = found.state.history(), list[Record]()
        options = Options(**{**found.state.header["options"], **history.options, **changes})
        run = Run(program_in(found.state.header["sources"]), options, Live(), "", history)
        run.log.store = records.extend
        run.take_up(changes, decision)
        run.log.flush()
        await self.cluster.require_worker()
        return self.result(await self.follow(id, await self.cluster.resume(found, records)))

    def result(self, found: Found) -> Result:
        header, ending = found.state.header, found.state.ending
        assert ending
        if self.given.get("journal") is not False:
            self.copy(found)
        program = program_in(header["sources"])
        end = Ending(ending["status"], ending["value"], ending["error"] and error_from_data(ending["error"], program))
        cost = cost_from_data(ending["cost"])
        return Result.of(end, ending["store"], cost, found.id, program, Options(**header["options"]))

    def copy(self, found: Found) -> None:
        """Put a run in the local journal, for `trace`, `replay` and `runs`. It is marked as living elsewhere."""
        if (journal.home() / found.id).exists():
            if not journal.header_of(found.id).get("temporal"):
                return  # it has gone on here
            journal.delete(found.id)
        header, records = {**found.state.header, "folder": os.getcwd()}, found.state.records()
        if not _outgrown(found):
            header |= {"temporal": self.cluster.address, "namespace": self.cluster.client.namespace}
        if found.state.ending is None:
            going = Diagnostic("interrupted", "it was still going on, on Temporal").to_json()
            records.append(["end", "running", going, cost_to_data(found.state.history().cost), 0])
        with closing(journal.Journal.create(header, found.id)) as copy:
            copy.store(records)

    async def batch(self, batch: Batch) -> list[Result]:
        """Each run is lent a share of the budget, and a further one whenever it stops for more.

        So the runs together cannot overspend even if this process dies.
        """
        sources, ledger = sources_for(batch.program), Ledger(batch.options.budget, max(batch.width, 1))
        outage: list[LampiError] = []
        await self.cluster.require_worker()

        async def one(input: Data) -> Result:
            options, id = api.settle(batch.program, input, batch.given), journal.new_id()
            share, spent, found = await _share(ledger, Decimal(0), Decimal(0)), Decimal(0), None
            while share is not None:
                used = Decimal(0)
                try:
                    if outage:
                        raise outage[0]
                    if found:
                        execution = await self.cluster.resume(found, [["options", {"budget": str(spent + share)}]])
                    else:
                        state = new_state(sources, evolve(options, budget=share), batch=True)
                        execution = await self.cluster.start(id, state)
                    used = share  # until it is known to be less
                    found = await self.follow(id, execution)
                    assert found.state.ending
                    used = cost_from_data(found.state.ending["cost"]).usd - spent
                except LampiError as problem:
                    if not (outage or self.stop.is_set()):
                        await _noting(self.cluster.require_worker, outage)
                    refused = batch.refused(problem.diagnostic, id if used or found else None)
                    return evolve(refused, cost=self.result(found).cost) if found else refused
                finally:
                    ledger.settle(share, used)
                spent += used
                if (found.state.ending["error"] or [""])[0] != "budget" or self.stop.is_set():
                    return await asyncio.to_thread(self.result, found)  # its copy waits for the disk
                share = await _share(ledger, Decimal(found.state.ending["needs"]), spent)
            assert found
            return _out_of_money(self.result(found), ledger)

        return await batch.each(one, self.stop)

    async def _decisions(self, found: Found) -> list[Record]:
        approve, decisions = self.given.get("approve"), list[Record]()
        assert found.state.ending
        if not approve or self.stop.is_set() or (found.state.ending["error"] or [""])[0] != "approval":
            return []
        async with self._asking:
            for question in (Question(*fields) for fields in found.state.ending["questions"]):
                decision = await _unless(self.stop, approve, question)
                if isinstance(decision, bool):  # only True approves: the text "no" must not
                    decisions.append(["decided", question.id, decision])
        return decisions


async def _unless(stop: asyncio.Event, function: Callable[[Question], Any], question: Question) -> object:
    """What a function that may block or wait gives, or None if `stop` comes first."""
    from runtime.threads import Threads

    def guarded() -> object:
        try:
            return function(question)
        except Exception as problem:
            return problem

    async def ask() -> object:
        with closing(Threads()) as threads:
            found = await threads.call(guarded)
        if isinstance(found, Exception):
            raise error("config", f"asking for approval of `{question.tool}` failed: {found!r}") from found
        return await found if isawaitable(found) else found

    asking, stopping = asyncio.create_task(ask()), asyncio.create_task(stop.wait())
    await asyncio.wait([asking, stopping], return_when=asyncio.FIRST_COMPLETED)
    stopping.cancel()
    return None if asking.cancel() else asking.result()


async def _noting(check: Callable[[], Any], problems: list[LampiError]) -> None:
    try:
        await check()
    except LampiError as problem:
        problems.append(problem)


async def _share(ledger: Ledger, least: Decimal, spent: Decimal) -> Decimal | None:
    """Reserve at least so much for a run, or give None. One that has spent much gets as much again, if that is free."""
    while True:
        left = ledger.budget - ledger.spent
        fair = min(max(left / (2 * ledger.max_in_flight), 2 * least, spent), left - ledger.reserved)
        decided = asyncio.get_running_loop().create_future()
        claim = Claim(max(least, fair.quantize(Decimal("1e-9"), ROUND_DOWN)), decided.set_result)
        granted = ledger.claim(claim)
        if await decided if granted is None else granted:
            return claim.amount
        if claim.amount == least:
            return None


def _out_of_money(result: Result, ledger: Ledger) -> Result:
    assert result.error
    spent = ledger.spent.normalize()
    problem = f"the budget of ${ledger.budget:f} for the batch cannot cover the next call: ${spent:f} is spent"
    return evolve(result, error=evolve(result.error, message=problem))


def _outgrown(found: Found) -> bool:
    """Whether Temporal has no room for the rest of a run, which can then go on only here."""
    ending = found.state.ending
    return bool(ending and ending["status"] == "stopped" and ending["error"][0] == "limit")
