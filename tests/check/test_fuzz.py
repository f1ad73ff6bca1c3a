"""Damaged programs end in a report or a diagnostic, and those that pass do not get stuck."""

import os
import re
from random import Random

from calculus.check import check
from calculus.diagnostics import LampiError
from calculus.program import load
from cek.machine import Machine
from cek.simulation import finish
from tests.check.programs import HEADER, program

FIRST, PROGRAMS = int(os.environ.get("LAMPI_FIRST_SEED", 0)), int(os.environ.get("LAMPI_PROGRAMS", 300))
ODD = [
    "1e308", "-1", "0.5", "1e-320", "9" * 400, "[]", "()", "(1, 2)", "{k: 1}", "{k: a}.k", "{{k: 1} with k: 2}.k", "x",
    "(fail \"\")", "id", "fst", "sort", "length", "offer", "show", "Y_1000000", "Y_(0.5)", "(\\r. r.k)", "(\\f. f f)",
    "(let f : a -> a ! {} = \\z. z in f)", "(let f : Text -> Text ! {llm, read x} = a in f)",
    "(timeout 1)", "(number \"1\")",
    "(agent c {tools: [look], max_tool_calls: length input})", "(agent c {max_tokens: 1e300, retries: -1})", "(1 / 3)",
    "(agent c {price: {input: 0.1, output: length input}, model: input})", "(agent c -> [Int] {name: input})", "hash",
    "(tool t : Text -> Text {run: a})", "(select c?(m) -> m, c?(m) -> m end)", "(1e308 * 10)", "(5 // 0.001)",
    "(2 % -3)",
]  # fmt: skip


def damaged(seed):
    """A random program, with a bracketed part or two swapped for another, or for something odd."""
    random, body = Random(seed), program(seed).removeprefix(HEADER)
    for _ in range(random.randint(1, 2)):
        parts = list(re.finditer(r"\([^()\\]*\)", body))
        part = random.choice(parts)
        other = random.choice(ODD) if random.random() < 0.8 else random.choice(parts)[0]
        other += " " + part[0] if random.random() < 0.3 else ""
        body = f"{body[: part.start()]} ({other}){body[part.end() :]}"
    return f"{HEADER}let c = nu(c, 1). c\n{body}"


def test_damaged_programs():
    passed = 0
    for seed in range(FIRST, FIRST + PROGRAMS):
        try:
            loaded = load(damaged(seed))
            report = check(loaded, conflicts=False)
        except LampiError as refusal:
            assert refusal.diagnostic.span and refusal.diagnostic.render(), damaged(seed)
            continue
        passed += 1
        assert report.render() and report.to_json()
        machine = Machine(loaded.term("input"), max_steps=3000)
        outcome = finish(machine)
        assert not (outcome.error and outcome.error.kind == "type"), damaged(seed)
        assert report.cost.calls is None or machine.cost.calls <= report.cost.calls, damaged(seed)
    assert PROGRAMS / 20 < passed < PROGRAMS
