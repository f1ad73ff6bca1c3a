"""What must not stop a worker or repeat a run: long computations, hung tools and two clients. And payload codecs."""

import asyncio
import subprocess
import threading
import time
from datetime import timedelta

import pytest
from temporalio.api.common.v1 import Payload
from temporalio.converter import PayloadCodec, WithSerializationContext

import lampi
from cek.machine import Machine
from tests.servers.provider import Say
from tests.temporal import support
from tests.temporal.test_limits import AGENT, noise

pytestmark = pytest.mark.temporal

COUNT = "let rec count n = if n == 0 then 0 else count (n - 1)\n"


@pytest.fixture
def slow_step(monkeypatch):
    """Makes one step of every machine take so many seconds, as sorting millions of items would."""

    def make(seconds, at):
        compute = Machine.compute

        def slowly(machine, fuel):
            before = machine.steps
            compute(machine, fuel)
            time.sleep(seconds * (before < at <= machine.steps))

        monkeypatch.setattr(Machine, "compute", slowly)

    return make


def test_a_step_may_take_longer_than_temporals_deadlock_detector_allows(serve_here, slow_step):
    slow_step(2.2, at=100)
    cluster = serve_here()
    result = cluster.run(COUNT + "let main = count 1000")
    assert result.value == 0 and support.executions(cluster, result.run, replay=False) == 1


@pytest.mark.parametrize("seconds", [0.6, 1.5], ids=["half a task", "more than a task"])
def test_a_computation_that_outlasts_its_task_repeats_no_call(serve_here, limits, keyed, slow_step, seconds):
    limits("client.FIRST_TASK_TIMEOUT", timedelta(seconds=1))
    limits("execution._HALTED_PAUSE", 0.1)
    slow_step(seconds, at=5000)
    hold = threading.Event()
    keyed.script = lambda seen: Say("late", hold=hold) if seen.text == "beside" else "soon"
    cluster = serve_here()
    run = cluster.start(AGENT + COUNT + 'let main = (a "beside" | count (2000 * length (a "first")))')
    support.until(lambda: b"halted at" in support.history_bytes(cluster, run))
    hold.set()
    result = cluster.resume(run)
    assert result.value == ["late", 0] and len(keyed.requests) == result.cost.calls == 2
    assert support.executions(cluster, run) == 2


def test_a_computation_too_long_to_redo_is_handed_back(serve_here, limits):
    limits("client.FIRST_TASK_TIMEOUT", timedelta(seconds=1))
    limits("execution.LONGEST_TASK_TIMEOUT", timedelta(seconds=2))
    cluster = serve_here()
    result = cluster.run(AGENT + 'let rec f n = f (n + 1)\nlet main = f (length (a "x"))', overlap=False)
    assert result.error.kind == "limit" and "more than a worker could redo" in result.error.message
    assert result.cost.calls == 1 and support.executions(cluster, result.run) == 2


@pytest.mark.parametrize("kind", ["plain", "async"])
def test_hung_tools_leave_the_worker_to_other_runs(serve_here, limits, kind):
    limits("slots._LONG", 0.1)
    begun, over = [], threading.Event()

    def plain(number):
        begun.append(number)
        over.wait()
        return number

    async def deaf(number):
        begun.append(number)
        while not over.is_set():
            await asyncio.wait([asyncio.ensure_future(asyncio.sleep(0.02))])
        return number

    cluster = serve_here(tools={"hang": plain if kind == "plain" else deaf, "well": abs}, max_in_flight=2)
    tools = 'tool hang : Int -> Int { python: "hang" }\ntool well : Int -> Int { python: "well" }\n'
    try:
        hung = cluster.start(tools + "let main = pmap hang (range 0 4)")
        support.until(lambda: len(begun) == 2)
        assert cluster.run(AGENT + tools + "let main = a (well (-1))").value == "echo(1)"
        assert len(begun) == 2
    finally:
        over.set()
    assert cluster.resume(hung).value == sorted(begun) == [0, 1, 2, 3]


