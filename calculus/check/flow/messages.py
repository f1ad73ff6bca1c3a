"""Loops that are driven by a channel. They have no bound of their own, but each message is received only once."""

from collections import Counter
from collections.abc import Sequence
from math import inf

from calculus.check.flow.amounts import substitute, symbols
from calculus.check.flow.heap import STORES
from calculus.check.flow.run import Run
from calculus.check.flow.usage import Place, Usage
from calculus.check.flow.values import UNIT, Value


def serve(run: Run, channel: Value, function: Value) -> Value:
    places = run.access("recv", channel)
    _, usage = run.measure_many(lambda: run.call(function, run.load(places), 0))
    charge_to_messages(run, places, usage)
    run.repeat(usage, inf, run.note("cost", "this `serve` has no bound"))
    return UNIT


def charge_to_messages(run: Run, places: Sequence[Place], usage: Usage) -> None:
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
