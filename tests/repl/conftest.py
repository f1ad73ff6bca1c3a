import shutil
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from lampi.cli import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    sys.modules.pop("errands", None)


@pytest.fixture
def cli():
    def invoke(*arguments, input=""):
        return CliRunner().invoke(main, [str(argument) for argument in arguments], input, catch_exceptions=False)

    return invoke


@pytest.fixture
def repl(cli):
    """Pipes some inputs to `lampi repl`, and gives what each of them printed."""

    def converse(*inputs, options=()):
        output = cli("repl", "--echo", *options, input="\n".join(inputs) + "\n").output
        replies = []
        for line in output.splitlines():
            if line.startswith(("λ> ", "step> ", "λ live> ", "step live> ")):
                replies.append([])
            elif replies and not line.startswith(".. "):
                replies[-1].append(line)
        assert len(replies) == len(inputs), output
        return ["\n".join(reply) for reply in replies]

    return converse


@pytest.fixture
def errands(folder):
    """A module of tools. Gives the lines that they have written."""
    (folder / "errands.py").write_text(
        "import os, time\n"
        "def post(text):\n"
        "    with open('posted', 'a') as file: print(text, file=file)\n"
        "    return text.upper()\n"
        "def linger(text):\n"
        "    post(text); print('lingering', flush=True)\n"
        "    while not os.path.exists('release'): time.sleep(0.01)\n"
        "    return post('finished')\n"
    )
    return lambda: (folder / "posted").read_text().split() if (folder / "posted").exists() else []


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        assert shutil.which("chromium"), "these tests need `chromium` on the path"
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )


@pytest.fixture
def visit(browser):
    """Opens a file. The test fails if the page asks for anything else, or has an error."""
    tab, trouble = browser.new_page(viewport={"width": 1300, "height": 1000}, offline=True), []
    tab.on("pageerror", lambda error: trouble.append(error))
    tab.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    tab.on("request", lambda request: request.url.partition("#")[0].endswith(".html") or trouble.append(request.url))
    yield lambda name: tab.goto(Path(name).resolve().as_uri()) and tab
    tab.close()
    assert trouble == []
