"""Lets the searches take turns until one of them settles the matter, and judges what they found.

Neither search is the better on every program, and either is enough alone. `Breadth` goes first for as long as the
states are few. Then `Depth` has about a second, if there are schedules for it to reduce, and from there on they share
the work evenly. Once `Breadth` has met a loop, `Depth` could never finish, and stops.

`Breadth` forgets where answers came from, so it cannot always rule out a race, and it can come upon a fault that no
answers lead to. A second round then follows, in which it forgets nothing about answers.
"""

from collections.abc import Callable
from functools import partial
from math import inf
from time import monotonic
from typing import Literal

from attrs import define, field

from calculus import limits
from calculus.data import Data
from calculus.syntax import terms as t
from calculus.syntax.signatures import Signature
from proofs.explore.breadth import Breadth
from proofs.explore.clocks import Clocked
from proofs.explore.depth import Depth
from proofs.explore.findings import Findings
from proofs.explore.proved import Proved
from proofs.explore.search import Search
from proofs.explore.system import System
from proofs.explore.verdicts import Example, Verdict, Word

Method = Literal["both", "breadth", "depth", "plain", "plain breadth"]
"""Which searches are used. The last two are `Depth` and `Breadth` on every interleaving, to test the others by."""

_FEW = 128  # states that wait to be expanded
_LONG = 500  # moves of a run that may well be a loop
# These are amounts of `Search.work`.
_FIRST_TURN, _HEAD_START, _TURN = 8_000, 50_000, 2_000
_SHORTENING = 10_000
_AMONG_LOOPS = 100_000
_REPORTS = 0.05  # seconds between two reports of progress
_FAULTS: dict[str, Word] = {"deadlock": "deadlock", "failed": "failure"}


