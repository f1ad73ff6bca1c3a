"""Whatever `check` says must hold of real runs, in every detail that the checker can fall back to."""

import json
import os
from collections import Counter
from decimal import Decimal
from random import Random
from zlib import crc32

import pytest

from calculus.builtins import MAX_TOKENS
from calculus.check import admit, check
from calculus.check.flow import analysis, loops, parallel
from calculus.diagnostics import LampiError
from calculus.program import load
from cek.machine import Machine
from cek.requests import Answer, Cost, Use, message
from cek.simulation import finish, sample
from tests.check.programs import program

FIRST, PROGRAMS = int(os.environ.get("LAMPI_FIRST_SEED", 0)), int(os.environ.get("LAMPI_PROGRAMS", 100))
SIZE = 200
RATES = Decimal("3e-6"), Decimal("15e-6")
FRAMING = 64


def run(loaded, seed, answers):
    """One run on a random schedule, with answers as long and repairs as many as they can be. A byte is a token."""
    spent, effects, choose = Counter(), set(), Random(seed).randrange

    def answer(request):
        if isinstance(request, Use):
            effects.add(f"tool {request.tool.name}")
            return Answer("t" * SIZE)
        agent, text = request.agent, "".join(message["text"] for message in request.messages)
        luck = Random(crc32(f"{answers} {text}".encode()))
        calls = 1 + agent.retries if request.answer else 1
        sent = calls * (FRAMING + len((request.system + text).encode()))
        effects.add("llm")
        output = agent.max_tokens or MAX_TOKENS
        for name in (None, agent.name):
            spent.update({(name, "calls"): calls, (name, "input_tokens"): sent})
            spent[name, "output_tokens"] += calls * output
            spent[name, "usd"] += sent * RATES[0] + calls * output * RATES[1]
        if request.may_use_tools and luck.random() < 0.9:
            use = {"id": "1", "name": luck.choice(agent.tools).name, "arguments": json.dumps({"input": "u" * 400})}
            return Answer(None, Cost(calls=calls), message("assistant", "", [use] * luck.randint(1, 2)))
        value = sample(request.answer, luck.randrange) if request.answer else luck.choice("yz") * output
        return Answer(value, Cost(calls=calls))

    def observe(kind, _process, *details):
        if kind in ("read", "write") and details[0].name:
            effects.add(f"{kind} {details[0].name}")

    machine = Machine(loaded.term("i" * SIZE), choose=choose, overlap=seed % 2 == 1, max_steps=4000)
    machine.observer = observe
    outcome = finish(machine, answer, choose, hasty=True)
    return outcome, machine.store(), spent, effects


def faults(seed, details, monkeypatch):
    """How the reports on a random program are contradicted by its runs."""
    loaded = load(program(seed))
    runs = [[run(loaded, schedule, answers) for schedule in range(3)] for answers in range(2)]
    for detail in details:
        monkeypatch.setattr(analysis, "DETAILS", detail)
        try:
            report = check(loaded, conflicts=False, prices=lambda *_: RATES, assumed_tokens=SIZE)
        except LampiError as refusal:
            assert refusal.diagnostic.kind == "limit", program(seed)
            continue
        for same_answers in runs:
            results = set()
            for outcome, store, spent, effects in same_answers:
                kind = outcome.error and outcome.error.kind
                if outcome.status != "stopped":
                    results.add(repr((outcome.status, outcome.value, kind, store)))
                if kind == "type":
                    yield "stuck"
                if kind == "conflict" and report.confluent:
                    yield "a race was certified"
                if kind == "conflict" and "`" in outcome.error.message and not refused(loaded):
                    yield "a race on a shared cell was let through"
                yield from effects - set(report.effects)
                for (name, measure), amount in spent.items():
                    bound = report.cost.agents.get(name) if name else report.cost
                    limit = getattr(bound, measure) if bound else 0
                    if limit is not None and amount > limit and spent[name, "input_tokens"] < 10**6:
                        yield f"{measure} of {name}: {amount} > {limit} in {detail[0]}"
            if report.confluent and len(results) > 1:
                yield f"certified, but gives {results}"


def refused(loaded, judge=admit):
    try:
        judge(loaded)
    except LampiError:
        return True
    return False


FALLBACKS = [analysis.DETAILS[start:] for start in range(len(analysis.DETAILS))]


def test_admit_refuses_what_check_refuses():
    for seed in range(FIRST, FIRST + PROGRAMS):
        loaded = load(program(seed))
        assert refused(loaded) == refused(loaded, check), program(seed)


def test_runs_stay_within_the_report(monkeypatch):
    for seed in range(FIRST, FIRST + PROGRAMS):
        assert not list(faults(seed, FALLBACKS, monkeypatch)), f"seed {seed}: {program(seed)}"


@pytest.mark.parametrize(
    ("module", "name", "bug"),
    [(parallel, "_CLASHES", {}), (loops, "count", lambda _: (1, 1))],
    ids=["races ignored", "loops cut short"],
)
def test_the_property_catches_a_planted_bug(module, name, bug, monkeypatch):
    monkeypatch.setattr(module, name, bug)
    assert any(any(faults(seed, FALLBACKS[:1], monkeypatch)) for seed in range(400))
