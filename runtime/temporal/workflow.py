"""The workflow: the usual driver, with pauses that keep it inside Temporal's limits.

An execution makes the machine again from the records, and drives it until the run ends, stops, or fills the history.
In the last two cases it continues as new. A stopped run is then an idle execution that waits for a `resume` signal.
"""

import asyncio
from datetime import timedelta
from typing import cast

from attrs import evolve
from temporalio import workflow
from temporalio.exceptions import ApplicationError

from calculus.diagnostics import LampiError, error
from cek.machine import Machine
from cek.requests import Ask, Data
from runtime import preflight
from runtime.driver import Driver, Ending
from runtime.identity import name_of
from runtime.journal.records import History, Log, Record, cost_to_data
from runtime.models.simulator import Simulator
from runtime.options import Options
from runtime.policy.policy import Policy
from runtime.replay.recording import Follower
from runtime.temporal.calls import BRIEF, PAYLOAD, Calls, end_task, too_large
from runtime.temporal.parcels import CARRY, KEEP, RUNNING, WORKFLOW, Parcel, unwrap, wrap
from runtime.temporal.state import CHUNK, State, chunked, decode, encode, error_to_data, program_in, split

FIRST_TASK_TIMEOUT, LONGEST_TASK_TIMEOUT = timedelta(seconds=20), timedelta(seconds=120)
RECORD = 10_000_000
"""Compressed bytes. A history holds the record as it came in, what was added, and the record as it goes out."""
STEPS_A_SECOND = 800_000
"""What a slow, busy worker can do. One that takes a run over must redo all its steps within one workflow task."""
_BREATH = 200_000  # steps between yields
_HISTORY = 45_000_000
_LOCALLY = "the run so far is kept, and `lampi resume {}` goes on with it on this machine"


