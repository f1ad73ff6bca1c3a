"""Python functions and MCP servers as tools."""

import asyncio
import json
import os
import queue
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

import pytest

import lampi
from tests.servers.provider import Say

CALCULATOR = json.dumps([sys.executable, str(Path(__file__).parents[1] / "servers/calculator.py")])


def call(signature, argument, function, main="t {}", **options):
    source = f'tool t : {signature} {{ python: "t" }}\nlet main = {main.format(argument)}'
    return lampi.run(source, tools={"t": function}, **options)


@dataclass
class Point:
    x: int
    y: int


async def later(x):
    await asyncio.sleep(0)
    return x + 1


@pytest.mark.parametrize(
    ("signature", "argument", "function", "value"),
    [
        ("{a: Int, b: Int} -> Int", "{b: 1, a: 3}", lambda a, b: a - b, 2),
        ("{a: Int, b: Int} -> Int", "{b: 1, a: 3}", lambda record: record["a"], 3),
        ("(Int, Int) -> Int", "(3, 1)", lambda a, b: a - b, 2),
        ("(Int, Int) -> (Int, Int)", "(3, 1)", lambda pair: pair[::-1], [1, 3]),
        ("() -> ()", "()", lambda: None, None),
        ("() -> Bool", "()", lambda unit: unit is None, True),
        ("Int -> Int", "1", later, 2),
        ("Int -> Int", "1", lambda x: later(x), 2),
        ("Int -> {x: Int, y: Int}", "1", lambda x: Point(x, 2), {"x": 1, "y": 2}),
        ("[Int] -> Int", "[1, 5]", max, 5),
    ],
)
def test_arguments_and_results_cross(signature, argument, function, value):
    assert call(signature, argument, function).value == value
    assert lampi.replay().value == value


async def cancelled(_):
    raise asyncio.CancelledError


@pytest.mark.parametrize("main", ["t 1", "(t 1 | t 2)"])
@pytest.mark.parametrize(
    "function",
    [lambda _: 1 / 0, lambda _: sys.exit(1), lambda _: {1}, lambda _: float("nan"), lambda _: "1", cancelled],
)
def test_a_tool_that_goes_wrong_is_a_failure_that_can_be_caught(function, main):
    assert call("Int -> Number", "", function, f"try {main}; 0 catch _ -> 1").value == 1


def test_the_exception_is_the_cause():
    result = call("Int -> Int", "1", lambda _: 1 / 0)
    with pytest.raises(lampi.LampiError, match="ZeroDivisionError") as failure:
        _ = result.value
    assert failure.value.__cause__ is result.cause
    assert isinstance(result.cause, ZeroDivisionError)


@pytest.mark.parametrize("journal", [True, False])
@pytest.mark.parametrize("late", [lambda: 1 / 0, lambda: "text", lambda: {1}, sys.exit, lambda: 500])
def test_a_tool_behaves_the_same_on_its_first_call_and_its_five_hundredth(late, journal):
    def ends(start):
        loop = f"Y_(500 - {start}) (λagain n. again (t n)) {start}"
        result = call("Int -> Int", "", lambda n: n + 1 if n < 499 else late(), loop, journal=journal)
        return result.status, result.error or result.value, type(result.cause)

    first, last = ends(499), ends(0)
    assert (first[0], first[2]) == (last[0], last[2])
    assert first[1] == last[1] or (first[1].kind, first[1].message) == (last[1].kind, last[1].message)


def test_a_result_is_not_shared_with_the_function():
    kept = []
    assert call("Int -> [Int]", "", lambda n: kept.append(n) or kept, "[t 1, t 2]").value == [[1], [1, 2]]
    assert lampi.replay().value == [[1], [1, 2]]


@pytest.mark.parametrize("journal", [True, False])
def test_plain_functions_in_parallel_branches_wait_together(journal):
    barrier = threading.Barrier(100, timeout=20)
    assert sorted(call("Int -> Int", "", lambda _: barrier.wait(), "pmap t (range 0 100)", journal=journal).value) == [
        *range(100)
    ]


def test_a_function_that_was_instant_may_later_wait_for_another_branch():
    box = queue.Queue()
    for number in range(100):
        box.put(number)
    source = """
    tool get : Int -> Int { python: "get" }
    tool put : Int -> () { python: "put" }
    let main = map get (range 0 100); (get 0 | put 7)"""
    tools = {"get": lambda _: box.get(timeout=20), "put": lambda n: box.put(n)}
    assert lampi.run(source, tools=tools, journal=False).value == [7, None]


