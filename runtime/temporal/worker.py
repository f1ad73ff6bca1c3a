"""A worker: it serves the workflow and the activities on one task queue."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from importlib import import_module

from temporalio.worker import Worker

from calculus.diagnostics import error
from runtime.temporal.activities import Activities
from runtime.temporal.client import Cluster
from runtime.temporal.workflow import RunWorkflow

DEFAULT_IN_FLIGHT = 200
_SHUTDOWN_GRACE = timedelta(minutes=15)
_WORKFLOW_TASKS = 8  # they share one interpreter, and each must yield within two seconds


async def serve(
    cluster: Cluster, activities: Activities, max_in_flight: int, stop: asyncio.Event, on_ready: Callable[[], object]
) -> None:
    """Serve until told to stop. Then take no new work, and let the calls in flight end."""
    await cluster.pollers()  # a namespace that does not exist is a clear error here
    for route in ("anthropic_route", "library_route", "library_chat"):
        with suppress(ImportError):  # so that the first run does not wait a second for it
            import_module(f"runtime.models.providers.{route}")
    worker = Worker(
        cluster.client,
        task_queue=cluster.task_queue,
        workflows=[RunWorkflow],
        activities=activities.all(),
        max_concurrent_activities=max_in_flight,
        max_concurrent_workflow_tasks=_WORKFLOW_TASKS,
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=min(5, activities.heartbeat)),
        max_heartbeat_throttle_interval=timedelta(seconds=min(2, activities.heartbeat / 3)),
        graceful_shutdown_timeout=_SHUTDOWN_GRACE,
    )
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
