import asyncio
from typing import Literal

import pytest

import lampi
from lampi import (
    AsyncPar,
    Compose,
    Fst,
    GroupChat,
    Guard,
    Handoff,
    If,
    Lam,
    LampiError,
    Loop,
    Pair,
    Par,
    Route,
    Snd,
    Tool,
    Whole,
)
from tests.patterns.support import Model, lams, use

a, b, c = lams("a b c")


def count(text: str) -> int:
    return len(text)


def test_a_pipeline_mixes_agents_and_functions():
    model = Model()
    assert (str.strip >> a >> str.upper >> b >> count)("  x ", model=model) == 2
    assert [(call.agent, call.text) for call in model.calls] == [("a", "x"), ("b", "A1")]


def test_a_long_pipeline_needs_no_deep_recursion():
    team = a
    for _ in range(2_999):
        team = team >> a
    assert team.run("x", simulate=True).cost.calls == 3_000


def test_a_pattern_hands_on_its_answer_unless_asked_for_the_whole():
    chat = GroupChat([a], 1)
    assert (chat >> str.upper)("t", model=Model()) == "A1"
    assert (Whole(chat) >> (lambda result: result["ended"]))("t", model=Model()) == "bound"


def test_pairs_and_their_halves():
    assert Pair(a, count)("four", model=Model()) == ("a1", 4)
    assert ((Pair(a, b) >> Fst())("x", model=Model()), (Pair(a, b) >> Snd())("x", model=Model())) == ("a1", "b1")
    assert (Pair(a, b) >> (lambda left, right: right + left))("x", model=Model()) == "b1a1"


def test_a_mismatch_between_stages_is_refused_before_any_call():
    model = Model()
    with pytest.raises(LampiError) as caught:
        (a >> count >> count)("x", model=model)
    assert (caught.value.diagnostic.kind, model.calls) == ("type", [])


def test_a_function_may_be_told_what_it_gives():
    assert Tool("size", len, returns=int)([1, 2], simulate=True) == 2


def test_typed_answers_come_from_hints():
    assert Lam("a", answer=list[Literal["x", "y"]])("?", model=Model(a='["y"]')) == ["y"]


def test_an_agent_uses_functions_and_other_agents_as_tools():
    def add(left: int, right: int) -> int:
        """Adds."""
        return left + right

    model = Model(boss=[use("add", '{"left": 1, "right": 2}'), use("a", '{"input": "help"}'), "done"])
    assert Lam("boss", tools=[add, a])("go", model=model) == "done"
    assert (model.to("boss"), model.to("a")) == (["go", "3", "a1"], ["help"])
    assert model.calls[0].tools[0]["description"] == "Adds."


@pytest.mark.parametrize("name", ["vote", "let", "main", "x", "input", "map", "λ", "Y_1", "9 lives", "编辑", '"', "_"])
def test_any_name_and_prompt_reach_the_model_unchanged(name):
    model, prompt = Model(), 'Give {"a": 1} and {topic \\n """ \r\n é🙂 \x1b'
    GroupChat([Lam(name, prompt), Lam(name + "!")], 1)("{task}", model=model)
    assert (model.calls[0].agent, model.calls[0].system) == (name, prompt)
    assert model.calls[0].text.startswith("Task: {task}\n")


@pytest.mark.parametrize(
    ("condition", "taken"), [(lambda text: len(text) > 9, "b1"), ("URGENT", "a1"), (Lam("judge"), "a1")]
)
def test_if_takes_a_function_a_keyword_or_an_agent(condition, taken):
    assert If(condition, a, b)("URGENT", model=Model(judge=True)) == taken


def test_a_loop_says_why_it_ended():
    def double(number: int) -> int:
        return 2 * number

    assert Loop(double, lambda value: value > 5)(1, simulate=True) == {"value": 8, "steps": 3, "ended": "predicate"}
    assert Loop(double, lambda _, steps: steps > 9, 2)(1, simulate=True) == {"value": 4, "steps": 2, "ended": "bound"}
    assert Loop(double, max_steps=0)(1, simulate=True) == {"value": 1, "steps": 0, "ended": "bound"}


def test_a_guard_shows_the_model_what_it_rejected():
    model = Model()
    assert Guard(a, lambda text: text == "a2")("Q", model=model) == "a2"
    assert model.to("a") == ["Q", "Q\n\nThis answer was rejected, so give a different one:\na1"]


@pytest.mark.parametrize("retry", [0, 2])
def test_an_exhausted_guard_fails(retry):
    with pytest.raises(LampiError, match=f"none of {retry + 1} answers was valid; the last was: a{retry + 1}"):
        Guard(a, lambda _: False, retry)("Q", model=Model())


