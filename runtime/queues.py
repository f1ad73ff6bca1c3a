"""The queues in which a call of a tool waits, so that overlap does not show in how tools are called.

A plain function was not written to run beside itself, so `Succession` keeps apart the calls that the program puts in
sequence. Other tools may overlap, but a loop must not open thousands of connections, so they take `Slots`. Neither
holds up a call for one in another branch, since that one may be waiting for it to act. `OwnThread` sees
that requests to models have left before a plain function blocks the thread that sends them.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from functools import partial
from math import inf

from attrs import define, field

from cek.lead import Doubt

_FRESH = 0.005  # seconds after a turn of the event loop, within which plain functions follow one another


@define(eq=False)
class Ticket:
    """A place in a queue. A routine yields one that is not yet admitted, and goes on when it is."""

    on_leave: "Callable[[Ticket], None] | None" = None
    admitted: bool = False
    on_admit: Callable[[], object] | None = None

    def admit(self) -> None:
        self.admitted = True
        if self.on_admit:
            self.on_admit()

    def leave(self) -> None:
        """Give the place up, admitted or not."""
        if self.on_leave:
            self.on_leave(self)


def steps_to(id: str) -> Iterator[tuple[str, str]]:
    """For each process from `main` down to a request's own, its path, and its fork or call that leads there."""
    path = ""
    for part in id.split("/"):
        step, _, _ = part.partition(".")
        yield path, step
        path += f"{part}/"


def are_side_by_side(id: str, other: str) -> bool:
    """Whether two requests are in different branches of a fork, or one is the timer of a `timeout` around the other."""
    for one, two in zip(id.split("/"), other.split("/"), strict=False):
        if one != two:
            return one.partition(".")[0] == two.partition(".")[0]
    return False


@define
class Succession:
    """Two calls are in sequence if, in some process, they belong to different steps. So each process has a queue of
    steps, and only the calls of the first may run."""

    _queues: dict[str, OrderedDict[str, dict[Ticket, None]]] = field(factory=dict)

    def enter(self, path: str, step: str) -> Ticket:
        queue = self._queues.setdefault(path, OrderedDict())
        tickets = queue.setdefault(step, {})
        ticket = Ticket(partial(self._leave, path, step), admitted=next(iter(queue)) == step)
        tickets[ticket] = None
        return ticket

    def _leave(self, path: str, step: str, ticket: Ticket) -> None:
        queue = self._queues[path]
        del queue[step][ticket]
        if queue[step]:
            return
        del queue[step]
        if not queue:
            del self._queues[path]
        elif ticket.admitted:
            for following in next(iter(queue.values())):
                following.admit()


@define
class OwnThread:
    """The calls that are next to block the driver's thread. The event loop has a turn first, unless it just had one."""

    now: Callable[[], float]
    waiting: dict[Ticket, None] = field(factory=dict)
    _turned_at: float | None = -inf  # None from a turn of the loop until the time is next read

    def enter(self) -> Ticket:
        ticket = Ticket(self._leave)
        self.waiting[ticket] = None
        return ticket

    def _leave(self, ticket: Ticket) -> None:
        self.waiting.pop(ticket, None)

    def loop_has_turned(self) -> None:
        self._turned_at = None

    def loop_must_turn(self) -> None:
        self._turned_at = -inf

    def admit_one(self) -> bool:
        """Gives whether it could."""
        now = self.now()
        if self._turned_at is None:
            self._turned_at = now
        if now - self._turned_at >= _FRESH:
            return False
        ticket, _ = self.waiting.popitem()
        ticket.admit()
        return True


@define
class Slots:
    """A call that runs ahead starts only while fewer than `most` are running. One whose turn has come never waits,
    so a slot is kept free for it."""

    most: int
    _running: set[Ticket] = field(factory=set)  # those that began by running ahead
    _ahead: set[Ticket] = field(factory=set)  # those of the running that are still ahead
    _waiting: OrderedDict[Ticket, None] = field(factory=OrderedDict)

    _in_turn: int = 0  # how many others are running. They never wait, so one ticket serves them all
    _pass: Ticket = field(init=False)

    def __attrs_post_init__(self) -> None:
        self._pass = Ticket(self._leave_in_turn, admitted=True)

    def enter(self, doubt: Doubt) -> Ticket:
        if not doubt:
            self._in_turn += 1
            return self._pass
        ticket = Ticket(self._leave)
        self._waiting[ticket] = None
        doubt.when_over(partial(self._doubt_is_over, ticket, doubt))
        self._serve()
        return ticket

    def _leave_in_turn(self, _: Ticket) -> None:
        self._in_turn -= 1
        if self._waiting:
            self._serve()

    def _leave(self, ticket: Ticket) -> None:
        self._running.discard(ticket)
        self._ahead.discard(ticket)
        if self._waiting:
            self._waiting.pop(ticket, None)
            self._serve()

    def _doubt_is_over(self, ticket: Ticket, doubt: Doubt) -> None:
        if doubt.is_undone:  # it is about to be withdrawn
            return
        if ticket in self._waiting:
            self._admit(ticket)
        self._ahead.discard(ticket)
        self._serve()

    def _serve(self) -> None:
        while self._waiting and self._in_turn + len(self._running) < self.most and len(self._ahead) < self.most - 1:
            ticket = next(iter(self._waiting))
            self._ahead.add(ticket)
            self._admit(ticket)

    def _admit(self, ticket: Ticket) -> None:
        del self._waiting[ticket]
        self._running.add(ticket)
        ticket.admit()
