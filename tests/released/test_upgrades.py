"""Released runs and new ones, under a later lampi whose library, builders, defaults or machine have changed."""

import asyncio
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from attrs import evolve

import lampi
from cek.machine import Machine
from lampi.teams import chats, loader
from runtime.journal import codec, database
from runtime.journal.packer import Packer, json_bytes
from runtime.models import endpoints
from runtime.options import Options
from tests.helpers import report
from tests.released import test_released as released
from tests.released.record import CHAT, TOOLS, TOPIC, reply
from tests.released.test_released import RUNS, UNFINISHED, home, name_of  # noqa: F401

TEAM = """type: groupchat
maxRounds: 6
summary: true
model: {name: claude-sonnet-5-6, maxTokens: 10, price: {input: 0, output: 1000}}
agents:
  - {name: ann, systemPrompt: Speak.}
  - {name: bo, systemPrompt: Reply.}
"""


def sent(server):
    return json.dumps([seen.body for seen in server.requests])


@pytest.mark.parametrize("run", UNFINISHED, ids=name_of)
def test_a_released_run_resumes_under_other_prompts_and_another_default_model(run, serve, reword, monkeypatch):
    reword()
    monkeypatch.setattr(endpoints, "DEFAULT_MODEL", "claude-sonnet-5-6")
    servers = []
    released.test_a_run_resumes_and_repeats_no_call(run, lambda script: servers.append(serve(script)) or servers[0])
    assert {seen.body["model"] for seen in servers[0].requests} <= {"claude-haiku-5-5"}
    assert "Thou" not in sent(servers[0])


@pytest.mark.parametrize("name", ["chat.lampi", "team.yml"])
def test_a_new_run_keeps_its_library_its_builders_prompts_and_its_model(name, serve, reword, monkeypatch):
    Path(name).write_text(CHAT % "round_robin" if name == "chat.lampi" else TEAM, encoding="utf-8")
    unhindered = serve(reply)
    whole = lampi.run(Path(name), TOPIC)
    server = serve(reply)
    stopped = lampi.run(Path(name), TOPIC, budget="0.035")
    assert (stopped.error.kind, stopped.cost.calls > 0) == ("budget", True)

    reword()
    monkeypatch.setattr(endpoints, "DEFAULT_MODEL", "claude-sonnet-5-6")
    monkeypatch.setitem(loader._ASSISTED, "groupchat", ("summary", "summarizer", chats.SUMMARIZER.upper()))
    assert lampi.resume(stopped.run, budget=5).value == whole.value
    assert sent(server) == sent(unhindered)
    assert lampi.replay(stopped.run).value == whole.value
    assert report("trace", stopped.run)[1]["status"] == "ok"

    later = serve(reply)
    assert lampi.run(Path(name), TOPIC).ok
    assert "Thou" in sent(later)


@pytest.mark.parametrize("run", [run for run in RUNS if run["status"] == "ok"], ids=name_of)
def test_a_fork_of_a_released_run_asks_for_nothing_although_the_defaults_have_changed(run, serve):
    server, recorded = serve(reply), lampi.recording(run["run"])
    options = {"fork": run["run"], "tools": TOOLS, "simulate": recorded.options.simulate}
    assert lampi.run(recorded.program, recorded.options.input, **options).ok
    assert len(server.requests) == (run["name"] == "timeout")  # that call was never answered


def test_a_recorded_team_still_points_at_its_yaml(serve, reword):
    serve(reply)
    Path("team.yml").write_text(TEAM, encoding="utf-8")
    run = lampi.run(Path("team.yml"), TOPIC).run
    reword()
    assert lampi.recording(run).program.sources[0].text == TEAM


def test_a_team_built_in_python_can_fork_a_run_of_yaml(serve):
    server = serve(reply)
    Path("team.yml").write_text("name: ann\nsystemPrompt: Speak.\n", encoding="utf-8")
    first = lampi.run(Path("team.yml"), TOPIC)
    assert lampi.Lam("ann", "Speak.").run(TOPIC, fork=first.run).value == first.value
    assert len(server.requests) == 1

    old = next(run["run"] for run in RUNS if run["name"].endswith(".yml"))
    with pytest.raises(lampi.LampiError, match="only as YAML"):
        lampi.Lam("ann", "Speak.").run(TOPIC, fork=old)
    assert lampi.Lam("ann", "Speak.").run(TOPIC, fork=lampi.recording(old, with_keys=True)).ok


