"""Starting branches, joining them, and ending them early.

A fork blocks its parent until every branch has ended. A branch's failure is held until then, or until nothing else can
move, and the leftmost is raised, so that it does not depend on timing. With overlap a branch may end while its calls
are still out. The parent then passes the join tentatively, and is put back there if one of those calls fails.
"""

from functools import partial
from math import inf

from calculus import limits
from calculus.diagnostics import Diagnostic, Label
from cek.engine.operations import Apart, Ask, Exit, Fork, Receive, Replicate, Send, Use, in_words
from cek.requests import Timer
from cek.scheduler import idling
from cek.scheduler.effects import tentative
from cek.scheduler.processes import BLOCKED, DONE, READY, Join, Process, Server, descendants
from cek.scheduler.state import Outcome, Scheduler
from cek.values.data import show
from cek.values.failures import Failure

_SHOWN = 12  # of the processes in a deadlock


def fork(scheduler: Scheduler, parent: Process, operation: Fork) -> None:
    if operation.seconds is not None and not scheduler.in_order(parent):
        return
    count = operation.width
    if scheduler.live + count > limits.PROCESSES:
        if not scheduler.in_order(parent):  # some may be alive only because it ran ahead
            return
        hint = "`pmap_limit` runs only so many at once"
        raise Failure("limit", f"this would make more than {limits.PROCESSES:,} processes", hint=hint, fatal=True)
    if parent.depth >= limits.PROCESS_DEPTH:
        raise Failure("limit", f"branches are nested more than {limits.PROCESS_DEPTH:,} deep", fatal=True)
    if not count:
        scheduler.resume(parent, operation.gather([]))
        return
    scheduler.block()
    join = parent.inner = (Server if isinstance(operation, Replicate) else Join)(parent, operation)
    if isinstance(join, Server):
        scheduler.servers[join] = None
    scheduler.ready.extendleft(reversed(start(scheduler, join, count)))
    if operation.seconds is not None:
        timer = Timer(join.id, parent.name, operation.span, operation.seconds)
        scheduler.timers[join.id] = timer, join
        scheduler.issue(parent, timer)


def start(scheduler: Scheduler, join: Join, count: int = 1) -> list[Process]:
    """The next branches of a fork. They are not yet in the ready queue."""
    operation, children = join.fork, join.children
    jobs, is_server = operation.jobs, isinstance(join, Server)
    written_by_user = operation.spans and not operation.spans[0].source.library
    first = children[-1].index + 1 if children else 0
    for index in range(first, first + count):
        job = 0 if is_server else index
        span = operation.spans[job] if written_by_user else operation.span
        children.append(Process(scheduler.engine.branch(jobs[job], span, job, len(jobs)), span, join, index))
    started = children[-count:]
    if isinstance(operation, Apart):
        started[0].name = join.parent.name
    scheduler.live += count
    if scheduler.observer:
        for child in started:
            scheduler.observer("start", child)
    return started


def listen_again(scheduler: Scheduler, copy: Process) -> None:
    """The listener of a replicated input has a message, and so is a copy now. A new one takes its place."""
    assert copy.join
    scheduler.trail.keep(copy.join)
    copy.join.left += 1
    scheduler.ready.extend(start(scheduler, copy.join))


def check_room(scheduler: Scheduler) -> None:
    """For the listener of a replicated input, before it takes a message."""
    if scheduler.live > limits.PROCESSES:
        hint = "copies are started faster than they end; `serve` handles one message at a time"
        raise Failure("limit", f"this would make more than {limits.PROCESSES:,} processes", hint=hint, fatal=True)


def leave(scheduler: Scheduler, process: Process, operation: Exit) -> None:
    """A process ends. With a value it may do so ahead of its calls, unless something counts on its end."""
    join, failure = process.join, operation.failure
    if process.last and (failure or not join or _counts_on_its_end(join)) and not scheduler.settled(process):
        return
    ends_the_run = failure and (not join or (failure.fatal and not isinstance(join.fork, Apart)))
    if ends_the_run and not scheduler.caught_up(process):
        return
    scheduler.ready.popleft().status = DONE
    scheduler.live -= 1
    if scheduler.observer:
        scheduler.observer("exit", process)
    if failure and join and not failure.branch and join.fork.is_group:
        failure.branch = process.name, process.span
    if join and join.deliver:
        join.deliver(operation)
    elif failure and ends_the_run:
        scheduler.abort(failure, join)
    elif not join:
        scheduler.succeed(operation.value, process.span)
    else:
        scheduler.trail.keep(join)
        join.left -= 1
        if failure:
            scheduler.failing.setdefault(join, [*join.parent.position, inf])
        elif type(join) is Server:
            join.children.remove(process)
        if not join.left:
            _join(scheduler, join)
        elif len(join.children) < len(join.fork.jobs):
            scheduler.ready.extend(start(scheduler, join))


def _counts_on_its_end(join: Join) -> bool:
    return bool(join.deliver or join.fork.limit or join.fork.seconds is not None or isinstance(join, Server))


def _join(scheduler: Scheduler, join: Join) -> None:
    """Every branch has ended. The parent goes on at once with values, but a failure waits for the other calls."""
    parent, failed = join.parent, join in scheduler.failing
    pending = [child.last for child in join.children if child.last and tentative(child.last)]
    scheduler.trail.keep(parent)
    if pending:
        joined = parent.last = scheduler.effect(*pending)
        joined.commit = partial(_raise_held if failed else _close, scheduler, join)
        if failed:
            return
        joined.undo = partial(_reopen, scheduler, join)
        if any(child.world is not parent.world for child in join.children):
            parent.world = joined
        if any(child.guard is not parent.guard for child in join.children):
            parent.guard = joined
    elif failed:
        _raise_held(scheduler, join)
        return
    _pass(scheduler, join, over=not pending)
    scheduler.resume(parent, join.fork.gather([_exit(child).value for child in join.children]))


