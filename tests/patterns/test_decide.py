import pytest

import lampi
from lampi import Consensus, Debate, Lam, PrisonersDilemma, Reply, Vote
from tests.patterns.support import EXAMPLES, Model, lams, senders

DOWN = Reply("out of order", stop="error")
REFUSAL = Reply(stop="refused")


def test_equal_requests_are_separate_votes():
    model, voter = Model(voter=["yes", "no", "no"]), Lam("voter", "Vote.")
    result = Vote({"a": voter, "b": voter, "c": voter}, ["yes", "no"])("Ship?", model=model)
    assert model.to("voter") == ["Ship?\n\nAnswer with exactly one of: yes, no"] * 3
    assert (result["winner"], result["tied"], result["unanimous"]) == ("no", [], False)
    assert result["tally"] == [{"option": "yes", "votes": 1}, {"option": "no", "votes": 2}]


@pytest.mark.parametrize("seed", range(4))
def test_a_tie_goes_to_the_first_option_on_any_schedule(seed):
    result = Vote(lams("a b"), ["x", "y", "z"])("?", model=Model(a="z", b="y"), seed=seed)
    assert (result["winner"], result["tied"]) == ("y", ["y", "z"])
    assert [(ballot["voter"], ballot["choice"]) for ballot in result["ballots"]] == [("a", "z"), ("b", "y")]


@pytest.mark.parametrize(
    ("reply", "kind"), [(REFUSAL, "refused"), ("yes and no", "invalid"), (Reply("yes", stop="truncated"), "truncated")]
)
def test_a_voter_that_fails_abstains(reply, kind):
    result = Vote(lams("a b c"), ["yes", "no"])("?", model=Model(a=reply, b="no", c="no"))
    assert [(gone["voter"], gone["problem"]["kind"]) for gone in result["abstained"]] == [("a", kind)]
    assert (result["winner"], result["unanimous"], result["tally"][0]["votes"]) == ("no", False, 0)


def test_half_of_the_voters_decide_nothing():
    result = Vote(lams("a b"), ["yes", "no"]).run("?", model=Model(a="yes", b=REFUSAL))
    assert (result.status, result.error.kind) == ("failed", "refused")


def test_an_outage_decides_no_vote():
    result = Vote(lams("a b c d"), ["yes", "no"]).run("?", model=Model(a="yes", b="yes", c="no", d=DOWN))
    assert (result.status, result.error.kind) == ("failed", "provider")


def test_a_voter_with_a_memory_is_reminded_and_held_to_the_options():
    voter, notes = lampi.Memory(Lam("a")), lampi.SharedMemory({"budget": "low"})
    model = Model(a=["noted", "perhaps", "no"], b=["hmm", "no"])
    voter("The bridge is down.", model=model)
    assert Vote([voter, notes.wrap(Lam("b"))], ["yes", "no"])("Drive?", model=model)["unanimous"]
    question = "Drive?\n\nAnswer with exactly one of: yes, no"
    assert model.to("a")[1] == f"[user] The bridge is down.\n\n[assistant] noted\n\n{question}"
    assert model.to("b")[0] == f"Shared memory:\n- budget: low\n\n{question}"
    assert [said["text"] for said in voter.history[-1]] == [question, "no"]


def test_typed_ballots_carry_reasons():
    model = Model(
        tester={"choice": "wait", "reason": "bugs"},
        seller={"choice": "ship", "reason": "sales"},
        lawyer={"choice": "ship", "reason": "no risk"},
    )
    result = lampi.run(EXAMPLES / "vote.lampi", "v2", model=model).value
    assert (result["winner"], result["ballots"][0]) == ("ship", {"voter": "tester", "choice": "wait", "reason": "bugs"})


def test_consensus_stops_as_soon_as_all_back_one_proposal():
    model = Model(a=["A1", "a", "A2", "b"], b=["B1", "b", "B2", "b"])
    result = Consensus(lams("a b"), 5)("Q", model=model)
    ballot = "Whose proposal is best? It need not be your own.\n\nAnswer with exactly one of: a, b"
    assert model.to("a") == [
        "Question: Q\n\nYou are a. Make a proposal, with your reasons.",
        f"Question: Q\n\n[a] A1\n\n[b] B1\n\n{ballot}",
        "Question: Q\n\nYou are a. These proposals did not win everyone over:\n\n[a] A1\n\n[b] B1\n\n"
        "Make a proposal that all could back.",
        f"Question: Q\n\n[a] A2\n\n[b] B2\n\n{ballot}",
    ]
    assert (result["answer"], result["by"], result["ended"], result["rounds"]) == ("B2", "b", "agreed", 2)


