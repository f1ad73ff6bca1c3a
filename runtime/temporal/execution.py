"""One stretch of a run on Temporal: the usual driver, with pauses that keep it inside Temporal's limits.

An execution makes the machine again from the records, and drives it until the run ends, stops, or fills the history.
Temporal allows a workflow two seconds without yielding, and no clock to measure them. So all work is counted in steps
of the machine, and the execution yields after every `_BETWEEN_YIELDS` of them.

New records gather in `unsealed`, and move into the state's chunks as they grow. However `run` ends, they are all there.
"""

import asyncio
from datetime import timedelta
from decimal import Decimal

from attrs import evolve
from temporalio import workflow

from calculus.diagnostics import Diagnostic, LampiError
from cek.machine import Machine
from runtime import preflight
from runtime.driver import Driver
from runtime.ending import Ending
from runtime.journal.history import History
from runtime.journal.log import Log
from runtime.journal.records import End, Record
from runtime.policy.standard import StandardPolicy
from runtime.replay.follower import Follower
from runtime.replay.resuming import catch_up
from runtime.temporal.gate import BRIEF, end_task
from runtime.temporal.parcels import KEEP
from runtime.temporal.payloads import too_large
from runtime.temporal.policy import WorkflowPolicy, work_of_messages
from runtime.temporal.state import CHUNK, Problem, Report, State, chunked, program_in

FIRST_TASK_TIMEOUT, LONGEST_TASK_TIMEOUT = timedelta(seconds=20), timedelta(seconds=120)
RECORD = 10_000_000
"""Compressed bytes. A history holds the record as it came in, what was added, and the record as it goes out."""
STEPS_A_SECOND = 800_000
"""What a slow, busy worker can do. One that takes a run over must redo all its steps within one workflow task."""
_BETWEEN_YIELDS = 200_000  # steps


