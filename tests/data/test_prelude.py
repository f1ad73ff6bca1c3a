"""What the prelude has for everyday recipes."""

import pytest

import lampi
from lampi.testing import assert_claims


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ('enumerate ["a", "b"]', [[0, "a"], [1, "b"]]),
        ('sort_by (\\r. 0 - r.n) [{n: 1, t: "a"}, {n: 2, t: "b"}, {n: 1, t: "c"}]',
         [{"n": 2, "t": "b"}, {"n": 1, "t": "a"}, {"n": 1, "t": "c"}]),
        ('(max_by length ["a", "bb", "cc"], min_by length ["bb", "a", "c"])', ["bb", "a"]),
        ('group_by length ["bb", "a", "cc"]', [[1, ["a"]], [2, ["bb", "cc"]]]),
        ('(chunks 2 [1, 2, 3], chunks 2 "abcd", chunks 3 [], group_by id (take 0 [1]))',
         [[[1, 2], [3]], ["ab", "cd"], [], []]),
        ("unique [2, 1, 2, 3, 1]", [2, 1, 3]),
        ('lines " a \\r\\n\\n b"', ["a", "b"]),
        ("(find (\\n. 6 // n == 3) [1, 2, 0], find (\\_. false) [1])", [2, None]),
        ("(present [Some 1, None], and_then (\\n. Some (n + 1)) (Some 1), default 0 None)", [[1], 2, 0]),
        ("(abs (-2), round 2.5, round (-2.6))", [2, 3, -3]),
        ('at_most 3 (\\again n. if n > 1 then show n else again (n + 1)) 0', "2"),
    ],
)  # fmt: skip
def test_values(run, expression, value):
    assert run(expression).value == value


@pytest.mark.parametrize(
    ("expression", "kind"),
    [
        ("at_most 2 (\\again n. if n > 1 then n else again (n + 1)) 0", "bound"),
        ("at_most 0 (\\again n. n) 0", "bound"),
        ("at_most (-1) (\\again n. n) 0", "arithmetic"),
        ("at_most 1.5 (\\again n. n) 0", "arithmetic"),
        ("chunks 0 [1]", "arithmetic"),
        ("max_by id (take 0 [1])", "index"),
    ],
)
def test_a_failure_points_at_the_program(run, expression, kind):
    error = run(f"let main =\n  {expression}").error
    assert (error.kind, error.span.source.name, error.span.line) == (kind, "<source>", 2)


def test_laws():
    assert_claims(r"""
        claim chunked (n : Int 1..4) (xs : [Int]) = flatten (chunks n xs) == xs
        claim sorted (xs : [(Int 0..2, Int)]) = map fst (sort_by fst xs) == sort (map fst xs)
        claim grouped (xs : [(Int 0..2, Int)]) = flatten (map snd (group_by fst xs)) == sort_by fst xs
        claim bounded (n : Int 0..5) (x : Int 0..5) =
          let count again k = if k >= 5 then k else again (k + 1) in
          (try at_most n count x catch _ -> -1) == (if n > 5 - x then Y_n count x else -1)
    """)


@pytest.mark.parametrize(
    ("work", "calls"),
    [
        ("map a (sort_by a xs)", 20),
        ("map a (chunks 4 xs)", 3),
        ("map (map a) (chunks 5 xs)", 10),
        ("map a (enumerate xs)", 10),
        ("map a (unique xs)", 10),
        ("a (max_by a xs)", 11),
        ("map a (group_by a xs)", 20),
        ('find (\\x. a x == "") xs', 10),
        ("map a (present (map Some xs))", 10),
        ('at_most 1000 (\\again x. again (a x)) ""', 1000),
        ('try at_most 2 (\\again x. again (a x)) "" catch _ -> a 1', 3),
    ],
)
def test_the_cost_stays_bounded(work, calls):
    source = f"agent plan -> [Text] ..10 {{ retries: 0 }} agent a {{}} let main = let xs = plan 1 in {work}"
    assert lampi.check(source).cost.calls == calls + 1


def test_long_lists_take_no_more_than_a_sort():
    source = "let xs = map hash (range 0 20000) "
    source += "let main = map length [sort_by id xs, map fst (group_by id xs), flatten (chunks 1 xs)]"
    assert lampi.run(source, max_steps=4_000_000).value == [20000] * 3


def test_a_step_with_a_name_from_the_prelude_keeps_its_variable():
    """A recorded run finds its Python functions again by those names."""
    assert 'python: "lookup"' in lampi.Tool("lookup", lambda text: text).source()


def test_the_prompt_prefers_an_imported_name_to_the_preludes(tmp_path, monkeypatch):
    from click.testing import CliRunner

    from lampi.cli import main

    monkeypatch.chdir(tmp_path)
    (tmp_path / "lib.lampi").write_text("let keys = 1 let None = 2", encoding="utf-8")
    output = CliRunner().invoke(main, ["repl"], 'import "lib.lampi"\nkeys + None\nto_json {a: [()]}\n').output
    assert output.splitlines() == [
        "keys : Number = 1",
        "None : Number = 2",
        "3 : Number",
        'JsonMap (to_map [("a", JsonList [JsonNull])]) : Json',
    ]
