"""A function gets the object that the one before it gave, or is not called."""

import dataclasses
import datetime
import enum
import json
import time
from typing import Annotated, Any, Literal

import pytest
from pydantic import AfterValidator, BaseModel, Field, field_serializer, field_validator, model_validator

import lampi
from calculus.program import load
from lampi import If, Lam, Loop, Par, Tool
from runtime import preflight
from tests.patterns.support import Model, use

Cents = Annotated[int, AfterValidator(lambda n: n * 100)]
QUIET = {"journal": False}


class Price(BaseModel):
    cents: Cents


class ByField(BaseModel):
    cents: int
    day: datetime.date = datetime.date(2000, 1, 1)

    @field_validator("cents", mode="before")
    @classmethod
    def scaled(cls, dollars):
        return dollars * 100


class InPlace(BaseModel):
    cents: int

    @model_validator(mode="after")
    def scaled(self):
        self.cents *= 100
        return self


class BothWays(Price):
    @field_serializer("cents")
    def dollars(self, cents):
        return cents // 100


class Tree(Price):
    parts: list["Tree"] = []


class Noted(BaseModel):
    note: str = Field("", exclude=True)


@dataclasses.dataclass
class Plain:
    cents: int

    def __post_init__(self):
        self.cents *= 100


def same(hint, seen, **flags):
    def keep(value: hint) -> hint:
        seen.append(value)
        return value

    return Tool("keep", keep, **flags)


@pytest.mark.parametrize(
    ("hint", "data"),
    [
        *[(kind, {"cents": 1}) for kind in (Price, ByField, InPlace, BothWays)],
        (Tree, {"cents": 1, "parts": [{"cents": 2}]}),
        (list[InPlace], [{"cents": 1}]),
        (Price | None, {"cents": 1}),
        (Cents, 1),
    ],
)
def test_a_validator_changes_a_value_once_in_a_pipeline(hint, data):
    seen = []
    team = same(hint, seen) >> same(hint, seen) >> same(hint, seen, approval=True)
    result = team.resume(team.run(data).run, approve=True)
    once = lampi.run("let main x = x", data).value_as(hint)
    assert [*seen, result.value_as(hint)] == [once] * 4


def test_and_once_after_an_agent():
    seen = []
    team = Lam("a", answer=Price) >> same(Price, seen) >> same(Price, seen)
    assert team("q", model=lambda call: {"cents": 1}, **QUIET) == {"cents": 100}


def make(_) -> Price:
    return Price(cents=1)


def note(_) -> Noted:
    return Noted(note="dear")


def is_dear(price: Price) -> bool:
    raise AssertionError("it must not be called")


@pytest.mark.parametrize(
    ("build", "place"),
    [
        (lambda seen: Tool("make", make) >> If(is_dear, same(Price, seen)), "$.cents"),
        (lambda seen: Tool("make", make) >> Par(same(Price, seen), same(Price, seen)), "$.cents"),
        (lambda seen: Loop(make, is_dear), "$.cents"),
        (lambda seen: Tool("make", lambda _: [Price(cents=1)]) >> same(list[Price], seen), "$.cents"),
        (lambda seen: Tool("make", lambda _: Plain(1)) >> same(Plain, seen), "$.cents"),
        (lambda seen: Tool("note", note) >> same(Noted, seen), "$.note"),
    ],
)
def test_where_it_would_come_back_as_another_object_no_function_gets_it(build, place):
    seen = []
    result = build(seen).run({"cents": 0}, **QUIET)
    assert f"with another value at {place}" in result.error.message and seen == []


@pytest.mark.parametrize("function", [make, lambda _: Price(cents=1)])
def test_nor_does_one_that_a_file_names(function):
    tools = {"make": function, "dear": is_dear}
    declared = 'tool make : () -> {cents: Int} { python: "make" }\n'
    assert lampi.run(declared + "let main = make ()", tools=tools, **QUIET).value == {"cents": 100}
    source = declared + 'tool dear : {cents: Int} -> Bool { python: "dear" }\nlet main = dear (make ())'
    assert "would reach `is_dear` with another value" in lampi.run(source, tools=tools, **QUIET).error.message


