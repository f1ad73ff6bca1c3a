"""The manual's examples run, and its links lead somewhere."""

import ast
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import lampi
from calculus.builtins import AGENT_SETTINGS, BUILTINS, TOOL_SETTINGS
from calculus.library import prelude
from calculus.syntax.parser import parse
from lampi.cli import main
from tests.servers.provider import FakeProvider

ROOT = Path(__file__).parents[1]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text(encoding="utf-8")
    for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
}
FENCE = re.compile(r"^```(\w+) ?(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(language):
    return [
        pytest.param(page, found[2], found[3], id=f"{page}:{text.count(chr(10), 0, found.start()) + 1}")
        for page, text in sorted(PAGES.items())
        for found in FENCE.finditer(text)
        if found[1] == language
    ]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)  # as in an activated virtualenv
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("page", "mark", "code"), blocks("lampi"))
def test_programs_pass_the_check(page, mark, code):
    if mark == "fragment":
        assert parse(code)
    elif mark == "rejected":
        with pytest.raises(lampi.LampiError, match=r"^(type|effect|conflict):"):
            lampi.check(code)
    else:
        assert lampi.check(code).type


@pytest.mark.parametrize(("page", "mark", "code"), blocks("yaml"))
def test_teams_run(page, mark, code):
    Path("team.yml").write_text(code, encoding="utf-8")
    assert lampi.run(Path("team.yml"), "a task", simulate=True).ok


@pytest.mark.parametrize(("page", "mark", "code"), blocks("python"))
def test_python_runs(page, mark, code, monkeypatch):
    script = Path("example.py").resolve()  # Hypothesis and pydantic read the source of what they are given
    script.write_text(code, encoding="utf-8")
    compiled = compile(code, script, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT * (mark == "fragment"))
    with FakeProvider() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        if mark != "fragment":
            exec(compiled, {"__name__": "__main__"})
        assert bool(server.requests) == (mark == "live")


@pytest.mark.parametrize(
    ("page", "mark", "code"),
    [one for one in blocks("console") if one.values[2].startswith("$ lampi ") and "lampi repl" not in one.values[2]],
)
def test_commands_print_what_is_shown(page, mark, code):
    """A program whose first line names a file is saved as that file, and `…` stands for any text."""
    for found in FENCE.finditer(PAGES[page]):
        if named := re.match(r"# (\S+\.(?:lampi|yml))\n", found[3]):
            Path(named[1]).write_text(found[3], encoding="utf-8")
    for command, shown in re.findall(r"^\$ lampi (.*)\n((?:(?!\$ ).*\n)*)", code, re.MULTILINE):
        printed = CliRunner().invoke(main, shlex.split(command), catch_exceptions=False).output
        assert re.fullmatch(".*".join(map(re.escape, shown.strip().split("…"))), printed.strip(), re.DOTALL), printed


def test_the_readmes_first_command_runs():
    command = re.search(r"\.venv/bin/lampi (run .*)", PAGES["README.md"])[1]
    done = CliRunner().invoke(main, shlex.split(command))
    assert done.exit_code == 0
    assert "tidal power" in done.stdout


def test_the_readmes_loop_fails_when_its_rounds_run_out():
    loop = FENCE.search(PAGES["README.md"])[3]
    late, never = (
        lampi.run(loop, "a plan", simulate=True, answers={"judge": ["revise", "revise", last]})
        for last in ("accept", "revise")
    )
    assert (late.status, never.error.kind) == ("ok", "bound")


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_to_a_file_and_a_heading(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", FENCE.sub("", PAGES[page])):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_language_page_has_every_builtin_and_setting():
    page = PAGES["docs/language.md"]
    assert [name for name, (type, _) in BUILTINS.items() if f"| `{name}` | `{type}` |" not in page] == []
    assert [name for name in (*prelude(), *AGENT_SETTINGS, *TOOL_SETTINGS) if not re.search(f"`{name}[`:]", page)] == []
