"""The driver: it takes requests from a machine, runs the policy's routine for each, and gives back the completions.

`pump` does all the work that needs no waiting, and `wait` starts what must be awaited and sleeps until there is more to
pump. So a run that never waits never imports asyncio, and nothing here has a clock or a thread of its own.

A request that is still wanted is in the `Backlog`, or else it is a job of the `Runner`. What always holds:

- Routines and the machine move only in `pump` and `close`. A task that ends, or a claim that is granted, only adds to
  the inbox. So the order of completions is the order of the records, and a replay can repeat it.
- The log is flushed before any effect is awaited, and before a long computation. So an answer is saved before the next
  call starts.
- While anything is blocked, nothing new starts except questions to a person, and the machine computes no further than a
  completion takes it. The run stops once the calls in flight have ended, so their answers are kept.
"""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import TypeAlias

from attrs import evolve

from calculus.diagnostics import LampiError
from cek.lead import Doubt
from cek.requests import Answer, Ask, Completion, Fault, Request, Timer
from cek.scheduler.state import Outcome
from runtime.backlog import Backlog
from runtime.effects import Routine, Sleep, Withdrawn
from runtime.ending import Ending
from runtime.jobs import Job
from runtime.journal.records import Done, End, Spare, is_worth_keeping, mark
from runtime.loop import PrivateLoop
from runtime.roles import Drivable, Policy, World
from runtime.runner import Runner

Pace: TypeAlias = Callable[[], Awaitable[object]]
"""It is awaited before anything more is started."""
GRACE = 10.0
"""Seconds that a run waits for what a resume would need: replies after a call's failure, tools after a cancellation."""
_MOMENT = 0.02  # seconds for the loop to hand over the replies that arrived while a function blocked it
_BURST = 500  # routines moved by one `pump`, before others on the event loop get a turn
_LAST_BURST = 4000  # and by the one that starts the last calls of a fan-out, on a loop that has no others


