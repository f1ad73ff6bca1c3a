"""How `busy.tar.xz` and `busy.json` were made: runs in which the count of steps matters. As for `record.py`:

PYTHONPATH=. python record_busy.py FOLDER
"""

import asyncio
import json
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import lampi

WORKPLACE = Path(tempfile.gettempdir(), "desk")
START = """agent a { system: "A.", max_tokens: 10, price: {input: 0, output: 1000} }
let rec count a b c n = if n == 0 then 0 else count b c a (n - 1)
"""
CELL = "shared n = 0\nlet rec spin a b c = update n (\\k. k + 1); spin b c a\n"
LOG = "shared log = []\nlet note x = update log (\\all. all ++ [x])\n"
TIMED_OUT = "(try timeout 0.05 (\\_. spin 1 2 3) catch _ -> ())"
PROGRAMS = {
    "a timer cuts off a pure computation": (
        'let main = a (try timeout 0.05 (\\_. count 1 2 3 100000000; "made it") catch e -> e.kind)',
        {},
    ),
    "a timer cuts off a loop of calls": (
        "let rec go n = count 1 2 3 30000; a n; go (n + 1)\n"
        "let main = a (try timeout 0.15 (\\_. go 0) catch e -> e.kind)",
        {},
    ),
    "a timer cuts off a count that is asked about": (CELL + f'let main = {TIMED_OUT}; a f"{{read n}}"', {}),
    "a timer cuts off a count that is the value": (CELL + f"let main = {TIMED_OUT}; read n", {}),
    "a race that is asked about": (
        LOG + 'let main = racy (note (a "x") | count 1 2 3 30000; note "c1"; count 1 2 3 120000; note "c2");'
        ' (read log, a (join " " (read log)))',
        {},
    ),
    "a race that is the value": (
        LOG + 'let main = racy (note (a "x") | count 1 2 3 30000; note "c1"; count 1 2 3 120000; note "c2"); read log',
        {},
    ),
    "stopped by its budget, near its steps": (
        'shared n = 0\nlet main = count 1 2 3 40000; let x = a "x" in count 1 2 3 (length x * 10000); write n 1; a x',
        {"budget": "0.015", "max_steps": 170_000, "overlap": False},
    ),
    "stopped by its steps, after a call": (
        'let main = count 1 2 3 40000; let x = a "x" in count 1 2 3 (length x * 10000); a x',
        {"max_steps": 90_000, "overlap": False},
    ),
}


async def model(call):
    await asyncio.sleep(0.01)
    return lampi.Reply(f"a({call.text})", usage=lampi.Usage(0, 10))


def main(target):
    WORKPLACE.mkdir()
    os.environ["LAMPI_HOME"] = str(WORKPLACE / "home")
    os.chdir(WORKPLACE)
    runs = {}
    for name, (source, options) in PROGRAMS.items():
        result = lampi.run(START + source, model=model, **options)
        runs[name] = {key: result.to_json()[key] for key in ("run", "status", "value", "store")}
        runs[name]["calls"] = result.cost.calls
    Path(target, "busy.json").write_text(json.dumps(runs, indent=1) + "\n")
    with tarfile.open(Path(target, "busy.tar.xz"), "w:xz") as archive:
        archive.add("home")
    shutil.rmtree(WORKPLACE)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
