"""Agents that hand a conversation to each other by a tool call."""

import pytest

import lampi
from lampi import Lam, LampiError, Reply, SharedMemory, Swarm, Tool
from tests.patterns.support import Model, lams, use
from tests.servers.script import Say

SOURCE = """
import "std/swarm"
tool user : Text -> Text { human: true }
tool pay : {amount: Int} -> Text { python: "pay" }
agent a { system: "You are a.", max_tool_calls: 2, max_tokens: 300 }
agent b { system: "You are b.", max_tool_calls: 2, max_tokens: 300, tools: [pay] }
let team = [member "a" a, specialist "b" "Pays." b]
"""
ONCE, LONG = (f"{SOURCE}let main text = {how} swarming team text" for how in ("swarm", "swarm_with user"))
YAML = """
type: swarm
user: {name: user, human: true}
agents:
  a: {systemPrompt: You are a.}
  b: {systemPrompt: You are b.}
"""
PAY = {"pay": lambda amount: f"paid {amount}"}
USER = Tool("user", human=True)


def to(name):
    return use(f"transfer_to_{name}", "{}")


def offered(call):
    return [tool["name"] for tool in call.tools]


def test_the_next_agent_has_the_history_and_its_own_tools_and_no_model_picks_it():
    model = Model(a=to("b"), b=[use("pay", '{"amount": 3}'), "Paid."])
    result = lampi.run(ONCE, "Pay me.", model=model, tools=PAY).value
    assert [result[key] for key in ("answer", "by", "path", "ended")] == ["Paid.", "b", ["a", "b"], "answer"]
    assert [offered(call) for call in model.calls] == [["transfer_to_b"], *[["pay", "transfer_to_a"]] * 2]
    assert "Pays." in model.calls[0].tools[0]["description"]
    handed = [("user", "Pay me."), ("assistant", ""), ("tool", "Handed over. From here on you are b.")]
    assert model.turns("b") == [*handed, ("assistant", ""), ("tool", "paid 3")]


@pytest.mark.parametrize("bound", [0, 1, 5])
def test_when_the_handovers_are_used_up_the_holder_must_answer(bound):
    def restless(call):
        return use(offered(call)[0], "{}") if call.tools else "Mine, then."

    result = Swarm(lams("a b"), max_handovers=bound).run("x", model=Model(a=restless, b=restless))
    assert (result.value["answer"], result.value["ended"]) == ("Mine, then.", "bound")
    assert len(result.value["path"]) == result.cost.calls == bound + 1


def test_of_several_calls_in_one_reply_the_tools_run_and_the_first_handover_wins():
    names = ["transfer_to_c", "note", "transfer_to_b", "note"]
    reply = Reply(uses=[{"id": f"u{n}", "name": name, "arguments": "{}"} for n, name in enumerate(names)])
    model, noted = Model(a=reply), []
    note = Tool("note", lambda: noted.append(1) or "noted")
    assert Swarm([Lam("a", tools=[note]), *lams("b c")])("x", model=model)["path"] == ["a", "c"]
    results = sorted((said["answers"], said["failed"]) for said in model.calls[-1].messages if said["role"] == "tool")
    assert (results, noted) == ([("u0", False), ("u1", False), ("u2", True), ("u3", False)], [1, 1])


def test_a_handover_off_the_routes_goes_back_to_the_model():
    model = Model(a=[to("c"), to("b")])
    assert Swarm(lams("a b c"), {"a": "b", "b": []})("x", model=model)["path"] == ["a", "b"]
    assert "there is no tool `transfer_to_c`" in model.to("a")[1] and not model.calls[-1].tools


@pytest.mark.parametrize("form", ["lampi", "Python", "YAML"])
def test_a_conversation_goes_on_with_whoever_holds_it(form, tmp_path):
    (tmp_path / "team.yml").write_text(YAML)
    program = {"lampi": LONG, "Python": Swarm(lams("a b"), user=USER).program(), "YAML": tmp_path / "team.yml"}[form]
    options = {"model": (model := Model(a=[to("b"), "a again"], b=["b1", "b2", to("a")])), "tools": PAY}
    result = lampi.run(program, "one", **options)
    for text, answer in [("two", "b1"), ("three", "b2")]:
        assert result.pending[0].argument == answer
        result = lampi.resume(result.run, answer=text, **options)
    ended = lampi.resume(result.run, decline=True, **options).value
    assert (ended["answer"], ended["ended"], len(ended["history"])) == ("a again", "user", 3)
    assert model.speakers == ["a", "b", "b", "b", "a"]
    assert [text for role, text in model.turns("a") if role == "user"] == ["one", "two", "three"]
    assert lampi.replay(result.run).value == ended


def test_a_long_conversation_keeps_its_first_and_latest_exchanges_and_ends_at_its_bound():
    model = Model()
    result = Swarm(lams("a b"), user=lambda answer: f"re {answer}", max_turns=6, keep=2)("first", model=model)
    assert (result["answer"], result["ended"], len(result["history"])) == ("a6", "bound", 6)
    assert [text for role, text in model.turns("a") if role == "user"] == ["first", "re a3", "re a4", "re a5"]
    assert Swarm(lams("a b"), user=lambda _: " ")("x", simulate=True)["ended"] == "user"