def test_a_dummy_key_that_is_a_word_of_the_library_does_not_spoil_it(serve, monkeypatch):
    serve(reply)
    monkeypatch.setenv("DUMMY_API_KEY", "transcript")
    result = lampi.run(CHAT % "round_robin", TOPIC)
    assert lampi.replay(result.run).value == result.value


def test_records_are_stored_exactly_as_the_release_stored_them():
    kinds = set()
    for run in RUNS:
        with closing(sqlite3.connect(database.home() / run["run"] / "journal.sqlite")) as connection:
            header, *rows = [row for [row] in connection.execute("select data from entries order by n")]
        reader, writer = Packer(), Packer()
        writer.pack(reader.unpack(json.loads(header)))
        for row in rows:
            records = list(codec.decode_row(reader.unpack(json.loads(row))))
            assert json_bytes(writer.pack(codec.encode_row(records))) == row
            kinds |= {type(record).__name__ for record in records}
    assert kinds >= {"Sent", "Paid", "Done", "Repair", "Asked", "Begun", "End"}


@pytest.mark.parametrize(
    "stored",
    [
        ["unbegun", "1"],
        ["decided", "1", True],
        ["decided", "1", False],
        ["decided", "1", [None]],
        ["spare", "1", 7, None, [["a", "b", "c"]]],
        ["done", "1", 7, 50_000, ["tool", "it failed", ""]],
        ["rewind", 2, ["3", "4.0.1"]],
        ["options", {"budget": "2"}],
    ],
)
def test_the_rarer_records_of_format_1_come_back_as_they_were(stored):
    assert codec.encode(codec.decode(stored)) == stored


def with_machines(monkeypatch, **settings):
    """Every later run gets a machine with other settings, as it would from another version."""

    def machine(options, program):
        term = program.around(options.main(program))
        return Machine(term, **{"overlap": True, "max_steps": options.max_steps, **settings}, library=program.library)

    monkeypatch.setattr(Options, "machine", machine)


COMPUTING = """agent a { system: "Write." }
let rec count n = if n == 0 then 0 else count (n - 1)
let main = (a (a "first") | count 30000; a "second"; count 100000)
"""


def test_a_machine_that_takes_more_steps_is_run_until_each_request_is_out(monkeypatch):
    whole = lampi.run(COMPUTING, simulate=True, journal=True, overlap=False, max_steps=1_000_000)
    recorded = lampi.recording(whole.run).history
    assert any(done.steps for done in recorded.dones)
    with_machines(monkeypatch, fine=True, overlap=False)
    assert lampi.replay(whole.run).value == whole.value
    assert lampi.recording(whole.run).replay()[0].steps > 1_000_000 > recorded.end.steps


@pytest.mark.parametrize("outage", [False, True])
def test_a_machine_that_runs_less_far_ahead_gets_each_answer_once_it_asks(outage, monkeypatch):

    source, asked = 'agent a { system: "Write." }\nlet main = map a [3, 2, 1]', []

    async def model(call):
        asked.append(call.text)
        await asyncio.sleep(0.02 * int(call.text))
        return lampi.Reply(stop="error") if outage and asked == ["3", "2", "1"] and call.text == "3" else call.text

    first = lampi.run(source, model=model)
    assert [step.request.messages[0]["text"] for step in lampi.recording(first.run).steps()] == ["1", "2", "3"]
    with_machines(monkeypatch, overlap=False)
    for _ in range(2):
        assert lampi.resume(first.run, model=model).value == lampi.replay(first.run).value == ["3", "2", "1"]
    assert asked == ["3", "2", "1"] + ["3"] * outage


def test_a_program_that_asks_something_else_stops_before_it_spends(serve, monkeypatch):
    server = serve(reply)
    stopped = lampi.run(CHAT % "round_robin", TOPIC, budget="0.035")
    made = Options.machine
    monkeypatch.setattr(Options, "machine", lambda options, program: made(evolve(options, input="other"), program))
    with pytest.raises(lampi.LampiError, match="`a` is now asked something else"):
        lampi.resume(stopped.run, budget=5)
    assert len(server.requests) == stopped.cost.calls
