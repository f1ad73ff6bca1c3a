"""The Python side against the Lean model."""

from collections import Counter

import pytest

from calculus.program import load
from proofs.search import search
from tests.lean import comparison, model

pytestmark = pytest.mark.lean


@pytest.mark.parametrize("name", comparison.LAWS)
def test_python_agrees_with_the_model(name):
    evidence = comparison.LAWS[name].test(comparison.EXAMPLES)
    assert evidence.counterexample is None, evidence.counterexample
    assert evidence.examples == comparison.EXAMPLES > 10 * evidence.skipped


def test_few_examples_repeat_a_program():
    sources = set()
    search(lambda data: sources.add(data.draw(comparison.PROGRAMS).source), 100)
    assert len(sources) >= 90


def test_the_programs_reach_every_kind_of_ending():
    counts = Counter()

    def count(data):
        _, _, report = comparison.draw(data)
        counts.update({ending.status for ending, _ in report.endings})
        counts["a cost"] += any(cost for _, cost in report.endings)
        counts["several endings"] += len(report.endings) > 1
        counts["a race on a cell"] += not report.store_independent
        counts["a race on a channel"] += not report.point_to_point

    search(count, 150)
    assert len(counts) == 7
    assert min(counts.values()) >= 5, counts


@pytest.mark.parametrize(
    ("main", "results"),
    [
        ("snd (write x 1 | read x)", {"0", "1"}),
        ("nu c. snd ((c!(1) | c!(2)) | c?(a). c?(b). a * 10 + b)", {"12", "21"}),
        ('nu c. (c?(n). n | raise {kind: "k", message: ""})', {"k"}),
        ("Y_3 (\\again n. again (n + 2)) 1", {"7"}),
    ],
)
def test_the_model_gives_what_the_manual_says(main, results):
    report = model.run(load(f"shared x = 0  let main = {main}").term(), model.Oracle([]))
    assert {ending.result for ending, _ in report.endings} == results
