"""Faults known from other frameworks, where it takes several parts of lampi together to avoid them."""

import json
from itertools import count

import lampi
from lampi import GroupChat, Lam, Tool, Vote
from tests.servers.provider import Refuse, Say
from tests.strangers import support

TWO_AND_TWO = [("look", {"thing": "x"}), ("transfer_to_b", {}), ("look", {"thing": "y"}), ("transfer_to_c", {})]


def results_sent(seen):
    """The ids of the tool results in a request. The strict provider itself refuses a call with none, or two."""
    blocks = [block for message in seen.body["messages"] for block in [message, *(message["content"] or ())]]
    ids = [block.get("tool_use_id") or block.get("tool_call_id") for block in blocks if isinstance(block, dict)]
    return [id for id in ids if id]


def test_two_tool_calls_and_two_handoffs_in_one_reply_even_across_a_resume(serve, model):
    """A handoff is a typed answer to a question of its own, so a tool call that poses as one moves nothing."""
    server, looked = serve([Say(uses=TWO_AND_TWO), Refuse(400), "Over to b, or c.", '{"answer": "c"}', "Thanks."]), []

    def look(thing: str, where: str = "") -> str:
        return looked.append(thing) or "seen"

    first = Lam("a", "A.", tools=[Tool("look", look, takes="{thing: Text}")])
    chat = GroupChat([first, Lam("b", "B."), Lam("c", "C.")], 2, "handoff")
    assert chat.run("task", model=model).status == "failed"
    assert [said["sender"] for said in chat.resume().value["transcript"]] == ["a", "c"]
    assert looked == ["x", "y"]
    assert server.requests[2].body == server.requests[1].body
    assert len(results_sent(server.requests[2])) == len(set(results_sent(server.requests[2]))) == 4


def test_a_tool_call_that_was_cancelled_still_gets_its_one_result(serve, model):
    server = serve([Say(uses=[("wait", {})]), "Fine."])
    source = r"""
    import "std/conversation"
    tool wait : () -> Text { run: \_. timeout 0 (\_. nu c. c?(x). x) }
    agent a { tools: [wait] }
    let main = let ask = remembering 5 a in ask "one"; ask "two"
    """
    assert lampi.run(source, model=model).value == "echo(two)"
    assert [len(results_sent(seen)) for seen in server.requests] == [0, 1, 1]


def test_a_ballot_that_was_cut_short_is_not_counted(serve, model):
    server = serve(lambda seen: Say('{"answer": "no"}', stop="max_tokens") if "Cut" in seen.system else "yes")
    result = Vote([Lam("a", "Cut."), Lam("b", "B."), Lam("c", "C.")], ["no", "yes"])("Well?", model=model)
    assert '"no"' not in json.dumps(result["ballots"])
    assert len(server.requests) == 3


def test_the_total_includes_the_selectors_calls(serve, model):
    server = serve()
    cost = GroupChat([Lam("a", "A."), Lam("b", "B.")], 3, Lam("chair", "Pick.")).run("task", model=model).cost
    assert (cost.calls, cost.input_tokens, cost.output_tokens, len(server.requests)) == (6, 60, 30, 6)


def test_a_chat_and_its_queued_messages_go_on_in_a_fresh_process_wherever_they_stopped(cli, write):
    source = r"""
    import "std/chat"
    let team = map (\name. member name (Lam(name, "Talk."))) ["a", "b", "c"]
    let main =
      nu(queue, 9).
      map (\n. queue!((n, "queued"))) (range 0 3);
      let talk = group_chat {chatting with turns: 6, next: moderated (Lam("chair", "Pick."))} team "task" in
      (map (\said. said.sender) talk.transcript, map (\_. queue?(pair). pair) (range 0 3))
    """
    run = "run", write("p.lampi", source), "--simulate", "--seed", 4, "--json"
    whole = cli(*run).report
    assert len(set(whole["value"][0])) > 1
    stopped = []
    for steps in count(20, 40):
        if (report := cli(*run, "--max-steps", steps).report)["status"] == "ok":
            break
        stopped.append(report["run"])
    script = "import json, sys, lampi\n"
    script += "print(json.dumps([lampi.resume(run, max_steps=10**6).to_json() for run in sys.argv[1:]]))"
    resumed = json.loads(support.python("-c", script, *stopped).stdout)
    assert len(stopped) > 3
    assert [(end["value"], end["cost"]) for end in resumed] == [(whole["value"], whole["cost"])] * len(stopped)


def test_exploring_and_following_a_story_call_no_model_and_import_no_tool(cli, serve, write):
    server = serve()
    write("loud.py", "raise SystemExit('imported')")
    source = """
    tool t : Text -> Bool { python: "loud:t" }
    agent a { tools: [t] }
    let main = if t (a "x") then fail "found" else 1"""
    found = cli("verify", write("p.lampi", source), "--json").report
    assert found["verdict"] == "failure"
    assert cli("run", "p.lampi", "--story", found["story"], "--json").report["error"]["message"] == "found"
    assert server.requests == []
