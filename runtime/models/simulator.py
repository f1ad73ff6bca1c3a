"""Answers for a run that calls no model: from a script, a seed, or the rule of `cek.simulation`."""

from collections import Counter
from collections.abc import Mapping

from attrs import define, field

from calculus.data import Data
from calculus.diagnostics import error
from calculus.syntax.signatures import TEXT
from cek.requests import Answer, Ask, Completion, Fault, ToolUse, message
from cek.simulation import ONE_CALL, simulate
from cek.values.data import to_json
from cek.values.decoding import Mismatch, decode


@define
class Simulator:
    script: Mapping[str, Data]
    """By agent: a list of answers in order, or one answer for every call."""
    seed: int | None
    asked: Counter[str] = field(factory=Counter)
    """How often each agent has been asked."""

    def answer(self, ask: Ask) -> Completion:
        name = ask.agent.name
        if name in self.script:
            entries, turn = self.script[name], self.asked[name]
            self.asked[name] += 1
            if not isinstance(entries, list):
                return _scripted(ask, entries)
            if turn < len(entries):
                return _scripted(ask, entries[turn])
        if self.seed is None or ask.answer is None:
            return simulate(ask)
        from random import Random

        # Seeded by the call's place, so that no answer depends on the schedule, on overlap or on a resume.
        return simulate(ask, Random(f"{self.seed} {ask.id}").randrange)


def _scripted(ask: Ask, entry: Data) -> Completion:
    """An entry is the answer itself, `{"$fail": kind}`, or `{"$tool": name, "arguments": {…}}`."""
    if isinstance(entry, dict) and "$fail" in entry:
        return Fault(str(entry["$fail"]), str(entry.get("message", f"`{ask.agent.name}` failed by script")), ONE_CALL)
    try:
        if isinstance(entry, dict) and "$tool" in entry:
            if not ask.may_use_tools:
                raise ValueError("it can call no tool here")
            arguments = to_json(entry.get("arguments", {}))
            use: ToolUse = {"id": f"use_{len(ask.messages)}", "name": str(entry["$tool"]), "arguments": arguments}
            return Answer(None, ONE_CALL, message("assistant", "", [use]))
        decode(ask.answer or TEXT, entry)
    except (Mismatch, ValueError) as problem:
        raise error("config", f"the scripted answer of `{ask.agent.name}` does not fit: {problem}", ask.span) from None
    return Answer(entry, ONE_CALL)