class Driver:
    """Call `drive` or `drive_blocking`, or loop over `turns`. Then `close`, come what may."""

    def __init__(self, machine: Drivable, policy: Policy, world: World, out: Iterable[Request] | None = None) -> None:
        """`out` holds the open requests of a machine that has already run."""
        self._machine, self._policy, self._log = machine, policy, policy.log
        self._backlog = Backlog()
        self._runner = Runner(machine, policy, world, self._backlog, self._complete, self._give_up)
        self._jobs, self._tasks = self._runner.jobs, self._runner.tasks
        self._stakes: set[Doubt] = set()  # the open ones on which this run may have staked money
        self._before_first_step = out is None
        self._stopping = False
        self._lets_tools_finish = False
        self._may_collect = False
        self._ending: Ending | None = None
        self._latest: Completion | None = None  # that the machine was given
        self._backlog.add(out or ())

    @property
    def stopping(self) -> bool:
        return self._stopping

    @property
    def has_replies_to_collect(self) -> bool:
        """After an interrupt. Some may have arrived unseen, and one more `wait` gets them."""
        return self._may_collect and any(job.awaits_a_reply for job in self._jobs.values())

    @property
    def finished(self) -> bool:
        jobs = self._jobs.values()
        if self._stopping:
            lets_one_finish = self._lets_tools_finish and any(job.is_changing_the_world for job in jobs)
            return not (lets_one_finish or self.has_replies_to_collect)
        if self._before_first_step or self._tasks.inbox or self._runner.own_thread.waiting:
            return False
        if self._machine.outcome is not None:
            return len(jobs) == len(self._runner.clocks)
        if not self._backlog.blocked or self._backlog.queued:
            return False
        return all(type(job.request) is Timer or job.waits_for_earlier_calls for job in jobs)

    def turns(self, last_burst: int = _BURST) -> Iterator[None]:
        """Pump until the run is finished. Between two pumps it yields, for the caller to `wait`."""
        self._pump(last_burst)
        while not self.finished:
            yield
            self._pump(last_burst)

    async def drive(self, pace: Pace | None = None) -> None:
        for _ in self.turns():
            if pace and not self._stopping:
                await pace()
            await self.wait()

    def drive_blocking(self, loop: PrivateLoop, until: Callable[[], bool] = lambda: False) -> None:
        """Pump in this thread, and use the loop only to wait."""
        for _ in self.turns(_LAST_BURST):
            if until():
                return
            if self._jobs:
                loop.run(self.wait())

    async def wait(self) -> None:
        """Start what the last pump asked for, and wait until there is more to pump."""
        import asyncio

        loop, tasks, own_thread = asyncio.get_running_loop(), self._tasks, self._runner.own_thread
        if self.has_replies_to_collect:
            self._may_collect = False
            return await asyncio.sleep(_MOMENT)
        if self._stopping:
            waker = tasks.waker(loop)
            if not self.finished and not any(job.wanted for job in self._jobs.values()):
                await waker
            return
        tasks.launch(loop)
        if tasks.inbox or self._backlog.queued or own_thread.waiting or self._may_compute or not self._jobs:
            await asyncio.sleep(0)
        else:
            waker = tasks.waker(loop)
            if not self._stopping:  # a signal may have come just now
                await waker
        own_thread.loop_has_turned()

    async def until_stopped(self) -> None:
        """For one who waits for something else before the first step."""
        import asyncio

        while not self._stopping:
            waker = self._tasks.waker(asyncio.get_running_loop())
            if not self._stopping:  # a signal may have come just now
                await waker

    def standstill(self, timer: str) -> float:
        """For how long, in all, the clock of an open `timeout` has stood still."""
        clock = self._runner.clocks.get(timer)
        return clock.standstill if clock else 0.0

    def stop(self, lets_tools_finish: bool = False) -> None:
        """Start nothing more. For callers on the driver's own event loop."""
        self._stopping, self._lets_tools_finish = True, lets_tools_finish
        self._tasks.wake()

    def refuse(self, problem: LampiError) -> None:
        """End the run before its first step, for a fault that only waiting could show."""
        self._backlog.blocked[""] = problem
        self.stop()

    def interrupt(self) -> None:
        """`stop`, for a signal handler or another thread. The first lets tools that are changing the world finish."""
        self._lets_tools_finish = self._may_collect = not self._stopping
        self._stopping = True
        self._tasks.wake_from_anywhere()

    async def let_tools_finish(self) -> None:
        """After the task that drives has been cancelled. A further cancellation is ignored, since anyio repeats it."""
        import asyncio

        self.stop(lets_tools_finish=True)
        self._let_go()
        self._log.flush()
        tools = {job.waiting for job in self._jobs.values() if isinstance(job.waiting, asyncio.Task)}
        now = asyncio.get_running_loop().time
        deadline = now() + GRACE
        while now() < deadline and not all(tool.done() for tool in tools):
            with suppress(asyncio.CancelledError):
                await asyncio.wait(tools, timeout=deadline - now())

    def close(self) -> Ending:
        """End the run wherever it stands, keeping every answer that has arrived. A second call does nothing."""
        if self._ending:
            return self._ending
        self._stopping, self._lets_tools_finish = True, False
        self._let_go()
        for doubt in self._stakes:
            self._policy.ledger.write_off(doubt)
        for note in self._machine.take_notes():  # a resumed machine may have ended with no step of this driver's
            self._log.note(note)
        outcome = self._machine.outcome
        ending = Ending.of(outcome) if outcome else self._backlog.ending()
        error = ending.error.to_json() if ending.error else None
        self._log.write(End(ending.status, error, self._log.cost, self._machine.steps))
        self._log.flush()
        self._ending = ending
        return ending

    async def wait_for_cancelled(self) -> None:
        """After `close`, so that no task outlives the run."""
        import asyncio

        await asyncio.gather(*self._tasks.cancelled, return_exceptions=True)

    def _let_go(self) -> None:
        """The run is stopping. A result that has arrived, or that is waited for, is recorded as a spare."""
        self._withdraw(list(self._jobs), spare=lambda job: self._lets_tools_finish and job.is_changing_the_world)
        while self._tasks.inbox:
            job, result = self._tasks.inbox.popleft()
            failed = isinstance(result, BaseException) and not isinstance(result, Withdrawn)
            self._runner.move(job, Withdrawn(started=True) if failed else result)

    # From the machine to the routines.

    @property
    def _may_compute(self) -> bool:
        return self._machine.busy and not self._backlog.blocked

    def _pump(self, last_burst: int) -> None:
        runner, inbox, queued = self._runner, self._tasks.inbox, self._backlog.queued
        if self._before_first_step:
            self._before_first_step = False
            self._advance()
        # Results go first, so without this the last few calls would start late, with nothing to do while they last.
        # But a long burst keeps the loop from the calls under way, and a `timeout` would count that against them.
        is_last = inbox and 0 < len(queued) <= last_burst // 2 and not runner.clocks
        for _ in range(last_burst if is_last else _BURST):
            if self._stopping:
                break
            if inbox:
                job, result = inbox.popleft()
                runner.move(job, result)
            elif queued:
                self._start_next()
            elif not (runner.own_thread.waiting and runner.own_thread.admit_one()):
                if self._may_compute:
                    self._log.flush()
                    self._advance()
                break
        if self._lets_tools_finish and not self.has_replies_to_collect:
            self._let_go()
        self._log.release_guarded()
        if not self.finished:  # or else `close` comes next, and the last records share a write with the end
            self._log.flush()

    def _advance(self) -> None:
        machine = self._machine
        if requests := machine.advance():
            self._backlog.add(requests)
        for note in machine.take_notes():
            self._log.note(note)
        if machine.outcome is not None:
            self._wind_down(machine.outcome)
        elif withdrawn := machine.take_withdrawn():
            self._withdraw(withdrawn, spare=_is_still_running)

    def _start_next(self) -> None:
        _, request = self._backlog.queued.popitem(False)
        if self._backlog.blocked and not self._policy.asks_a_person(request):
            return self._backlog.hold(request)
        if type(request) is Ask and (doubt := request.lead.tried) and doubt not in self._stakes:
            self._stakes.add(doubt)
            doubt.when_over(partial(self._write_off, doubt))
        self._runner.start(request)

    def _write_off(self, doubt: Doubt) -> None:
        self._stakes.remove(doubt)
        self._policy.ledger.write_off(doubt)

    # From a routine that has ended, back to the machine.

    def _complete(self, job: Job, completion: Completion) -> None:
        request, log, machine = job.request, self._log, self._machine
        if not job.wanted:
            if log.store and not isinstance(request, Timer) and is_worth_keeping(completion):
                log.write(Spare(request.id, mark(request), completion))
        elif self._backlog.blocked and isinstance(request, Timer):
            self._hold_timeout(request)
        else:
            if log.store:
                log.write(Done(request.id, mark(request), completion, machine.steps if machine.busy else None))
            self._latest = completion
            machine.complete(request.id, completion)
            self._advance()
        if log.on_event and not isinstance(request, Timer):
            log.tell_end(request, completion)
            log.release_guarded()

    def _hold_timeout(self, timer: Timer) -> None:
        """A stop must not reach the program as a timeout that it could catch. Its calls are still cut off."""
        self._backlog.hold(evolve(timer, seconds=0))
        self._withdraw([id for id in self._jobs if id.startswith(f"{timer.id}.")])

    def _give_up(self, job: Job, problem: BaseException) -> None:
        if isinstance(problem, Withdrawn):
            if not isinstance(job.request, Timer):
                self._log.tell("withdrawn", job.request)
        elif not isinstance(problem, LampiError):
            raise problem
        elif job.wanted:
            assert not isinstance(job.request, Timer)
            self._backlog.refuse(job.request, problem)

    # Requests that are no longer wanted.

    def _withdraw(self, ids: list[str], spare: Callable[[Job], bool] = lambda job: False) -> None:
        """The jobs that are to be spared run on. All are marked first, since a claim given up may let the next go."""
        jobs = [self._jobs[id] for id in ids if id in self._jobs]
        for job in jobs:
            job.wanted = False
        self._backlog.withdraw(ids)
        if self._backlog.blocked and not self._stopping:
            self._backlog.unblock(ids)
        for job in jobs:
            if not spare(job):
                self._runner.cancel(job)

    def _wind_down(self, outcome: Outcome) -> None:
        """If a call's failure ended a recorded run, the replies on their way get some time to arrive as spares."""
        self._backlog.queued.clear()
        jobs = self._jobs.values()
        flying = []
        error = outcome.error
        after_a_fault = isinstance(self._latest, Fault)
        by_a_call = error is not None and (outcome.request or after_a_fault or error.kind == "provider")
        if by_a_call and self._log.store is not None:
            flying = [job for job in jobs if job.awaits_a_reply]
        self._withdraw(list(self._jobs), spare=set(flying).__contains__)
        if flying:
            self._runner.add(Job(Timer("", "", flying[0].request.span, GRACE), self._grace(), []))

    def _grace(self) -> Routine:
        yield Sleep(GRACE)
        self._withdraw(list(self._jobs))
        return Answer()


def _is_still_running(job: Job) -> bool:
    """A plain function that was undone cannot be stopped, so it keeps its turn. Only a `timeout` goes on without it."""
    return job.plain and job.in_flight and not job.clocks
