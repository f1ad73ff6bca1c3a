"""Spares the search by states the moves that only put a process in a channel's queue.

Such a move can always be put off until just before the process is served, and then it is no wait at all. So a send or a
receive that would wait is left out, and a sender and a receiver on a channel with no buffer move together. Otherwise n
processes that wait would make 2ⁿ states. Only when nothing else can move do they join their queues.
"""

from typing import NamedTuple, TypeAlias

from cek.engine import operations as op
from cek.scheduler.channels import offers
from cek.scheduler.processes import Process
from proofs.explore.moves import subjects
from proofs.explore.system import Mover, System


class Meeting(NamedTuple):
    sender: Process
    receiver: Process


Step: TypeAlias = Mover | Meeting


def steps(system: System) -> list[Step]:
    """What can happen next in a system that has settled."""
    movers = system.movers()
    waiting = dict.fromkeys(filter(_would_wait, system.parked))
    if not waiting:
        return [*movers]
    found: list[Step] = [mover for mover in movers if mover not in waiting]
    meetings = [Meeting(one, other) for one in waiting for other in _could_take_from(one, system)]
    if meetings or len(waiting) < len(system.parked):
        return [*meetings, *found]
    return [*_first_and_its_rivals(list(waiting)), *found]


def take(system: System, step: Step) -> None:
    if isinstance(step, Meeting):
        system.take(step.sender)
        system.settle()
        system.take(step.receiver)
    else:
        system.take(step)


def processes_in(step: Step) -> tuple[Process, ...]:
    return step if isinstance(step, Meeting) else (step,) if isinstance(step, Process) else ()


def _would_wait(process: Process) -> bool:
    operation = process.operation
    if type(operation) is op.Send:
        channel = operation.channel
        return not (channel.closed or channel.receivers or len(channel.buffer) < channel.capacity)
    if type(operation) is op.Receive:
        return not (offers(operation) or all(channel.closed for channel in operation.channels))
    return False


def _could_take_from(sender: Process, system: System) -> list[Process]:
    send = sender.operation
    if type(send) is not op.Send or send.channel.capacity or send.channel.senders:
        return []
    return [
        one for one in system.parked if type(one.operation) is op.Receive and send.channel in one.operation.channels
    ]


def _first_and_its_rivals(waiting: list[Process]) -> list[Process]:
    """The order in a queue may matter once a failure or a timeout has ended the standstill."""
    rivals = [waiting.pop(0)]
    for process in rivals:
        channels = set(subjects(process))
        rivals += [other for other in waiting if not channels.isdisjoint(subjects(other))]
        waiting = [other for other in waiting if channels.isdisjoint(subjects(other))]
    return rivals
