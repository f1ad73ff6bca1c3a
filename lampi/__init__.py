"""A small λ/π-calculus for multi-agent LLM programs that cannot race, deadlock or overspend.

Each public name is imported when it is first used, so that the command line starts quickly.
"""

from importlib import import_module
from typing import Any

_MODULES = {
    "calculus.diagnostics": ["LampiError"],
    "calculus.normalizer": ["normalize"],
    "lampi.api": [
        "Call", "Event", "Question", "Reply", "Result",
        "aresume", "arun", "check", "load", "recording", "replay", "resume", "run",
    ],
    "lampi.batches": ["abatch", "batch"],
    "lampi.cluster": ["Temporal"],
    "lampi.teams.agents": ["DocumentSearch", "Lam", "WebSearch"],
    "lampi.teams.channels": ["Channel", "Receive", "Send"],
    "lampi.teams.chats": [
        "Consensus", "Debate", "Dialogue", "DialogueSimulator", "GroupChat", "PrisonersDilemma", "Vote",
    ],
    "lampi.teams.coordinators": [
        "Chain", "FullyConnected", "Hierarchy", "Panel", "PhasedCoordinator", "SequentialCoordinator", "Star",
    ],
    "lampi.teams.flow": ["AsyncPar", "Fst", "Guard", "Handoff", "If", "Loop", "Pair", "Par", "Route", "Snd", "Whole"],
    "lampi.teams.memory": ["Memory", "SharedMemory"],
    "lampi.teams.steps": ["Compose", "Tool"],
    "lampi.verifying": ["follow", "verify"],
}  # fmt: skip
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lampi' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
