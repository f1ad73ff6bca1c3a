"""Variants, through each part that users call."""

import asyncio
from pathlib import Path

import pytest
from click.testing import CliRunner

import lampi
from calculus.syntax.parser import parse
from calculus.syntax.printer import show_program
from lampi.cli import main
from lampi.running.sources import printed_form
from lampi.testing import assert_claims, assert_equivalent
from tests.helpers import command

TYPES = """\
type Act = Respond Text | Replan [Text] | GiveUp
type Tree a = Leaf | Node (Tree a, a, Tree a)
type Level = Low | High | Exactly Number
"""
COUNT = "let rec count tree = case tree of Leaf -> 0, Node (l, _, r) -> count l + 1 + count r end\n"

VALUES = [
    ('[Respond "hi", Replan ["a"], GiveUp]', [{"Respond": "hi"}, {"Replan": ["a"]}, "GiveUp"]),
    ('map Respond ["a"] ++ [(trim >> Respond) " b"]', [{"Respond": "a"}, {"Respond": "b"}]),
    ('(show GiveUp, f"{Respond "é"}", show [GiveUp])', ["GiveUp", '{"Respond": "é"}', '["GiveUp"]']),
    ('(Low == Low, Low == High, Exactly 1 == Exactly 1.0, Exactly 1 != Exactly 2)', [True, False, True, True]),
    ("sort [Exactly 2, High, Exactly 1, Low]", ["Low", "High", {"Exactly": 1}, {"Exactly": 2}]),
    ("(hash (Exactly 1) == hash (Exactly 1.0), hash Low == hash High)", [True, False]),
    ("case Node (Leaf, Exactly (-1), Leaf) of Node (Leaf, Exactly -1, _) -> 1, _ -> 2 end", 1),
    ('let (Respond text) = Respond "a" in (\\(Exactly n) Low. f"{text}{n}") (Exactly 1) Low', "a1"),
    ("try (let (GiveUp) = Replan [] in \"\") catch e -> e.kind", "match"),
    ("let empty = Leaf in (Node (empty, 1, empty) == Leaf, Node (empty, \"a\", empty) == Leaf)", [False, False]),
    ("nu(c, 2). c!(Exactly 3); c!(Low); c?(Exactly n). c?(Low). n", 3),
    ("let Low = 5 in case 6 of Low -> Low end", 6),
    ("let Respond x = x + 1 in Respond 1", 2),
    ("let deep = fold (\\tree n. Node (tree, n, Leaf)) Leaf in deep (range 0 20000) == deep (range 0 20000)", True),
]  # fmt: skip


@pytest.mark.parametrize(("expression", "value"), VALUES)
def test_values(run, expression, value):
    assert run(f"{TYPES}let main = {expression}").value == value


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("type Id = | Id Number let main = let (Id n) = Id 1 in (n, Id 2)", [1, {"Id": 2}]),
        ("type 色 = 赤 | 青 let main = case 青 of 赤 -> 1, 青 -> 2 end", 2),
        ('type Say = Word "a" | "b" | Quit let main = [Word "a", Quit]', [{"Word": "a"}, "Quit"]),
        ("type Square = Cell Number | Wall | Link Chan Text let main = [Cell 1]", [{"Cell": 1}]),
        ("type List a = Nil | Cons (a, List a) let main = Cons ([1], Nil)", {"Cons": [[1], "Nil"]}),
        ("type Both a = (a, a) let main : Both Number = (1, 2)", [1, 2]),
        ("type E = N Int | Do [S] type S = Print E | Skip let main = Do [Print (N 1)]", {"Do": [{"Print": {"N": 1}}]}),
        ("type Box a = | Box a agent a -> Box {n: Int} { retries: 0 } let main = a 1", {"Box": {"n": 0}}),
        ("type R = {n: Int} agent a -> R {} let main = a 1", {"n": 0}),
        ("let main = (\\X (Y) (A, B). case (X, Y) of (P, Q) -> P + Q + A + B end) 1 2 (3, 4)", 10),
    ],
)
def test_declarations(run, source, value):
    assert run(source).value == value


