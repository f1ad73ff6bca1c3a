"""A state of the whole system: a key by which it is recognised, who holds each name, and a copy to come back to.

Only what some process can still reach is looked at. Names are numbered in the order that they are met, so two states
that differ only in the choice of private names have one key.

Unknown answers are names too, unless the state is `exact`. A state then forgets which request an answer came from, and
what was assumed of answers that are dead. That can only let it go more ways, so no fault is lost, but it is too little
to tell whether two runs had the same answers.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple, TypeAlias

from cek.scheduler.footprints import Access
from cek.scheduler.processes import DONE, Join, Process, Server
from cek.values.kinds import PENDING, Cell, Channel, Value
from cek.values.trail import Part
from proofs.explore.answers import Entry, entries
from proofs.explore.shapes import Bundle, Name, Shape, Shapes
from proofs.explore.symbols import Symbol, ingredients
from proofs.explore.system import Saved, System

Holder: TypeAlias = Process | Join | Name
"""A fork holds what the branches that it has yet to start will need."""


class Copy(NamedTuple):
    """Unlike a snapshot of the machine, it stays good whatever is rewound."""

    saved: Saved
    parts: list[tuple[Part, Any]]
    branches: list[tuple[Join, list[Process]]]
    learnt: list[tuple[Symbol, Value]]

    def install(self, system: System) -> None:
        system.restore(self.saved)
        for join, children in self.branches:
            join.children = children.copy()
        for part, saved in self.parts:
            part.restore(saved)
        for symbol, value in self.learnt:
            system.machine.learn(symbol, value)


class State:
    """Of a system that has settled. It is good until the system moves."""

    def __init__(self, system: System, shapes: Shapes, exact: bool) -> None:
        self.system, self.shapes, self.exact = system, shapes, exact
        self.processes = [system.machine.main]
        self.joins: list[Join] = []
        self.passed: list[Join] = []
        """The forks that are over, in which a cell was last used."""
        self.names: dict[Name, int] = {}
        self.held: list[tuple[Holder, tuple[Name, ...]]] = []
        self.facts: list[Entry] = []
        self._key: list[Hashable] = []
        self._unread: list[Name] = []
        self._add_processes()
        for cell in system.machine.cells.values():
            self._add(None, (0, (cell,)))
        if system.input:  # the program's code holds it
            self._add(None, (0, (system.input,)))
        self._add_contents()
        if system.answers.table or exact:
            self._add_answers()
        self.key = tuple(self._key)

    def _add(self, holder: Holder | None, shape: Shape) -> None:
        number, inside = shape
        self._key.append(number)
        if inside:
            if holder:
                self.held.append((holder, inside))
            names = self.names
            for name in inside:
                if name not in names:
                    names[name] = len(names)
                    self._unread.append(name)
                self._key.append(names[name])

    def _add_processes(self) -> None:
        system, shapes, key = self.system, self.shapes, self._key
        for process in self.processes:
            if join := process.inner:
                self.joins.append(join)
                self.processes += join.children
                self._add(process, shapes.of_parent(join))
                if isinstance(join, Server):
                    key.append(len(join.children))
                elif join.fork.limit:
                    key.append(len(join.children))
                    self._add(join, shapes.of_all(Join, join.fork.jobs[len(join.children) :]))
            else:
                done = process.status is DONE and process.join
                self._add(done.parent if done else process, shapes.of_state(process.state))
                key.append(process.status if process.operation else None)
        if system.machine.ready or system.machine.calls:
            turn = system.updating, system.granted, system.answered, *system.machine.ready
            key.append(tuple([process and self._place(process) for process in turn]))
        if system.failed:
            key.append(tuple(map(self._place, system.doomed)))
            key.append(len(system.failed))
        if system.handling:
            key.append(frozenset((self._place(one), span) for one, span in system.handling if one in self.processes))

    def _place(self, process: Process) -> Hashable:
        return tuple([_rank(one, one.join) for one in process.lineage() if one.join])

    def _add_contents(self) -> None:
        shapes, key = self.shapes, self._key
        for name in self._unread:
            if isinstance(name, Cell):
                self._add(name, shapes.of(name.value))
                key.append(name.name)
                if name.writer or name.readers:
                    key.append(tuple([self._user(access) for access in (name.writer, *name.readers)]))
            elif isinstance(name, Channel):
                waiting = [self._place(process) for process in (*name.senders, *name.receivers)]
                key.append((name.name, name.capacity, name.closed, len(name.buffer), *waiting))
                for message in name.buffer:
                    self._add(name, shapes.of(message))
            else:
                self._add(name, name.shape if isinstance(name, Bundle) else self._of_symbol(name))
        self._unread.clear()

    def _user(self, access: Access | None) -> Hashable:
        """Who answers by now for an earlier use of a cell. A later use may conflict with it."""
        if access is None:
            return None
        process = access.process
        while process.join and process.join.over:
            self.passed.append(process.join)
            process = process.join.parent
        return self._place(process)

    def _of_symbol(self, symbol: Symbol) -> Shape:
        if symbol.value is not PENDING:
            return self.shapes.of_all("learnt", [symbol.value])
        if symbol.function:
            return self.shapes.of_all(symbol.function, symbol.arguments)
        return self.shapes.of_all(
            (symbol if self.exact else None, symbol in self.system.answers.errors), [symbol.signature]
        )

    def _add_answers(self) -> None:
        decided = [entry for entry in entries(self.system.answers.last) if entry.question is not None]
        if self.exact:
            self.facts = decided
            self._key.append(frozenset((entry.question, entry.choice) for entry in decided))
            self._key += [(process.path, process.failures, process.counter) for process in self.processes]
            return
        self.facts = [entry for entry in decided if isinstance(entry.question, Symbol) and self._lives(entry.question)]
        for test, went in [(entry.question, entry.step) for entry in self.facts]:
            assert isinstance(test, Symbol)
            self._add(None, self.shapes.of_all(test.function, [went, *(test.arguments or [test])]))
            self._add_contents()

    def _lives(self, symbol: Symbol) -> bool:
        """Whether the program could compute it again."""
        leaves = [part for part in ingredients(symbol) if isinstance(part, Symbol) and not part.function]
        return all(leaf in self.names for leaf in leaves)

    def holders(self) -> dict[Name, list[Holder]]:
        found = defaultdict(list)
        for holder, names in self.held:
            for name in names:
                found[name].append(holder)
        return found

    def copy(self) -> Copy:
        system, last = self.system, None
        for entry in self.facts:
            last = entry._replace(before=last)
        saved = system.save()
        parts: list[Part] = [*self.processes, *self.joins, *self.passed]
        parts += [name for name in self.names if isinstance(name, Cell | Channel)]
        return Copy(
            saved._replace(machine=saved.machine._replace(mark=0), last=last),
            [(part, part.save()) for part in parts],
            [(join, join.children.copy()) for join in self.joins],
            list(self._learnt()) if system.answers.table else [],
        )

    def _learnt(self) -> Iterator[tuple[Symbol, Value]]:
        changed = {part: None for part, _ in self.system.machine.trail.entries if isinstance(part, Symbol)}
        for symbol in changed:
            if symbol.value is not PENDING and (self.exact or symbol in self.names or self._lives(symbol)):
                yield symbol, symbol.value


def _rank(branch: Process, join: Join) -> int | None:
    """A server's copies are counted among those that it still has, so that how many came before is forgotten."""
    if not isinstance(join, Server):
        return branch.index
    return join.children.index(branch) if branch in join.children else None
