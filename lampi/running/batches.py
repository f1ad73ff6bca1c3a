"""One program over many inputs, with one id and one budget.

A `Batch` is the same whether new or resumed: some lines, each with its input and how far it has come. `each` gives
every line to a function that takes it further, here (`locally`) or on Temporal, and records what comes of it.
"""

import asyncio
import os
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from hashlib import blake2b
from typing import Any, NamedTuple, TypeAlias, cast

from attrs import define, evolve, field

from calculus.attachments import files_in
from calculus.check import admit, takes_input
from calculus.data import Data
from calculus.diagnostics import Diagnostic, LampiError, error
from calculus.program import Program
from cek.values.data import to_json
from lampi.running import runs
from lampi.running.forks import forked
from lampi.running.interrupts import blocking, gently, name_in
from lampi.running.options import (
    ResumeOptions,
    RunOptions,
    as_data,
    chosen_options,
    live_objects,
    recorded_options,
    refuse_async,
    refuse_unknown,
    ruling_of,
    with_input,
)
from lampi.running.recordings import Rebuild, open_recording
from lampi.running.result import Result
from lampi.running.sources import stored_form
from runtime.ending import Ending, Status
from runtime.journal import batches, store
from runtime.journal.batches import BatchJournal, Plan, Standing
from runtime.journal.database import explained
from runtime.journal.families import add_inputs, of_an_input
from runtime.journal.header import Header, Line, StoredProgram
from runtime.options import Options
from runtime.policy.fingerprint import in_one_spelling
from runtime.replay.deciding import Ruling, Waiting, waiting_calls
from runtime.replay.follower import Follower
from runtime.replay.inheriting import claim_for
from runtime.replay.recording import Recording
from runtime.runs import Run
from runtime.tools.mcp.servers import Servers
from runtime.tools.neighbours import Neighbours

Listener: TypeAlias = Callable[[int, Result], object]
"""Told of each input's index and result, as soon as its run ends."""
_MOST_AT_ONCE = 128  # each run may start MCP servers of its own


class Job(NamedTuple):
    """A line that is to be taken further."""

    number: int
    input: Data
    standing: Standing
    """If it has a run, that is to be resumed."""
    ruling: Ruling | None
    """For the calls that its run stopped at."""


class Unreported(LampiError):
    """A run went on elsewhere, and it is not known how far. Its line stays as it is, for a resume to find out."""

    def __init__(self, diagnostic: Diagnostic, standing: Standing) -> None:
        super().__init__(diagnostic)
        self.standing = standing


