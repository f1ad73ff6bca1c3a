import json
import re
from pathlib import Path

import pytest

import lampi
from calculus import limits
from lampi.teams import document
from tests.strangers import support

DOUBLED = "let a0 = [1, 1]\n" + "".join(f"let a{n + 1} = [a{n}, a{n}]\n" for n in range(50))
DEEP = r"(Y_50000 (\again v. again [v]) [])"
ALIASES = "defaults:\n  a0: &a0 [{leaf}]\n" + "".join(f"  a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


def growing(step, start):
    return rf"Y_10000000 (\again x. again ({step})) ({start})"


REFUSED = {
    "long.lampi": ("#" * (limits.SOURCE_CHARACTERS + 1), "5,000,000 characters"),
    "brackets.lampi": ("[" * 25_010 + "]" * 25_010, "25,000 deep"),
    "answer.lampi": (f"agent a -> {'[' * 300}Text{']' * 300} {{}}\nlet main = a 1", "200 deep"),
    "alias.lampi": ("type T0 = Text\n" + "".join(f"type T{n + 1} = (T{n}, T{n})\n" for n in range(50)), "10,000 parts"),
    "digits.lampi": ("9" * (limits.NUMBER_DIGITS + 1), "number is too large"),
    "import0.lampi": ('import "import1.lampi"', "100 deep"),
    "long.yml": ("#" * (document.CHARACTERS + 1), "1,000,000 characters"),
    "values.yml": (ALIASES.replace("{leaf}", "x"), "200,000 values"),
    "texts.yml": (ALIASES.replace("{leaf}", "x" * 1000), "1,000,000 characters"),
    "levels.yml": ("[" * 100_000, "100 levels"),
    "pairs.yml": (
        "type: parallel\nchannels: {c: {}}\nagents:\n"
        + "".join(f"  w{n}: {{channel_out: c}}\n  r{n}: {{channel_in: c}}\n" for n in range(32)),
        "1,000",
    ),
}
STOPPED = {
    "frames": ("let rec f n = 1 + f n in f 0", "1,000,000 calls"),
    "processes": ("pmap id (range 0 1000001)", "1,000,000 processes"),
    "branches": ("let rec f n = (f n | f n); 1 in f 0", "5,000 deep"),
    "text": (growing("x ++ x", '"x"'), "100,000,000 characters"),
    "interpolation": (growing('f"{x}{x}"', '"x"'), "100,000,000 characters"),
    "escapes": (growing("show [x, x]", '"x"'), "100,000,000 characters"),
    "list": (growing("x ++ x", "[1]"), "10,000,000 items"),
    "range": ("range 0 10000001", "10,000,000 items"),
    "product": (growing("x * x", 3), "100,000 digits"),
    "sum": (growing("x + x", "9" * 99_990), "100,000 digits"),
    "shown": (DOUBLED + "let main = length (show a50)", "10,000,000 items"),
    "ordered": (DOUBLED + "let main = a50 < a50", "10,000,000 items"),
    "returned": (DOUBLED + "let main = a50", "10,000,000 items"),
    "stored": (DOUBLED + "shared cell = a50\nlet main = 1", "10,000,000 items"),
    "asked": (DOUBLED + 'let main = Lam("a", "A.") a50', "10,000,000 items"),
    "asked later": (DOUBLED + 'agent a {}\nlet main = a (a "x", a50)', "10,000,000 items"),
    "one text often": (r'let t = Y_20 (\again t. again (t ++ t)) "x" in map (\_. t) (range 0 9999)', "characters"),
    "deep": (DEEP, "200 levels"),
    "deep and shown": (f"show {DEEP}", "200 levels"),
}
EACH = """
import json, sys, lampi
for name, (source, options) in json.load(sys.stdin).items():
    try:
        result = lampi.run(source or lampi.load(name), simulate=True, **options).to_json()
    except lampi.LampiError as problem:
        result = {"status": "rejected", "error": problem.diagnostic.to_json()}
    print(json.dumps(result))
"""


def endings(jobs):
    done = support.python("-c", EACH, input=json.dumps(jobs))
    assert done.returncode == 0, (done.stdout[-300:], done.stderr[-2000:])
    return dict(zip(jobs, map(json.loads, done.stdout.splitlines()), strict=True))


def test_a_file_past_a_limit_is_refused(write):
    for n in range(1, limits.IMPORT_DEPTH + 2):
        write(f"import{n}.lampi", f'import "import{n + 1}.lampi"')
    for name, (text, _) in REFUSED.items():
        write(name, text)
    for name, end in endings(dict.fromkeys(REFUSED, (None, {}))).items():
        assert (end["status"], end["error"]["kind"]) == ("rejected", "limit"), (name, end)
        assert REFUSED[name][1] in end["error"]["message"]


@pytest.mark.parametrize("engine", ["cek", "recursive"])
def test_a_run_past_a_limit_is_stopped(engine):
    jobs = {name: (source, {"engine": engine, "untyped": "deep" in name}) for name, (source, _) in STOPPED.items()}
    if engine == "recursive":
        del jobs["frames"]  # the machine counts them for both engines, and a million take this one long
    for name, end in endings(jobs).items():
        assert (end["status"], end["error"]["kind"]) == ("stopped", "limit"), (name, end)
        assert STOPPED[name][1] in end["error"]["message"], name
        assert end["error"]["line"]


def test_values_too_large_to_write_out_can_still_be_compared():
    jobs = {
        "doubled": (DOUBLED + "let main = (a50 == a50, [a49, a49] == [a49, [a48, []]])", {}),
        "deep": (f"({DEEP} == {DEEP}, {DEEP} == [{DEEP}])", {"untyped": True}),
    }
    assert [end["value"] for end in endings(jobs).values()] == [[True, False]] * 2


def test_a_value_at_the_limit_of_depth_is_sent_recorded_and_printed(cli, write, serve):
    server, nested = serve(), "[" * limits.DATA_DEPTH + "]" * limits.DATA_DEPTH
    write("p.lampi", f'tool t : {nested[:199]}[Int]{nested[201:]} -> Int {{ python: "builtins:len" }}\n'
          f'let v = {nested}\nlet main = t v; Lam("a", "A.") v; v')  # fmt: skip
    assert cli("run", "p.lampi").stdout == cli("replay").stdout == nested + "\n"
    assert server.requests[0].text == nested
    assert cli("trace", "--html", "page.html").exit_code == 0


def test_an_input_from_python_has_the_same_limits():
    deep, circle = json.loads("[" * 201 + "]" * 201), []
    circle.append(circle)
    for input in (deep, circle):
        with pytest.raises(lampi.LampiError, match=r"the input.*200 levels"):
            lampi.run(r"\x. x", input)


def test_a_file_that_never_ends_is_refused(write):
    endless = 'yes 1 | "$0" -m lampi run p.lampi --input-file -'
    write("p.lampi", r"\x. x")
    done = support.python("-c", f"import os, sys; os.execlp('sh', 'sh', '-c', {endless!r}, sys.executable)")
    assert (done.returncode, "standard input is longer than" in done.stderr) == (2, True)


def test_files_that_import_each_other(cli, write):
    write("b.lampi", 'import "a.lampi"')
    assert "a.lampi -> b.lampi -> a.lampi" in cli("run", write("a.lampi", 'import "b.lampi"')).stderr


@pytest.mark.parametrize("name", ["stages", "lets"])
def test_large_programs_go_through_everything(name):
    """The long list is the slowest, so it is left to the tests of an installed lampi."""
    done = support.python(Path(__file__).with_name("large.py"), name)
    assert done.stdout.split() == [name], done.stderr[-2000:]


def test_the_manual_states_every_limit():
    page = (Path(__file__).parents[2] / "docs/limits.md").read_text(encoding="utf-8")
    stated = set(re.findall(r"\d[\d,]*\d", page))
    for module in (limits, document):
        assert {f"{value:,}" for name, value in vars(module).items() if re.fullmatch("[A-Z][A-Z_]+", name)
                and type(value) is int} <= stated  # fmt: skip


def test_verify_meets_the_same_limits():
    script = "import sys, lampi\nfor source in sys.argv[1:]: print(lampi.verify(source).verdict)"
    start = "let main x = let a0 = [x, x] in " + "".join(f"let a{n + 1} = [a{n}, a{n}] in " for n in range(50))
    ends = ["a50", "show a50", 'Lam("a", "A.") a50']
    assert support.python("-c", script, *[start + end for end in ends]).stdout.split() == ["incomplete"] * len(ends)


def test_a_huge_number_as_a_setting(cli, write, serve):
    serve()
    huge = "9" * 5000
    assert cli("run", write("p.lampi", rf"timeout {huge} (\_. 1)")).stdout == "1\n"
    assert cli("trace", "--check").exit_code == 0
    assert "temperature" in cli("run", write("p.lampi", f"(agent a {{ temperature: {huge} }}) 1")).stderr
