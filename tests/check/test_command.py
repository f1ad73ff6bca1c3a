import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from lampi.cli import main

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/checking.md").read_text(encoding="utf-8")


@pytest.fixture
def lampi_check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(source, *options, name="p.lampi"):
        Path(name).write_text(source, encoding="utf-8")
        return CliRunner().invoke(main, ["check", name, *options], catch_exceptions=False)

    return call


@pytest.mark.parametrize("name", re.findall(r"^\$ lampi check (\S+)$", PAGE, re.MULTILINE))
def test_the_transcripts_of_the_manual(lampi_check, name):
    source = re.search(rf"^# {name}\n.*?(?=```)", PAGE, re.MULTILINE | re.DOTALL)[0]
    shown = re.search(rf"\$ lampi check {name}\n(.*?)```", PAGE, re.DOTALL)[1]
    assert lampi_check(source, name=name).output == shown


def test_json(lampi_check):
    done = lampi_check("agent a {}\nlet rec f s = f (a s)\nlet main s = timeout 1 (\\_. f s)", "--json")
    report = json.loads(done.stdout)
    assert (done.exit_code, report["status"], report["effects"], report["confluent"]) == (0, "ok", ["llm"], False)
    assert (report["cost"]["calls"], report["cost"]["usd"], report["error"]) == (None, None, None)
    assert (report["reasons"][0]["line"], report["cost"]["unbounded"][0]["line"]) == (3, 2)


def test_a_refusal_has_the_same_keys(lampi_check):
    done = lampi_check('1 + ""', "--json")
    report = json.loads(done.stdout)
    assert (done.exit_code, report["status"], report["error"]["kind"]) == (2, "rejected", "type")
    assert report.keys() >= {"type", "effects", "confluent", "cost"}


def test_options_reach_the_dollars(lampi_check):
    def usd(*options):
        return json.loads(lampi_check("agent a {} let main = a", "--json", *options).stdout)["cost"]["usd"]

    assert 0 < usd() < usd("--assume-tokens", "100000")
    assert usd("--model", "unheard-of") is None
    assert usd("--model", "unheard-of", "--price", "0", "1000") == 16
    assert usd("--model", "unheard-of", "--base-url", "http://127.0.0.1:1") == 0
    assert lampi_check("agent a {} let main = a", "--price", "cheap", "1").exit_code == 2


def test_names_cannot_act_on_the_terminal(lampi_check):
    output = lampi_check('(Lam("\\u{1b}[2J", "") 1, Lam("b", "") 1)').output
    assert "\\x1b[2J" in output and "\x1b" not in output


def test_checking_imports_no_tool_and_admitting_no_more_than_types():
    script = """
import sys
from calculus.check import admit, check
from calculus.program import load
program = load('tool t : Text -> Text {python: "this:s"} let main s = (t s | s)')
admit(program)
assert "calculus.check.flow" not in sys.modules
assert check(program).effects == ("tool t",) and "this" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)
