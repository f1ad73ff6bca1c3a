"""A batch on Temporal. Each run is lent a share of the budget, and a further one whenever it stops for more.

A share is reserved in the batch's ledger until its run stops, and a run can spend no more than it was lent. So the runs
together cannot overspend, even if this process dies. Only when the batch cannot cover a call in full is the run given
all that is left as its own budget, so that the call can make do with less.
"""

import asyncio
from decimal import ROUND_DOWN, Decimal

from attrs import evolve

from calculus.diagnostics import LampiError
from lampi.running.batches import Batch, Job
from lampi.running.result import Result
from lampi.temporal.remote import Remote, program_to_send
from runtime.journal.batches import Standing
from runtime.journal.header import Header
from runtime.journal.records import Resumed
from runtime.journal.store import new_id
from runtime.ledger import Claim, Ledger
from runtime.options import Options
from runtime.temporal.client import Found
from runtime.temporal.state import State

_ZERO = Decimal(0)


class RemoteBatch:
    def __init__(self, remote: Remote, batch: Batch) -> None:
        self._remote, self._batch = remote, batch
        self._program = program_to_send(batch.program)
        self._ledger = Ledger(batch.options.budget, max(batch.width, 1))
        self._outage: LampiError | None = None  # once there is no worker, the other runs do not each wait for one

    async def run(self) -> list[Result]:
        await self._remote.cluster.require_worker()
        return await self._batch.each(self._one, self._remote.stop)

    async def _one(self, job: Job) -> Result:
        remote, id = self._remote, new_id()
        options = self._batch.options_for(job.input)
        found: Found | None = None
        spent, lent = _ZERO, True
        share = await self._share(_ZERO, spent)
        while share is not None:
            used = _ZERO
            try:
                execution = await self._go_on(id, found, options, spent + share, lent)
                used = share  # until it is known to be less
                found = await remote.follow(id, execution)
                used = found.report.cost.usd - spent
            except LampiError as problem:
                await self._look_for_an_outage()
                refused = self._batch.refused(problem.diagnostic, Standing(id if used or found else None))
                return evolve(refused, cost=(await remote.result(found)).cost) if found else refused
            finally:
                self._ledger.settle(share, used)
            spent += used
            if not found.report.stopped_for("budget") or remote.stop.is_set():
                return await remote.result(found)
            if not lent:
                break
            share = await self._share(found.report.needs, spent)
            if share is None:
                share, lent = await self._claim(self._ledger.budget, _ZERO), False
        assert found
        return self._out_of_money(await remote.result(found))

    async def _go_on(self, id: str, found: Found | None, options: Options, budget: Decimal, lent: bool) -> str:
        """Start a run or resume it, and give the execution to wait for."""
        if self._outage:
            raise self._outage
        if found:
            return await self._remote.cluster.resume(found, [Resumed({"budget": str(budget), "lent": lent})])
        header = Header(self._program, evolve(options, budget=budget, lent=lent), in_batch=True)
        return await self._remote.cluster.start(State(id, header))

    async def _look_for_an_outage(self) -> None:
        if self._outage is None and not self._remote.stop.is_set():
            try:
                await self._remote.cluster.require_worker()
            except LampiError as problem:
                self._outage = problem

    async def _share(self, least: Decimal, spent: Decimal) -> Decimal | None:
        """Reserve at least so much for a run, or give None. One that has spent much gets as much again, if it can."""
        ledger = self._ledger
        left = ledger.budget - ledger.spent
        wanted = max(left / (2 * ledger.max_in_flight), 2 * least, spent)
        fair = min(wanted, left - ledger.reserved).quantize(Decimal("1e-9"), ROUND_DOWN)
        return await self._claim(max(least, fair), least)

    async def _claim(self, amount: Decimal, least: Decimal) -> Decimal | None:
        decided = asyncio.get_running_loop().create_future()
        claim = Claim(amount, decided.set_result, least)
        granted = self._ledger.claim(claim)
        if granted is None:
            granted = await decided
        return claim.amount if granted else None

    def _out_of_money(self, result: Result) -> Result:
        assert result.error
        budget, spent = self._ledger.budget, self._ledger.spent.normalize()
        problem = f"the budget of ${budget:f} for the batch cannot cover the next call: ${spent:f} is spent"
        return evolve(result, error=evolve(result.error, message=problem))
