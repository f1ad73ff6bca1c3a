"""Calls that wait for a person: approvals, unknown outcomes and `human` tools, each decided alone."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

import lampi
from lampi import LampiError

PAY = 'tool pay : Text -> Text { python: "pay", approval: true }\n'
CITY = "tool city : Text -> Text { human: true }\n"
SEATS = "tool seats : Text -> {count: Int 1..4, note: Text?} { human: true }\n"


@pytest.fixture
def paid():
    return []


@pytest.fixture
def tools(paid):
    return {"pay": lambda who: paid.append(who) or f"paid {who}"}


def waiting(result):
    return {question.argument: question.id for question in result.pending}


def test_each_waiting_call_is_decided_alone(tools, paid):
    source = PAY + 'let main = pmap (\\who. try pay who catch e -> e.kind) ["a", "b", "c", "d", "e"]'
    ids = waiting(lampi.run(source, tools=tools))
    assert list(waiting(lampi.resume(approve=True, only=[ids["b"], ids["e"]], tools=tools))) == ["a", "c", "d"]
    assert list(waiting(lampi.resume(decline=True, only=ids["a"], tools=tools))) == ["c", "d"]
    assert list(waiting(lampi.resume(assume="by hand", only=ids["d"], tools=tools))) == ["c"]
    result = lampi.resume(approve=False, tools=tools)
    assert result.value == ["declined", "paid b", "declined", "by hand", "paid e"]
    assert (sorted(paid), result.pending) == (["b", "e"], [])


@pytest.mark.parametrize(
    ("decision", "complaint"),
    [
        ({"approve": True, "only": ["A", "nonsense"]}, "no waiting call has the id `nonsense`"),
        ({"approve": True, "only": []}, "`only` is empty"),
        ({"only": "A"}, "--only needs one of"),
        ({"approve": True, "decline": True}, "give only one of"),
        ({"assume": "x"}, "one result cannot serve all"),
        ({"assume": 5, "only": "A"}, "cannot be the result of `pay`"),
        ({"answer": "x"}, "is no question for a person"),
    ],
)
def test_a_wrong_decision_decides_nothing(decision, complaint, tools, paid):
    ids = waiting(lampi.run(PAY + 'let main = pmap pay ["a", "b"]', tools=tools))
    decision = json.loads(json.dumps(decision).replace('"A"', json.dumps(ids["a"])))
    with pytest.raises(LampiError, match=complaint):
        lampi.resume(**decision, tools=tools)
    assert (waiting(lampi.resume(tools=tools)), paid) == (ids, [])


def test_all_calls_with_an_unknown_outcome_are_listed_and_decided_alone(cli, write, spawn):
    write("dying.py", DYING)
    write("p.lampi", 'tool pay : Text -> Text { python: "dying:pay" }\nlet main = pmap pay ["a", "b"]')
    spawn("run", "p.lampi", DIE="1").communicate()
    first, second = cli("resume", "--json").report["pending"]
    assert first == {"id": first["id"], "tool": "pay", "argument": "a", "reason": "unknown"}
    assert cli("resume", "--approve", "--only", second["id"], "--json").report["pending"] == [first]
    assert Path("again").read_text() == "b"
    assert cli("resume", "--assume", '"known"', "--json").report["value"] == ["known", "b"]


DYING = """
import os, threading
both = threading.Barrier(2)
def pay(who):
    if "DIE" in os.environ:
        both.wait(60)
        os._exit(1)
    with open("again", "a") as file:
        file.write(who)
    return who
