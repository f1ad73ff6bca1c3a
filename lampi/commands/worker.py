"""`lampi worker`"""

import gc
import os
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import click

from calculus.diagnostics import error
from lampi.commands.cluster import cluster_options
from lampi.commands.common import price_option, reporting
from lampi.terminal import say
from runtime.tools.locating import locate
from runtime.tools.python import Function

if TYPE_CHECKING:
    from lampi.temporal.cluster import Temporal, WorkerOptions
    from runtime.temporal.client import Cluster


@click.command("worker")
@cluster_options
@click.option("--tools", "files", metavar="FILE", multiple=True, help="Serve the tools that a program declares.")
@click.option("--tool", "names", metavar="MODULE:FUNCTION", multiple=True, help="Serve a Python function as a tool.")
@click.option("--documents", metavar="PATH", multiple=True, help="Let programs search this file or folder.")
@click.option("--trust", metavar="URL", multiple=True, help="Let programs send this worker's key to this server.")
@price_option("Dollars for a million tokens, where no price is known.")
@click.option("--allow-prices", is_flag=True, help="Believe the prices that programs state.")
@click.option("--max-in-flight", type=click.IntRange(1), metavar="N", help="Calls at once.  [default: 200]")
@click.option(
    "--heartbeat",
    type=click.FloatRange(1, 3600),
    metavar="SECONDS",
    help="The silence after which this worker counts as lost.  [default: 30]",
)
def command(
    cluster: "Temporal | None", files: tuple[str, ...], names: tuple[str, ...], **options: "Unpack[WorkerOptions]"
) -> None:
    """Serve runs from a Temporal cluster, with this machine's keys and only the tools given here."""
    if cluster is None:
        raise click.UsageError("say which cluster to serve: --temporal HOST:PORT")
    from lampi.running.interrupts import blocking

    def ready(served: "Cluster") -> None:
        gc.freeze()  # the SDKs' objects never die, and searching them for garbage would stall every run
        gc.set_threshold(50_000)
        where = f"the task queue `{served.task_queue}` of the namespace `{served.client.namespace}`"
        say(f"serving {where} at {served.address}; Ctrl-C lets the calls in flight end first", err=True)

    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:  # as in a shell's background job
        signal.signal(signal.SIGINT, signal.default_int_handler)
    with reporting(as_json=False):
        options["programs"] = map(Path, files)
        options["tools"] = {name: _function(name) for name in names}
        blocking(cluster.serving(options, ready))


def _function(name: str) -> Function:
    try:
        return locate(name, os.getcwd())
    except (Exception, SystemExit) as problem:
        raise error("config", f"cannot use `{name}` as a tool: {problem}") from None
