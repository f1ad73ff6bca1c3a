"""The manual's transcripts are what the prompt prints. `python -m tests.repl.test_manual` rewrites their output."""

import io
import re
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from lampi.repl import shell, stepper
from runtime.options import Options

DOCS = Path(__file__).parents[2] / "docs"
PAGES = ["tutorial.md", "repl.md"]
BLOCK = re.compile(r"^```(lampi|repl)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
INPUT = re.compile(r"^(?:λ|step)> (.*(?:\n\.\. .*)*)", re.MULTILINE)


def replayed(page):
    """A page is one session. A program that starts with a comment naming a file is saved as that file."""
    session = shell.Shell(Options(simulate=True))

    def replay(block):
        if block[1] == "lampi":
            if name := re.match(r"# (\w+\.lampi)", block[2]):
                Path(name[1]).write_text(block[2], encoding="utf-8")
            return block[0]
        with redirect_stdout(io.StringIO()) as output, redirect_stderr(output):
            for typed in INPUT.findall(block[2]):
                print(session.prompt + typed)
                session.handle(typed.replace("\n.. ", "\n"))
        return f"```repl\n{output.getvalue()}```"

    return BLOCK.sub(replay, page)


@pytest.mark.parametrize("name", PAGES)
def test_transcripts(name):
    page = (DOCS / name).read_text(encoding="utf-8")
    assert "```repl" in page and replayed(page) == page


def test_every_command_is_listed():
    manual = (DOCS / "repl.md").read_text(encoding="utf-8")
    for table in shell.command, stepper.command:
        assert [found.names[0] for found in table.all if f"| `{table.prefix}{found.names[0]}" not in manual] == []


if __name__ == "__main__":
    for path in [DOCS.resolve() / name for name in PAGES]:
        with TemporaryDirectory() as folder, chdir(folder):
            path.write_text(replayed(path.read_text(encoding="utf-8")), encoding="utf-8")
