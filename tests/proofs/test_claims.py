import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, given, settings

from calculus.diagnostics import LampiError
from lampi.cli import main
from lampi.testing import assert_claims, assert_confluent, assert_equivalent, programs

ROOT = Path(__file__).parents[2]
AGENTS = 'agent draft { system: "Write." }\nagent edit { system: "Tighten." }\n'


def complaint(assertion, *programs, **options):
    with pytest.raises(AssertionError) as caught:
        assertion(*programs, **options)
    return str(caught.value)


def test_a_confluent_program_passes():
    assert_confluent(AGENTS + "let main x = nu c. (c!(draft x) | c?(t). edit t | edit x)", examples=20)


def test_an_order_that_shows_is_found():
    assert complaint(assert_confluent, "nu c. (c!(1) | c!(2) | c?(a). c?(b). a)") == (
        "main fails:\none schedule gives [null, null, 1]\nanother gives [null, null, 2]"
    )


def test_a_store_that_differs_is_found():
    text = complaint(assert_confluent, "shared x = 0\nlet main = racy (write x 1 | write x 2)")
    assert '{"x": 1}' in text and '{"x": 2}' in text


def test_a_conflict_is_a_counterexample():
    assert "conflict" in complaint(assert_confluent, "shared x = 0\nlet main = (write x 1 | read x)")


def test_a_deadlock_behind_a_word_is_found_and_shrunk():
    source = AGENTS + 'let main x = nu c. (if contains "SKIP" (draft x) then () else c!(1) | c?(n). n)'
    assert complaint(assert_confluent, source).startswith(
        'main fails:\ninput = ""\ndraft "" answers "SKIP"\ndeadlock: '
    )


def test_a_failed_assertion_is_a_fault_and_a_chosen_failure_is_not():
    assert_confluent('let main x = if x == "" then fail "empty" else x', examples=20)
    text = complaint(assert_confluent, 'agent n -> Int {}\nlet main = assert (n "a" < 3)')
    assert 'n "a" answers 3\nassert: ' in text


def test_an_agents_tool_calls_are_drawn_and_no_tool_runs():
    source = """
        shared calls = 0
        tool launch : () -> () { python: "no_such_module:launch" }
        tool count : Text -> () { run: \\_. launch (); update calls (\\n. n + 1) }
        agent helper { tools: [count] }
        let main = helper "go"; assert (read calls < 2)
    """
    assert complaint(assert_confluent, source).count("calls count") == 2


def test_a_timeout_ends_a_wait():
    assert_confluent("nu c. try timeout 5 (\\_. c?(x). x) catch _ -> 0", examples=5)


def test_a_run_that_does_not_end_is_not_a_pass():
    assert "met a limit" in complaint(assert_confluent, "let rec f x = f x in f 1 + 1", max_steps=100, examples=5)


def test_equal_requests_get_equal_answers():
    assert_equivalent(AGENTS + "let main = draft >> edit", AGENTS + "let main x = edit (draft x)", examples=20)
    assert_equivalent(AGENTS + "let main = Pair(draft, draft)", AGENTS + "let main x = let t = draft x in (t, t)")


@pytest.mark.parametrize(
    "other", [AGENTS + "let main = edit >> draft", AGENTS.replace("Write", "Sing") + "let main = draft >> edit"]
)
def test_another_order_or_prompt_is_another_program(other):
    assert "the second gives" in complaint(assert_equivalent, AGENTS + "let main = draft >> edit", other)


def test_programs_with_different_inputs_are_refused():
    with pytest.raises(LampiError, match="one program takes Text, and the other no input"):
        assert_equivalent('let main x = x ++ ""', '"a"')


def test_claims_take_arguments_of_any_type():
    assert_claims(
        """
        let hash = 1
        claim fusion (f : a -> b ! {}) (g : b -> c ! {}) xs = map (f >> g) xs == map g (map f xs)
        claim fields r (a, b) = {r with n: a + b}.n == b + a
        claim cells c n = write c (n + 1); read c > n
        claim channels c = snd (c!(1) | c?(n). n) == 1
        """,
        examples=25,
    )
    assert "hash x" in complaint(assert_claims, "claim constant (f : Int -> Int ! {}) = f 1 == f 2")


def test_a_claim_must_hold_on_every_schedule():
    source = "shared n = 0\nlet bump _ = write n (read n + 1)\nclaim counts = racy (bump () | bump ()); read n == 2"
    assert "the claim at <source>:3:1 is false" in complaint(assert_claims, source)


@settings(
    max_examples=5, derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.nested_given]
)
@given(programs(sharing=["independent"]))
def test_the_assertions_work_inside_a_users_own_property(sample):
    assert_equivalent(sample.program, sample.source, examples=3)


def lampi_test(tmp_path, source, *options):
    (tmp_path / "é.lampi").write_text(source, encoding="utf-8")
    return CliRunner().invoke(main, ["test", str(tmp_path / "é.lampi"), *options])


def test_the_command_reports_each_property(tmp_path):
    source = "let main x = x\nclaim twice xs = reverse (reverse xs) == xs\nclaim small n = n < 3"
    done = lampi_test(tmp_path, source, "--examples", "30")
    assert done.exit_code == 1
    assert done.output.splitlines()[:4] == [
        "ok         main (30 examples)",
        "ok         twice (30 examples)",
        "failed     small",
        "    n = 3",
    ]
    report = json.loads(lampi_test(tmp_path, source, "--json").output)
    assert [report["status"], *[test["status"] for test in report["tests"]]] == ["failed", "ok", "ok", "failed"]


@pytest.mark.parametrize(
    ("source", "status", "code"),
    [
        ("claim fine = true", "ok", 0),
        ("let a = 1", "rejected", 2),
        ("claim number = 1", "rejected", 2),
        ('1 + "a"', "rejected", 2),
        ("let rec f x = f x in f 1 + 1", "incomplete", 3),
    ],
)
def test_the_commands_exit_status(tmp_path, source, status, code):
    done = lampi_test(tmp_path, source, "--json", "--max-steps", "200", "--examples", "5")
    assert (json.loads(done.output)["status"], done.exit_code) == (status, code)


def test_a_file_is_tested_from_its_path_and_nothing_is_left_behind(tmp_path):
    (tmp_path / "a.lampi").write_text("let main x = length x")
    assert_confluent(tmp_path / "a.lampi", examples=3)
    subprocess.run([sys.executable, "-m", "lampi", "test", "a.lampi"], cwd=tmp_path, check=True, capture_output=True)
    assert [path.name for path in tmp_path.iterdir()] == ["a.lampi"]


def test_a_run_with_thousands_of_calls_is_still_tested():
    assert_confluent("agent writer {}\nlet main = length (pmap writer (range 0 3000))", examples=2)


def test_a_team_is_tested():
    teams = sorted((ROOT / "examples").rglob("*.y*ml"), key=lambda path: path.stat().st_size)
    assert_confluent(teams[0], examples=3)
