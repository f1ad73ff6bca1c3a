"""One run of the real machine, where a seed settles the schedule and the order in which calls complete."""

from collections.abc import Callable
from random import Random

from attrs import field, frozen

from calculus.diagnostics import Diagnostic
from calculus.syntax import terms as t
from cek.machine import Machine
from cek.requests import Answer, Ask, Completion, Cost, Timer, Use
from cek.values.data import to_json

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
    value: object
    store: dict[str, object]
    error: Diagnostic | None
    requests: list[Ask | Use] = field(repr=False)
    """In the order that they were made."""
    completions: list[Completion] = field(repr=False)
    costs: list[Cost] = field(repr=False)
    """The machine's cost after each completion and each advance."""


def canonical(data: object) -> str:
    """JSON in which the order of a record's fields leaves no trace."""

    def ordered(part: object) -> object:
        if isinstance(part, dict):
            return {label: ordered(part[label]) for label in sorted(part)}
        return [ordered(item) for item in part] if isinstance(part, list | tuple) else part

    return to_json(ordered(data))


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
    """A timeout strikes only when nothing else can happen. The engine `fine` is the CEK machine in the REPL's steps."""
    pick = schedule(seed)
    fine = engine == "fine"
    machine = Machine(term, "cek" if fine else engine, overlap, max_steps, pick if seed else None, fine)
    hasty = overlap and seed > 1  # then a call may complete while the machine is still running ahead
    calls: list[Ask | Use] = []
    timers: list[Timer] = []
    requests: list[Ask | Use] = []
    completions: list[Completion] = []
    costs = []
    while True:
        for request in machine.advance(1 + pick(40)) if hasty else machine.advance():
            if isinstance(request, Timer):
                timers.append(request)
            else:
                calls.append(request)
                requests.append(request)
        costs.append(machine.cost)
        if withdrawn := set(machine.take_withdrawn()):
            calls = [call for call in calls if call.id not in withdrawn]
            timers = [timer for timer in timers if timer.id not in withdrawn]
        if machine.outcome:
            break
        if machine.busy and not (hasty and calls and pick(3) == 1):
            continue
        if calls:
            call = calls.pop(pick(len(calls)))
            completions.append(answer(call))
            machine.complete(call.id, completions[-1])
        else:
            timers.sort(key=lambda timer: timer.seconds)
            machine.complete(timers.pop(0).id, Answer())
        costs.append(machine.cost)
    outcome, store = machine.outcome, machine.store()
    failure = outcome.error if outcome.status == "failed" else None
    result = failure.kind if failure else canonical(outcome.value) if outcome.status == "ok" else ""
    ending = Ending(outcome.status, result, failure.message if failure else "", canonical(store))
    return Run(ending, outcome.value, store, outcome.error, requests, completions, costs)
