"""The tree of processes, and who in it can move."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from calculus.source import Span
from cek.engine.interface import Engine, EngineState
from cek.engine.messages import Conversation
from cek.engine.operations import Accept, Apart, Exit, Fork, Operation, Receive, Replicate, Send
from cek.lead import NO_LEAD, Doubt, Lead
from cek.scheduler.effects import Effect, tentative
from cek.values.failures import Failure
from cek.values.kinds import Cell, Channel, Unknown, Value
from cek.values.trail import Part, Trail

READY, BLOCKED, DONE = "ready", "blocked", "done"


class Process(Part):
    __slots__ = (
        "apart", "branch", "conversation", "counter", "depth", "failures", "guard", "index", "inner", "join", "last",
        "name", "operation", "owner", "path", "span", "state", "status", "tried", "world",
    )  # fmt: skip

    last: Effect | None
    """The latest of its effects, which may still wait for an earlier call."""
    world: Effect | None
    """The latest of them that may change the world."""
    guard: Effect | None
    """The latest of them that is an assertion."""
    tried: int | None
    """With overlap, the mark of the outermost `try` that it is in."""
    apart: Lead | None
    """If it runs apart, or inside a process that does, what that had run ahead of."""
    path: str
    branch: str
    """The path of the innermost process around it, or itself, that has others beside it."""
    name: str
    """For people: `2.1` is the first branch inside the second."""
    depth: int
    owner: "Process"
    """Who answers for its accesses to cells: inside `racy`, the process that entered it."""

    def __init__(self, state: EngineState, span: Span, join: "Join | None" = None, index: int = 0) -> None:
        self.join = join
        self.index = index
        self.span = span
        self.state = state
        self.operation: Operation | None = None
        """What it has reached, or waits in, or ended with. None while it computes."""
        self.status = READY
        self.inner: Join | None = None
        """The fork that it waits for."""
        self.counter = self.failures = self.stamp = 0
        self.conversation: Conversation | None = None
        """The latest that it sent, which the next is likely to extend."""
        if join is None:
            self.last = self.world = self.guard = self.tried = self.apart = None
            self.path, self.branch, self.name, self.depth, self.owner = "", "", "main", 0, self
            return
        parent, number = join.parent, str(index + 1)
        self.last = parent.last
        self.world = parent.world
        self.guard = parent.guard
        self.tried = parent.tried
        self.apart = parent.apart
        self.path = f"{join.id}.{number}/"
        self.branch = self.path if join.has_company else parent.branch
        self.name = number if parent.name == "main" else f"{parent.name}.{number}"
        self.depth = parent.depth + 1
        self.owner = parent.owner if join.racy else self

    def save(self) -> Any:
        ahead = self.last, self.world, self.guard, self.tried
        return self.state, self.operation, self.status, self.inner, self.counter, self.failures, ahead

    def restore(self, saved: Any) -> None:
        self.state, self.operation, self.status, self.inner, self.counter, self.failures, ahead = saved
        self.last, self.world, self.guard, self.tried = ahead
        self.conversation = None  # the answers in it may now turn out otherwise

    @property
    def ahead_of(self) -> tuple[Unknown | None, ...]:
        """The effects whose failure would undo its next step. Some may be confirmed already."""
        return (self.last, *self.apart.calls) if self.apart else (self.last,)

    def lead(self) -> Lead:
        last, outer = self.last, self.apart or NO_LEAD
        if last is None or not tentative(last):
            return outer
        in_try = self.tried is not None and last.serial > self.tried
        tried = Doubt((last, *outer.tried)) if in_try else outer.tried
        guards = Doubt.of([self.guard, *outer.guards]) if self.guard else outer.guards
        return Lead(Doubt((last, *outer.calls)), tried, guards)

    @property
    def position(self) -> list[int]:
        """Which branch it is of each fork, from the top."""
        return [process.index for process in self.lineage() if process.join][::-1]

    def lineage(self) -> Iterator["Process"]:
        process = self
        yield process
        while process.join:
            process = process.join.parent
            yield process

    def next_id(self) -> str:
        self.counter += 1
        return self.latest_id()

    def latest_id(self) -> str:
        """Of its latest request or fork."""
        return f"{self.path}{self.failures}f{self.counter}" if self.failures else f"{self.path}{self.counter}"

    def recount(self) -> None:
        """Count afresh after a call or fork failed, since with overlap the process may have run on past it."""
        self.failures, self.counter = self.failures + 1, 0


class Join(Part):
    """One fork, and its branches."""

    __slots__ = (
        "children", "deliver", "fork", "has_company", "id", "left", "over", "overwritten", "parent", "passed", "racy",
        "state",
    )  # fmt: skip

    def __init__(self, parent: Process, fork: Fork) -> None:
        self.parent = parent
        self.fork = fork
        self.state = parent.state
        self.id = parent.next_id()
        self.racy: bool = fork.racy or bool(parent.join and parent.join.racy)
        self.has_company = fork.width > 1 or isinstance(fork, Replicate)
        """Whether a branch may have others beside it."""
        self.children: list[Process] = []
        self.left = len(fork.jobs)
        self.passed = False
        """The parent has gone on."""
        self.over = False
        """It has gone on for good: no call made in a branch can still fail."""
        self.deliver: Callable[[Exit], None] | None = None
        """Set where the parent did not wait: it takes the end of the one branch."""
        self.overwritten: dict[Cell, Value] | None = parent.join.overwritten if parent.join else None
        """What `shared` cells held when the outermost group began. No schedule changes that, so it needs no trail."""
        if self.overwritten is None and not isinstance(fork, Apart):
            self.overwritten = {}
        self.stamp = 0

    def save(self) -> Any:
        return len(self.children), self.left, self.passed, self.over

    def restore(self, saved: Any) -> None:
        started, self.left, self.passed, self.over = saved
        del self.children[started:]


class Server(Join):
    """The fork of a replicated input. Its branches are the copies that are running or have failed, and the listener.

    A copy that ends well is forgotten, so a server that runs for long does not grow.
    """

    __slots__ = ()

    @property
    def listener(self) -> Process | None:
        """The branch that waits in the channel for the next message, if one does."""
        last = self.children[-1] if self.children else None
        waits = last and isinstance(last.operation, Accept) and last in last.operation.channels[0].receivers
        return last if waits else None

    def save(self) -> Any:
        return tuple(self.children), self.left, self.passed, self.over

    def restore(self, saved: Any) -> None:
        children, self.left, self.passed, self.over = saved
        self.children = list(children)


class Processes:
    """The ready queue. The process at its front is the one that moves, until it blocks or ends."""

    def __init__(self, engine: Engine, trail: Trail) -> None:
        self.engine = engine
        self.trail = trail
        self.ready: deque[Process] = deque()
        self.observer: Callable[..., None] | None = None

    def block(self) -> None:
        self.ready.popleft().status = BLOCKED

    def wake(self, process: Process) -> None:
        """Let a process go on, or try its operation again."""
        self.trail.keep(process)
        if process.status is not READY:
            process.status = READY
            self.ready.append(process)

    def resume(self, process: Process, value: Value) -> None:
        if process.status is not READY:
            self.wake(process)
        process.state, process.operation = self.engine.resume(process.state, value), None

    def throw(self, process: Process, failure: Failure) -> None:
        assert process.operation
        self.wake(process)
        process.state, process.operation = self.engine.throw(process.state, failure.at(process.operation.span)), None

    def leave_queues(self, process: Process) -> None:
        """Take a blocked process out of the channels that it waits in."""
        operation = process.operation
        if isinstance(operation, Send):
            self._leave_queue(process, operation.channel, operation.channel.senders)
        elif isinstance(operation, Receive):
            for arm, channel in enumerate(operation.channels):
                self._leave_queue(process, channel, channel.senders if operation.sends(arm) else channel.receivers)

    def _leave_queue(self, process: Process, channel: Channel, queue: deque[Process]) -> None:
        if process in queue:
            self.trail.keep(channel)
            queue.remove(process)


def descendants(join: Join) -> Iterator[Process]:
    """The branches of a fork, and of the forks that they wait for, parents first and left to right."""
    todo = join.children[::-1]
    while todo:
        process = todo.pop()
        inner = process.inner
        yield process
        if inner:
            todo += inner.children[::-1]