class Execution:
    def __init__(self, state: State) -> None:
        self.state = state
        self.unsealed: list[Record] = []
        self._log = Log(self.unsealed.extend)
        self._stopping = False
        self._since_yield = 0
        # Each of these is None until the run has got far enough to have it.
        self._policy: WorkflowPolicy | None = None
        self._machine: Machine | None = None
        self._driver: Driver | None = None

    def stop(self) -> None:
        self._stopping = True
        if self._driver:
            self._driver.stop()

    def next_task_timeout(self) -> timedelta:
        """Enough for the next execution to redo this one's work three times over."""
        needed = timedelta(seconds=-(-3 * self._work() // STEPS_A_SECOND))
        return min(max(needed, workflow.info().task_timeout), LONGEST_TASK_TIMEOUT)

    async def run(self) -> None:
        """Afterwards the state has a report, unless the run is to go on in a new execution."""
        history = await self._read_history()
        self._log.cost, self._log.notes = history.cost, list(history.notes)
        try:
            ending = await self._go_on(history)
        except LampiError as problem:
            ending = Ending("rejected", error=problem.diagnostic)
        except Exception as problem:  # whatever it is, the answers that were paid for are kept
            workflow.logger.exception("the run cannot go on")
            ending = Ending("rejected", error=Diagnostic("config", f"the worker failed: {problem!r}"))
        self._seal()
        size = self.state.size
        if (ending is None or ending.status == "stopped") and size > RECORD:
            ending = Ending("stopped", error=too_large("the record of the run", size, RECORD).diagnostic)
        if ending:
            self._report(ending)

    async def _read_history(self) -> History:
        history = History()
        for chunk in self.state.chunks:
            records = self.state.records_in(chunk)
            for record in records:
                history.add(record)
            await self._yield_after(30 * len(records) + len(chunk) // 5)
        if self.state.keys.missing:  # requests may now differ by a key
            history.notes += self.state.keys.notes()
            for done in history.dones:
                done.mark = None
        return history

    async def _go_on(self, history: History) -> Ending | None:
        header = self.state.header
        program = program_in(header.program)
        options = header.options({**history.changes, "own_model": False})
        standard = StandardPolicy(options, options.ledger(), self._log, history, workflow.info().workflow_id)
        standard.ledger.spent = history.cost.usd
        policy = self._policy = WorkflowPolicy(standard, self.state)
        await policy.admission.admit_all(preflight.declared(program))
        machine = options.machine(program)
        follower, counted = Follower(machine, history), 0
        for exchange in catch_up(follower, standard):
            work = machine.steps - counted + (100 + work_of_messages(exchange.request) if exchange else 0)
            counted = machine.steps
            await self._yield_after(work)
        self._machine = machine
        self._driver = Driver(machine, policy, policy.world, follower.out.values())
        if self._stopping:
            self._driver.stop()
        return await self._drive(self._driver, machine, policy)

    async def _yield_after(self, work: int) -> None:
        """While nothing else goes on, a local activity is the cheapest way to yield."""
        self._since_yield += work
        if self._since_yield > _BETWEEN_YIELDS:
            self._since_yield = 0
            await workflow.execute_local_activity(KEEP, start_to_close_timeout=BRIEF)

    async def _drive(self, driver: Driver, machine: Machine, policy: WorkflowPolicy) -> Ending | None:
        try:
            await self._take_turns(driver, machine, policy)
            finished = driver.finished
        finally:
            policy.closing = True
            open_timers = set(machine.timers)
            ending = driver.close()
        self.state.timers = {id: due for id, due in self.state.timers.items() if id in open_timers}
        if finished or machine.outcome:
            return ending
        if policy.gate.shut and workflow.info().task_timeout >= LONGEST_TASK_TIMEOUT:
            problem = f"after {machine.steps:,} steps, the run has computed more than a worker could redo in time"
            return Ending("stopped", error=Diagnostic("limit", problem))
        return None

    async def _take_turns(self, driver: Driver, machine: Machine, policy: WorkflowPolicy) -> None:
        """Until the run is finished, or this execution has no room and no call is in flight."""
        gate, world, info = policy.gate, policy.world, workflow.info()
        allowed = info.task_timeout.total_seconds() * STEPS_A_SECOND
        task = 0  # the length of the history, which tells one workflow task from the next
        effort = effort_at_yield = self._work()
        encoding_at_seal = 0
        for _ in driver.turns(burst=4):
            if task != info.get_current_history_length():
                task, effort_at_yield = info.get_current_history_length(), effort
            effort = self._work() + world.effort
            if self._work() > allowed:
                gate.shut = True
            if len(self.unsealed) >= CHUNK or world.effort - encoding_at_seal > _BETWEEN_YIELDS:
                encoding_at_seal = world.effort
                self._seal()
            if gate.full and not gate.flying:
                return
            gate.release()
            if gate.shut and machine.busy:
                await driver.wait()
                await asyncio.sleep(5)  # a computation slows down until the calls beside it have ended
            elif effort - effort_at_yield > _BETWEEN_YIELDS:
                await end_task()
            else:
                await driver.wait()

    def _work(self) -> int:
        """What it would take to make the machine again, in steps."""
        return self._machine.steps + self.state.work if self._machine else 0

    def _report(self, ending: Ending) -> None:
        machine, policy, cost = self._machine, self._policy, self._log.cost
        status, problem = ending.status, ending.error
        if machine and problem and problem.kind == "limit" and (status == "stopped" or machine.outcome is None):
            status, problem = "stopped", with_way_home(problem)
        self._log.write(End(status, problem.to_json() if problem else None, cost, machine.steps if machine else 0))
        self._seal()
        self.state.report = Report(
            status=status,
            value=ending.value,
            error=Problem.of(problem) if problem else None,
            store=machine.store() if machine else {},
            cost=cost,
            notes=self._log.notes,
            time=workflow.time(),
            questions=ending.pending,
            needs=policy.needs if policy else Decimal(0),
        )

    def _seal(self) -> None:
        self._log.flush()
        self.state.chunks += chunked(self.unsealed, self.state.keys)
        self.unsealed.clear()


def with_way_home(limit: Diagnostic) -> Diagnostic:
    """For a run that Temporal has no more room for."""
    id = workflow.info().workflow_id
    return evolve(limit, hint=f"the run so far is kept, and `lampi resume {id}` goes on with it on this machine")
