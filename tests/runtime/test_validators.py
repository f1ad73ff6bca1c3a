"""The rules of an answer that only Python can check, with the validator at hand and without."""

import json
import signal
import threading
from contextlib import suppress
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field, field_validator, model_validator

import lampi
from lampi import Lam
from tests.patterns.support import Model, use


class Span(BaseModel):
    """A stretch of pages."""

    first: int = Field(ge=1, description="counted from one")
    last: int
    label: str = "untitled"

    @field_validator("label")
    @classmethod
    def lower(cls, label):
        return label.lower()

    @model_validator(mode="after")
    def in_order(self):
        if self.last < self.first:
            raise ValueError("it ends before it begins")
        return self


GOOD, BACKWARDS = {"first": 1, "last": 2}, {"first": 2, "last": 1}
RULES = """
from pydantic import BaseModel, Field
class Code(BaseModel):
    code: str = Field(pattern="^[A-Z]+$")
    tries: int = 3
"""


@pytest.mark.parametrize(
    ("broken", "complaint"), [(BACKWARDS, "it ends before it begins"), ({"first": 0, "last": 1}, "at $.first")]
)
def test_a_broken_rule_causes_a_repair(broken, complaint):
    model = Model(a=[broken, {**GOOD, "label": "ONE"}])
    result = Lam("a", answer=Span).run("q", model=model)
    assert (result.value, result.cost.calls) == ({**GOOD, "label": "one"}, 2)
    assert complaint in model.calls[1].text
    assert all(words in json.dumps(model.calls[0].schema) for words in ("counted from one", "A stretch of pages"))


def test_repairs_stay_within_the_bound():
    agent = Lam("a", answer=Span, retries=1)
    result = agent.run("q", model=lambda call: BACKWARDS)
    assert (result.error.kind, result.cost.calls, agent.check().cost.calls) == ("invalid", 2, 2)
    assert "it ends before it begins" in result.error.message


def test_a_text_with_a_rule_is_repaired_too():
    agent = Lam("a", answer=Annotated[str, Field(pattern=r"^\d+$")])
    assert agent("q", model=Model(a=["many", "42"])) == "42"


def test_only_the_last_turn_of_an_agent_with_tools_is_validated():
    model = Model(a=[use("function", "{}"), BACKWARDS, GOOD])
    assert Lam("a", answer=Span, tools=[lampi.Tool("function", lambda: "x")])("q", model=model)["last"] == 2


def test_a_validator_that_goes_wrong_is_raised_and_its_call_is_counted():
    class Buggy(BaseModel):
        n: int

        @field_validator("n")
        @classmethod
        def look_up(cls, n):
            return {}[n]

    agent = Lam("a", answer=Buggy)
    result = agent.run("q", model=lambda call: {"n": 1})
    assert (result.error.kind, result.cost.calls, type(result.cause)) == ("tool", 1, KeyError)


def test_replay_and_verify_need_no_validator(cli):
    class Local(Span): ...

    agent = Lam("a", answer=Local)
    result = agent.run("q", model=Model(a=[BACKWARDS, GOOD]))
    assert json.loads(cli("replay", result.run, "--json").stdout)["value"] == {**GOOD, "label": "untitled"}
    assert lampi.replay().value_as(Local) == Local(**GOOD)
    assert lampi.verify(agent.source(), "q").verdict == "confluent"


def test_a_resume_without_the_validator_spends_nothing_and_can_be_tried_again(serve, cli):
    class Local(Span): ...

    server, agent = serve([json.dumps(BACKWARDS), json.dumps(GOOD)]), Lam("a", answer=Local)
    assert agent.run("q", budget=0).status == "stopped"
    refused = cli("resume", "--budget", "1")
    assert (refused.exit_code != 0, server.requests) == (True, [])
    assert "team.resume(run)" in refused.stderr
    assert agent.resume(budget=1).value_as(Local) == Local(**GOOD)


def test_a_class_that_can_be_imported_is_found_again(serve):
    serve([json.dumps(BACKWARDS), json.dumps(GOOD)])
    assert lampi.run(Lam("a", answer=Span).program(), "q", budget=0).status == "stopped"
    assert lampi.resume(budget=1).value_as(Span) == Span(**GOOD)


def test_a_type_that_lampi_can_check_alone_needs_no_validator():
    class Plain(BaseModel):
        score: int = Field(ge=0, le=10)
        remarks: list[str] | None = None

    assert lampi.run(Lam("a", answer=Plain).program(), "q", model=lambda call: {"score": 1}).ok


