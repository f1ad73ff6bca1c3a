"""A real Temporal server on loopback, and worker processes for it."""

import asyncio
import os
import re
import socket
import subprocess
import sys
import time
import zlib
from base64 import b64decode
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.servers.provider import PRIVATE

ROOT = Path(__file__).parents[2]
TEMPORAL = Path(os.environ.get("LAMPI_TEST_TEMPORAL") or ROOT / ".cache/temporal") / "bin/temporal"


def environment(**more):
    return {name: value for name, value in os.environ.items() if not name.startswith(PRIVATE)} | more


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return holder.getsockname()[1]


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return found


@contextmanager
def process(command, log, **options):
    with open(log, "wb") as output:
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options)
    child.log = Path(log)
    try:
        yield child
    finally:
        child.kill()
        child.wait()


def said(child, words):
    """Wait until a process has printed some words."""
    until(lambda: words in child.log.read_text() or child.poll() is not None)
    assert words in child.log.read_text(), child.log.read_text()


@contextmanager
def server(folder):
    """Gives its address. It has Temporal's usual limits; the settings only make it pass tasks on sooner."""
    assert TEMPORAL.exists(), "run .ci/temporal first"
    port = free_port()
    command = [TEMPORAL, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port)]
    for setting in ("transferProcessorMaxPollRPS=10000", 'timerProcessorMaxTimeShift="50ms"'):
        command += ["--dynamic-config-value", f"history.{setting}"]
    with process(command, Path(folder) / "server.log", env=environment()) as child:
        said(child, f":{port}")
        yield f"127.0.0.1:{port}"


def worker(address, folder, name, provider, *arguments):
    """A context manager. Wait for the worker with `said(worker, "serving")`."""
    command = [sys.executable, "-P", "-m", "lampi", "worker", "--temporal", address, *map(str, arguments)]
    return process(command, Path(folder) / f"{name}.log", env=environment(**provider.environment), cwd=folder)


def executions(cluster, run, replay=True):
    """How many a run has taken. Each must replay here, as it would on a worker that took it over."""
    from temporalio.client import Client
    from temporalio.worker import Replayer

    from runtime.temporal.workflow import RunWorkflow

    async def count():
        client, execution, found = await Client.connect(cluster.address), None, 0
        while execution != "":
            handle = client.get_workflow_handle(run, run_id=execution)
            if replay:
                await Replayer(workflows=[RunWorkflow], debug_mode=True).replay_workflow(await handle.fetch_history())
            first = await anext(handle.fetch_history_events(page_size=1))
            execution, found = first.workflow_execution_started_event_attributes.continued_execution_run_id, found + 1
        return found

    return asyncio.run(count())


def history_bytes(cluster, run):
    """All that the server holds of a run, and whatever can be unpacked from that."""
    from temporalio.client import Client

    async def fetch():
        client, execution, found = await Client.connect(cluster.address), None, b""
        while execution != "":
            events = (await client.get_workflow_handle(run, run_id=execution).fetch_history()).events
            found += b"".join(event.SerializeToString() for event in events)
            execution = events[0].workflow_execution_started_event_attributes.continued_execution_run_id
        return found

    found = asyncio.run(fetch())
    found += b"".join(map(b64decode, re.findall(rb'"data":"([^"]*)"', found)))
    for start in re.finditer(b"\x78\x01", found):
        with suppress(zlib.error):
            found += zlib.decompressobj().decompress(found[start.start() :])
    return found
