"""Makes figures/editor.png from the screen of a real Neovim: python scripts/editor_picture.py

It needs the extras `dev` and `lsp`, what .ci/neovim installs, and `chromium` and `lampi` on the path.
"""

import os
import re
import shutil
from html import escape
from pathlib import Path
from tempfile import TemporaryDirectory

import pexpect
import pyte
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parents[1]
ROWS, SHOWN, COLUMNS = 34, 21, 90
PROGRAM = """\
agent writer { system: "Draft the essay.", max_tokens: 2000 }
agent judge -> "accept" | "revise" { system: "Is it ready?", max_tokens: 100 }
shared drafts = 0

# One more draft, which is counted.
let redraft text = update drafts (\\n. n + 1); writer f"Improve this: {text}"

let main topic = at_most 3 (\\again text.
  case judge text of
    "accept" -> text,
    "revise" -> again (redraft text)
  end
) (redraft topic)
"""
LOOKS = f"""
vim.opt.runtimepath:append([[{ROOT}/editors/vim]])
vim.cmd("set termguicolors number laststatus=0 noruler noshowcmd background=light winborder=rounded shortmess+=F")
vim.cmd("colorscheme retrobox | highlight! link LspCodeLens Identifier")
"""
QUERIES = re.compile(r"\x1b[P_\]].*?(\x1b\\|\x07)|\x1b\[[>?=][\d;]*(\$p|[mu])")
"""What Neovim asks of a terminal, which pyte would take for text."""


def wait_for(words, editor, screen):
    stream = pyte.Stream(screen)
    while not any(words in line for line in screen.display):
        stream.feed(QUERIES.sub("", editor.read_nonblocking(65536)))


def cell(char):
    ink, paper = (f"#{colour}" if colour != "default" else "inherit" for colour in (char.fg, char.bg))
    return f'<span style="color:{ink};background:{paper}">{escape(char.data)}</span>'


with TemporaryDirectory() as folder, sync_playwright() as playwright:
    setup = re.search(r"```lua\n(.*?)```", (ROOT / "docs/editing.md").read_text(encoding="utf-8"), re.DOTALL)[1]
    Path(folder, "init.lua").write_text(setup + LOOKS)
    Path(folder, "essay.lampi").write_text(PROGRAM)
    own = {f"XDG_{kind}_HOME": folder for kind in ("CONFIG", "DATA", "STATE")}
    screen = pyte.Screen(COLUMNS, ROWS)
    with pexpect.spawn(
        str(ROOT / ".cache/neovim/bin/nvim"),
        ["-n", "-u", "init.lua", "essay.lampi"],
        cwd=folder,
        env={**os.environ, **own, "TERM": "xterm-256color"},
        dimensions=(ROWS, COLUMNS),
        encoding="utf-8",
        timeout=45,
    ) as editor:
        wait_for("no deadlock", editor, screen)
        editor.send("13GfrK")
        wait_for("╯", editor, screen)
    rows = ("".join(cell(screen.buffer[row][column]) for column in range(COLUMNS)) for row in range(SHOWN))
    browser = playwright.chromium.launch(
        executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
    )
    tab = browser.new_page(viewport={"width": 1200, "height": 640}, offline=True)
    style = "pre {display:inline-block; font:17px/20px monospace} span {display:inline-block; width:10px}"
    tab.set_content(f"<style>{style}</style><pre>{'<br>'.join(rows)}</pre>")
    tab.locator("pre").screenshot(path=ROOT / "figures/editor.png")
