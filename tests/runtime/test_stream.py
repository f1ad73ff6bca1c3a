import asyncio
import threading

import pytest

import lampi
from tests.servers.script import Say

TWO = 'agent a { system: "A." }\nagent b { system: "B." }\nlet main x = b (a x)'
SENDS = """
tool send : Text -> Text { python: "send" }
agent a { system: "A." }
let main x = send (a x)
"""


async def everything(events):
    return [event async for event in events]


def test_a_stream_gives_the_events_in_order_and_ends_with_the_result(serve):
    serve(["one", "two"])
    heard = []
    *events, result = asyncio.run(everything(lampi.stream(TWO, "x", on_event=heard.append)))
    assert (result.kind, result.value) == ("end", "two")
    assert "".join(event.text for event in events if event.kind == "text") == "onetwo"
    assert events == heard and {event.run for event in events} == {result.run}


def test_text_arrives_while_the_reply_is_still_open(serve):
    hold = threading.Event()
    serve([Say("one", hold=hold), "two"])

    async def read():
        async for event in lampi.stream(TWO, "x"):
            if event.kind == "text":
                hold.set()
        return event

    assert asyncio.run(read()).value == "two"


def test_leaving_starts_no_further_call_and_the_run_resumes_at_once(serve):
    server = serve(["one", "two"])

    async def leave_and_resume():
        async for event in lampi.stream(TWO, "x"):
            if event.kind == "answer":
                await asyncio.sleep(0.05)
                break
        assert len(server.requests) == 1
        return await everything(lampi.stream_resume(event.run))

    assert asyncio.run(leave_and_resume())[-1].value == "two"
    assert len(server.requests) == 2


def test_leaving_at_a_tool_does_not_run_it_and_a_resume_runs_it_once(serve):
    serve(["one"])
    sent = []
    tools = {"send": lambda text: sent.append(text) or "sent"}

    async def leave_and_resume():
        async for event in lampi.stream(SENDS, "x", tools=tools):
            if event.kind == "tool":
                break
        await asyncio.sleep(0.05)
        assert sent == []
        return await lampi.aresume(event.run, tools=tools)

    assert (asyncio.run(leave_and_resume()).value, sent) == ("sent", ["one"])


def test_a_tool_that_has_begun_finishes_when_the_reader_is_cancelled(serve):
    serve(["one"])

    async def cancel_and_resume():
        begun, left, sent = asyncio.Event(), asyncio.Event(), []

        async def send(text):
            begun.set()
            await left.wait()
            sent.append(text)
            return "sent"

        reader = asyncio.create_task(everything(lampi.stream(SENDS, "x", tools={"send": send})))
        await begun.wait()
        reader.cancel()
        await asyncio.wait([reader])
        left.set()
        return (await lampi.aresume("last", tools={"send": send})).value, sent

    assert asyncio.run(cancel_and_resume()) == ("sent", ["one"])


def test_a_stream_that_was_left_in_a_slow_tool_holds_up_only_its_own_resume():
    asks = 'tool user : Text -> Text { human: true }\nlet main = user "?"'

    async def leave_and_serve_others():
        begun, served = asyncio.Event(), asyncio.Event()

        async def send(text):
            begun.set()
            await served.wait()
            return "sent"

        options = {"model": lambda call: "one", "tools": {"send": send}}
        reader = asyncio.create_task(everything(left := lampi.stream(SENDS, "x", **options)))
        await begun.wait()
        reader.cancel()
        await asyncio.wait([reader])
        own = asyncio.create_task(everything(lampi.stream_resume(left.run[-8:], **options)))
        other = (await everything(lampi.stream(asks)))[-1].run
        assert (await lampi.aresume(other)).pending
        assert (await everything(lampi.stream_resume(other, answer="yes")))[-1].value == "yes" and not own.done()
        served.set()
        return (await own)[-1].value

    assert asyncio.run(asyncio.wait_for(leave_and_serve_others(), 60)) == "sent"


@pytest.mark.parametrize("way", ["cancel", "close", "end of the loop"])
def test_a_stream_that_is_left_in_the_middle_of_a_reply_leaves_nothing_running(serve, way):
    serve([Say("one", hold=threading.Event()), "one", "two"])
    kept = []

    async def leave():
        kept.append(events := lampi.stream(TWO, "x"))
        while (await anext(events)).kind != "text":
            pass
        if way == "end of the loop":
            return
        if way == "cancel":
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(everything(events), 0.05)
        await events.aclose()
        assert await everything(events) == [] and len(asyncio.all_tasks()) == 1

    asyncio.run(leave())
    assert lampi.resume(kept[0].run).value == "two"


def test_a_resume_of_a_stream_that_is_kept_says_to_close_it(serve):
    serve(["one", "two"])

    async def keep():
        first = await anext(events := lampi.stream(TWO, "x"))
        with pytest.raises(lampi.LampiError, match=r"(?s)in this process.*aclose"):
            await lampi.aresume(first.run)
        await events.aclose()
        return await lampi.aresume(first.run)

    assert asyncio.run(keep()).value == "two"


def test_a_refused_program_raises_and_a_failed_one_ends_with_its_result():
    with pytest.raises(lampi.LampiError, match="Number"):
        asyncio.run(everything(lampi.stream('1 + "a"')))
    (result,) = asyncio.run(everything(lampi.stream('fail "no"')))
    assert (result.status, result.error.message) == ("failed", "no")
