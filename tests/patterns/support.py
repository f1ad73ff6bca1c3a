from collections import Counter
from pathlib import Path

import lampi

EXAMPLES = Path(__file__).parents[2] / "examples"


class Model:
    """Stands in for every model. An agent's script is one reply, a list of them (the last repeats), or a function
    of the call. With none, `a` says a1, a2 and so on."""

    def __init__(self, **scripts):
        self.scripts, self.calls, self.count = scripts, [], Counter()

    def __call__(self, call):
        self.calls.append(call)
        self.count[call.agent] += 1
        script = self.scripts.get(call.agent, f"{call.agent}{self.count[call.agent]}")
        if isinstance(script, list):
            script = script[min(self.count[call.agent], len(script)) - 1]
        return script(call) if callable(script) else script

    @property
    def speakers(self):
        return [call.agent for call in self.calls]

    def to(self, agent):
        """The last message of each of an agent's requests."""
        return [call.text for call in self.calls if call.agent == agent]

    def turns(self, agent, index=-1):
        call = [call for call in self.calls if call.agent == agent][index]
        return [(message["role"], message["text"]) for message in call.messages]


def lams(names):
    return [lampi.Lam(name, f"You are {name}.") for name in names.split()]


def senders(result):
    return [said["sender"] for said in result["transcript"]]


def use(name, arguments):
    """A reply that calls a tool."""
    return lampi.Reply(uses=[{"id": "use_1", "name": name, "arguments": arguments}])
