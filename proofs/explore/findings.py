"""Sorts the runs of a search by outcome, and turns those that show a fault into stories that really replay."""

from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property
from heapq import nsmallest
from itertools import islice
from typing import Any, NamedTuple

from attrs import define

from calculus.data import Data
from calculus.diagnostics import Diagnostic, LampiError
from cek.engine.operations import Exit
from cek.machine import Machine
from cek.requests import Fault
from cek.scheduler.processes import Process
from cek.values.data import from_data, to_data, to_json
from cek.values.decoding import decode
from cek.values.kinds import Value
from proofs.explore.answers import INPUT, Entry, entries, facts, uses_of
from proofs.explore.stories import Story, give_up
from proofs.explore.symbols import Symbol, describe, evaluate, ingredients, outline, simplify
from proofs.explore.system import System
from proofs.explore.verdicts import Example, Result
from proofs.explore.witnesses import witnesses

_KEPT = 20  # runs of each kind of fault, in case no answers can be found for the shortest
_MODELS = 30  # choices of answers to try on one of them


@define(eq=False, slots=False)
class _Run:
    last: Entry | None
    examples: list[Example] | None = None
    """Its story, or nothing if no real answers were found for it. None until they are sought."""

    @cached_property
    def length(self) -> int:
        return len(entries(self.last))


class _Branch(NamedTuple):
    """Of a tree that holds every run under the answers that it had."""

    onward: dict[Hashable, dict[Hashable, "_Branch"]]
    outcomes: dict[Hashable, _Run]