def test_only_one_client_goes_on_with_a_run_that_is_handed_back(serve_here, tmp_path, monkeypatch, cli):
    paid = []
    tools = {"pay": lambda text: paid.append(len(text)) or 0}
    cluster = serve_here(tools=tools)
    source = 'tool pay : Text -> Int { python: "pay" }\nlet main text = pay text'
    stopped = cluster.run(source, noise(3_000_000), journal=False)
    run = stopped.run
    assert stopped.error.kind == "limit" and "takes it over" in stopped.error.hint

    def at(home):
        monkeypatch.setenv("LAMPI_HOME", str(tmp_path / home))

    at("onlooker")
    with pytest.raises(lampi.LampiError, match="only a copy"):
        lampi.resume(cluster.fetch(run), tools=tools)
    at("first")
    assert "goes on with it on this machine" in cluster.resume(run).error.hint
    for home in ("second", "onlooker"):
        at(home)
        assert f"{tmp_path / 'first'} has taken the run" in cluster.resume(run).error.hint
        with pytest.raises(lampi.LampiError, match="only a copy"):
            lampi.resume(run, tools=tools)
    assert "has taken the run" in cli("resume", run).stderr
    at("first")
    assert cluster.resume(run).error.kind == "limit" and lampi.resume(run, tools=tools).ok
    assert paid == [3_000_000]


class Scrambler(PayloadCodec, WithSerializationContext):
    """Like many, it chooses its key by the workflow."""

    def __init__(self, key=1):
        self.table = bytes(byte ^ key for byte in range(256))

    def with_context(self, context):
        return Scrambler(len(context.workflow_id) + len(type(context).__name__))

    async def encode(self, payloads):
        scrambled = [payload.SerializeToString().translate(self.table) for payload in payloads]
        return [Payload(metadata={"encoding": b"binary/scrambled"}, data=data) for data in scrambled]

    async def decode(self, payloads):
        return [Payload.FromString(payload.data.translate(self.table)) for payload in payloads]


def test_a_codec_covers_all_that_the_server_holds(serve_here, cli, write):
    name = f"{__name__}:Scrambler"
    cluster = serve_here(codec=Scrambler())
    source = """agent confidant { system: "A." }
        let main text = confidant "my diary"; raise {kind: "user", message: f"private {length text}"}"""
    on_the_cluster = "--temporal", cluster.address, "--task-queue", cluster.task_queue
    file = write("secret-plan.lampi", source)
    [stopped] = cli("run", file, noise(800_000), *on_the_cluster, "--codec", name, "--budget", 0, "--json").lines
    assert stopped["error"]["kind"] == "budget"
    [failed] = cli("resume", stopped["run"], "--budget", 1, "--json").lines
    assert "private 800000" in failed["error"]["message"] and failed["cost"]["calls"] == 1
    held = support.history_bytes(cluster, failed["run"])
    assert not [word for word in (b"confidant", b"my diary", b"private", b"secret-plan") if word in held]
    assert "--codec MODULE:NAME" in cli("trace", failed["run"], *on_the_cluster).stderr
    assert "PayloadCodec" in cli("trace", "x", *on_the_cluster, "--codec", "os:getcwd").stderr


def test_a_worker_without_the_codec_is_reported(serve_here, limits):
    limits("client._TASK_ATTEMPTS", 2)
    limits("client._CHECK_SECONDS", 0.1)
    served = serve_here()
    cluster = lampi.Temporal(served.address, task_queue=served.task_queue, codec=Scrambler())
    run = cluster.start("1 + 1")
    with pytest.raises(lampi.LampiError, match="no worker can go on with the run"):
        cluster.resume(run)
    command = [support.TEMPORAL, "workflow", "terminate", "--address", cluster.address, "-w", run, "--reason", "stuck"]
    subprocess.run(command, check=True, capture_output=True)
    with pytest.raises(lampi.LampiError, match=f"Temporal ended the run {run}: stuck"):
        cluster.resume(run)