def _exit(process: Process) -> Exit:
    return process.operation if isinstance(process.operation, Exit) and process.status is DONE else Exit()


def _pass(scheduler: Scheduler, join: Join, over: bool = True) -> None:
    scheduler.trail.keep(join)
    scheduler.trail.keep(join.parent)
    join.parent.inner, join.passed, join.over = None, True, over
    scheduler.failing.pop(join, None)
    if isinstance(join, Server):
        scheduler.servers.pop(join, None)
    if join.fork.seconds is not None:
        scheduler.withdraw(join.id)
    if scheduler.observer:
        scheduler.observer("join", join.parent, join)


def _close(scheduler: Scheduler, join: Join) -> None:
    scheduler.trail.keep(join)
    join.over = True


def _reopen(scheduler: Scheduler, join: Join) -> None:
    parent = join.parent
    interrupt(scheduler, parent)
    scheduler.trail.keep(join)
    parent.state, parent.operation, parent.inner, join.passed = join.state, join.fork, join, False


def _raise_held(scheduler: Scheduler, join: Join) -> None:
    _fail(scheduler, join, next(failure for child in join.children if (failure := _exit(child).failure)))


def _fail(scheduler: Scheduler, join: Join, failure: Failure) -> None:
    _abandon(scheduler, join)
    join.parent.recount()
    scheduler.throw(join.parent, failure)


def expire(scheduler: Scheduler, id: str) -> None:
    timer, join = scheduler.timers.pop(id)
    if scheduler.observer:
        scheduler.observer("timeout", join.parent)
    _fail(scheduler, join, Failure("timeout", f"this took more than {show(timer.seconds)} s"))


def _abandon(scheduler: Scheduler, join: Join) -> None:
    cancel(scheduler, join)
    _pass(scheduler, join)


def cancel(scheduler: Scheduler, join: Join) -> None:
    """End the branches of a fork wherever they are."""
    scheduler.undo([process.last for process in descendants(join) if process.last], backwards=True)
    was_ready = False
    for process in list(descendants(join)):
        if process.status is DONE:
            continue
        scheduler.trail.keep(process)
        was_ready |= process.status is READY
        if process.inner:
            _pass(scheduler, process.inner)
        elif process.status is BLOCKED:
            scheduler.leave_queues(process)
            if isinstance(process.operation, Ask | Use):
                scheduler.withdraw(process.latest_id())
        process.status, process.operation = DONE, None
        scheduler.live -= 1
        if scheduler.observer:
            scheduler.observer("cancel", process)
    if was_ready:
        remaining = [process for process in scheduler.ready if process.status is READY]
        scheduler.ready.clear()
        scheduler.ready += remaining


def interrupt(scheduler: Scheduler, process: Process) -> None:
    """Block a process that ran ahead, whatever it is doing, so that it can be put back."""
    scheduler.trail.keep(process)
    if process.inner:
        _abandon(scheduler, process.inner)
    if process.status is READY:
        scheduler.ready.remove(process)
    elif process.status is DONE and process.join:
        scheduler.trail.keep(process.join)
        process.join.left += 1
        scheduler.live += 1
    process.status = BLOCKED


def unstick(scheduler: Scheduler, main: Process) -> None:
    """Nothing can move, and there is nothing to wait for. End the servers whose work is done, or else raise a held
    failure, or else report a deadlock."""
    if listeners := idling.finished(scheduler.servers):
        for listener in listeners:
            scheduler.leave_queues(listener)
            scheduler.resume(listener, None)
    elif scheduler.failing:
        _raise_held(scheduler, min(scheduler.failing, key=scheduler.failing.__getitem__))
    else:
        scheduler.end(Outcome("deadlock", None, _deadlock(_waiting(main))))


def _waiting(top: Process) -> list[Process]:
    """The processes from one down. Where some run apart, the earliest is the one that the others wait for."""
    found = []
    for process in descendants(top.inner) if top.inner else [top]:
        earliest, effect = None, process.last
        while effect and tentative(effect):
            if effect.inside and effect.inside.status is not DONE:
                earliest = effect.inside
            effect = next(filter(tentative, effect.before), None)
        found += _waiting(earliest) if earliest else [process]
    return found


def _deadlock(processes: list[Process]) -> Diagnostic:
    labels = []
    for process in processes:
        who = "main" if process.name == "main" else f"branch {process.name}"
        match process.operation:
            case Send(channel) as send:
                labels.append(Label(send.span, f"{who} waits to send on `{channel.name}`"))
            case Receive() as receive:
                ways = in_words(receive, lambda channel: f"`{channel.name}`")
                labels.append(Label(receive.span, f"{who} waits {ways}"))
    more = f", and {len(labels) - _SHOWN:,} more wait" if len(labels) > _SHOWN else ""
    message = "nothing can move: " + ", ".join(label.text for label in labels[:_SHOWN]) + more
    hint = "every send needs a receiver or room in the buffer, and every receive a sender or a `close`"
    return Diagnostic("deadlock", message, tuple(labels[:_SHOWN]), hint)