@pytest.mark.parametrize(
    "model",
    ["claude-sonnet-5-6", "gpt-5.4-mini", "gemini:gemini-3.5-flash", "bedrock:us.anthropic.claude-sonnet-5-6"],
)
def test_a_provider_takes_a_history_with_the_tools_of_others(serve, model):
    def pay(amount: int):
        return "paid"

    steps = [("transfer_to_b", {}), ("pay", {"amount": 1}), ("transfer_to_c", {})]
    server = serve([*[Say(uses=[step], thinking="Hm.") for step in steps], "Done."])
    team = Swarm([Lam("a"), Lam("b", tools=[pay]), Lam("c")], {"c": []})
    assert team("x", model=model)["answer"] == "Done."
    assert len(server.requests) == 4 and "paid" in str(server.requests[-1].body)


def test_names_that_providers_refuse_still_reach_their_agents(serve):
    serve(lambda seen: Say(uses=[(seen.tools[-1]["name"], {})]) if seen.system == "You are a." else "好")
    assert Swarm(lams("a 审核 编辑"))("x")["by"] == "编辑"


@pytest.mark.parametrize("engine", ["cek", "recursive"])
def test_a_script_hands_over(engine):
    answers = {"a": {"$tool": "transfer_to_b"}, "b": "Hi."}
    result = lampi.run(ONCE, "x", simulate=True, answers=answers, engine=engine, tools=PAY)
    assert (result.value["answer"], result.cost.calls) == ("Hi.", 2)


def test_a_wasteful_run_stays_within_the_bound():
    def wasteful(call):
        """Slips, and hands over with its last call if it can."""
        if not call.may_use_tools:
            return "x" * 300
        exits = [name for name in offered(call) if name != "pay"]
        return use(exits[0] if exits and call.messages[-1]["failed"] else "nothing", "{}")

    report, model = lampi.check(ONCE, "x"), Model(a=wasteful, b=wasteful)
    assert report.confluent and report.cost.calls == 4 * 3
    assert lampi.run(ONCE, "x", model=model, tools=PAY).cost.calls == 3 * 2 + 3
    assert sum(len(str([call.system, call.tools, *call.messages])) for call in model.calls) <= report.cost.input_tokens


def test_check_follows_each_agent_that_may_come_to_hold_it():
    racing = """
    import "std/swarm"
    shared count = 0
    tool bump : () -> () { run: \\_. write count 1 }
    agent a {}
    agent b { tools: [bump] }
    let main x = (swarm swarming [member "a" a, member "b" b] x | read count)"""
    with pytest.raises(LampiError, match="race on `count`"):
        lampi.check(racing)


def test_verify_tries_each_handover():
    team = 'import "std/swarm"\nlet team = map (\\name. member name (Lam(name, ""))) ["a", "b", "c"]\n'
    claim = 'let main x = assert ((swarm {swarming with routes: [("a", ["b"]), ("b", %s)]} team x).by != "c")'
    assert lampi.verify(team + claim % '["a"]').verdict == "confluent"
    assert lampi.verify(team + claim % '["c"]').verdict == "failure"


def test_a_member_that_is_no_plain_agent_can_only_receive():
    writer = Lam("b") >> Lam("c")
    team = {"a": Lam("a"), "b": writer}
    assert Swarm(team, {"b": []})("x", model=Model(a=to("b")))["answer"] == "c1"
    for wrong in Swarm(team), SharedMemory().wrap(Swarm(lams("b a"))):
        with pytest.raises(LampiError, match="`b` cannot hand over"):
            wrong.check()


@pytest.mark.parametrize("engine", ["cek", "recursive"])
def test_in_lampi_such_a_member_leaves_a_note_unless_it_has_no_routes(engine):
    source = SOURCE + 'let main = (swarm {swarming with routes: %s} [member "a" (a >> trim), member "b" b] "x").answer'
    kept, meant = (lampi.run(source % to, model=Model(), tools=PAY, engine=engine) for to in ("[]", '[("a", [])]'))
    (note,) = kept.notes
    assert "could not call `transfer_to_b`" in note
    assert (kept.value, meant.value, meant.notes) == ("a1", "a1", [])


def test_a_wrong_route_is_refused_before_any_call(tmp_path):
    with pytest.raises(LampiError, match="no member is called `z`"):
        Swarm(lams("a b"), {"a": ["z"]})
    (tmp_path / "team.yml").write_text(YAML + "routes: {a: [z]}")
    with pytest.raises(LampiError, match=r"(?s)`z`.*team.yml:7"):
        lampi.check(tmp_path / "team.yml")
    source = SOURCE + 'let main x = swarm {swarming with routes: [("z", [])]} team x'
    result = lampi.run(source, "x", simulate=True, tools=PAY)
    assert (result.error.message, result.cost.calls) == ("no member is called `z`", 0)
