"""Making, reading and writing cells. A write that stands after a pending call is a draft until that is confirmed."""

from functools import partial

from cek.engine.operations import Allocate, Read, Swap, Take, Write
from cek.scheduler import footprints
from cek.scheduler.effects import tentative
from cek.scheduler.processes import Process
from cek.scheduler.state import Core, Outcome
from cek.values.kinds import Cell, Value


def allocate(core: Core, process: Process, operation: Allocate) -> None:
    thing = operation.thing
    thing.span = operation.span
    if isinstance(thing, Cell) and (name := thing.name):
        core.in_turn(process, lambda: core.cells.update({name: thing}))
    if core.observer:
        core.observer("allocate", process, thing)
    core.resume(process, thing)


def access(core: Core, process: Process, operation: Read | Write | Take | Swap) -> None:
    cell = operation.cell
    if process.join and process.join.racy and not core.settled(process):
        return
    value = cell.value
    if cell.draft and tentative(cell.draft[0]):
        effect, writer, value = cell.draft
        if footprints.parting(writer, process, lambda join: join.passed):
            core.wait_for(process, effect)  # until it is confirmed or undone
            return
    if isinstance(operation, Read | Take):
        if process.owner.join:
            core.in_turn(process, partial(_commit, core, process, operation, value))
        elif core.observer:
            core.observer("read", process, cell, value)
        core.resume(process, value)
    elif isinstance(operation, Swap) and operation.old is not value:
        core.resume(process, False)
    else:
        if effect := core.in_turn(process, partial(_commit, core, process, operation, operation.value)):
            core.trail.keep(cell)
            effect.undo = partial(_withdraw_draft, core, cell, cell.draft)
            cell.draft = effect, process, operation.value
        core.resume(process, True if isinstance(operation, Swap) else None)


def _withdraw_draft(core: Core, cell: Cell, previous: object) -> None:
    core.trail.keep(cell)
    cell.draft = previous


def _commit(core: Core, process: Process, operation: Read | Write | Take | Swap, value: Value) -> None:
    cell, kind = operation.cell, type(operation)
    writes = kind is Write or kind is Swap
    if process.owner.join and kind is not Swap and not core.conflict:
        core.trail.keep(cell)
        core.conflict = footprints.record(cell, footprints.Access(process.owner, operation.span, kind is not Read))
        if core.conflict and not core.lenient:
            core.end(Outcome("failed", None, core.conflict))
            return
    if writes:
        core.trail.keep(cell)
        cell.value = value
    if core.observer:
        core.observer("write" if writes else "read", process, cell, value)