def test_a_program_names_its_validator(write):
    write("code_rules.py", RULES)
    source = 'agent a -> {code: Text, tries: Int?} { validator: "code_rules:Code" } let main = a "q"'
    model = Model(a=[{"code": "ab"}, {"code": "AB"}])
    assert lampi.run(write("p.lampi", source), model=model).value == {"code": "AB", "tries": 3}


def test_a_validator_is_for_the_agents_own_answers_and_not_its_choices():
    source = 'agent a -> Text { validator: "digits" } let main = [a "q", choose a ["x"] "q"]'
    tools = {"digits": Annotated[str, Field(pattern="^[0-9]+$")]}
    assert lampi.run(source, model=Model(a=["x", "1", "x"]), tools=tools, overlap=False).value == ["1", "x"]


@pytest.mark.parametrize(
    ("declaration", "said"),
    [
        ('a -> Json { validator: "code_rules:Cod" }', "did you mean `Code`"),
        ('a -> Json { validator: "json:loads" }', "is not a type"),
        ('a { validator: "code_rules:Code" }', "needs a type"),
    ],
)
def test_a_validator_that_cannot_be_used_is_refused_before_any_call(write, declaration, said):
    write("code_rules.py", RULES)
    model = Model()
    with pytest.raises(lampi.LampiError, match=said):
        lampi.run(write("p.lampi", f'agent b {{}}\nagent {declaration}\nlet main = a (b "q")'), model=model)
    assert model.calls == []


def test_a_value_that_is_not_of_the_class_says_why():
    with pytest.raises(lampi.LampiError, match="it ends before it begins"):
        lampi.run("let main = {first: 2, last: 1}").value_as(Span)
    with pytest.raises(lampi.LampiError, match="expected a whole number"):
        lampi.run('let main = ["a"]').value_as(list[int])


def test_a_fork_holds_the_answers_that_it_reuses_to_the_validator_as_it_is_now():
    def grader(most):
        class Grade(BaseModel):
            score: int

            @field_validator("score")
            @classmethod
            def modest(cls, score):
                assert score <= most
                return score

        return Lam("a", answer=Grade)

    first = grader(9).run("q", model=Model(a={"score": 8}))
    same = grader(8).run("q", model=Model(a={"score": 1}), fork=first.run)
    stricter = grader(5).run("q", model=Model(a={"score": 4}), fork=first.run)
    again = grader(5).run("q", model=Model(a={"score": 1}), fork=stricter.run)
    assert [(one.value["score"], one.cost.calls) for one in (same, stricter, again)] == [(8, 0), (4, 1), (4, 0)]
    assert lampi.replay(stricter.run).value == {"score": 4}


class Wary:
    """An agent whose validator does something odd the first time that it runs."""

    def __init__(self, mishap):
        mishaps = [mishap]

        class Count(BaseModel):
            n: int

            @field_validator("n")
            @classmethod
            def once(cls, n):
                if mishaps:
                    mishaps.pop()()
                return n

        self.agent, self.model = Lam("a", answer=Count), Model(a=[{"n": 1}, {"n": 2}])


@pytest.mark.parametrize("mishap", [lambda: signal.raise_signal(signal.SIGINT), lambda: 1 / 0], ids=["ctrl-c", "bug"])
@pytest.mark.parametrize("way", ["resume", "fork"])
def test_an_answer_whose_validator_did_not_finish_is_not_paid_for_again(mishap, way):
    wary = Wary(mishap)
    with suppress(KeyboardInterrupt):
        assert not wary.agent.run("q", model=wary.model).ok
    result = (
        wary.agent.resume(model=wary.model) if way == "resume" else wary.agent.run("q", model=wary.model, fork="last")
    )
    assert (result.value, len(wary.model.calls)) == ({"n": 1}, 1)


def test_overlap_leaves_a_validator_on_the_callers_thread():
    threads = set()

    async def model(call):
        return {"n": 1}

    rule = Annotated[dict, AfterValidator(lambda answer: threads.add(threading.current_thread()) or answer)]
    source = 'agent a -> {n: Int} { validator: "rule" } let main = map a (range 0 5)'
    assert lampi.run(source, model=model, tools={"rule": rule}).ok
    assert threads == {threading.current_thread()}
