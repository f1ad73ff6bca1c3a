"""Released runs in which the count of steps matters. Today's machine takes more of them. `record_busy.py` made them."""

import json
import tarfile
from pathlib import Path

import pytest

import lampi
from tests.helpers import report
from tests.released.record_busy import model

HERE = Path(__file__).parent
RUNS = json.loads((HERE / "busy.json").read_text(encoding="utf-8"))


@pytest.fixture(autouse=True)
def home(private_environment, tmp_path, monkeypatch):
    with tarfile.open(HERE / "busy.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.setenv("LAMPI_HOME", str(tmp_path / "home"))


def in_doubt(result):
    return any("counts steps differently" in note for note in result.notes)


@pytest.mark.parametrize("name", ["a timer cuts off a pure computation", "a timer cuts off a loop of calls"])
def test_where_the_place_of_a_timer_does_not_matter_the_replay_is_exact(name):
    replayed = lampi.replay(RUNS[name]["run"])
    assert (replayed.value, replayed.notes) == (RUNS[name]["value"], [])


@pytest.mark.parametrize(
    "name", ["a timer cuts off a count that is asked about", "a race that is asked about", "a race that is the value"]
)
def test_where_the_record_decides_the_value_it_is_the_recorded_one(name):
    replayed = lampi.replay(RUNS[name]["run"])
    assert (replayed.value, in_doubt(replayed)) == (RUNS[name]["value"], True)


def test_where_it_does_not_the_user_is_told():
    assert in_doubt(lampi.replay(RUNS["a timer cuts off a count that is the value"]["run"]))


def test_a_limit_on_steps_that_was_not_met_is_not_met_now():
    run = RUNS["stopped by its budget, near its steps"]
    assert lampi.replay(run["run"]).store == run["store"]
    assert lampi.resume(run["run"], model=model).error.kind == "budget"
    resumed = lampi.resume(run["run"], budget=1, model=model)
    assert (resumed.value, resumed.cost.calls) == ("a(a(x))", 2)


def test_a_run_that_met_its_limit_on_steps_still_shows_every_call():
    run = RUNS["stopped by its steps, after a call"]["run"]
    assert [step.completion.value for step in lampi.recording(run).steps()] == ["a(x)"]
    replayed = lampi.replay(run)
    assert (replayed.error.kind, report("trace", run)[1]["status"]) == ("steps", "stopped")
    resumed = lampi.resume(run, max_steps=10**7, model=model)
    assert (resumed.value, resumed.cost.calls) == ("a(a(x))", 2)
