"""Running routines: each effect goes to the ledger, a queue or the world, until the routine has to wait or ends.

What always holds:

- The log is flushed before any effect that blocks. (Quick lookups, one after another, share a flush.)
- Every routine runs to its end. One that is no longer wanted has `Withdrawn` thrown into it, so it settles its claim.
- A plain function blocks this thread only when the calls that overlap has put beside it have been launched.
"""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain

from cek.requests import Completion, Request, Timer, Use
from cek.values.kinds import Tool
from runtime.backlog import Backlog
from runtime.clocks import Clock, off_the_clocks
from runtime.effects import (
    IN_SEQUENCE,
    Await,
    CallModel,
    CallTool,
    Effect,
    Follow,
    OtherWork,
    Routine,
    Turn,
    Withdrawn,
    WorldEffect,
)
from runtime.jobs import Job
from runtime.journal.log import Unsaved
from runtime.ledger import Claim
from runtime.questions import Question
from runtime.queues import OwnThread, Succession, Ticket, are_side_by_side, steps_to
from runtime.roles import Drivable, Policy, World
from runtime.tasks import Tasks

_CALLS = CallTool, CallModel
_RUN_FUNCTIONS = *_CALLS, Question  # any other effect is at most awaited
_QUEUES = Claim, Ticket, Await


