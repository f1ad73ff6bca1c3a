"""Parallel branches: where one's footprint meets another's, there is a race to refuse or a certificate to withhold."""

from collections.abc import Callable, Sequence
from math import inf
from typing import NamedTuple

from calculus.check.flow import acts
from calculus.check.flow.acts import Act
from calculus.check.flow.run import Run
from calculus.check.flow.usage import WORLD, Access, Footprint, Touch
from calculus.check.flow.values import Value
from calculus.diagnostics import Diagnostic, Label
from calculus.source import Span

_CLASHES = {
    "read": ("write",),
    "write": ("write", "read"),
    "send": ("send", "close"),
    "close": ("send",),
    "recv": ("recv",),
    "look": ("change",),
    "change": ("change", "look"),
}
"""Channels with one sender and one receiver at a time form a Kahn network, whose outcome no schedule can change."""
_VERBS = {"read": "reads", "write": "writes", "send": "sends on", "recv": "receives from", "close": "closes"}
_ORDER_THEM = "run them in order with `;`, or send the value over a channel."
_ACCEPT_IT = "If any order will do, say so with `racy (…)`, and change the cell with `update`, which loses no change."


class _Side(NamedTuple):
    order: int
    branch: Span
    touch: Touch
    access: Access

    def label(self, run: Run) -> Label:
        action, place = self.touch
        doing = f"calls `{self.access.by}`" if place is WORLD else f"{_VERBS[action]} {_name(self.touch)}"
        at, branch = self.access.span, self.branch
        if branch.source.library or at.source.library:
            return Label(run.here(at if branch.source.library else branch), doing)
        if at.source is not branch.source:
            return Label(branch, f"{doing} ({at})")
        return Label(branch, doing if at.line == branch.line else f"{doing} (line {at.line})")


def side_by_side(run: Run, branch: Callable[[int], Value], spans: Sequence[Span], limit: float = inf) -> list[Value]:
    """`limit` is the fewest that may be let run at once."""
    order = range(len(spans))
    if not order:
        return []
    # Passes alternate in direction, so that values get down a chain of channels whichever way it is written.
    measured = {
        index: run.measure(lambda: branch(index))  # noqa: B023 (it is called at once)
        for index in (reversed(order) if run.study.passes % 2 else order)
    }
    judge(run, [measured[index][1].footprint for index in order], spans)
    branches = [measured[index][1].take_act() for index in order]
    run.usage.then(acts.par(branches) if limit >= len(order) else some_of(branches, len(order), len(order), limit))
    for index in order:
        run.usage.add(measured[index][1])
    return [measured[index][0] for index in order]


def some_of(branches: Sequence[Act], fewest: float, most: float, limit: float) -> Act:
    """Any number of some branches, side by side. Past a limit, those that have not started are as good as absent."""
    return acts.repeat(acts.either(branches), fewest if limit >= most else min(fewest, 1), most, parallel=True)


def judge(run: Run, footprints: Sequence[Footprint], spans: Sequence[Span]) -> None:
    """Judge branches that have a footprint each."""
    order = range(len(spans))
    largest = max(order, key=lambda index: len(footprints[index]))
    seen: dict[Touch, _Side] = {}
    for index in order:
        if index == largest:
            continue
        sides = [_Side(index, spans[index], touch, access) for touch, access in footprints[index].items()]
        for side in sides:
            for action in _CLASHES.get(side.touch.action, ()):
                rival = Touch(action, side.touch.place)
                if rival in seen:
                    _clash(run, seen[rival], side)
                if rival in footprints[largest]:
                    _clash(run, _Side(largest, spans[largest], rival, footprints[largest][rival]), side)
        seen |= {side.touch: side for side in sides if side.touch not in seen or side.access.sure}


def copies(run: Run, footprint: Footprint, given: Sequence[Value]) -> None:
    """Judge several branches that one footprint describes."""
    private = run.private(footprint, given)
    for touch, access in footprint.items():
        if touch.action in _CLASHES.get(touch.action, ()) and touch.place not in private:
            _clash(run, _Side(0, run.site, touch, access), _Side(1, run.site, touch, access))


def _clash(run: Run, a: _Side, b: _Side) -> None:
    left, right = (a, b) if a.order < b.order else (b, a)
    labels: tuple[Label, ...] = right.label(run), left.label(run)
    if labels[0] == labels[1]:
        labels = (Label(labels[0].span, f"more than one branch {labels[0].text}"),)
    (action, place), name, sure = a.touch, _name(a.touch), a.access.sure and b.access.sure
    found, hint = run.found.reasons, ""
    run.heap.disorder(place)
    run.found.contested.add(place)
    if place is WORLD:
        message = "two branches call tools, and one may change what the other sees"
        hint = "mark a tool that changes nothing with `readonly: true`"
    elif action not in ("read", "write"):
        both = "receive from" if action == "recv" else "send on" if action == b.touch.action else "send on and close"
        message = f"two branches {'' if sure else 'may '}{both} {name}, in either order"
    elif run.racy:
        message = f"branches inside `racy` {'' if sure else 'may '}share {name}"
    elif place.shared or sure:
        found, message = run.found.conflicts, f"these branches {'' if sure else 'may '}race on {name}"
        hint = f"{_ORDER_THEM}\n{_ACCEPT_IT}\n`lampi verify` shows the outcomes."
    else:
        message = f"two branches may share {name}"
        run.found.doubt = True
        hint = "the run will fail with `conflict` if they do"
    if (told := (message, left.branch, right.branch)) not in run.found.told:
        run.found.told.add(told)
        found[Diagnostic("conflict", message, labels, hint)] = None


def _name(touch: Touch) -> str:
    nameless = "a cell" if touch.action in ("read", "write") else "a channel"
    return f"`{touch.place.name}`" if touch.place.name else nameless
