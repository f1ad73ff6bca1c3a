"""The options that name a Temporal cluster."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from lampi.commands.common import reporting


def cluster_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command gets one argument for them, `cluster`: a `lampi.Temporal`, or None."""

    @click.option("--temporal", metavar="HOST:PORT", help="The Temporal server to use.")
    @click.option("--namespace", metavar="NAME", help="With --temporal.  [default: $TEMPORAL_NAMESPACE, or default]")
    @click.option("--task-queue", metavar="NAME", help="With --temporal.  [default: $TEMPORAL_TASK_QUEUE, or lampi]")
    @wraps(command)
    def with_cluster(temporal: str | None, namespace: str | None, task_queue: str | None, **rest: Any) -> None:
        if temporal is None:
            if namespace or task_queue:
                raise click.UsageError("--namespace and --task-queue go with --temporal")
            return command(cluster=None, **rest)
        from lampi.temporal.cluster import Temporal

        with reporting(rest.get("as_json", False)):
            cluster = Temporal(temporal, namespace=namespace, **({"task_queue": task_queue} if task_queue else {}))
        command(cluster=cluster, **rest)

    return with_cluster
