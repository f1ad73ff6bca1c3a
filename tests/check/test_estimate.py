"""`expected_usd`, against what runs of the examples really spend on the test server."""

import json
from collections import defaultdict
from decimal import Decimal
from functools import partial
from itertools import count
from random import Random
from statistics import mean

import pytest

import lampi
from tests.patterns.support import EXAMPLES
from tests.servers.provider import FakeProvider
from tests.servers.script import Say

PRICED = "agent a { price: {input: 1, output: 5} }\n"
PROGRAMS = sorted([*EXAMPLES.glob("*.lampi"), *EXAMPLES.glob("teams/*.yml")])


def model(uses_tools):
    """It answers in 300 tokens, may begin with a tool, and counts four bytes of a request as a token."""
    randoms, serial = defaultdict(partial(Random, 0)), count()

    def text(tokens):
        return f"{next(serial)} " + "and so on " * (tokens * 4 // 10)

    def fitting(schema, whole, random):
        if "$ref" in schema:
            return fitting(whole["$defs"][schema["$ref"].rpartition("/")[2]], whole, random)
        if "anyOf" in schema:
            return fitting(random.choice(schema["anyOf"]), whole, random)
        if "enum" in schema:
            return random.choice(schema["enum"])
        if schema["type"] == "object":
            return {name: fitting(part, whole, random) for name, part in schema["properties"].items()}
        if schema["type"] == "array":
            return [fitting(schema["items"], whole, random) for _ in range(random.randint(2, 3))]
        return {"string": text(50), "boolean": random.random() < 0.5, "null": None}.get(schema["type"], 1)

    def reply(seen):
        random = randoms[seen.system]  # one for each agent, so that the order of requests changes nothing
        read, tokens = len(json.dumps(seen.body)) // 4, min(300, seen.limit)
        if uses_tools and seen.tools and len(seen.turns) == 1 and "none" not in str(seen.body.get("tool_choice")):
            tool = random.choice(seen.tools)
            schema = tool.get("input_schema") or tool["parameters"]
            return Say(uses=[(tool["name"], fitting(schema, schema, random))], usage=(read, 50))
        said = json.dumps(fitting(seen.schema, seen.schema, random)) if seen.schema else text(tokens)
        return Say(said, usage=(read, tokens))

    return reply


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.name)
def test_the_estimate_is_within_three_times_of_real_runs(path, monkeypatch):
    monkeypatch.chdir(EXAMPLES.parent)
    estimates = [lampi.check(path, given).cost.expected_usd for given in (None, "a topic")]
    for uses_tools in False, True:
        with FakeProvider(model(uses_tools)) as server:
            for name, value in server.environment.items():
                monkeypatch.setenv(name, value)
            runs = [lampi.run(path, "a topic", budget=100, journal=False) for _ in range(2)]
        assert [run.error for run in runs] == [None, None]
        ratios = [float(estimate / mean(run.cost.usd for run in runs)) for estimate in estimates]
        print(f"RATIO {path.name} {min(ratios):.2f} to {max(ratios):.2f}")
        assert all(1 / 3 <= ratio <= 3 for ratio in ratios)
        if not any(seen.tools for seen in server.requests):
            break


def test_the_report_shows_it_with_its_assumptions():
    found = lampi.check(PRICED + 'let main = a "q"')
    assert (
        Decimal("0.0015") < found.cost.expected_usd < Decimal("0.0016")
    )  # 300 tokens at $5 a million, and a few at $1
    assert found.to_json()["cost"]["expected_usd"] == float(found.cost.expected_usd)
    assert "expected   about $0.001" in found.render() and "300 tokens in each answer" in found.render()


def test_a_loop_with_no_bound_has_an_estimate():
    judge = "agent ok -> Bool { price: {input: 1, output: 5} }\n"
    cost = lampi.check(PRICED + judge + "let rec main d = if ok d then d else main (a d)").cost
    assert cost.usd is None and cost.expected_usd > 0


@pytest.mark.parametrize(
    ("source", "why"),
    [
        (PRICED + "let rec main d = main (a d)", "too long"),
        (PRICED + "let rec spin n = spin (n + 1)\nlet main = a 1; spin 0", "too long"),
        ('agent a { model: "openai:unheard-of" }\nlet main = a 1', "price of `unheard-of` is unknown"),
    ],
)
def test_where_there_is_no_estimate_the_report_says_why(source, why):
    found = lampi.check(source)
    assert found.cost.expected_usd is None and why in found.render()


def test_a_program_with_no_calls_is_not_tried_out():
    assert lampi.check("let rec main n = main (n + 1)").cost.expected_usd == 0
