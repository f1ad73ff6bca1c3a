"""Which steps of the machine are moves, whose order can matter, and what each move touches."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from cek.engine import operations as op
from cek.scheduler.channels import offers
from cek.scheduler.processes import Join, Process
from cek.values.kinds import Cell, Channel

Footprint: TypeAlias = tuple[tuple[int, ...], bool]
"""The resources that a move uses, and whether it changes them. Two moves commute unless one changes what both use."""

TURN = 5_000
"""After so many steps a process that is still computing lets the others go first."""
_ACCESSES = op.Read, op.Write, op.Take, op.Swap
_ALWAYS = frozenset({op.Read, op.Write, op.Take, op.Send, op.Receive, op.Select, op.Accept, op.Close, op.Pick})


def is_move(process: Process, updating: Process | None) -> bool:
    """`updating` is the process whose latest move, with none since, began an `update`."""
    operation = process.operation
    if type(operation) in _ALWAYS:
        return True
    if type(operation) is op.Exit:  # a clock, or a branch that waits to start, can tell when it happens
        return bool(process.join and (process.join.fork.limit or process.join.fork.seconds is not None))
    return type(operation) is op.Swap and process is not updating


def arms(process: Process) -> int:
    """In how many ways a process can make its next move."""
    operation = process.operation
    if isinstance(operation, op.Receive):
        return len(offers(operation)) or 1
    return len(operation.items) if isinstance(operation, op.Pick) else 1


def subjects(process: Process) -> Sequence[Cell | Channel | Join]:
    """What a process's next move touches, or what it waits for."""
    operation = process.operation
    if isinstance(operation, _ACCESSES):
        return (operation.cell,)
    match operation:
        case op.Send(channel) | op.Close(channel):
            return (channel,)
        case op.Receive(channels):
            return channels
        case op.Exit() if process.join:
            return (process.join,)
    return ()


def footprint(process: Process) -> Footprint:
    """A channel is two resources, its ends: the k-th send meets the k-th receive whichever comes first."""
    operation = process.operation
    if isinstance(operation, _ACCESSES):
        return (id(operation.cell),), type(operation) is not op.Read
    match operation:
        case None | op.Pick():
            return (), False
        case op.Receive([channel]) if not operation.sends(0):
            return (id(channel) + 1, *_selected_with(channel.senders)), True
        case op.Send(channel):
            return (id(channel), *_selected_with(channel.receivers)), True
        case op.Receive() | op.Close():
            channels = [channel for channel in subjects(process) if isinstance(channel, Channel)]
            waiting = [other for channel in channels for other in (*channel.senders, *channel.receivers)]
            return (*_ends(*channels), *_selected_with(waiting)), True
    return (id(process.join),), True


def _ends(*channels: Channel) -> tuple[int, ...]:
    return tuple([id(channel) + end for channel in channels for end in (0, 1)])


def _selected_with(waiting: Iterable[Process]) -> tuple[int, ...]:
    """Waking a `select` takes it away from its other channels."""
    selects = [one.operation.channels for one in waiting if isinstance(one.operation, op.Receive)]
    return _ends(*[other for channels in selects if len(channels) > 1 for other in channels])


def commute(one: Footprint, other: Footprint) -> bool:
    if len(one[0]) == 1:
        return one[0][0] not in other[0] or not (one[1] or other[1])
    return set(one[0]).isdisjoint(other[0])
