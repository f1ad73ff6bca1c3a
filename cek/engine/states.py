"""The states of the CEK machine.

    ⟨e, ρ, κ⟩   about to evaluate a term     (the rule of e, ρ, κ)
    ⟨v, κ⟩      about to return a value      (the rule of κ's top frame, v, κ)
    ⟨op, κ⟩     waiting for the scheduler    (None, op, κ)

So a state carries its own transition, and a step is `rule(subject, kont)`. An environment ρ is a tuple of values. A
continuation κ is its top frame: a tuple that starts with the rule that takes a value, and ends with the frame below it.
Nothing here is ever changed in place, so a state that was kept stays valid, and the stepper can go back to it.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from cek.values.kinds import Value

Env: TypeAlias = tuple[Value, ...]
Frame: TypeAlias = tuple[Any, ...]
Rule: TypeAlias = Callable[[Any, Frame], "State"]
State: TypeAlias = tuple[Rule | None, Any, Frame]

RULE, BELOW = 0, -1
"""The two places that every frame has."""


def returning(value: Value, kont: Frame) -> State:
    """⟨v, κ⟩"""
    return kont[RULE], value, kont


def is_returning(state: State) -> bool:
    rule, _, kont = state
    return rule is kont[RULE]
