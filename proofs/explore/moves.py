"""Which steps of the machine are moves, whose order can matter, and what each move touches."""

from collections.abc import Sequence
from typing import TypeAlias

from cek.engine import operations as op
from cek.scheduler.processes import Join, Process
from cek.values.kinds import Cell, Channel

Footprint: TypeAlias = tuple[tuple[int, ...], bool]
"""The resources that a move uses, and whether it changes them. Two moves commute unless one changes what both use."""

TURN = 5_000
"""After so many steps a process that is still computing lets the others go first."""
_ALWAYS = frozenset({op.Read, op.Write, op.Take, op.Send, op.Receive, op.Close})


def is_move(process: Process, updating: Process | None) -> bool:
    """`updating` is the process whose latest move, with none since, began an `update`."""
    operation = process.operation
    if type(operation) in _ALWAYS:
        return True
    if type(operation) is op.Exit:  # a clock, or a branch that waits to start, can tell when it happens
        return bool(process.join and (process.join.fork.limit or process.join.fork.seconds is not None))
    return type(operation) is op.Swap and process is not updating


def subjects(process: Process) -> Sequence[Cell | Channel | Join]:
    """What a process's next move touches, or what it waits for."""
    match process.operation:
        case op.Read(cell) | op.Write(cell) | op.Take(cell) | op.Swap(cell):
            return (cell,)
        case op.Send(channel) | op.Close(channel):
            return (channel,)
        case op.Receive(channels):
            return channels
        case op.Exit() if process.join:
            return (process.join,)
    return ()


def footprint(process: Process) -> Footprint:
    """A channel is two resources, its ends: the k-th send meets the k-th receive whichever comes first."""
    match process.operation:
        case None:
            return (), False
        case op.Read(cell):
            return (id(cell),), False
        case op.Write(cell) | op.Take(cell) | op.Swap(cell):
            return (id(cell),), True
        case op.Receive([channel]):
            return (id(channel) + 1,), True
        case op.Receive(channels):
            return _ends(*channels), True
        case op.Send(channel):
            return (id(channel), *_selected_with(channel)), True
        case op.Close(channel):
            return (*_ends(channel), *_selected_with(channel)), True
    return (id(process.join),), True


def _ends(*channels: Channel) -> tuple[int, ...]:
    return tuple([id(channel) + end for channel in channels for end in (0, 1)])


def _selected_with(channel: Channel) -> tuple[int, ...]:
    """Waking a `select` takes it away from its other channels."""
    waiting = [receiver.operation.channels for receiver in channel.receivers]
    return _ends(*[other for channels in waiting if len(channels) > 1 for other in channels])


def commute(one: Footprint, other: Footprint) -> bool:
    if len(one[0]) == 1:
        return one[0][0] not in other[0] or not (one[1] or other[1])
    return set(one[0]).isdisjoint(other[0])
