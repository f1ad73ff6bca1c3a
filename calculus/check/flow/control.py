"""The builtins that act, or call a function, and the functions of the prelude that loop."""

from collections.abc import Callable, Mapping
from math import inf

from calculus.check.flow import acts, agents, loops, messages
from calculus.check.flow import values as v
from calculus.check.flow.amounts import plus, top
from calculus.check.flow.lattice import field, items, join
from calculus.check.flow.operations import binary, count
from calculus.check.flow.run import Request, Run
from calculus.check.flow.usage import WORLD, Touch
from calculus.check.flow.values import NOTHING, UNIT, Value
from calculus.diagnostics import Diagnostic, Label
from calculus.syntax import signatures as s

_RAN_OUT = 80  # tokens in the message of `at_most`


def _ref(run: Run, value: Value) -> Value:
    cell = run.allocate("", run.site, run.site)
    run.store([cell.tag], value)
    return cell


def _write(run: Run, cell: Value, value: Value) -> Value:
    return run.put(run.access("write", cell), value)


def _update(run: Run, cell: Value, function: Value) -> Value:
    places = run.access("write", cell)
    run.found.touches.update(Touch("read", place) for place in places)
    old = run.load(places)
    new, usage = run.measure(lambda: run.call(function, old, 0))
    private = run.private(usage.footprint, [function, old])
    for touch, access in usage.footprint.items():
        if touch.place is not WORLD and touch.place not in private:
            labels = Label(access.span, f"`{touch.effect}` happens here"), Label(run.site, "this update is atomic")
            message = f"the function given to `update` must be pure, but it has the effect `{touch.effect}`"
            run.found.errors[Diagnostic("effect", message, labels, "do that first, and update with the result")] = None
    run.usage.add(usage)
    return run.put(places, new)


def _timeout(run: Run, seconds: Value, work: Value) -> Value:
    run.found.reasons[run.note("conflict", "whether a `timeout` strikes depends on the clock")] = None
    value, usage = run.measure(lambda: run.call(work, UNIT, 0))
    usage.act = acts.timed(usage.act)
    run.usage.add(usage)
    return value


def _one_of(run: Run, options: Value) -> Value:
    item, _, most, _ = items(options)
    if top(most) > 1:
        run.found.reasons[run.note("conflict", "`one_of` may pick any item")] = None
    return item


def _choose(run: Run, agent: Value, options: Value, subject: Value) -> Value:
    run.call(agent, subject, 0, Request("choose", options.size))
    return items(options).item


def _converse(run: Run, agent: Value, history: Value) -> Value:
    return run.call(agent, v.text(history.size), 0, Request("converse", history.size))


def _converse_until(run: Run, exits: Value, agent: Value, history: Value) -> Value:
    exit = items(exits).item
    size = plus(history.size, agents.exits_size(exits))
    reply = run.call(agent, v.text(size), 0, Request("converse", size, exits=exit is not NOTHING))
    if reply is NOTHING:
        return NOTHING
    added = field(reply, "messages")
    answered = v.record(
        {"answer": v.variant(s.SOME, field(reply, "answer")), "exit": v.constant(""), "messages": added}
    )
    if exit is NOTHING:
        return answered
    added = binary("++", added, v.list_of([agents.result_of(field(exit, "result").size)]))
    return join(answered, v.record({"answer": v.variant(s.NONE), "exit": field(exit, "name"), "messages": added}))


def conversed(answer: Value) -> Value:
    """What `converse` gives for a plain function's answer."""
    return v.record({"answer": answer, "messages": v.list_of([agents.message_of(v.shown_size(answer), 0)])})


def _fail(run: Run, *texts: Value) -> Value:
    for text in texts:
        run.store([agents.FAILURES], v.text(text.size))
    run.usage.then(acts.FAIL)
    return NOTHING


def _at_most(run: Run, bound: Value, function: Value, argument: Value) -> Value:
    run.store([agents.FAILURES], v.text(_RAN_OUT))
    return loops.bounded(run, v.make(v.Kind.LOOP, parts=[bound, function, v.TRUE]), argument)


NEVER_FAIL = frozenset({"ref", "read", "write", "update", "close", "serve", "map", "pmap", "filter", "fold"})
"""The builtins that fail only if a function that they call does."""

CONTROL: Mapping[str, Callable[..., Value]] = {
    "ref": _ref,
    "read": lambda run, cell: run.load(run.access("read", cell)),
    "write": _write,
    "update": _update,
    "close": messages.close,
    "one_of": _one_of,
    "timeout": _timeout,
    "choose": _choose,
    "converse": _converse,
    "converse_until": _converse_until,
    "offer": lambda run, function: agents.offered(run, function),
    "Lam": lambda run, pair: agents.short_form(pair),
    "fail": lambda run, message: _fail(run, message),
    "raise": lambda run, failure: _fail(run, field(failure, "kind"), field(failure, "message")),
    "pmap": lambda run, function, sequence: loops.each(run, function, sequence, inf),
    "pmap_limit": lambda run, limit, function, items: loops.each(run, function, items, max(count(limit)[0], 1)),
    "map": lambda run, function, sequence: loops.each(run, function, sequence),
    "filter": loops.keep,
    "serve": messages.serve,
    "fold": loops.fold,
    "Y": lambda run, bound, function: v.make(v.Kind.LOOP, parts=[bound, function, v.FALSE]),
    "at_most": _at_most,
}
