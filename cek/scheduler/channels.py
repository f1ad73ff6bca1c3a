"""Sending, receiving and closing. Those who wait on a channel are served in the order that they came.

A receive is a `select` with one arm. A `select` that must wait stands in a queue of each of its open channels, among
the senders or the receivers, and leaves them all when one of its arms goes ahead. It looks for a partner before it
joins any queue, so it never meets itself.
"""

from collections.abc import Callable

from cek.engine.operations import Accept, Close, Receive, Select, Send
from cek.scheduler import forks
from cek.scheduler.processes import Process
from cek.scheduler.state import Scheduler
from cek.values.failures import Failure
from cek.values.kinds import Channel


def send(scheduler: Scheduler, sender: Process, operation: Send) -> None:
    channel = operation.channel
    scheduler.trail.keep(channel)
    if channel.closed:
        scheduler.throw(sender, _closed(channel))
    elif _has_room(channel):
        _put(scheduler, sender, channel)
        _pass_on(scheduler, channel)
    else:
        channel.senders.append(sender)
        scheduler.block()


def offers(operation: Receive) -> list[int]:
    """The arms that could go ahead at once."""
    return [
        arm
        for arm, channel in enumerate(operation.channels)
        if (_has_room(channel) if operation.sends(arm) else channel.buffer or channel.senders)
    ]


def select(scheduler: Scheduler, process: Process, operation: Receive, choose: Callable[[int], int] | None) -> None:
    if type(operation) is Accept:
        forks.check_room(scheduler)
    if arms := offers(operation):
        _go_ahead(scheduler, process, operation, arms[choose(len(arms)) if choose and len(arms) > 1 else 0])
    elif all(channel.closed for channel in operation.channels):
        _turn_away(scheduler, process)
    else:
        ways = {(channel, operation.sends(arm)): None for arm, channel in enumerate(operation.channels)}
        for channel, sends in ways:
            if not channel.closed:
                scheduler.trail.keep(channel)
                (channel.senders if sends else channel.receivers).append(process)
        scheduler.block()


def close(scheduler: Scheduler, closer: Process, operation: Close) -> None:
    channel = operation.channel
    scheduler.trail.keep(channel)
    channel.closed = True
    if scheduler.observer:
        scheduler.observer("close", closer, channel)
    scheduler.resume(closer, None)
    waiting = dict.fromkeys([*channel.senders, *channel.receivers])
    channel.senders.clear()
    channel.receivers.clear()
    for process in waiting:
        if all(one.closed for one in _channels_of(process)):
            _turn_away(scheduler, process)


def _has_room(channel: Channel) -> bool:
    return not channel.closed and (bool(channel.receivers) or len(channel.buffer) < channel.capacity)


def _go_ahead(scheduler: Scheduler, process: Process, operation: Receive, arm: int) -> None:
    channel = operation.channels[arm]
    scheduler.trail.keep(channel)
    if operation.sends(arm):
        _put(scheduler, process, channel, arm)
        _pass_on(scheduler, channel)
        return
    if channel.senders:
        sender = channel.senders.popleft()
        _put(scheduler, sender, channel, _woken(scheduler, sender, channel, sends=True))
    _take(scheduler, process, channel, arm)


def _pass_on(scheduler: Scheduler, channel: Channel) -> None:
    """Give the message that was just put to the first receiver, if one waits."""
    if channel.receivers:
        receiver = channel.receivers.popleft()
        _take(scheduler, receiver, channel, _woken(scheduler, receiver, channel, sends=False))


def _woken(scheduler: Scheduler, process: Process, channel: Channel, sends: bool) -> int:
    """The arm by which a process goes on that was first in a queue. It leaves its other queues."""
    operation = process.operation
    if not isinstance(operation, Receive) or len(operation.channels) == 1:
        return 0
    scheduler.leave_queues(process)
    return next(arm for arm, one in enumerate(operation.channels) if one is channel and operation.sends(arm) == sends)


def _put(scheduler: Scheduler, sender: Process, channel: Channel, arm: int = 0) -> None:
    operation = sender.operation
    assert isinstance(operation, Send | Select)
    message, result = (operation.value, None) if isinstance(operation, Send) else (operation.messages[arm], (arm, None))
    channel.buffer.append(message)
    if scheduler.observer:
        scheduler.observer("send", sender, channel, message)
    scheduler.resume(sender, result)


def _take(scheduler: Scheduler, receiver: Process, channel: Channel, arm: int) -> None:
    message, replicated = channel.buffer.popleft(), type(receiver.operation) is Accept
    if scheduler.observer:
        scheduler.observer("receive", receiver, channel, message)
    scheduler.resume(receiver, (arm, message))
    if replicated:
        forks.listen_again(scheduler, receiver)


def _channels_of(process: Process) -> list[Channel]:
    operation = process.operation
    assert isinstance(operation, Send | Receive)
    return [operation.channel] if isinstance(operation, Send) else list(operation.channels)


def _turn_away(scheduler: Scheduler, process: Process) -> None:
    """All of its channels are closed. That is a failure, except to a listener."""
    if type(process.operation) is Accept:
        scheduler.resume(process, None)
    else:
        scheduler.throw(process, _closed(*_channels_of(process)))


def _closed(*channels: Channel) -> Failure:
    names = " and ".join(dict.fromkeys(f"`{channel.name}`" for channel in channels))
    return Failure("closed", f"the channel {names} is closed" if len(set(channels)) == 1 else f"{names} are closed")