"""


def test_a_call_that_comes_after_a_long_computation_can_be_decided(tools):
    lampi.run(PAY + "let main = pay (show (sum (map (\\n. n + 1) (range 0 100000))))", tools=tools)
    assert lampi.resume(approve=True, tools=tools).value == "paid 5000050000"


def test_a_question_says_what_is_wanted_and_a_wrong_answer_loses_nothing(cli, write):
    write("p.lampi", SEATS + 'let main = (seats "How many?").count')
    stopped = cli("run", "p.lampi", "--simulate", "--json").report
    [question] = stopped["pending"]
    assert (stopped["status"], stopped["error"]["kind"]) == ("stopped", "approval")
    assert "--answer JSON" in stopped["error"]["hint"]
    assert (question["tool"], question["argument"], question["reason"]) == ("seats", "How many?", "question")
    assert (question["type"], question["schema"]["required"]) == ("{count: Int 1..4, note: Text?}", ["count"])
    for wrong in (["--answer", '{"count": 9}'], ["--answer", "two"], ["--answer", "NaN"], ["--approve"]):
        assert cli("resume", *wrong).exit_code == 2
    assert cli("resume", "--answer", '{"count": 2}', "--json").report["value"] == 2
    assert cli("replay", "--json").report["value"] == 2
    assert cli("run", "p.lampi", "--simulate", "--fork", "last", "--json").report["value"] == 2


def test_a_loop_is_a_conversation_that_survives_restarts(serve, write, spawn):
    server = serve(["Hello, Ada.", "Goodbye."])
    write("p.lampi", CITY + 'agent a { system: "Chat." }\nlet main = Y_2 (\\again said. again (a (city said))) "Name?"')
    commands = [("run", "p.lampi"), ("resume", "--answer", '"Ada"'), ("resume", "--answer", '"Bye"')]
    reports = [json.loads(spawn(*command, "--json").communicate()[0]) for command in commands]
    assert [[call["argument"] for call in report["pending"]] for report in reports] == [["Name?"], ["Hello, Ada."], []]
    assert (reports[-1]["value"], len(server.requests)) == ("Goodbye.", 2)


def test_approvals_and_questions_each_take_their_own_kind_of_decision(tools):
    lampi.run(PAY + CITY + 'let main = (pay "a" | city "Where?")', tools=tools)
    assert [question.reason for question in lampi.resume(answer="Oslo", tools=tools).pending] == ["approval"]
    assert lampi.resume(approve=True, tools=tools).value == ["paid a", "Oslo"]


def test_a_question_can_be_declined_and_none_is_an_answer():
    source = "tool note : () -> Text? { human: true }\nlet main = [note (), try note () catch e -> Some e.kind]"
    lampi.run(source)
    lampi.resume(answer=None)
    assert lampi.resume(decline=True).value == [None, "declined"]


def test_a_function_answers_at_once_and_is_told_what_was_wrong():
    problems = []

    async def ask(question):
        problems.append(question.problem)
        return {"count": 6 - len(problems)}

    assert lampi.run(SEATS + 'let main = (seats "?").count', ask=ask).value == 4
    assert problems[0] == "" and "$.count" in problems[1]


@pytest.mark.parametrize("answer", [..., 5])
def test_a_function_with_no_good_answer_leaves_the_question(answer):
    stopped = lampi.run(CITY + 'let main = try city "?" catch _ -> "lost"', ask=lambda question: answer)
    assert (stopped.status, bool(stopped.pending[0].problem)) == ("stopped", answer == 5)
    assert lampi.resume(stopped.run, answer="Oslo").value == "Oslo"


def test_an_agent_can_ask_a_person():
    person = lampi.Tool("confirm", human=True, returns=bool, description="Ask the customer.")
    clerk = lampi.Lam("clerk", "Help.", tools=[person])
    script = {"clerk": [{"$tool": "confirm", "arguments": {"input": "Sure?"}}, "Done."]}
    stopped = clerk.run("Cancel it.", simulate=True, answers=script, journal=True)
    assert [(question.argument, question.type) for question in stopped.pending] == [("Sure?", "Bool")]
    assert clerk.resume(stopped.run, answer=True).value == "Done."


def test_a_person_is_a_step_in_yaml(cli, write):
    write("team.yml", "type: pipeline\nagents:\n- {name: poet}\n- {name: editor, human: true, returns: [good, bad]}")
    [question] = cli("run", "team.yml", "rain", "--simulate", "--json").report["pending"]
    assert (question["tool"], question["argument"]) == ("editor", "poet(rain)")
    assert cli("resume", "--answer", '"bad"', "--json").report["value"] == "bad"


def test_a_question_is_typed_and_explored():
    with pytest.raises(LampiError, match="type"):
        lampi.check(CITY + 'let main = city "?" + 1')
    with pytest.raises(LampiError, match="exactly one of"):
        lampi.check('tool t : Text -> Text { human: true, python: "a:b" }\nlet main = t "?"')
    source = SEATS + 'let main = if (seats "?").count > %d then fail "full" else ()'
    assert [lampi.verify(source % most).verdict for most in (3, 4)] == ["failure", "confluent"]


def at_a_terminal(*exchanges):
    """Run p.lampi, and type each line once its prompt is shown. Gives the report."""
    ours, theirs = pty.openpty()
    command = [sys.executable, "-P", "-m", "lampi", "run", "p.lampi", "--json"]
    with subprocess.Popen(command, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE) as child:
        os.close(theirs)
        for prompt, line in exchanges:
            shown = b""
            while prompt.encode() not in shown:
                shown += os.read(ours, 4096)
            os.write(ours, f"{line}\n".encode())
        report = json.loads(child.communicate(timeout=60)[0])
    os.close(ours)
    return report


def test_a_person_answers_at_the_terminal(write):
    sure = "tool sure : Text -> Bool { human: true }\n"
    write("p.lampi", CITY + SEATS + sure + 'let main = (city "Zip?", seats "Seats?", sure "Sure?", city "More?")')
    typed = [("Zip?", "8001"), ("Seats?", "9"), ("does not fit", '{"count": 2}'), ("Sure?", "yes"), ("More?", "")]
    assert at_a_terminal(*typed)["status"] == "stopped"
    assert lampi.resume(answer="no").value == ["8001", {"count": 2, "note": None}, True, "no"]


def test_a_question_that_timed_out_does_not_take_the_next_answer(write):
    write("p.lampi", CITY + 'let main = [try timeout 0.1 (\\_. city "First?") catch _ -> "late", city "Second?"]')
    assert at_a_terminal(("Second?", "Oslo"))["value"] == ["late", "Oslo"]
