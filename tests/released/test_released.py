"""Runs and stories that the released lampi stored. They must open in every later one. `record.py` made them."""

import json
import tarfile
from pathlib import Path

import pytest

import lampi
from tests.helpers import command, report
from tests.released.record import TOOLS, reply

HERE = Path(__file__).parent
KEPT = json.loads((HERE / "runs.json").read_text(encoding="utf-8"))
RUNS = KEPT["runs"]
UNFINISHED = [run for run in RUNS if run["status"] != "ok"]
REUSED = {"a fork": RUNS[0]["paid"]}


def name_of(entry):
    return entry["name"]


@pytest.fixture(autouse=True)
def home(private_environment, tmp_path, monkeypatch):
    with tarfile.open(HERE / "runs.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.setenv("LAMPI_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


def test_they_are_listed():
    _, listing = report("runs")
    listed = {run["run"]: (run["status"], run["cost"]["calls"]) for run in listing["runs"]}
    assert listed == {
        run["run"]: ("crashed" if "killed" in run["name"] else run["status"], run["paid"]) for run in RUNS
    }


@pytest.mark.parametrize("run", RUNS, ids=name_of)
def test_a_run_replays(run):
    replayed = lampi.replay(run["run"])
    assert (replayed.status, replayed.store) == (run["status"], run["store"])
    assert not replayed.ok or replayed.value == run["value"]


@pytest.mark.parametrize("run", RUNS, ids=name_of)
def test_a_run_opens_in_trace(run):
    _, traced = report("trace", run["run"], "--html", "run.html")
    assert traced["status"] == run["status"] and traced["steps"] > 0
    assert run["run"] in Path("run.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("run", UNFINISHED, ids=name_of)
def test_a_run_resumes_and_repeats_no_call(run, serve):
    server, mails = serve(reply), []
    tools = {**TOOLS, "mail": lambda text: mails.append(text) or "sent"}
    result = lampi.resume(run["run"], budget=5, max_steps=10**8, tools=tools, approve=lambda question: True)
    assert result.value == run["value"]
    assert len(server.requests) == run["calls"] - run["paid"] - REUSED.get(run["name"], 0)
    assert len(mails) == (run["name"] == "tool loop waiting for approval")
    assert lampi.replay(run["run"]).value == run["value"]


@pytest.mark.parametrize("story", KEPT["stories"], ids=name_of)
def test_a_story_replays(story):
    program, saved = f"stories/{story['name']}.lampi", f"stories/{story['name']}.json"
    assert report("run", program, "--story", saved)[1]["status"] == story["status"]
    assert command("repl", program, "--story", saved)[0] == 0
