"""The language server in a real editor, set up with the manual's own lines."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.editor

ROOT = Path(__file__).parents[2]
NEOVIM = Path(os.environ.get("LAMPI_TEST_NEOVIM", ROOT / ".cache/neovim")) / "bin/nvim"
MAIN = """\
import "judge.lampi"
let  wide=("😀\u2028", missing)   # kept
let main topic =
(judge topic).
"""


def test_a_sitting(tmp_path):
    folder = tmp_path / "a folder é, C# at 100%25"
    folder.mkdir()
    manual = (ROOT / "docs/editing.md").read_text(encoding="utf-8")
    (folder / "init.lua").write_text(re.search(r"```lua\n(.*?)```", manual, re.DOTALL)[1])
    (folder / "main.lampi").write_text(MAIN, encoding="utf-8", newline="\r\n")
    (folder / "judge.lampi").write_text("# Is it fair?\nagent judge -> {fair: Bool} { max_tokens: 100, retries: 0 }\n")
    own = {f"XDG_{kind}_HOME": str(tmp_path) for kind in ("CONFIG", "DATA", "STATE")}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    session = f"lua vim.schedule(function() dofile([[{Path(__file__).with_name('session.lua')}]]) end)"
    subprocess.run(
        [NEOVIM, "--headless", "-n", "-u", "init.lua", "-c", session],
        cwd=folder,
        env={**os.environ, **own, "PATH": path},
        stdin=subprocess.DEVNULL,
        timeout=300,
        check=True,
    )
    seen = json.loads((folder / "seen.json").read_text(encoding="utf-8"))

    assert seen.get("problem") is None
    column = len(MAIN.split("\n")[1].partition("missing")[0].encode())
    assert sorted(one[:3] for one in seen["at_first"]) == [[2, column, "scope"], [4, 13, "syntax"]]
    assert [one[2] for one in seen["after_import"]] == ["syntax"]
    assert all(words in seen["hover"] for words in ("judge : a -> {fair: Bool}", "effects: `llm`", "Is it fair?"))
    assert seen["definition"] == [2, "judge"]
    assert seen["fields"] == ["fair"]
    assert seen["lens"]["range"]["start"]["line"] == 2
    title = seen["lens"]["command"]["title"]
    assert re.fullmatch(r"at most 1 call, 100 output tokens, \$0\.\d+ · confluent · no deadlock", title)
    assert seen["formatted"][1:] == [
        'let wide = ("😀\u2028", missing)  # kept',
        "let main topic =",
        "  (judge topic).fair",
    ]
    [(line, _, kind, message)] = seen["race"]
    assert (line, kind, message.partition("\n")[0]) == (6, "conflict", "these branches race on `n`")