@define(kw_only=True)
class Exploration:
    term: t.Term
    unknown: Signature | None
    """The type of the input, if that is unknown."""
    input: Data
    proved: Proved
    everything: bool
    safety: bool
    untyped: bool
    method: Method
    max_steps: int
    max_executions: int | None
    max_states: int
    seconds: float
    progress: Callable[[int], None] | None
    searches: list[Search] = field(factory=list)
    stops: set[str] = field(factory=set)
    """Why all searching is over, if it is."""
    doubts: set[str] = field(factory=set)
    started: float = field(factory=monotonic)
    reported: float = -inf
    asks_check: bool = True
    """Not in the first turn, since a small search is quicker than the checker can be."""

    def run(self) -> Verdict:
        if self.method in ("depth", "plain"):
            alone = self._depth()
            self._advance(alone)
            return self._judge(alone, [])
        breadth = self._breadth()
        self.asks_check = False
        self._advance(breadth, _FIRST_TURN, lambda: len(breadth.queue) > _FEW)
        self.asks_check = True
        if self._wants_a_proof(breadth) and self.proved.settles(self.safety):
            return self._by_proof()
        depth = self._depth() if self.method == "both" and not breadth.exhausted else None
        search = self._take_turns(breadth, depth)
        livelock = self._livelock(breadth) if search is breadth or not search.exhausted else []
        if search is breadth and breadth.exhausted and self._forgot_too_much(breadth, bool(livelock)):
            search = self._second_round(breadth, depth)
        return self._judge(search, livelock)

    def _wants_a_proof(self, breadth: Breadth) -> bool:
        """What real runs have shown comes first."""
        found = breadth.found
        if found.met_a_limit or any(map(found.fault, _FAULTS)):
            return False
        return not breadth.exhausted or bool(found.gaps) or any(found.faults.values())

    def _findings(self, kind: type[System]) -> Findings:
        return Findings(kind(self.term, self.unknown, self.max_steps), self.input, self.everything, not self.safety)

    def _breadth(self, exact: bool = False) -> Breadth:
        search = Breadth(self._findings(System), self.method != "plain breadth", self._is_certified, exact)
        self.searches.append(search)
        return search

    def _is_certified(self) -> bool:
        return self.asks_check and self.proved.is_confluent()

    def _depth(self) -> Depth:
        search = Depth(self._findings(Clocked), self.method != "plain", self.proved.is_confluent)
        self.searches.append(search)
        return search

    # Taking turns

    def _take_turns(self, breadth: Breadth, depth: Depth | None) -> Search:
        """Gives the search that got further."""
        while depth and not (breadth.exhausted or self._is_over() or breadth.graph.has_a_cycle()):
            going = self._advance(depth, enough=partial(_has_had_its_turn, depth, breadth))
            if depth.exhausted and not depth.cut_short:
                return depth
            if not going:
                break
            self._advance(breadth, max(_TURN, breadth.work // 4))
        self._advance(breadth)
        if depth and not breadth.exhausted and depth.found.executions > breadth.found.executions:
            return depth
        return breadth

    def _advance(self, search: Search, work: float = inf, enough: Callable[[], bool] = bool) -> bool:
        """False if the search has stopped for good."""
        stop = search.work + work
        while search.work < stop and not (self._is_over() or enough()):
            if next(search.steps, True):
                return False
            self._report_progress()
            if limit := self._limit_reached(search):
                self.stops.add(f"the search stopped after {limit}")
        return True

    def _report_progress(self) -> None:
        if self.progress and monotonic() >= self.reported + _REPORTS:
            self.reported = monotonic()
            with limits.usual():
                self.progress(sum(search.executions + search.states for search in self.searches))

    def _limit_reached(self, search: Search) -> str | None:
        if monotonic() > self.started + self.seconds:
            return f"{self.seconds:g} s"
        if self.max_executions and search.executions >= self.max_executions and search.unfinished():
            return f"{self.max_executions:,} executions"
        if search.states >= self.max_states and search.unfinished():
            return f"{self.max_states:,} states"
        return None

    def _is_over(self) -> bool:
        """A failure is the verdict only if there is no deadlock."""
        for search in self.searches if not (self.stops or self.everything) else ():
            found = search.found
            if not (any(found.faults.values()) and search.unfinished()):
                continue
            if found.fault("deadlock"):
                self.stops.add("the search stopped when it found a deadlock")
            elif (
                found.faults["failed"] and self.asks_check and self.proved.is_deadlock_free() and found.fault("failed")
            ):
                self.stops.add("the search stopped when it found a failure")
        return bool(self.stops)

    def _states(self) -> int:
        return max(search.states for search in self.searches)

    # The second round

    def _forgot_too_much(self, breadth: Breadth, has_a_livelock: bool) -> bool:
        found = breadth.found
        if not breadth.had_answers or self.stops:
            return False
        if self.everything and found.depends_on_answers and not breadth.graph.has_a_cycle():
            return True  # outcomes that differ only in which answer they hold
        for status in _FAULTS:
            if found.faults[status]:
                return not found.fault(status)
        if self.safety or has_a_livelock or not breadth.had_a_choice or found.race():
            return False
        return (len(found.endings) > 1 or found.depends_on_answers) and not self.proved.is_confluent()

    def _second_round(self, first: Breadth, depth: Depth | None) -> Search:
        second = self._breadth(exact=True)
        if first.graph.has_a_cycle():
            may_stop = not any(first.found.faults.values())
            self._advance(second, max(_AMONG_LOOPS, 20 * first.work), lambda: may_stop and bool(second.found.race()))
            if not (second.exhausted or self.stops):
                self.stops.add("in a loop that asks for answer after answer, only the first turns were compared")
            return second
        self._advance(second, _FIRST_TURN, lambda: len(second.queue) > _FEW)
        wants_depth = self.method == "both" and not second.exhausted
        return self._take_turns(second, depth or (self._depth() if wants_depth else None))

    # The verdict

    def _by_proof(self) -> Verdict:
        note = "`check` proves this for every schedule and every answer, so the runs were not all listed"
        return Verdict("safe" if self.safety else "confluent", 0, 0, [], [], None, [], [note])

    def _livelock(self, breadth: Breadth) -> list[Example]:
        if self.safety or not breadth.graph.has_a_cycle():
            return []
        traps = breadth.traps()
        examples = breadth.found.livelock(node.path for node in traps)
        if not examples and (traps or breadth.has_doubtful_exits()):
            self.doubts.add("a livelock may be possible, but no answers were found that settle it")
        return examples

    def _judge(self, search: Search, livelock: list[Example]) -> Verdict:
        found, states = search.found, self._states()
        answers = [one.system.answers for one in self.searches]
        conflict = next(filter(None, [one.found.conflict for one in self.searches]), None)
        conflict = None if self.safety else conflict or self.proved.refusal()
        gaps = self.stops | self.doubts | found.gaps
        if self.untyped and any(symbol.function for one in answers for symbol in one.table.values()):
            gaps.add("with no check of types, an operation on an unknown answer may be stuck")
        word, examples = self._fault(found, livelock, gaps) or (None, [])
        clean: Word = "incomplete" if gaps else "safe" if self.safety else "confluent"
        notes = ["wherever a `try` could catch it, each call was also made to fail and each timeout to strike"]
        return Verdict(
            word or ("conflict" if conflict else clean), search.executions, states, [*found.outcomes.values()],
            examples, conflict, sorted(gaps), notes * any(one.injected for one in answers),
        )  # fmt: skip

    def _fault(self, found: Findings, livelock: list[Example], gaps: set[str]) -> tuple[Word, list[Example]] | None:
        """The first that applies. `gaps` gains those before it that were met, but for which no answers were found."""
        for status, word in _FAULTS.items():
            if examples := [example for search in self.searches for example in search.found.fault(status)]:
                return word, [min([*examples, *self._shorter(status)], key=lambda one: len(one.story.moves))]
            if found.faults[status]:
                gaps.add(f"a {word} may be possible, but no answers were found that lead to it")
        if livelock:
            return "livelock", livelock
        for search in self.searches:
            if examples := search.found.race():
                return "racy", examples
        if found.races:
            gaps.add("two schedules compute the outcome differently, but no answers were found on which they disagree")
        return None

    def _shorter(self, status: str) -> list[Example]:
        """A fresh search by breadth. Reduction never lengthens the way to a deadlock, but may that to a failure."""
        search = Breadth(self._findings(System), reduce=status == "deadlock")
        for _ in search.steps if self.method == "both" else ():
            if search.work > _SHORTENING or search.found.faults[status]:
                break
        return search.found.fault(status)


def _has_had_its_turn(depth: Depth, breadth: Breadth) -> bool:
    is_promising = breadth.had_a_choice and len(depth.moves) < _LONG
    return depth.work > breadth.work + _HEAD_START * is_promising
