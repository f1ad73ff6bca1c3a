"""What the world can do with a call, as `verify` and `test` both need to know it.

This restates `runtime/policy/`, which lies beside this package and cannot be imported. The law `real-runs` holds the
two together.
"""

from calculus.syntax import signatures as s
from cek.values.kinds import Agent, Tool

NO_SUCH_TOOL, BAD_ARGUMENTS = "no such tool", "{"
"""The two slips that a model can make in calling a tool: a name that no tool can have, and JSON that is broken."""


def is_free_text(agent: Agent) -> bool:
    """Such an answer is never blank. A blank reply is the failure `empty`."""
    return agent.answer is None or (agent.answer == s.TEXT and not agent.validator)


def failure_kinds(called: Agent | Tool) -> list[str]:
    if isinstance(called, Tool):
        return ["tool"] * (not called.human) + ["declined"] * (called.needs_a_person or not _can_repeat(called))
    kinds = ["provider", "truncated", "refused", "invalid", "tools"]
    return kinds + ["empty"] * is_free_text(called) + ["tool"] * bool(called.validator)


def _can_repeat(tool: Tool) -> bool:
    """Any other may be cut off by a crash, and a person may then decline to run it again."""
    return tool.readonly or tool.idempotent
