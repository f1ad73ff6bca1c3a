"""A tool is held to its signature, whoever calls it."""

import asyncio

import pytest

import lampi
from runtime.journal.header import StoredProgram
from runtime.options import Options

OPEN = "type Act = Go (Int 1..2) | Stop\n"
OPEN += 'tool open : {mode: "read" | "list", depth: Int, acts: [Act?] ..2} -> Text { %s }\n'
GOOD = 'mode: "read", depth: 2, acts: [None, Some (Go 1)]'


@pytest.mark.parametrize("backend", ['python: "open"', "run: \\ask. ask.mode"])
@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ('mode: writer "x"', 'at $.mode: expected one of "read", "list", but found "writer(x)"'),
        ("depth: 7 / 2", "at $.depth: expected a whole number, but found 3.5"),
        ('depth: length (writer "x") / 2', "at $.depth: expected a whole number, but found 4.5"),
        ("acts: [Some (Go 3)]", "at $.acts[0].Go: expected a number from 1 to 2, but found 3"),
        ('acts: map (\\_. None) (split "" (writer 1))', "at $.acts: expected at most 2 items, but found 9"),
    ],
)
def test_an_argument_that_does_not_fit_fails_and_reaches_no_tool(run, backend, change, problem):
    calls = []
    source = OPEN % backend + f"agent writer {{}} shared after = 0 let ask = {{{GOOD}}}\n"
    source += (
        f'let main = (open ask, try (open {{ask with {change}}}; write after 1; "") catch e -> e.kind ++ e.message)'
    )
    result = run(source, tools={"open": lambda **ask: calls.append(ask) or "read"})
    assert result.value == ["read", f"toolthe argument of `open` does not fit its signature: {problem}"]
    assert result.store == {"after": 0}
    assert calls == [{"mode": "read", "depth": 2, "acts": [None, {"Go": 1}]}] * ("python" in backend)


def test_a_tool_that_is_written_in_lampi_is_held_to_its_result_too(run):
    source = "tool half : Int -> Int 0..5 { run: \\n. n / 2 } "
    source += "let main = map (\\n. try show (half n) catch e -> e.message) [4, 3, 12]"
    broke = "`half` broke its signature: expected "
    assert run(source).value == [
        "2",
        broke + "a whole number, but found 1.5",
        broke + "a number from 0 to 5, but found 6",
    ]


def test_an_untyped_call_is_held_to_the_shape_as_well(run):
    result = run('tool t : {a: [Text]} -> Text { run: show } let main = t {a: "x"}', untyped=True)
    assert (result.error.kind, result.error.message.endswith("expected a list, but found a text")) == ("tool", True)


def test_a_model_is_told_of_its_slip():
    calls = []

    def model(call):
        calls.append(call)
        use = {"id": "1", "name": "t", "arguments": '{"n": 9}' if len(calls) == 1 else '{"n": 3}'}
        return lampi.Reply(uses=[use]) if len(calls) < 3 else "done"

    source = "tool t : {n: Int 0..5, note: Text?} -> Text { run: show } agent a { tools: [t] } let main = a 1"
    assert lampi.run(source, model=model).ok
    assert "expected a number from 0 to 5" in calls[1].messages[-1]["text"]
    assert calls[2].messages[-1]["text"] == '{"n": 3, "note": null}'


def test_the_check_of_an_argument_does_not_stop_calls_from_overlapping():
    waiting, most = [], []

    async def model(call):
        waiting.append(call)
        await asyncio.sleep(0.02)
        most.append(len(waiting))
        waiting.pop()
        return {"answer": 1}

    source = 'agent a -> Int {} tool t : Int 0..5 -> Int { python: "t" } let main = map (a >> t) [1, 2, 3, 4]'
    assert lampi.run(source, model=model, tools={"t": lambda n: n + 1}).value == [2] * 4
    assert max(most) == 4


@pytest.mark.parametrize(
    ("answer", "argument", "takes", "verdict"),
    [
        ("Int", "x * 2 + length (b 1)", "Int", "confluent"),
        ("Int", "x / 2", "Int", "failure"),
        ("Number", "floor x", "Int", "confluent"),
        ("Int 0..4", "x + 1", "Int 1..5", "confluent"),
        ("Int", "x", "Int 1..5", "failure"),
        ("Text", "x", '"a" | "b"', "failure"),
        ("Text ..5", "x", "Text ..9", "confluent"),
        ("[Int]", "x", "[Int]", "confluent"),
    ],
)
@pytest.mark.parametrize("backend", ['python: "m:f"', "run: \\_. ()"])
def test_verify_finds_an_argument_that_may_not_fit(answer, argument, takes, verdict, backend):
    source = f"agent a -> {answer} {{}} agent b {{}} tool t : {takes} -> () {{ {backend} }} "
    source += f"let main = let x = a 1 in t ({argument})"
    assert lampi.verify(source).verdict == verdict


def test_check_relies_on_the_ranges_of_a_tool_that_is_written_in_lampi():
    source = 'agent a {} tool work : {n: Int ..3} -> [Text] ..2 { run: \\{n}. split "," (show (map a (range 0 n))) }\n'
    assert lampi.check(source + "let main x = map a (work {n: length x})").cost.calls == 5


def test_a_run_of_the_first_release_keeps_its_meaning():
    """It had no `None`, and did not hold a direct call to a signature."""
    source = "tool t : Int -> Int { run: id } let main = case t (7 / 2) of None -> None end"
    machine = Options().machine(StoredProgram((("old.lampi", source),), None).load())
    machine.advance()
    assert machine.outcome.value == 3.5
