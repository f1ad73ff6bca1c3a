"""Lampi's lists. They never change, yet taking the head off or adding an item at either end is O(1)."""

from collections.abc import Iterator, Sequence
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class List(Generic[T]):
    """The items of the linked list `front`, then `items[start:stop]`.

    Lists share `items`. One that ends where `items` ends may extend it, since no other list looks that far.
    """

    __slots__ = ("front", "items", "size", "start", "stop")

    def __init__(self, items: list[T], start: int = 0, stop: int = -1, front: Any = None, size: int = -1) -> None:
        self.items = items
        self.start = start
        self.stop = len(items) if stop < 0 else stop
        self.front = front
        self.size = self.stop - start if size < 0 else size

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[T]:
        return iter(self.unpack())

    def __repr__(self) -> str:
        return repr(self.unpack())

    def unpack(self) -> list[T]:
        """A new Python list of the items."""
        if not self.front:
            return self.items[self.start : self.stop]
        first, link = [], self.front
        while link:
            item, link = link
            first.append(item)
        return first + self.items[self.start : self.stop]

    def split(self) -> tuple[T, "List[T]"]:
        """The first item and the rest, of a list that is not empty."""
        if self.front:
            item, front = self.front
            return item, List(self.items, self.start, self.stop, front, self.size - 1)
        return self.items[self.start], List(self.items, self.start + 1, self.stop)

    def at(self, index: int) -> T:
        if self.front:
            self._flatten()
        return self.items[self.start + index]

    def slice(self, start: int, stop: int) -> "List[T]":
        if self.front:
            self._flatten()
        return List(self.items, self.start + start, self.start + stop)

    def __add__(self, other: "List[T]") -> "List[T]":
        if self.size >= other.size or other.size == 1:
            return self.extended(other.unpack())
        front = other.front
        for item in reversed(self.unpack()):
            front = item, front
        return List(other.items, other.start, other.stop, front, self.size + other.size)

    def extended(self, more: Sequence[T]) -> "List[T]":
        items, start = self.items, self.start
        if self.stop != len(items) or 2 * start > self.stop:  # taken by another list, or mostly dropped items
            items, start = items[start : self.stop], 0
        items += more
        return List(items, start, len(items), self.front, self.size + len(more))

    def _flatten(self) -> None:
        self.items, self.start, self.stop, self.front = self.unpack(), 0, self.size, None
