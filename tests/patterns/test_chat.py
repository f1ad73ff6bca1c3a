import asyncio
import time

import pytest

import lampi
from lampi import Dialogue, DialogueSimulator, GroupChat, Lam, LampiError, Memory, Reply, Tool
from tests.patterns.support import Model, lams, senders, use
from tests.servers.provider import FakeProvider

ENDING = " Once the task is finished, give the result and then a last line that holds only DONE."


def cue(name, everyone="a, b"):
    return f"You are {name}, in a conversation of {everyone}. Write your next message."


def test_round_robin_sends_these_requests():
    model = Model()
    result = GroupChat(lams("a b"), max_rounds=3)("Plan", model=model)
    assert [(call.agent, call.system, call.text) for call in model.calls] == [
        ("a", "You are a.", f"Task: Plan\n\n{cue('a')}{ENDING}"),
        ("b", "You are b.", f"Task: Plan\n\n[a] a1\n\n{cue('b')}{ENDING}"),
        ("a", "You are a.", f"Task: Plan\n\n[a] a1\n\n[b] b1\n\n{cue('a')}{ENDING}"),
    ]
    assert result == {
        "answer": "a2",
        "summary": "",
        "ended": "bound",
        "by": "",
        "transcript": [
            {"sender": "a", "text": "a1", "time": 1, "metadata": []},
            {"sender": "b", "text": "b1", "time": 2, "metadata": []},
            {"sender": "a", "text": "a2", "time": 3, "metadata": []},
        ],
    }


def test_a_seed_fixes_the_random_order():
    def order(seed):
        return senders(GroupChat(lams("a b c"), 30, "random", seed=seed)("t", simulate=True))

    assert order(1) == order(1) != order(2)
    assert set(order(1)) == {"a", "b", "c"}


@pytest.mark.parametrize("pick", [lambda _, turn: "bba"[turn], lambda _, turn: (1, 1, 0)[turn]])
def test_a_function_picks_speakers_by_name_or_index(pick):
    assert senders(GroupChat(lams("a b"), 3, pick)("t", model=Model())) == ["b", "b", "a"]


def test_a_function_that_picks_a_stranger_fails():
    with pytest.raises(LampiError, match="the scheduler chose `z`, but the members are a, b"):
        GroupChat(lams("a b"), 3, lambda _: "z")("t", model=Model())


ROSTER = "writer writer_2 编辑"


@pytest.mark.parametrize(
    ("reply", "speaker"), [("  writer_2\n", "writer_2"), ("**writer_2**", "writer_2"), ("编辑", "编辑")]
)
def test_a_moderator_picks_exactly_the_one_that_it_names(reply, speaker):
    model = Model(chair=reply)
    GroupChat(lams(ROSTER), 1, Lam("chair"))("t", model=model)
    assert model.speakers == ["chair", speaker]
    assert model.calls[0].text == (
        "Task: t\n\nThe members are:\n- writer\n- writer_2\n- 编辑\n\nWho should speak next?\n\n"
        "Answer with exactly one of: writer, writer_2, 编辑"
    )


@pytest.mark.parametrize("reply", ["writer_2 or 编辑", "nobody", " "])
def test_a_moderator_that_names_no_one_is_asked_again_and_then_passed_over(reply):
    model = Model(chair=reply)
    result = GroupChat(lams(ROSTER), 2, Lam("chair"))("t", model=model)
    assert model.speakers == ["chair"] * 3 + ["writer"] + ["chair"] * 3 + ["writer_2"]
    assert [dict(said["metadata"]).keys() for said in result["transcript"]] == [{"fallback"}] * 2


def test_a_moderator_that_is_out_of_order_is_not_hidden_by_the_fallback():
    result = GroupChat(lams("a b"), 2, Lam("chair")).run("t", model=Model(chair=Reply("no such key", stop="error")))
    assert (result.status, result.error.kind) == ("failed", "provider")


@pytest.mark.parametrize("text", ["ABANDONED", "not DONE yet", "We are DONE with part one.\nNext comes part two."])
def test_a_keyword_in_the_task_in_a_word_or_in_a_sentence_ends_nothing(text):
    result = GroupChat(lams("a b"), 4)("DONE", model=Model(a=text, b=text))
    assert (result["ended"], len(result["transcript"])) == ("bound", 4)