@define
class Batch:
    program: Program
    options: Options
    """The batch's own: its budget is for all the runs together."""
    inputs: Mapping[int, "Data | Diagnostic"]
    """By the numbers of their lines. A `Diagnostic` stands for one that could not be read."""
    given: RunOptions | ResumeOptions
    standings: Mapping[int, Standing]
    """Of every line, as they were when this process took the batch up."""
    on_result: Listener | None
    plan: Plan | None = None
    """Like the journal, it is None until the batch is recorded."""
    journal: BatchJournal | None = None
    _rulings: Mapping[str, Ruling] = field(factory=dict)

    @staticmethod
    def of(program: Program, inputs: Mapping[int, object], given: RunOptions, on_result: Listener | None) -> "Batch":
        """Raises LampiError for what is wrong whatever the input."""
        refuse_unknown(given, RunOptions)
        refuse_async("on_result", on_result)
        options = chosen_options(program, given)
        if not options.untyped:
            admit(program)
            if not takes_input(program):
                hint = "write `let main input = …`"
                raise error("config", "`main` takes no input, so there is no batch", program.main.pattern.span, hint)
        data = {number: _as_input(input) for number, input in inputs.items()}
        return Batch(program, options, data, given, dict.fromkeys(data, Standing()), on_result)

    @staticmethod
    def reopen(name: str | None, given: ResumeOptions, rebuild: Rebuild, on_result: Listener | None) -> "Batch":
        """Raises LampiError, and changes nothing, if the options or the decision are wrong."""
        ruling, given = ruling_of(given)
        refuse_async("on_result", on_result)
        id = batches.named(name)
        journal = BatchJournal(id)
        with ExitStack() as on_failure:
            on_failure.callback(journal.close)
            plan, changes = batches.plan_of(id, to_go_on=True), recorded_options(given)
            if given.get("model"):
                changes["own_model"] = True
            options = plan.header.options({**plan.changes, **changes})
            program, standings = rebuild(plan.header.program), batches.standings(id)
            rulings = _shared_out(ruling, program, standings) if ruling else {}
            recorded = options.to_data()
            plan = plan._replace(changes={name: recorded[name] for name in {*plan.changes, *changes}})
            journal.change(plan)
            inputs = batches.inputs_of(id)
            on_failure.pop_all()
        return Batch(program, options, inputs, given, standings, on_result, plan, journal, rulings)

    @property
    def id(self) -> str | None:
        return self.journal.id if self.journal else None

    @property
    def width(self) -> int:
        return min(self.options.max_in_flight, _MOST_AT_ONCE, len(self.standings))

    @cached_property
    def fork(self) -> str | None:
        """The id of the batch or the run whose answers it reuses."""
        if self.plan:
            return self.plan.header.fork
        fork = self.given.get("fork")
        return forked(cast("str | Recording", fork), self.options.simulate) if fork else None

    def earlier_batches(self) -> Sequence[str]:
        """Those in its line of forks, oldest first. Some may have been deleted."""
        if self.plan:
            return self.plan.lineage[:-1]
        fork = self.fork
        return batches.plan_of(fork).lineage if fork and batches.exists(fork) else ()

    def record(self, stored: StoredProgram, place: Callable[[Header], Header] = lambda header: header) -> None:
        """Give a new batch its id, and save all its inputs. `place` says where it lives. `each` closes the journal."""
        id, fork = store.new_id(), self.fork
        header = place(Header(stored, self.options, os.getcwd(), fork))
        self.plan = Plan(header, {}, [*self.earlier_batches(), id])
        self.journal = BatchJournal.create(id, self.plan, self.inputs)

    def named_in(self, stop: BaseException, owner: str = "lampi") -> BaseException:
        return name_in(stop, "batch", self.id, f"{owner}.resume_batch")

    def options_for(self, input: Data) -> Options:
        """Raises LampiError if the program cannot run on this input."""
        return with_input(self.program, self.options, input)

    async def each(self, one: Callable[[Job], Awaitable[Result]], stop: asyncio.Event) -> list[Result]:
        """A result for every line, come what may to its run."""
        results: dict[int, Result] = {}
        waiting = enumerate(self.standings)

        async def work() -> None:
            for index, number in waiting:
                await asyncio.sleep(0)  # a simulated run never waits, and Ctrl-C needs its turn
                results[index] = self._in_this_batch(await self._take_further(number, one, stop))
                if self.on_result:
                    self.on_result(index, results[index])

        workers = [asyncio.create_task(work()) for _ in range(self.width)]
        try:
            await asyncio.gather(*workers)
        except Exception:
            stop.set()
            await asyncio.gather(*workers, return_exceptions=True)
            raise
        finally:
            self.close()
        return [results[index] for index in range(len(results))]

    def close(self) -> None:
        if self.journal:
            self.journal.close()

    def refused(self, problem: Diagnostic, standing: Standing) -> Result:
        status: Status = "stopped" if problem.kind in ("interrupted", "disk") else "rejected"
        return Result.of(Ending(status, error=problem), {}, standing.cost, standing.run, self.program, self.options)

    async def _take_further(self, number: int, one: Callable[[Job], Awaitable[Result]], stop: asyncio.Event) -> Result:
        standing = self.standings[number]
        try:
            if standing.status == "deleted":
                raise error("config", f"the run {standing.run} was deleted, so its input is not run again")
            if standing.run and (standing.status == "ok" or stop.is_set()) and store.exists(standing.run):
                recorded = self._recording(standing.run)
                functions = Neighbours(self.program, live_objects(self.given).tools, recorded.folder)
                return runs.replayed(recorded, recorded.history.cost, functions)
            input = self.inputs[number]
            if isinstance(input, Diagnostic):
                raise LampiError(input)
            if stop.is_set():
                raise error("interrupted", "the batch was interrupted before this input")
            result = await one(Job(number, input, standing, self._rulings.get(standing.run or "")))
        except Unreported as problem:
            return self.refused(problem.diagnostic, problem.standing)
        except LampiError as problem:
            result = self.refused(problem.diagnostic, standing)
            if standing.run:  # the run has not moved
                return result
        if self.journal:
            self.journal.ended(number, Standing(result.run, result.status, result.cost))
        return result

    def _in_this_batch(self, result: Result) -> Result:
        """Calls at the same place in different runs have the same id, so here each also has that of its run."""
        if self.id is None:
            return result
        pending = [call._replace(id=f"{result.run}:{call.id}") for call in result.pending]
        return evolve(result, batch=self.id, pending=pending)

    def _recording(self, run: str) -> Recording:
        return open_recording(run, lambda stored: self.program, with_keys=True)

    def finish(self, rebuild: Rebuild, owner: str = "lampi") -> list[Result]:
        """`locally`, for a caller in Python. `owner` is whose `resume_batch` goes on after an interrupt."""
        work = partial(self.locally, rebuild)
        return blocking(work, lambda stop, _: self.named_in(stop, owner), until_terminated=True)

    async def afinish(self, rebuild: Rebuild, owner: str = "lampi") -> list[Result]:
        return await gently(partial(self.locally, rebuild), lambda stop, _: self.named_in(stop, owner))

    async def locally(self, rebuild: Rebuild, stop: asyncio.Event) -> list[Result]:
        """`rebuild` is for the programs of the runs that it forks."""
        if self.plan and (address := self.plan.header.temporal):
            self.close()
            hint = f'use `lampi.Temporal("{address}").resume_batch(…)`'
            raise error("config", f"the batch {self.id} lives on Temporal", hint=hint)
        if self.plan is None and runs.is_journalled(self.options, self.given):
            self.record(stored_form(self.program))
        return await _Local(self, rebuild).finish(stop)


