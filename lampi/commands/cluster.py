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
    @click.option(
        "--codec", metavar="MODULE:NAME", help="With --temporal: a payload codec.  [default: $LAMPI_TEMPORAL_CODEC]"
    )
    @wraps(command)
    def with_cluster(temporal: str | None, **rest: Any) -> None:
        given = {name: value for name in ("namespace", "task_queue", "codec") if (value := rest.pop(name))}
        if temporal is None:
            if given:
                raise click.UsageError("--namespace, --task-queue and --codec go with --temporal")
            return command(cluster=None, **rest)
        from lampi.temporal.cluster import Temporal

        with reporting(rest.get("as_json", False)):
            cluster = Temporal(temporal, **given)
        command(cluster=cluster, **rest)

    return with_cluster
