"""Catches, at the access, two branches that use one cell while one of them writes it.

A cell remembers its last writer, and the two readers that lie furthest apart in the tree of processes:
a write that conflicts with any reader conflicts with one of those.
"""

from collections.abc import Callable
from typing import NamedTuple

from calculus.diagnostics import Diagnostic, Label
from calculus.source import Span
from cek.scheduler.processes import Join, Process
from cek.values.kinds import Cell


class Access(NamedTuple):
    process: Process
    span: Span
    writes: bool


def _is_over(join: Join) -> bool:
    return join.over


def parting(earlier: Process, now: Process, ended: Callable[[Join], bool] = _is_over) -> Join | None:
    """The fork that has two processes in different branches, or None if what the first did came before `now`."""
    while earlier.join and ended(earlier.join):
        earlier = earlier.join.parent
    while now.join and now.depth > earlier.depth:
        now = now.join.parent
    while earlier.join and earlier.depth > now.depth:
        earlier = earlier.join.parent
    while earlier.join and now.join and earlier.join is not now.join:
        earlier, now = earlier.join.parent, now.join.parent
    return None if earlier is now else now.join


def record(cell: Cell, access: Access) -> Diagnostic | None:
    """Note an access by a branch, and describe the conflict if it makes one."""
    process = access.process
    for earlier in (cell.writer, *cell.readers) if access.writes else (cell.writer,):
        if earlier and earlier.process is not process and parting(earlier.process, process):
            return _conflict(cell, earlier, access)
    if access.writes:
        cell.writer, cell.readers = access, ()
    else:
        forks = [(parting(reader.process, process), reader) for reader in cell.readers]
        apart = [(join.parent.depth, reader) for join, reader in forks if join]
        if not apart:
            cell.readers = (access,)
        elif len(apart) == 1 or apart[0][0] == apart[1][0]:
            cell.readers = apart[0][1], access
    return None


def _conflict(cell: Cell, earlier: Access, later: Access) -> Diagnostic:
    name = f"`{cell.name}`" if cell.name else "a cell"
    labels = [
        Label(access.span, f"branch {access.process.name} {'writes' if access.writes else 'reads'} it")
        for access in (later, earlier)
    ]
    if not cell.name:
        labels.append(Label(cell.span, "the cell is made here"))
    hint = "run them in order with `;`, pass the value over a channel, or accept the race with `racy (…)`"
    hint += "\nand change the cell with `update`, which loses no change"
    return Diagnostic("conflict", f"two branches race on {name}", tuple(labels), hint)
