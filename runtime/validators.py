"""An agent's `validator`, which holds its answers to rules that a type cannot state.

It is the user's Python, so it is called as a tool is: it is found, lent, refused and sent to a worker in the same way.
But the machine never hears of it. The journal has the answer that passed, so a replay needs no validator. It also has
the answer as the model wrote it, so a resume or a fork can validate that again and need not pay for another.
"""

from calculus.syntax import signatures as s
from cek.values.kinds import Agent, Tool

ANSWER = s.Variable("answer")
"""What such a tool takes. No tool of a program can have this type."""


def validator_of(agent: Agent) -> Tool:
    """It gives `{broken: why}`, or `{answer: data}` with the defaults filled in."""
    return Tool(f"validator of {agent.name}", ANSWER, s.ANY_JSON, agent.span, python=agent.validator, readonly=True)