class _Local:
    """The runs of a batch in this process. They share its ledger, and have no budget of their own."""

    def __init__(self, batch: Batch, rebuild: Rebuild) -> None:
        self._batch, self._rebuild = batch, rebuild
        self._ledger = batch.given.get("ledger") or batch.options.ledger()
        self._ledger.spent += batches.spent(batch.standings.values())
        self._fork, self._earlier = batch.fork, batch.earlier_batches()
        self._running: set[Run] = set()
        self._idle: list[Servers] = []

    async def finish(self, stop: asyncio.Event) -> list[Result]:
        async def interrupt() -> None:
            await stop.wait()
            for run in self._running:
                run.interrupt()

        watching = asyncio.create_task(interrupt())
        try:
            self._compare_inputs()
            return await self._batch.each(self._one, stop)
        finally:
            watching.cancel()
            self._batch.close()
            await asyncio.gather(*[servers.close() for servers in self._idle])

    async def _one(self, job: Job) -> Result:
        run = self._reopen(job.standing.run, job.ruling) if job.standing.run else self._start(job)
        servers = run.world.tools.servers = self._idle.pop() if self._idle else Servers(hands_on=True)
        self._running.add(run)
        try:
            return await runs.afinish(run)
        finally:
            self._running.remove(run)
            self._idle.append(servers)

    def _start(self, job: Job) -> Run:
        batch = self._batch
        options = evolve(batch.options_for(job.input), budget=0)
        live = live_objects({**batch.given, "ledger": self._ledger})
        fork = self._fork_for(job)
        if batch.plan is None or batch.id is None:
            family = of_an_input(self._earlier[0], self._kin[job.number]) if self._earlier else None
            return Run.start(batch.program, options, live, None, fork, family=family)
        header, family = batch.plan.header, of_an_input(batch.plan.lineage[0], self._kin[job.number])
        line = Line(batch.id, job.number)
        return Run.start(batch.program, options, live, header.program, fork, line, header.folder, family)

    def _reopen(self, run: str, ruling: Ruling | None) -> Run:
        batch = self._batch
        changes = batch.plan.changes if batch.plan else {}
        given: dict[str, Any] = {**changes, **batch.given, "budget": None, "ledger": self._ledger}
        spent = self._ledger.spent
        try:
            return runs.go_on(run, ruling, given, lambda stored: batch.program)
        finally:
            self._ledger.spent = spent  # a run adds what it has spent, and this has been counted

    def _compare_inputs(self) -> None:
        """For a fork of a batch: let the journal know which inputs are new and which are gone, as after an edit."""
        if not self._earlier:
            return
        first, options, own = self._earlier[0], self._batch.options, set(self._kin.values())
        if options.simulate and not (options.real_tools or options.own_tools):
            return
        for name, run in self._earlier_runs():
            if name not in own:
                self._claim_as(of_an_input(first, name), run)
        earlier = {batch: names.values() for batch, names in self._earlier_inputs.items()}
        add_inputs(first, {**earlier, self._batch.id or store.new_id(): own})

    def _claim_as(self, family: str, run: str) -> None:
        """A run is of another family than its input's if it ran on Temporal, or its batch forked a single run."""
        with explained(f"run {run}"):
            is_of_another = store.rows_of(run).family() != family
        if is_of_another:
            claim_for(family, open_recording(run, self._rebuild, with_keys=True))

    def _fork_for(self, job: Job) -> Recording | None:
        """The run that had the same input, if a batch is forked. Raises LampiError if a single run was, and is gone."""
        run = self._forked_runs.get(self._kin.get(job.number, "")) if self._forked_runs is not None else self._fork
        return open_recording(run, self._rebuild, with_keys=True) if run else None

    @cached_property
    def _kin(self) -> dict[int, str]:
        return dict(_named_by_input(self._batch.inputs))

    @cached_property
    def _forked_runs(self) -> dict[str, str] | None:
        """For each input, its run in the latest of the earlier batches that has one."""
        return dict(self._earlier_runs()) if self._earlier else None

    def _earlier_runs(self) -> Iterator[tuple[str, str]]:
        """Each run of the earlier batches, after the name of its input. The oldest batch comes first."""
        for batch, names in self._earlier_inputs.items():
            yield from ((names[number], run) for number, run in store.runs_of(batch).items() if number in names)

    @cached_property
    def _earlier_inputs(self) -> dict[str, dict[int, str]]:
        """For each of the earlier batches that is left, the names of its inputs by line."""
        left = filter(batches.exists, self._earlier)
        return {batch: dict(_named_by_input(batches.inputs_of(batch))) for batch in left}