def test_a_timeout_does_not_wait_for_a_function_that_hangs():
    release = threading.Event()
    main = 'map t (range 0 100); try timeout 0.05 (\\_. t 100; "") catch e -> e.kind'
    assert call("Int -> Bool", "", lambda n: n < 100 or release.wait(20), main, journal=False).value == "timeout"
    release.set()


def test_a_sequential_program_calls_functions_in_the_callers_thread():
    assert call("() -> Int", "()", threading.get_ident).value == threading.get_ident()
    assert call("Int -> Int", "1", lambda n: asyncio.run(later(n)) + lampi.run("1").value).value == 3


@pytest.mark.parametrize("name", ["helpers", "runtime", "json", "lampi", "deep.inside"])
def test_a_module_of_any_name_is_found_beside_the_program(write, name):
    for folder in ("one", "twö"):
        write(
            f"{folder}/{name.replace('.', '/')}.py", f"import sibling\ndef f(x): return x + sibling.MARK + {folder!r}"
        )
        write(f"{folder}/sibling.py", "MARK = ' '")
        program = write(f"{folder}/p.lampi", f'tool f : Text -> Text {{ python: "{name}:f" }}\nlet main = f "in"')
        assert lampi.run(program).value == f"in {folder}"
    assert sys.modules["json"] is json


def test_a_resume_from_another_folder_finds_the_tool_once_it_is_mended(write, cli, spawn, monkeypatch):
    write("app/mend_me.py", "def f(x): raise OSError('down')")
    write("app/p.lampi", 'tool f : Int -> Int { python: "mend_me:f", readonly: true }\nlet main = f 1')
    assert "OSError: down" in cli("run", "app/p.lampi").stderr
    write("app/mend_me.py", "def f(x):\n    print('noise')\n    return x + 1")
    monkeypatch.chdir(write("elsewhere/x", "").parent)
    assert json.loads(spawn("resume", "--json").communicate()[0])["value"] == 2


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ('python: "nowhere:f"', "No module named 'nowhere'"),
        ('python: "textwrap:dedant"', "did you mean `dedent`"),
        ('python: "textwrap"', "module:function"),
        ('python: "textwrap:indent"', "takes .text, prefix"),
        ('python: "broken:f"', "SyntaxError"),
        ('mcp: ["no-such-command"]', "not found"),
    ],
)
def test_a_tool_that_cannot_be_called_is_refused_before_any_spend(write, setting, said):
    write("broken.py", "def f(:")
    asked = []
    with pytest.raises(lampi.LampiError, match=said) as refusal:
        lampi.run(f'agent a {{}}\ntool t : Text -> Text {{ {setting} }}\nlet main = t (a "x")', model=asked.append)
    assert (refusal.value.diagnostic.span.line, asked) == (2, [])


def test_a_real_mcp_server(serve):
    server = serve([Say(uses=[("divide", {"a": 7, "b": 0}), ("divide", {"a": 7, "b": 2})]), "Three."])
    source = f"""
    tool divide : {{a: Int, b: Int}} -> {{quotient: Int, remainder: Int}} {{ mcp: {CALCULATOR}, readonly: true }}
    tool loud : Text -> Text {{ mcp: {CALCULATOR}, name: "shout", readonly: true }}
    tool count : (Int, Int) -> [Int] {{ mcp: {CALCULATOR}, readonly: true }}
    tool process : () -> Int {{ mcp: {CALCULATOR}, readonly: true }}
    agent a {{ system: "A.", tools: [divide] }}
    let main = (a "7 / 2?" | loud "é 語" | count (1, 4) | process () | process ())"""
    *values, first, second = lampi.run(source).value
    assert (values, first) == (["Three.", "É 語", [1, 2, 3]], second)
    assert "the divisor is zero" in server.requests[1].text
    assert '{"quotient": 3, "remainder": 1}' in server.requests[1].text
    with pytest.raises(ProcessLookupError):
        os.kill(first, 0)


def test_mcp_servers_that_go_wrong():
    dying = lampi.run(f"tool die : () -> Int {{ mcp: {CALCULATOR} }}\nlet main = die ()")
    assert (dying.status, dying.error.kind) == ("failed", "tool")
    assert "outcome unknown" in lampi.resume().error.message
    misspelt = lampi.run(f'tool shoot : Text -> Text {{ mcp: {CALCULATOR} }}\nlet main = shoot "x"')
    assert (misspelt.status, misspelt.error.hint) == ("rejected", "did you mean `shout`?")
    silent = lampi.run(f'tool t : () -> Int {{ mcp: [{json.dumps(sys.executable)}, "-c", ""] }}\nlet main = t ()')
    assert "did not start" in silent.error.message
    assert "did not start" in lampi.resume().error.message
