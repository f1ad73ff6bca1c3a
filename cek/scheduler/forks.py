"""Starting branches, joining them, and ending them early."""

from functools import partial
from math import inf

from calculus import limits
from calculus.diagnostics import Diagnostic, Label
from cek.engine.operations import Ask, Consult, Exit, Fork, Receive, Send, Use
from cek.requests import Timer
from cek.scheduler.effects import tentative
from cek.scheduler.processes import BLOCKED, DONE, READY, Join, Process, descendants
from cek.scheduler.state import Core, Outcome
from cek.values.data import show
from cek.values.kinds import Failure

_SHOWN = 12  # of the processes in a deadlock


def fork(core: Core, parent: Process, operation: Fork) -> None:
    if operation.seconds is not None and not core.settled(parent):
        return
    count = min(len(operation.jobs), operation.limit or limits.PROCESSES + 1)
    if core.live + count > limits.PROCESSES:
        hint = "`pmap_limit` runs only so many at once"
        raise Failure("limit", f"this would make more than {limits.PROCESSES:,} processes", hint=hint, fatal=True)
    if parent.depth >= limits.PROCESS_DEPTH:
        raise Failure("limit", f"branches are nested more than {limits.PROCESS_DEPTH:,} deep", fatal=True)
    if not count:
        core.resume(parent, operation.gather([]))
        return
    core.block()
    join = parent.inner = Join(parent, operation)
    core.ready.extendleft(reversed([start(core, join) for _ in range(count)]))
    if operation.seconds is not None:
        timer = Timer(join.id, parent.name, operation.span, operation.seconds)
        core.timers[join.id] = timer, join
        core.issue(parent, timer)


def start(core: Core, join: Join) -> Process:
    operation, index = join.fork, len(join.children)
    span = operation.spans[index] if operation.spans and not operation.spans[0].source.library else operation.span
    child = Process(core.engine.branch(operation.jobs[index], span, index, len(operation.jobs)), span, join, index)
    if isinstance(operation, Consult):
        child.name = join.parent.name
    child.last, child.world = join.parent.last, join.parent.world
    join.children.append(child)
    core.live += 1
    if core.observer:
        core.observer("start", child)
    return child


def leave(core: Core, process: Process, operation: Exit) -> None:
    """A process ends. With a value it may do so ahead of its calls, unless a limit or a clock counts on its end."""
    join, failure = process.join, operation.failure
    ahead = join and not (failure or join.deliver or join.fork.limit or join.fork.seconds is not None)
    if not ahead and not core.settled(process):
        return
    core.ready.popleft().status = DONE
    core.live -= 1
    if core.observer:
        core.observer("exit", process)
    if failure and join and not failure.branch and len(join.fork.jobs) > 1:
        failure.branch = process.name, process.span
    if join and join.deliver:
        join.deliver(operation)
    elif failure and (failure.fatal or not join):
        core.abort(failure)
    elif not join:
        core.succeed(operation.value, process.span)
    else:
        core.trail.keep(join)
        join.left -= 1
        if failure and join not in core.failing:
            core.failing[join] = [*join.parent.position, inf]
        if not join.left:
            _join(core, join)
        elif len(join.children) < len(join.fork.jobs):
            core.ready.append(start(core, join))


def _join(core: Core, join: Join) -> None:
    """Every branch has ended. The parent goes on at once with values, but a failure waits for the other calls."""
    parent, failed = join.parent, join in core.failing
    pending = [child.last for child in join.children if child.last and tentative(child.last)]
    core.trail.keep(parent)
    if pending:
        joined = parent.last = core.effect(*pending)
        joined.commit = partial(_raise_held if failed else _close, core, join)
        if failed:
            return
        joined.undo = partial(_reopen, core, join)
        if any(child.world is not parent.world for child in join.children):
            parent.world = joined
    elif failed:
        _raise_held(core, join)
        return
    _pass(core, join, over=not pending)
    core.resume(parent, join.fork.gather([_exit(child).value for child in join.children]))


