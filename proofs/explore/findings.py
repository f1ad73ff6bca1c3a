"""Sorts the runs of a search by outcome, and turns those that show a fault into stories that really replay."""

from collections.abc import Hashable, Iterator
from heapq import nsmallest
from itertools import islice
from typing import Any, NamedTuple

from calculus.data import Data
from calculus.diagnostics import Diagnostic, LampiError
from calculus.syntax import terms as t
from cek.engine.operations import Exit
from cek.machine import Machine
from cek.requests import Fault
from cek.scheduler.processes import Process
from cek.values.data import from_data, to_data, to_json
from cek.values.kinds import Value
from proofs.explore.answers import INPUT, Entry, entries, facts
from proofs.explore.stories import Story
from proofs.explore.symbols import Symbol, describe, evaluate, ingredients, outline, simplify
from proofs.explore.system import System
from proofs.explore.verdicts import Example, Result
from proofs.explore.witnesses import witnesses

_KEPT = 20  # runs of each kind of fault, in case no answers can be found for the shortest
_MODELS = 30  # choices of answers to try on one of them


class _Run(NamedTuple):
    length: int
    last: Entry | None


class _Branch(NamedTuple):
    """Of a tree that holds every run under the answers that it had."""

    onward: dict[Hashable, dict[Hashable, "_Branch"]]
    outcomes: dict[Hashable, _Run]


class Findings:
    def __init__(self, system: System, term: t.Term, input: Data) -> None:
        self.system, self.term, self.input = system, term, input
        self.executions = 0
        self.outcomes: dict[Hashable, Result] = {}
        self.faults: dict[str, list[_Run]] = {"deadlock": [], "failed": []}
        self.races: list[tuple[_Run, _Run]] = []
        self.conflict: Diagnostic | None = None
        self.tree = _Branch({}, {})

    def add(self, length: int) -> None:
        """Note the run that the system has just ended."""
        machine, answers = self.system.machine, self.system.answers
        outcome, run = machine.outcome, _Run(length + answers.decisions, answers.last)
        assert outcome
        self.executions += 1
        self.conflict = self.conflict or machine.conflict
        error = outcome.error
        if error and outcome.status == "stopped":
            answers.gaps.add(f"a run was stopped: {error.message}")
        elif error and not self._passed_on():
            name: Hashable = "deadlock" if outcome.status == "deadlock" else (error.kind, error.message, error.span)
            self.outcomes.setdefault(name, Result(outcome.status, None, {}, error))
            kept = self.faults[outcome.status]
            kept[:] = nsmallest(_KEPT, [*kept, run], key=lambda one: one.length)
        elif not error:
            value = simplify(outcome.result)
            store = {label: simplify(cell.value) for label, cell in machine.cells.items()}
            name = outline((value, store))
            if name not in self.outcomes:
                shown = {label: describe(held) for label, held in store.items()}
                self.outcomes[name] = Result("ok", describe(value), shown, None)
            if len(self.races) < _KEPT:
                self._compare(name, run)

    def _passed_on(self) -> bool:
        """Whether the run ended with a made-up failure that its handlers only raised again, which is no finding."""
        end, errors = self.system.machine.main.operation, self.system.answers.errors
        failure = end.failure if isinstance(end, Exit) else None
        return bool(failure and type(failure.message) is Symbol and failure.kind in errors.get(failure.message, ()))

    def _compare(self, name: Hashable, run: _Run) -> None:
        """Look for a run with another outcome whose answers do not contradict this one's."""
        had = {entry.question: entry.choice for entry in entries(run.last) if entry.question is not None}
        todo = [self.tree]
        while todo and len(self.outcomes) > 1:
            branch = todo.pop()
            if name not in branch.outcomes or not had:
                self.races += [(other, run) for found, other in islice(branch.outcomes.items(), 2) if found != name]
            for question, ways in branch.onward.items():
                todo += ways.values() if question not in had else [ways[had[question]]] if had[question] in ways else []
        branch = self.tree
        for question, choice in had.items():
            branch = branch.onward.setdefault(question, {}).setdefault(choice, _Branch({}, {}))
        branch.outcomes.setdefault(name, run)

    def fault(self, status: str) -> list[Example]:
        """The shortest run with that status for which real answers can be found."""
        for run in self.faults[status]:
            for (example,) in self._examples(run):
                if example.result.status == status:
                    return [example]
        return []

    def race(self) -> list[Example]:
        for pair in sorted(self.races, key=lambda pair: pair[0].length + pair[1].length):
            for one, other in self._examples(*pair):
                if to_json(one.result.to_json()) != to_json(other.result.to_json()):
                    return [one, other]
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
        input = to_data(evaluate(self.system.input, model)) if self.system.input else self.input
        return Story(input, answers, moves)

    def _play(self, story: Story) -> Example:
        machine = Machine(self.term, names={INPUT: from_data(story.input)} if self.system.input else {})
        steps = story.tell(machine)
        assert machine.outcome
        outcome = machine.outcome
        return Example(story, steps, Result(outcome.status, outcome.value, machine.store(), outcome.error))


def _given(completion: Any) -> dict[str, Value]:
    if isinstance(completion, Fault):
        return {"fails": completion.kind, "because": completion.message}
    return {"message": from_data(completion.message)} if completion.message else {"value": completion.value}


def _move(process: Process, arm: int) -> dict[str, Any]:
    return {"process": process.name, "arm": arm} if arm else {"process": process.name}