@pytest.mark.parametrize("third", ["c", REFUSAL])
def test_a_dissenter_or_a_silent_member_is_no_consensus(third):
    def backing(choice):
        return lambda call: choice if call.schema else "I agree"

    result = Consensus(lams("a b c"), 2)("Q", model=Model(a=backing("a"), b=backing("a"), c=backing(third)))
    assert (result["ended"], result["rounds"], result["by"]) == ("bound", 2, "a")


def test_players_move_at_once_and_score_by_the_table():
    model = Model(a=["cooperate", "cooperate", "defect", "defect"], b=["cooperate", "defect", "cooperate", "defect"])
    result = PrisonersDilemma(*lams("a b"), rounds=4)("", model=model)
    assert [round["payoffs"] for round in result["rounds"]] == [[-1, -1], [-10, 0], [0, -10], [-4, -4]]
    assert result["scores"] == [-15, -15]
    assert model.to("b")[1] == (
        "You are b, playing against a. If both cooperate, each scores -1. If both defect, each scores -4. "
        "If one alone defects, it scores 0 and the other -10. Aim for the highest total of your own.\n\n"
        "a chose cooperate and b chose cooperate.\nThis is round 2 of 4. a has -1 and b has -1.\n\n"
        "What is your move?\n\nAnswer with exactly one of: cooperate, defect"
    )


def test_cheap_talk_is_heard_and_binds_no_one():
    model = Model(a=["I will cooperate", "defect"], b=["So will I", "cooperate"])
    result = PrisonersDilemma(*lams("a b"), rounds=1, cheap_talk=True, payoffs={"temptation": 5})("", model=model)
    assert "I will cooperate" not in model.to("b")[0]
    assert "[a] I will cooperate\n\n[b] So will I\n\nWhat is your move?" in model.to("b")[1]
    assert result["scores"] == [5, -10]


def test_the_host_sets_a_debate_up():
    model = Model(host=lambda call: "Sharper?" if "Restate" in call.text else "You favour trams.")
    result = Debate([Lam("Trams"), Lam("Buses", "You favour buses.")], 3)("Transport", model=model)
    occasion = "A debate between Trams and Buses on: Transport"
    assert sorted(model.to("host")) == [
        f"{occasion}\n\nIn at most 50 words, tell Trams who they are and what position they hold. Give nothing else.",
        f"{occasion}\n\nRestate the topic as one specific question, in at most 100 words. Give nothing else.",
    ]
    assert senders(result) == model.speakers[2:] == ["Trams", "Buses", "Trams"]
    assert model.calls[2].system.startswith(f"{occasion}\n\nYou are Trams. You favour trams.\n\nWin the others over.")
    assert model.calls[3].system.startswith(f"{occasion}\n\nYou are Buses. You favour buses.\n\n")
    assert model.calls[3].text == (
        "Task: Sharper?\n\n[Trams] Trams1\n\nYou are Buses, in a conversation of Trams, Buses. Write your next message."
    )


@pytest.mark.model
def test_a_debate_runs_on_a_real_model():
    from tests.servers.llama import llama_server

    def side(name, file):
        return Lam(name, tools=[lampi.DocumentSearch(EXAMPLES / "documents" / file)], max_tool_calls=1, max_tokens=600)

    debate = Debate([side("Trams", "for_trams.md"), side("Buses", "for_buses.md")], max_rounds=2, word_limit=15)
    with llama_server() as url:
        result = debate.run("Should Eastmere build a tram line?", model="openai:local", base_url=url + "/v1")
    assert senders(result.value) == ["Trams", "Buses"]
    assert all(said["text"].strip() for said in result.value["transcript"])
    assert 5 <= result.cost.calls <= debate.check().cost.calls
    assert result.cost.output_tokens > 0
