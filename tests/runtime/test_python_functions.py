"""How a function's parameters and result meet a model, a team and a file."""

import asyncio
import dataclasses
import datetime
import functools
import json
import sqlite3
from contextlib import closing
from typing import Annotated

import pytest
from pydantic import BaseModel, Field, SecretStr

import lampi
from lampi import File, Fst, Guard, If, Lam, Loop, Pair, Tool
from tests.patterns.support import Model, lams, use

a, b = lams("a b")


class Grade(BaseModel):
    score: int = Field(ge=0, le=10)
    remark: str | None = None


class Mail(BaseModel):
    subject: str
    scans: list[File] = []


def used(function, arguments):
    """What a model is offered, and what it is told when it calls the function."""
    model = Model(a=lambda call: use(call.tools[0]["name"], json.dumps(arguments)) if len(call.messages) < 2 else "ok")
    Lam("a", tools=[function])("q", model=model, journal=False)
    return model.calls[0].tools[0], model.calls[-1].messages[-1]


def takes_a_float(x: float):
    return repr(x)


def has_a_default(x: int = 7):
    return repr(x)


def has_a_field(x: int, y: int = Field(default=3)):
    return repr((x, y))


@pytest.mark.parametrize(
    ("function", "takes", "argument", "got"),
    [
        (takes_a_float, "Number", "1", "1.0"),
        (has_a_default, "Int?", "None", "7"),
        (has_a_field, "Int", "1", "(1, 3)"),
    ],
)
def test_a_sole_argument_is_fitted_to_its_parameter(function, takes, argument, got):
    source = f'tool t : {takes} -> Text {{ python: "t" }}\nlet main = t {argument}'
    assert lampi.run(source, tools={"t": function}, journal=False).value == got


def test_parameters_keep_their_names_and_defaults():
    def search(words: str, /, limit: int = 5, wait: int | None = 30, *, page=1, idempotency_key: str) -> list:
        return [words, limit, wait, page, len(idempotency_key)]

    offered, told = used(search, {"words": "hat", "limit": None})
    parameters = offered["parameters"]
    assert (list(parameters["properties"]), parameters["required"]) == (["words", "limit", "wait", "page"], ["words"])
    assert "the default is 5" in parameters["properties"]["limit"]["description"]
    assert json.loads(told["text"]) == ["hat", 5, 30, 1, 32]
    assert json.loads(used(search, {"words": "", "page": 2, "wait": 0})[1]["text"]) == ["", 5, 0, 2, 32]


def test_a_field_may_stand_for_a_default():
    def search(words: str = Field(description="what to find"), limit: int = Field(5, le=9)) -> int:
        return limit

    offered, told = used(search, {"words": "hat"})
    assert (offered["parameters"]["properties"]["words"]["description"], told["text"]) == ("what to find", "5")
    assert used(search, {"words": "hat", "limit": 10})[1]["failed"]
    assert Tool("search", search)("hat", journal=False) == 5


def test_a_model_is_told_of_a_broken_rule_and_the_function_is_not_called():
    def book(day: datetime.date):
        raise AssertionError

    told = used(book, {"day": "next week"})[1]
    assert told["failed"]
    assert "bad argument `day`: Input should be a valid date" in told["text"]


def test_a_result_is_held_to_its_rules():
    def code() -> Annotated[str, Field(pattern="^[A-Z]+$")]:
        return "abc"

    assert "should match pattern" in used(code, {})[1]["text"]
    source = 'tool code : () -> Text { python: "code" } let main = code ()'
    assert "should match pattern" in lampi.run(source, tools={"code": code}).error.message


def orders(customer: str, item: str, **more: str) -> str:
    """Lists a customer's orders."""
    return f"{item} for {customer}"


@pytest.mark.parametrize(
    "bound",
    [
        functools.partial(orders, "ann"),
        functools.partial(orders, customer="ann"),
        functools.update_wrapper(functools.partial(orders, "ann"), orders),
        functools.partial(functools.update_wrapper(functools.partial(orders, customer="ann"), orders)),
    ],
)
def test_what_partial_has_bound_is_out_of_reach(bound):
    offered, told = used(bound, {"item": "hat", "customer": "bob"})
    assert (offered["name"], offered["description"]) == ("orders", "Lists a customer's orders.")
    assert (list(offered["parameters"]["properties"]), told["text"]) == (["item"], "hat for ann")
    assert (str.strip >> Tool("orders", bound))("hat", journal=False) == "hat for ann"


def test_a_signature_may_not_open_what_partial_has_bound():
    source = 'tool t : {item: Text, customer: Text} -> Text { python: "t" } agent a { tools: [t] } let main = a "q"'
    with pytest.raises(lampi.LampiError, match="`partial` has bound `customer`"):
        lampi.run(source, tools={"t": functools.partial(orders, customer="ann")}, simulate=True)


class Opaque:
    def __str__(self):
        return "a thing"


