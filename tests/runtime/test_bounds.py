"""A bound that is reached leaves a note on the run."""

import pytest

import lampi
from tests.servers.provider import Say

MODES = [{}, {"overlap": False}, {"engine": "recursive"}]
RAN_OUT = "the loop at <source>:{} ran out of turns, and gave the value that it had by then"
USED_UP = "`a` used up its `max_tool_calls`, and was told to answer with what it had"
SEARCHER = """tool t : () -> Text { python: "t", readonly: true }
agent a { tools: [t], max_tool_calls: 2 }
agent b {}
"""
TOOLS, USE = {"t": lambda: "found"}, Say(uses=[("t", {})])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("source", "places"),
    [
        ("Y_2 (\\again n. again (n + 1)) 0", ["1:1"]),
        ("Y_2 (\\again n. if n > 0 then n else again 1) 0", []),
        ("pmap (Y_1 (\\again n. at 0 (map again [n]))) (range 0 500)", ["1:7"]),
        ("(Y_0 id 1,\n Y_0 id 2)", ["1:2", "2:2"]),
        ('try (Y_0 id 1; fail "no") catch _ -> 0', ["1:6"]),
        ("try at_most 1 (\\again n. again n) 0 catch _ -> 0", []),
    ],
)
def test_a_loop_that_runs_out_is_noted_once(mode, source, places):
    result = lampi.run(source, simulate=True, **mode)
    assert (result.ok, result.notes) == (True, [RAN_OUT.format(place) for place in places])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("work", ["Y_0 id 1", "(Y_0 id 1 | 2)", 'a "x"'])
def test_work_that_is_undone_leaves_no_note(serve, mode, fails, work):
    def script(seen):
        if seen.tools:
            return "done" if "used up" in seen.text else USE
        if mode == {} and work == 'a "x"':
            server.wait_for(4)  # until the tool loop has run ahead to its end
        return Say("first", stop="refusal" if fails else None)

    server = serve(script)
    result = lampi.run(f'{SEARCHER}let main = try (b "x"; {work}; 0) catch _ -> 1', tools=TOOLS, **mode)
    assert (result.value, len(result.notes)) == (int(fails), int(not fails))


def test_a_pattern_is_named_and_one_with_fixed_rounds_has_no_note():
    first, second = lampi.Lam("a"), lampi.Lam("b")

    def notes(team):
        return team.run("x", simulate=True).notes

    assert notes(lampi.GroupChat([first, second], 2))[0].startswith("`group_chat` ran out of turns")
    assert notes(lampi.Dialogue(first, second)) == notes(lampi.PrisonersDilemma(first, second)) == []
    assert notes(lampi.FullyConnected([first, second])) == notes(lampi.Debate([first, second])) == []
    assert notes(lampi.Guard(first, lambda answer: answer.count("a(") > 1, 1)) == []


def test_the_model_is_told_that_its_calls_are_used_up(serve, any_model):
    server = serve([Say(uses=[("t", {})], thinking="Look.")] * 2 + ["done"])
    result = lampi.run(SEARCHER + 'let main = a "x"', model=any_model, tools=TOOLS)
    assert ["tool calls are used up" in seen.text for seen in server.requests] == [False, False, True]
    assert result.value == "done" and USED_UP in result.notes


def test_an_agent_that_has_calls_left_leaves_no_note(serve):
    serve([USE, "done"])
    assert lampi.run(SEARCHER + 'let main = a "x"', tools=TOOLS).notes == []


def test_a_resume_and_a_replay_have_the_same_notes(serve, cli, write):
    serve([USE, USE, "done"])
    source = SEARCHER + 'tool go : () -> Text { python: "t", approval: true }\nlet main = a "x"; go (); Y_0 id 1'
    events = []
    assert lampi.run(source, tools=TOOLS).notes == [USED_UP]
    resumed = lampi.resume(tools=TOOLS, approve=lambda question: True, on_event=events.append)
    assert resumed.notes == lampi.replay().notes == [USED_UP, RAN_OUT.format("5:26")]
    assert [event.text for event in events if event.kind == "note"] == resumed.notes[1:]
    path = write("p.lampi", "Y_0 id 1")
    assert "ran out of turns" in cli("run", path).stderr and len(cli("run", path, "--json").report["notes"]) == 1
