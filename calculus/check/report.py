"""What `check` found, for programs and for people."""

from collections.abc import Iterator, Mapping
from decimal import ROUND_CEILING, ROUND_HALF_UP, Decimal
from math import inf
from typing import Any

from attrs import evolve, field, frozen

from calculus.check.flow.agents import DOLLAR, WINDOW
from calculus.check.flow.analysis import Analysis
from calculus.check.flow.usage import WORLD, Place
from calculus.check.flow.values import NUMBER_SIZE
from calculus.diagnostics import Diagnostic, printable
from calculus.media import PICTURE
from calculus.source import NOWHERE
from calculus.syntax.signatures import EFFECTS, Signature

_SHOWN = 5  # reasons of one sort, for people
_AGENTS_SHOWN = 20


@frozen
class Bound:
    """The most that a run can take. None is no bound."""

    calls: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    usd: Decimal | None = None
    agents: Mapping[str, "Bound"] = field(factory=dict)
    """Each agent's own worst case. They need not all happen in one run, so they may add up to more than the whole."""
    unbounded: tuple[Diagnostic, ...] = ()
    """Why something above is None."""
    assumptions: tuple[str, ...] = ()
    """What the bounds on input tokens and dollars rest on. Those on calls and output tokens rest on nothing."""
    expected_usd: Decimal | None = None
    """What a typical run costs. It is no bound."""
    expected_assumptions: tuple[str, ...] = ()
    """What that rests on, or why it is None."""

    def expecting(self, usd: Decimal | None, assumptions: tuple[str, ...]) -> "Bound":
        capped = usd if usd is None or self.usd is None else min(usd, self.usd)
        return evolve(self, expected_usd=capped, expected_assumptions=assumptions)

    def figures(self) -> dict[str, Any]:
        usd = None if self.usd is None else float(self.usd)
        return {"calls": self.calls, "input_tokens": self.input_tokens, "output_tokens": self.output_tokens, "usd": usd}


@frozen
class Report:
    type: str
    signature: Signature
    effects: tuple[str, ...]
    reasons: tuple[Diagnostic, ...]
    """Why the certificate is withheld."""
    cost: Bound
    deadlocks: tuple[Diagnostic, ...]
    """Where and why freedom from deadlock is not proved."""

    @property
    def deadlock_free(self) -> bool:
        """No run ends as a deadlock, whatever the schedule and the answers, and whichever calls fail."""
        return not self.deadlocks

    @property
    def confluent(self) -> bool:
        """Given the same answers, every schedule has the same outcome. That may be a failure or a deadlock."""
        return not self.reasons

    def to_json(self) -> dict[str, Any]:
        cost = self.cost
        return {
            "status": "ok",
            "type": self.type,
            "effects": list(self.effects),
            "confluent": self.confluent,
            "reasons": [_with_places(reason) for reason in self.reasons],
            "deadlock_free": self.deadlock_free,
            "deadlocks": [_with_places(reason) for reason in self.deadlocks],
            "cost": {
                **cost.figures(),
                "agents": {name: bound.figures() for name, bound in cost.agents.items()},
                "unbounded": [reason.to_json() for reason in cost.unbounded],
                "assumptions": list(cost.assumptions),
                "expected_usd": None if cost.expected_usd is None else float(cost.expected_usd),
                "expected_assumptions": list(cost.expected_assumptions),
            },
            "error": None,
        }

    def render(self) -> str:
        return printable("\n".join(self._lines()))

    def __str__(self) -> str:
        return self.render()

    def _lines(self) -> Iterator[str]:
        cost = self.cost
        yield f"type       {self.type}"
        yield f"effects    {', '.join(self.effects) or 'none'}"
        yield "confluent  " + ("not proved" if self.reasons else "yes: the same answers give the same outcome")
        yield "deadlock   " + ("not ruled out" if self.deadlocks else "none, on any schedule and for any answers")
        yield f"cost       {in_words(cost)}"
        if len(cost.agents) > 1:
            names = list(cost.agents)[:_AGENTS_SHOWN]
            for name in names:
                yield f"             {name:<{max(map(len, names))}}  {in_words(cost.agents[name])}"
            if len(cost.agents) > len(names):
                yield f"             and {len(cost.agents) - len(names):,} more agents, which --json lists"
        for index, assumption in enumerate(cost.assumptions):
            yield f"{'' if index else 'assuming':<11}{assumption}"
        if cost.expected_assumptions:
            typical = cost.expected_usd is not None and _dollars(cost.expected_usd, ROUND_HALF_UP)
            yield f"expected   {f'about {typical} for a typical run, with' if typical else 'not estimated:'}"
            yield from (f"{'':<13}{assumption}" for assumption in cost.expected_assumptions)
        for title, reasons in (
            ("not proved", (*self.reasons, *[one for one in self.deadlocks if one not in self.reasons])),
            ("no bound", cost.unbounded),
        ):
            for reason in reasons[:_SHOWN]:
                yield "\n" + reason.render(title)
            if len(reasons) > _SHOWN:
                yield f"\nand {len(reasons) - _SHOWN:,} more reasons, which --json lists"