@pytest.mark.parametrize(
    ("result", "data"),
    [
        (None, None),
        (7, 7),
        ({1: {datetime.date(2027, 1, 2)}}, {"1": ["2027-01-02"]}),
        (Grade(score=1), {"score": 1, "remark": None}),
        ([Opaque(), float("inf")], ["a thing", "inf"]),
    ],
)
def test_a_function_with_no_return_hint_may_return_anything(result, data):
    async def later(_):
        await asyncio.sleep(0)
        return result

    assert json.loads(used(lambda: result, {})[1]["text"]) == data
    assert Pair(later, lambda _: result)("x", journal=False) == (data, data)


def shout(text: str) -> str:
    return text.upper()


def double(number: int) -> int:
    return 2 * number


def points(grade: Grade) -> int:
    return grade.score


def both(left: int, right: str) -> str:
    return right * left


@pytest.mark.parametrize(
    ("team", "value"),
    [
        (a >> str.strip >> shout, "A1"),
        (a >> (lambda text: {"score": len(text)}) >> points, 2),
        (Pair(len, a) >> both, "a1a1"),
        (Pair(str.strip, a) >> Fst() >> shout, "HI"),
        (a >> str.strip >> Pair(b >> shout, shout), ("B1", "A1")),
        (a >> str.strip >> Tool("quote", "urllib.parse:quote"), "a1"),
        (a >> If(lambda text: text == "a1", len), 2),
        (a >> If(lambda text: text == "a2", len), "a1"),
        (a >> If(lambda text: text == "a1", len, str.upper), 2),
        (a >> If(lambda text: text == "a1", len, b) >> shout, "2"),
        (a >> Loop(lambda text: text + "!", max_steps=2) >> shout, "A1!!"),
        (Loop(shout >> Tool("more", lambda text: text + "a"), max_steps=2) >> shout, "HIAA"),
        (Loop(a >> str.upper, max_steps=2) >> shout, "A2"),
        (str.strip >> If(bool, a) >> shout, "A1"),
        (Tool("size", len) >> If(bool, double) >> double, 8),
        (str.strip >> Loop(shout, max_steps=1), {"value": "HI", "steps": 1, "ended": "bound"}),
        (Tool("size", len) >> Loop(double, Tool("big", lambda n: n > 5)) >> double, 16),
        (Guard(a >> len, lambda size: size > 1), 2),
        (lampi.Handoff(lambda task: "short", {"short": len, "long": str.upper}), 2),
    ],
)
def test_what_such_a_function_gives_goes_on_to_any_step(team, value):
    assert team("hi", model=Model(), journal=False) == value


@pytest.mark.parametrize(
    "pattern",
    [
        lampi.GroupChat([a, str.upper], 2),
        lampi.Dialogue(a, str.upper, 1),
        lampi.Debate([a, b], 2),
        lampi.Vote([a, b], ["x", "y"]),
        lampi.Consensus([a, b], 1),
        lampi.SequentialCoordinator([a, str.upper]),
        lampi.PhasedCoordinator([a, str.upper], ["plan"], max_iterations=1),
        lampi.Panel([a, str.upper], str.lower),
        lampi.Chain([a, str.upper]),
        lampi.Star(str.lower, [a, str.upper]),
        lampi.FullyConnected([a, str.upper]),
        lampi.Hierarchy(a, [b, str.upper]),
        lampi.Route(a, {"x": b, "y": str.upper}),
        lampi.Memory(a),
        lampi.Memory(str.upper),
        lampi.GroupChat([a, b], 2, Tool("next", lambda _: "b"), summary=str.upper),
        lampi.Debate([a, b], 2, host=Tool("host", str.upper)),
        lampi.SharedMemory({}).wrap(a),
    ],
    ids=lambda pattern: type(pattern).__name__,
)
def test_such_a_function_may_come_before_a_pattern_or_be_a_member(pattern):
    assert (str.strip >> pattern).run(" hi ", simulate=True).ok


@pytest.mark.parametrize(("step", "said"), [(shout, "expected a string"), (points, "bad argument `grade`")])
def test_what_it_gives_is_checked_when_it_arrives(step, said):
    assert said in (Tool("size", len) >> step).run("abc", journal=False).error.message


def test_a_parameter_takes_any_narrower_type_and_is_still_checked_before_any_call():
    @dataclasses.dataclass
    class Bare:
        score: int

    def size(anything: int | str | None, record: dict) -> int:
        return len(record)

    grader = Lam("g", answer=Bare)
    assert (grader >> points)("q", model=Model(g={"score": 3})) == 3
    assert (Pair(a, grader) >> size)("q", model=Model(g={"score": 3})) == 1
    for team in (a >> points, str.strip >> a >> points, str.strip >> grader >> shout):
        with pytest.raises(lampi.LampiError, match=r"^type:"):
            team.check()


def test_a_condition_gets_the_class_that_it_names():
    def passes(grade: Grade):
        return grade.score > 5

    assert Guard(Lam("g", answer=Grade), passes)("q", model=Model(g=[{"score": 1}, {"score": 8}]))["score"] == 8


def test_a_fork_sees_that_a_step_has_another_function():
    first = Tool("f", str.upper, readonly=True).run("tides")
    assert Tool("f", str.title, readonly=True)("tides", fork=first.run) == "Tides"


