"""The comparison can fail: each of these bugs, planted in a copy of the Python code, makes it differ from the model."""

import runpy

import pytest

from tests.lean.comparison import EXAMPLES
from tests.lean.model import ROOT

SCRIPT = runpy.run_path(str(ROOT / "scripts/plant_bugs.py"))
PLANTS = {plant.bug: plant for plant in SCRIPT["PLANTS"]}
CAUGHT_BY = {
    "a wrong frame: `f >> g` runs `g` first": "machine",
    "`Y_n` stops a turn early": "machine",
    "the recursive evaluator runs operands right to left": "machine",
    "a buffer is last in, first out": "machine",
    "a buffer takes one message too many": "machine",
    "closing a channel drops its buffer": "machine",
    "the rightmost failure is raised": "machine",
    "a failure ends its sibling branches at once": "machine",
    "the last failure that is held is released first": "machine",
    "a join gives its results in the wrong order": "machine",
    "a failed call costs nothing": "machine",
    "overlap keeps what was done after a call that failed": "machine",
    "reduction releases the last failure that is held": "specification",
    "a missed read: the checker compares only writes": "certificate",
    "two senders keep the certificate": "certificate",
    "a missed read: the machine checks writes only against writes": "conflicts",
    "substitution captures a variable": "reducts",
}


def test_each_bug_is_still_among_the_plants():
    assert CAUGHT_BY.keys() <= PLANTS.keys()


@pytest.mark.lean
@pytest.mark.parametrize(("bug", "law"), CAUGHT_BY.items())
def test_the_comparison_catches_a_planted_bug(bug, law):
    """It does so within as many examples as the real code is given, and not by a crash."""
    evidence = SCRIPT["run_in_copy"](PLANTS[bug], "tests.lean.comparison", law, str(EXAMPLES))
    assert evidence["counterexample"]
    assert "Traceback" not in evidence["counterexample"]


@pytest.mark.lean
def test_with_no_bug_the_copy_agrees():
    evidence = SCRIPT["run_in_copy"](None, "tests.lean.comparison", "machine", "20")
    assert (evidence["examples"], evidence["counterexample"]) == (20, None)
