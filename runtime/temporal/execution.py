"""One stretch of a run on Temporal: the usual driver, with pauses that keep it inside Temporal's limits.

An execution makes the machine again from the records, and drives it until the run ends, stops, fills the history, or
has used up its time (see `stopwatch`). A long computation ends its workflow task now and then, so that timers and
signals get through.

New records gather in `unsealed`, and move into the state's chunks as they grow. However `run` ends, they are all there.
"""

import asyncio
from datetime import timedelta
from decimal import Decimal

from temporalio import workflow

from calculus.diagnostics import Diagnostic, LampiError
from runtime import preflight
from runtime.driver import Driver
from runtime.ending import Ending
from runtime.journal.history import History
from runtime.journal.log import Log
from runtime.journal.records import Done, End, Record, Spare, is_worth_keeping
from runtime.policy.standard import StandardPolicy
from runtime.replay.follower import Follower
from runtime.replay.resuming import catch_up
from runtime.temporal.gate import Gate, end_task
from runtime.temporal.payloads import too_large
from runtime.temporal.policy import WorkflowPolicy
from runtime.temporal.state import CHUNK, Problem, Report, State, chunked, program_in
from runtime.temporal.stopwatch import Stopwatch, TimedMachine

FIRST_TASK_TIMEOUT, LONGEST_TASK_TIMEOUT = timedelta(seconds=20), timedelta(seconds=120)
RECORD = 10_000_000
"""Compressed bytes. A history holds the record as it came in, what was added, and the record as it goes out."""
_BETWEEN_YIELDS = 200_000  # steps
_HALTED_PAUSE = 2.0  # seconds between two looks at the calls that a halted run waits for
_OVER = object()


class Execution:
    def __init__(self, state: State) -> None:
        self.state = state
        self.unsealed: list[Record] = []
        self._log = Log(self._keep)
        self._stopping = False
        self._stopwatch = Stopwatch()
        # Each of these is None until the run has got far enough to have it.
        self._policy: WorkflowPolicy | None = None
        self._machine: TimedMachine | None = None
        self._driver: Driver | None = None

    def stop(self, at_once: bool = False) -> None:
        """The first time, tools that are changing the world may finish."""
        if self._driver:
            self._driver.stop(lets_tools_finish=not (at_once or self._stopping))
        self._stopping = True

    def begun(self, id: str) -> None:
        if self._policy:
            self._policy.world.begun.add(id)

    def next_task_timeout(self) -> timedelta:
        """A short one lets another worker take over soon, so a run has the long one only once it has needed it."""
        return LONGEST_TASK_TIMEOUT if self._halted else workflow.info().task_timeout

    async def run(self) -> None:
        """Afterwards the state has a report, unless the run is to go on in a new execution."""
        history = self.state.history()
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

    async def _go_on(self, history: History) -> Ending | None:
        header = self.state.header
        program = program_in(header.program)
        options = header.options({**history.changes, "own_model": False})
        standard = StandardPolicy(options, options.ledger(), self._log, history, workflow.info().workflow_id)
        standard.ledger.spent = history.cost.usd
        policy = self._policy = WorkflowPolicy(standard, self.state, program)
        await policy.admission.admit_all(list(preflight.declared(program)))
        with self._stopwatch.running():
            machine = self._machine = options.machine_of(TimedMachine, program)
            machine.start(self._stopwatch)
            follower = Follower(machine, history)
            if any(machine.halted for _ in catch_up(follower, standard)) or machine.halted:
                return self._out_of_time()
        self._driver = Driver(machine, policy, policy.world, follower.out.values())
        if self._stopping:
            self._driver.stop()
        return await self._drive(self._driver, machine, policy)

    async def _drive(self, driver: Driver, machine: TimedMachine, policy: WorkflowPolicy) -> Ending | None:
        try:
            await self._take_turns(driver, machine, policy.gate)
            finished = driver.finished
        finally:
            policy.closing = True
            timers = self.state.timers.items()
            self.state.timers = {id: due + driver.standstill(id) for id, due in timers if id in machine.timers}
            ending = driver.close()
        if finished or machine.outcome:
            return ending
        return self._out_of_time() if machine.halted else None

    async def _take_turns(self, driver: Driver, machine: TimedMachine, gate: Gate) -> None:
        """Until the run is finished, or this execution has no room and no call is in flight."""
        turns = driver.turns()
        task = 0  # the length of the history, which tells one workflow task from the next
        steps = steps_before_task = machine.steps
        while True:
            with self._stopwatch.running():
                if next(turns, _OVER) is _OVER:
                    return
            if task != workflow.info().get_current_history_length():
                task, steps_before_task = workflow.info().get_current_history_length(), steps
            steps = machine.steps
            if len(self.unsealed) >= CHUNK:
                self._seal()
            gate.shut = machine.halted
            if gate.full and not gate.flying:
                return
            gate.release()
            await driver.wait()
            if machine.halted:
                await asyncio.sleep(_HALTED_PAUSE)
            elif machine.busy and steps - steps_before_task > _BETWEEN_YIELDS:
                await end_task()

    @property
    def _halted(self) -> bool:
        return self._machine is not None and self._machine.halted

    def _out_of_time(self) -> Ending | None:
        """None if a new execution, with longer tasks, can go on."""
        if workflow.info().task_timeout < LONGEST_TASK_TIMEOUT:
            return None
        return Ending(
            "stopped", error=Diagnostic("limit", "the run has computed more than a worker could redo in time")
        )

    def _keep(self, records: list[Record]) -> None:
        """A completion that a halted machine did not take is kept for when its request is made again."""
        ignored = self._machine.ignored if self._machine else ()
        for record in records:
            if not (isinstance(record, Done) and record.id in ignored):
                self.unsealed.append(record)
            elif is_worth_keeping(record.completion):
                self.unsealed.append(Spare(record.id, record.mark, record.completion))

    def _report(self, ending: Ending) -> None:
        machine, policy, cost = self._machine, self._policy, self._log.cost
        status, problem = ending.status, ending.error
        if machine and problem and problem.kind == "limit" and (status == "stopped" or machine.outcome is None):
            status = "stopped"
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
