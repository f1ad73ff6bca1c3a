"""People and simulated tools, on a real server."""

import json

import pytest

from lampi import LampiError
from tests.temporal.conftest import DECLARED

pytestmark = pytest.mark.temporal

SEATS = "tool seats : Text -> Int 1..4 { human: true }\n"


def test_questions_are_answered_one_at_a_time(cluster):
    stopped = cluster.run(SEATS + 'let main = pmap seats ["out", "back"]', simulate=True)
    out, back = stopped.pending
    assert (back.argument, back.reason, back.type) == ("back", "question", "Int 1..4")
    with pytest.raises(LampiError, match="cannot be the result of `seats`"):
        cluster.resume(stopped.run, answer=9, only=back.id)
    assert cluster.resume(stopped.run, answer=2, only=back.id).pending == [out]
    assert cluster.resume(stopped.run, answer=1).value == [1, 2]


def test_a_function_answers_and_its_wrong_answers_are_refused(cluster):
    asked = []
    stopped = cluster.run(SEATS + 'let main = seats "?"', ask=lambda question: asked.append(question.problem) or 9)
    assert [bool(problem) for problem in asked] == [False, True, True]
    assert cluster.resume(stopped.run, ask=lambda question: 3).value == 3


@pytest.mark.parametrize("real_tools", [False, True])
def test_a_call_is_approved_alone_and_a_simulation_changes_nothing(cluster, tmp_path, real_tools):
    notes = tmp_path / "notes"
    notes.touch()
    source = DECLARED + f'let main = pmap (\\text. note ({json.dumps(str(notes))}, text)) ["a", "b"]'
    stopped = cluster.run(source, simulate=True, real_tools=real_tools)
    first, second = sorted(stopped.pending, key=lambda question: question.argument)
    assert cluster.resume(stopped.run, approve=True, only=second.id).pending == [first]
    assert notes.read_text() == "b\n" * real_tools