SHOP = """
from __future__ import annotations
import datetime, typing, pydantic
if typing.TYPE_CHECKING:
    from elsewhere import Unknown
class Order(pydantic.BaseModel):
    day: datetime.date
    items: int = 1
def due(order: Order, days: int = 14, note: Unknown = None):
    return {"due": order.day + datetime.timedelta(days), "items": order.items}
"""
TAKES = "{order: {day: Text, items: Int?}, days: Int?, note: Text?}"


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("p.lampi", f'tool due : {TAKES} -> Json {{ python: "shop:due" }} agent a {{ tools: [due] }} let main = a'),
        ("p.yml", f'name: a\ntools: [{{python: "shop:due", takes: "{TAKES}"}}]'),
    ],
)
def test_a_function_that_a_file_names_gets_its_classes(write, name, source):
    write("shop.py", SHOP)
    calls = [use("due", json.dumps({"order": {"day": day}})) for day in ("soon", "2027-01-02")]
    model = Model(a=[*calls, "done"])
    assert lampi.run(write(name, source), "q", model=model).ok
    assert "at $.day: Input should be a valid date" in model.to("a")[1]
    assert json.loads(model.to("a")[2]) == {"due": "2027-01-16", "items": 1}


def test_a_hint_of_plain_data_gives_way_to_the_signature_in_a_file():
    def careless(sizes: list[str]) -> dict[str, str]:
        return {"sum": sum(sizes)}

    assert lampi.run('tool t : [Int] -> Json { python: "t" } let main = t [1]', tools={"t": careless}).ok


def test_a_file_is_a_parameter_a_result_and_a_field():
    scan, got = File.from_bytes(b"Total: 7", "scan.txt"), []

    def post(scan: File) -> Mail:
        return Mail(subject=scan.name, scans=[scan])

    def first(mail: Mail) -> File:
        got.append(mail)
        return mail.scans[0]

    assert (Tool("post", post) >> first)(scan) == scan
    assert got == [Mail(subject="scan.txt", scans=[scan])]
    assert Tool("first", first)(got[0]) == scan
    assert Tool("post", post).run(scan).value_as(Mail) == lampi.replay().value_as(Mail) == got[0]


def test_no_text_is_taken_for_a_file():
    def read(mail: Mail) -> str: ...

    for agent in (Lam("a", answer=Mail), Lam("a", tools=[read])):
        with pytest.raises(lampi.LampiError, match="file"):
            agent.check()
    with pytest.raises(lampi.LampiError, match="File"):
        lampi.run('let main = {subject: "", scans: ["/etc/hostname"]}').value_as(Mail)


def test_a_model_can_pass_none_where_the_hint_allows_it():
    def search(wait: int | None = 30, since: datetime.date | None = datetime.date.min, limit: int = 5):
        return [wait, since, limit]

    assert json.loads(used(search, {})[1]["text"]) == [30, "0001-01-01", 5]
    assert json.loads(used(search, {"wait": None, "since": None, "limit": None})[1]["text"]) == [None, None, 5]


def test_a_function_that_takes_the_record_whole_gets_none_for_what_was_left_out():
    whole = Tool("whole", lambda record: record, takes="{a: Int, b: Text?}")
    assert json.loads(used(whole, {"a": 1})[1]["text"]) == {"a": 1, "b": None}


def test_a_misspelt_parameter_does_not_become_its_default():
    def purge(folder: str, dry_run: bool = False):
        return dry_run

    told = used(purge, {"folder": "a", "dryRun": True})[1]
    assert told["failed"] and 'there is no parameter "dryRun"; there are folder, dry_run' in told["text"]


def test_a_hidden_secret_is_not_taken_for_the_secret():
    class Login(BaseModel):
        password: SecretStr

    def find(user: str) -> Login:
        return Login(password="hunter2")

    def enter(login: Login) -> str:
        return login.password.get_secret_value()

    assert Tool("find", find)("ann", journal=False) == {"password": "**********"}
    assert Tool("enter", enter)({"password": "hunter2"}, journal=False) == "hunter2"
    assert "a secret in it was hidden" in (Tool("find", find) >> enter).run("ann", journal=False).error.message


def test_a_model_reads_the_cells_of_a_databases_rows():
    def query(sql: str):
        with closing(sqlite3.connect(":memory:")) as db:
            db.row_factory = sqlite3.Row
            return db.execute(sql).fetchall()

    assert (a >> query)("q", model=lambda _: "select 1 as id, 'hat' as item") == [{"id": 1, "item": "hat"}]
    assert (a >> query)("q", model=lambda _: "select 1 as id, 2 as id") == [[1, 2]]


@pytest.mark.parametrize(("hint", "input"), [(str, "x"), (object, [1]), (float, 1)])
def test_a_step_gets_its_idempotency_key(hint, input):
    def pay(order: hint, idempotency_key="none"):
        return order, idempotency_key

    def pay_two(order: hint, other: hint, *, idempotency_key):
        return other, idempotency_key

    for step, given in [(lampi.Tool("pay", pay), input), (lampi.Tool("pay", pay_two), (input, input))]:
        (order, key), (_, next_key) = step(given), step(given)
        assert (order, len(key)) == (input, 32)
        assert key != next_key
