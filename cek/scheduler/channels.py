"""Sending, receiving and closing. Those who wait on a channel are served in the order that they came."""

from collections.abc import Callable

from cek.engine.operations import Close, Receive, Send
from cek.scheduler.processes import Process, Processes
from cek.values.failures import Failure
from cek.values.kinds import Channel, Value


def send(processes: Processes, sender: Process, operation: Send) -> None:
    channel = operation.channel
    processes.trail.keep(channel)
    if channel.closed:
        processes.throw(sender, _closed(channel))
    elif channel.receivers or len(channel.buffer) < channel.capacity:
        _put(processes, sender, channel)
        if channel.receivers:
            receiver = channel.receivers.popleft()
            processes.leave_queues(receiver, besides=channel)
            _take(processes, receiver, channel, channel.buffer.popleft())
    else:
        channel.senders.append(sender)
        processes.block()


def offers(operation: Receive) -> list[int]:
    """The arms that could receive at once."""
    return [index for index, channel in enumerate(operation.channels) if channel.buffer or channel.senders]


def receive(processes: Processes, receiver: Process, operation: Receive, choose: Callable[[int], int] | None) -> None:
    if arms := offers(operation):
        arm = arms[choose(len(arms)) if choose and len(arms) > 1 else 0]
        channel = operation.channels[arm]
        processes.trail.keep(channel)
        if channel.senders:
            _put(processes, channel.senders.popleft(), channel)
        _take(processes, receiver, channel, channel.buffer.popleft(), arm)
    elif open_channels := [channel for channel in dict.fromkeys(operation.channels) if not channel.closed]:
        for channel in open_channels:
            processes.trail.keep(channel)
            channel.receivers.append(receiver)
        processes.block()
    else:
        processes.throw(receiver, _closed(*operation.channels))


def close(processes: Processes, closer: Process, operation: Close) -> None:
    channel = operation.channel
    processes.trail.keep(channel)
    channel.closed = True
    if processes.observer:
        processes.observer("close", closer, channel)
    processes.resume(closer, None)
    while channel.senders:
        processes.throw(channel.senders.popleft(), _closed(channel))
    while channel.receivers:
        receiver = channel.receivers.popleft()
        assert isinstance(receiver.operation, Receive)
        if all(source.closed for source in receiver.operation.channels):
            processes.throw(receiver, _closed(*receiver.operation.channels))


def _put(processes: Processes, sender: Process, channel: Channel) -> None:
    assert isinstance(sender.operation, Send)
    channel.buffer.append(sender.operation.value)
    if processes.observer:
        processes.observer("send", sender, channel, sender.operation.value)
    processes.resume(sender, None)


def _take(processes: Processes, receiver: Process, channel: Channel, value: Value, arm: int | None = None) -> None:
    assert isinstance(receiver.operation, Receive)
    if processes.observer:
        processes.observer("receive", receiver, channel, value)
    processes.resume(receiver, (receiver.operation.channels.index(channel) if arm is None else arm, value))


def _closed(*channels: Channel) -> Failure:
    names = " and ".join(dict.fromkeys(f"`{channel.name}`" for channel in channels))
    return Failure("closed", f"the channel {names} is closed" if len(set(channels)) == 1 else f"{names} are closed")