class _Execution:
    """One stretch of a run."""

    def __init__(self, state: State) -> None:
        self.state, self.history = state, History()
        self.unsealed: list[Record] = []
        self.driver: Driver | None = None
        self.stopping = False
        self.work = self._unrested = 0

    def stop(self) -> None:
        self.stopping = True
        if self.driver:
            self.driver.wake()

    async def run(self) -> None:
        """Afterwards the state has an ending, unless the run is to go on in a new execution."""
        state, history, log = self.state, self.history, Log(self.unsealed.extend)
        for chunk in state.chunks:
            records = decode(chunk)
            for record in records:
                history.add(record)
            await self._catch_breath(30 * len(records) + len(chunk) // 5)
        log.cost, calls, machine = history.cost, None, None
        try:
            program = program_in(state.header["sources"])
            options = evolve(Options(**{**state.header["options"], **history.options}), own_model=False)
            simulator = Simulator(options) if options.simulate else None
            policy = Policy(options, options.ledger(), log, history, workflow.info().workflow_id, simulate=simulator)
            policy.ledger.spent = log.cost.usd
            calls = Calls(policy, state)
            await calls.admit(preflight.declared(program))
            follower = await self._follow(Follower(options.machine(program)), simulator)
            machine = follower.machine
            ending = await self._drive(Driver(machine, cast(Policy, calls), calls, follower.out.values()), calls)
        except LampiError as problem:
            ending = Ending("rejected", error=problem.diagnostic)
        except Exception as problem:  # whatever it is, the answers that were paid for are kept
            workflow.logger.exception("the run cannot go on")
            ending = Ending("rejected", error=error("config", f"the worker failed: {problem!r}").diagnostic)
        log.flush()
        self._seal()
        if (ending is None or ending.status == "stopped") and state.size > RECORD:
            ending = Ending("stopped", error=too_large("the record of the run", state.size, RECORD).diagnostic)
        if ending:
            self._end(ending, log, calls, machine)

    async def _follow(self, follower: Follower, simulator: Simulator | None) -> Follower:
        machine = follower.machine
        for done in self.history.dones:
            while machine.busy and (done.steps is None or machine.steps < done.steps):
                steps = machine.steps
                follower.advance()
                await self._catch_breath(machine.steps - steps)
            if (request := follower.wants(done)) is None:
                hint = "give every worker the version of lampi that began the run"
                raise error("config", "the program does not repeat its recorded calls on this worker", hint=hint)
            if simulator and isinstance(request, Ask):
                simulator.asked[name_of(request)] += 1
            steps = machine.steps
            follower.give(done)
            await self._catch_breath(machine.steps - steps + 100 + 10 * len(getattr(request, "messages", ())))
        return follower

    async def _catch_breath(self, work: int) -> None:
        """While nothing else goes on, a local activity is the cheapest way to yield."""
        self._unrested += work
        if self._unrested > _BREATH:
            self._unrested = 0
            await workflow.execute_local_activity(KEEP, start_to_close_timeout=BRIEF)

    async def _drive(self, driver: Driver, calls: Calls) -> Ending | None:
        self.driver, machine, gate, info = driver, driver.machine, calls.gate, workflow.info()
        allowed = info.task_timeout.total_seconds() * STEPS_A_SECOND
        task = rested = sealed = 0
        effort = machine.steps + self.state.work
        try:
            while not (driver.finished or self.stopping):
                if task != info.get_current_history_length():
                    task, rested = info.get_current_history_length(), effort
                driver.pump(4)
                gate.shut |= machine.steps + self.state.work > allowed
                effort = machine.steps + self.state.work + calls.effort
                if len(self.unsealed) >= CHUNK or calls.effort - sealed > _BREATH:
                    sealed = calls.effort
                    self._seal()
                if driver.finished or (gate.full and not gate.flying):
                    break
                gate.release()
                if gate.shut and machine.busy:
                    await driver.wait()
                    await asyncio.sleep(5)  # a computation slows down until the calls beside it have ended
                elif effort - rested > _BREATH:
                    await end_task()
                else:
                    await driver.wait()
            ended = driver.finished or self.stopping
        finally:
            calls.closing, open_timers = True, set(machine.timers)
            ending = driver.close()
        self.work = machine.steps + self.state.work
        self.state.timers = {id: due for id, due in self.state.timers.items() if id in open_timers}
        if ended or machine.outcome:
            return ending
        if gate.shut and info.task_timeout >= LONGEST_TASK_TIMEOUT:
            problem = f"after {machine.steps:,} steps, the run has computed more than a worker could redo in time"
            return Ending("stopped", error=error("limit", problem).diagnostic)
        return None

    def _end(self, ending: Ending, log: Log, calls: Calls | None, machine: Machine | None) -> None:
        status, problem = ending.status, ending.error
        if problem and problem.kind == "limit" and machine and (status == "stopped" or not machine.outcome):
            status, problem = "stopped", evolve(problem, hint=_LOCALLY.format(workflow.info().workflow_id))
        log.write("end", status, problem and problem.to_json(), cost_to_data(log.cost), machine.steps if machine else 0)
        log.flush()
        self._seal()
        self.state.ending = {
            "status": status,
            "value": ending.value,
            "error": problem and error_to_data(problem),
            "store": machine.store() if machine else {},
            "cost": cost_to_data(log.cost),
            "time": workflow.time(),
            "questions": [list(question) for question in calls.questions.values()] if calls else [],
            "needs": str(calls.needs if calls else 0),
        }

    def _seal(self) -> None:
        self.state.chunks += chunked(self.unsealed)
        self.unsealed.clear()


@workflow.defn(name=WORKFLOW, sandboxed=False)
class RunWorkflow:
    """It needs no sandbox: the machine, the ledger and the policy have no clock, randomness or I/O."""

    def __init__(self) -> None:
        self._pages: dict[str, dict[int, bytes]] = {}
        self._orders: Parcel | None = None
        self._execution: _Execution | None = None
        self._stopping = self._cancelled = False

    @workflow.signal
    def page(self, key: str, index: int, page: bytes) -> None:
        self._pages.setdefault(key, {})[index] = page

    @workflow.signal
    def resume(self, orders: Parcel) -> None:
        """Records to add before going on, such as a new budget or a decision. Only the first such signal counts."""
        if self._orders is None and self._execution is None:
            self._orders, self._stopping = orders, False

    @workflow.signal
    def stop(self) -> None:
        self._stopping = True
        if self._execution:
            self._execution.stop()

    @workflow.query
    def so_far(self) -> bytes:
        """The state as it stands, or nothing if that is too large."""
        if (execution := self._execution) is None:
            return b""
        if execution.state.size > PAYLOAD:
            return b""
        blob = State(execution.state.header, [*execution.state.chunks, encode(execution.unsealed)]).to_bytes()
        return blob if len(blob) <= PAYLOAD else b""

    @workflow.run
    async def run(self, parcel: Parcel) -> Parcel:
        self._stopping |= parcel.get("stopping", False)
        body = asyncio.create_task(self._body(parcel))
        try:
            try:
                state, out = await asyncio.shield(body)
            except asyncio.CancelledError:
                self._cancelled = True
                self.stop()
                state, out = await body
        except Exception as problem:  # Temporal would try the task again for ever
            message = problem.diagnostic.message if isinstance(problem, LampiError) else repr(problem)
            raise ApplicationError(message, non_retryable=True) from problem
        work = self._execution.work if self._execution else 0
        timeout = timedelta(seconds=-(-3 * work // STEPS_A_SECOND))
        timeout = min(max(timeout, workflow.info().task_timeout), LONGEST_TASK_TIMEOUT)
        if state.ending is None or (_waits(state) and not self._cancelled):
            workflow.continue_as_new({**out, "stopping": self._stopping and not state.ending}, task_timeout=timeout)
        if failure := state.ending["error"]:
            raise ApplicationError(failure[1][:1000], out, type=failure[0], non_retryable=True)
        return out

    async def _body(self, parcel: Parcel) -> tuple[State, Parcel]:
        info = workflow.info()
        if parcel["pages"] and parcel.get("source"):
            wanted = {**parcel, "data": ""}
            await workflow.execute_activity(CARRY, wanted, start_to_close_timeout=5 * BRIEF, heartbeat_timeout=BRIEF)
        state = State.from_bytes(await self._receive(parcel))
        if parcel["status"] != RUNNING:
            await workflow.wait_condition(lambda: self._orders is not None or self._cancelled)
            if self._orders:
                state.chunks += split(await self._receive(self._orders))
        if state.ending:  # the clock of a `timeout` stands still while its run does
            idle = workflow.time() - state.ending["time"]
            state.timers, state.ending = {id: due + idle for id, due in state.timers.items()}, None
        self._execution = execution = _Execution(state)
        execution.stopping = self._stopping
        await execution.run()
        blob = state.to_bytes()
        if state.ending and len(blob) > (room := _HISTORY - info.get_current_history_size()):
            problem = evolve(
                too_large("the result", len(blob), room).diagnostic, hint=_LOCALLY.format(info.workflow_id)
            )
            state.ending |= {"status": "stopped", "value": None, "store": {}, "error": error_to_data(problem)}
            blob = state.to_bytes()
        out, pages = wrap(blob, info.run_id, **_label(state), source=info.run_id)
        for index, page in enumerate(pages):
            await workflow.execute_activity(KEEP, args=[out["key"], index, page], start_to_close_timeout=BRIEF)
        return state, out

    async def _receive(self, parcel: Parcel) -> bytes:
        pages = self._pages.setdefault(parcel["key"], {})
        if len(pages) < parcel["pages"]:
            try:
                await workflow.wait_condition(lambda: len(pages) >= parcel["pages"], timeout=5 * BRIEF)
            except TimeoutError:
                raise error("config", "the client that started the run did not send all of it") from None
        return unwrap(parcel, self._pages.pop(parcel["key"]))


def _waits(state: State) -> bool:
    """Whether the run has stopped for something that a person can put right."""
    assert state.ending
    return bool(state.ending["status"] == "stopped" and state.ending["error"][0] != "limit")


def _label(state: State) -> dict[str, Data]:
    """What Temporal's own tools show of a run."""
    if state.ending is None:
        return {"status": RUNNING}
    value, problem = state.ending["value"], state.ending["error"]
    return {"status": state.ending["status"], "summary": ascii(problem[1] if problem else value)[:1000]}