MAKE = 'tool make : () -> {cents: Int} { python: "make" }\n'
DEAR = 'tool dear : {cents: Int} -> Bool { python: "dear" }\n'
STILL_HANDED_ON = [
    MAKE + DEAR + 'agent a { tools: [make] }\nlet main = a "q"; dear (make ())',
    MAKE + DEAR + 'agent a { tools: [dear] }\nlet main = a "q"; dear (make ())',
    DEAR + 'let main = dear ((tool dear : () -> {cents: Int} { python: "make" }) ())',
]


@pytest.mark.parametrize("source", STILL_HANDED_ON)
def test_nor_one_that_an_agent_has_too_or_that_has_a_namesake(source):
    result = lampi.run(source, tools={"make": make, "dear": is_dear}, model=lambda call: "Done.", **QUIET)
    assert "would reach `is_dear` with another value" in result.error.message


@pytest.mark.parametrize(
    "rest",
    [
        "",
        "agent a { tools: [dear] }",
        "let alias = dear\nlet kit = [offer alias]\nagent a { tools: kit }",
        "agent a { tools: [dear] }\nlet ask dear = a dear",
    ],
)
def test_a_function_that_the_program_never_calls_takes_no_object(rest):
    source = f"{MAKE}{DEAR}{rest}\nlet main = make ()"
    assert lampi.run(source, tools={"make": make, "dear": is_dear}, **QUIET).value == {"cents": 100}


def test_many_agents_in_one_definition_do_not_hold_up_a_workflow():
    program = load(MAKE + "let main = [" + ", ".join(["(agent a { tools: [make] })"] * 2000) + "]")
    start = time.process_time()
    assert preflight.called_directly(program) == []
    assert time.process_time() - start < 2


def test_a_step_gives_its_object_although_an_agent_has_its_function():
    team = Lam("a", tools=[make]) >> make
    assert team.run("q", model=lambda call: "Done.", **QUIET).value_as(Price) == Price(cents=1)


def test_an_object_that_only_a_model_reads_may_leave_out_a_field():
    model = Model(a=[use("note", '{"_": "x"}'), "Done."])
    assert Lam("a", tools=[note, same(Noted, [])])("q", model=model, **QUIET) == "Done."
    assert Tool("note", note)("x", **QUIET) == {"note": None}


def test_nor_is_an_object_that_is_the_input_changed():
    with pytest.raises(lampi.LampiError, match="would reach `keep` with another value"):
        same(Price, []).run(Price(cents=1))


def test_a_value_that_may_have_been_validated_is_not_validated_again():
    result = If(bool, make, make).run("x", **QUIET)
    with pytest.raises(lampi.LampiError, match=r"changes \$.cents each time"):
        result.value_as(Price)


def test_a_function_with_no_hint_gives_a_model_by_its_aliases():
    class Person(BaseModel):
        full_name: str = Field(alias="fullName")

    def greet(people: list[Person]) -> str:
        return people[0].full_name

    assert (Tool("find", lambda name: [Person(fullName=name)]) >> greet)("Ann", **QUIET) == "Ann"


def test_a_record_fills_several_parameters_by_name():
    class Claim(BaseModel):
        amount: int
        employee: str
        currency: str = "USD"

    def read(name: str) -> Claim:
        return Claim(amount=3, employee=name)

    def pay(employee: str, amount: int, currency: str = "EUR") -> str:
        return f"{amount} {currency} to {employee}"

    assert (Tool("read", read) >> pay)("Ann", **QUIET) == "3 USD to Ann"
    said = {"amount": 1, "employee": "Bob"}
    assert (Lam("a", answer=Claim) >> pay)("q", model=lambda call: said, **QUIET) == "1 USD to Bob"


