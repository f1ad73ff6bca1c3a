"""The driver: it takes requests from a machine, runs the policy's routine for each, and gives back the completions.

`pump` does all the work that needs no waiting, and `wait` starts what must be awaited and sleeps until there is more to
pump. So a run that never waits never imports asyncio, and nothing here has a clock or a thread of its own.

A request that is still wanted is in exactly one place:

    `_queued`   the machine has issued it, and its routine is yet to start
    `_held`     likewise, but it must not start, because the run is about to stop
    `_jobs`     its routine has started. The job is `waiting` for one thing, or else its result is in `_inbox`
    `_blocked`  its routine raised LampiError, as for want of money or an approval
    `_refused`  likewise, but it ran ahead, and may yet be undone

What always holds:

- Routines and the machine move only in `pump` and `close`. A task that ends, or a claim that is granted, only adds to
  `_inbox`. So the order of completions is the order of the records, and a replay can repeat it.
- The log is flushed before any effect that blocks or is awaited, and before a long computation. So an answer is saved
  before the next call starts. (Quick functions that change nothing, one after another, share a flush.)
- Every routine runs to its end. One that is no longer wanted has `Withdrawn` thrown into it, so it settles its claim.
- While anything is blocked, nothing new starts except questions to a person, and the machine computes no further than a
  completion takes it. The run stops once the calls in flight have ended, so their answers are kept.
- A plain function blocks this thread only when the calls that overlap has put beside it have been launched.
"""

from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Protocol, TypeAlias

from attrs import evolve

from calculus.diagnostics import Diagnostic, LampiError
from cek.lead import Doubt
from cek.requests import Answer, Ask, Completion, Request, Timer, Use
from cek.scheduler.state import Outcome
from cek.values.kinds import Tool
from runtime.clocks import Clock
from runtime.effects import Await, Effect, OtherWork, Routine, Sleep, Turn, Withdrawn, WorldEffect
from runtime.ending import Ending
from runtime.jobs import Job
from runtime.journal.log import Log, Unsaved
from runtime.journal.records import Done, End, Spare, is_worth_keeping, mark
from runtime.ledger import Claim, Ledger
from runtime.loop import PrivateLoop
from runtime.questions import Unanswered
from runtime.queues import OwnThread, Succession, Ticket, steps_to

if TYPE_CHECKING:
    import asyncio

Pace: TypeAlias = Callable[[], Awaitable[object]]
"""It is awaited before anything more is started."""
GRACE = 10.0
"""Seconds that a run waits, after a call's failure has ended it, for the replies that a resume would need."""
_BURST = 500  # routines moved by one `pump`, before others on the event loop get a turn


class Drivable(Protocol):
    """The part of `cek.machine.Machine` that a driver uses."""

    @property
    def steps(self) -> int: ...

    @property
    def outcome(self) -> Outcome | None: ...

    @property
    def busy(self) -> bool: ...

    def advance(self) -> list[Request]: ...

    def complete(self, id: str, completion: Completion) -> None: ...

    def take_withdrawn(self) -> list[str]: ...

    def take_notes(self) -> list[str]: ...


class Policy(Protocol):
    """Decides what must happen to a request."""

    log: Log
    ledger: Ledger

    def routine(self, request: Request) -> Routine: ...

    def asks_a_person(self, request: Request) -> bool: ...


class World(Protocol):
    """Makes it happen."""

    def now(self) -> float:
        """In seconds, from any origin."""

    def is_plain(self, tool: Tool) -> bool:
        """Whether it is a Python function that is not `async`."""

    def perform(self, effect: WorldEffect, others: OtherWork) -> object:
        """The effect's result, or an `Await` for it. A result that is an exception is raised in the routine."""