class Findings:
    def __init__(self, system: System, input: Data, everything: bool, compares: bool) -> None:
        """With `everything`, the outcomes are those of runs that went on to their end. `compares` looks for races."""
        self.system, self.input, self.everything, self.compares = system, input, everything, compares
        self.executions = 0
        self.outcomes: dict[Hashable, Result] = {}
        self.faults: dict[str, list[_Run]] = {"deadlock": [], "failed": []}
        self.endings: set[Hashable] = set()
        """The outcomes that are compared: the values, and that of passing a call's failure on."""
        self.depends_on_answers = False
        """Whether one of them holds an unknown."""
        self.races: dict[tuple[_Run, _Run], list[Example] | None] = {}
        """Each with its stories, as a run has."""
        self.conflict: Diagnostic | None = None
        self.gaps: set[str] = set()
        self.met_a_limit = False
        self.tree = _Branch({}, {})

    def take_gaps(self) -> bool:
        """Whether something was left out since this was last called."""
        fresh = self.system.answers.gaps
        if not fresh:
            return False
        self.gaps |= fresh
        fresh.clear()
        return True

    def note_conflict(self) -> None:
        self.conflict = self.conflict or self.system.machine.conflict

    def add_end(self, path: Entry | None) -> None:
        """Note the run that the system has just ended."""
        self.executions += 1
        self._add(path, self.system.machine.main, listed=True)

    def add_failure(self, path: Entry | None, process: Process) -> bool:
        """Note a branch's uncaught failure as if it ended the run at once. True if it is a finding."""
        system, saved = self.system, self.system.save()
        give_up(system.machine, process)
        is_fault = self._add(Entry(path, None, None, {"fails": process.name}), process, listed=not self.everything)
        system.restore(saved)
        return is_fault

    def _add(self, path: Entry | None, ended: Process, listed: bool) -> bool:
        machine, run = self.system.machine, _Run(path)
        outcome = machine.outcome
        assert outcome
        self.note_conflict()
        error = outcome.error
        if not error:
            self._add_value(outcome.result, run)
        elif outcome.status == "stopped":
            self.met_a_limit = True
            self.system.answers.gaps.add(f"a run was stopped: {error.message}")
        elif self._passed_on(ended):
            self._compare("passed on", run)
        else:
            name: Hashable = "deadlock" if outcome.status == "deadlock" else (error.kind, error.message, error.span)
            if listed:
                self.outcomes.setdefault(name, Result(outcome.status, None, {}, error))
            kept = self.faults[outcome.status]
            kept[:] = nsmallest(_KEPT, [*kept, run], key=lambda one: one.length)
            return True
        return False

    def _add_value(self, result: Value, run: _Run) -> None:
        value = simplify(result)
        store = {label: simplify(cell.value) for label, cell in self.system.machine.cells.items()}
        name = outline((value, store))
        if name not in self.outcomes:
            shown = {label: describe(held) for label, held in store.items()}
            self.outcomes[name] = Result("ok", describe(value), shown, None)
            self.depends_on_answers |= any(isinstance(part, Symbol) for part in ingredients((value, store)))
        self._compare(name, run)

    def _passed_on(self, process: Process) -> bool:
        system, end = self.system, process.operation
        failure = end.failure if isinstance(end, Exit) else None
        return bool(failure and system.handlers.is_passed_on(system.handling, process, failure.message, failure.span))

    def _compare(self, name: Hashable, run: _Run) -> None:
        """Look for a run with another outcome whose answers do not contradict this one's."""
        self.endings.add(name)
        if not self.compares or len(self.races) >= _KEPT:
            return
        had = {entry.question: entry.choice for entry in entries(run.last) if entry.question is not None}
        todo = [self.tree]
        while todo and len(self.endings) > 1:
            branch = todo.pop()
            if name not in branch.outcomes or not had:
                others = [other for found, other in islice(branch.outcomes.items(), 2) if found != name]
                self.races |= {(other, run): None for other in others}
            for question, ways in branch.onward.items():
                todo += ways.values() if question not in had else [ways[had[question]]] if had[question] in ways else []
        branch = self.tree
        for question, choice in had.items():
            branch = branch.onward.setdefault(question, {}).setdefault(choice, _Branch({}, {}))
        branch.outcomes.setdefault(name, run)

    def fault(self, status: str) -> list[Example]:
        """The shortest run with that status for which real answers can be found."""
        return self._first(self.faults[status], status)

    def livelock(self, paths: Iterable[Entry | None]) -> list[Example]:
        """The first of some runs that lead into a trap for which real answers can be found."""
        runs = [_Run(Entry(path, None, None, {"livelock": True})) for path in islice(paths, _KEPT)]
        return self._first(runs, "stopped")

    def _first(self, runs: list[_Run], status: str) -> list[Example]:
        for run in runs:
            if run.examples is None:
                run.examples = next((one for one in self._examples(run) if one[0].result.status == status), [])
            if run.examples:
                return run.examples
        return []

    def race(self) -> list[Example]:
        """The two shortest runs for which real answers can be found on which they differ."""
        for pair in sorted(self.races, key=lambda pair: pair[0].length + pair[1].length):
            if self.races[pair] is None:
                self.races[pair] = next(filter(_differ, self._examples(*pair)), [])
            if examples := self.races[pair]:
                return examples
        return []

    def _examples(self, *runs: _Run) -> Iterator[list[Example]]:
        steps = [entry.step for run in runs for entry in entries(run.last) if type(entry.question) is int]
        given = (self.system.input, *[_given(completion) for _, completion in reversed(steps)])
        leaves = [part for part in ingredients(given) if isinstance(part, Symbol) and part.signature]
        for model in islice(witnesses(leaves, [fact for run in runs for fact in facts(run.last)]), _MODELS):
            try:
                yield [self._play(self._story(run, model)) for run in runs]
            except LampiError:
                continue

    def _story(self, run: _Run, model: dict[Symbol, Value]) -> Story:
        answers, moves = {}, []
        for entry in entries(run.last):
            if type(entry.question) is int:
                answers[entry.step[0]] = {
                    name: to_data(evaluate(part, model)) for name, part in _given(entry.step[1]).items()
                }
            elif not isinstance(entry.question, Symbol):
                moves.append(entry.step if isinstance(entry.step, dict) else _move(*entry.step))
        if not self.system.input:
            return Story(self.input, answers, moves)
        input = to_data(evaluate(self.system.input, model))
        return Story(() if input is None else input, answers, moves)

    def _play(self, story: Story) -> Example:
        wanted, data = self.system.input and self.system.input.signature, None if story.input == () else story.input
        machine = Machine(self.system.term, names={INPUT: decode(wanted, data)} if wanted else {})
        steps = story.tell(machine)
        assert machine.outcome
        outcome = machine.outcome
        return Example(story, steps, Result(outcome.status, outcome.value, machine.store(), outcome.error))


def _differ(examples: list[Example]) -> bool:
    one, other = examples
    return to_json(one.result.to_json()) != to_json(other.result.to_json())


def _given(completion: Any) -> dict[str, Value]:
    if isinstance(completion, Fault):
        return {"fails": completion.kind, "because": completion.message}
    said = {"message": from_data(completion.message)} if completion.message else {}
    return said if uses_of(completion) else {"value": completion.value, **said}


def _move(process: Process, arm: int) -> dict[str, Any]:
    return {"process": process.name, "arm": arm} if arm else {"process": process.name}
