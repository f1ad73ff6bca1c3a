"""A small λ/π-calculus for multi-agent LLM programs that cannot race, deadlock or overspend.

Each public name is imported when it is first used, so that the command line starts quickly.
"""

import os
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any

_MODULES = {
    "calculus.diagnostics": ["LampiError"],
    "calculus.reduction.normalizer": ["normalize"],
    "lampi.api": [
        "Call", "Event", "Question", "Reply", "Result",
        "aresume", "arun", "check", "load", "recording", "replay", "resume", "run",
    ],
    "lampi.batches": ["abatch", "batch"],
    "lampi.temporal.cluster": ["Temporal"],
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
    "runtime.models.prices": ["Usage"],
    "lampi.verifying": ["follow", "verify"],
}  # fmt: skip
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("lampi")
    if name not in _HOMES:
        raise AttributeError(f"module 'lampi' has no attribute {name!r}")
    found = globals()[name] = getattr(import_module(_HOMES[name]), name)
    return found


def __dir__() -> list[str]:
    return __all__


def _find_own_packages() -> None:
    """Four of lampi's packages have everyday names, and a script's own folder comes first on Python's path."""
    root = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
    as_command = sys.argv[:1] == ["-m"] and sys.orig_argv[-len(sys.argv)] in ("lampi", "-mlampi")
    if as_command and not sys.flags.safe_path and os.path.realpath(sys.path[0]) != root:
        del sys.path[0]  # `python -m lampi` then finds what the `lampi` command does
    for name in ("calculus", "cek", "proofs", "runtime"):
        spec = sys.modules[name].__spec__ if name in sys.modules else find_spec(name)
        found = spec and spec.origin
        if found and os.path.realpath(found) != os.path.realpath(os.path.join(root, name, "__init__.py")):
            raise ImportError(f"{found} hides lampi's own package `{name}`; give it another name")


_find_own_packages()
