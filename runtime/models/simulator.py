"""Answers for a run that calls no model: from a script, a seed, or the rule of `cek.simulation`."""

from collections import Counter
from collections.abc import Mapping

from attrs import define, field

from calculus.data import Data
from calculus.diagnostics import error
from calculus.syntax.signatures import TEXT
from cek.requests import FREE, Answer, Ask, Completion, Fault, ToolUse, Use, message
from cek.simulation import ONE_CALL, simulate
from cek.values.data import to_json
from cek.values.decoding import Mismatch, decode
from runtime.identity import name_of


@define
class Simulator:
    script: Mapping[str, Data]
    """By agent or tool: a list of answers in order, or one answer for every call."""
    seed: int | None
    asked: Counter[str] = field(factory=Counter)
    """How often each of them has been asked."""

    def answer(self, request: Ask | Use) -> Completion:
        name = name_of(request)
        if name in self.script:
            entries, turn = self.script[name], self.asked[name]
            self.asked[name] += 1
            if not isinstance(entries, list):
                return _scripted(request, entries)
            if turn < len(entries):
                return _scripted(request, entries[turn])
        if self.seed is None:
            return simulate(request)
        from random import Random

        # Seeded by the call's place, so that no answer depends on the schedule, on overlap or on a resume.
        return simulate(request, Random(f"{self.seed} {request.id}").randrange)


def _scripted(request: Ask | Use, entry: Data) -> Completion:
    """An entry is the answer itself, `{"$fail": kind}`, or `{"$tool": name, "arguments": {…}}`."""
    name = name_of(request)
    signature, cost = (request.answer or TEXT, ONE_CALL) if isinstance(request, Ask) else (request.tool.result, FREE)
    if isinstance(entry, dict) and "$fail" in entry:
        return Fault(str(entry["$fail"]), str(entry.get("message", f"`{name}` failed by script")), cost)
    try:
        if isinstance(entry, dict) and "$tool" in entry:
            if not (isinstance(request, Ask) and request.may_use_tools):
                raise ValueError("it can call no tool here")
            arguments = to_json(entry.get("arguments", {}))
            use: ToolUse = {"id": f"use_{len(request.messages)}", "name": str(entry["$tool"]), "arguments": arguments}
            return Answer(None, cost, message("assistant", "", [use]))
        decode(signature, entry)
    except (Mismatch, ValueError) as problem:
        raise error("config", f"the scripted answer of `{name}` does not fit: {problem}", request.span) from None
    return Answer(entry, cost)
