"""Runs that outgrow one payload, one history or one workflow task."""

import asyncio
import json
import random
import subprocess
import threading
from collections import Counter
from itertools import count

import pytest

import lampi
from tests.servers.provider import Refuse, Say, echo
from tests.temporal import support
from tests.temporal.conftest import DECLARED

pytestmark = pytest.mark.temporal

AGENT = 'agent a { system: "Answer.", max_tokens: 100 }\n'


def noise(size, seed=0):
    """A text that compresses to a little over half its size."""
    return random.Random(seed).randbytes(size // 2).hex()


def history(cluster, run, *more):
    command = [support.TEMPORAL, "workflow", "show", "--address", cluster.address, "-w", run, *more, "-o", "json"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["events"]


def test_a_chat_of_1000_turns_and_a_fan_out_of_5000_calls_complete(cluster, provider):
    """Each turn is sent all the turns before it."""
    chat = """agent ann { system: "Chat." }
        agent bob { system: "Chat." }
        let main = fold (\\heard turn. heard ++ (if turn % 2 == 0 then ann else bob) heard) "Talk." (range 0 1000)"""
    fan_out = AGENT + "let main = pmap a (range 0 5000)"
    provider.script = lambda seen: noise(60, len(seen.text)) if seen.system == "Chat." else echo(seen)

    async def both():
        return await asyncio.gather(cluster.arun(chat), cluster.arun(fan_out))

    chatted, fanned = asyncio.run(both())
    assert chatted.value == "Talk." + "".join(noise(60, 5 + 60 * turn) for turn in range(1000))
    assert fanned.value == [f"echo({number})" for number in range(5000)]
    assert (chatted.cost.calls, fanned.cost.calls, len(provider.requests)) == (1000, 5000, 6000)
    assert all(support.executions(cluster, run, replay=False) > 1 for run in (chatted.run, fanned.run))
    assert lampi.replay(fanned.run).value == fanned.value


def test_large_inputs_requests_results_and_records_fit(cluster, provider):
    """Each is over a limit of Temporal's: 2 MiB in a payload, or 4 MiB in a task. The stop makes the record travel."""
    source = f"""{DECLARED}{AGENT}
        let main text =
          let pieces = pmap (\\n. noise (1000000, n)) (range 0 5) in
          (length text, pieces, pmap (\\piece. length (a (piece ++ noise (700000, 9)))) pieces)"""
    stopped = cluster.run(source, noise(4_200_000), budget=0)
    assert stopped.error.kind == "budget"
    result = cluster.resume(stopped.run, budget=100)
    assert result.value == [4_200_000, [noise(1_000_000, seed) for seed in range(5)], [206] * 5]
    assert len(provider.requests) == 5 and support.executions(cluster, result.run) > 1


def test_what_cannot_fit_is_refused_and_goes_on_locally(cluster, keyed):
    source = AGENT + 'let main text = (a "small", length (a text))'
    result = cluster.run(source, noise(3_000_000), overlap=False)
    assert (result.status, result.error.kind, result.cost.calls) == ("stopped", "limit", 1)
    assert "the request of `a` takes 1." in result.error.message
    assert lampi.resume(result.run).value == ["echo(small)", 206] and len(keyed.requests) == 2
    assert cluster.resume(result.run).error.kind == "limit" and lampi.replay(result.run).ok

    result = cluster.run(DECLARED + 'let main = try noise (3000000, 1) catch _ -> "caught"')
    assert result.error.kind == "limit" and "the result of `noise`" in result.error.message
    with pytest.raises(lampi.LampiError, match="only 10 MB fit"):
        cluster.run(source, noise(19_000_000))
    with pytest.raises(lampi.LampiError, match="at most 200,000 characters"):
        cluster.run(f'"{"x" * 200_000}"')


def test_a_long_computation_yields(cluster):
    source = "let rec count n = if n == 0 then 0 else count (n - 1)\nlet main = count 1000000"
    result = cluster.run(source)
    assert result.value == 0 and str(history(cluster, result.run)).count("lampi.keep") >= 3


def test_a_record_too_large_to_carry_is_stopped(serve_here, limits, keyed):
    limits("gate._EVENTS", 30)
    limits("execution.RECORD", 3000)
    keyed.script = lambda seen: noise(1000, seen.text)
    result = serve_here().run(AGENT + 'let main = fold (\\x _. a x) "go" (range 0 20)')
    assert "the record of the run takes" in result.error.message and 0 < result.cost.calls < 20
    assert lampi.resume(result.run).ok and len(keyed.requests) == 20


def test_nothing_changes_when_a_run_continues_as_new(serve_here, limits, keyed):
    """Each execution here has room for about one round of calls."""
    limits("gate._EVENTS", 10)
    noted, tries = [], Counter()

    def script(seen):
        tries[seen.text] += 1
        if seen.text == "busy":
            return Refuse(529, retry_after=0)
        return "not JSON" if seen.text == "typed" else echo(seen)

    keyed.script = script
    cluster = serve_here(tools={"note": lambda text: noted.append(text) or text})
    source = f"""{AGENT}
        agent typed -> Int {{ system: "Count." }}
        tool note : Text -> Text {{ python: "note", approval: true }}
        let main = (try a "busy" catch e -> e.kind | typed "typed" | map (\\x. note (a x)) ["p", "q"])"""
    result = cluster.run(source, attempts=5, approve=lambda question: noted.append("asked") or True)
    assert result.value == ["provider", 1, ["echo(p)", "echo(q)"]]
    assert noted == ["asked", "echo(p)", "asked", "echo(q)"]
    assert (tries["busy"], tries["typed"], tries["p"], tries["q"], tries.total()) == (5, 1, 1, 1, 9)
    assert result.cost.calls == 4 and result.cost.usd == 4 * lampi.run(AGENT + 'let main = a "x"').cost.usd
    assert support.executions(cluster, result.run) > 4

    forever = AGENT + 'let rec f x = f (a x)\nlet main = try timeout 1 (\\_. f "x") catch e -> e.kind'
    result = cluster.run(forever)
    assert result.value == "timeout" and support.executions(cluster, result.run) > 1


def test_an_approval_outlasts_a_full_history(serve_here, limits):
    limits("gate._EVENTS", 12)
    limits("gate._PENDING", 1)
    asked, noted = [], []
    cluster = serve_here(tools={"note": lambda number: noted.append(number) or number})
    source = 'tool note : Int -> Int { python: "note", approval: true }\nlet main = pmap note (range 0 4)'
    result = cluster.run(source, max_in_flight=1, approve=lambda question: asked.append(question.argument) or True)
    assert result.value == sorted(asked) == sorted(noted) == [0, 1, 2, 3]


def test_a_script_of_answers_keeps_its_place(serve_here, limits):
    looks = count()
    limits("stopwatch.Stopwatch.is_up", property(lambda _: next(looks) == 15))
    cluster, answers = serve_here(), [str(number) for number in range(20)]
    result = cluster.run(AGENT + "let main = map a (range 0 20)", simulate=True, answers={"a": answers})
    assert result.value == answers and support.executions(cluster, result.run) > 1


def test_cancelling_the_workflow_stops_the_run(cluster, provider):
    provider.script = ["one", Say("never", hold=(hold := threading.Event())), "two"]
    run = cluster.start(AGENT + 'let main = a (a "x")')
    provider.wait_for(2)
    control = [support.TEMPORAL, "workflow", "--address", cluster.address]
    subprocess.run([*control, "cancel", "-w", run], check=True, capture_output=True)
    subprocess.run([*control, "result", "-w", run], capture_output=True, timeout=30)
    hold.set()
    assert cluster.resume(run).value == "two" and len(provider.requests) == 3
