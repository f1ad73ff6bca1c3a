"""`verify` offers all that a real call can come to, and nothing else."""

import json
from contextlib import nullcontext

import pytest
from click.testing import CliRunner

import lampi
from calculus.program import load
from lampi.cli import main
from lampi.testing import assert_claims
from proofs.parameters import places_before

DECLARED = r"""
agent text {}
agent ok -> Bool {}
agent plan -> [Text] {}
agent ruled -> Text { validator: "nowhere:Rule" }
agent whole -> Int { name: "judge" }
agent exact -> Number { name: "judge" }
shared n = 0
tool count : () -> () { run: \_. update n (\k. k + 1) }
tool ask : Text -> Text { human: true }
tool look : Text -> Text { python: "nowhere:look", readonly: true }
tool short : Text ..9 -> () { run: \_. () }
tool post : Text -> Text { python: "nowhere:post" }
agent clerk { tools: [count], max_tool_calls: 1 }
agent served { servers: [{mcp: ["nowhere"]}] }
let leave = [{name: "leave", description: "", result: ""}]
let never kind f = try (f "q"; ()) catch e -> assert (e.kind != kind)
"""


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        ("assert (length (text 1) > 0)", "confluent"),
        ('assert (trim (lower (text 1)) != "")', "confluent"),
        ('assert (text 1 != " ")', "confluent"),
        ("assert (length (text 1) > 1)", "failure"),
        ('let x = text 1 in assert (lower x != "yes" or x == "yes")', "failure"),
        ("let x = text 1 in assert (trim x == x)", "failure"),
        ("assert (whole 1 * 7 != 700)", "failure"),
        ('assert (all (\\m. m.opaque == "") (converse text [user_says "q"]).messages)', "failure"),
        (
            'let r = converse ok [user_says "q"] in assert ((at 0 r.messages).text == show r.answer)',
            "failure",
        ),
        (
            'let r = converse text [user_says "q"] in assert ((at 0 r.messages).text == r.answer)',
            "confluent",
        ),
        ("let x = text 1 in if length x < 9 then short x else ()", "confluent"),
        ('let x = look "q" in if length x < 9 then short x else ()', "incomplete"),
        ("take (exact 1) (text 1)", "failure"),
        ("let x = exact 1 in assert (floor x == x)", "failure"),
        ("let xs = (agent marks -> [Int] {}) 1 in assert (sort xs == xs)", "failure"),
        ("let x = whole 1 in let y = whole 2 in assert (y <= x + 10 or x < 50)", "failure"),
        ("let x = whole 1 in let y = whole 2 in assert (x <= y + 100 or y <= 1000)", "failure"),
        ('assert (ruled 1 != "")', "failure"),
        ('assert (look "q" != "")', "failure"),
        ('never "tools" text', "failure"),
        ('never "tool" ruled', "failure"),
        ('never "empty" ruled', "confluent"),
        ('never "tool" ask', "confluent"),
        ('never "declined" ask', "failure"),
        ('never "declined" look', "confluent"),
        ('never "declined" post', "failure"),
        ('never "tool" served', "failure"),
        ('assert (not (any (\\m. m.failed) (converse clerk [user_says "q"]).messages))', "failure"),
        ('assert (all (\\m. length m.uses < 2) (converse clerk [user_says "q"]).messages)', "failure"),
        ('let {messages: all} = converse clerk [user_says "q"] in assert (length all < 9)', "incomplete"),
        ('converse clerk [user_says "q"]; assert (read n < 2)', "confluent"),
        ('let {exit} = converse_until leave clerk [user_says "q"] in assert (exit == "" or read n == 0)', "failure"),
        ("if ok 1 then (whole 1; ()) else let x = exact 1 in assert (x <= 0 or x >= 1)", "failure"),
        ("let x = text 1 in assert (show (x, 1) == show (x, 1.0))", "failure"),
        ("let x = text 1 in assert (show {a: x, b: 1} == show {b: 1, a: x})", "failure"),
        ("nu(c, 6). map (\\step. c!(step)) (plan 1); ()", "deadlock"),
        ('case plan 1 of [a, b] -> assert (a != "x" or b != "y"), _ -> () end', "failure"),
        ("let xs = plan 1 in if length xs > 70 then assert (at 0 xs != at 70 xs) else ()", "failure"),
        ("let xs = plan 1 in if length xs > 0 then assert (at 0 xs == at 0 xs) else ()", "incomplete"),
    ],
)
def test_the_verdict(body, verdict):
    source = f"{DECLARED}let main = {body}"
    found = lampi.verify(source, everything=True)
    assert found.verdict == verdict
    if found.story:
        assert lampi.follow(source, found.story).status == ("deadlock" if verdict == "deadlock" else "failed")


