import json
import re
import runpy
import threading
from base64 import b64encode

import pytest
from click.testing import CliRunner

import lampi
from lampi.cli import main
from tests.patterns.support import EXAMPLES, Model, use

PROGRAMS = sorted([*EXAMPLES.glob("*.lampi"), *EXAMPLES.glob("teams/*.yml")])
by_name = pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.name)


def command(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False).stdout


def verdict(path):
    return json.loads(command("verify", path, "a topic", "--json"))["verdict"]


@by_name
def test_an_example_is_certified_and_runs_within_its_bound(path):
    report = lampi.check(path)
    assert report.confluent and report.cost.usd is not None
    for seed in (None, 1):
        result = lampi.run(path, "a topic", simulate=True, seed=seed)
        assert result.value is not None and 0 < result.cost.calls <= report.cost.calls


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("teams/*.yml")), ids=lambda path: path.name)
def test_a_printed_team_does_what_the_team_does(path):
    printed = lampi.run(command("source", path), "a topic", simulate=True)
    assert printed.value == lampi.run(path, "a topic", simulate=True).value


@pytest.mark.parametrize(("name", "found"), [("race", "racy"), ("lost_update", "racy"), ("deadlock", "deadlock")])
def test_a_faulty_example_shows_its_fault(name, found):
    assert verdict(EXAMPLES / f"faulty/{name}.lampi") == found


@pytest.mark.parametrize(
    ("last", "value"),
    [({"Respond": "42"}, "Answered"), ("GiveUp", "Impossible"), ({"Replan": ["more"]}, "OutOfPlans")],
)
def test_plan_and_execute_ends_in_each_way(last, value):
    answers = {"planner": [["a", "b"]], "replanner": [{"Replan": ["c"]}, {"Replan": ["d"]}, last]}
    result = lampi.run(EXAMPLES / "plan_and_execute.lampi", "a goal", simulate=True, answers=answers)
    assert value in result.value and result.cost.calls == 8


def test_the_orchestrators_parts_are_done_at_once_and_joined_in_order():
    together = threading.Barrier(3, timeout=30)

    def work(call):
        together.wait()
        return json.loads(call.text)["part"]["brief"].upper()

    model = Model(orchestrator=[[{"title": title, "brief": f"do {title}"} for title in "abc"]], worker=work)
    assert lampi.run(EXAMPLES / "orchestrator.lampi", "a task", model=model).value == "editor1"
    assert [part["text"] for part in json.loads(model.to("editor")[0])["parts"]] == ["DO A", "DO B", "DO C"]


def test_deep_research_sends_its_researchers_out_at_once_and_the_lead_reads_only_their_reports(monkeypatch):
    monkeypatch.chdir(EXAMPLES.parent)
    together, topics = threading.Barrier(2, timeout=30), ("trams", "buses")

    def research(call):
        if len(call.messages) == 1:
            together.wait()
            return use("search_library", json.dumps({"query": call.text}))
        assert f"for_{call.messages[0]['text']}.md" in call.text
        return f"On {call.messages[0]['text']}."

    uses = [{"id": topic, "name": "research", "arguments": json.dumps({"question": topic})} for topic in topics]
    model = Model(lead=[lampi.Reply(uses=uses), "Trams."], researcher=research)
    assert lampi.run(EXAMPLES / "deep_research.lampi", "Which?", model=model).value == "Trams."
    assert model.turns("lead")[2:] == [("tool", "On trams."), ("tool", "On buses.")]


def test_the_race_is_refused():
    with pytest.raises(lampi.LampiError, match="these branches race on `outline`"):
        lampi.check(EXAMPLES / "faulty/race.lampi")


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("invoice", r"Pay 0.00 for 2 items"),
        ("topologies", r"star +6 +3 +\$0\.\d+"),
        ("threads", r"support\(Shared memory"),
        ("pipeline", r"judge\(pro\("),
    ],
)
def test_a_python_example_runs(name, shown, capsys):
    runpy.run_path(str(EXAMPLES / f"python/{name}.py"))
    assert re.search(shown, capsys.readouterr().out)


def test_the_invoice_is_sent_as_a_pdf_and_a_misread_total_is_repaired(serve, monkeypatch, capsys):
    lines = [{"item": "Brass lantern", "amount": "120.00"}, {"item": "Box of wicks", "amount": 7.5}]
    invoice = {"seller": "Harbour Lamps Ltd", "due": "2027-02-15", "order": "PO-77", "lines": lines}
    server = serve([json.dumps({**invoice, "total": total}) for total in (121.5, 127.5)])
    monkeypatch.setattr("sys.argv", ["invoice.py", "--live"])
    runpy.run_path(str(EXAMPLES / "python/invoice.py"))
    assert capsys.readouterr().out == "Pay 127.50 for 2 items by 15 February 2027.\n"
    assert b64encode((EXAMPLES / "python/invoice.pdf").read_bytes()).decode() in json.dumps(server.requests[0].body)
    assert "the lines add up to 127.50, not 121.5" in server.requests[1].text


@pytest.mark.parametrize("path", sorted((EXAMPLES.parent / "calculus/std").glob("*.lampi")), ids=lambda path: path.stem)
def test_a_library_definition_has_a_comment_and_a_name_of_its_own(path):
    others = "".join(other.read_text(encoding="utf-8") for other in path.parent.glob("*.lampi") if other != path)
    for before, name in re.findall(r"(.*)\n(?:let rec|let|tool) (\w+)", path.read_text(encoding="utf-8")):
        assert before.startswith("#"), name
        assert not re.search(rf"^(let rec|let|tool) {name}\b", others, re.MULTILINE), name
