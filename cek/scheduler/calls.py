"""Calls of models and tools: when each may go out, and what its answer or its failure does."""

from collections.abc import Sequence
from functools import partial

from cek import requests
from cek.engine import agents
from cek.engine.messages import Conversation, prompt_of
from cek.engine.operations import Apart, Ask, Assert, EnterTry, LeaveTry, Use
from cek.lead import UNDONE
from cek.requests import Completion, Message
from cek.scheduler import forks
from cek.scheduler.effects import Effect, tentative
from cek.scheduler.processes import Join, Process
from cek.scheduler.state import Call, Scheduler
from cek.values.failures import Failure, expect, items, text
from cek.values.kinds import Unknown, Value, Wait, so_far
from cek.values.sizes import fit

WINDOW = 4096
"""With this many effects unconfirmed, or this many processes, a process runs no further ahead."""
_BACKLOG = 32
"""After so many calls of tools in a row that each had to wait, a loop plainly has nothing to overlap, and waits too."""
_CALLS = Use, Ask


def call(scheduler: Scheduler, process: Process, operation: Ask | Use) -> None:
    """Make a call. The process either blocks until it is completed, or goes on with an `Unknown` for the answer."""
    misfit = None if operation.fits else _misfit(operation)
    if misfit is None and _may_run_ahead(scheduler, process, operation):
        _call_ahead(scheduler, process, operation)
    elif scheduler.in_order(process):
        made = Call(process.next_id(), process, operation, process.state)
        if misfit:
            _fail(scheduler, made, misfit)
        else:
            _send(scheduler, made)
            scheduler.block()


def _call_ahead(scheduler: Scheduler, process: Process, operation: Ask | Use) -> None:
    tool = operation.tool if isinstance(operation, Use) else None
    changes_world = tool is not None and not tool.readonly
    if changes_world and not scheduler.caught_up(process):
        return
    made = Call(process.next_id(), process, operation, process.state)
    last = process.last
    gate = None  # a model can always be asked
    if tool:
        gate = last if changes_world else process.world
    effect = _run_ahead(scheduler, made, changes_world)
    effect.undo = partial(scheduler.withdraw, made.id)
    if gate and tentative(gate):
        gate.notify(partial(_send, scheduler, made))
    else:
        _send(scheduler, made)
    if tool and last and not made.request:
        effect.backlog = last.backlog + 1


def _misfit(operation: Ask | Use) -> Failure | None:
    """Why a tool's argument does not fit its signature, if that can be told yet."""
    try:
        if isinstance(operation, Use):
            agents.hold_argument(operation.tool, operation.argument)
    except Wait:
        return None
    except Failure as failure:
        return failure.at(operation.span)
    return None


def _may_run_ahead(scheduler: Scheduler, process: Process, operation: Ask | Use) -> bool:
    last = process.last
    if not scheduler.overlap or (scheduler.live > WINDOW and not (last and tentative(last))):
        return False
    if isinstance(operation, Ask):
        return True
    return not (operation.tool.needs_a_person or (last and last.backlog >= _BACKLOG))


def set_apart(scheduler: Scheduler, process: Process, operation: Apart) -> None:
    """Start a process that counts as one call of its parent's."""
    if not scheduler.overlap:
        forks.fork(scheduler, process, operation)
        return
    join = Join(process, operation)
    made = Call(join.id, process, operation, process.state)
    [child] = forks.start(scheduler, join)
    join.deliver = lambda end: _settle(scheduler, made, end.value, end.failure)
    effect = _run_ahead(scheduler, made, operation.changes_world)
    child.last, child.guard, child.apart = None, None, made.lead
    effect.inside, effect.undo = child, partial(forks.cancel, scheduler, join)
    scheduler.ready.appendleft(child)


def guard(scheduler: Scheduler, process: Process, operation: Assert) -> None:
    """An assertion on an answer is like a call: the process goes on, and is put back here if the test is false."""
    if scheduler.guards_wait:
        return _wait_for_test(scheduler, process, operation)
    made = Call("", process, operation, process.state)
    if isinstance(so_far(operation.test), Unknown):
        process.guard = _run_ahead(scheduler, made, changes_world=False, gives_unknown=False)
    elif not scheduler.settled(process):
        return
    _judge(scheduler, made, operation)


def _judge(scheduler: Scheduler, made: Call, operation: Assert) -> None:
    if made.effect and not tentative(made.effect):  # it was undone meanwhile
        return
    try:
        holds = expect(operation.test, bool)
    except Wait as wait:
        wait.unknown.notify(partial(_judge, scheduler, made, operation))
    else:
        _settle(scheduler, made, None, None if holds else _false_assertion())


def _wait_for_test(scheduler: Scheduler, process: Process, operation: Assert) -> None:
    test = so_far(operation.test)
    if isinstance(test, Unknown):
        scheduler.wait_for(process, test)
    elif test:
        scheduler.resume(process, None)
    else:
        raise _false_assertion()