@pytest.mark.parametrize("last", [Lam("d"), Lam("d") >> count])
def test_max_workers_limits_the_calls_in_flight(last):
    flying, most = set(), []

    async def model(call):
        flying.add(call.agent)
        most.append(len(flying))
        await asyncio.sleep(0.01)
        flying.remove(call.agent)
        return call.agent

    team = AsyncPar(a, b, c, last, max_workers=2)
    assert team("x", model=model) == ("a", "b", "c", "d" if isinstance(last, Lam) else 1)
    assert max(most) == 2
    assert team.check().confluent


def test_a_timeout_ends_branches_that_never_answer():
    async def silent(call):
        await asyncio.Event().wait()

    assert AsyncPar(a, b, timeout=0.01).run("x", model=silent).error.kind == "timeout"


def test_a_handoff_reaches_a_member_that_was_registered_later():
    model, desk = Model(desk="late"), Handoff(Lam("desk"), {"a": Lam("a", description="first")}, fallback=c)
    desk.register("late", b)
    assert desk("Help", model=model) == "b1"
    assert [(call.agent, call.text) for call in model.calls] == [
        (
            "desk",
            "Request: Help\n\nThe members are:\n- a: first\n- late\n- c\n\nWho should handle the request?\n\n"
            "Answer with exactly one of: a, late, c",
        ),
        ("b", "Help"),
    ]
    desk.unregister("late")
    assert desk("Help", model=model) == "c1"


@pytest.mark.parametrize(
    ("reply", "speakers"),
    [
        (" **writer_2** ", ["desk", "writer_2"]),
        ("编辑", ["desk", "编辑"]),
        *[(reply, ["desk"] * 3 + ["c"]) for reply in ("writer, writer_2", "unwriter", "")],
    ],
)
def test_a_target_is_named_exactly_or_the_fallback_answers(reply, speakers):
    model = Model(desk=reply)
    Handoff(Lam("desk"), lams("writer writer_2 编辑"), fallback=c)("x", model=model)
    assert model.speakers == speakers


def test_handoffs_cannot_be_registered_in_a_circle():
    first = Handoff(a, [b])
    with pytest.raises(LampiError, match="leads back to this handoff"):
        first.register("second", c >> Handoff(a, {"first": first}))


def test_the_library_says_who_answered_and_why():
    source = 'import "std/flow" let main = handoff (by_rule id) [member "a" upper] (member "other" id) "unsafe"'
    result = lampi.run(source, simulate=True).value
    assert (result["answer"], result["by"]) == ("unsafe", "other") and result["problem"]


def test_a_route_without_a_default_fails_on_an_unknown_label():
    assert Route(Lam("sorter"), {"safe": a}).run("x", model=Model(sorter="unsafe!")).error.kind == "invalid"
    assert Route(lambda text: text[0], {"x": a, "y": b})("yes", model=Model()) == "b1"


def test_a_team_runs_inside_an_event_loop():
    async def both():
        return a("x", simulate=True), (await a.arun("y", simulate=True)).value

    assert asyncio.run(both()) == ("a(x)", "a(y)")


def test_a_stopped_team_resumes_with_its_python_functions():
    calls = []

    def publish(text):
        calls.append(text)
        return "published"

    model, team = Model(), a >> Tool("publish", publish, approval=True)
    stopped = team.run("x", model=model)
    assert (stopped.status, calls) == ("stopped", [])
    assert team.resume(stopped.run, model=model, approve=lambda _: True).value == "published"
    assert (calls, model.speakers) == (["a1"], ["a"])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: GroupChat([]), "`agents` is empty"),
        (lambda: GroupChat([a, Lam("a")]), "two members are called `a`"),
        (lambda: GroupChat([a], -1), "`max_rounds` must be a whole number of at least 0"),
        (lambda: GroupChat([a], None), "`max_rounds` must be a whole number"),
        (lambda: GroupChat([a], scheduler="round-robin"), "did you mean `round_robin`"),
        (lambda: GroupChat([a], termination="DONE"), "as `keywords`"),
        (lambda: GroupChat([a], stoppers="z"), "no member is called `z`"),
        (lambda: GroupChat(["a"]), "expected an agent"),
        (lambda: a >> Fst, r"write `Fst\(…\)`"),
        (lambda: Par(a), "at least two"),
        (lambda: Par(a, b, max_workers=0), "at least 1"),
        (Compose, "at least one stage"),
        (lambda: Tool(count), "a tool needs a name"),
        (lambda: lampi.Vote([a], ["x", "x"]), "each listed once"),
    ],
)
def test_a_builder_refuses_what_makes_no_sense(build, message):
    with pytest.raises(LampiError, match=message):
        build()