class Driver:
    """Call `drive` or `drive_blocking`, or loop over `turns`. Then `close`, come what may."""

    def __init__(self, machine: Drivable, policy: Policy, world: World, out: Iterable[Request] | None = None) -> None:
        """`out` holds the open requests of a machine that has already run."""
        self._machine, self._policy, self._world = machine, policy, world
        self._log = policy.log
        self._queued: deque[Request] = deque()
        self._held: list[Request] = []
        self._unstarted: set[str] = set()  # the ids in `_queued` and `_held` that have not been withdrawn
        self._jobs: dict[str, Job] = {}
        self._clocks: dict[str, Clock] = {}  # of the timers among `_jobs`, which alone do not keep a run going
        self._refused: dict[str, LampiError] = {}
        self._stakes: set[Doubt] = set()  # the open ones on which this run may have staked money
        self._succession = Succession()
        self._own_thread = OwnThread(world.now)
        self._only_looked = False  # whether only `readonly` tools have ended since a function last blocked
        self._blocked: dict[str, LampiError] = {}
        self._inbox: deque[tuple[Job, object]] = deque()
        self._to_launch: list[Job] = []  # those that began to wait for an `Await` since the last `wait`
        self._cancelled: list[asyncio.Task[None]] = []  # they may still be cleaning up
        self._waker: asyncio.Future[None] | None = None  # what `wait` sleeps on
        self._before_first_step = out is None
        self._stopping = False
        self._lets_tools_finish = False
        self._enqueue(out or ())

    @property
    def stopping(self) -> bool:
        return self._stopping

    @property
    def finished(self) -> bool:
        jobs = self._jobs.values()
        if self._stopping:
            return not (self._lets_tools_finish and any(job.is_changing_the_world for job in jobs))
        if self._before_first_step or self._inbox or self._own_thread.waiting:
            return False
        if self._machine.outcome is not None:
            return len(jobs) == len(self._clocks)
        if not self._blocked or self._queued:
            return False
        return all(type(job.request) is Timer or job.waits_for_earlier_calls for job in jobs)

    def turns(self, burst: int = _BURST) -> Iterator[None]:
        """Pump until the run is finished. Between two pumps it yields, for the caller to `wait`."""
        self._pump(burst)
        while not self.finished:
            yield
            self._pump(burst)

    async def drive(self, pace: Pace | None = None) -> None:
        for _ in self.turns():
            if pace and not self._stopping:
                await pace()
            await self.wait()

    def drive_blocking(self, loop: PrivateLoop, until: Callable[[], bool] = lambda: False) -> None:
        """Pump in this thread, and use the loop only to wait."""
        for _ in self.turns():
            if until():
                return
            if self._jobs:
                loop.run(self.wait())

    async def wait(self) -> None:
        """Start what the last pump asked for, and wait until there is more to pump."""
        import asyncio

        loop = asyncio.get_running_loop()
        if self._stopping:
            self._waker = waker = loop.create_future()
            if not self.finished and not any(job.wanted for job in self._jobs.values()):
                await waker
            return
        for job in self._to_launch:
            if isinstance(job.waiting, Await):
                job.waiting = loop.create_task(self._await(job, job.waiting))
        self._to_launch.clear()
        if self._inbox or self._queued or self._own_thread.waiting or self._may_compute or not self._jobs:
            await asyncio.sleep(0)
        else:
            self._waker = waker = loop.create_future()
            if not self._stopping:  # a signal may have come just now
                await waker
        self._own_thread.loop_has_turned()

    def standstill(self, timer: str) -> float:
        """For how long, in all, the clock of an open `timeout` has stood still."""
        return self._clocks[timer].standstill if timer in self._clocks else 0.0

    def stop(self, lets_tools_finish: bool = False) -> None:
        """Start nothing more. For callers on the driver's own event loop."""
        self._stopping, self._lets_tools_finish = True, lets_tools_finish
        self._wake()

    def refuse(self, problem: LampiError) -> None:
        """End the run before its first step, for a fault that only waiting could show."""
        self._blocked[""] = problem
        self.stop()

    def interrupt(self) -> None:
        """`stop`, for a signal handler or another thread. The first lets tools that are changing the world finish."""
        self._stopping, self._lets_tools_finish = True, not self._stopping
        waker = self._waker
        if waker and not waker.get_loop().is_closed():
            waker.get_loop().call_soon_threadsafe(self._wake)

    def close(self) -> Ending:
        """End the run wherever it stands, keeping every answer that has arrived."""
        self._stopping, self._lets_tools_finish = True, False
        self._let_go()
        for doubt in self._stakes:
            self._policy.ledger.write_off(doubt)
        self._pass_notes_on()  # a resumed machine may have ended with no step of this driver's
        ending = self._ending()
        error = ending.error.to_json() if ending.error else None
        self._log.write(End(ending.status, error, self._log.cost, self._machine.steps))
        self._log.flush()
        return ending

    async def wait_for_cancelled(self) -> None:
        """After `close`, so that no task outlives the run."""
        import asyncio

        await asyncio.gather(*self._cancelled, return_exceptions=True)

    def _let_go(self) -> None:
        """The run is stopping. A result that has arrived, or that is waited for, is recorded as a spare."""
        self._withdraw(list(self._jobs), spare=lambda job: self._lets_tools_finish and job.is_changing_the_world)
        while self._inbox:
            job, result = self._inbox.popleft()
            failed = isinstance(result, BaseException) and not isinstance(result, Withdrawn)
            self._move(job, Withdrawn(started=True) if failed else result)

    def _ending(self) -> Ending:
        if outcome := self._machine.outcome:
            return Ending.of(outcome)
        causes = list(self._blocked.values())
        if not causes:
            return Ending("stopped", error=Diagnostic("interrupted", "the run was interrupted"))
        if asked := [cause for cause in causes if isinstance(cause, Unanswered)]:
            pending = tuple(cause.question for cause in asked)
            error = evolve(asked[0].diagnostic, message="\n".join(map(str, pending)))
            return Ending("stopped", error=error, pending=pending)
        error = causes[0].diagnostic
        return Ending("stopped" if error.kind in ("budget", "disk") else "rejected", error=error)

    # From the machine to the routines.

    @property
    def _may_compute(self) -> bool:
        return self._machine.busy and not self._blocked

    def _pump(self, burst: int) -> None:
        inbox, queued = self._inbox, self._queued
        if self._before_first_step:
            self._before_first_step = False
            self._advance()
        for _ in range(burst):
            if self._stopping:
                break
            if inbox:
                self._move(*inbox.popleft())
            elif queued:
                self._start(queued.popleft())
            elif not (self._own_thread.waiting and self._own_thread.admit_one()):
                if self._may_compute:
                    self._log.flush()
                    self._advance()
                break
        if self._stopping and self._lets_tools_finish:
            self._let_go()
        self._log.release_guarded()
        if not self.finished:  # or else `close` comes next, and the last records share a write with the end
            self._log.flush()

    def _advance(self) -> None:
        machine = self._machine
        if requests := machine.advance():
            self._enqueue(requests)
        self._pass_notes_on()
        if machine.outcome is not None:
            self._wind_down(machine.outcome)
        elif withdrawn := machine.take_withdrawn():
            self._withdraw(withdrawn, spare=_is_still_running)

    def _pass_notes_on(self) -> None:
        for note in self._machine.take_notes():
            self._log.note(note)

    def _enqueue(self, requests: Iterable[Request]) -> None:
        for request in requests:
            self._queued.append(request)
            self._unstarted.add(request.id)

    def _start(self, request: Request) -> None:
        if request.id not in self._unstarted:
            return
        if self._blocked and not self._policy.asks_a_person(request):
            self._held.append(request)
            return
        self._unstarted.remove(request.id)
        if isinstance(request, Use) and (self._jobs or self._queued or self._cancelled or self._machine.busy):
            plain = not request.tool.readonly or self._world.is_plain(request.tool)
            return self._add_job(Job(request, self._in_turn(request, plain), plain=plain))
        if isinstance(request, Ask) and (doubt := request.lead.tried) and doubt not in self._stakes:
            self._stakes.add(doubt)
            doubt.when_over(partial(self._write_off, doubt))
        self._add_job(Job(request, self._policy.routine(request)))

    def _write_off(self, doubt: Doubt) -> None:
        self._stakes.remove(doubt)
        self._policy.ledger.write_off(doubt)

    def _in_turn(self, use: Use, plain: bool) -> Routine:
        """The routine of a tool that has other work beside it. One that changes the world is never ahead of a call."""
        if plain:
            queues = [self._succession.place(path, step) for path, step in steps_to(use.id)]
        else:
            queues = [self._policy.ledger.tool_slots.place(use.lead.calls)]
        with ExitStack() as places:
            for queue in queues:
                if not (ticket := places.enter_context(queue)).admitted:
                    yield ticket
            if plain and self._other_work(use) is OtherWork.AHEAD:
                yield places.enter_context(self._own_thread.place())
            return (yield from self._policy.routine(use))

    def _add_job(self, job: Job) -> None:
        id = job.request.id
        if type(job.request) is Timer:
            clock = self._clocks[id] = Clock(self._world.now)
            job.routine = clock.timing(job.routine)
        elif self._clocks:
            forks = [path + step for path, step in steps_to(id)]
            job.clocks = [self._clocks[fork] for fork in forks if fork in self._clocks]
            for clock in job.clocks:
                clock.count(under_way=1, queued=0)
        self._jobs[id] = job
        self._move(job, None)

    def _remove_job(self, job: Job) -> None:
        for clock in job.clocks:
            clock.count(under_way=-1, queued=0)
        self._clocks.pop(job.request.id, None)
        del self._jobs[job.request.id]

    # From a routine to the world.

    def _move(self, job: Job, result: object) -> None:
        """Give a routine the result of its last effect, and carry out its next ones until one has to wait."""
        routine = job.routine
        job.set_queued(False)
        if isinstance(result, Ticket) and not job.wanted:
            result = Withdrawn(started=False)
        while job.waiting is None:
            job.started = False
            try:
                effect = routine.throw(result) if isinstance(result, BaseException) else routine.send(result)
            except StopIteration as end:
                self._remove_job(job)
                return self._complete(job, end.value)
            except BaseException as problem:
                self._remove_job(job)
                return self._give_up(job, problem)
            result = self._carry_out(job, effect) if job.wanted else Withdrawn(started=False)

    def _carry_out(self, job: Job, effect: Effect) -> object:
        """The effect's result, unless the job is left `waiting` for it."""
        if isinstance(effect, Claim):
            granted = self._policy.ledger.claim(effect)
            if granted is None:
                job.waiting = effect
                job.set_queued(True)
                effect.decided = partial(self._deliver, job)
            return granted
        if isinstance(effect, Ticket):
            job.waiting = effect
            job.set_queued(True)
            effect.on_admit = partial(self._deliver, job, effect)
            return None
        result = effect if isinstance(effect, Await) else self._perform(job, effect)
        if isinstance(result, Await):
            job.waiting, job.effect = result, effect
            job.set_queued(isinstance(effect, Turn | Await))
            self._to_launch.append(job)
            self._own_thread.loop_must_turn()
        return result

    def _perform(self, job: Job, effect: WorldEffect) -> object:
        others = self._other_work(job.request)
        try:
            may_block = others is OtherWork.NONE or (others is OtherWork.AHEAD and job.plain)
            if may_block and not (self._only_looked and others is OtherWork.AHEAD and job.only_looks):
                self._log.flush()
                self._only_looked = True
            return self._world.perform(effect, others)
        except BaseException as problem:  # as for Ctrl-C in a tool; `close` then lets the routine end
            self._inbox.append((job, Withdrawn(started=not isinstance(problem, Unsaved))))
            raise

    def _other_work(self, request: Request) -> OtherWork:
        if self._clocks:
            return OtherWork.TIMERS
        if self._cancelled:
            self._cancelled = [task for task in self._cancelled if not task.done()]
        busy = self._machine.busy
        if not (len(self._jobs) > 1 or self._queued or self._cancelled or busy):
            return OtherWork.NONE
        if not isinstance(request, Use):
            return OtherWork.CALLS
        if not request.branch:
            return OtherWork.AHEAD
        if busy:
            return OtherWork.CALLS
        open_ids = chain(self._jobs, (queued.id for queued in self._queued))
        return OtherWork.AHEAD if all(id.startswith(request.branch) for id in open_ids) else OtherWork.CALLS

    async def _await(self, job: Job, start: Await) -> None:
        job.started = True
        try:
            result = await start()
        except Exception as problem:
            result = problem
        if job.waiting is not None:  # a function may swallow its cancellation
            self._deliver(job, result)

    def _deliver(self, job: Job, result: object) -> None:
        job.waiting = None
        self._inbox.append((job, result))
        if self._waker:
            self._wake()

    def _wake(self) -> None:
        waker, self._waker = self._waker, None
        if waker and not waker.done():
            waker.set_result(None)

    # From a routine that has ended, back to the machine.

    def _complete(self, job: Job, completion: Completion) -> None:
        request, log = job.request, self._log
        self._only_looked &= job.only_looks
        if isinstance(request, Timer):
            if job.wanted and self._blocked:
                self._hold_timeout(request)
            elif job.wanted:
                self._give(request, completion)
            return
        if job.wanted:
            self._give(request, completion)
        elif log.store and is_worth_keeping(completion):
            log.write(Spare(request.id, mark(request), completion))
        if log.on_event:
            log.tell_end(request, completion)
            log.release_guarded()

    def _give(self, request: Request, completion: Completion) -> None:
        machine = self._machine
        if self._log.store:
            self._log.write(Done(request.id, mark(request), completion, machine.steps if machine.busy else None))
        machine.complete(request.id, completion)
        self._advance()

    def _hold_timeout(self, timer: Timer) -> None:
        """A stop must not reach the program as a timeout that it could catch. Its calls are still cut off."""
        self._unstarted.add(timer.id)
        self._held.append(evolve(timer, seconds=0))
        self._withdraw([id for id in self._jobs if id.startswith(f"{timer.id}.")])

    def _give_up(self, job: Job, problem: BaseException) -> None:
        if isinstance(problem, Withdrawn):
            if not isinstance(job.request, Timer):
                self._log.tell("withdrawn", job.request)
        elif not isinstance(problem, LampiError):
            raise problem
        elif job.wanted:
            assert not isinstance(job.request, Timer)
            self._refused[job.request.id] = problem
            job.request.lead.calls.when_over(partial(self._block, job.request))

    def _block(self, request: Ask | Use) -> None:
        if request.id in self._refused and not request.lead.calls.is_undone:
            self._blocked[request.id] = self._refused.pop(request.id)

    # Requests that are no longer wanted.

    def _withdraw(self, ids: list[str], spare: Callable[[Job], bool] = lambda job: False) -> None:
        """The jobs that are to be spared run on. All are marked first, since a claim given up may let the next go."""
        jobs = [self._jobs[id] for id in ids if id in self._jobs]
        for job in jobs:
            job.wanted = False
        self._unstarted.difference_update(ids)
        for id in ids if self._refused else ():
            self._refused.pop(id, None)
        if self._blocked and not self._stopping:
            self._unblock(ids)
        for job in jobs:
            if not spare(job):
                self._cancel(job)

    def _unblock(self, ids: list[str]) -> None:
        """If the program no longer wants any call that the run was to stop for, the run goes on."""
        for id in ids:
            self._blocked.pop(id, None)
        if not self._blocked:
            self._queued += self._held
            self._held.clear()

    def _cancel(self, job: Job) -> None:
        waiting, job.waiting = job.waiting, None
        if waiting is None:
            return
        if isinstance(waiting, Claim):
            self._policy.ledger.abandon(waiting)
        elif isinstance(waiting, Ticket):
            waiting.on_admit = None
        elif not isinstance(waiting, Await):
            waiting.cancel()
            self._own_thread.loop_must_turn()
            self._cancelled.append(waiting)
        self._inbox.append((job, Withdrawn(job.started)))

    def _wind_down(self, outcome: Outcome) -> None:
        """If a call's failure ended a recorded run, the replies on their way get some time to arrive as spares."""
        self._queued.clear()
        jobs = self._jobs.values()
        flying = []
        by_a_call = outcome.request is not None or (outcome.error is not None and outcome.error.kind == "provider")
        if by_a_call and self._log.store is not None:
            flying = [job for job in jobs if job.awaits_a_reply]
        self._withdraw(list(self._jobs), spare=set(flying).__contains__)
        if flying:
            self._add_job(Job(Timer("", "", flying[0].request.span, GRACE), self._grace()))

    def _grace(self) -> Routine:
        yield Sleep(GRACE)
        self._withdraw(list(self._jobs))
        return Answer()


def _is_still_running(job: Job) -> bool:
    """A plain function that was undone cannot be stopped, so it keeps its turn. Only a `timeout` goes on without it."""
    return job.plain and job.in_flight and not job.clocks