@pytest.mark.parametrize(
    ("source", "input"),
    [
        ("let main (flag, k) = assert (not flag or k != 3)", [True, 3]),
        ('let main row = assert (row.name != "x")', {"name": "x"}),
        ("let main found = assert (default 0 found != 0 or found != None)", ()),
        ("let main xs = assert (sum xs != 2 or length xs != 1)", [2]),
    ],
)
def test_any_data_may_be_an_unknown_input(source, input):
    story = lampi.verify(source).story
    assert story.input == input
    assert lampi.follow(source, story).error.kind == "assert"


def test_a_range_refuses_an_unknown_text_with_a_file_attached():
    source = f"""{DECLARED}let main scan = (tool send : Text 1.. -> () {{ run: \\_. () }}) (text 1 ++ show scan)"""
    found = lampi.verify(source, lampi.File.from_bytes(b"notes", "a.txt"))
    assert found.verdict == "failure"
    assert "cannot have a file attached" in lampi.follow(source, found.story).error.message


CLAIMS = r"""
let assert = 1
shared x = 0
claim rare _ = snd (racy (map (\i. write x i) (range 1 9) | (read x, read x))) != (5, 6)
claim ordered = let (_, (a, b)) = racy (map (\i. write x i) (range 1 9) | (read x, read x)) in a <= b
claim either = racy (write x 1 | write x 2); read x > 0
claim larger (a : Int 0..9) b = b or a < 9
claim applies f = f 1 == 1
"""


def verify_claim(tmp_path, name, *more):
    (tmp_path / "a.lampi").write_text(CLAIMS)
    arguments = ["verify", str(tmp_path / "a.lampi"), *more, "--claim", name, "--save", str(tmp_path / "s"), "--json"]
    done = CliRunner().invoke(main, arguments)
    return done.exit_code, json.loads(done.stdout)


@pytest.mark.parametrize("name", ["rare", "larger"])
def test_a_false_claim_has_a_story_that_replays(tmp_path, name):
    status, found = verify_claim(tmp_path, name)
    assert (status, found["verdict"]) == (1, "failure")
    done = CliRunner().invoke(main, ["run", str(tmp_path / "a.lampi"), "--story", found["story"], "--json"])
    assert json.loads(done.stdout)["error"]["kind"] == "assert"


@pytest.mark.parametrize("arguments", [["ordered"], ["either"], ["larger", "--input-json", "[9, true]"]])
def test_a_true_claim_is_confluent(tmp_path, arguments):
    status, found = verify_claim(tmp_path, *arguments)
    assert (status, found["verdict"]) == (0, "confluent")


@pytest.mark.parametrize(
    ("source", "is_true"),
    [
        ("let main = assert false\nclaim c = true", True),
        ("let main = assert false\nlet main = main\nclaim c main = main or not main", True),
        ("let main = assert false\nclaim c = true\nlet later = main", True),
        ("shared n = 0\nlet main = write n 1\nclaim c = read n == 1", False),
        ("let main = 1\nlet main = main + 1\nclaim c = main == 2", True),
        ("let main = 1\nlet next = main + 1\nclaim c = next == 2", True),
    ],
)
def test_a_claim_runs_in_place_of_a_main_that_it_does_not_need(source, is_true):
    assert lampi.verify(source, claim="c").verdict == ("confluent" if is_true else "failure")
    with nullcontext() if is_true else pytest.raises(AssertionError, match="is false"):
        assert_claims(source, examples=5)


def test_a_drawn_function_does_not_use_a_main_that_was_left_out():
    program = load("let other = ref 0\nlet main = ref 0\nclaim c (f : Int -> Int) = f 1 == 1")
    assert list(places_before(program, program.claims[0])) == ["other"]


def test_a_claims_story_replays_whether_or_not_main_ran_in_it(tmp_path):
    start, path = 'agent a -> Bool {}\nlet {} = a "first"\nclaim c = a "second"', tmp_path / "story.json"
    source = start.replace("let {}", "let main")
    lampi.verify(source, claim="c").story.save(path)
    result = lampi.follow(source, path)
    assert (result.error.kind, result.cost.calls) == ("assert", 1)

    lampi.verify(start.replace("let {}", "let other"), claim="c").story.save(path)
    older = json.loads(path.read_text())
    del older["without_main"]
    path.write_text(json.dumps(older))
    result = lampi.follow(source, path)
    assert (result.error.kind, result.cost.calls) == ("assert", 2)


def test_the_outcome_of_a_true_claim_is_told_in_words():
    assert str(lampi.verify("claim c = true", claim="c")).endswith("Outcomes:\n  `c` is true")


@pytest.mark.parametrize(("name", "why"), [("missing", "there is no claim"), ("applies", "a function")])
def test_a_claim_that_cannot_be_explored_is_refused(tmp_path, name, why):
    status, found = verify_claim(tmp_path, name)
    assert status == 2 and why in found["error"]["message"]
