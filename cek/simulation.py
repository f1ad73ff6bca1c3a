"""Made-up answers, and a driver that needs no clock."""

from collections import deque
from collections.abc import Callable
from typing import assert_never

from calculus.syntax import signatures as s
from cek.machine import Machine
from cek.requests import Answer, Ask, Completion, Cost, Data, Request, Timer, Use
from cek.scheduler.state import Outcome

Choose = Callable[[int], int]
ONE_CALL = Cost(calls=1)
_ECHO = 200  # characters


def sample(signature: s.Signature, choose: Choose | None = None) -> Data:
    """The first value of a type, or one that `choose` picks."""
    pick = choose or (lambda _: 0)
    match signature:
        case s.OneOf(options):
            return options[pick(len(options))]
        case s.Named("Bool"):
            return pick(2) == 0
        case s.Named("Text"):
            return ("", "a", "b")[pick(3)]
        case s.Named():
            return pick(11)
        case s.TupleOf(items):
            return [sample(item, choose) for item in items] or None
        case s.ListOf(item):
            return [sample(item, choose) for _ in range(pick(4))]
        case s.RecordOf(fields):
            return {name: sample(item, choose) for name, item in fields}
        case s.Variable() | s.ChanOf() | s.CellOf() | s.Arrow():
            raise ValueError("only plain data can be made up")
    assert_never(signature)


def simulate(request: Request, choose: Choose | None = None) -> Answer:
    """An agent `a` answers `x` with the text `a(x)`; a typed agent, or a tool, gives a value of its type."""
    match request:
        case Ask(agent=agent, messages=messages, answer=answer):
            if answer is None or answer == s.TEXT:
                return Answer(f"{agent.name}({messages[-1]['text'][:_ECHO] if messages else ''})", ONE_CALL)
            return Answer(sample(answer, choose), ONE_CALL)
        case Use(tool=tool):
            return Answer(sample(tool.result, choose))
        case Timer():
            return Answer()
    assert_never(request)


def finish(
    machine: Machine, answer: Callable[[Ask | Use], Completion] = simulate, choose: Choose | None = None
) -> Outcome:
    """Run to the end. Calls take no time, and come back in order, or whenever `choose` says."""
    out: deque[Ask | Use] = deque()
    due: dict[str, float] = {}
    now = 0.0
    while True:
        for request in machine.advance(to_request=choose is not None):
            if isinstance(request, Timer):
                due[request.id] = now + request.seconds
            else:
                out.append(request)
        for id in machine.take_withdrawn():
            due.pop(id, None)
        if machine.outcome:
            return machine.outcome
        if machine.busy and not (out and (choose is None or choose(2))):
            continue
        if out:
            out.rotate(-choose(len(out)) if choose and len(out) > 1 else 0)
            call = out.popleft()
            if call.id in machine.calls:
                machine.complete(call.id, answer(call))
        else:
            id = min(due, key=due.__getitem__)
            now = due.pop(id)
            machine.complete(id, Answer())
