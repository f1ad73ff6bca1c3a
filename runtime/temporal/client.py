"""Starting, following and resuming runs on a cluster. No wait here is without end unless the run is going on."""

import asyncio
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any, NamedTuple

from attrs import define, field
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import (
    Client,
    WorkflowExecutionDescription,
    WorkflowExecutionStatus,
    WorkflowHistoryEventFilterType,
    WorkflowQueryFailedError,
)
from temporalio.common import WorkflowIDReusePolicy
from temporalio.envconfig import ClientConfig
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from calculus.diagnostics import LampiError, error
from runtime.journal.records import Record
from runtime.temporal import parcels
from runtime.temporal.codecs import converter_for, converter_with, decoded, message_of
from runtime.temporal.execution import FIRST_TASK_TIMEOUT, RECORD
from runtime.temporal.parcels import RUNNING, Parcel
from runtime.temporal.payloads import too_large
from runtime.temporal.state import Report, State, chunked, join

ANSWER_SECONDS = 10.0
"""How long the server may take over one request."""
WORKER_SECONDS = 3.0
"""How long a new run waits for a first worker."""
ABSENCE_SECONDS = 75.0
"""A worker polls at least once a minute, so after this long it is gone. A client then waits as long for another."""
_CHECK_SECONDS = 2.0
_TASK_ATTEMPTS = 4


class Found(NamedTuple):
    """A run, as one of its executions holds it."""

    id: str
    execution: str
    state: State
    """It has no report while the run goes on."""
    open: bool
    """Whether the execution is still there to take signals."""

    @property
    def report(self) -> Report:
        """Of a run that is known to have ended or stopped."""
        assert self.state.report
        return self.state.report


