"""Talks to the executable that `.ci/lean` builds from proofs/lean."""

import atexit
import json
import os
import subprocess
from functools import cache
from pathlib import Path
from typing import NamedTuple

from calculus.data import literal
from calculus.reduction.values import failure, unquote
from calculus.syntax import terms as t
from calculus.syntax.walk import subterms
from cek.requests import Answer, Cost, Fault
from cek.values.data import canonical_json
from proofs.runs import Ending
from tests.lean.core import to_data, translate

ROOT = Path(__file__).parents[2]
PROJECT = ROOT / "proofs/lean"
LEAN = Path(os.environ.get("LAMPI_TEST_LEAN", ROOT / ".cache/lean"))
_FUEL = 20_000  # steps, over all schedules


class Oracle(NamedTuple):
    """The question q gets the reply at q, modulo their number. A reply is a number or a kind of failure, and a cost."""

    replies: list[tuple[int | str, int]]

    def __call__(self, request):
        reply, tokens = self._reply(int(request.messages[-1]["text"]))
        cost = Cost(output_tokens=tokens)
        return Fault(reply, "", cost) if isinstance(reply, str) else Answer(reply, cost)

    def by_substitution(self, agent, arguments):
        reply, _ = self._reply(unquote(arguments[0]))
        return failure(reply) if isinstance(reply, str) else literal(reply)

    def to_json(self):
        return [
            {
                "result": {"failed": {"kind": reply}} if isinstance(reply, str) else {"ok": {"value": reply}},
                "cost": cost,
            }
            for reply, cost in self.replies
        ]

    def _reply(self, question):
        return self.replies[question % len(self.replies)]


class Report(NamedTuple):
    endings: set[tuple[Ending, int]]
    """Of every schedule, each with its cost."""
    store_independent: bool
    point_to_point: bool


def run(term, oracle):
    """None if the program has too many schedules."""
    found = _ask({"run": {"program": translate(term), "answers": oracle.to_json(), "fuel": _FUEL}})
    if found is None:
        return None
    names = [part.name for part in subterms(term) if isinstance(part, t.Shared)]
    reduction, machine = ({_ending(one, names) for one in found[engine]} for engine in ("reduction", "machine"))
    assert reduction == machine, "the executable does not do what was proved"
    return Report(reduction, found["storeIndependent"], found["pointToPoint"])


def reducts(term, free):
    return _ask({"reducts": {"term": translate(term, free)}})


def _ending(found, names):
    """The `shared` cells are the first that a program makes."""
    store = canonical_json({name: to_data(value) for name, value in zip(names, found["cells"], strict=False)})
    match found["result"]:
        case {"ok": {"value": value}}:
            ending = Ending("ok", canonical_json(to_data(value)), "", store)
        case {"failed": {"kind": kind}}:
            ending = Ending("failed", kind, "", store)
        case None:
            ending = Ending("deadlock", "", "", store)
    return ending, found["cost"]


def _ask(request):
    process = _process()
    print(json.dumps(request), file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


@cache
def _process():
    executable = ROOT / "build/lean/bin/model"
    assert executable.exists(), "run .ci/lean first"
    process = subprocess.Popen([executable], stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8")
    atexit.register(process.communicate)
    return process
