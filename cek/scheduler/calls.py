"""Calls of models and tools: when each may go out, and what its answer or its failure does."""

from collections.abc import Sequence
from functools import partial

from cek import requests
from cek.engine import agents
from cek.engine.operations import Ask, Consult, EnterTry, LeaveTry, Use
from cek.requests import Completion, Message
from cek.scheduler import forks
from cek.scheduler.effects import Effect, tentative
from cek.scheduler.processes import Join, Process
from cek.scheduler.state import Call, Scheduler
from cek.values.data import to_data
from cek.values.failures import Failure, text
from cek.values.kinds import Tool, Unknown, Value, Wait
from cek.values.sizes import fit

WINDOW = 4096
"""With this many effects unconfirmed, or this many processes, a process runs no further ahead."""
_BACKLOG = 32
"""After so many calls of tools in a row that each had to wait, a loop plainly has nothing to overlap, and waits too."""


def call(scheduler: Scheduler, process: Process, operation: Ask | Use) -> None:
    """Make a call. The process either blocks until it is completed, or goes on with an `Unknown` for the answer."""
    tool = operation.tool if isinstance(operation, Use) else None
    last = process.last
    misfit = _misfit(operation)
    ahead = misfit is None and _may_run_ahead(scheduler, tool, last)
    if not ahead and not scheduler.settled(process):
        return
    made = Call(process.next_id(), process, operation, process.state)
    if misfit:
        _fail(scheduler, made, misfit)
        return
    if not ahead:
        _send(scheduler, made)
        scheduler.block()
        return
    changes_world = tool is not None and not tool.readonly
    gate = None  # a model can always be asked
    if tool:
        gate = last if changes_world else process.world
    effect = _run_ahead(scheduler, made, changes_world)
    effect.undo = partial(scheduler.withdraw, made.id)
    _send(scheduler, made, gate)
    if tool and last and not made.request:
        effect.backlog = last.backlog + 1


def _misfit(operation: Ask | Use | Consult) -> Failure | None:
    """Why a tool's argument does not fit its signature, if that can be told yet."""
    try:
        if isinstance(operation, Use) and not operation.fits:
            agents.hold_argument(operation.tool, operation.argument)
    except Wait:
        return None
    except Failure as failure:
        return failure.at(operation.span)
    return None


def _may_run_ahead(scheduler: Scheduler, tool: Tool | None, last: Effect | None) -> bool:
    if not scheduler.overlap:
        return False
    if tool and (tool.needs_a_person or (last and last.backlog >= _BACKLOG)):
        return False
    return tentative(last) or scheduler.live <= WINDOW


def consult(scheduler: Scheduler, process: Process, operation: Consult) -> None:
    """An agent's loop with its tools counts as one call. If it only looks, it need not follow the calls before it."""
    if not scheduler.overlap:
        forks.fork(scheduler, process, operation)
        return
    join = Join(process, operation)
    made = Call(join.id, process, operation, process.state)
    child = forks.start(scheduler, join)
    if not (operation.changes_world or tentative(process.world)):
        child.last = None
    join.deliver = lambda end: _settle(scheduler, made, end.value, end.failure)
    effect = _run_ahead(scheduler, made, operation.changes_world)
    effect.undo = partial(forks.cancel, scheduler, join)
    scheduler.ready.appendleft(child)


def _run_ahead(scheduler: Scheduler, made: Call, changes_world: bool) -> Effect:
    process = made.process
    effect = made.effect = process.last = scheduler.effect(process.last)
    effect.missing += 1
    if changes_world:
        process.world = effect
    made.answer = Unknown(scheduler.trail)
    scheduler.resume(process, made.answer)
    return effect


def _send(scheduler: Scheduler, made: Call, gate: Effect | None = None) -> None:
    """Issue a call's request, or come back once the gate is confirmed and the argument is known."""
    if made.effect and not tentative(made.effect):  # it was undone meanwhile
        return
    if gate and tentative(gate):
        gate.notify(partial(_send, scheduler, made))
        return
    try:
        request = _request(scheduler, made)
    except Wait as wait:
        wait.unknown.notify(partial(_send, scheduler, made))
        return
    except Failure as failure:  # what would be sent is too large, or is no conversation
        scheduler.abort(failure.at(made.operation.span))
        return
    if misfit := _misfit(made.operation):
        _settle(scheduler, made, None, misfit)
        return
    made.request = request
    scheduler.calls[made.id] = made
    scheduler.issue(made.process, made.request)


def _request(scheduler: Scheduler, made: Call) -> requests.Ask | requests.Use:
    operation, process = made.operation, made.process
    assert not isinstance(operation, Consult)
    if scheduler.symbolic:
        fit(operation.argument if isinstance(operation, Use) else operation.subject, wait=False)
    if isinstance(operation, Use):
        argument = None if scheduler.symbolic else to_data(operation.argument)
        return requests.Use(made.id, process.name, operation.span, operation.tool, argument)
    agent, system = operation.agent, ""
    messages: Sequence[Message] = ()
    if not scheduler.symbolic:
        messages = agents.messages_of(operation, arrived=_all_arrived(scheduler, made))
        system = text(agent.system)
    may_use_tools = operation.may_use_tools
    return requests.Ask(made.id, process.name, operation.span, agent, system, messages, agent.answer, may_use_tools)


def _all_arrived(scheduler: Scheduler, made: Call) -> bool:
    """Whether every earlier call is back, so that no unknown can be left in a checked program's conversation."""
    follows_a_call = made.effect is not None and made.effect.missing > 1
    join = made.process.join
    runs_apart = join is not None and join.deliver is not None
    return scheduler.overlap and not follows_a_call and not runs_apart


def complete(scheduler: Scheduler, made: Call, completion: Completion) -> None:
    if scheduler.observer:
        scheduler.observer("answer", made.process, made.request, completion)
    assert not isinstance(made.operation, Consult)
    try:
        value = agents.result(made.operation, completion)
    except Failure as failure:
        failure.request = made.id
        _settle(scheduler, made, None, failure)
    else:
        _settle(scheduler, made, value, None)


def _settle(scheduler: Scheduler, made: Call, value: Value, failure: Failure | None) -> None:
    """An answer is passed on at once. A failure is raised only when the calls before it are confirmed."""
    effect = made.effect
    if effect and made.answer:
        if failure:
            scheduler.trail.keep(effect)
            effect.commit = partial(_fail, scheduler, made, failure)
        scheduler.release(effect)
        if not failure:
            scheduler.learn(made.answer, value)
    elif failure:
        _fail(scheduler, made, failure)
    else:
        scheduler.resume(made.process, value)


def _fail(scheduler: Scheduler, made: Call, failure: Failure) -> None:
    """Raise a failure where its call was made, as if the process had waited there."""
    process = made.process
    if made.effect:
        scheduler.undo(made.effect.after)
        forks.interrupt(scheduler, process)
        process.state, process.operation = made.state, made.operation
    scheduler.trail.keep(process)
    process.recount()
    scheduler.throw(process, failure)


def enter_try(scheduler: Scheduler, process: Process, _: EnterTry) -> None:
    scheduler.resume(process, scheduler.serial)


def leave_try(scheduler: Scheduler, process: Process, operation: LeaveTry) -> None:
    """Whether the handler runs is a branch, so the process does not guess at it."""
    if process.last is None or process.last.serial <= operation.mark or scheduler.settled(process):
        scheduler.resume(process, operation.value)