@pytest.mark.parametrize(
    ("arms", "gap"),
    [
        ("GiveUp of Respond _ -> 1, GiveUp -> 2", "Replan _"),
        ("Leaf of Leaf -> 1, Node (Leaf, _, _) -> 2", "Node (Node _, _, _)"),
        ("(Low, Low) of (Low, _) -> 1, (_, Low) -> 2, (High, _) -> 3, (_, Exactly _) -> 4", "(Exactly _, High)"),
        ("[Low] of [] -> 0, [Low, .._] -> 1, [High, .._] -> 2", "[Exactly _]"),
        ("(true, Leaf) of (true, _) -> 0, (false, Leaf) -> 1", "(false, Node _)"),
        ("(0, Leaf) of (0, Node _) -> 0, (_, Leaf) -> 1", "(_, Node _)"),
    ],
)
def test_a_missing_constructor_is_named(refusal, arms, gap):
    found = refusal(f"{TYPES}let main = case {arms} end")
    assert (found.kind, found.message, found.span.line) == ("type", f"this `case` has no arm for `{gap}`", 4)


@pytest.mark.parametrize(
    "arms",
    [
        "Low of Low -> 1, High -> 2, Exactly 0 -> 3",
        "(true, Leaf) of (true, _) -> 0, (false, Leaf) -> 1, (false, Node _) -> 2",
        "[Leaf] of [Leaf] -> 1, [Node _] -> 2",
        "Leaf of Node (Leaf, _, _) -> 1, other -> 2",
    ],
)
def test_only_constructors_must_be_covered(arms):
    assert lampi.check(f"{TYPES}let main = case {arms} end").type == "Number"


def test_a_case_with_very_many_ways_is_checked_quickly():
    width = 24
    arms = [", ".join("Low" if i == j else "_" for j in range(width)) for i in range(width)]
    arms += [
        ", ".join("High" if i == j else "Exactly _" if j == i + 1 else "_" for j in range(width)) for i in range(width)
    ]
    source = f"{TYPES}let main x = case x of {', '.join(f'({arm}) -> 1' for arm in arms)}, _ -> 0 end"
    assert lampi.check(source).confluent


@pytest.mark.parametrize(
    ("source", "kind", "words"),
    [
        ("let main = case GiveUp of Respond _ -> 1, Giveup -> 2 end", "scope", "did you mean `GiveUp`"),
        ("let main = case GiveUp of Respnd _ -> 1, _ -> 2 end", "scope", "did you mean `Respond`"),
        ("let main = Respnd 1", "scope", "did you mean `Respond`"),
        ("let main = case GiveUp of Respond -> 1, _ -> 2 end", "type", "`Respond` holds a value"),
        ("let main = case GiveUp of GiveUp x -> 1, _ -> 2 end", "type", "`GiveUp` holds no value"),
        ("let main = case Leaf of Node l x r -> 1, _ -> 2 end", "syntax", "at most one value"),
        ("let main = Respond 1", "type", "`Respond` holds `Text`"),
        ("let main = Low == GiveUp", "type", "expected `Level`, but found `Act`"),
        ('let main = Node (Leaf, 1, Node (Leaf, "a", Leaf))', "type", "Tree Text"),
        ("type F = | F (Text -> Text) let main = F id == F id", "type", "functions cannot"),
        ("let main = Node (Leaf, id, Leaf) == Leaf", "type", "functions cannot"),
        ("type R = | R {n: Int} let main = R {n: 1} < R {n: 2}", "type", "values with an order"),
        ("let old = Low type Level = Low | High let main = old == Low", "type", "the same name"),
        ("type T = A | B | A let main = 1", "syntax", "given twice"),
        ("type T = A Int Text | B let main = 1", "syntax", "at most one type"),
        ("type T = a | b let main = 1", "syntax", "expected a constructor"),
        ("type T = A a | B let main = 1", "type", "type T a ="),
        ("let main : Tree = Leaf", "type", "takes one type"),
        ("type T a = End | Deeper (T [a]) let main = 1", "limit", "pass its parameters on unchanged"),
        ("type T a = End | Deeper (T (a, a)) let main = 1", "limit", "10,000 parts"),
        ("type T = | More T agent a -> T {} let main = 1", "type", "no value has this type"),
        ("type F = | F (Text -> Text) agent a -> [F] {} let main = 1", "type", "only plain data"),
        ("type F = | F (() -> Text ! {}) agent a {} let main = F (\\_. a 1)", "effect", "`llm`"),
        ("agent a {} let main : Tree (() -> Text ! {}) = Node (Leaf, \\_. a 1, Leaf)", "effect", "`llm`"),
    ],
)
def test_refusals(refusal, source, kind, words):
    found = refusal(TYPES + source)
    assert found.kind == kind and words in found.render()


