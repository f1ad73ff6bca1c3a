"""Drives a machine: gives each request its life, carries out what the lives need, and brings completions back.

Nothing here reads a clock or starts a thread, and asyncio is imported only once something has to wait.
"""

from collections import deque
from collections.abc import Awaitable, Iterable
from enum import Enum
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from attrs import define, evolve

from calculus.diagnostics import Diagnostic, LampiError
from cek.machine import Machine
from cek.requests import Answer, Completion, Data, Request, Timer
from runtime.journal.records import cost_to_data
from runtime.ledger import Claim
from runtime.policy.policy import Effect, Invoke, Life, Policy, Question, Send, Sleep, Withdrawn

if TYPE_CHECKING:
    import asyncio

GRACE = 10.0
"""Seconds that a run waits, after a call's failure has ended it, for the replies that a resume would need."""
_BURST = 500


class Company(Enum):
    """What else goes on in a run, and would be held up by a call that blocks."""

    NONE = 0
    CALLS = 1
    TIMERS = 2


class World(Protocol):
    def perform(self, effect: Send | Invoke | Sleep | Question, company: Company) -> Any:
        """The effect's result; or a `functools.partial` that, called later, gives something to await for it."""


class Ending(NamedTuple):
    status: str
    value: Data = None
    error: Diagnostic | None = None
    request: str | None = None
    """The call whose failure ended the run."""


@define(eq=False)
class _Job:
    request: Request
    life: Life
    waiting: Any = None
    """A claim, a partial that is yet to start, or a task. None while its result is in the inbox."""
    effect: Effect | None = None
    started: bool = False
    """Whether the effect that it waits for has reached the world."""
    wanted: bool = True


