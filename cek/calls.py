"""Calls of models and tools: when each may go out, and what its answer or its failure does."""

from functools import partial

from cek import agents, forks, requests
from cek.core import Call, Core
from cek.data import to_data
from cek.effects import Effect, tentative
from cek.operations import Ask, EnterTry, LeaveTry, Use
from cek.processes import Process
from cek.requests import Completion
from cek.values import PENDING, Failure, Unknown, Wait

WINDOW = 4096
"""With this many effects unconfirmed, a process runs no further ahead."""
_BACKLOG = 32
"""Nor does it past so many calls of tools in a row that each had to wait, which is a loop with nothing to overlap."""


def call(core: Core, process: Process, operation: Ask | Use) -> None:
    tool, last = operation.tool if isinstance(operation, Use) else None, process.last
    ahead = core.overlap and not (tool and (tool.approval or (last and last.backlog >= _BACKLOG)))
    if not ahead and not core.settled(process):
        return
    made = Call(process.next_id(), process, operation, process.state)
    if not ahead:
        _send(core, made, None)
        core.block()
        return
    changes_world = tool is not None and not tool.readonly
    gate = last if changes_world else process.world if tool else None
    effect = made.effect = process.last = core.effect(last)
    effect.missing += 1
    effect.undo = partial(core.withdraw, made.id)
    if changes_world:
        process.world = effect
    made.answer = Unknown(core.trail)
    _send(core, made, gate)
    if tool and last and not made.request:
        effect.backlog = last.backlog + 1
    core.resume(process, made.answer)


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
        if isinstance(operation, Use):
            argument = None if core.symbolic else to_data(operation.argument)
            made.request = requests.Use(made.id, name, operation.span, operation.tool, argument)
        else:
            arrived = effect is not None and effect.missing == 1
            agent, messages = (operation.agent, ()) if core.symbolic else agents.prompt(operation, arrived)
            may = operation.may_use_tools
            made.request = requests.Ask(made.id, name, operation.span, agent, messages, agent.answer, may)
    except Wait as wait:
        wait.unknown.notify(partial(_send, core, made, None))
        return
    core.calls[made.id] = made
    core.issue(made.process, made.request)


def complete(core: Core, made: Call, completion: Completion) -> None:
    effect = made.effect
    if core.observer:
        core.observer("answer", made.process, made.request, completion)
    try:
        value = agents.result(made.operation, completion)
    except Failure as failure:
        failure.request = made.id
        if effect:
            core.trail.keep(effect)
            effect.commit = partial(_fail, core, made, failure)
            core.release(effect)
        else:
            _fail(core, made, failure)
        return
    if effect and made.answer:
        core.release(effect)
        core.learn(made.answer, value)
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
