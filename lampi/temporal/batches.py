"""A batch on Temporal. Each run is lent a share of the budget, and a further one whenever it stops for more.

A share is reserved in the batch's ledger until its run stops, and a run can spend no more than it was lent. So the runs
together cannot overspend, even if this process dies. Only when the batch cannot cover a call in full is the run given
all that is left as its own budget, so that the call can make do with less.

The batch itself is in this machine's journal. Before a run is started or resumed, its line there is charged with all
that the run may then spend, and only a report puts that right. So a resume first hears from the runs that were left
going on.
"""

import asyncio
from contextlib import suppress
from decimal import ROUND_DOWN, Decimal

from attrs import evolve

from calculus.data import Data
from calculus.diagnostics import LampiError, error
from cek.requests import Cost
from lampi.running.batches import Batch, Job, Unreported
from lampi.running.result import Result
from lampi.temporal.remote import Remote, is_outgrown, program_to_send, records_to_resume
from runtime.journal import batches, store
from runtime.journal.batches import Standing
from runtime.journal.header import Header, Line
from runtime.journal.records import Record, Resumed
from runtime.ledger import Claim, Ledger
from runtime.temporal.client import Found, check_size
from runtime.temporal.state import State

_ZERO = Decimal(0)
_STARTING = "crashed"
"""What a line says while its workflow is being started. Only such a run may never have reached Temporal."""


class RemoteBatch:
    def __init__(self, remote: Remote, batch: Batch) -> None:
        self._remote, self._batch = remote, batch
        self._program = batch.plan.header.program if batch.plan else program_to_send(batch.program)
        self._ledger = Ledger(batch.options.budget, max(batch.width, 1))
        self._outage: LampiError | None = None  # once there is no worker, the other runs do not each wait for one

    async def run(self) -> list[Result]:
        remote, batch = self._remote, self._batch
        if batch.plan:
            self._return_to(batch.plan.header)
        if any(standing.status != "ok" for standing in batch.standings.values()):
            await remote.cluster.require_worker()
        if batch.plan is None and remote.keeps_copies:
            batch.record(self._program, remote.marked)
        left = [number for number, line in batch.standings.items() if line.status in (_STARTING, "running")]
        heard = await asyncio.gather(*map(self._hear_from, left))
        batch.standings = {**batch.standings, **dict(zip(left, heard, strict=True))}
        self._ledger.spent = batches.spent(batch.standings.values())
        return await batch.each(self._one, remote.stop)

    def _return_to(self, header: Header) -> None:
        """Another cluster would know none of the runs, and so start them again."""
        cluster = self._remote.cluster
        if (header.temporal, header.namespace) != (cluster.address, cluster.client.namespace):
            place = f"at {header.temporal}, namespace `{header.namespace}`" if header.temporal else "on this machine"
            problem = f"the batch {self._batch.id} lives {place}"
            raise error("config", problem, hint=f"`lampi resume {self._batch.id}` goes on with it there")
        cluster.task_queue = header.task_queue or cluster.task_queue

    async def _hear_from(self, number: int) -> Standing:
        """How a line really stands. If its run is still going on, that is when it has used up its share."""
        remote, standing = self._remote, self._batch.standings[number]
        id = standing.run or ""
        with suppress(LampiError):  # the line stays charged, and meets the error again in its turn
            if standing.status == _STARTING and not (store.exists(id) or await remote.cluster.has(id)):
                standing = Standing()
            else:
                found = await remote.cluster.find(id)
                result = await remote.result(found if found.state.report else await remote.follow(id, found.execution))
                standing = Standing(id, result.status, result.cost)
            self._write(number, standing)
        return standing

    async def _one(self, job: Job) -> Result:
        if self._outage:
            raise self._outage
        if job.standing.run is None:
            return await self._lend_to(job, store.new_id(), None)
        found = await self._idle(job.standing.run)
        if is_outgrown(found):  # it may have gone on here, and spent more
            return evolve(await self._remote.result(found), cost=job.standing.cost)
        self._ledger.spent += found.report.cost.usd - job.standing.cost.usd  # another client may have resumed it
        if found.report.status == "ok":
            return await self._remote.result(found)
        return await self._lend_to(job, found.id, found)

    async def _lend_to(self, job: Job, id: str, found: Found | None) -> Result:
        """Start or resume a run, and resume it with a further share for as long as it stops for one."""
        spent = found.report.cost.usd if found else _ZERO
        share: Decimal | None = await self._share(_ZERO, spent) or _ZERO
        lent, is_first = True, True
        while share is not None:
            used = _ZERO
            try:
                terms: dict[str, Data] = {"budget": str(spent + share), "lent": lent}
                going = self._prepared(job, id, found, terms, is_first)
                used = share  # until it is known to be less
                found = await self._follow(job.number, id, going, spent + share)
                used = found.report.cost.usd - spent
            finally:
                self._ledger.settle(share, used)
            spent, is_first = spent + used, False
            if not found.report.stopped_for("budget") or self._remote.stop.is_set():
                return await self._result(found)
            if not lent:
                break
            share = await self._share(found.report.needs, spent)
            if share is None:
                share, lent = await self._claim(self._ledger.budget, _ZERO), False
        assert found
        return self._out_of_money(await self._result(found))

    async def _result(self, found: Found) -> Result:
        try:
            return await self._remote.result(found)
        except LampiError as problem:  # as for a full disk
            raise Unreported(problem.diagnostic, Standing(found.id, cost=found.report.cost)) from None

    async def _idle(self, id: str) -> Found:
        found = await self._remote.cluster.find(id)
        if found.state.report is None:
            raise error("config", f"another client has resumed the run {id}, and it is still going on")
        return found

    def _prepared(
        self, job: Job, id: str, found: Found | None, terms: dict[str, Data], is_first: bool
    ) -> State | tuple[Found, list[Record]]:
        """A run to start, or one to resume with some records. Raises LampiError before anything has left."""
        batch = self._batch
        if found is None:
            options = batch.options_for(job.input).changed(terms)
            line = Line(batch.id, job.number) if batch.id else None
            state = State(id, Header(self._program, options, in_batch=True, line=line))
            check_size(state)
            return state
        if is_first and batch.plan:
            return found, records_to_resume(found, {**batch.plan.changes, **terms}, job.ruling)
        return found, [Resumed(terms)]

    async def _follow(self, number: int, id: str, going: State | tuple[Found, list[Record]], budget: Decimal) -> Found:
        cluster, running = self._remote.cluster, Standing(id, "running", Cost(usd=budget))
        if self._batch.id:
            status = _STARTING if isinstance(going, State) else "running"
            batches.going_on(Line(self._batch.id, number), id, running._replace(status=status))
        try:
            if not isinstance(going, State):
                return await self._remote.go_on(*going)
            execution = await cluster.start(going)
            self._write(number, running)
            return await self._remote.follow(id, execution)
        except LampiError as problem:
            await self._look_for_an_outage()
            known = Cost() if isinstance(going, State) else going[0].report.cost
            raise Unreported(problem.diagnostic, Standing(id, cost=known)) from None

    def _write(self, number: int, standing: Standing) -> None:
        if self._batch.journal:
            self._batch.journal.ended(number, standing)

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
