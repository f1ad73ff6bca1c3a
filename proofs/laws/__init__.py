"""The calculus's claims about itself, as properties. Each one's docstring is its statement."""

import traceback

from attrs import frozen
from hypothesis import strategies as st
from hypothesis.errors import HypothesisException

from proofs.laws import agreeing, checking, equations, exploring, reducing
from proofs.search import Evidence, Property, Refuted, search

EXAMPLES = 100
_PATIENCE = 1_000
"""How many examples a false claim is given, at least."""


@frozen
class Law:
    prop: Property
    false: bool = False
    """It is listed to be refuted."""

    @property
    def name(self) -> str:
        return self.prop.__name__.replace("_", "-")

    @property
    def statement(self) -> str:
        return self.prop.__doc__ or ""

    def test(self, examples: int = EXAMPLES, seed: int = 0, shrink: bool = True) -> Evidence:
        return search(self._guarded, max(examples, _PATIENCE) if self.false else examples, seed, shrink)

    def verdict(self, evidence: Evidence) -> str:
        """`holds` and `refuted` are the good ones."""
        if evidence.counterexample is not None:
            return "refuted" if self.false else "broken"
        return "unrefuted" if self.false else "holds" if evidence.examples else "untested"

    def _guarded(self, data: st.DataObject) -> None:
        """A crash breaks a law, but refutes no false claim."""
        drawn = _Recorder(data)
        try:
            self.prop(drawn)  # type: ignore[arg-type]
        except (Refuted, HypothesisException):
            raise
        except Exception:
            if self.false:
                raise
            raise Refuted("\n".join([*map(str, drawn.values), traceback.format_exc(limit=-4)])) from None


class _Recorder:
    def __init__(self, data: st.DataObject) -> None:
        self.data = data
        self.values: list[object] = []

    def draw(self, strategy: st.SearchStrategy[object]) -> object:
        self.values.append(self.data.draw(strategy))
        return self.values[-1]


_TRUE = (
    *(reducing.round_trip, reducing.renaming, reducing.church_rosser, reducing.normalizer),
    *(agreeing.specification, agreeing.engines, agreeing.overlap),
    *(checking.acceptance, checking.preservation, checking.type_safety, checking.effects),
    *(checking.cost_bound, checking.loop_bound, checking.cost_monotonicity, checking.certificate, checking.footprints),
    checking.deadlock_freedom,
    *(equations.pair_confluence, equations.forked_store, equations.determinacy),
    *(equations.composition, equations.unfolding, equations.pair_symmetry, equations.scope_extrusion),
    *(exploring.order_reduction, exploring.exploration, exploring.verdicts, exploring.proofs_hold),
)
_FALSE = (
    equations.disjoint_writes,
    equations.independent_halves,
    exploring.timeouts_do_not_race,
    equations.symmetry_of_failures,
    equations.symmetry_over_channels,
    exploring.exploration_is_exact,
    equations.channels_are_enough,
    equations.determinate_is_live,
    equations.beta_for_effects,
)
LAWS = {law.name: law for law in [*map(Law, _TRUE), *[Law(prop, false=True) for prop in _FALSE]]}
