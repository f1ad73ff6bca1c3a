from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import calculus
from calculus.reduction.substitution import alpha_equal
from calculus.syntax import terms as t
from calculus.syntax.parser import parse, parse_signature, parse_term
from calculus.syntax.printer import show_program, show_signature, show_term
from proofs.generate.terms import signatures, terms

quick = settings(max_examples=200, derandomize=True, deadline=None, database=None)


@quick
@given(terms(), st.integers(0, 60))
def test_a_term_parses_back_on_one_line_or_on_many(term, width):
    assert parse_term(show_term(term)) == term
    assert parse_term(show_program(term, width)) == term
    declarations = [t.Binding(t.Name("a"), term), t.Claim("b", (t.Name("x"),), term), t.Binding(t.Name("c"), term)]
    assert parse(show_program(declarations, width)) == declarations


@settings(quick, max_examples=80)
@given(signatures())
def test_a_signature_parses_back(signature):
    assert parse_signature(show_signature(signature)) == signature


@settings(quick, max_examples=60)
@given(terms(), st.integers(1, 80))
def test_a_limit_cuts_the_same_line(term, limit):
    whole = show_term(term)
    assert "\n" not in whole
    assert show_term(term, limit) == (whole if len(whole) <= limit else whole[: limit - 1] + "…")


@pytest.mark.parametrize(
    "text",
    [
        "1 + 2 * 3 - (4 - 5)",
        "(a < b) == c",
        "not a == b and (c or d)",
        "f (g x) y.k (h z).k (-1)",
        "\\x y. a; b",
        "(\\x. a); b",
        "if a then b; c else d; e",
        "if a then b else (c; d)",
        "(if a then b else c) + 1",
        "f >> \\x. x",
        "case x of [a, ..b] -> \\y. y, (1, -2) -> () end + 1",
        "nu c. nu(d, 2). (c!(1, 2) | c?(a, b). d!() | select c?(x) -> x, d?() -> 0 end)",
        "racy (a | b)",
        "Y_3 f (Y_n g) Y_(n + 1)",
        'f"{{a}} {b} { {c: 1}.c }"',
        '{r with "two words": r."two words", type: 1}',
        "let rec f x = f x in let g : (a -> b) -> (a -> b) ! {llm, read x} = f in g",
    ],
)
def test_there_are_no_more_brackets_than_needed(text):
    assert show_term(parse_term(text)) == text


def test_a_program_is_laid_out():
    text = '''\
import "std/chat"

type Verdict = "accept" | "revise"

agent judge -> Verdict { system: "Is it ready?" }

agent editor {
  system: """Rewrite the plan.
Answer every "objection", and keep it short.""",
  max_tokens: 300
}

tool save : Text -> () { python: "notes:save" }

shared rounds : Number = 0

let review = Y_3 (\\again state.
  let (pro, con) = (optimist state.plan | sceptic state.plan) in
  update rounds (\\n. n + 1);
  case judge f"For: {pro}\\nAgainst: {con}" of
    "accept" -> {state with accepted: true},
    "revise" -> again {state with plan: editor con}
  end)

claim ends plan = length (review plan).plan >= 0
'''
    assert show_program(parse(text), 70) == text


@pytest.mark.parametrize("path", sorted(Path(calculus.__file__).parent.glob("std/*.lampi")), ids=lambda path: path.stem)
def test_the_standard_library_parses_back(path):
    declarations = parse(path.read_text(encoding="utf-8"))
    assert parse(show_program(declarations)) == declarations


def test_a_text_cannot_act_on_the_terminal():
    assert show_term(t.Lit("\x1b[2J\u202e\r日本語")) == '"\\u001b[2J\\u202e\\r日本語"'


def test_a_huge_number_is_printed_whole():
    assert show_term(t.Lit(10**5000)) == "1" + "0" * 5000


@pytest.mark.parametrize(
    "text",
    [" >> ".join(["f"] * 10_000), "let x = 1 in " * 2_000 + "x", "f (" * 3_000 + "x" + ")" * 3_000],
    ids=["pipeline", "lets", "calls"],
)
def test_deep_terms_print_in_linear_space(text):
    term = parse_term(text)
    printed = show_program(term)
    assert alpha_equal(parse_term(printed), term)
    assert len(printed) < 15 * len(text)
    assert len(show_term(term, 30)) == 30


def test_a_limit_never_visits_the_rest():
    assert show_term(t.List((t.Var("abcdef"), t.Var("ghi"), object())), 10) == "[abcdef, …"
