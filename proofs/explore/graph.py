"""The states that a search has remembered, and where one can get from them."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from attrs import define, field

from cek.scheduler.processes import Join
from proofs.explore.answers import Entry
from proofs.explore.meetings import Step
from proofs.explore.states import Copy


@define(eq=False)
class Node:
    copy: Copy | None = None
    """Dropped once it can no longer be needed."""
    path: Entry | None = None
    """The decisions by which it was first reached."""
    depth: int = 0
    stride: int = 0
    """So many steps after it are not remembered, if there is only one way to take them. Large states are dear."""
    steps: list[Step] | None = None
    """Those to take when it is expanded, or None where an answer or an arm is to be chosen."""
    put_off: list[Step] = field(factory=list)
    timers: dict[tuple[int, ...], Join] = field(factory=dict)
    """The `timeout`s that are running, by their place, but for those that are seen to be over after the next step."""
    full: bool = True
    """Whether no one is kept waiting here."""
    failed: bool = False
    """Whether a branch has met a failure that no `try` catches. That counts as an end."""
    waiting: bool = True
    """To be expanded."""
    left_out: bool = False
    """Whether some way on from here cannot be followed."""
    arrivals: list["Edge"] = field(factory=list)


class Edge(NamedTuple):
    source: Node
    assumed: Entry | None
    """If it made a test of an unknown answer, all that it rests on."""


class Graph:
    def __init__(self) -> None:
        self.nodes: dict[Hashable, Node] = {}
        self.end = Node(waiting=False)
        """It stands for every end of a run."""

    def has_a_cycle(self) -> bool:
        try:
            TopologicalSorter({node: [edge.source for edge in node.arrivals] for node in self.nodes.values()}).prepare()
        except CycleError:
            return True
        return False

    def cut_off(self, is_goal: Callable[[Node], bool], is_open: Callable[[Edge], bool] = bool) -> list[Node]:
        """The nodes that lead neither to an end nor to a goal, in the order that they were found."""
        reached = self._leading_to(is_goal, is_open)
        return [node for node in self.nodes.values() if node not in reached]

    def remedies(self, is_goal: Callable[[Node], bool], can_be: Callable[[Node], bool]) -> Iterator[Node]:
        """A few nodes that can be made goals, such that each node that is cut off would lead to one."""
        reached = self._leading_to(is_goal, bool)
        for node in reversed(self.nodes.values()):
            if node not in reached and can_be(node):
                _spread(reached, [node], bool)
                yield node

    def _leading_to(self, is_goal: Callable[[Node], bool], is_open: Callable[[Edge], bool]) -> set[Node]:
        reached: set[Node] = set()
        _spread(reached, [self.end, *filter(is_goal, self.nodes.values())], is_open)
        return reached


def _spread(reached: set[Node], goals: Iterable[Node], is_open: Callable[[Edge], bool]) -> None:
    todo = list(goals)
    reached.update(todo)
    for node in todo:
        for edge in node.arrivals:
            if edge.source not in reached and is_open(edge):
                reached.add(edge.source)
                todo.append(edge.source)
