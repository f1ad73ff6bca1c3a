import pytest

from cek.machine import Machine
from cek.simulation import simulate
from lampi import Chain, FullyConnected, Hierarchy, Lam, Panel, PhasedCoordinator, SequentialCoordinator, Star, Tool
from tests.patterns.support import Model, lams, senders

COMBINE = "Combine this work into one answer to the task."


def waves(team):
    """Who is asked, in groups that are out at the same time."""
    machine, found = Machine(team.program().term("t")), []
    requests = machine.advance()
    while machine.outcome is None:
        while machine.busy:
            requests += machine.advance()
        found.append("".join(sorted(request.agent.name for request in requests)))
        out, requests = requests, []
        for request in out:
            machine.complete(request.id, simulate(request))
            requests += machine.advance()
    return found, machine.outcome.value


a, b, c, d, e = everyone = lams("a b c d e")


@pytest.mark.parametrize(
    ("team", "expected"),
    [
        (Chain(everyone), ["a", "b", "c", "d", "e"]),
        (Star(a, [b, c, d, e]), ["a", "bcde", "a"]),
        (FullyConnected(everyone), ["abcde", "abcde", "a"]),
        (Hierarchy(a, [Hierarchy(b, [d]), Hierarchy(c, [e])]), ["a", "bc", "de", "bc", "a"]),
    ],
)
def test_a_topology_reports_the_calls_and_depth_that_it_has(team, expected):
    found, result = waves(team)
    assert found == expected
    assert (result["calls"], result["depth"]) == (len("".join(expected)), len(expected))
    assert team.check().cost.calls == result["calls"]


def test_a_chain_passes_on_the_task_and_the_latest_work():
    model = Model()
    assert Chain([a, b, c])("T", model=model)["answer"] == "c1"
    improve = "Improve on this work, and give the whole of it."
    assert [call.text for call in model.calls] == [
        "Task: T",
        f"Task: T\n\n[a] a1\n\n{improve}",
        f"Task: T\n\n[b] b1\n\n{improve}",
    ]


def test_the_spokes_of_a_star_hear_only_the_hub():
    model = Model()
    assert Star(a, [b, c])("T", model=model)["answer"] == "a2"
    assert model.to("c") == ["Task: T\n\n[a] a1\n\nYou are c. Do your part."]
    assert model.to("a") == [
        "Task: T\n\nYour team is:\n- b\n- c\n\nSay what each of them should do.",
        f"Task: T\n\n[b] b1\n\n[c] c1\n\n{COMBINE}",
    ]


def test_the_top_of_a_hierarchy_hears_only_its_managers():
    model = Model()
    Hierarchy(a, [Hierarchy(b, [d]), c])("T", model=model)
    assert model.to("a")[1] == f"Task: T\n\n[b] b2\n\n[c] c1\n\n{COMBINE}"


def test_in_a_mesh_all_hear_all():
    model = Model()
    FullyConnected([a, b])("T", model=model)
    revise = "You are b. Revise your draft in the light of the others."
    assert model.to("b") == ["Task: T", f"Task: T\n\n[a] a1\n\n[b] b1\n\n{revise}"]
    assert model.to("a")[2] == f"Task: T\n\n[a] a2\n\n[b] b2\n\n{COMBINE}"


def test_a_panel_assesses_synthesises_and_validates():
    model, panel = Model(), Panel([a, b], analyst=c)
    result = panel("Flood", model=model)
    assert waves(panel)[0] == ["ab", "c", "ab"]
    assert model.to("c") == [
        "Situation: Flood\n\n[a] a1\n\n[b] b1\n\nMake one plan from these assessments, the most urgent step first."
    ]
    assert model.turns("b") == [
        ("user", "Situation: Flood\n\nAssess it from your own field."),
        ("assistant", "b1"),
        ("user", "c proposes this plan:\n\nc1\n\nSay whether you support it, and name any serious risk."),
    ]
    assert (result["answer"], [said["text"] for said in result["reviews"]]) == ("c1", ["a2", "b2"])


def test_a_sequence_mixes_tools_and_models():
    model = Model()
    team = SequentialCoordinator([Lam("a", model="claude-sonnet-5-6"), Tool("shout", str.upper), b])
    result = team("go", model=model)
    assert [(call.agent, call.text) for call in model.calls] == [("a", "go"), ("b", "A1")]
    assert model.calls[0].endpoint.model == "claude-sonnet-5-6" != model.calls[1].endpoint.model
    assert (result["answer"], senders(result)) == ("b1", ["a", "shout", "b"])


def phased_model(confidences, **places):
    places = {"a": "Data Collection", "fetch": "Data Collection", "b": "Data Analysis", "c": "none", **places}

    def coordinator(call):
        if not call.schema:
            return "better query"
        return next(phase for name, phase in places.items() if f"should {name} work" in call.messages[0]["text"])

    return Model(coordinator=coordinator, judge=[{"answer": f"sure {n}", "confidence": n} for n in confidences])


PHASED = PhasedCoordinator([b, Lam("a", description="finds facts"), Tool("fetch", lambda query: f"<{query}>"), c])


def test_phases_run_in_order_on_a_shared_history():
    model = phased_model([85])
    result = PHASED("Q", model=model)
    assert model.speakers == ["coordinator"] * 4 + ["a", "b", "judge"]
    assert "- b\n- a: finds facts\n- fetch\n- c\n" in model.calls[0].text
    assert (model.to("a"), model.to("b")) == (["Q"], ["Q\n\n[a] a1\n\n[fetch] <Q>"])
    assert model.to("judge") == [
        "Query: Q\n\n[a] a1\n\n[fetch] <Q>\n\n[b] b1\n\n"
        "Answer the query from these results, and rate your confidence from 0 to 100."
    ]
    assert (result["answer"], result["ended"], result["iterations"]) == ("sure 85", "confident", 1)


def test_below_the_threshold_the_query_is_rephrased():
    model = phased_model([84, 90])
    result = PHASED("Q", model=model)
    assert model.speakers[4:] == ["a", "b", "judge", "coordinator", "a", "b", "judge"]
    assert (model.to("a"), result["query"], result["confidence"]) == (["Q", "better query"], "better query", 90)


def test_five_doubtful_attempts_end_at_the_bound():
    model = phased_model([10])
    result = PHASED("Q", model=model)
    assert (result["ended"], result["iterations"], model.speakers[-1]) == ("bound", 5, "judge")
    assert len(model.calls) <= PHASED.check().cost.calls


def test_a_member_with_no_phase_joins_the_last_and_the_plan_says_so():
    place = PHASED("Q", model=phased_model([99], c="whenever"))["plan"][-1]
    assert place["phase"] == "Data Analysis" and "no valid answer" in place["problem"]


def test_the_members_of_a_phase_work_at_once():
    found, _ = waves(PhasedCoordinator([a, b], max_iterations=1, coordinator=Lam("z")))
    assert found == ["zz", "ab", "judge"]
