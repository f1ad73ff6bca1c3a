"""A worker: it serves the workflow and the activities on one task queue."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from importlib import import_module

from temporalio.worker import FixedSizeSlotSupplier, Worker, WorkerTuner

from calculus.diagnostics import error
from runtime.temporal.activities import Activities
from runtime.temporal.client import Cluster
from runtime.temporal.slots import Slots
from runtime.temporal.workflow import RunWorkflow

DEFAULT_IN_FLIGHT = 200
_SHUTDOWN_GRACE = timedelta(minutes=15)
_WORKFLOW_TASKS = 8  # they share one interpreter, so more would only make each slower
_LOCAL_ACTIVITIES = 100


async def serve(
    cluster: Cluster, activities: Activities, max_in_flight: int, stop: asyncio.Event, on_ready: Callable[[], object]
) -> None:
    """Serve until told to stop. Then take no new work, and let the calls in flight end."""
    await cluster.pollers()  # a namespace that does not exist is a clear error here
    for route in ("anthropic_route", "library_route", "library_chat"):
        with suppress(ImportError):  # so that the first run does not wait a second for it
            import_module(f"runtime.models.providers.{route}")
    activities.slots = Slots(max_in_flight, hung_after=10 * activities.heartbeat)
    tuner = WorkerTuner.create_composite(
        workflow_supplier=FixedSizeSlotSupplier(_WORKFLOW_TASKS),
        activity_supplier=activities.slots,
        local_activity_supplier=FixedSizeSlotSupplier(_LOCAL_ACTIVITIES),
        nexus_supplier=FixedSizeSlotSupplier(1),
    )
    worker = Worker(
        cluster.client,
        task_queue=cluster.task_queue,
        workflows=[RunWorkflow],
        activities=activities.all(),
        tuner=tuner,
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=min(5, activities.heartbeat)),
        max_heartbeat_throttle_interval=timedelta(seconds=min(2, activities.heartbeat / 3)),
        graceful_shutdown_timeout=_SHUTDOWN_GRACE,
    )
    _allow_long_steps(worker)
    running, stopping = asyncio.create_task(worker.run()), asyncio.create_task(stop.wait())
    try:
        on_ready()
        await asyncio.wait([running, stopping], return_when=asyncio.FIRST_COMPLETED)
        if not running.done():
            await worker.shutdown()
        await running
    except RuntimeError as problem:
        raise error("config", f"the worker cannot go on: {problem.__cause__ or problem}") from None
    finally:
        stopping.cancel()
        await activities.world.close()


def _allow_long_steps(worker: Worker) -> None:
    """The SDK takes two seconds without a yield for a deadlock. The `Stopwatch` guards our workflow in its place.

    The only public switch, `debug_mode`, would also run workflows on the event loop, and so hold up the heartbeats.
    """
    assert worker._workflow_worker
    worker._workflow_worker._deadlock_timeout_seconds = None
