"""Standard output holds the result alone, and whatever tells of a run names it."""

import asyncio
import json

import pytest

import lampi

NOISY = """
import atexit, os, subprocess, sys
print("importing")
atexit.register(print, "leaving")
def build(name):
    print("printing")
    sys.__stdout__.write("buffered\\n")
    os.write(1, b"writing\\n")
    subprocess.run([sys.executable, "-c", "print('a child')"])
    return name
"""
NOISE = ["importing", "leaving", "printing", "buffered", "writing", "a child"]


@pytest.mark.parametrize("way", ["run", "batch", "resume"])
def test_what_a_tool_prints_goes_to_standard_error(way, cli, write, spawn):
    write("noisy.py", NOISY)
    write("in.jsonl", '"x"\n')
    approval = json.dumps(way == "resume")
    write("p.lampi", f'tool build : Text -> Text {{ python: "noisy:build", approval: {approval} }}\nlet main = build')
    if way == "resume":
        spawn("run", "p.lampi", "x").communicate()
    arguments = {
        "run": "run p.lampi x --json",
        "batch": "run p.lampi --inputs in.jsonl",
        "resume": "resume --approve --json",
    }
    out, err = spawn(*arguments[way].split()).communicate()
    assert json.loads(out)["value"] == "x"
    assert [noise for noise in NOISE if noise not in err] == []


def test_a_cancelled_run_and_its_events_name_it():
    source = 'agent a { system: "Help." }\nlet main = a "x"'
    events = []

    async def cancel():
        asked = asyncio.Event()

        async def model(call):
            asked.set()
            await asyncio.Event().wait()

        task = asyncio.create_task(lampi.arun(source, model=model, on_event=events.append))
        await asked.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError) as cancelled:
            await task
        return cancelled.value

    cancelled = asyncio.run(cancel())
    assert cancelled.run in str(cancelled)
    assert lampi.resume(cancelled.run, model=lambda call: "hi", on_event=events.append).value == "hi"
    assert len(events) > 2 and {event.run for event in events} == {cancelled.run}