def _exit(process: Process) -> Exit:
    return process.operation if isinstance(process.operation, Exit) and process.status is DONE else Exit()


def _pass(core: Core, join: Join, over: bool = True) -> None:
    core.trail.keep(join)
    core.trail.keep(join.parent)
    join.parent.inner, join.passed, join.over = None, True, over
    core.failing.pop(join, None)
    if join.fork.seconds is not None:
        core.withdraw(join.id)
    if core.observer:
        core.observer("join", join.parent, join)


def _close(core: Core, join: Join) -> None:
    core.trail.keep(join)
    join.over = True


def _reopen(core: Core, join: Join) -> None:
    parent = join.parent
    interrupt(core, parent)
    core.trail.keep(join)
    parent.state, parent.operation, parent.inner, join.passed = join.state, join.fork, join, False


def _raise_held(core: Core, join: Join) -> None:
    _fail(core, join, next(failure for child in join.children if (failure := _exit(child).failure)))


def _fail(core: Core, join: Join, failure: Failure) -> None:
    _abandon(core, join)
    join.parent.recount()
    core.throw(join.parent, failure)


def expire(core: Core, id: str) -> None:
    timer, join = core.timers.pop(id)
    if core.observer:
        core.observer("timeout", join.parent)
    _fail(core, join, Failure("timeout", f"this took more than {show(timer.seconds)} s"))


def _abandon(core: Core, join: Join) -> None:
    cancel(core, join)
    _pass(core, join)


def cancel(core: Core, join: Join) -> None:
    """End the branches of a fork wherever they are."""
    core.undo([process.last for process in descendants(join)], backwards=True)
    was_ready = False
    for process in list(descendants(join)):
        if process.status is DONE:
            continue
        core.trail.keep(process)
        was_ready |= process.status is READY
        if process.inner:
            _pass(core, process.inner)
        elif process.status is BLOCKED:
            core.leave_queues(process)
            if isinstance(process.operation, Ask | Use):
                core.withdraw(process.latest_id())
        process.status, process.operation = DONE, None
        core.live -= 1
        if core.observer:
            core.observer("cancel", process)
    if was_ready:
        remaining = [process for process in core.ready if process.status is READY]
        core.ready.clear()
        core.ready += remaining


def interrupt(core: Core, process: Process) -> None:
    """Block a process that ran ahead, whatever it is doing, so that it can be put back."""
    core.trail.keep(process)
    if process.inner:
        _abandon(core, process.inner)
    if process.status is READY:
        core.ready.remove(process)
    elif process.status is DONE and process.join:
        core.trail.keep(process.join)
        process.join.left += 1
        core.live += 1
    process.status = BLOCKED


def unstick(core: Core, main: Process) -> bool:
    """Nothing can move. Raise a held failure or report a deadlock, unless there is something to wait for."""
    if core.calls or (core.timers and not core.failing):
        return False
    if core.failing:
        _raise_held(core, min(core.failing, key=core.failing.__getitem__))
    else:
        core.end(Outcome("deadlock", None, _deadlock(list(descendants(main.inner)) if main.inner else [main])))
    return True


def _deadlock(processes: list[Process]) -> Diagnostic:
    labels = []
    for process in processes:
        who = f"branch {process.name}" if process.join else "main"
        match process.operation:
            case Send(channel) as send:
                labels.append(Label(send.span, f"{who} waits to send on `{channel.name}`"))
            case Receive(channels) as receive:
                names = " or ".join(f"`{channel.name}`" for channel in channels)
                labels.append(Label(receive.span, f"{who} waits to receive on {names}"))
    more = f", and {len(labels) - _SHOWN:,} more wait" if len(labels) > _SHOWN else ""
    message = "nothing can move: " + ", ".join(label.text for label in labels[:_SHOWN]) + more
    hint = "every send needs a receiver or room in the buffer, and every receive a sender or a `close`"
    return Diagnostic("deadlock", message, tuple(labels[:_SHOWN]), hint)
