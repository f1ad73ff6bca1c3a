"""Answers for a run that calls no model: from a script, a seed, or the rule of `cek.simulation`."""

from collections import Counter

from attrs import define, field

from calculus.diagnostics import error
from calculus.syntax.signatures import TEXT
from cek.requests import Answer, Ask, Completion, Data, Fault
from cek.simulation import ONE_CALL, simulate
from cek.values.data import Mismatch, decode, to_json
from runtime.models.calls import message
from runtime.options import Options


@define
class Simulator:
    options: Options
    asked: Counter[str] = field(factory=Counter)
    """How often each agent has been asked."""

    def __call__(self, ask: Ask) -> Completion:
        script, name = self.options.answers, ask.agent.name
        if script and name in script:
            self.asked[name] += 1
            if not isinstance(script[name], list):
                return _scripted(ask, script[name])
            if self.asked[name] <= len(script[name]):
                return _scripted(ask, script[name][self.asked[name] - 1])
        if self.options.seed is None or ask.answer is None:
            return simulate(ask)
        from random import Random

        # Seeded by the call's place, so that no answer depends on the schedule, on overlap or on a resume.
        return simulate(ask, Random(f"{self.options.seed} {ask.id}").randrange)


def _scripted(ask: Ask, entry: Data) -> Completion:
    """An entry is the answer itself, `{"$fail": kind}`, or `{"$tool": name, "arguments": {…}}`."""
    if isinstance(entry, dict) and "$fail" in entry:
        return Fault(str(entry["$fail"]), str(entry.get("message", f"`{ask.agent.name}` failed by script")), ONE_CALL)
    try:
        if isinstance(entry, dict) and "$tool" in entry:
            if not ask.may_use_tools:
                raise ValueError("it can call no tool here")
            use = {"id": f"use_{len(ask.messages)}", "name": str(entry["$tool"])}
            use["arguments"] = to_json(entry.get("arguments", {}))
            return Answer(None, ONE_CALL, message("assistant", "", [use]))
        decode(ask.answer or TEXT, entry)
    except (Mismatch, ValueError) as problem:
        raise error("config", f"the scripted answer of `{ask.agent.name}` does not fit: {problem}", ask.span) from None
    return Answer(entry, ONE_CALL)