class Driver:
    """Call `pump` and, while `must_wait`, `wait`, until `finished`, as `drive` does. Then `close`, come what may."""

    def __init__(self, machine: Machine, policy: Policy, world: World, out: Iterable[Request] | None = None) -> None:
        """`out` holds the open requests of a machine that has already run."""
        self.machine, self.policy, self.world = machine, policy, world
        self._log = policy.log
        self._fresh: deque[Request] = deque()
        self._unstarted: set[str] = set()  # those of `_fresh` and `_held` that are still wanted
        self._held: list[Request] = []
        self._jobs: dict[str, _Job] = {}
        self._timers = 0  # how many of `_jobs` are only timers
        self._inbox: deque[tuple[_Job, Any]] = deque()
        self._launches: list[_Job] = []
        self._cancelled: list[asyncio.Task[None]] = []
        self._blocked: dict[str, Diagnostic] = {}  # requests that the run must stop for
        self._waker: asyncio.Future[None] | None = None
        self._closing = False
        self._unborn = out is None  # the machine is yet to take its first step
        self._admit(out or ())

    @property
    def finished(self) -> bool:
        if self._closing:
            return True
        if self._unborn or self._inbox or len(self._jobs) > self._timers:
            return False
        return self.machine.outcome is not None or (bool(self._blocked) and not self._fresh)

    @property
    def must_wait(self) -> bool:
        return bool(self._jobs) and not self.finished

    def pump(self, burst: int = _BURST) -> None:
        """Do some of the work that needs no waiting."""
        machine, inbox, fresh = self.machine, self._inbox, self._fresh
        if self._unborn:
            self._unborn = False
            self._advance()
        for _ in range(burst):
            if self._closing:
                break
            if inbox:
                self._resume(*inbox.popleft())
            elif fresh:
                self._start(fresh.popleft())
            else:
                if machine.busy and not self._blocked and machine.outcome is None:
                    self._log.flush()
                    self._advance()
                break
        self._log.flush()

    async def wait(self) -> None:
        """Start what `pump` has asked for, and wait until there is more for it to do."""
        import asyncio

        if self._closing:
            return
        loop = asyncio.get_running_loop()
        for job in self._launches:
            if type(job.waiting) is partial:
                job.waiting = loop.create_task(self._await(job, job.waiting))
        self._launches.clear()
        if self._inbox or self._fresh or (self.machine.busy and not self._blocked) or not self._jobs:
            await asyncio.sleep(0)
        else:
            self._waker = waker = loop.create_future()
            if not self._closing:
                await waker

    def wake(self) -> None:
        waker, self._waker = self._waker, None
        if waker and not waker.done():
            waker.set_result(None)

    def interrupt(self) -> None:
        """Start nothing more. It may be called from a signal handler or another thread."""
        self._closing = True
        if (waker := self._waker) and not waker.get_loop().is_closed():
            waker.get_loop().call_soon_threadsafe(self.wake)

    async def drive(self) -> None:
        self.pump()
        while not self.finished:
            await self.wait()
            self.pump()

    def close(self) -> Ending:
        """End the run wherever it stands, keeping every answer that has arrived."""
        self._closing = True
        self._withdraw_all()
        while self._inbox:
            job, result = self._inbox.popleft()
            self._resume(job, Withdrawn(started=True) if isinstance(result, BaseException) else result)
        ending = self._ending()
        error = ending.error and ending.error.to_json()
        self._log.write("end", ending.status, error, cost_to_data(self._log.cost), self.machine.steps)
        self._log.flush()
        return ending

    async def buried(self) -> None:
        """Wait for the tasks that `close` has cancelled, so that none outlives the run."""
        import asyncio

        await asyncio.gather(*self._cancelled, return_exceptions=True)

    def _ending(self) -> Ending:
        if outcome := self.machine.outcome:
            return Ending(outcome.status, outcome.value, outcome.error, outcome.request)
        if not self._blocked:
            return Ending("stopped", error=Diagnostic("interrupted", "the run was interrupted"))
        # One decision covers every call that waits for one, so all of them are shown.
        asked = [cause for cause in self._blocked.values() if cause.kind == "approval"]
        cause = asked[0] if asked else next(iter(self._blocked.values()))
        if asked:
            cause = evolve(cause, message="\n".join(each.message for each in asked))
        return Ending("stopped" if cause.kind in ("budget", "approval") else "rejected", error=cause)

    def _admit(self, requests: Iterable[Request]) -> None:
        for request in requests:
            self._fresh.append(request)
            self._unstarted.add(request.id)

    def _advance(self) -> None:
        machine = self.machine
        if requests := machine.advance():
            self._admit(requests)
        if machine.outcome is not None:
            return self._wind_down(patient=machine.outcome.request is not None and self._log.store is not None)
        if withdrawn := machine.take_withdrawn():
            self._withdraw(withdrawn)

    def _wind_down(self, patient: bool) -> None:
        self._fresh.clear()
        jobs = self._jobs.values()
        flying = [job for job in jobs if patient and isinstance(job.effect, Send) and job.started and job.waiting]
        for job in flying:
            job.wanted = False
        self._withdraw([job.request.id for job in jobs if job.wanted])
        if flying:
            self._timers += 1
            self._jobs[""] = job = _Job(Timer("", "", flying[0].request.span, GRACE), self._grace())
            self._resume(job, None)

    def _grace(self) -> Life:
        yield Sleep(GRACE)
        self._withdraw_all()
        return Answer()

    def _withdraw_all(self) -> None:
        self._withdraw(list(self._jobs))

    def _withdraw(self, ids: list[str]) -> None:
        for id in ids:
            self._unstarted.discard(id)
            if job := self._jobs.get(id):
                job.wanted = False
        if not self._closing and any([self._blocked.pop(id, None) for id in ids]) and not self._blocked:  # noqa: C419
            self._fresh += self._held
            self._held.clear()
        for id in ids:
            job = self._jobs.get(id)
            if job is None or job.waiting is None:
                continue
            waiting, job.waiting = job.waiting, None
            if type(waiting) is Claim:
                self.policy.ledger.abandon(waiting)
            elif type(waiting) is not partial:
                waiting.cancel()
                self._cancelled.append(waiting)
            self._inbox.append((job, Withdrawn(job.started)))

    def _start(self, request: Request) -> None:
        if request.id not in self._unstarted:
            return
        if self._blocked and not getattr(getattr(request, "tool", None), "approval", False):
            return self._held.append(request)
        self._unstarted.remove(request.id)
        self._timers += type(request) is Timer
        self._jobs[request.id] = job = _Job(request, self.policy.life(request))
        self._resume(job, None)

    def _resume(self, job: _Job, result: Any) -> None:
        """Let a life go on until it has to wait."""
        life = job.life
        while True:
            job.started = False
            try:
                effect = life.throw(result) if isinstance(result, BaseException) else life.send(result)
            except StopIteration as end:
                return self._complete(job, end.value)
            except Withdrawn:
                self._retire(job)
                if not isinstance(job.request, Timer):
                    self._log.tell("withdrawn", job.request)
                return
            except LampiError as problem:
                self._retire(job)
                if job.wanted:
                    self._blocked[job.request.id] = problem.diagnostic
                return
            except BaseException:
                self._retire(job)
                raise
            if not job.wanted:
                result = Withdrawn(started=False)
            elif isinstance(effect, Claim):
                if (result := self.policy.ledger.claim(effect)) is None:
                    job.waiting, effect.decided = effect, partial(self._deliver, job)
                    return
            else:
                company = self._company()
                try:
                    if company is Company.NONE:
                        self._log.flush()
                    result = self.world.perform(effect, company)
                except BaseException:
                    self._inbox.append((job, Withdrawn(started=True)))
                    raise
                if type(result) is partial:
                    job.waiting, job.effect = result, effect
                    return self._launches.append(job)

    def _company(self) -> Company:
        if self._timers:
            return Company.TIMERS
        if self._cancelled:
            self._cancelled = [task for task in self._cancelled if not task.done()]
        others = len(self._jobs) > 1 or self._fresh or self.machine.busy or self._cancelled
        return Company.CALLS if others else Company.NONE

    async def _await(self, job: _Job, start: "partial[Awaitable[Any]]") -> None:
        job.started = True
        try:
            result = await start()
        except Exception as problem:
            result = problem
        if job.waiting is not None:
            self._deliver(job, result)

    def _deliver(self, job: _Job, result: Any) -> None:
        job.waiting = None
        self._inbox.append((job, result))
        if self._waker:
            self.wake()

    def _retire(self, job: _Job) -> None:
        del self._jobs[job.request.id]
        self._timers -= type(job.request) is Timer

    def _complete(self, job: _Job, completion: Completion) -> None:
        self._retire(job)
        machine, request, log = self.machine, job.request, self._log
        if type(request) is Timer and (self._blocked or not job.wanted):
            # A stop must not reach the program as a timeout that it could catch.
            if job.wanted:
                self._unstarted.add(request.id)
                self._held.append(evolve(request, seconds=0))
                self._withdraw([id for id in self._jobs if id.startswith(f"{request.id}.")])  # their time is up
        elif job.wanted:
            if log.store:
                log.completed("done", request, completion, machine.steps if machine.busy else None)
            machine.complete(request.id, completion)
            self._advance()
        elif isinstance(completion, Answer) or completion.kind != "provider":
            log.completed("spare", request, completion)
        if log.on_event and not isinstance(request, Timer):
            log.tell_end(request, completion)
