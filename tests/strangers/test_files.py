"""Files as people save them, through every command that reads one."""

import json
import re
from itertools import product
from pathlib import Path

import pytest

import lampi
from tests.servers.provider import Refuse
from tests.strangers import support

MARKS = "λ 日本語 é 🙂"
FILES = {
    "été.lampi": f'''import "bibliothèque.lampi"
agent poète {{
    system: """{MARKS}
second line""" # a comment
}}
claim greets x = contains x (grüß x)
let main x =
    (poète (grüß x), """one
two""")
''',
    "bibliothèque.lampi": 'let grüß x =\n    f"λ {x}"\n',
    "équipe.yml": f"type: pipeline\nagents:\n  - type: documents\n    documents: [noté.md]\n"
    f"  - name: 编辑\n    systemPrompt: |-\n      {MARKS}\n      second line\n",
    "noté.md": f"# Trams\n\nA tram says {MARKS}.\n",
    "pure.lampi": "(λx. λy.\n    x y)\n    y\n",
    "race.lampi": "shared é = 0\nlet main =\n    racy (write é 1 | write é 2)\n",
    "réponses.json": f'{{\n    "poète": ["{MARKS}"]\n}}\n',
    "entrée.txt": "one\ntwo",
    "entrées.jsonl": f'"{MARKS}"\n\n"two"\n',
    "wrong.lampi": 'let a = "é"\nlet main = a + 1\n',
}
COMMANDS = [
    "run été.lampi tram --simulate --answers réponses.json",
    "replay",
    "run été.lampi --simulate --input-file entrée.txt",
    "run été.lampi --simulate --inputs entrées.jsonl",
    "run équipe.yml tram --simulate",
    "check été.lampi",
    "check équipe.yml",
    "verify été.lampi tram",
    "verify équipe.yml tram",
    "test été.lampi --examples 2",
    "source été.lampi",
    "source équipe.yml",
    "normalize pure.lampi",
    "repl été.lampi",
    "run race.lampi --story récit.json",
    "check wrong.lampi",
]
HABITS = {
    "a byte-order mark": lambda name, text: "\ufeff" + text,
    "CRLF": lambda name, text: text.replace("\n", "\r\n"),
    "tabs": lambda name, text: text if name.endswith(".yml") else text.replace("    ", "\t"),
    "no final newline": lambda name, text: text.removesuffix("\n"),
}


def save(habit=lambda name, text: text, folder=Path()):
    for name, text in FILES.items():
        (folder / name).write_bytes(habit(name, text).encode())


def test_how_a_file_was_saved_changes_nothing(cli):
    def transcript():
        done = [cli(*command.split(), input='main "x"\n') for command in COMMANDS]
        return [(each.exit_code, re.sub(r"\d{8}-\d{6}-\w{8}", "RUN", each.output)) for each in done]

    save()
    cli("verify", "race.lampi", "--save", "récit.json")
    story, clean = Path("récit.json").read_text(encoding="utf-8"), transcript()
    assert [status for status, _ in clean] == [0] * (len(COMMANDS) - 1) + [2], clean
    assert json.dumps([MARKS, "one\ntwo"], ensure_ascii=False) in clean[0][1]
    assert MARKS in clean[4][1]
    for label, habit in HABITS.items():
        save(habit)
        Path("récit.json").write_bytes(habit("récit.json", story).encode())
        assert transcript() == clean, label


def test_source_given_as_a_text_may_have_a_mark_and_crlf():
    assert lampi.run('\ufeff"""a\r\nb"""\r\n').value == "a\nb"


def test_a_locale_that_is_not_utf8_changes_nothing(serve):
    server = serve([Refuse(400)])
    (folder := Path("données 日本")).mkdir()
    save(folder=folder)

    def ascii_lampi(*arguments):
        return support.lampi(*arguments, **support.ASCII_LOCALE)

    assert json.loads(ascii_lampi("run", folder / "été.lampi", MARKS, "--simulate").stdout)[0] == f"poète(λ {MARKS})"
    assert f"{folder}/wrong.lampi:2" in ascii_lampi("check", folder / "wrong.lampi").stderr
    assert ascii_lampi("run", folder / "équipe.yml", "tram").returncode == 1
    assert MARKS in ascii_lampi("resume").stdout
    assert (server.requests[1].system, MARKS in server.requests[1].text) == (f"{MARKS}\nsecond line", True)


def test_a_script_in_such_a_locale_reads_files_and_says_which_names_it_cannot(write):
    write("p.lampi", f'"{MARKS}"')
    write("q.lampi", 'import "é.lampi"')
    script = "import lampi; print(ascii(lampi.run(lampi.load('p.lampi')).value)); lampi.load('q.lampi')"
    done = support.python("-c", script, **support.ASCII_LOCALE)
    assert done.stdout.strip() == ascii(MARKS)
    assert "PYTHONUTF8=1" in done.stderr


READERS = [
    *map(" ".join, product(["run", "check", "verify", "test", "source", "repl"], ["X.lampi", "X.yml"])),
    "normalize X.lampi",
    "run importer.lampi",
    *[f"run id.lampi --simulate --{option} X.json" for option in ("answers", "input-file", "inputs", "story")],
]
MISHAPS = {
    "No such file": lambda path: None,
    "Is a directory": Path.mkdir,
    "is not UTF-8": lambda path: path.write_bytes('"é"'.encode("utf-16")),
    "encoding UTF-8": lambda path: path.write_bytes('"é"'.encode("latin-1")),
}


@pytest.mark.parametrize("cause", MISHAPS)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(cli, write, cause):
    write("id.lampi", r"\x. x")
    write("importer.lampi", 'import "X.lampi"')
    for kind in ("lampi", "yml", "json"):
        MISHAPS[cause](Path(f"X.{kind}"))
    for command in READERS:
        done = cli(*command.split())
        assert (done.exit_code, cause in done.output, "X." in done.output) == (2, True, True), (command, done.output)


@pytest.mark.parametrize(
    ("command", "content", "said"),
    [
        ("run X.lampi", "", "holds no program"),
        ("run X.lampi", "# only a comment\n", "holds no program"),
        ("run X.yml", "", "holds no team"),
        ("run id.lampi --simulate --answers X.json", "", "is empty"),
        ("run X.lampi", "let main = “hello”", "straight quotes"),
        ("run X.yml", "systemPrompt: “Note: be brief”", "straight quotes"),
        ("run id.lampi --simulate --answers X.json", "{“a”: 1}", "straight quotes"),
        ("run X.yml", "agents:\n\t- name: a", "not tabs"),
        ("run X.lampi", "1\0+\0001\0", "not UTF-8"),
        ("run X.py", "import lampi", "python X.py"),
        ("run id.lampi --simulate --answers X.json", "[" * 100_000, "nested too deeply"),
    ],
    ids=lambda part: ascii(part[:30]),
)
def test_a_slip_is_named(cli, write, command, content, said):
    write("id.lampi", r"\x. x")
    write(re.search(r"X\.\w+", command)[0], content)
    done = cli(*command.split())
    assert (done.exit_code, said in done.stderr) == (2, True), done.stderr