def test_a_chain_of_types_that_double_is_refused_quickly(refusal):
    chain = "type T0 = | A0 Text\n" + "".join(f"type T{n + 1} = | A{n + 1} (T{n}, T{n})\n" for n in range(60))
    assert refusal(chain + "agent a -> T60 {} let main = 1").kind == "limit"


def test_constructors_cross_imports(tmp_path, run):
    (tmp_path / "types.lampi").write_text(TYPES, encoding="utf-8")
    (tmp_path / "left.lampi").write_text('import "types.lampi"\nlet quit = GiveUp\nlet High = 7', encoding="utf-8")
    (tmp_path / "right.lampi").write_text("let first (Mine, _) = Mine", encoding="utf-8")
    main = tmp_path / "main.lampi"
    imports = 'type Own = Mine | High\nimport "types.lampi"\nimport "left.lampi"\nimport "right.lampi"\n'
    main.write_text(imports + "let main = (quit == GiveUp, High, first (1, 2), Mine)", encoding="utf-8")
    assert run(main).value == [True, 7, 1, "Mine"]


def test_declarations_print_as_they_were_written():
    text = TYPES + "type Id = | Id {n: Int}\ntype Both a = (a, a)\n\nlet f (Id n) (Low) = let (High) = n in Exactly 1\n"
    assert show_program(parse(text)) == text


def test_normalizing_knows_a_constructor_from_a_variable():
    normal = lampi.normalize(TYPES + "let main = (\\x. case y of Low -> x, High -> High end) Low")
    assert str(normal) == "case y of Low -> Low, High -> High end"


def test_a_simulated_variant_is_its_first_constructor_and_ends(run):
    source = "type T = Fork (T, [T]) | Tip Bool agent a -> T {} let main = a 1"
    assert run(source).value == {"Fork": [{"Tip": True}, []]}
    assert len({str(run(source, seed=seed).value) for seed in range(8)}) > 2


def test_a_pending_variant_does_not_hold_up_other_calls():
    asked = []

    async def model(call):
        asked.append(call.agent)
        await asyncio.sleep(0.05 * (call.agent == "first"))
        asked.append("back")
        return {"answer": "Low"} if call.agent == "first" else "text"

    source = "agent first -> Level {} agent second {}"
    source += "let main = let l = first 1 in (Node (Leaf, l, Leaf), l < High, second 2)"
    assert lampi.run(TYPES + source, model=model).value == [{"Node": ["Leaf", "Low", "Leaf"]}, True, "text"]
    assert asked[:2] == ["first", "second"]


def test_a_run_with_variants_replays_from_its_journal():
    source = (
        TYPES + "agent a -> [Act] {} shared last = GiveUp let main = let acts = a 1 in write last (at 0 acts); acts"
    )
    acts = [{"Respond": "long " * 20}, "GiveUp", {"Replan": []}]
    replayed = lampi.replay(lampi.run(source, simulate=True, answers={"a": [acts]}, journal=True).run)
    assert (replayed.value, replayed.store) == (acts, {"last": acts[0]})


def test_the_cost_follows_the_constructor():
    source = TYPES + "agent a {} let work l = case l of Low -> [], High -> [a 1], Exactly n -> map a (range 0 n) end\n"
    calls = [lampi.check(f"{source}let main = work {level}").cost.calls for level in ("Low", "High", "(Exactly 7)")]
    assert calls == [0, 1, 7]


@pytest.mark.parametrize("turns", [3, 1000])
def test_a_race_is_found_through_a_tree_of_any_depth(refusal, turns):
    grow = f"let tree = Y_{turns} (\\again t. again (Node (t, \\_. (), Leaf))) (Node (Leaf, \\_. write x 1, Leaf))\n"
    walk = "let rec all t = case t of Leaf -> (), Node (l, f, r) -> all l; f (); all r end\n"
    assert refusal(f"{TYPES}shared x = 0\n{grow}{walk}let main = (all tree | read x)").kind == "conflict"


