"""An undo log for the machine's mutable parts, so that it can go back without ever copying them all."""

from typing import Any


class Part:
    """Something that the machine changes in place. It calls `Trail.keep` first."""

    __slots__ = ("stamp",)
    stamp: int
    """The epoch in which it was last kept."""

    def save(self) -> Any:
        raise NotImplementedError

    def restore(self, saved: Any) -> None:
        raise NotImplementedError


class Trail:
    """Until the first `mark` it keeps nothing: the epoch is 0, as is every new part's stamp."""

    __slots__ = ("ahead_of", "entries", "epoch")

    def __init__(self) -> None:
        self.entries: list[tuple[Part, Any]] = []
        self.epoch = 0
        self.ahead_of: tuple[Any, ...] = ()
        """The effects that the step now being taken comes after. If one of them is undone, so is that step."""

    def keep(self, part: Part) -> None:
        if part.stamp != self.epoch:
            part.stamp = self.epoch
            self.entries.append((part, part.save()))

    def mark(self) -> int:
        self.epoch += 1
        return len(self.entries)

    def rewind(self, mark: int) -> None:
        entries = self.entries
        for _ in range(len(entries) - mark):
            part, saved = entries.pop()
            part.restore(saved)
        self.epoch += 1
