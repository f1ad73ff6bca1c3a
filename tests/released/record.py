"""How `runs.tar.xz` and `runs.json` were made. It is run once, from a checkout of the release whose runs are kept:

    PYTHONPATH=. python record.py FOLDER

Each run is made twice against the test server: once as it is kept, and once with nothing in its way. The second gives
the value that a resume must reach, and the requests that it may still make.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import threading
import time
from pathlib import Path

import lampi
from tests.servers.provider import FakeProvider, Refuse, Say, echo

WORKPLACE = Path("/srv/desk")
TOPIC = "tidal power"
SHOP = """
tool lookup : {order: Text} -> Text { python: "lookup", readonly: true }
tool refund : {order: Text} -> Text { python: "refund", approval: true }
tool mail : Text -> Text { python: "mail" }
agent clerk { system: "clerk", tools: [lookup, refund] }
agent writer { system: "Write." }
"""
CHAT = """import "std/chat"
agent a { system: "Speak.", max_tokens: 10, price: {input: 0, output: 1000} }
let main task = group_chat {chatting with turns: 24, next: %s} [member "ann" a, member "bo" a, member "cy" a] task
"""
BUSY = """agent a { system: "Write." }
let rec count n = if n == 0 then 0 else count (n - 1)
let main x = (a (a (a x)) | count 400000; a "counted")
"""
RACE = """agent a { system: "Write." }
shared notes = []
let note x = let said = a x in update notes (\\all. all ++ [said])
let main x = racy (pmap note ["slow", x, "quick"]); read notes
"""
PROGRAMS = {
    "chat stopped by its budget": (CHAT % "round_robin", {"budget": "0.08"}),
    "chat at random stopped by its budget": (CHAT % "at_random 7", {"budget": "0.08"}),
    "moderated chat stopped by its budget": (CHAT % "moderated a", {"budget": "0.16"}),
    "tool loop waiting for approval": (SHOP + "let main x = mail (writer (clerk x))", {}),
    "call waiting for approval": (SHOP + "let main x = mail x; writer (refund {order: writer x})", {}),
    "failed in an outage": (SHOP + 'let main x = mail (writer x); writer "outage"', {"attempts": 1}),
    "stopped by its steps": (BUSY, {"max_steps": 300_000}),
    "answers while it computes": (BUSY, {}),
    "racy": (RACE, {}),
    "racy with a seed": (RACE, {"seed": 5}),
    "timeout": (SHOP + 'let main x = (writer x, try timeout 0.1 (\\_. writer "slow") catch e -> e.kind)', {}),
    "repair": ('agent n -> {n: Int} { system: "repair" }\nlet main x = (n x).n + 1', {}),
    "recursive engine": (SHOP + "let main x = pmap writer [x, mail x]", {"engine": "recursive"}),
    "simulated": (SHOP + "let main x = map writer [x, mail x]", {"simulate": True, "journal": True}),
}
TOOLS = {"lookup": lambda order: f"{order} is late", "refund": lambda order: "refunded", "mail": lambda text: "sent"}


def reply(seen, outage=False):
    if seen.text == "outage" and outage:
        return Refuse(529)
    if seen.text == "slow":
        time.sleep(0.4)
    if seen.system == "clerk" and len(seen.turns) < 5:
        name = "lookup" if len(seen.turns) == 1 else "refund"
        return Say(uses=[(name, {"order": "A7"}), ("lookup", {"order": "B8"})])
    if seen.system.startswith("repair") and len(seen.turns) == 1:
        return "not a number"
    return echo(seen)


def keep(name, run, unhindered):
    """`run` and `unhindered` take a server. Gives the entry of `runs.json`."""
    with FakeProvider(lambda seen: reply(seen, outage=True)) as server:
        os.environ.update(server.environment)
        id = run(server)
    replayed = lampi.replay(id)
    entry = {"name": name, "run": id, "status": replayed.status, "store": replayed.store}
    entry["paid"] = lampi.recording(id).history.cost.calls
    if replayed.ok:
        return entry | {"value": replayed.value, "calls": entry["paid"]}
    with FakeProvider(reply) as server:
        os.environ.update(server.environment)
        whole = unhindered(server)
    return entry | {"value": whole.value, "calls": whole.cost.calls}


def program(name, source, options):
    def run(_):
        return lampi.run(source, TOPIC, tools=TOOLS, **options).run

    def unhindered(_):
        return lampi.run(source, TOPIC, tools=TOOLS, approve=lambda _: True, journal=False)

    return keep(name, run, unhindered)


def killed(path):
    def run(server):
        hold, answer = threading.Event(), server.script
        server.script = lambda seen: Say("…", hold=hold) if len(server.requests) == 4 else answer(seen)
        child = subprocess.Popen([sys.executable, "-m", "lampi", "run", path, TOPIC, "--no-overlap"])
        server.wait_for(4)
        child.kill()
        child.wait()
        return lampi.recording("last").id

    return keep(f"{path}, killed", run, lambda _: lampi.run(Path(path), TOPIC, journal=False))


def story(path):
    found = lampi.verify(Path(path))
    name = Path(path).stem
    found.story.save(WORKPLACE / f"stories/{name}.json")
    shutil.copy(path, WORKPLACE / "stories")
    return {"name": name, "status": lampi.follow(Path(path), found.story).status}


def main(target):
    shutil.copytree("examples", WORKPLACE / "examples")
    (WORKPLACE / "stories").mkdir()
    os.environ |= {"LAMPI_HOME": str(WORKPLACE / "home"), "PYTHONPATH": os.getcwd()}
    os.chdir(WORKPLACE)
    runs = [program(name, *how) for name, how in PROGRAMS.items()]
    for path in sorted([*Path("examples").glob("*.lampi"), *Path("examples").glob("teams/*.yml")]):
        runs.append(program(str(path), path, {}))
    runs += [killed("examples/group_chat.lampi"), killed("examples/teams/group_chat.yml")]
    team = lampi.GroupChat([lampi.Lam("ann", "Speak."), lampi.Lam("bo", "Reply.")])
    runs.append(keep("a team built in Python", lambda _: team.run(TOPIC).run, None))
    runs.append(program("a fork", CHAT % "round_robin", {"budget": "0.04", "fork": runs[0]["run"]}))
    Path("answers.lampi").write_text(
        'agent ok -> Bool { system: "Is it good?" }\nlet main q = nu c. (if ok q then c!(q) else () | c?(x). x)\n'
    )
    stories = [story(path) for path in ("examples/faulty/deadlock.lampi", "answers.lampi")]
    Path(target, "runs.json").write_text(json.dumps({"runs": runs, "stories": stories}, indent=1) + "\n")
    with tarfile.open(Path(target, "runs.tar.xz"), "w:xz") as archive:
        archive.add("home")
        archive.add("stories")
    shutil.rmtree(WORKPLACE)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
