"""Any JSON is an input, for `run`, `check` and `verify` alike."""

import json

import pytest

import lampi
from tests.helpers import report

ROW = {"q": "hi", "hints": ["x", None], "messages": [{"role": "user"}, {"role": "assistant", "weight": 0}]}
FITTING = [
    ("let main row = row", ROW, ROW),
    ("let main row = (row.q, show row)", ROW, ["hi", json.dumps(ROW)]),
    ("let main row = (length row.hints, map (\\m. m.role) row.messages)", ROW, [2, ["user", "assistant"]]),
    ("let main row = last 1 row.messages ++ row.hints", ROW, [ROW["messages"][1], "x", None]),
    ("let main {hints, more} = (present hints, default 7 more)", ROW, [["x"], 7]),
    ("let main {messages} = map (\\{weight}. default 1 weight) messages", ROW, [1, 0]),
    ("let main (row : {q: Text}) = row", ROW, {"q": "hi"}),
    ("let main {a, b} = a == b", {"a": [1, "x"], "b": {"c": None}}, False),
    ("let main {a, b} = a.n == 1 and a == b", {"a": {"n": 1, "m": "x"}, "b": {"n": 1, "m": 2}}, False),
    ("let main xs = unique xs", [1, "a", 1.0, None, True], [1, "a", None, True]),
    ("let main xs = sort xs", [[2, "a"], [1, "b"]], [[1, "b"], [2, "a"]]),
    ("let main xs = sort xs", [[2], [1, 5], []], [[], [1, 5], [2]]),
    ("let main (a, b) = a + length b", [1, "ab"], 3),
    ("let main x = default 5 x", (), 5),
    ("let main x = x", (), None),
    ('let main m = lookup "b" m', {"a": 1, "b": [None]}, [None]),
    ('let main j = and_then as_text (json_field "q" j)', ROW, "hi"),
    ("type Mode = Fast | Slow Int let main m = case m of Fast -> 0, Slow n -> n end", "Fast", 0),
    ("type Mode = Fast | Slow Int let main m = case m of Fast -> 0, Slow n -> n end", {"Slow": 3}, 3),
    ("let to_map = 1 let Some = 2 let main (m : Map Int?) = values m", {"a": 1}, [1]),
]


@pytest.mark.parametrize(("source", "input", "value"), FITTING)
def test_only_what_the_program_uses_must_fit(run, source, input, value):
    assert json.dumps(run(source, input).value) == json.dumps(value)


@pytest.mark.parametrize(("source", "input", "value"), FITTING)
def test_each_command_takes_it(tmp_path, source, input, value):
    (path := tmp_path / "p.lampi").write_text(source, encoding="utf-8")
    given = path, "--input-json", json.dumps(None if input == () else input)
    ran = report("run", *given, "--simulate")[1]
    assert ran["value"] == lampi.replay(ran["run"]).value == value
    assert report("check", *given)[1]["status"] == "ok"
    assert report("verify", *given)[1]["outcomes"] == [{"status": "ok", "value": value, "store": {}}]


@pytest.mark.parametrize(
    ("source", "input", "problem"),
    [
        ("let main row = row.n + 1", {"n": "1"}, 'at $.n: expected a number, but found "1"'),
        ("let main row = row.n", ROW, 'the field "n" is missing'),
        ("let main row = map upper row.hints", ROW, "at $.hints[1]: expected a string, but found null"),
        ("let main row = length row.n", {"n": 1}, "at $.n: expected an array"),
        ("let main {a, b} = a ++ b", {"a": "x", "b": []}, "at $.b: expected a string"),
        ("let main xs = sort xs", [1, "a"], "at $[1]: expected a number"),
        ("let main xs = sort xs", [{}], "at $[0]: expected a number"),
        ("let main (xs : [Int] ..2) = xs", [1, 2, 3], "expected at most 2 items"),
        ("let main f = f 1", {}, "only plain data"),
    ],
)
def test_what_does_not_fit_is_refused_with_its_place(refusal, source, input, problem):
    found = refusal(source, input)
    assert found.kind == "type" and problem in found.message
    with pytest.raises(lampi.LampiError, match="the input does not fit"):
        lampi.verify(source, input)


@pytest.mark.parametrize("command", ["run", "check", "verify"])
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--input-json", "{n: 1}"], "the input is not JSON"),
        (["--input-json", ""], "the input is not JSON"),
        (["--input-json", "NaN"], "not a number"),
        (["--input-json", "[" * 5000 + "]" * 5000], "nested too deeply"),
        (["text", "--input-json", "1"], "not both"),
        (['{"n": 1}'], "the input does not fit"),
    ],
)
def test_a_bad_input_on_the_command_line(tmp_path, command, arguments, words):
    (path := tmp_path / "p.lampi").write_text("let main row = row.n", encoding="utf-8")
    status, found = report(command, path, *arguments)
    assert status == 2 and words in found["error"]["message"]


def test_the_cost_is_bounded_by_the_input_or_by_its_annotation():
    assert lampi.check("agent a {} let main row = map a row.hints", ROW).cost.calls == 2
    assert lampi.check("agent a {} let main m = map a (keys m)", ROW).cost.calls == 3
    assert lampi.check("agent a {} let main (xs : [Text] ..4) = map a xs").cost.calls == 4
    assert lampi.check("let main x = [x]", "a").type == "[Text]"


@pytest.mark.parametrize("input", [{"pair": (1, None), "other": [1, "a"]}, ()])
def test_a_story_keeps_its_input(tmp_path, input):
    source = "agent a -> Bool {} "
    source += "let main x = let {pair: (n, m)} = default {pair: (1, None)} x in assert (a n or m == Some 2)"
    lampi.verify(source, input).story.save(tmp_path / "story.json")
    assert lampi.follow(source, tmp_path / "story.json").error.kind == "assert"


def test_verify_explores_an_input_that_is_a_number_or_a_choice():
    found = lampi.verify("let main (n : Int 0..9) = assert (n != 7)")
    assert (found.verdict, found.story.input) == ("failure", 7)
    assert lampi.verify('let main (x : "a" | "b") = case x of "a" -> 1, "b" -> 2 end').verdict == "confluent"


def test_a_batch_takes_rows_of_different_shapes():
    results = lampi.batch("let main {n} = default 0 n", [{"n": 1, "m": []}, {}, {"n": "a"}], simulate=True)
    assert [(result.status, result.ok and result.value) for result in results] == [
        ("ok", 1),
        ("ok", 0),
        ("rejected", False),
    ]
