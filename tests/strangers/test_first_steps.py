"""A newcomer's slips, and files of their own that have the names of lampi's."""

import asyncio
from importlib.metadata import version

import pytest

import lampi
from tests.strangers import support

NAMES = ["runtime", "proofs", "calculus", "cek"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("chekc triage.lampi", "did you mean `check`?"),
        ("triage.lampi", "did you mean `lampi run triage.lampi`?"),
        ("run triage", "did you mean `triage.lampi`?"),
    ],
)
def test_a_slip_on_the_command_line_gets_a_suggestion(cli, write, arguments, said):
    write("triage.lampi", "1")
    done = cli(*arguments.split())
    assert (done.exit_code, said in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("slip", "said"),
    [
        (lambda: lampi.run("my files/p.lampi"), "lampi.load"),
        (lambda: lampi.run(lampi.Lam("a", "A."), "x"), "a team has its own `run`"),
        (lambda: lampi.run("1", tools=[len]), "`tools` is a dict"),
        (lambda: lampi.run("1", approve=True), "`approve` must be a function"),
        (lambda: lampi.run("1", on_event=asyncio.Queue().put), "`on_event` must be a plain function"),
        (lambda: lampi.batch("let main x = x", [1], on_result=asyncio.sleep), "`on_result` must be a plain function"),
        (lambda: lampi.replay(lampi.run("1", simulate=True).run), "journal=True"),
    ],
)
def test_a_slip_in_python_is_explained(write, slip, said):
    import IPython  # noqa: F401  Libraries import it, and that alone makes no notebook.

    write("my files/p.lampi", "1")
    with pytest.raises((TypeError, lampi.LampiError), match=said):
        slip()


def test_the_version():
    assert lampi.__version__ == version("lampi")


def test_a_tool_module_may_have_any_name_under_python_m(write):
    names = [*NAMES, "click", "json"]
    for name in names:
        write(f"{name}.py", f"def name(): return 'my {name}'")
    tools = "".join(f'tool {name} : () -> Text {{ python: "{name}:name" }}\n' for name in names)
    write("p.lampi", tools + f'let main = join "," (map (\\f. f ()) [{", ".join(names)}])')
    assert support.lampi("run", "p.lampi").stdout.strip().split(",") == [f"my {name}" for name in names]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("script", ["import lampi", "import {name}, lampi"])
def test_a_module_that_hides_one_of_lampis_is_named(write, name, script):
    hiding = write(f"{name}.py", "")
    done = support.python(write("app.py", script.format(name=name)))
    assert f"{hiding} hides lampi's own package `{name}`" in done.stderr


def test_a_mere_folder_hides_nothing(write):
    write("runtime/notes.txt", "")
    assert support.python(write("app.py", "import lampi; print(lampi.run('1 + 1').value)")).stdout == "2\n"


def test_a_function_of_several_parameters_takes_typed_answers_without_saying_so():
    def merge(left: list[dict], right: list[dict]) -> str:
        return repr((left, right))

    answers = {"a": [[{"line": 1}]], "b": [[]]}
    both = lampi.Par(*[lampi.Lam(name, "Review.", answer="[{line: Int}]") for name in answers])
    for function in (merge, lambda left, right: merge(left, right)):
        assert (both >> function)("diff", simulate=True, answers=answers) == "([{'line': 1}], [])"
    with pytest.raises(lampi.LampiError, match="type"):
        (both >> (lambda one, two, three: "")).check()