def test_a_tree_that_grows_in_a_loop_keeps_its_certificate_and_its_bound():
    grow = "agent a {} let main x = count (Y_500 (\\again t. again (Node (t, a x, t))) Leaf)"
    report = lampi.check(TYPES + COUNT + grow)
    assert (report.confluent, report.cost.calls) == (True, 500)


def test_verify_tries_every_constructor():
    source = TYPES + "agent a -> Level {} let main = case a 1 of Exactly n -> assert (n != 3), _ -> () end"
    found = lampi.verify(source)
    assert (found.verdict, [*found.story.answers.values()]) == ("failure", [{"value": {"Exactly": 3}}])
    assert lampi.follow(source, found.story).error.kind == "assert"
    assert lampi.verify(source.replace("n != 3", "n == n")).verdict == "confluent"


def test_verify_does_not_claim_to_have_seen_every_tree():
    source = TYPES + COUNT + "agent a -> Tree Bool {} let main = "
    assert lampi.verify(source + "assert (count (a 1) >= 0)").verdict == "incomplete"
    assert lampi.verify(source + "assert (count (a 1) < 2)").verdict == "failure"
    assert lampi.verify(source + "case a 1 of Leaf -> 0, Node _ -> 1 end").verdict == "confluent"


def test_claims_draw_variants_and_shrink_them():
    assert_claims(TYPES + COUNT + "agent a -> Act {} claim natural t = count t >= 0 claim same x = a x == a x")
    with pytest.raises(AssertionError, match=r't = Node \(.*Node \(Leaf, "", Leaf\).*\)'):
        assert_claims(TYPES + COUNT + "claim small t = count t < 2")


def test_two_programs_that_declare_a_type_alike_can_be_compared():
    head = TYPES + "agent a -> Level {} let main (x : Map Level?) = "
    assert_equivalent(head + "(present (values x), a 1)", head + "let l = a 1 in (present (map snd (entries x)), l)")
    with pytest.raises(AssertionError, match="Some Low"):
        assert_equivalent(head + "any (\\l. l == Some Low) (values x)", head + "false")


def test_the_prompt_keeps_constructors_between_inputs(tmp_path):
    (tmp_path / "types.lampi").write_text(TYPES, encoding="utf-8")
    inputs = [
        f":load {tmp_path / 'types.lampi'}",
        "Node (Leaf, Exactly (-1), Leaf)",
        "Respond",
        "let Low = 1",
        "Low + 1",
        "type Again = Low | Other",
        "let keep = \\x. case x of Low -> Other, Other -> Low end",
        "keep",
        "agent a -> Again {}",
        ":step keep (a 1)",
        "break a",
        "continue",
        "answer Other",
        "continue",
    ]
    output = CliRunner().invoke(main, ["repl"], "\n".join(inputs) + "\n").output
    for line in (
        "Node (Leaf, Exactly (-1), Leaf) : Tree Level",
        "Respond : Text -> Act",
        "2 : Number",
        "\\x. case x of Low -> Other, Other -> Low end : Again -> Again",
    ):
        assert line in output.splitlines(), output
    assert "error" not in output and "Low" in output.split("Other")[-1], output


def test_a_team_states_a_variant_as_a_text(tmp_path):
    act = "Respond Text | GiveUp"
    step = lampi.Lam("a", "Act.", answer=act) >> lampi.Tool("b", lambda act: str(act), takes=act)
    assert step("go", simulate=True, answers={"a": "GiveUp"}) == "GiveUp"
    assert "type Variant = Respond Text | GiveUp" in step.source()

    team = Path(tmp_path, "team.yml")
    team.write_text("name: a\nanswer: 'type Part = Word Text | Many Parts  type Parts = | Of [Part]'", encoding="utf-8")
    result = lampi.run(team, "go", simulate=True, journal=True)
    assert result.value == lampi.replay(result.run).value == {"Of": []}
    assert "type Part = Word Text | Many Parts" in command("source", team)[1]
    assert lampi.run(printed_form(lampi.load(team)).load(), "go", simulate=True).value == result.value
