"""What `lake build` cannot see: that the manual lists what is proved, and that no proof takes a short cut."""

import os
import re
import subprocess

import pytest

from tests.lean.model import LEAN, PROJECT, ROOT

SOURCES = {path.relative_to(PROJECT).as_posix(): path.read_text("utf-8") for path in PROJECT.glob("Lampi/**/*.lean")}
THEOREMS = re.findall(r"^theorem (\w+)", SOURCES["Lampi/Theorems.lean"], re.MULTILINE)


def test_the_manual_lists_as_proved_just_the_theorems_that_there_are():
    manual = (ROOT / "docs/semantics.md").read_text("utf-8")
    proved = re.findall(r"^\| [^|]+ \| proved[^|]* \| ([^|]+) \|", manual, re.MULTILINE)
    assert sorted(re.findall(r"`(\w+)`", " ".join(proved))) == sorted(THEOREMS)


def test_each_theorem_has_an_example():
    examples = re.findall(r"^theorem (\w+)_example\b", SOURCES["Lampi/Examples.lean"], re.MULTILINE)
    assert set(THEOREMS) - set(examples) == {"disjoint_writes_are_not_enough"}  # which is one itself


@pytest.mark.parametrize("name", sorted(SOURCES))
def test_the_model_needs_no_library_and_runs_as_it_is_written(name):
    """The audit finds axioms. It would miss an attribute that has the compiler run other code than was proved."""
    assert not re.findall(r"^import (?!Lampi\.)\S+", SOURCES[name], re.MULTILINE)
    assert not re.findall(r"\b(?:implemented_by|extern|csimp|unsafe|partial|set_option)\b", SOURCES[name])


@pytest.mark.lean
@pytest.mark.parametrize(
    ("extra", "said"),
    [
        ("theorem fine : 1 + 1 = 2 := rfl", "rest on no axiom but"),
        ("theorem unfinished : False := sorry", "unfinished rests on sorryAx"),
        ("axiom wish : False", "wish rests on wish"),
        ("theorem compiled : 1 + 1 = 2 := by native_decide", "rests on compiled._native"),
    ],
)
def test_the_audit_refuses_each_short_cut(extra, said, tmp_path):
    audit = (PROJECT / "Audit.lean").read_text("utf-8")
    (tmp_path / "Audit.lean").write_text(audit.replace("open Lean in", f"{extra}\nopen Lean in"), "utf-8")
    environment = {**os.environ, "PATH": f"{LEAN / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    command = [LEAN / "bin/lake", "env", "lean", tmp_path / "Audit.lean"]
    done = subprocess.run(command, cwd=PROJECT, env=environment, capture_output=True, encoding="utf-8")
    assert said in done.stdout
    assert (done.returncode == 0) == ("fine" in extra)
