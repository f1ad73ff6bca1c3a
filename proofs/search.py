"""Runs a property under Hypothesis, and keeps the smallest counterexample as text."""

from collections.abc import Callable
from typing import TypeAlias

from attrs import asdict, frozen
from hypothesis import HealthCheck, Phase, Verbosity, given, settings
from hypothesis import seed as with_seed
from hypothesis import strategies as st
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.errors import Unsatisfiable, UnsatisfiedAssumption
from platformdirs import user_cache_path

Property: TypeAlias = Callable[[st.DataObject], None]
"""Draws what it needs, and raises `Refuted` if it does not hold."""


class Refuted(AssertionError):
    """Its text is a counterexample, written for people."""


def require(holds: bool, explain: Callable[[], str]) -> None:
    if not holds:
        raise Refuted(explain())


@frozen
class Evidence:
    examples: int
    """How many the property held for, before any counterexample."""
    skipped: int
    """How many did not meet its conditions."""
    counterexample: str | None

    def to_json(self) -> dict[str, object]:
        return asdict(self)


def keep_caches_away() -> None:
    """Left to itself, Hypothesis makes a folder in the one that a command is run from."""
    set_hypothesis_home_dir(user_cache_path("lampi") / "hypothesis")


def search(prop: Property, examples: int, seed: int = 0, shrink: bool = True) -> Evidence:
    """The same seed draws the same examples."""
    held = skipped = 0
    found: str | None = None

    @with_seed(seed)
    @settings(
        max_examples=examples,
        phases=[Phase.generate, Phase.shrink] if shrink else [Phase.generate],
        deadline=None,
        database=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    @given(st.data())
    def attempt(data: st.DataObject) -> None:
        nonlocal held, skipped, found
        try:
            prop(data)
        except UnsatisfiedAssumption:
            skipped += found is None
            raise
        except Refuted as refuted:
            found = str(refuted)
            raise Refuted from None  # from one place, so that any counterexample may shrink into any other
        held += found is None

    try:
        attempt()
    except (Refuted, Unsatisfiable):
        return Evidence(held, skipped, found)
    return Evidence(held, skipped, None)
