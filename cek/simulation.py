"""Made-up answers, and a driver that needs no clock."""

from collections.abc import Callable
from typing import assert_never

from calculus.syntax import signatures as s
from calculus.syntax.datatypes import plain
from cek.engine.servers import assumed_listing
from cek.machine import Machine
from cek.requests import Answer, Ask, Completion, Cost, Request, Timer, Use
from cek.scheduler.state import Outcome
from cek.values.data import to_json
from cek.values.samples import Choose, fitted, sample

ONE_CALL = Cost(calls=1)
_HASTY_STEPS = 40
_ECHO = 200  # characters


def simulate(request: Request, choose: Choose | None = None) -> Answer:
    """An agent or a tool `a` answers `x` with the text `a(x)`, or with a value of its type if that is no text."""
    match request:
        case Ask(agent=agent, messages=messages, answer=answer):
            if answer is None or plain(answer) == s.TEXT:
                return Answer(_echo(agent.name, messages[-1]["text"] if messages else "", answer), ONE_CALL)
            return Answer(sample(answer, choose), ONE_CALL)
        case Use(tool=tool, argument=argument):
            if plain(tool.result) == s.TEXT:
                return Answer(
                    _echo(tool.name, argument if isinstance(argument, str) else to_json(argument), tool.result)
                )
            return assumed_listing(tool) if tool.lists else Answer(sample(tool.result, choose))
        case Timer():
            return Answer()
    assert_never(request)


def _echo(name: str, said: str, answer: s.Signature | None) -> str:
    echo = f"{name}({said[:_ECHO]})"
    return fitted(echo, answer) if answer else echo


def finish(
    machine: Machine,
    answer: Callable[[Ask | Use], Completion] = simulate,
    choose: Choose = lambda _: 0,
    hasty: bool = False,
    watch: Callable[[list[Request]], object] = lambda _: None,
) -> Outcome:
    """Run to the end. Calls take no time, so a timeout strikes only when nothing else can happen.

    `choose` picks which of the open calls comes back next. With `hasty`, one may do so while the machine still runs.
    `watch` is called whenever the machine has changed, with the requests that are new.
    """
    out: list[Ask | Use] = []
    deadlines: dict[str, float] = {}
    now = 0.0
    while True:
        requests = machine.advance(1 + choose(_HASTY_STEPS)) if hasty else machine.advance()
        watch(requests)
        for request in requests:
            if isinstance(request, Timer):
                deadlines[request.id] = now + request.seconds
            else:
                out.append(request)
        if withdrawn := set(machine.take_withdrawn()):
            out = [call for call in out if call.id not in withdrawn]
            deadlines = {id: time for id, time in deadlines.items() if id not in withdrawn}
        if machine.outcome:
            return machine.outcome
        if machine.busy and not (hasty and out and choose(3) == 1):
            continue
        if out:
            call = out.pop(choose(len(out)))
            machine.complete(call.id, answer(call))
        else:
            id = min(deadlines, key=deadlines.__getitem__)
            now = deadlines.pop(id)
            machine.complete(id, Answer())
        watch([])