class Runner:
    def __init__(
        self,
        machine: Drivable,
        policy: Policy,
        world: World,
        backlog: Backlog,
        on_return: Callable[[Job, Completion], None],
        on_raise: Callable[[Job, BaseException], None],
    ) -> None:
        """The machine and the backlog are only looked at, to tell what a blocking function would hold up."""
        self._machine, self._policy, self._world, self._backlog = machine, policy, world, backlog
        self._on_return, self._on_raise = on_return, on_raise
        self.jobs: dict[str, Job] = {}
        """Each is `waiting` for one thing, or else its result is in the inbox."""
        self.clocks: dict[str, Clock] = {}
        """Of the timers among the jobs, which alone do not keep a run going."""
        self.tasks = Tasks()
        self.own_thread = OwnThread(world.now)
        self._succession = Succession()
        self._overlapping: Tool | None = None  # the latest that `_may_overlap`
        self._only_looked = False  # whether only `readonly` tools have ended since a function last blocked

    def start(self, request: Request) -> None:
        if not (isinstance(request, Use) and (self.jobs or self._has_work_to_come)):
            self.add(Job(request, self._policy.routine(request), []))
        elif request.tool is self._overlapping or self._may_overlap(request.tool):
            slot = self._policy.ledger.tool_slots.enter(request.lead.calls)
            routine = self._policy.routine(request) if slot.admitted else self._once_admitted(slot, request)
            self.add(Job(request, routine, [slot]))
        else:
            places: list[Ticket] = []
            self.add(Job(request, self._in_turn(request, places), places, plain=True))

    def add(self, job: Job) -> None:
        id = job.request.id
        if type(job.request) is Timer:
            clock = self.clocks[id] = Clock(self._world.now, job.request.seconds)
            job.routine = clock.timing(job.routine)
            # A plain function that ran ahead of a `timeout` waits for its end, since it would hold up the clock.
            job.places = [self._succession.enter(path, step) for path, step in steps_to(id)]
        elif self.clocks:
            forks = [path + step for path, step in steps_to(id)]
            job.clocks = [self.clocks[fork] for fork in forks if fork in self.clocks]
            for clock in job.clocks:
                clock.count(under_way=1, queued=0)
        self.jobs[id] = job
        self.move(job, None)

    def move(self, job: Job, result: object) -> None:
        """Give a routine the result of its last effect, and carry out its next ones until one has to wait."""
        routine = job.routine
        if job.queued:
            job.set_queued(False)
            if isinstance(result, Ticket) and not job.wanted:
                result = Withdrawn(started=False)
        while job.waiting is None:
            job.started = False
            try:
                effect = routine.throw(result) if isinstance(result, BaseException) else routine.send(result)
            except StopIteration as end:
                self._remove(job)
                self._only_looked = self._only_looked and job.only_looks
                if job.began is None:
                    return self._on_return(job, end.value)
                ended = self._world.now()  # before the machine computes on from the result
                self._on_return(job, end.value)
                return self._record_time(job, ended)
            except BaseException as problem:
                self._remove(job)
                self._on_raise(job, problem)
                return self._record_time(job, self._world.now())
            if not job.wanted:
                result = Withdrawn(started=False)
            elif isinstance(effect, _QUEUES):
                result = self._queue(job, effect)
            else:
                result = self._perform(job, effect)

    def cancel(self, job: Job) -> None:
        waiting, job.waiting = job.waiting, None
        if waiting is None:
            return
        if isinstance(waiting, Claim):
            self._policy.ledger.abandon(waiting)
        elif isinstance(waiting, Ticket):
            waiting.on_admit = None
        elif not isinstance(waiting, Await):
            self.tasks.cancel(job, waiting)
            self.own_thread.loop_must_turn()
        self.tasks.inbox.append((job, Withdrawn(job.started)))

    def _remove(self, job: Job) -> None:
        while job.places:
            job.places.pop().leave()
        for clock in job.clocks:
            clock.count(under_way=-1, queued=0)
        if type(job.request) is Timer:
            del self.clocks[job.request.id]
        del self.jobs[job.request.id]

    def _record_time(self, job: Job, ended: float) -> None:
        if job.began is not None:
            self._policy.log.timed(job.request.id, job.began, ended)

    def _may_overlap(self, tool: Tool) -> bool:
        if not tool.readonly or self._world.is_plain(tool):
            return False
        self._overlapping = tool
        return True

    def _in_turn(self, use: Use, places: list[Ticket]) -> Routine:
        """The routine of a plain function that has other work beside it, or of a tool that changes the world."""
        for path, step in steps_to(use.id):
            places.append(ticket := self._succession.enter(path, step))
            if not ticket.admitted:
                yield ticket
        if self._other_work(use, plain=True) is OtherWork.AHEAD:
            places.append(ticket := self.own_thread.enter())
            yield ticket
        return (yield from self._policy.routine(use))

    def _once_admitted(self, slot: Ticket, use: Use) -> Routine:
        yield slot
        return (yield from self._policy.routine(use))

    def _queue(self, job: Job, effect: Claim | Ticket | Await) -> object:
        """For an effect that is not the world's. Its result, unless the job is left `waiting` for it."""
        if isinstance(effect, Claim):
            if (granted := self._policy.ledger.claim(effect)) is not None:
                return granted
            job.waiting, effect.decided = effect, partial(self.tasks.deliver, job)
        elif isinstance(effect, Ticket):
            job.waiting, effect.on_admit = effect, partial(self.tasks.deliver, job, effect)
        else:
            is_followed = job.clocks and isinstance(effect, Follow)
            self._await(job, effect, Await(off_the_clocks, effect, job.clocks) if is_followed else effect)
        job.set_queued(True)
        return None

    def _perform(self, job: Job, effect: WorldEffect) -> object:
        """Likewise, for the world's effects."""
        request = effect.use if isinstance(effect, CallTool) else job.request
        plain = job.plain or request is not job.request  # the call of a validator
        others = self._other_work(request, plain)
        try:
            may_block = others in IN_SEQUENCE and isinstance(effect, _RUN_FUNCTIONS)
            if may_block and not (self._only_looked and others is OtherWork.AHEAD and job.only_looks):
                self._policy.log.flush()
                self._only_looked = True
            if self._policy.log.began is not None and job.began is None and isinstance(effect, _CALLS):
                job.began = self._world.now()
            result = self._world.perform(effect, others)
        except BaseException as problem:  # as for Ctrl-C in a tool; closing the driver then lets the routine end
            self.tasks.inbox.append((job, Withdrawn(started=not isinstance(problem, Unsaved))))
            raise
        if isinstance(result, Await):
            self._await(job, effect, result)
            if type(effect) is Turn:
                job.set_queued(True)
        return result

    def _await(self, job: Job, effect: Effect, start: Await) -> None:
        job.waiting, job.effect = start, effect
        self.tasks.add(job)
        self.own_thread.loop_must_turn()

    @property
    def _has_work_to_come(self) -> bool:
        return bool(self._backlog.queued or self.tasks.cancelled or self._machine.busy)

    def _other_work(self, request: Request, plain: bool) -> OtherWork:
        """Only for a plain function is it worth finding out that all the other work is in sequence with it."""
        if self.clocks and not (isinstance(request, Use) and _in_sequence(request, self.clocks)):
            return OtherWork.TIMERS
        if self.tasks.cancelled:
            self.tasks.forget_cleaned_up()
        if not (len(self.jobs) > 1 or self._has_work_to_come):
            return OtherWork.NONE
        if not plain:
            return OtherWork.CALLS
        assert isinstance(request, Use)
        if not request.branch:
            return OtherWork.AHEAD
        if self._machine.busy:
            return OtherWork.CALLS
        open_ids = chain(self.jobs, self._backlog.queued)
        return OtherWork.AHEAD if _in_sequence(request, open_ids) else OtherWork.CALLS


def _in_sequence(use: Use, ids: Iterable[str]) -> bool:
    return not any(are_side_by_side(use.id, id) for id in ids)
