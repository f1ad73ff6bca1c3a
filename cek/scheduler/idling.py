"""Which replicated inputs end when nothing in the run can move.

A server is *idle* if its copies have ended and its listener waits for a message. An idle server ends when each other
branch of its group has ended, or is an idle server too. All that may end do so at once, so the order in which they
began does not matter. A branch that waits for a group of servers is not idle: that group ends first, and the branch
may then have more to send.
"""

from collections.abc import Iterable

from cek.scheduler.effects import tentative
from cek.scheduler.processes import DONE, Join, Process, Server


def finished(servers: Iterable[Server]) -> list[Process]:
    """The listeners of the servers that end now."""
    idle: dict[Process, Process] = {}  # the listener of each, by the branch that the server is in its group
    for server in servers:
        if server.left == 1 and (listener := server.listener):
            idle[_branch_in_group(server.parent)] = listener
    resting = {*idle, *[server.listener for server in servers]}
    at_rest = {group: _is_at_rest(group, resting) for group in {branch.join for branch in idle}}
    return [listener for branch, listener in idle.items() if at_rest[branch.join]]


def _branch_in_group(process: Process) -> Process:
    while process.join and not process.join.fork.is_group:
        process = process.join.parent
    return process


def _is_at_rest(group: Join | None, resting: set[Process | None]) -> bool:
    if group is None:
        return True
    all_started = len(group.children) >= len(group.fork.jobs)
    return all_started and all(branch in resting or _has_ended(branch) for branch in group.children)


def _has_ended(branch: Process) -> bool:
    """With overlap it may only have run ahead of something that waits."""
    return branch.status is DONE and not tentative(branch.last)
