"""The rules of a local run hold on Temporal: overlap, timeouts, stops and outages."""

import asyncio
import threading
import time

import pytest

import lampi
from tests.servers.provider import Refuse, Say, echo
from tests.temporal import support
from tests.temporal.test_limits import AGENT

pytestmark = pytest.mark.temporal


class Crowd:
    """Counts the calls that are inside it at once."""

    def __init__(self):
        self.inside, self.most = set(), 0

    def plain(self, number):
        self._enter(number)
        time.sleep(0.05)
        self.inside.remove(number)
        return number

    async def awaited(self, number):
        self._enter(number)
        await asyncio.sleep(0.3)
        self.inside.remove(number)
        return number

    def _enter(self, number):
        self.inside.add(number)
        self.most = max(self.most, len(self.inside))


@pytest.mark.parametrize(("kind", "most"), [("plain", {1}), ("awaited", {2, 3})])
def test_overlap_keeps_plain_functions_apart_and_async_ones_within_the_cap(serve_here, kind, most):
    crowd = Crowd()
    cluster = serve_here(tools={"look": getattr(crowd, kind)})
    result = cluster.run(
        'tool look : Int -> Int { python: "look", readonly: true }\nlet main = map look (range 0 6)', max_in_flight=3
    )
    assert result.value == [*range(6)] and crowd.most in most
    assert support.executions(cluster, result.run) == 1


def test_a_timeout_does_not_count_the_wait_for_a_worker_or_a_slot(serve_here, limits, keyed):
    """The second run's calls wait longer than their timeout, behind the first run's, and continue as new meanwhile."""
    limits("gate._EVENTS", 25)
    hold = threading.Event()
    keyed.script = lambda seen: Say("held", hold=hold) if seen.text == "first" else echo(seen)
    cluster = serve_here(max_in_flight=1)
    cluster.start(AGENT + 'let main = a "first"')
    keyed.wait_for(1)
    source = AGENT + "let main = pmap (\\n. try timeout 2 (\\_. a n) catch e -> e.kind) (range 0 4)"
    run = cluster.start(source, max_in_flight=2)
    time.sleep(2.5)
    hold.set()
    assert cluster.resume(run).value == [f"echo({number})" for number in range(4)]
    assert support.executions(cluster, run) > 1


def test_calls_that_timed_out_and_hang_on_do_not_count(serve_here):
    over, begun = threading.Event(), []

    def plain(number):
        begun.append(number)
        return number if number == 2 else over.wait() and number

    async def deaf(number):
        while number != 2 and not over.is_set():
            try:
                await asyncio.sleep(0.02)
            except asyncio.CancelledError:
                begun.append("cancelled")
        return number

    cluster = serve_here(tools={"plain": plain, "deaf": deaf}, max_in_flight=1, heartbeat=3)
    source = """tool plain : Int -> Int { python: "plain" }
        tool deaf : Int -> Int { python: "deaf" }
        let soon f = try timeout 0.2 (\\_. f 1) catch _ -> 0
        let main = [soon plain, plain 2, soon deaf, deaf 2]"""
    try:
        assert cluster.run(source).value == [0, 2, 0, 2] and begun == [1, 2, "cancelled"]
    finally:
        over.set()


def test_a_stop_lets_a_tool_that_has_begun_finish(serve_here):
    paid, go_on = [], threading.Event()
    cluster = serve_here(tools={"pay": lambda number: paid.append(number) or (go_on.wait() and number)})
    source = 'tool pay : Int -> Int { python: "pay" }\nlet main = pay (pay 1 + 1)'

    async def stop_it():
        ids, stop = [], asyncio.Event()
        running = asyncio.create_task(cluster.running(source, None, {}, ids.append)(stop))
        await asyncio.to_thread(support.until, lambda: paid)
        stop.set()
        await asyncio.to_thread(support.until, lambda: b"\n\x04stop" in support.history_bytes(cluster, ids[0]))
        go_on.set()
        return await running

    stopped = asyncio.run(stop_it())
    assert stopped.error.kind == "interrupted" and paid == [1]
    assert cluster.resume(stopped.run).value == 2 and paid == [1, 2]


def test_an_outage_decides_no_vote_and_a_resume_goes_on(serve_here, keyed):
    def voting(seen):
        return '{"answer": "yes"}' if "For" in seen.system else '{"answer": "no"}'

    keyed.script = lambda seen: Refuse(529, retry_after=0) if "Away" in seen.system else voting(seen)
    voters = [lampi.Lam(f"v{n}", prompt) for n, prompt in enumerate(["For.", "For.", "Against.", "Away.", "Away."])]
    cluster = serve_here()
    failed = cluster.run(lampi.Vote(voters, ["yes", "no"]).program(), "q", attempts=1)
    assert failed.error.kind == "provider"
    keyed.script = voting
    assert "no" in str(cluster.resume(failed.run).value) and len(keyed.requests) == 7
