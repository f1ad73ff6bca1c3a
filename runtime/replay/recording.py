"""A recorded run, made again: the machine is given the same completions in the same order."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from attrs import define, evolve, field, frozen

from calculus.diagnostics import Diagnostic, LampiError, error
from calculus.program import Program
from calculus.source import NOWHERE
from cek.machine import Machine
from cek.requests import FREE, Answer, Ask, Completion, Data, Fault, Request, Timer, Use
from runtime.driver import Ending
from runtime.identity import name_of
from runtime.journal.records import RETRIED, Done, History
from runtime.models import wire
from runtime.options import Options
from runtime.policy.policy import call_of
from runtime.policy.routes import endpoint_of


class Step(NamedTuple):
    request: Request
    completion: Completion
    """Its cost covers every attempt and repair."""
    steps: int | None
    """If the machine was still busy when this arrived, its count of steps then."""


@define
class Follower:
    """Takes a machine through recorded completions."""

    machine: Machine
    out: dict[str, Request] = field(factory=dict)
    """The requests that are open."""

    def __attrs_post_init__(self) -> None:
        self.advance()

    def advance(self) -> None:
        self.out.update((request.id, request) for request in self.machine.advance())
        for id in self.machine.take_withdrawn():
            self.out.pop(id, None)

    def run_to(self, steps: int | None) -> None:
        machine = self.machine
        while machine.busy and machine.outcome is None and (steps is None or machine.steps < steps):
            self.advance()

    def wants(self, done: Done) -> Request | None:
        request = self.out.get(done.id)
        return request if request and done.answers(request) else None

    def give(self, done: Done) -> None:
        del self.out[done.id]
        self.machine.complete(done.id, done.completion)
        self.advance()

    def follow(self, dones: Iterable[Done]) -> Iterator[Step]:
        """Raises LampiError if the program no longer makes a recorded call."""
        for number, done in enumerate(dones, start=1):
            self.run_to(done.steps)
            if (outcome := self.machine.outcome) and outcome.status == "stopped":
                return
            if (request := self.wants(done)) is None:
                raise _diverged(number, self.out.get(done.id))
            yield Step(request, done.completion, done.steps)
            self.give(done)


def _diverged(number: int, instead: Request | None) -> LampiError:
    change = f"`{name_of(instead)}` is now asked something else" if instead else "it is no longer made"
    hint = "lampi or its library has changed since; use the version that recorded the run"
    problem = f"the program does not repeat recorded call {number}: {change}"
    return error("config", problem, instead.span if instead else NOWHERE, hint)


@frozen
class Recording:
    id: str
    program: Program
    """As it was when the run began, whatever has happened to its files since."""
    options: Options
    history: History = field(repr=False)
    folder: str
    """Where the run began."""

    def machine(self) -> Machine:
        """A new machine, at the start of the run."""
        return self.options.machine(self.program)

    def steps(self) -> Iterator[Step]:
        """Each completion that the machine was given, in order, with its request."""
        return Follower(self.machine()).follow(self.history.dones)

    def bodies(self, ask: Ask) -> list[dict[str, Data]]:
        """What the provider was sent for a request: the first attempt, then each repair."""
        slips, endpoint = self.history.slips.get(ask.id, []), endpoint_of(ask.agent, self.options)
        return [wire.body(call_of(ask, endpoint, slips[:count])) for count in range(len(slips) + 1)]

    def replay(self) -> tuple[Machine, Ending]:
        """It calls no model or tool, so it stops where the record does."""
        follower, end = Follower(self.machine()), self.history.end
        deque(follower.follow(self.history.dones), maxlen=0)
        cut_short = end and end.error and end.error["kind"] in ("interrupted", "budget", "approval", "config")
        follower.run_to(end.steps if end and cut_short else None)
        if outcome := follower.machine.outcome:
            return follower.machine, Ending(outcome.status, outcome.value, outcome.error, outcome.request)
        missing = next((request for request in follower.out.values() if not isinstance(request, Timer)), None)
        problem = "the record ends before the run does"
        if missing:
            problem = f"the record has no answer for this call of `{name_of(missing)}`"
        kind = "interrupted"
        if end and end.error:
            problem += f", because {end.error['message']}"
            kind = end.error["kind"] if end.status == "stopped" else kind
        diagnostic: Diagnostic = error(kind, problem, missing.span if missing else NOWHERE).diagnostic
        return follower.machine, Ending("stopped", error=diagnostic)


def worth_retrying(completion: Completion) -> bool:
    return isinstance(completion, Fault) and completion.kind in RETRIED


class Reuse:
    """The answers of an earlier run, for the calls of an edited program that ask exactly the same.

    Each answer is used once. After a tool has changed the world anew, no tool's earlier result is believed.
    """

    def __init__(self, earlier: Recording, options: Options) -> None:
        self._options, self._world_changed = options, False
        self._answers: dict[bytes, dict[str, Completion]] = {}
        follower = Follower(earlier.machine())
        unfinished: list[Request] = []
        ended_well = earlier.history.end is not None and earlier.history.end.status == "ok"
        for request, completion, _ in follower.follow(earlier.history.dones):
            if worth_retrying(completion):
                unfinished.append(request)
            # A failure that the run got over is a tool's result too. Trying again would repeat every later effect.
            acted = isinstance(request, Use) and not request.tool.readonly and worth_retrying(completion)
            if (isinstance(completion, Answer) or (acted and ended_well)) and not isinstance(request, Timer):
                answers = self._answers.setdefault(_essence(request, earlier.options), {})
                answers[request.id] = evolve(completion, cost=FREE)
        unfinished = [] if ended_well else [*unfinished, *follower.out.values()]
        begun = [use for use in unfinished if isinstance(use, Use) and use.id in earlier.history.begun]
        self._doubtful = {_essence(use, earlier.options) for use in begun}

    def doubts(self, use: Use) -> bool:
        """Whether the earlier run started this very call, and left its outcome unknown."""
        return bool(self._doubtful) and _essence(use, self._options) in self._doubtful

    def recall(self, request: Request) -> Completion | None:
        if isinstance(request, Timer) or (isinstance(request, Use) and self._world_changed):
            return None
        if answers := self._answers.get(_essence(request, self._options)):
            return answers.pop(request.id if request.id in answers else next(iter(answers)))
        self._world_changed |= isinstance(request, Use) and not request.tool.readonly
        return None


def _essence(request: Ask | Use, options: Options) -> bytes:
    """A digest of all that an answer depends on. A simulated answer never stands for a real one."""
    from hashlib import blake2b

    from cek.values.data import to_json

    parts: list[Data]
    if isinstance(request, Ask):
        call = call_of(request, endpoint_of(request.agent, options), [])
        parts = [options.simulate, options.own_model, call.to_data()[1:]]
    else:
        tool = request.tool
        parts = [tool.name, tool.python, list(tool.mcp or ()), repr(tool.result), request.argument]
    return blake2b(to_json(parts, ascii=True).encode()).digest()