def test_a_keyword_in_a_tool_result_or_an_echoed_prompt_ends_nothing():
    worker = Lam("a", tools=[Tool("status", lambda: "DONE")])
    model = Model(a=[use("status", "{}"), "still working"])
    assert GroupChat([worker, Tool("echo", lambda prompt: prompt)], 3)("DONE", model=model)["ended"] == "bound"
    assert model.calls[1].text == "DONE"


@pytest.mark.parametrize(("text", "answer"), [("42\nDONE", "42\nDONE"), ("**DONE**", "a1"), ("DONE.\n", "a1")])
def test_a_signal_ends_the_chat_and_a_bare_one_is_not_the_answer(text, answer):
    result = GroupChat(lams("a b"), 9)("t", model=Model(b=text))
    assert (result["ended"], result["by"], result["answer"], senders(result)) == ("keyword", "b", answer, ["a", "b"])


def test_only_those_who_may_end_the_chat_are_told_how_and_can():
    model = Model(a="DONE", b=["more", "DONE"])
    result = GroupChat(lams("a b"), 9, stoppers=["b"])("t", model=model)
    assert (result["by"], senders(result)) == ("b", ["a", "b", "a", "b"])
    assert model.to("a")[0].endswith(cue("a")) and model.to("b")[0].endswith(ENDING)


def test_a_predicate_sees_what_was_said_and_not_the_task():
    seen = []

    def enough(state, turn):
        seen.append((state, turn))
        return "B1" in state.upper()

    result = GroupChat(lams("a b"), termination=enough)("b1", model=Model())
    assert seen == [("[a] a1", 1), ("[a] a1\n\n[b] b1", 2)]
    assert (result["ended"], result["by"]) == ("predicate", "b")


def test_an_async_predicate_is_awaited():
    async def never(state):
        return False

    assert GroupChat(lams("a"), 2, termination=never)("t", model=Model())["ended"] == "bound"


def test_a_model_can_be_the_predicate():
    model = Model(referee=[False, True])
    assert GroupChat(lams("a b"), termination=Lam("referee"))("t", model=model)["ended"] == "predicate"
    assert model.speakers == ["a", "referee", "b", "referee"]


@pytest.mark.parametrize("bound", [0, 1, 5])
def test_two_who_always_hand_off_take_exactly_the_bound(bound):
    def passing_to(other):
        return lambda call: other if call.schema else "over to you"

    result = GroupChat(lams("a b"), bound, "handoff")("t", model=Model(a=passing_to("b"), b=passing_to("a")))
    assert (senders(result), result["ended"]) == (list("ababa"[:bound]), "bound")
    assert result["answer"] == ("over to you" if bound else "")


def test_a_speaker_that_always_calls_tools_is_stopped_within_the_bound():
    chat = GroupChat([Lam("a", tools=[Tool("look", lambda: "nothing")], max_tool_calls=2)], 5)
    model = Model(a=use("look", "{}"))
    assert chat.run("t", model=model).status == "failed"
    assert len(model.calls) == 3


def test_a_speaker_that_says_nothing_fails_the_chat():
    assert GroupChat(lams("a b"), 5).run("t", model=Model(b="")).error.kind == "empty"


def test_the_window_holds_the_first_round_own_last_three_and_three_latest_rounds():
    order = "abbbbb" + "a" * 8 + "b"
    model = Model()
    GroupChat(lams("a b"), len(order), lambda _, turn: order[turn], keywords=[])("t", model=model)
    assert model.calls[6].text.count("\n\n[") == 6
    assert model.calls[-1].text.split("\n\n") == [
        "Task: t",
        *["[a] a1", "[b] b1"],
        "(Some of the messages that follow are left out.)",
        *["[b] b3", "[b] b4", "[b] b5"],
        *[f"[a] a{number}" for number in range(4, 10)],
        cue("b"),
    ]


def test_a_long_chat_keeps_its_task_and_its_size_and_pays_for_its_summary():
    model = Model(a="x" * 50, b="y" * 50, c="z" * 50)
    result = GroupChat(lams("a b c"), 200, summary=True).run("the task", model=model)
    *turns, summary = model.calls
    assert all(call.text.startswith("Task: the task\n") and len(call.text) < 1000 for call in turns)
    assert (summary.agent, summary.text.count("\n\n[")) == ("summarizer", 200)
    assert (result.value["summary"], result.cost.calls) == ("summarizer1", 201)


