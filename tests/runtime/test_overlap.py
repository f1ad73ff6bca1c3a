"""Overlap shows only as time: not in threads, in money, in limits or in timeouts."""

import asyncio
import signal
import threading
import time
from collections import Counter
from decimal import Decimal
from pathlib import Path

import pytest

import lampi
from lampi import Reply, Usage
from tests.servers.script import Say

HEAD = """
agent a {} agent bad {}
tool look : Int -> Int { python: "look", readonly: true }
tool save : Int -> Int { python: "look" }
let main ="""
PATIENCE = 20


def model(call):
    return Reply(stop="refused") if call.agent == "bad" else "ok"


def run(body, look=lambda n: n, **options):
    return lampi.run(HEAD + body, tools={"look": look}, **{"model": model, "journal": False, **options})


def arun(body, look):
    return asyncio.run(lampi.arun(HEAD + body, tools={"look": look}, model=model))


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


class Watched:
    """A plain function that notes where it runs, and beside what."""

    def __init__(self):
        self.running, self.threads, self.order, self.together = set(), set(), [], set()

    def __call__(self, n):
        self.together |= {frozenset((n, other)) for other in self.running.copy()}
        self.running.add(n)
        self.threads.add(threading.current_thread())
        self.order.append(n)
        time.sleep(0.003)
        self.running.remove(n)
        return n


IN_SEQUENCE = [
    "map look (range 0 40)",
    "map (\\n. a n; look n) (range 0 40)",
    "a 0; save 0; a 1; map look (range 1 40)",
    "pmap_limit 1 (\\n. a n; look n) (range 0 40)",
    "map (\\n. pmap look [n]) (range 0 40)",
]


@pytest.mark.parametrize("body", IN_SEQUENCE)
def test_plain_functions_in_sequence_stay_on_the_callers_thread(body):
    look = Watched()
    assert run(body, look).ok
    assert (look.threads, look.order, look.together) == ({threading.current_thread()}, list(range(40)), set())


@pytest.mark.parametrize("body", IN_SEQUENCE)
def test_on_an_event_loop_they_share_one_thread(body):
    look = Watched()
    assert arun(body, look).ok
    assert (len(look.threads), look.order, look.together) == (1, list(range(40)), set())


def test_a_plain_function_may_start_an_event_loop_of_its_own():
    assert run("map look [1, 2]", lambda n: asyncio.run(asyncio.sleep(0, n))).value == [1, 2]


