"""Channels: making them, sending, receiving and closing.

A loop that is driven by a channel has no bound of its own. But each message is received only once, so what it costs to
handle one is charged to those who send.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from math import inf
from typing import NamedTuple

from attrs import define

from calculus.check.flow import acts
from calculus.check.flow import values as v
from calculus.check.flow.acts import FAIL, SKIP, Form
from calculus.check.flow.amounts import substitute, symbols
from calculus.check.flow.heap import STORES
from calculus.check.flow.operations import count
from calculus.check.flow.parallel import copies
from calculus.check.flow.run import Run
from calculus.check.flow.usage import ARGUMENT, Place, Usage
from calculus.check.flow.values import UNIT, Kind, Value
from calculus.source import NOWHERE, Span
from calculus.syntax import terms as t


@define(eq=False)
class Binding:
    """One run of a `nu`, or one message that is received. Inside its scope it tells its channels from their like."""

    place: Place = ARGUMENT
    """What a `nu` makes."""


class End(NamedTuple):
    """A channel, as a process holds it."""

    place: Place
    binding: Binding | None


class Guard(NamedTuple):
    """A send, a receive or a `close`."""

    action: str
    ends: tuple[End, ...]
    """The channels that it may be on."""
    span: Span
    carried: frozenset[End] = frozenset()
    """The channels in the message that it sends."""
    binds: Binding | None = None
    """Stands for the message that it receives, if that holds a channel."""

    @property
    def places(self) -> list[Place]:
        return [end.place for end in self.ends]


class Offer(NamedTuple):
    """An arm of a `select`."""

    channel: Value
    span: Span
    message: Value | None
    """What it sends, unless it receives."""


def new(run: Run, channel: Value, capacity: Value, scope: Callable[[Value], Value]) -> Value:
    """`nu`"""
    binding, bounds = Binding(channel.tag), (*count(capacity), *channel.tag.capacity)
    channel.tag.capacity = min(bounds), max(bounds)
    if v.interval(capacity).low < 0 or not v.interval(capacity).whole:
        run.usage.may_fail()
    value, usage = run.measure(lambda: scope(_bound_by(binding, channel)))
    if usage.act.talks:
        usage.act = acts.make(Form.NU, [usage.act], binding)
    run.usage.add(usage)
    return value


def _guard(run: Run, action: str, channel: Value, span: Span = NOWHERE) -> Guard:
    ends = {end.place: end for end in _ends_in(channel)}
    places = run.access(action, channel, span)
    return Guard(action, tuple(ends.get(place, End(place, None)) for place in places), run.here(span))


def _ends_in(message: Value) -> frozenset[End]:
    todo, seen = [message], set()
    while todo:
        if (value := todo.pop()).channels and value not in seen:
            seen.add(value)
            todo += value.parts
    channels = [value for value in seen if value.kind is Kind.PLACE]
    return frozenset(End(channel.tag, _binding_of(channel)) for channel in channels)


def _bound_by(binding: Binding | None, value: Value) -> Value:
    return v.bound_by(binding, value, lambda part: part.channels)


def _binding_of(channel: Value) -> Binding | None:
    return next((binding for binding in channel.info or () if isinstance(binding, Binding)), None)


def _send(run: Run, channel: Value, message: Value, span: Span) -> tuple[Guard, Value]:
    guard = _guard(run, "send", channel, span)._replace(carried=_ends_in(message))
    run.usage.charge(dict.fromkeys(guard.places, 1))
    return guard, run.put(guard.places, message)


def send(run: Run, channel: Value, message: Value, span: Span) -> Value:
    guard, result = _send(run, channel, message, span)
    run.usage.then(acts.make(Form.WAIT, [SKIP, FAIL], (guard,)))
    return result


def close(run: Run, channel: Value) -> Value:
    run.usage.then(acts.make(Form.CLOSE, info=(_guard(run, "close", channel),)))
    return UNIT


def _receive(run: Run, channel: Value, span: Span = NOWHERE) -> tuple[Guard, Value]:
    guard = _guard(run, "recv", channel, span)
    message = run.load(guard.places)
    binding = Binding() if message.channels else None
    return guard._replace(binds=binding), _bound_by(binding, message)


def select(run: Run, offers: Sequence[Offer], arm: Callable[[int, Value], tuple[Value, Usage]]) -> Value:
    """`arm` measures the arm with some index on a message."""
    guards, ways = [], []
    for index, (channel, span, sent) in enumerate(offers):
        guard, message = _receive(run, channel, span) if sent is None else _send(run, channel, sent, span)
        guards.append(guard)
        ways.append(arm(index, message))
        if sent is None and any(summary.calls.limit == inf for summary in run.summaries):
            _charge_to_messages(run, guard.places, ways[-1][1])
    run.usage.then(acts.make(Form.WAIT, [*[usage.take_act() for _, usage in ways], FAIL], tuple(guards)))
    return run.either(ways)


def serve(run: Run, channel: Value, function: Value) -> Value:
    guard, message = _receive(run, channel)
    _, usage = run.measure_many(lambda: run.call(function, message, 0))
    _charge_to_messages(run, guard.places, usage)
    depth = len(run.summaries)
    turn = acts.then(usage.take_act(), acts.again(depth))
    run.usage.then(acts.loop(depth, acts.make(Form.WAIT, [turn, SKIP], (guard,))))
    run.repeat(usage, inf, run.note("cost", "this `serve` has no bound"))
    return UNIT


def replicate(run: Run, channel: Value, copy: Value, form: t.Replicate) -> Value:
    """`!c?(p). P` is `serve`, but the messages are handled side by side."""
    site, run.site = run.site, run.here(form.span)
    guard, message = _receive(run, channel, form.channel.span)
    _, usage = run.measure_many(lambda: run.call(copy, message, id(form)))
    copies(run, usage.footprint, [copy, message])
    _charge_to_messages(run, guard.places, usage)
    run.usage.then(acts.make(Form.SERVER, [usage.take_act()], (guard,)))
    run.repeat(usage, inf, run.note("cost", "there is no bound on the copies that this starts"))
    run.site = site
    return UNIT


def _charge_to_messages(run: Run, places: Sequence[Place], usage: Usage) -> None:
    """Move the cost of handling a message from the receiver to the channel, unless a loop around it must count it."""
    loops = [summary.calls for summary in run.summaries if summary.calls in usage.cost]
    if any(loop.limit < inf for loop in loops):
        return
    moved, usage.cost = usage.cost, {loop: usage.cost.pop(loop) for loop in loops}
    for key, amount in moved.items():
        moved[key] = substitute(amount, {symbol: symbol.limit for symbol in symbols(amount) - {STORES}})
    for place in places:
        run.per_message.setdefault(place, Usage()).otherwise(Usage(cost=moved.copy()))


def settle_messages(run: Run) -> None:
    """Add what the messages cost, upstream channels first. Those that feed themselves have no bound."""
    waiting = run.per_message
    feeders = Counter(key for usage in waiting.values() for key in usage.cost if key in waiting)
    ready = [place for place in waiting if not feeders[place]]
    while waiting:
        place = ready.pop() if ready else next(iter(waiting))
        usage, sent = waiting.pop(place), inf if feeders[place] else run.usage.cost.get(place, 0)
        for key in usage.cost:
            if isinstance(key, Place) and key in waiting:
                feeders[key] -= 1
                if not feeders[key]:
                    ready.append(key)
        message = f"there is no bound on the messages of `{place.name}`, and handling one calls a model"
        run.repeat(usage, sent, run.note("cost", message, place.span))
