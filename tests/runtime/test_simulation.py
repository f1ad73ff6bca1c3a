"""A simulation changes nothing."""

import json
from pathlib import Path

import pytest

import lampi

SHOP = """
def refund(order):
    with open("effects", "a") as effects:
        print(order, file=effects)
    return "refunded"

def lookup(order):
    return "shipped"
"""
TOOLS = """
tool refund : Text -> Text { python: "simulated_shop:refund" }
tool lookup : Text -> Text { python: "simulated_shop:lookup", readonly: true }
"""
NOTE = "the tool `refund` was simulated, because it may change the world"


@pytest.fixture(autouse=True)
def effects(write):
    write("simulated_shop.py", SHOP)
    write("p.lampi", TOOLS + "let main order = [lookup order, refund order]")
    path = write("effects", "")
    return lambda: path.read_text().split()


def test_only_tools_that_change_nothing_run(cli, effects):
    report = cli("run", "p.lampi", "A1", "--simulate", "--json").report
    assert (report["value"], report["notes"], effects()) == (["shipped", "refund(A1)"], [NOTE], [])
    assert cli("replay", "--json").report["notes"] == [NOTE]


@pytest.mark.parametrize(
    "settings", ['python: "simulated_shop:refund", idempotent: true', 'mcp: ["python", "no_such_server.py"]']
)
def test_idempotent_tools_and_servers_are_simulated_too(settings, effects):
    source = f'tool refund : Text -> Int 3..9 {{ {settings} }}\nlet main = refund "A1"'
    assert (lampi.run(source, simulate=True).value, effects()) == (3, [])


def test_an_agent_cannot_reach_a_real_tool_either(effects):
    source = TOOLS + 'agent clerk { system: "Help.", tools: [refund] }\nlet main = clerk "Money back!"'
    script = {"clerk": [{"$tool": "refund", "arguments": {"input": "A1"}}, "done"]}
    result = lampi.run(source, simulate=True, answers=script)
    assert (result.value, result.notes, effects()) == ("done", [NOTE], [])


def test_the_user_can_ask_for_real_tools(cli, write, effects):
    team = "python: simulated_shop:refund\n"
    write("plain.yml", team)
    write("real.yml", team + "runtime: {realTools: true}")
    cli("run", "p.lampi", "command", "--simulate", "--real-tools")
    lampi.run(Path("p.lampi"), "python", simulate=True, real_tools=True)
    cli("run", "plain.yml", "no", "--simulate")
    cli("run", "real.yml", "yaml", "--simulate")
    cli("run", "real.yml", "no", "--simulate", "--no-real-tools")
    cli("repl", "p.lampi", input='refund "no"\n:simulate --real-tools\nrefund "prompt"\n:simulate\nrefund "no"\n')
    cli("repl", "p.lampi", "--real-tools", input='refund "start"\n')
    assert effects() == ["command", "python", "yaml", "prompt", "start"]


def test_a_batch_is_simulated_like_a_run(cli, effects):
    Path("in.jsonl").write_text('"A"\n"B"\n')
    lines = cli("run", "p.lampi", "--inputs", "in.jsonl", "--simulate").stdout.splitlines()
    assert ([json.loads(line)["notes"] for line in lines], effects()) == ([[NOTE], [NOTE]], [])


def test_functions_that_are_handed_in_still_run(effects):
    result = lampi.run(Path("p.lampi"), "A1", simulate=True, tools={"simulated_shop:refund": str.lower})
    assert (result.value, result.notes) == (["shipped", "a1"], [])
    assert (lampi.Lam("a", "A.") >> (lambda text: text.upper()))("x", simulate=True) == "A(X)"
    assert lampi.Tool("refund", "simulated_shop:refund")("x", simulate=True) == "refund(x)"


def test_a_resume_does_not_swap_a_stand_in_for_the_real_tool(cli, effects):
    source = 'tool refund : Text -> Text { python: "simulated_shop:refund", approval: true }\nlet main = refund "A1"'
    tools = {"simulated_shop:refund": str.lower}
    lampi.run(source, simulate=True, journal=True, tools=tools)
    assert "was handed a function" in cli("resume", "--approve").stderr
    assert (lampi.resume(tools=tools, approve=lambda question: True).value, effects()) == ("a1", [])


def test_a_guarded_tool_is_still_asked_about_and_then_simulated(cli, write, effects):
    write(
        "p.lampi", 'tool refund : Text -> Text { python: "simulated_shop:refund", approval: true }\nlet main = refund'
    )
    assert cli("run", "p.lampi", "A1", "--simulate", "--json").report["pending"][0]["reason"] == "approval"
    assert (cli("resume", "--approve", "--json").report["value"], effects()) == ("refund(A1)", [])


def test_a_made_up_result_never_stands_for_a_real_one(cli, effects):
    cli("run", "p.lampi", "A1", "--simulate")
    assert cli("run", "p.lampi", "A1", "--fork", "last", "--json").report["value"] == ["shipped", "refunded"]
    assert effects() == ["A1"]


def test_a_script_gives_a_simulated_tool_its_results_across_a_resume():
    source = TOOLS + """
    tool go : () -> () { human: true }
    let main = [refund "a", (go (); try refund "b" catch e -> e.kind), refund "c"]
    """  # fmt: skip
    lampi.run(source, simulate=True, journal=True, answers={"refund": ["first", {"$fail": "tool"}]})
    assert lampi.resume(answer=None).value == ["first", "tool", "refund(c)"]


def test_the_clock_of_the_library_still_runs():
    result = lampi.run('import "std/chat"\nlet main = now ()', simulate=True)
    assert result.value > 0 and result.notes == []