@pytest.mark.parametrize(
    "keys",
    [
        int,
        float,
        bool,
        datetime.date,
        Literal["a", "b"],
        enum.Enum("Side", {"LEFT": "l"}),
        enum.IntEnum("Level", {"LOW": 1, "HIGH": 2}),
        Annotated[int, Field(ge=20)],
    ],
)
@pytest.mark.parametrize("seed", [None, 3])
def test_a_made_up_map_has_keys_of_its_type(keys, seed):
    hint = Annotated[dict[keys, int], Field(min_length=1)]
    assert (Lam("a", answer=hint) >> same(hint, [])).run("q", simulate=True, seed=seed).value_as(hint)


def test_a_model_is_told_what_the_keys_must_be():
    calls = []
    Lam("a", answer=dict[int, str]).run("q", model=lambda call: calls.append(call) or {"1": "x"}, **QUIET)
    assert "its keys spell values of Int" in json.dumps(calls[0].schema)


def test_a_fork_sees_an_edit_to_a_validator_but_not_one_to_the_next_step():
    def team(factor, label):
        class Scaled(BaseModel):
            cents: Annotated[int, AfterValidator(lambda n: n * factor)]

        def scale(value: Scaled) -> Scaled:
            return value

        def name(value: Scaled) -> str:
            return f"{value.cents} {label}"

        return Tool("scale", scale) >> Tool("name", name, readonly=True)

    first = team(100, "cents").run({"cents": 1}).run
    assert team(100, "pence")({"cents": 1}, fork=first) == "100 pence"
    assert team(10, "cents")({"cents": 1}, fork=first, approve=lambda _: True) == "10 cents"


def test_a_validator_that_raises_at_what_it_has_parsed_is_not_run_again():
    class Tagged(BaseModel):
        tags: list[str]

        @field_validator("tags", mode="before")
        @classmethod
        def parsed(cls, text):
            return text.split(",")

    def make(text: str) -> Tagged:
        return Tagged(tags=text)

    def count(tagged: Tagged) -> int:
        return len(tagged.tags)

    assert (Tool("make", make) >> count)("a,b", **QUIET) == 2
    with pytest.raises(ValueError, match="would not reach `count`: AttributeError"):
        (Tool("make", make) >> Par(count, count))("a,b", **QUIET)


def test_a_field_of_any_type_arrives_as_json_beside_a_harmless_validator():
    class Entry(BaseModel):
        name: Annotated[str, AfterValidator(str.strip)]
        details: dict[str, Any]

    def make(name: str) -> Entry:
        return Entry(name=name, details={"day": datetime.date(2000, 1, 2)})

    def day(entry: Entry) -> str:
        return entry.details["day"]

    assert (Tool("make", make) >> day)(" a ", **QUIET) == "2000-01-02"


def test_an_object_that_cannot_be_an_input_is_rejected_alone_in_a_batch():
    def cents(price: Price) -> int:
        return price.cents

    results = Tool("cents", cents).batch([Price(cents=2), Price(cents=0)])
    assert [result.status for result in results] == ["rejected", "ok"]


def test_a_replay_does_not_validate_what_a_function_made_again():
    made = lampi.replay(Tool("make", make).run("x").run)
    with pytest.raises(lampi.LampiError, match=r"changes \$.cents each time"):
        made.value_as(Price)
    assert made.value_as(dict[str, int]) == {"cents": 100}
    answered = Lam("a", answer=Price).run("q", model=lambda call: {"cents": 1})
    assert lampi.replay(answered.run).value_as(Price).cents == 100


def test_a_resumed_batch_gives_the_objects_that_its_finished_runs_made():
    step = Tool("make", make)
    [first] = step.batch(["x"])
    [again] = step.resume_batch(first.batch)
    assert again.value_as(Price) == first.value_as(Price) == Price(cents=1)


@pytest.mark.parametrize("result", [object(), [].append, {"rows": [object()]}, lambda: 0])
def test_a_result_with_no_hint_and_no_text_of_its_own_is_the_tools_failure(result):
    error = Tool("f", lambda _: result).run("x", **QUIET).error
    assert error.kind == "tool" and "has no text of its own" in error.message


def test_a_result_with_no_hint_becomes_its_own_text():
    class Order:
        def __str__(self):
            return "order 7"

    assert Tool("f", lambda _: [Order(), repr(Order)]).run("x", **QUIET).value == ["order 7", repr(Order)]