def _named_by_input(inputs: Mapping[int, "Data | Diagnostic"]) -> Iterator[tuple[int, str]]:
    """For each line, a name that it keeps in a fork, wherever it then stands. Equal inputs are counted."""
    seen = Counter[str]()
    for number, input in inputs.items():
        if not isinstance(input, Diagnostic):
            text = to_json([in_one_spelling(input), [file.digest for file in files_in(input)]], ascii=True, sort=True)
            digest = blake2b(text.encode(), digest_size=16).hexdigest()
            seen[digest] += 1
            yield number, f"{digest} {seen[digest]}"


def numbered(inputs: Iterable[object]) -> dict[int, object]:
    if isinstance(inputs, str | Mapping):
        raise TypeError("the inputs of a batch are a list, with one item for each run")
    return dict(enumerate(inputs, start=1))


def _as_input(input: object) -> "Data | Diagnostic":
    try:
        return input if isinstance(input, Diagnostic) else as_data(input, "the input")
    except LampiError as problem:
        return problem.diagnostic


def _shared_out(ruling: Ruling, program: Program, standings: Mapping[int, Standing]) -> dict[str, Ruling]:
    """What a decision on a whole batch comes to for each of its runs."""
    named = {id.partition(":")[0] for id in ruling.only}
    waiting: list[Waiting] = []
    for run, status, _ in standings.values():
        if run and status in ("stopped", "crashed") and (run in named or not named) and store.exists(run):
            recorded = open_recording(run, lambda stored: program, with_keys=True)
            follower = Follower(recorded.machine(), recorded.history)
            follower.to_the_end()
            for use, reason in waiting_calls(follower, recorded.history):
                waiting.append(Waiting(evolve(use, id=f"{run}:{use.id}"), reason))
    calls: dict[str, list[str]] = {}
    for decided in ruling.on(waiting):
        run, _, id = decided.id.partition(":")
        calls.setdefault(run, []).append(id)
    return {run: ruling._replace(only=ids) for run, ids in calls.items()}
