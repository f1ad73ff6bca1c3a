"""Calls of models and tools: when each may go out, and what its answer or its failure does."""

from functools import partial

from cek import requests
from cek.engine import agents
from cek.engine.operations import Ask, Consult, EnterTry, LeaveTry, Use
from cek.engine.stepping import inspects
from cek.requests import Completion
from cek.scheduler import forks
from cek.scheduler.effects import Effect, tentative
from cek.scheduler.processes import Join, Process
from cek.scheduler.state import Call, Core
from cek.values.data import to_data
from cek.values.kinds import PENDING, Failure, Unknown, Value, Wait
from cek.values.sizes import fit

WINDOW = 4096
"""With this many effects unconfirmed, or this many processes, a process runs no further ahead."""
_BACKLOG = 32
"""Nor does it past so many calls of tools in a row that each had to wait, which is a loop with nothing to overlap."""


def call(core: Core, process: Process, operation: Ask | Use) -> None:
    tool, last = operation.tool if isinstance(operation, Use) else None, process.last
    ahead = core.overlap and not (tool and (tool.approval or (last and last.backlog >= _BACKLOG)))
    if not ahead and not core.settled(process):
        return
    made = Call(process.next_id(), process, operation, process.state)
    if not ahead or (not tentative(last) and (core.live > WINDOW or inspects(process.state))):
        _send(core, made, None)
        core.block()
        return
    changes_world = tool is not None and not tool.readonly
    gate = last if changes_world else process.world if tool else None
    effect = _run_ahead(core, made, changes_world)
    effect.undo = partial(core.withdraw, made.id)
    _send(core, made, gate)
    if tool and last and not made.request:
        effect.backlog = last.backlog + 1


def consult(core: Core, process: Process, operation: Consult) -> None:
    """An agent's loop with its tools counts as one call. If it only looks, it need not follow the calls before it."""
    if not core.overlap:
        forks.fork(core, process, operation)
        return
    join = Join(process, operation)
    made, child = Call(join.id, process, operation, process.state), forks.start(core, join)
    if not (operation.changes_world or tentative(process.world)):
        child.last = None
    join.deliver = lambda end: _settle(core, made, end.value, end.failure)
    _run_ahead(core, made, operation.changes_world).undo = partial(forks.cancel, core, join)
    core.ready.appendleft(child)


def _run_ahead(core: Core, made: Call, changes_world: bool) -> Effect:
    process = made.process
    effect = made.effect = process.last = core.effect(process.last)
    effect.missing += 1
    if changes_world:
        process.world = effect
    made.answer = Unknown(core.trail)
    core.resume(process, made.answer)
    return effect


def _send(core: Core, made: Call, gate: Effect | None) -> None:
    """Issue a call's request, or come back once the gate is confirmed and the argument is known."""
    effect = made.effect
    if effect and effect.value is not PENDING:
        return
    if gate and tentative(gate):
        gate.notify(partial(_send, core, made, None))
        return
    operation, name = made.operation, made.process.name
    try:
        if core.symbolic:
            fit(operation.argument if isinstance(operation, Use) else operation.subject, wait=False)
        if isinstance(operation, Use):
            argument = None if core.symbolic else to_data(operation.argument)
            made.request = requests.Use(made.id, name, operation.span, operation.tool, argument)
        else:
            join = made.process.join
            arrived = core.overlap and not (effect and effect.missing > 1) and not (join and join.deliver)
            agent, messages = (operation.agent, ()) if core.symbolic else agents.prompt(operation, arrived)
            may = operation.may_use_tools
            made.request = requests.Ask(made.id, name, operation.span, agent, messages, agent.answer, may)
    except Wait as wait:
        wait.unknown.notify(partial(_send, core, made, None))
        return
    except Failure as failure:  # what would be sent is too large, or is no conversation
        core.abort(failure.at(operation.span))
        return
    core.calls[made.id] = made
    core.issue(made.process, made.request)


def complete(core: Core, made: Call, completion: Completion) -> None:
    if core.observer:
        core.observer("answer", made.process, made.request, completion)
    try:
        value, failure = agents.result(made.operation, completion), None
    except Failure as found:
        value, failure, found.request = None, found, made.id
    _settle(core, made, value, failure)


def _settle(core: Core, made: Call, value: Value, failure: Failure | None) -> None:
    effect = made.effect
    if effect and made.answer:
        if failure:
            core.trail.keep(effect)
            effect.commit = partial(_fail, core, made, failure)
        core.release(effect)
        if not failure:
            core.learn(made.answer, value)
    elif failure:
        _fail(core, made, failure)
    else:
        core.resume(made.process, value)


def _fail(core: Core, made: Call, failure: Failure) -> None:
    """Raise a failure where its call was made, as if the process had waited there."""
    process = made.process
    if made.effect:
        core.undo(made.effect.after)
        forks.interrupt(core, process)
        process.state, process.operation = made.state, made.operation
    core.trail.keep(process)
    process.recount()
    core.throw(process, failure)


def enter_try(core: Core, process: Process, _: EnterTry) -> None:
    core.resume(process, core.serial)


def leave_try(core: Core, process: Process, operation: LeaveTry) -> None:
    """Whether the handler runs is a branch, so the process does not guess at it."""
    if process.last is None or process.last.serial <= operation.mark or core.settled(process):
        core.resume(process, operation.value)
