"""The calculus as `lampi.testing` gives it."""

from itertools import islice

import pytest
from hypothesis import given, settings

import lampi
from lampi.testing import alpha_equal, free_variables, lambda_terms, redexes, step, steps, substitute, terms

QUICK = settings(max_examples=50, deadline=None, derandomize=True, database=None)
OMEGA = r"(\x. x x) (\x. x x)"


def test_each_strategy_takes_its_own_step():
    term = r"(\x. z) ((\y. y) w)"
    assert (step(term), step(term, "value"), step("z")) == ("z", r"(\x. z) w", None)


def test_a_step_has_its_rule_its_redex_and_the_whole_result():
    assert redexes(r"let i = \x. x in f ((\y. y) 1)") == [
        ("let", r"let i x = x in f ((\y. y) 1)", r"f ((\y. y) 1)", r"f ((\y. y) 1)"),
        ("β", r"(\y. y) 1", "1", "let i x = x in f 1"),
    ]


def test_steps_are_taken_only_when_they_are_asked_for():
    assert [alpha_equal(found.result, OMEGA) for found in islice(steps(OMEGA), 3)] == [True] * 3


def test_substitution_is_simultaneous_and_captures_nothing():
    assert substitute("x y", {"x": "y", "y": "x"}) == "y x"
    assert substitute(r"\y. x y", {"x": "y + 1"}) == r"\y'. (y + 1) y'"
    assert free_variables(r"\y. x y") == {"x"}


def test_alpha_equality_ignores_only_bound_names():
    assert alpha_equal(r"\x. x z", lampi.normalize(r"(\a b. b a) z"))
    assert not alpha_equal(r"\x. x z", r"\z. z z")


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="no strategy 'lazy'; the strategies are normal"):
        steps("x", "lazy")
    with pytest.raises(TypeError, match="not a `int`"):
        substitute("x", {"x": 1})
    with pytest.raises(lampi.LampiError, match="syntax"):
        step("(x")


@QUICK
@given(terms() | lambda_terms())
def test_a_drawn_term_is_its_source(term):
    assert repr(term) == f"{term}"
    assert alpha_equal(term, f"({term})")


@QUICK
@given(lambda_terms(6))
def test_a_drawn_term_can_be_normalised(term):
    taken = list(islice(steps(term), 30))
    if len(taken) < 30:
        assert alpha_equal(lampi.normalize(term), taken[-1].result)


def test_a_counterexample_is_shown_as_source():
    @QUICK
    @given(lambda_terms())
    def nothing_reduces(term):
        assert step(term) is None

    with pytest.raises(AssertionError) as refuted:
        nothing_reduces()
    assert r"term=(\x. x) x," in "\n".join(refuted.value.__notes__)