def test_only_functions_in_different_branches_run_together():
    look, meeting = Watched(), threading.Barrier(2, timeout=PATIENCE)

    def meet(n):
        if n in (10, 20):
            meeting.wait()
        return look(n)

    assert run("look 1; (map look [10, 11, 12] | map look [20, 21, 22]); look 2; pmap look [3]", meet).ok
    assert all({n // 10 for n in pair} == {1, 2} for pair in look.together)


def test_a_function_that_was_undone_ends_before_the_handlers_begins():
    look, begun = Watched(), threading.Event()

    def slow(n):
        if n == 1:
            look.running.add("undone")
            begun.set()
            time.sleep(0.2)
            look.running.remove("undone")
        return look(n)

    def refuse_late(call):
        begun.wait(PATIENCE)
        return Reply(stop="refused")

    source = HEAD + "pmap (\\k. if k then try (bad 0; look 1) catch _ -> look 2 else length (a 0)) [true, false]"
    answer = lambda call: refuse_late(call) if call.agent == "bad" else time.sleep(0.5) or "ok"  # noqa: E731
    assert lampi.run(source, tools={"look": slow}, model=answer).value == [2, 2]
    assert (look.order, look.together) == ([1, 2], set())


def test_models_are_asked_while_a_plain_function_blocks(serve):
    server = serve(lambda _: "ok")

    def look(n):
        until(lambda: len(server.requests) == 2)
        return n

    assert run("(look 1, a 1, a 2)", look, model=None).value == [1, "ok", "ok"]


@pytest.mark.parametrize(
    ("body", "most", "expected"),
    [("map look (range 0 60)", 8, 8), ("map look (range 0 9)", 1, 1), ("pmap look (range 0 60)", 8, 60)],
)
def test_async_tools_that_run_ahead_keep_to_the_cap(body, most, expected):
    running, counts = set(), []

    async def look(n):
        running.add(n)
        counts.append(len(running))
        await asyncio.sleep(0.002 * (n % 5 + 1))
        running.remove(n)
        return n

    assert run(body, look, max_in_flight=most).ok
    assert max(counts) == expected


def test_calls_whose_turn_has_come_take_slots_from_those_that_run_ahead_and_give_them_back():
    running, company = set(), {}

    async def look(n):
        running.add(n)
        company[n] = len(running)
        await asyncio.sleep(0.01)
        running.remove(n)
        return n

    assert run("(pmap look (range 100 110) | map look (range 0 12))", look, max_in_flight=4).ok
    assert company[0] == 11
    assert max(company[n] for n in range(1, 12)) == 4


@pytest.mark.parametrize("size", [501, 2600, 6000])
def test_a_wide_fan_out_makes_each_call_once_while_results_flow_back(size):
    seen = []

    async def look(n):
        seen.append(n)
        return -n

    assert run(f"pmap look (range 0 {size})", look).value == [-n for n in range(size)]
    assert seen == list(range(size))


def test_a_fan_out_keeps_the_loop_turning_for_calls_that_a_timeout_is_timing():
    turns, events = 0, []

    async def look(n):
        nonlocal turns
        turns += 1  # it changes only while the loop turns
        return n

    main = "pmap (\\n. timeout 600 (\\_. look n)) (range 0 1200)"
    assert run(main, look, on_event=lambda _: events.append(turns)).ok
    assert max(Counter(events).values()) <= 500


PAID = """
agent gate { max_tokens: 10, price: {input: 0, output: 1} }
agent study { max_tokens: 100000, price: {input: 0, output: 1} }
let main = """


@pytest.mark.parametrize("passes", [True, False])
def test_a_try_stakes_at_most_a_quarter_of_what_is_left(passes):
    asked, before_verdict = [], []

    async def answer(call):
        if call.agent == "study":
            asked.append(call)
            return Reply("ok", usage=Usage(output=100_000))
        await asyncio.sleep(0.2)
        before_verdict.append(len(asked))
        return Reply("yes", stop="end" if passes else "refused")

    body = "try (gate 0; map study (range 0 9)) catch _ -> map study (range 0 7)"
    result = lampi.run(PAID + body, model=answer, budget=1)
    assert result.ok and before_verdict == [2]
    assert result.cost.usd == Decimal("0.9")


def test_calls_outside_a_try_stake_all_they_need():
    asked = []

    async def answer(call):
        asked.append(call)
        while len(asked) < 10:
            await asyncio.sleep(0.001)
        return "ok"

    assert lampi.run(PAID + "gate 0; map study (range 0 9)", model=answer, budget=1).ok


def test_a_run_stops_for_its_budget_although_calls_wait_behind_the_one_that_it_cannot_pay():
    result = lampi.run(PAID + "try map study (range 0 3) catch _ -> []", model=model, budget=0.05)
    assert (result.status, result.error.kind) == ("stopped", "budget")


LIMITS = {
    "a number": "n 1 * 1e300; ()",
    "a request": 'let big = Y_22 (\\again s. again (s ++ s)) "ab" in a (map (\\_. big) (range 0 200)); ()',
    "steps": "let rec spin k = spin k in spin 0",
    "money": "dear 1; ()",
}


@pytest.mark.parametrize("ahead", LIMITS.values(), ids=LIMITS)
@pytest.mark.parametrize("first", ["bad", "a"])
@pytest.mark.parametrize("frame", ["try ({}) catch _ -> ()", "{}"])
def test_a_limit_counts_only_if_the_program_comes_to_it(ahead, first, frame):
    async def answer(call):
        await asyncio.sleep(0 if call.agent == "n" else 0.05)
        return 1e300 if call.agent == "n" else model(call)

    declared = "agent n -> Number {} agent dear { max_tokens: 100000, price: {input: 1, output: 1000} }"
    source = declared + HEAD + frame.format(f"{first} 0; {ahead}")
    options = {"model": answer, "tools": {"look": id}, "max_steps": 100_000, "journal": False}
    ends = [lampi.run(source, overlap=overlap, **options) for overlap in (True, False)]
    assert len({(end.status, end.error and end.error.kind) for end in ends}) == 1
    assert (ends[0].status == "stopped") == (first == "a")


@pytest.mark.parametrize("limit", [{"max_in_flight": 1}, {"budget": 0.15}], ids=["slots", "money"])
def test_a_timeout_does_not_count_the_wait_in_a_queue(limit):
    async def answer(call):
        await asyncio.sleep(1.2 if call.agent == "slow" else 0)
        return "ok"

    slow = "agent slow { max_tokens: 100000, price: {input: 0, output: 1} }"
    assert lampi.run(slow + PAID + "(slow 0 | timeout 0.8 (\\_. study 1))", model=answer, **limit).ok


def test_a_timeout_cuts_off_a_call_that_hangs_while_others_wait_behind_it():
    async def hang(call):
        await asyncio.Event().wait()

    result = run("(timeout 0.05 (\\_. pmap a [1, 2, 3]) | timeout 0.05 (\\_. [a 4]))", model=hang, max_in_flight=1)
    assert result.error.kind == "timeout"


BANK = """
import os, time
def move(_):
    open("begun", "w").close()
    while not os.path.exists("go"):
        time.sleep(0.01)
    open("moves", "a").write("moved ")
    return "done"
"""
MOVE = 'tool move : Int -> Text { python: "bank:move" } agent a {}\nlet main = '


def test_a_tool_that_outlives_its_timeout_is_waited_for_at_exit(spawn, write):
    write("bank.py", BANK)
    child = spawn("run", str(write("p.lampi", MOVE + 'try timeout 0.5 (\\_. move 1) catch _ -> "late"')))
    assert any("waiting for tools" in line for line in child.stderr)
    write("go", "")
    assert child.wait(PATIENCE) == 0 and Path("moves").read_text() == "moved "


def test_what_a_tool_wrote_to_a_file_that_it_left_open_is_there_after_the_command(spawn, write):
    write("bank.py", 'moves = open("moves", "w")\ndef move(n): return str(moves.write("moved"))\n')
    assert spawn("run", str(write("p.lampi", MOVE + "move 1"))).wait(PATIENCE) == 0
    assert Path("moves").read_text() == "moved"


@pytest.mark.parametrize("body", ["move 1; a 1", "fst (move 1 | timeout 60 (\\_. a 1))"])
def test_ctrl_c_lets_a_tool_finish_and_keeps_its_result(body, serve, spawn, write, cli):
    held = threading.Event()
    serve(lambda _: Say("ok", hold=held))
    write("bank.py", BANK)
    child = spawn("run", str(write("p.lampi", MOVE + body)), "--model", "openai:local")
    until(Path("begun").exists)
    child.send_signal(signal.SIGINT)
    time.sleep(0.3)
    write("go", "")
    assert child.wait(PATIENCE) == 3
    held.set()
    assert cli("resume", "last", "--json").report["status"] == "ok"
    assert Path("moves").read_text() == "moved "


@pytest.mark.parametrize("before", ["", "a 1; ", "pmap a [1, 2]; "])
def test_inside_a_timeout_plain_functions_in_sequence_share_a_thread(before):
    look = Watched()
    assert run(f"timeout 60 (\\_. ({before}map look (range 0 40)))", look).ok
    assert len(look.threads) == 1


def test_a_plain_function_stays_on_its_thread_when_it_runs_ahead_of_a_timeout_or_a_fork():
    async def slow(call):
        if call.agent == "lead" and len(call.messages) == 1:
            return Reply(uses=[{"id": name, "name": name, "arguments": '{"input": 1}'} for name in ("timed", "look")])
        await asyncio.sleep(0.05)
        return "ok"

    look = Watched()
    tools = "tool timed : Int -> Text { run: \\n. timeout 60 (\\_. a n) } agent lead { tools: [timed, look] }"
    source = HEAD.replace("let main =", tools) + " let main = lead 1; pmap a [1, 2]; (look 2 | 3)"
    assert lampi.run(source, tools={"look": look}, model=slow).ok
    assert (look.order, look.threads) == ([1, 2], {threading.current_thread()})


def test_a_timeout_does_not_count_the_wait_for_a_thread(monkeypatch):
    monkeypatch.setattr("runtime.tasks.MOST_THREADS", 1)

    def look(n):
        if n == 0:
            time.sleep(2.5)
        return n

    assert run("(look 0 | timeout 2 (\\_. look 1))", look).ok


def test_functions_that_were_cut_off_leave_threads_for_the_rest(monkeypatch):
    monkeypatch.setattr("runtime.tasks.MOST_THREADS", 1)
    over = threading.Event()
    body = "map (\\n. try timeout 0.05 (\\_. look 0) catch _ -> 0) [1, 2]; timeout 60 (\\_. look 7)"
    result = run(body, lambda n: n or over.wait(PATIENCE) * 1)
    over.set()
    assert result.value == 7


@pytest.mark.parametrize("tool", ["save", "look"])
def test_ctrl_c_keeps_the_replies_that_arrived_while_a_function_blocked(tool, serve):
    server = serve(lambda _: "ok")

    def interrupted(n):
        until(lambda: len(server.requests) == 2)
        time.sleep(1)
        signal.raise_signal(signal.SIGINT)
        return n

    with pytest.raises(KeyboardInterrupt):
        lampi.run(HEAD + f"{tool} 1; map a [1, 2]", tools={"look": interrupted})
    assert lampi.resume(tools={"look": lambda n: n}).ok
    assert len(server.requests) == 2


@pytest.mark.parametrize("handler", ["raise e", 'fail "no"'])
def test_a_fork_has_the_replies_that_were_on_their_way_when_a_handler_failed_the_run(handler):
    asked = []

    async def late(call):
        asked.append(call.agent)
        await asyncio.sleep(0.3 if call.agent == "a" else 0.01)
        return model(call)

    first = run(f"try (bad 1; map a [1, 2]) catch e -> {handler}", model=late, journal=True)
    assert run("map a [1, 2]", model=late, fork=first.run).ok
    assert asked == ["bad", "a", "a"]


@pytest.mark.parametrize("after", ["write seen 1", "a 1; write seen 1", "pmap a [1, 2]; write seen 1"])
@pytest.mark.parametrize(("before", "kept"), [("()", 0), ("write seen 2", 2), ("a 0; write seen 2", 2)])
def test_nothing_after_a_computation_that_overflows_is_in_the_store(before, kept, after):
    body = f"let x = n 1 in {before}; let big = x * 1e300 in {after}; big"
    source = "agent n -> Number {} shared seen = 0" + HEAD + body
    ends = [
        lampi.run(source, model=lambda call: 1e300 if call.agent == "n" else "ok", overlap=on) for on in (True, False)
    ]
    assert [(end.status, end.store) for end in ends] == [("stopped", {"seen": kept})] * 2
