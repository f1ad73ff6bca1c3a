import json

import pytest
from click.testing import CliRunner

import lampi
from calculus.diagnostics import LampiError
from calculus.reduction.beta import beta_steps
from calculus.reduction.substitution import alpha_equal, substitute
from calculus.syntax.parser import parse_term
from calculus.syntax.printer import show_term
from lampi.cli import main

OMEGA = "((\\x. x x) (\\x. x x))"
TWO = "let two f x = f (f x)"


@pytest.mark.parametrize(
    ("source", "normal_form"),
    [
        ("(\\x y. x) y", "\\y1. y"),
        ("\\x. (\\y x. y) x", "\\x x1. x"),
        ("(\\x y y1. x y y1) y", "\\y1 y11. y y1 y11"),
        (f"(\\x. z) {OMEGA}", "z"),
        (f"{TWO}\nlet main = two two", "\\x x1. x (x (x (x x1)))"),
        ("let rec f b = b stop (f (\\a _. a)) in f (\\_ b. b)", "stop"),
        ("\\g. let rec f b = b g (f (\\a _. a)) in f (\\_ b. b)", "\\g. g"),
        (f"{TWO} in two (\\n. n + 1) 0", "0 + 1 + 1"),
        ("(\\n. case p of (a, b) -> (n, a) end) a", "case p of (a1, b) -> (a, a1) end"),
    ],
)
def test_normal_forms(source, normal_form):
    assert str(lampi.normalize(source)) == normal_form


def test_normal_forms_are_equal_up_to_renaming():
    assert lampi.normalize("\\a b. a") == lampi.normalize("(\\k. k) (\\x y. x)") != lampi.normalize("\\x y. y")


@pytest.mark.parametrize("source", [OMEGA, "(\\x. x x x) (\\x. x x x)", "\\f. (\\x. f (x x)) (\\x. f (x x))"])
def test_a_term_with_no_normal_form_meets_the_limit(source):
    with pytest.raises(LampiError, match="no normal form within 5,000 steps"):
        lampi.normalize(source, max_steps=5_000)


def test_a_normal_form_that_is_exponentially_large_meets_the_limit():
    with pytest.raises(LampiError, match="no normal form within"):
        lampi.normalize("let d x = p x x in " + "d (" * 60 + "a" + ")" * 60, max_steps=5_000)


def test_work_is_shared():
    assert lampi.normalize("let twice x = x x in " + "twice (" * 40 + "\\y. y" + ")" * 40).steps < 200


def test_deep_terms():
    assert str(lampi.normalize(f"{TWO} in two two two two s z")).count("s") == 2**16
    assert str(lampi.normalize("let x = a in " + "let x = f x in " * 10_000 + "x")).count("f") == 10_000
    assert str(lampi.normalize("\\x. " * 5_000 + "x")).endswith("x4999. x4999")


def test_effects_are_refused():
    with pytest.raises(LampiError, match="only a pure term has a normal form"):
        lampi.normalize("\\c. c!(1)")


@pytest.mark.parametrize(
    ("strategy", "steps"),
    [
        ("normal", ["\\y. (\\z. z) ((\\w. w) a)", "\\y. (\\w. w) a", "\\y. a"]),
        ("applicative", ["(\\x y. x) ((\\w. w) a)", "(\\x y. x) a", "\\y. a"]),
        ("name", ["\\y. (\\z. z) ((\\w. w) a)"]),
        ("value", ["(\\x y. (\\z. z) x) a", "\\y. (\\z. z) a"]),
    ],
)
def test_each_strategy_takes_its_own_steps(strategy, steps):
    term = parse_term("(\\x y. (\\z. z) x) ((\\w. w) a)")
    assert [show_term(step.term) for step in beta_steps(term, strategy)] == steps


@pytest.mark.parametrize(
    ("term", "result"),
    [
        ("\\y. x y", "\\y'. y y'"),
        ("\\y. y", "\\y. y"),
        ("\\x. x", "\\x. x"),
        ("\\y y'. x y y'", "\\y' y''. y y' y''"),
        ("let x = x in x", "let x = y in x"),
        ("let rec y a = x y in y", "let rec y' a = y y' in y'"),
        ("nu y. c?(y', z). x!(y, y')", "nu y'. c?(y'', z). y!(y', y'')"),
    ],
)
def test_substitution_renames_only_to_avoid_capture(term, result):
    assert show_term(substitute(parse_term(term), {"x": parse_term("y")})) == result


@pytest.mark.parametrize(
    ("left", "right"), [("\\x. y", "\\y. y"), ("\\(a, b). a", "\\(a, b). b"), ("1", "1.0"), ("a + b", "a - b")]
)
def test_different_terms_are_not_alpha_equal(left, right):
    assert not alpha_equal(parse_term(left), parse_term(right))


def normalize_command(tmp_path, source, *options):
    (tmp_path / "term.lampi").write_bytes(b"\xef\xbb\xbf" + source.encode() + b"\r\n")
    return CliRunner().invoke(main, ["normalize", str(tmp_path / "term.lampi"), *options])


def test_the_command_prints_the_normal_form(tmp_path):
    assert normalize_command(tmp_path, "(λx. x) y").output == "y\n"
    report = json.loads(normalize_command(tmp_path, "(λx. x) y", "--json").output)
    assert report == {"status": "ok", "normal_form": "y", "steps": 2, "error": None}


def test_the_command_traces(tmp_path):
    done = normalize_command(tmp_path, "let k x y = x in k y", "--trace")
    assert done.output == "     let k x y = x in k y\n→let (\\x y. x) y\n→β   \\y'. y\n"


@pytest.mark.parametrize("options", [[], ["--strategy", "applicative"]])
def test_the_command_stops_at_the_limit(tmp_path, options):
    done = normalize_command(tmp_path, OMEGA, "--max-steps", "50", "--json", *options)
    assert (done.exit_code, json.loads(done.output)["error"]["kind"]) == (3, "steps")


def test_the_command_rejects_bad_syntax(tmp_path):
    done = normalize_command(tmp_path, "\\x")
    assert done.exit_code == 2
    assert "expected `.`" in done.stderr