@define
class Cluster:
    client: Client
    address: str
    task_queue: str
    codec: str | None
    """Its name, if it was given by one."""
    _polled: dict[str, float] = field(factory=dict, init=False)
    """By task queue, the last time at which a worker is known to have polled it."""

    @staticmethod
    async def connect(address: str, namespace: str | None, task_queue: str, codec: object = None) -> "Cluster":
        """TLS, an API key and the namespace come from Temporal's usual variables and configuration file."""
        converter = converter_with(codec)
        try:
            config: dict[str, Any] = {**ClientConfig.load_client_connect_config(), "target_host": address}
            config["data_converter"] = converter
            config |= {"namespace": namespace} if namespace else {}
            client = await asyncio.wait_for(Client.connect(**config), ANSWER_SECONDS)
            return Cluster(client, address, task_queue, codec if isinstance(codec, str) else None)
        except (RuntimeError, ValueError, OSError) as problem:
            cause = "it does not answer" if isinstance(problem, TimeoutError) else str(problem)
            cause = "nothing listens there" if "ConnectionRefused" in cause else cause
            hint = "`temporal server start-dev` starts a server on localhost:7233; for TLS, set TEMPORAL_TLS=true"
            raise error("config", f"cannot reach Temporal at {address}: {cause}", hint=hint) from None

    async def pollers(self, queue: str | None = None) -> bool:
        """Whether a worker has polled a task queue of late."""
        queue = queue or self.task_queue
        if time.time() - self._polled.get(queue, 0) > _CHECK_SECONDS:
            request = DescribeTaskQueueRequest(
                namespace=self.client.namespace,
                task_queue=TaskQueue(name=queue),
                task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
            )
            with self._explained():
                found = await self.client.workflow_service.describe_task_queue(request, retry=True, timeout=_timeout())
            if not any(time.time() - poller.last_access_time.seconds < ABSENCE_SECONDS for poller in found.pollers):
                return False
            self._polled[queue] = time.time()
        return True

    async def require_worker(self) -> None:
        deadline = time.monotonic() + WORKER_SECONDS
        while not await self.pollers():
            if time.monotonic() > deadline:
                raise self._no_worker(self.task_queue)
            await asyncio.sleep(0.1)

    async def start(self, state: State) -> str:
        """Gives the id of the execution."""
        id = state.id
        check_size(state)
        await self.require_worker()
        parcel, pages = parcels.wrap(state.to_bytes(), "start", status=RUNNING)
        with self._explained():
            try:
                handle = await self.client.start_workflow(
                    parcels.WORKFLOW,
                    parcel,
                    id=id,
                    task_queue=self.task_queue,
                    task_timeout=FIRST_TASK_TIMEOUT,
                    static_summary=os.path.basename(state.header.program.name)[:100],
                    rpc_timeout=_timeout(),
                )
            except WorkflowAlreadyStartedError:
                raise error("config", f"the run {id} is already going on") from None
            assert handle.result_run_id
            await parcels.post(self.client, id, handle.result_run_id, parcel, dict(enumerate(pages)))
        return handle.result_run_id

    async def resume(self, found: Found, records: list[Record]) -> str:
        """Add some records to a run that has ended or stopped, and let it go on. Gives the execution to wait for."""
        if not found.open:
            with self._explained(found.id):
                latest = await self.client.get_workflow_handle(found.id).describe(rpc_timeout=_timeout())
            if latest.run_id != found.execution:
                raise error("config", f"another client has just resumed the run {found.id}", hint="resume it again")
            found.state.chunks += chunked(records)
            return await self.start(found.state)
        parcel, pages = parcels.wrap(join(chunked(records)), os.urandom(8).hex())
        with self._explained(found.id):
            await parcels.post(self.client, found.id, found.execution, parcel, dict(enumerate(pages)))
            handle = self.client.get_workflow_handle(found.id, run_id=found.execution)
            await handle.signal("resume", parcel, rpc_timeout=_timeout())
        return found.execution

    async def claim(self, id: str, client: str) -> str | None:
        """Take the right to go on with a run off the cluster. Gives the client that took it before, if one did.

        The claim is a workflow that no worker runs. Temporal starts only one with its id, and keeps it after the run.
        """
        claim = f"{id}.taken"
        with self._explained():
            try:
                await self.client.start_workflow(
                    parcels.TAKEN,
                    id=claim,
                    task_queue=parcels.TAKEN,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                    execution_timeout=_timeout(),
                    memo={"by": client},
                    rpc_timeout=_timeout(),
                )
            except WorkflowAlreadyStartedError:
                about = await self.client.get_workflow_handle(claim).describe(rpc_timeout=_timeout())
                return str(await about.memo_value("by"))
        return None

    async def has(self, id: str) -> bool:
        with self._explained():
            try:
                await self.client.get_workflow_handle(id).describe(rpc_timeout=_timeout())
            except RPCError as problem:
                if _is_no_such_run(problem):
                    return False
                raise
        return True

    async def find(self, id: str, fresh: bool = False) -> Found:
        """A run as it stands. If it is going on, its records are up to date only with `fresh`, which asks a worker."""
        with self._explained(id):
            about = await self.client.get_workflow_handle(id).describe(rpc_timeout=_timeout())
            if about.workflow_type != parcels.WORKFLOW:
                raise error("config", f"the workflow {id} is no run of lampi")
            self.task_queue = about.task_queue
            handle = self.client.get_workflow_handle(id, run_id=about.run_id)
            if about.status != WorkflowExecutionStatus.RUNNING:
                found = await self._closed(id, about.run_id)
                return found if isinstance(found, Found) and not found.open else await self.find(id, fresh)
            events = handle.fetch_history_events()
            started = (await anext(events)).workflow_execution_started_event_attributes
            [parcel] = await decoded(converter_for(self.client, id), started.input)
            state = await self._open(id, parcel, about.run_id, parcel.get("source"))
            idle = parcel["status"] != RUNNING
            while idle and (event := await anext(events, None)):
                idle = event.workflow_execution_signaled_event_attributes.signal_name != "resume"
            if not idle:
                state.report = None
                with suppress(RPCError, WorkflowQueryFailedError):
                    if fresh and (blob := await handle.query("so_far", rpc_timeout=_timeout())):
                        state = State.from_bytes(id, blob)
            return Found(id, about.run_id, state, True)

    async def wait(self, id: str, execution: str, stop: asyncio.Event) -> Found:
        """Until the run ends or stops. When `stop` is set, it is asked to stop."""
        ending = asyncio.create_task(self._ending(id, execution))
        watching = asyncio.create_task(self._watch(id, stop))
        try:
            await asyncio.wait([ending, watching], return_when=asyncio.FIRST_COMPLETED)
            return ending.result() if ending.done() else await watching
        finally:
            ending.cancel()
            watching.cancel()
            await asyncio.gather(ending, watching, return_exceptions=True)

    async def _ending(self, id: str, execution: str) -> Found:
        while True:
            try:
                found = await self._closed(id, execution)
            except RPCError as problem:
                if problem.status in (RPCStatusCode.NOT_FOUND, RPCStatusCode.PERMISSION_DENIED):
                    raise self._failure(problem, id) from None
                await asyncio.sleep(1)  # `_watch` decides when to give up
                continue
            if isinstance(found, Found):
                return found
            execution = found.execution

    async def _closed(self, id: str, execution: str) -> "Found | _Next":
        """Wait for an execution to close."""
        closing = WorkflowHistoryEventFilterType.CLOSE_EVENT
        handle = self.client.get_workflow_handle(id, run_id=execution)
        event = await anext(handle.fetch_history_events(wait_new_event=True, event_filter_type=closing))
        converter = converter_for(self.client, id)
        new = event.workflow_execution_continued_as_new_event_attributes
        failure = event.workflow_execution_failed_event_attributes.failure
        for payloads in (
            new.input,
            event.workflow_execution_completed_event_attributes.result,
            failure.application_failure_info.details,
        ):
            for parcel in await decoded(converter, payloads):
                if parcel["status"] == RUNNING:
                    return _Next(new.new_execution_run_id)
                state = await self._open(id, parcel, execution)
                return Found(id, new.new_execution_run_id or execution, state, bool(new.new_execution_run_id))
        cause = await message_of(converter, failure) or event.workflow_execution_terminated_event_attributes.reason
        raise error("config", f"Temporal ended the run {id}: {cause or 'no cause is given'}")

    async def _watch(self, id: str, stop: asyncio.Event) -> Found:
        """Raises LampiError once waiting has no point. The run itself stays where it is."""
        later = f"the run is kept, and `lampi resume {id} --temporal {self.address}` waits for it again"
        handle, heard = self.client.get_workflow_handle(id), time.monotonic()
        while not stop.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), _CHECK_SECONDS)
                break
            try:
                with self._explained(id):
                    about = await handle.describe(rpc_timeout=_timeout())
                if not (_is_calling(about) or await self.pollers(about.task_queue)):
                    raise self._no_worker(about.task_queue)
            except LampiError as problem:
                if time.monotonic() - heard < ABSENCE_SECONDS:
                    continue
                raise error(
                    "config", problem.diagnostic.message, hint=f"{problem.diagnostic.hint}\n{later}".strip()
                ) from None
            heard = time.monotonic()
            if about.raw_description.pending_workflow_task.attempt >= _TASK_ATTEMPTS:
                hint = "the workers may have another codec, or another version of lampi; their logs say which"
                raise error("config", f"no worker can go on with the run {id}", hint=f"{hint}\n{later}")
        with suppress(RPCError):  # it has just ended, or the server is gone
            await handle.signal("stop", rpc_timeout=_timeout())
            while _is_calling(await handle.describe(rpc_timeout=_timeout())):  # tools that have begun may finish
                await asyncio.sleep(_CHECK_SECONDS)
        await asyncio.sleep(ANSWER_SECONDS)
        raise error("interrupted", f"the run {id} was asked to stop, and no worker has answered yet", hint=later)

    async def _open(self, id: str, parcel: Parcel, *executions: str | None) -> State:
        pages: dict[int, bytes] = {}
        for execution in executions:
            if execution and len(pages) < parcel["pages"]:
                pages |= await parcels.gather(self.client, id, execution, parcel)
        if len(pages) < parcel["pages"]:
            raise error("config", f"the run {id} has not yet arrived in full")
        return State.from_bytes(id, parcels.unwrap(parcel, pages))

    def _no_worker(self, queue: str) -> LampiError:
        problem = f"no worker serves the task queue `{queue}` of the namespace `{self.client.namespace}`"
        hint = f"start one: `lampi worker --temporal {self.address} --task-queue {queue}`"
        return error("config", problem, hint=hint)

    def _failure(self, problem: RPCError, id: str | None) -> LampiError:
        if id and _is_no_such_run(problem):
            hint = "give its whole id; Temporal forgets a run that has ended after the namespace's retention period"
            return error("config", f"Temporal at {self.address} has no run `{id}`", hint=hint)
        return error("config", f"Temporal at {self.address}: {problem.message}")

    @contextmanager
    def _explained(self, id: str | None = None) -> Iterator[None]:
        try:
            yield
        except RPCError as problem:
            raise self._failure(problem, id) from None


class _Next(NamedTuple):
    """The run goes on in another execution."""

    execution: str


def check_size(state: State) -> None:
    if state.size > RECORD:
        raise too_large("the run, with its input,", state.size, RECORD)


def _is_calling(about: WorkflowExecutionDescription) -> bool:
    return any(call.HasField("last_started_time") for call in about.raw_description.pending_activities)


def _is_no_such_run(problem: RPCError) -> bool:
    return problem.status == RPCStatusCode.NOT_FOUND and "amespace" not in problem.message


def _timeout() -> timedelta:
    return timedelta(seconds=ANSWER_SECONDS)
