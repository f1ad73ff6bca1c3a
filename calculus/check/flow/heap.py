"""What each cell or channel may hold.

An ordered cell holds whatever has been written to it so far. Anything else holds whatever is ever stored in it, which
covers every schedule, and may take several passes to find. A cell stops being ordered when a later write may reach
an earlier read: in a loop that is summarised, or from a parallel branch. That branch may also be the one that makes it.
"""

from collections import Counter
from collections.abc import Hashable, Iterable
from math import inf

from calculus.check.flow import values as v
from calculus.check.flow.amounts import Symbol
from calculus.check.flow.fuel import Tank
from calculus.check.flow.lattice import FIRST_GUESS, grow, join_all, settle
from calculus.check.flow.usage import Place
from calculus.check.flow.values import FUNCTIONS, NOTHING, Kind, Value

STORES = Symbol(-1, "stores", inf)
"""The writes and sends of the run so far. What is stored grows with it, as a loop's state does with its turns."""


class Heap:
    def __init__(self) -> None:
        self._slots: dict[Hashable, Value] = {}
        self._revisions: Counter[Hashable] = Counter()
        self._loaded: set[Hashable] = set()
        self._stale: set[Hashable] = set()

    def load(self, slot: Hashable, in_loop: bool = False) -> Value:
        if slot not in self._slots:  # it came from a branch that this pass has yet to follow
            self.disorder(slot)
        if in_loop or not _ordered(slot):
            self._loaded.add(slot)
        return self._slots.get(slot, NOTHING)

    def store(self, slot: Hashable, value: Value, in_loop: bool = False) -> None:
        value = v.unbound(out_of_loops(value))
        old = self._slots.get(slot, NOTHING)
        new = self.revise(old, value, STORES, self._revisions[slot])
        if new is not old:
            self._slots[slot] = new
            if slot in self._loaded and (in_loop or not _ordered(slot)):
                self.disorder(slot)
                self._stale.add(slot)

    def disorder(self, slot: Hashable) -> None:
        if isinstance(slot, Place) and slot.ordered:
            slot.ordered = False
            self._stale.add(slot)

    def settled(self) -> bool:
        """End a pass over the program. It stands if nothing that it loaded has changed since."""
        stale, self._stale, self._loaded = self._stale, set(), set()
        self._revisions.update(stale)
        self._slots = {slot: value for slot, value in self._slots.items() if not _ordered(slot)}
        return not stale

    def revise(self, old: Value, new: Value, turn: Symbol, revisions: int, start: Value | None = None) -> Value:
        """`grow`, made to end even where each turn wraps a function in another."""
        grown = grow(old, new, turn, revisions, start)
        nesting = old.filed or grown.depth > old.depth > 0
        return self._file(grown, {}) if nesting and revisions >= FIRST_GUESS else grown

    def _file(self, value: Value, done: dict[Value, Value]) -> Value:
        """Replace each function by the name of a slot that holds all functions with the same code."""
        if not value.depth or value.kind is Kind.FILED:
            return value
        if value not in done:
            parts = [self._file(part, done) for part in value.parts]
            kind, tag = (Kind.LOOP, None) if value.kind is Kind.AGAIN else (value.kind, value.tag)
            done[value] = join_all(parts) if kind is Kind.UNION else v.make(kind, tag, parts, value.info, value.amounts)
            if kind in FUNCTIONS:
                self.store((kind, tag), done[value])
                done[value] = v.make(Kind.FILED, (kind, tag))
        return done[value]

    def reach(self, roots: Iterable[Value], tank: Tank) -> set[Place]:
        """The cells and channels that can be got at from some values."""
        todo, seen = list(roots), set()
        while todo:
            value = todo.pop()
            if value.leads and value not in seen:
                seen.add(value)
                tank.spend(1 + len(value.parts) // 4)
                todo += [self.load(value.tag)] if value.kind in (Kind.PLACE, Kind.FILED) else value.parts
        return {value.tag for value in seen if value.kind is Kind.PLACE}


def _ordered(slot: Hashable) -> bool:
    return isinstance(slot, Place) and slot.ordered


def out_of_loops(value: Value) -> Value:
    limits = {symbol: symbol.limit for symbol in value.symbols if symbol != STORES}
    return settle(value, limits) if limits else value
