"""What each provider is told of a type, and how a reply is read as one."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

import lampi
from calculus.check.flow.agents import Declared
from calculus.data import as_json
from calculus.syntax import terms as t
from calculus.syntax.type_names import read_type
from proofs.generate.values import values
from runtime.models.schemas import schema
from tests.servers.provider import Say

TYPES = """
type Act = Respond Text @"the final answer" | Replan [Text] 1..5 | GiveUp @"if it cannot be done" | Wait
type Section = {title: Text ..80, parts: [Section], note: Text?}
"""


def asked(type, reply):
    calls = []
    source = f"{TYPES}agent a -> {type} {{ retries: 0 }} let main = a 1"
    return lampi.run(source, model=lambda call: calls.append(call) or lampi.Reply(text=reply)), calls[0].schema


def test_the_model_is_told_of_ranges_descriptions_and_constructors():
    _, told = asked('{score: Int 0..10 @"ten is best", act: Act, order: Text?} @"a verdict"', "")
    assert told["description"] == "a verdict"
    assert told["properties"]["score"] == {"type": "integer", "description": "ten is best (a number from 0 to 10)"}
    assert told["properties"]["order"] == {"anyOf": [{"type": "string"}, {"type": "null"}]}
    respond, replan, give_up, wait = told["properties"]["act"]["anyOf"]
    assert (respond["required"], respond["description"]) == (["Respond"], "the final answer")
    assert replan["properties"]["Replan"]["description"] == "from 1 to 5 items"
    assert give_up == {"type": "string", "enum": ["GiveUp"], "description": "if it cannot be done"}
    assert wait == {"type": "string", "enum": ["Wait"]}


@pytest.mark.parametrize(
    "type",
    [
        TYPES + 'type All = {act: Act?, outline: Section, rest: (Map Json) ..3, pair: (Act, Number 0..) @"both"}',
        "type 木 a = 葉 | 枝 (木 a, a) type Two = {a: 木 Int, b: 木 Text, c: Int or [Two]}",
        "type Expr = Number Int | Block [Line] type Line = {expr: Expr?, more: Map Line}",
    ],
)
@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_every_value_fits_the_schema_whose_size_the_checker_allows_for(type, data):
    signature = read_type(type)
    told = schema(signature)
    Draft202012Validator.check_schema(told)
    Draft202012Validator(told).validate(as_json(data.draw(values(signature))))
    assert not Draft202012Validator(told).is_valid({"expr": 1, "a": 1, "act": 1})
    assert len(json.dumps(told, ensure_ascii=False).encode()) <= Declared.of(t.Agent("a", signature, ())).size


@pytest.mark.parametrize(
    ("type", "reply", "value"),
    [
        ("Act", '{"answer": {"Replan": ["a"]}}', {"Replan": ["a"]}),
        ("Act", 'I will go on:\n```json\n{"Respond": "done"}\n```', {"Respond": "done"}),
        ("Act", "**giveup**", "GiveUp"),
        ("Act?", "null", None),
        ('("yes" | "no")?', "Yes.", "yes"),
        ("[Int] 1..3", "They are: [1, 2]", [1, 2]),
        ("Json", '{"answer": {"answer": 1}}', {"answer": 1}),
        ("Map Int", '{"a": 1}', {"a": 1}),
        ("Section", '{"title": "a", "parts": []}', {"title": "a", "parts": [], "note": None}),
        ('{answer: Int} @"one field"', '{"answer": 1}', {"answer": 1}),
        ("Text ..20", '{"answer": "short"}', "short"),
    ],
)
def test_a_reply_is_read(type, reply, value):
    assert asked(type, reply)[0].value == value


@pytest.mark.parametrize(
    ("type", "slip", "answer", "enforced"),
    [
        ("{act: Act, score: (Int 0..10)?}", {"act": "Wait", "score": 99}, {"act": {"Respond": "a"}, "score": 9}, True),
        ("Section", {"title": "a", "parts": [1]}, {"title": "a", "parts": [], "note": None}, False),
        ("{rows: Map Json}", {"rows": []}, {"rows": {"a": [None]}}, False),
    ],
)
def test_each_provider_takes_the_types(serve, any_model, type, slip, answer, enforced):
    """What is open or holds itself cannot be enforced, and is asked for in words."""
    server = serve([Say(uses=[("file", {"outline": {"title": "t", "parts": []}})]), *map(json.dumps, (slip, answer))])
    tool = "tool file : {outline: Section, act: Act?, tags: (Map Int)?, more: Json?} -> Text { run: \\{act}. show act }"
    source = f"{TYPES}{tool}\nagent a -> {type} {{ tools: [file], max_tool_calls: 1 }} let main = a 1"
    result = lampi.run(source, model=any_model)
    assert (result.value, len(server.requests)) == (answer, 3)
    assert "That reply cannot be used: at $." in server.requests[2].text
    assert "fits this schema" in server.requests[0].system
    assert bool(server.requests[2].schema) == enforced or (enforced and any_model.startswith(("deepseek", "mistral")))
    assert "at most 80 characters" in json.dumps(server.requests[0].tools)
