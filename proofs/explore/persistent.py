"""Picks a few of the processes that can move, such that the others cannot get in their way.

A process can use only the names that it holds, or can get from a cell or a channel that it holds. So start from one
process, and hold still everyone who could reach what its move touches, and likewise for what those wait for or are
about to do. Whatever the rest do meanwhile commutes with the moves of the processes that were held: those moves are a
persistent set (Godefroid, 1996), and every end of a run is reached by starting with one of them.
"""

from collections.abc import Iterable, Sequence

from cek.scheduler.processes import DONE, Join, Process
from proofs.explore.moves import subjects
from proofs.explore.shapes import Name
from proofs.explore.states import Holder, State


def smallest(state: State, able: dict[Process, None], seeds: Iterable[Process]) -> list[Process]:
    """The fewest of the processes that are able to move that are a persistent set, and include one of the seeds."""
    best, holders = list(able), state.holders()
    for seed in {tuple(subjects(seed)): seed for seed in seeds}.values():  # those with the same subjects give one set
        best = _around(seed, holders, able, fewer_than=len(best)) or best
        if len(best) == 1:
            break
    return best


def _around(
    seed: Process, holders: dict[Name, list[Holder]], able: dict[Process, None], fewer_than: int
) -> list[Process] | None:
    movers = []
    held: set[Holder] = {seed}
    todo: list[Holder] = [seed]
    for one in todo:
        needed: Sequence[Holder]
        if isinstance(one, Join):
            needed = _running(one)
        elif not isinstance(one, Process):
            needed = holders[one]
        elif one.inner:  # it cannot go on while any one of its branches is held
            branches = _running(one.inner)
            needed = branches[:1] if held.isdisjoint(branches) else ()
        else:
            needed = subjects(one)
            if one in able:
                movers.append(one)
                if len(movers) == fewer_than:
                    return None
        for other in needed:
            if other not in held:
                held.add(other)
                todo.append(other)
    return movers


def _running(join: Join) -> list[Process]:
    return [branch for branch in join.children if branch.status is not DONE]
