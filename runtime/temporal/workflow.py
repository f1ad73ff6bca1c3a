"""The workflow: it receives a run's state, lets an `Execution` take the run further, and hands the state on.

A run that has filled its history continues as new, and so does one that has stopped for a person or for money. A
stopped run is therefore an idle execution that waits for a `resume` signal. Any other end closes the workflow.
"""

import asyncio

from attrs import evolve
from temporalio import workflow
from temporalio.exceptions import ApplicationError

from calculus.diagnostics import LampiError, error
from runtime.keys import Keys, mask
from runtime.temporal.execution import Execution
from runtime.temporal.gate import BRIEF
from runtime.temporal.parcels import BEGUN, CARRY, KEEP, RUNNING, WORKFLOW, Parcel, unwrap, wrap
from runtime.temporal.payloads import PAYLOAD, too_large
from runtime.temporal.state import Problem, Report, State, chunked, split

_HISTORY = 45_000_000  # bytes; at 50 MB Temporal ends a workflow


@workflow.defn(name=WORKFLOW, sandboxed=False)
class RunWorkflow:
    """It needs no sandbox: the machine, the ledger and the policy have no clock, randomness or I/O."""

    def __init__(self) -> None:
        self._pages: dict[str, dict[int, bytes]] = {}  # by the key of their parcel
        self._new_records: Parcel | None = None
        self._execution: Execution | None = None
        self._stopping = self._cancelled = False

    @workflow.signal
    def page(self, key: str, index: int, page: bytes) -> None:
        self._pages.setdefault(key, {})[index] = page

    @workflow.signal
    def resume(self, records: Parcel) -> None:
        """Records to add before going on, such as a new budget or a decision. Only the first such signal counts."""
        if self._new_records is None and self._execution is None:
            self._new_records = records
            self._stopping = False

    @workflow.signal
    def stop(self) -> None:
        self._stop(at_once=False)

    @workflow.signal(name=BEGUN)
    def begun(self, id: str) -> None:
        """From a worker: a call inside a `timeout` has come to the end of its queues."""
        if self._execution:
            self._execution.begun(id)

    @workflow.query
    def so_far(self) -> bytes:
        """The state as it stands, or nothing if that is too large."""
        execution = self._execution
        if execution is None or execution.state.size > PAYLOAD:
            return b""
        state = execution.state
        blob = State(state.id, state.header, state.chunks + chunked(execution.unsealed, state.keys)).to_bytes()
        return blob if len(blob) <= PAYLOAD else b""

    @workflow.run
    async def run(self, parcel: Parcel) -> Parcel:
        self._stopping |= parcel.get("stopping", False)
        body = asyncio.create_task(self._body(parcel))
        try:
            try:
                execution, out = await asyncio.shield(body)
            except asyncio.CancelledError:
                self._cancelled = True
                self._stop(at_once=True)
                execution, out = await body
        except Exception as problem:  # Temporal would try the task again for ever
            message = problem.diagnostic.message if isinstance(problem, LampiError) else repr(problem)
            raise ApplicationError(mask(message), non_retryable=True) from None
        report = execution.state.report
        if report is None or (_waits_for_a_person(report) and not self._cancelled):
            stopping = self._stopping and report is None
            workflow.continue_as_new({**out, "stopping": stopping}, task_timeout=execution.next_task_timeout())
        if report.error:
            raise ApplicationError(mask(report.error.message)[:1000], out, type=report.error.kind, non_retryable=True)
        return out

    def _stop(self, at_once: bool) -> None:
        self._stopping = True
        if self._execution:
            self._execution.stop(at_once)

    async def _body(self, parcel: Parcel) -> tuple[Execution, Parcel]:
        state = await self._take_over(parcel)
        execution = self._execution = Execution(state)
        if self._stopping:
            execution.stop()
        await execution.run()
        return execution, await _hand_on(state)

    async def _take_over(self, parcel: Parcel) -> State:
        """The state, once it has arrived in full and, if the run had stopped, has been told to go on."""
        if parcel["pages"] and parcel.get("source"):
            wanted = {**parcel, "data": ""}
            await workflow.execute_activity(CARRY, wanted, start_to_close_timeout=5 * BRIEF, heartbeat_timeout=BRIEF)
        state = State.from_bytes(workflow.info().workflow_id, await self._receive(parcel))
        if parcel["status"] != RUNNING:
            await workflow.wait_condition(lambda: self._new_records is not None or self._cancelled)
            if self._new_records:
                state.chunks += split(await self._receive(self._new_records))
        if state.report:  # the clock of a `timeout` stands still while its run does
            idle = workflow.time() - state.report.time
            state.timers = {id: due + idle for id, due in state.timers.items()}
            state.report = None
        return state

    async def _receive(self, parcel: Parcel) -> bytes:
        pages = self._pages.setdefault(parcel["key"], {})
        if len(pages) < parcel["pages"]:
            try:
                await workflow.wait_condition(lambda: len(pages) >= parcel["pages"], timeout=5 * BRIEF)
            except TimeoutError:
                raise error("config", "the client that started the run did not send all of it") from None
        return unwrap(parcel, self._pages.pop(parcel["key"]))


async def _hand_on(state: State) -> Parcel:
    """The state as a parcel, with its further pages left in this execution's history."""
    info = workflow.info()
    blob = state.to_bytes()
    room = _HISTORY - info.get_current_history_size()
    if state.report and len(blob) > room:
        problem = Problem.of(too_large("the result", len(blob), room).diagnostic)
        state.report = evolve(state.report, status="stopped", value=None, store={}, error=problem)
        blob = state.to_bytes()
    out, pages = wrap(blob, info.run_id, **_label(state.report), source=info.run_id)
    for index, page in enumerate(pages):
        await workflow.execute_activity(KEEP, args=[out["key"], index, page], start_to_close_timeout=BRIEF)
    return out


def _waits_for_a_person(report: Report) -> bool:
    """Whether the run has stopped for something that a person can put right."""
    return report.status == "stopped" and not report.stopped_for("limit")


def _label(report: Report | None) -> dict[str, str]:
    """What Temporal's own tools show of a run."""
    if report is None:
        return {"status": RUNNING}
    summary = Keys().mask_data(report.error.message if report.error else report.value)
    return {"status": report.status, "summary": ascii(summary)[:1000]}
