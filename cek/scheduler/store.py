"""Making, reading and writing cells. A write that stands after a pending call is a draft until that is confirmed."""

from functools import partial

from cek.engine.operations import Allocate, Read, Swap, Take, Write
from cek.scheduler import footprints
from cek.scheduler.effects import tentative
from cek.scheduler.processes import Process
from cek.scheduler.state import Outcome, Scheduler
from cek.values.kinds import Cell, Value


def allocate(scheduler: Scheduler, process: Process, operation: Allocate) -> None:
    thing = operation.thing
    thing.span = operation.span
    if isinstance(thing, Cell) and (name := thing.name):
        scheduler.in_turn(process, lambda: scheduler.cells.update({name: thing}))
    if scheduler.observer:
        scheduler.observer("allocate", process, thing)
    scheduler.resume(process, thing)


def access(scheduler: Scheduler, process: Process, operation: Read | Write | Take | Swap) -> None:
    cell = operation.cell
    if not scheduler.caught_up(process):
        return
    if process.join and process.join.racy and not scheduler.settled(process):
        return
    value = cell.value
    if cell.draft and tentative(cell.draft[0]):
        effect, writer, value = cell.draft
        if footprints.parting(writer, process, lambda join: join.passed):
            scheduler.wait_for(process, effect)  # until it is confirmed or undone
            return
    if isinstance(operation, (Read, Take)):
        if process.owner.join:
            scheduler.in_turn(process, partial(_commit, scheduler, process, operation, value))
        elif scheduler.observer:
            scheduler.observer("read", process, cell, value)
        scheduler.resume(process, value)
    elif isinstance(operation, Swap) and operation.old is not value:
        scheduler.resume(process, False)
    else:
        if effect := scheduler.in_turn(process, partial(_commit, scheduler, process, operation, operation.value)):
            scheduler.trail.keep(cell)
            effect.undo = partial(_withdraw_draft, scheduler, cell, cell.draft)
            cell.draft = effect, process, operation.value
        scheduler.resume(process, True if isinstance(operation, Swap) else None)


def _withdraw_draft(scheduler: Scheduler, cell: Cell, previous: object) -> None:
    scheduler.trail.keep(cell)
    cell.draft = previous


def _commit(scheduler: Scheduler, process: Process, operation: Read | Write | Take | Swap, value: Value) -> None:
    cell, kind = operation.cell, type(operation)
    writes = kind is Write or kind is Swap
    if process.owner.join and kind is not Swap and not scheduler.conflict:
        scheduler.trail.keep(cell)
        scheduler.conflict = footprints.record(cell, footprints.Access(process.owner, operation.span, kind is not Read))
        if scheduler.conflict and not scheduler.lenient:
            scheduler.end(Outcome("failed", None, scheduler.conflict))
            return
    if writes:
        if process.join and process.join.overwritten is not None and cell.name:
            process.join.overwritten.setdefault(cell, cell.value)
        scheduler.trail.keep(cell)
        cell.value = value
    if scheduler.observer:
        scheduler.observer("write" if writes else "read", process, cell, value)