def _false_assertion() -> Failure:
    return Failure("assert", "this assertion is false")


def _run_ahead(scheduler: Scheduler, made: Call, changes_world: bool, gives_unknown: bool = True) -> Effect:
    process = made.process
    made.lead = process.lead()
    effect = made.effect = process.last = scheduler.effect(process.last)
    effect.missing += 1
    if changes_world:
        process.world = effect
    made.answer = Unknown(scheduler.trail)
    scheduler.resume(process, made.answer if gives_unknown else None)
    return effect


def _send(scheduler: Scheduler, made: Call) -> None:
    """Issue a call's request, or come back once the argument is known."""
    if made.effect and not tentative(made.effect):  # it was undone meanwhile
        return
    operation = made.operation
    assert isinstance(operation, _CALLS)
    try:
        request = _use(scheduler, made, operation) if isinstance(operation, Use) else _ask(scheduler, made, operation)
    except Wait as wait:
        wait.unknown.notify(partial(_send, scheduler, made))
        return
    except Failure as failure:  # what would be sent is too large, or is no conversation
        if made.effect:
            _settle(scheduler, made, None, failure)
        else:
            scheduler.abort(failure.at(operation.span))
        return
    if not operation.fits and (misfit := _misfit(operation)):
        _settle(scheduler, made, None, misfit)
        return
    made.request = request
    scheduler.calls[made.id] = made
    scheduler.issue(made.process, request)


def _use(scheduler: Scheduler, made: Call, operation: Use) -> requests.Use:
    process, argument = made.process, None
    if scheduler.symbolic:
        fit(operation.argument, wait=False)
    else:
        argument = agents.argument_of(operation)
    return requests.Use(made.id, process.name, operation.span, operation.tool, argument, made.lead, process.branch)


def _ask(scheduler: Scheduler, made: Call, operation: Ask) -> requests.Ask:
    agent, system = operation.agent, ""
    messages: Sequence[Message] = ()
    if scheduler.symbolic:
        fit(operation.subject, wait=False)
    else:
        messages = _messages(scheduler, made, operation)
        system = text(agent.system)
    place = made.id, made.process.name, operation.span
    return requests.Ask(*place, agent, system, messages, agent.answer, operation.may_use_tools, made.lead)


def _messages(scheduler: Scheduler, made: Call, operation: Ask) -> Sequence[Message]:
    """What goes to the model. It waits until all of that is known."""
    if not operation.conversation:
        return [prompt_of(operation.subject)]
    process = made.process
    conversation = Conversation(items(operation.subject), process.conversation)
    if not _all_arrived(scheduler, made):
        conversation.wait_for_all()
    scheduler.trail.keep(process)
    process.conversation = conversation
    return conversation


def _all_arrived(scheduler: Scheduler, made: Call) -> bool:
    """Whether every earlier call is back, so that no unknown can be left in a checked program's conversation."""
    follows_a_call = made.effect is not None and made.effect.missing > 1
    return scheduler.overlap and not follows_a_call and made.process.apart is None


def complete(scheduler: Scheduler, made: Call, completion: Completion) -> None:
    if scheduler.observer:
        scheduler.observer("answer", made.process, made.request, completion)
    assert isinstance(made.operation, _CALLS)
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
        # What was computed from the answer may meet a limit, and then nothing after that may be confirmed.
        waiters = [] if failure else list(scheduler.derive(made.answer, value))
        scheduler.release(effect)
        for waiter in waiters:
            waiter()
    elif failure:
        _fail(scheduler, made, failure)
    else:
        scheduler.resume(made.process, value)


def _fail(scheduler: Scheduler, made: Call, failure: Failure) -> None:
    """Raise a failure where its call was made, as if the process had waited there."""
    process = made.process
    if made.effect:
        made.effect.value = UNDONE  # for those who ask whether they still follow it
        scheduler.wasted += made.effect.steps
        scheduler.undo(made.effect.after)
        forks.interrupt(scheduler, process)
        process.state, process.operation = made.state, made.operation
    scheduler.trail.keep(process)
    process.recount()
    scheduler.throw(process, failure)


def enter_try(scheduler: Scheduler, process: Process, _: EnterTry) -> None:
    if scheduler.overlap:
        scheduler.serial += 1  # so that no two have the same mark
        if process.tried is None:
            process.tried = scheduler.serial
    scheduler.resume(process, scheduler.serial)


def leave_try(scheduler: Scheduler, process: Process, operation: LeaveTry) -> None:
    """Whether the handler runs is a branch, so the process does not guess at it."""
    if process.last is None or process.last.serial <= operation.mark or scheduler.settled(process):
        if process.tried == operation.mark:
            process.tried = None
        scheduler.resume(process, operation.value)