def test_a_turn_takes_the_same_steps_however_long_the_chat():
    from cek.machine import Machine
    from cek.simulation import finish

    def steps(turns):
        machine = Machine(GroupChat(lams("a b c"), turns).program().term("t"))
        assert finish(machine).status == "ok"
        return machine.steps

    assert steps(1030) - steps(1000) == steps(60) - steps(30)


@pytest.mark.parametrize("scheduler", ["round_robin", "random", Lam("chair")])
def test_the_bound_in_dollars_grows_only_with_the_turns(scheduler):
    short, long = (GroupChat(lams("a b"), turns, scheduler).check().cost.usd for turns in (100, 1000))
    assert long < 15 * short < 1000


def test_a_timestamp_is_taken_when_the_message_has_arrived():
    async def model(call):
        await asyncio.sleep(0.01)
        return repr(time.time())

    for said in GroupChat(lams("a b"), 2, keywords=[], timestamps=True)("t", model=model)["transcript"]:
        assert float(said["text"]) <= said["time"] <= time.time()


def test_three_speakers_make_requests_that_a_strict_provider_takes():
    with FakeProvider(["one", "two", "three", "four"]) as server:
        GroupChat(lams("a b c"), 4)("t", base_url=server.url)
    assert "[a] one\n\n[b] two\n\n[c] three" in server.requests[-1].text


@pytest.mark.parametrize(
    ("members", "message"), [("[]", "there are no members"), ('[member "a" id, member "a" id]', "two members")]
)
def test_the_library_refuses_a_team_that_makes_no_sense(members, message):
    result = lampi.run(f'import "std/chat" let main = group_chat chatting {members} "t"', simulate=True)
    assert message in result.error.message


def test_the_simulator_injects_steps_and_resets():
    model = Model()
    simulator = DialogueSimulator(lams("a b"), lambda step, agents: step % len(agents), model=model)
    simulator.inject("host", "Begin", {"kind": "topic"})
    assert [simulator.step(), simulator.step()] == [("b", "b1"), ("a", "a1")]
    assert model.calls[1].text == f"[host] Begin\n\n[b] b1\n\n{cue('a')}"
    assert simulator.transcript[0] == {"sender": "host", "text": "Begin", "time": 1, "metadata": [("kind", "topic")]}
    simulator.reset()
    assert (simulator.step(), model.calls[2].text) == (("a", "a2"), cue("a"))


def test_in_a_dialogue_each_remembers_its_own_side():
    model = Model()
    result = Dialogue(*lams("a b"), rounds=2)("Start", model=model)
    assert (senders(result), result["answer"]) == (["a", "b", "a", "b"], "b2")
    assert model.turns("a") == [("user", "Start"), ("assistant", "a1"), ("user", "b1")]
    assert model.turns("b") == [("user", "a1"), ("assistant", "b1"), ("user", "a2")]


def test_a_memory_lasts_from_call_to_call_and_is_trimmed():
    model, agent = Model(), Memory(Lam("a"), keep=1)
    for text in ("one", "two", "three", "four"):
        agent(text, model=model)
    assert [text for _, text in model.turns("a")] == ["one", "a1", "three", "a3", "four"]
    agent.history.clear()
    agent.store["city"] = "Oslo"
    agent("five", model=model)
    assert model.turns("a") == [("user", "Known facts:\n- city: Oslo\n\nfive")]


def test_trimming_keeps_the_task_and_every_tool_call_with_its_result():
    source = """
    import "std/conversation"
    tool look : () -> Text { run: \\_. "seen" }
    agent a { tools: [look] }
    let main = let ask = remembering 2 a in length (map ask (range 0 200))
    """
    model = Model(a=lambda call: "noted" if call.messages[-1]["role"] == "tool" else use("look", "{}"))
    assert lampi.run(source, model=model).value == 200
    assert max(len(call.messages) for call in model.calls) == 15
    assert all(call.messages[0]["text"] == "0" for call in model.calls)
    assert [role for role, _ in model.turns("a")] == (["user", "assistant", "tool", "assistant"] * 4)[:-1]


def test_the_helpers_of_the_library_hide_no_name_of_the_program():
    source = 'let _cue = 1\nlet cue = 2\nimport "std/chat"\nlet main = [_cue, cue]'
    assert lampi.run(source, simulate=True).value == [1, 2]
