"""Channels and memories that live in Python, between threads and runs."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from lampi import AsyncPar, Channel, GroupChat, Lam, LampiError, Memory, Par, Receive, Send, SharedMemory
from tests.patterns.support import Model, lams, use

a, b = lams("a b")


@pytest.mark.parametrize("capacity", [0, 2])
def test_runs_in_two_threads_meet_on_a_channel(capacity):
    channel, model = Channel("pipe", capacity), Model()
    with ThreadPoolExecutor() as pool:
        received = pool.submit(Receive(channel, b, timeout=20), None, model=model)
        assert Send(a, channel, timeout=20)("x", model=model) == "a1"
    assert (received.result(), model.to("b")) == ("b1", ["a1"])


def test_two_branches_of_one_run_meet_on_a_channel():
    channel = Channel(capacity=0)
    assert Par(Receive(channel, b), Send(a, channel), timeout=20)("x", simulate=True) == ("b(a(x))", "a(x)")


def test_a_channel_keeps_order_capacity_and_types():
    channel = Channel("numbers", 2, carries=int)
    channel.send(1), channel.send(2)
    with pytest.raises(TimeoutError):
        channel.send(3, timeout=0)
    channel.close()
    assert (Receive(channel)(simulate=True), channel.receive()) == (1, 2)
    with pytest.raises(EOFError):
        channel.receive()
    with pytest.raises(EOFError):
        channel.send(4)


def test_a_receiver_that_gave_up_takes_no_later_message():
    channel = Channel("pipe", 1)
    with pytest.raises(TimeoutError):
        Receive(channel, timeout=0.01)(simulate=True)
    assert Par(Receive(channel), a, timeout=0.01).run("x", simulate=True).error.kind == "timeout"
    channel.send("kept")
    assert channel.receive(timeout=0) == "kept"


def test_a_message_for_a_cancelled_receiver_goes_back():
    async def cancelled_just_too_late(channel):
        waiting = asyncio.create_task(channel.areceive())
        await asyncio.sleep(0)
        channel.send("kept")
        waiting.cancel()
        await asyncio.gather(waiting, return_exceptions=True)

    channel = Channel()
    asyncio.run(cancelled_just_too_late(channel))
    assert channel.receive(timeout=0) == "kept"


def test_every_message_arrives_once_among_many_threads():
    channel = Channel(capacity=0)
    with ThreadPoolExecutor(8) as pool:
        for start in range(4):
            pool.submit(lambda start=start: [channel.send(n, timeout=20) for n in range(start, 400, 4)])
        batches = [pool.submit(lambda: [channel.receive(timeout=20) for _ in range(100)]) for _ in range(4)]
    assert sorted(n for batch in batches for n in batch.result()) == list(range(400))


def test_only_allowed_agents_use_a_channel():
    channel, model = Channel("private", 1, allowed_agents={"a"}), Model()
    for attempt in (
        lambda: channel.send("x", agent_name="b"),
        lambda: channel.send("x"),
        lambda: channel.receive(agent_name="b"),
        lambda: Send(b, channel)("x", model=model),
        lambda: Receive(channel, b)(model=model),
    ):
        with pytest.raises(PermissionError, match="may not use channel 'private'"):
            attempt()
    assert model.calls == []
    Send(a, channel)("x", model=model)
    assert Receive(channel, name="a")(model=model) == "a1"


def test_with_no_capacity_given_a_send_does_not_wait():
    channel = Channel("private", allowed_agents={"a"})
    channel.send("x", agent_name="a")
    assert channel.receive(agent_name="a") == "x"


def test_a_wrapped_agent_sees_the_memory_and_writes_to_it():
    memory = SharedMemory({"topic": "猫", "count": 1})
    model = Model(a=[use("write_memory", '{"key": "count", "value": "2"}'), "ok"])
    GroupChat([memory.wrap(a), memory.wrap(b)], 2, keywords=[])("t", model=model)
    assert model.to("a")[0].startswith("Shared memory:\n- topic: 猫\n- count: 1\n\nTask: t")
    assert model.to("b")[0].startswith("Shared memory:\n- topic: 猫\n- count: 2\n\n")
    assert memory.read_all() == {"topic": "猫", "count": 2}


def test_an_append_only_key_keeps_its_type():
    memory = SharedMemory(append_only=True)
    memory.write("count", 1), memory.write("count", 2)
    for wrong in ("many", True):
        with pytest.raises(TypeError, match=f"key 'count' expects int, got {type(wrong).__name__}"):
            memory.write("count", wrong)
    model = Model(a=[use("write_memory", '{"key": "count", "value": "many"}'), "sorry"])
    assert memory.wrap(a)("x", model=model) == "sorry"
    assert model.calls[1].messages[-1]["failed"] and memory.read("count") == 2


def test_what_is_read_is_a_copy():
    memory = SharedMemory({"list": []})
    memory.read("list").append(1), memory.read_all()["list"].append(2)
    assert (memory.read("list"), memory.read("absent")) == ([], None)


def test_branches_that_share_a_memory_are_refused_before_any_call():
    memory, model, remembering = SharedMemory(), Model(), Memory(Lam("a"))
    for team in (AsyncPar(memory.wrap(a), memory.wrap(b)), AsyncPar(remembering, remembering)):
        with pytest.raises(LampiError, match="these branches race on"):
            team("x", model=model)
    assert model.calls == []
    assert AsyncPar(memory.wrap(a), SharedMemory().wrap(b))("x", model=Model()) == ("a1", "b1")
    assert AsyncPar(memory.wrap(a), memory.wrap(b), check_store_independence=False)("x", model=model) == ("a1", "b1")