def _with_places(reason: Diagnostic) -> dict[str, Any]:
    spans = [label.span for label in reason.labels if label.span is not NOWHERE]
    places = [{"file": span.source.name, "line": span.line, "column": span.column} for span in spans]
    return {**reason.to_json(), "places": places}


def in_words(bound: Bound) -> str:
    if bound.calls is None:
        return "no bound on model calls"
    if bound.calls == 0:
        return "no model calls"
    parts = [f"at most {bound.calls:,} call{'s' * (bound.calls != 1)}"]
    if bound.output_tokens is not None:
        parts.append(f"{bound.output_tokens:,} output tokens")
    if bound.usd is None:
        return ", ".join([*parts, "no bound on dollars"])
    return ", ".join([*parts, _dollars(bound.usd, ROUND_CEILING)])


def _dollars(usd: Decimal, rounding: str) -> str:
    unit = Decimal("0.01" if usd >= 1 or not usd else "0.0001")
    return f"${(usd / unit).to_integral_value(rounding) * unit:,.{-unit.adjusted()}f}"


def effects(analysis: Analysis) -> tuple[str, ...]:
    """Cells and channels that a library makes for itself are its own affair."""
    touches = [touch for touch in analysis.found.touches if touch.place is not WORLD]
    named = {touch.effect for touch in touches if touch.action == "tool" or not _in_library(touch.place)}
    return tuple(sorted(named, key=lambda effect: (EFFECTS.index(effect.split()[0]), effect)))


def _in_library(place: Place) -> bool:
    return place.span.source.library and place.span is not NOWHERE and not place.shared


def bound(analysis: Analysis, size: int, takes_input: bool) -> Bound:
    found, cost = analysis.found, analysis.cost
    capped = "window" in found.assumed

    def of(name: str | None) -> Bound:
        nonlocal capped
        calls, sent, output, usd, ceiling = (
            cost.get((name, measure), 0) for measure in ("calls", "input", "output", "usd", "ceiling")
        )
        capped = capped or sent > calls * WINDOW or ceiling < usd
        counts = (None if count == inf else int(count) for count in (calls, min(sent, calls * WINDOW), output))
        usd = min(usd, ceiling)
        dollars = None if usd == inf else Decimal(f"{-(-int(usd) * 10**6 // DOLLAR)}e-6")  # rounded up
        return Bound(next(counts), next(counts), next(counts), dollars)

    names = {key[0] for key in cost if isinstance(key, tuple) and key[0] is not None}
    dearest = sorted(names, key=lambda name: (-cost[name, "usd"], -cost[name, "calls"], name))
    whole = evolve(of(None), agents={name: of(name) for name in dearest})
    unbounded = list(found.unpriced) if whole.usd is None or whole.output_tokens is None else []
    if whole.calls is None:
        unbounded = list(found.unbounded) or [Diagnostic("cost", "the calls go past any number worth stating")]
    elif whole.usd is None and not unbounded:
        unbounded = [Diagnostic("cost", "the dollars go past any number worth stating")]
    sized = ["the input"] * takes_input + ["a tool's result"] * ("tool" in found.assumed) + ["an error's message"]
    assumptions = [
        f"at most {size:,} tokens in {', '.join(sized[:-1])}{' or ' * (len(sized) > 1)}{sized[-1]}",
        f"an answer takes at most its `max_tokens` wherever it is quoted, and a number at most {NUMBER_SIZE}",
        *[f"a file that is not given here takes at most {size + PICTURE:,} tokens: one image, or one page"]
        * ("file" in found.assumed),
        *[f"a text of no known size fills a request of {WINDOW:,} tokens, and no model takes more"] * capped,
    ]
    return evolve(whole, unbounded=tuple(unbounded), assumptions=tuple(assumptions) if whole.calls else ())
