"""One run of the real machine, where a seed settles the schedule and the order in which calls complete."""

from collections.abc import Callable
from random import Random

from attrs import field, frozen

from calculus.data import Data
from calculus.diagnostics import Diagnostic
from calculus.syntax import terms as t
from cek.machine import Machine
from cek.requests import Ask, Completion, Cost, Request, Timer, Use
from cek.simulation import finish
from cek.values.data import canonical_json

MAX_STEPS = 1_000_000


@frozen(order=True)
class Ending:
    """What can be seen of a run from outside. Data is held as JSON, where `1` and `true` differ."""

    status: str
    result: str
    """The value, or the kind of error."""
    message: str
    store: str

    def __str__(self) -> str:
        failed = f"fails with `{self.result}`" + (f" ({self.message})" if self.message else "")
        told = {"ok": f"gives {self.result}", "failed": failed, "deadlock": "deadlocks"}.get(self.status, "is stopped")
        return told if self.store == "{}" else f"{told}, with the store {self.store}"


@frozen
class Run:
    ending: Ending
    value: Data
    store: dict[str, Data]
    error: Diagnostic | None
    requests: list[Ask | Use] = field(repr=False)
    """In the order that they were made."""
    completions: list[Completion] = field(repr=False)
    costs: list[Cost] = field(repr=False)
    """The machine's cost after each completion and each advance."""


def schedule(seed: int) -> Callable[[int], int]:
    """Picks one of n. Seed 0 takes the first and seed 1 the last; each of the others has a leaning of its own."""
    if seed < 2:
        return lambda count: (count - 1) * seed
    random = Random(seed)
    lean, end = random.choice([0, 0, 0.5, 0.8]), random.choice([0, 1])
    return lambda count: (count - 1) * end if random.random() < lean else random.randrange(count)


def play(
    term: t.Term,
    answer: Callable[[Ask | Use], Completion],
    seed: int = 0,
    engine: str = "cek",
    overlap: bool = False,
    max_steps: int = MAX_STEPS,
) -> Run:
    """The engine `fine` is the CEK machine in the REPL's steps."""
    pick = schedule(seed)
    fine = engine == "fine"
    machine = Machine(term, "cek" if fine else engine, overlap, max_steps, pick if seed else None, fine)
    requests: list[Ask | Use] = []
    completions: list[Completion] = []
    costs: list[Cost] = []

    def answered(call: Ask | Use) -> Completion:
        completions.append(answer(call))
        return completions[-1]

    def watch(new: list[Request]) -> None:
        requests.extend(request for request in new if not isinstance(request, Timer))
        costs.append(machine.cost)

    outcome = finish(machine, answered, pick, hasty=overlap and seed > 1, watch=watch)
    store = machine.store()
    failure = outcome.error if outcome.status == "failed" else None
    result = failure.kind if failure else canonical_json(outcome.value) if outcome.status == "ok" else ""
    ending = Ending(outcome.status, result, failure.message if failure else "", canonical_json(store))
    return Run(ending, outcome.value, store, outcome.error, requests, completions, costs)
