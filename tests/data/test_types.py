"""Optionals, maps, JSON, ranges, descriptions, types that hold themselves, and the patterns that take them apart."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lampi
from calculus.data import as_json
from calculus.syntax.type_names import read_type
from cek.values.decoding import decode
from cek.values.samples import sample
from lampi.testing import assert_claims
from proofs.generate.values import values
from proofs.runs import schedule

SECTION = "type Section = {title: Text, parts: [Section]}\n"
TITLES = "let rec titles (section : Section) = [section.title] ++ flatten (map titles section.parts)\n"


def answering(run, type, answer, main="a 1", types=""):
    return run(f"{types}\nagent a -> {type} {{}}\nlet main = {main}", answers={"a": [answer]})


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("(None, Some 1, Some None, [Some (Some 2)])", [None, 1, None, [2]]),
        ('(show None, show (Some "a"), show {a: Some [1]})', ["null", "a", '{"a": [1]}']),
        ("(Some None == None, None < Some 0, sort [Some 2, None, Some 1])", [False, True, [None, 1, 2]]),
        ("case Some None of None -> 1, Some None -> 2, Some (Some _) -> 3 end", 2),
        ("try (let (None) = Some 1 in \"\") catch {kind} -> kind", "match"),
        ("let {a, b: (c, _), \"d e\": [f]} = {z: 0, a: 1, b: (2, 3), \"d e\": [4]} in a + c + f", 7),
        ('case {type: "b", n: 1} of {type: "a"} -> 0, {n} -> n end', 1),
        ("(\\(n : Int) (a : Text, b : [Number]). n + length a + sum b) 1 (\"ab\", [3])", 6),
        ("(\\None Some. None) 1 2", 1),
        ("let (None, Some) = (1, 2) in case 3 of None -> None + Some end", 5),
        ('to_map [("b", 1), ("a", 2), ("b", 3)]', {"b": 3, "a": 2}),
        ('to_map [("a", 1), ("b", 2)] == to_map [("b", 2), ("a", 1.0)]', True),
        ('(to_map [("a", 1)] == to_map [("b", 1)], hash (to_map [("a", 1)]) == hash (to_map [("a", 1.0)]))',
         [False, True]),
        ('let m = with_key "b" 2 (to_map [("a", 1)]) in (lookup "a" m, lookup "c" m, keys m, values m)',
         [1, None, ["a", "b"], [1, 2]]),
        ('entries (without_key "a" (to_map [("a", 1), ("b", 2)]))', [["b", 2]]),
        ('parse_json "[1.0, true, null, {\\"a\\": \\"é\\"}]"', [1.0, True, None, {"a": "é"}]),
        ('(parse_json "1" == parse_json "true", parse_json "[1]" == to_json [1], to_json "a" == JsonText "a")',
         [False, True, True]),
        ('map (\\text. try show (parse_json text) catch {kind} -> kind) ["{", "NaN", "1e999", "2"]',
         ["invalid"] * 3 + ["2"]),
        ('and_then as_number (json_field "n" (to_json {n: 5, m: "x"}))', 5),
        ("map (\\j. (as_text j, as_bool j, as_list j, as_map j)) [to_json true]", [[None, True, None, None]]),
        ('case to_json [Some "a", None] of JsonList [JsonText a, JsonNull] -> a, _ -> "" end', "a"),
    ],
)  # fmt: skip
def test_values(run, expression, value):
    assert run(expression).value == value


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("let None = 1 let Some x = x + None let main = case 5 of None -> Some None end", 6),
        ("let some x None Some = Some x let main = some 1 0 (\\n. n + 1)", 2),
        ("type Json = Text type Map = {n: Int} type File = [Map] let main : (Json, File) = (\"a\", [])", ["a", []]),
        ("type Map = {n: Int} agent a -> Map { retries: 0 } let main = a 1", {"n": 0}),
        ('type Message = {m: Message} let x : Message = {m: user_says "a"} let main = x.m.text', "a"),
        ("type Optional a = None | Some a let main = [None, Some 1]", ["None", {"Some": 1}]),
        ("let keys = 1 let default = 2 let at_most = 3 let main = keys + default + at_most", 6),
        ('let m = to_map [("a", 1)] let entries = 2 let main = keys m', ["a"]),
    ],
)  # fmt: skip
def test_a_program_may_have_any_of_the_new_names(run, source, value):
    assert run(source).value == value


def test_an_import_does_not_take_a_programs_own_json_away(run):
    assert run('type Json = Text\nimport "std/flow"\nlet main : Json = "a"').value == "a"


@pytest.mark.parametrize(
    ("type", "answer", "value"),
    [
        ("{a: Text?, b: Int??}", {"b": None, "c": 1}, {"a": None, "b": None}),
        ("Json?", None, None),
        ("Json", [1.0, 10**30, {"a": None, "": []}], [1.0, 10**30, {"a": None, "": []}]),
        ("Map (Int 0..1)", {"b": 1.0, "a": 0}, {"b": 1, "a": 0}),
        ("Map {n: Int}", {"a": {"n": 1, "m": 2}}, {"a": {"n": 1}}),
        ("Map Act", {"a": "Stop", "b": {"Say": None}}, {"a": "Stop", "b": {"Say": None}}),
        ("(Number -0.5..0.5, Text 1..2, [Bool] 2..)", [0.5, "日本", [True, False]], [0.5, "日本", [True, False]]),
        ("[Int or {a: Text}]", [1, {"a": "x", "b": 2}], [1, {"a": "x", "b": 2}]),
        ("Section", {"title": "a", "parts": [{"title": "b", "parts": []}]}, None),
    ],
)
def test_an_answer_that_fits(run, type, answer, value):
    found = answering(run, type, answer, types=SECTION + "type Act = Stop | Say Text?").value
    assert str(found) == str(answer if type == "Section" else value)


@pytest.mark.parametrize(
    ("type", "answer", "problem"),
    [
        ("{score: Int 0..10}", {"score": 11}, "at $.score: expected a number from 0 to 10, but found 11"),
        ("Number 0..", -0.5, "expected a number of at least 0"),
        ("Text ..1", "ab", "expected at most 1 character, but found 2"),
        ("[Text] 2..2", [], "expected exactly 2 items, but found 0"),
        ("(Map Int) 1..", {}, "expected at least 1 field"),
        ('(Int 0..10 @"ten is best") 5..20', 11, "from 5 to 10"),
        ("{a: Json}", {}, 'the field "a" is missing'),
        ("Map Text?", {"a": 1}, "at $.a: expected a string"),
        ("Int or Text", True, "expected a whole number, but found true; expected a string"),
        ("Act", {"Sy": "a"}, 'expected one of "Stop", {"Say": …}, but found an object with the field "Sy"'),
        ("Act", {"Say": "a", "Stop": None}, "expected one of"),
    ],
)
def test_an_answer_that_does_not_fit(run, type, answer, problem):
    result = answering(run, type, answer, types="type Act = Stop | Say Text?")
    assert problem in result.error.message


def nested(depth, inside, wrap):
    for _ in range(depth):
        inside = wrap(inside)
    return inside


@pytest.mark.parametrize("type", ["Json", "Chain", "Either"])
def test_a_deep_answer_is_read_up_to_the_limit(type):
    types = 'type Chain = ({next: Chain @"the next"})?  type Either = {next: Either, a: Int} or {next: Either} or ()\n'
    source = f"{types}agent a -> {type} {{ retries: 0 }} tool t : {type} -> {type} {{ run: id }} let main = t (a 1)"
    answers = [nested(depth, None, lambda inner: {"next": inner}) for depth in (195, 210)]
    fits, too_deep = (lampi.run(source, model=lambda call, one=one: {"answer": one}) for one in answers)
    assert fits.value == answers[0]
    assert too_deep.error.kind == "invalid"


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("agent a -> Int 5..1 {}", "no value lies in this range"),
        ("agent a -> Int 0.2..0.8 {}", "no value lies in this range"),
        ("type Low = Int ..3 agent a -> Low 4.. {}", "no value lies in this range"),
        ("agent a -> Text -1..5 {}", "whole number of at least 0"),
        ("agent a -> [Text] ..1.5 {}", "whole number of at least 0"),
        ("agent a -> Bool 0..1 {}", "only a number, a text, a list or a map"),
        ("agent a -> Int? 0..1 {}", "before the `?`"),
        ("agent a -> Int .. {}", "at least one of its ends"),
        ("agent a -> [Text] 1000000.. {}", "every value of this type has more than"),
        ("type T = {next: T} agent a -> T {}", "no value has this type"),
        ("type T = [T] 1.. agent a -> T {}", "no value has this type"),
        ("type T = T", "defined only by itself"),
        ("type T = T?", "defined only by itself"),
        ("type A = B type B = Int or A", "defined only by itself"),
        ("type T a = T Int", "defined only by itself"),
        ("agent a -> Map {}", "`Map` takes one type"),
        ("let x : Chan = 1", "`Chan` takes one type"),
        ('let x = Some "a" ++ "b"', "a text or a list"),
        ('let x = upper (lookup "a" (to_map []))', "use `case`, or `default`"),
        ("let x = case None of Some n -> n end", "no arm for `None`"),
        ("let x = case {a: None} of {a: None} -> 1 end", "no arm for `{a: Some _}`"),
        ("let x = case None of Some -> 1, None -> 2 end", "`Some` holds a value"),
        ("let x = case to_json 1 of JsonText _ -> 1, JsonNull -> 2 end", "no arm for `JsonBool _`"),
        ("let x = to_map [] < to_map []", "values with an order"),
        ("let x = sort [to_json 1]", "values with an order"),
        ("let {a} = {b: 1}", "has no field `a`"),
        ("let f {a, a} = 1", "given twice"),
        ('let f (n : Int) = n let x = f "a"', "expected `Number`"),
        ('let f (x : a) (y : a) = 1 let x = f 1 "a"', "expected `Number`"),
        ("let rec titles s = map titles s.parts", "name it in the pattern"),
        ("agent a {} let f (g : () -> Text ! {}) = g () let x = f (\\_. a 1)", "effect `llm`"),
        ("agent a {} let x : (() -> Text ! {})? = Some (\\_. a 1)", "effect `llm`"),
        ('agent a {} let x : Map (() -> Text ! {}) = to_map [("a", \\_. a 1)]', "effect `llm`"),
        ("agent a {} type S = {f: () -> Text ! {}, more: [S]} let x : S = {f: \\_. a 1, more: []}", "effect `llm`"),
    ],
)
def test_refusals(refusal, source, words):
    assert words in refusal(source + "\nlet main = 1").render()


def test_a_record_may_hold_itself(run):
    outline = {"title": "a", "parts": [{"title": "b", "parts": [{"title": "c", "parts": []}]}]}
    assert answering(run, "Section", outline, "titles (a 1)", SECTION + TITLES).value == ["a", "b", "c"]
    twin = "type Twin = {title: Text, parts: [{title: Text, parts: [Twin]}]}\n"
    assert run(SECTION + TITLES + twin + 'let t : Twin = {title: "t", parts: []} let main = titles t').value == ["t"]
    assert lampi.check(SECTION + TITLES + "let main = titles").type == "Section -> [Text]"


def test_a_record_that_grows_in_a_loop_keeps_its_bound():
    grow = 'Y_300 (\\again (s : Section). again {title: a s.title, parts: [s]}) {title: "", parts: []}'
    report = lampi.check(f"{SECTION}agent a {{}} let main = {grow}")
    assert (report.confluent, report.cost.calls) == (True, 300)


def test_a_channel_may_carry_its_own_type(run):
    ring = "let rec pass n c = c?(next, k). if k < n then (nu(d, 1). next!(d, k + 1); pass n next) else k\n"
    assert run(ring + "let main = nu(a, 1). nu(b, 1). a!(b, 0); pass 3 a").value == 3
    assert lampi.check("nu c. c!(c); c").type == "a where a = Chan a"
    assert lampi.check("let knot c = c!([c]) let main x = nu c. knot c; knot c; x == x").type.startswith("a -> Bool")
    stated = 'type Line = Chan (Text, Line) let main = nu(c, 1). c!("a", c); let d : Line = c in d?(text, _). text'
    assert run(stated).value == "a"


@pytest.mark.parametrize("source", ["\\x. x x", "\\c. write c c", "\\c x. c!(x); x == [x]", "\\x. x == Some x"])
def test_no_other_inferred_type_holds_itself(refusal, source):
    assert "no type can contain itself" in refusal(source).message


@pytest.mark.parametrize(
    ("type", "value"),
    [
        ("[Int]", [0, 0]),
        ("([Bool] ..1, [Bool] 3.., [Bool] ..0)", [[True], [True] * 3, []]),
        ("{a: Int? , b: Json?, c: Map Bool}", {"a": 0, "b": {}, "c": {"key1": True, "key2": True}}),
        ("(Int 3..5, Number ..-0.5, Int 0.5.., Text 2..)", [3, -0.5, 1, "aa"]),
        ("Text ..3", "a(1"),
        ("Section", {"title": "", "parts": []}),
        ("Chain", {"next": None, "n": 0}),
        ("Task", {"Split": [{"Do": ""}]}),
    ],
)
def test_what_a_simulation_answers(run, type, value):
    types = SECTION + "type Chain = {next: Chain?, n: Int?} type Task = Split [Task] 1..3 | Do Text\n"
    assert run(f"{types}agent a -> {type} {{}} let main = a 1").value == value


def test_a_simulation_of_deep_lists_stays_small(run):
    assert len(str(run(f"agent a -> {'[' * 60}Int{']' * 60} {{}} let main = a 1").value)) < 100_000


TYPES = [
    "{a: Int -3..3, b: (Number 0.1..0.2)?, c: [Text 2..4] 8..9, d: (Map Json) 1..2, e: Int 10000000000..}",
    "type T = A (T, U) | B [T] 1..2 | C type U = {t: T?, more: Map U}",
    "type T = Int 1..2 or [T] 1.. or {t: T}",
]


@pytest.mark.parametrize("type", TYPES)
@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_whatever_is_made_up_or_drawn_fits_its_type(type, data):
    signature = read_type(type)
    for made in (sample(signature, schedule(data.draw(st.integers(0, 999)))), as_json(data.draw(values(signature)))):
        decode(signature, made)


@pytest.mark.parametrize(
    ("type", "work", "calls"),
    [
        ("[Text] 1..5", "map b (a 1)", 5),
        ("Int 0..7", "map b (range 0 (a 1))", 7),
        ('{n: Int 2..3 @"turns"}?', 'case a 1 of Some {n} -> Y_n (\\again x. again (b x)) "", None -> "" end', 3),
        ("(Map Text) ..4", "map b (values (a 1))", 4),
        ("Json", "map b (take 6 (default [] (as_list (a 1))))", 6),
        ("Task", "at_most 3 (\\again t. case t of Do x -> b x, Split ts -> show (map again ts) end) (a 1)", 9),
        ("[Text]", "map b (a 1)", None),
        ("Json", "map b (default [] (as_list (a 1)))", None),
    ],
)
def test_a_range_bounds_the_cost(type, work, calls):
    source = (
        f"type Task = Do Text | Split [Task] 1..3 agent a -> {type} {{ retries: 0 }} agent b {{}} let main = {work}"
    )
    assert lampi.check(source).cost.calls == (calls and calls + 1)


def test_a_short_text_lowers_the_bound_on_tokens():
    long, short = (
        lampi.check(f"agent a -> {type} {{}} agent b {{}} let main = b (a 1)") for type in ("Text", "Text ..9")
    )
    assert short.cost.agents["b"].input_tokens < 200 < long.cost.agents["b"].input_tokens


@pytest.mark.parametrize(
    ("type", "claim", "verdict"),
    [
        ("Int 0..2", 'at x ["a", "b", "c"] != ""', "confluent"),
        ("Int 0..3", 'at x ["a", "b", "c"] != ""', "failure"),
        ("Int 1..10", "x * x + 1 <= 101 and 10 // x > 0", "confluent"),
        ("Int 1..10", "x * x != 49", "failure"),
        ("Int 0..100000", "x >= 0 and x < 100001", "confluent"),
        ("Int 0..100000", "x < 100000", "failure"),
        ("Number 0..1", "x <= 1", "confluent"),
        ("Number 0..1", "x == 0 or x == 1", "failure"),
        ("Text 3..200", 'length x > 2 and length x <= 200 and x != "ab"', "confluent"),
        ("Text 3..200", "length x < 200", "failure"),
        ("[Text] 1..5", "at 0 x == at 0 x and length x < 6", "confluent"),
        ("[Bool] ..3", "x != [true, false, true]", "failure"),
        ("[Text] 40..50", "length x > 39", "confluent"),
        ("[Text] 40..50", "length x < 50", "failure"),
        ("{a: Text?}", "x.a != None", "failure"),
        ("Int??", "x != Some None", "confluent"),
        ("Json", "as_text x == None", "failure"),
        ("Map Int", "length (keys x) < 99", "incomplete"),
    ],
)
def test_verify_knows_what_a_type_allows(type, claim, verdict):
    assert lampi.verify(f"agent a -> {type} {{}} let main = let x = a 1 in assert ({claim})").verdict == verdict


def test_claims_draw_from_ranges_and_annotations():
    assert_claims(
        "agent a -> {n: Int 1..3, xs: [Text ..2] 1.., j: Json} {}\n"
        "claim answers x = let {n, xs, j} = a x in n > 0 and n < 4 and length (at 0 xs) < 3 "
        "and parse_json (show [j]) == to_json [j]\n"
        "claim whole (n : Int 5..) = floor n == n and n >= 5\n"
        "claim maps m = to_map (entries m) == m"
    )  # fmt: skip
    with pytest.raises(AssertionError, match=r'm = to_map \[\(".*", None\)\]'):
        assert_claims("claim all_there (m : Map Int?) = length (present (values m)) == length (keys m)")
