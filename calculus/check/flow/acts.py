"""What a piece of a program does on channels, and in what order: a small process calculus with no data.

A test that the interpreter cannot decide is a free choice here, and a loop that it does not unroll may stop at any
turn. So whatever a real run does, its act can do too. `calculus.check.deadlock` searches acts for a standstill.
Code that uses no channel is always `SKIP`, `FAIL` or `MAY_FAIL`. Equal acts are one object.
"""

from collections.abc import Hashable, Iterable, Sequence
from enum import Enum, auto
from typing import Any
from weakref import WeakValueDictionary


class Form(Enum):
    SKIP = auto()
    FAIL = auto()
    MAY_FAIL = auto()
    THEN = auto()  # parts: the first, the second
    EITHER = auto()  # parts: the ways
    TRY = auto()  # parts: body, handler
    CATCH = auto()  # parts: handler. It is a `try` whose body is under way
    PAR = auto()  # parts: branches
    TIMED = auto()  # parts: the body of a `timeout`
    REPEAT = auto()  # info: the fewest and the most turns; parts: one turn
    COPIES = auto()  # the same, side by side
    LOOP = auto()  # info: its depth; parts: its body, and what a call past its bound does, if it has a bound
    AGAIN = auto()  # info: the depth of the loop that it calls
    NU = auto()  # info: Binding; parts: its scope
    WAIT = auto()  # info: a guard for each arm; parts: the arms, and what happens if all channels are closed
    CLOSE = auto()  # info: one guard, in a tuple
    SERVER = auto()  # info: the same; parts: one copy. It is `!c?(p). P`
    LISTEN = auto()  # the same. It is the branch of a running server that starts the copies

    __hash__ = object.__hash__


TALKING = frozenset({Form.WAIT, Form.CLOSE, Form.SERVER, Form.LISTEN})


class Act:
    """Made only by `make`."""

    def __init__(self, form: Form, parts: tuple["Act", ...], info: Any) -> None:
        self.form, self.parts, self.info = form, parts, info
        talks, loops = form in TALKING, 1 << info if form is Form.AGAIN else 0
        for part in parts:
            talks, loops = talks or part.talks, loops | part.loops
        self.talks: bool = talks
        self.loops: int = loops & ~(1 << info) if form is Form.LOOP else loops
        """A bit for the depth of each loop around it that it calls."""
        self.quiet: bool = not (self.talks or self.loops)


_known: WeakValueDictionary[Hashable, Act] = WeakValueDictionary()


def make(form: Form, parts: Iterable[Act] = (), info: Hashable = None) -> Act:
    key = form, tuple(parts), info
    found = _known.get(key)
    if found is None:
        found = _known[key] = Act(*key)
    return found


SKIP, FAIL, MAY_FAIL = make(Form.SKIP), make(Form.FAIL), make(Form.MAY_FAIL)


def then(first: Act, second: Act) -> Act:
    if second is SKIP or first is FAIL:
        return first
    if first is SKIP or (first is MAY_FAIL and second.quiet):
        return second
    if second is MAY_FAIL and first.form is Form.THEN and first.parts[1] is MAY_FAIL:
        return first
    return make(Form.THEN, (first, second))


def either(ways: Iterable[Act]) -> Act:
    distinct = list(dict.fromkeys(ways)) or [FAIL]
    if len(distinct) == 1:
        return distinct[0]
    return MAY_FAIL if all(way.quiet for way in distinct) else make(Form.EITHER, distinct)


def attempt(body: Act, handler: Act) -> Act:
    if not body.quiet:
        return make(Form.TRY, (body, handler))
    return either([SKIP] * (body is not FAIL) + [handler] * (body is not SKIP))


def par(branches: Sequence[Act]) -> Act:
    busy = [branch for branch in branches if branch is not SKIP] or [SKIP]
    if len(branches) > 1 and not all(branch.quiet for branch in busy):
        return make(Form.PAR, busy)  # a group even if just one is busy, since that decides when a server ends
    return busy[0] if len(busy) == 1 else MAY_FAIL


def timed(body: Act) -> Act:
    """The time may also run out after the last use of a channel."""
    return then(SKIP if body.quiet else make(Form.TIMED, [body]), MAY_FAIL)


def repeat(body: Act, fewest: float, most: float, parallel: bool = False) -> Act:
    if body.quiet:
        return either([SKIP, body])
    return make(Form.COPIES if parallel else Form.REPEAT, [body], (min(fewest, most), most))


def again(depth: int) -> Act:
    return make(Form.AGAIN, info=depth)


def loop(depth: int, body: Act, at_the_bound: Act | None = None) -> Act:
    whole = make(Form.LOOP, [body, at_the_bound] if at_the_bound else [body], depth)
    return MAY_FAIL if whole.quiet else whole


def unfolded(whole: Act) -> Act:
    """One turn of a loop that is in no other, with the loop itself for each call."""
    body, *at_the_bound = whole.parts
    done = {again(whole.info): either([whole, *at_the_bound])}

    def visit(act: Act) -> Act:
        if act.loops >> whole.info & 1 and act not in done:
            done[act] = make(act.form, [visit(part) for part in act.parts], act.info)
        return done.get(act, act)

    return visit(body)
