"""A run in this process, from its start or from its journal to its end.

A `Run` puts a machine, a policy and a world together under one driver. It owns the journal and whatever the world
opens, and closes them however the run ends.
"""

import os
import signal
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

from calculus.diagnostics import LampiError
from calculus.limits import fewer_collections
from calculus.program import Program
from cek.machine import Machine
from cek.requests import Cost
from cek.values.kinds import Agent, Tool
from runtime import preflight
from runtime.driver import GRACE, Driver, Pace
from runtime.ending import Ending
from runtime.journal.header import Header, Line, StoredProgram
from runtime.journal.history import History
from runtime.journal.log import Log, Unsaved
from runtime.loop import PrivateLoop
from runtime.options import Options
from runtime.policy.routes import endpoint_of, tariff_of
from runtime.policy.standard import StandardPolicy
from runtime.replay import paused
from runtime.replay.deciding import Ruling
from runtime.replay.follower import Follower
from runtime.replay.recording import Recording
from runtime.replay.resuming import OldFailures, records_to_take_up, take_up, take_up_paused
from runtime.tools.neighbours import Neighbours
from runtime.world import LiveObjects, LocalWorld

if TYPE_CHECKING:
    from runtime.journal.writing import Journal


class Run:
    """Make one with `start` or `resume`; then call `finish` or await `afinish`, once."""

    machine: Machine
    driver: Driver

    def __init__(
        self,
        id: str | None,
        program: Program,
        options: Options,
        live: LiveObjects,
        folder: str,
        history: History,
        family: str | None,
    ) -> None:
        """`family` is the id of the first run in its line of forks. One that is no fork and has no id has none."""
        self.id = id
        """In the journal, if it is recorded."""
        self.program, self.options, self.folder = program, options, folder
        self.log = Log(on_event=live.on_event, cost=history.cost, notes=list(history.notes), run=id)
        self.world = LocalWorld(live, self.log, folder, options.trusted, id or os.urandom(8).hex())
        self.world.tools.neighbours = Neighbours(program, live.tools, folder)
        self._family, self._ledger = family, live.ledger or options.ledger()
        self._ledger.spent += self.log.cost.usd
        self.policy = self._policy_after(history)
        self.held = ExitStack()
        """What is let go of when the run ends."""
        self._journal: Journal | None = None
        self._unchecked: list[Agent | Tool] = []  # those whose MCP servers are to be started before the first step
        self._old_failures: OldFailures | None = None
        self._closed_drivers: list[Driver] = []
        self._interrupted = False

    @staticmethod
    def start(
        program: Program,
        options: Options,
        live: LiveObjects,
        stored: StoredProgram | None,
        fork: Recording | None,
        line: Line | None = None,
        folder: str | None = None,
        family: str | None = None,
    ) -> "Run":
        """With the program's `stored` form, the run is journalled. A batch gives the rest."""
        history, folder, family = History(), folder or os.getcwd(), fork.family if fork else family
        if fork:
            from runtime.replay.inheriting import inherit

            history.inherited = inherit(fork)
        if stored is None:
            run = Run(None, program, options, live, folder, history, family)
            run._begin(is_a_fork=fork is not None)
            return run
        from runtime.journal.store import new_id
        from runtime.journal.writing import Journal

        id = new_id()
        run = Run(id, program, options, live, folder, history, family or id)
        run._begin(is_a_fork=fork is not None)
        header = Header(stored, options, run.folder, fork.id if fork else None, line=line)
        run._record_in(Journal.create(id, header, family, history.inherited))
        return run

    @staticmethod
    def resume(
        earlier: Recording,
        journal: "Journal",
        live: LiveObjects,
        changes: Mapping[str, object],
        ruling: Ruling | None,
        machine: Machine | None = None,
    ) -> "Run":
        """`ruling` is for the calls that the run stopped at. A `machine` already stands where the record ends."""
        from runtime.replay.inheriting import inherit_late

        records = inherit_late(earlier)
        options = earlier.options.changed(changes)
        run = Run(journal.id, earlier.program, options, live, earlier.folder, earlier.history, earlier.family)
        run._record_in(journal)
        for record in records:
            run.log.write(record)
        if not (machine or earlier.history.dones):  # a server may be why it never began
            run._unchecked = run._served(preflight.declared(run.program))
        if machine:
            follower = take_up_paused(machine, run.policy, changes, ruling)
        else:
            follower = take_up(run.program, run.policy, changes, ruling)
        run._go_on_from(follower)
        if run.machine.outcome is None:
            run._old_failures = OldFailures(earlier.history)
        return run

    def interrupt(self) -> None:
        """For a signal handler or another thread. The first lets tools that are changing the world finish."""
        self._interrupted = True
        self.driver.interrupt()

    def finish(self) -> Ending:
        """Run in this thread. Ctrl-C or a full disk ends the run as `stopped`."""
        with self._span() as ended:
            ending = self._finish()
            ended(ending, self.log.cost)
        return ending

    async def afinish(self, pace: Pace | None = None) -> Ending:
        """Run on the caller's event loop, and never block it."""
        with self._span() as ended:
            ending = await self._afinish(pace)
            ended(ending, self.log.cost)
        return ending

    def _span(self) -> AbstractContextManager[Callable[[Ending, Cost], None]]:
        return self.world.telemetry.run(os.path.basename(self.program.sources[0].name), self.id)

    def _finish(self) -> Ending:
        loop = PrivateLoop(self.interrupt)
        try:
            if self._unchecked:
                loop.run(self._check_servers())
            with self._held_interrupts(), fewer_collections():
                self.driver.drive_blocking(loop)
                while self._went_back():
                    self.driver.drive_blocking(loop)
            if self.world.tools.servers.are_making_changes:
                loop.run(self._let_changes_finish())
        except (KeyboardInterrupt, Unsaved):
            if self.driver.has_replies_to_collect:
                with suppress(KeyboardInterrupt):
                    loop.run(self.driver.wait())
        finally:
            try:
                ending = self._close()
            finally:
                if loop.has_tasks or self.world.tools.servers.has_any:
                    loop.run(self._close_world())
                else:  # nothing has to be waited for
                    self.world.caller.close()
                loop.close()
        return ending

    async def _afinish(self, pace: Pace | None) -> Ending:
        self.world.caller.may_block = False
        if self._journal:
            self._journal.flushes_at_once = False
            pace = partial(_flushing, self._journal, pace)
        try:
            if self._unchecked:
                await self._check_servers()
            with fewer_collections(), suppress(Unsaved):
                await self.driver.drive(pace)
                while self._went_back():
                    await self.driver.drive(pace)
                if self.world.tools.servers.are_making_changes:
                    await self._let_changes_finish()
        except BaseException as problem:
            from asyncio import CancelledError

            if isinstance(problem, CancelledError):
                with suppress(Unsaved):
                    await self.driver.let_tools_finish()
            raise
        finally:
            try:
                ending = self._close()
            finally:
                await self._close_world()
        return ending

    async def _let_changes_finish(self) -> None:
        self.log.flush()  # the last results would otherwise be saved only with the end
        await self.world.tools.servers.let_changes_finish(GRACE)

    def cause_of(self, ending: Ending) -> BaseException | None:
        """What a Python function raised, if that ended the run."""
        return self.world.caller.causes.get(ending.request) if ending.request else None

    def _policy_after(self, history: History) -> StandardPolicy:
        options, run, member = self.options, self.world.run, None
        if self._family:
            from runtime.replay.forking import Member

            member = Member(run, self._family, options, self.log, history, self._version_of)
        prepare = partial(self.world.prepare, options)
        return StandardPolicy(options, self._ledger, self.log, history, run, prepare, member)

    def _go_on_from(self, follower: Follower) -> None:
        self.machine = follower.machine
        for request, completion in follower.guarded:
            self.log.tell_once_allowed(request, completion)
        self.driver = Driver(self.machine, self.policy, self.world, follower.out.values())

    def _went_back(self) -> bool:
        """If the run has now failed by an outage from before this resume, do what a second resume would."""
        outcome, old = self.machine.outcome, self._old_failures
        if not (outcome and old and old.may_explain(outcome.status) and self.id) or self.driver.stopping:
            return False
        from runtime.journal.store import read

        self.driver.close()
        history = read(self.id, with_keys=True).history
        if not old.retry_by(records_to_take_up(self.program, self.options, history, {}, None)):
            return False
        self._closed_drivers.append(self.driver)
        self.policy = self._policy_after(read(self.id, with_keys=True).history)
        self._go_on_from(take_up(self.program, self.policy, {}, None))
        if self._interrupted:
            self.driver.interrupt()
        return True

    def _begin(self, is_a_fork: bool) -> None:
        """Raises LampiError for a setting that would stop the run later."""
        options = self.options
        declared = preflight.declared(self.program)
        self._unchecked = self._served(declared)
        for found in declared:
            if not isinstance(found, Agent):
                self.world.tools.bind(found)
            elif not options.simulate:
                tariff_of(found, options)
                if not (options.own_model or is_a_fork):
                    self.world.link(endpoint_of(found, options), found.span)
        self.machine = options.machine(self.program)
        self.driver = Driver(self.machine, self.policy, self.world)

    def _served(self, declared: Iterable[Agent | Tool]) -> list[Agent | Tool]:
        """The agents and tools for which this run needs an MCP server."""
        return [
            found
            for found in declared
            if (found.servers if isinstance(found, Agent) else found.server and not self.options.simulates(found))
        ]

    async def _check_servers(self) -> None:
        """A server may take minutes to start, and a run that is stopped does not wait for it."""
        import asyncio

        tools = [found for found in self._unchecked if isinstance(found, Tool)]
        checking = asyncio.create_task(self.world.tools.check_all(tools))
        stopped = asyncio.create_task(self.driver.until_stopped())
        try:
            await asyncio.wait([checking, stopped], return_when=asyncio.FIRST_COMPLETED)
        finally:
            checking.cancel()
            stopped.cancel()
            await asyncio.gather(checking, stopped, return_exceptions=True)
        try:
            if not checking.cancelled():
                preflight.refuse_namesakes(self._unchecked, checking.result())
        except LampiError as problem:
            self.driver.refuse(problem)

    def _version_of(self, tool: Tool) -> str:
        from runtime.tools.versions import version_of

        return version_of(self.world.tools.bind(tool))

    def _record_in(self, journal: "Journal") -> None:
        self._journal = journal
        self.log.store, self.log.store_later = journal.store, journal.store_later
        self.log.began = self.world.now()

    def _close(self) -> Ending:
        journal = self._journal
        if journal is None:
            return self.driver.close()
        self.log.store = journal.try_to_store  # the run must wind down, whether or not that can be recorded
        with self.held, closing(journal):
            ending = self.driver.close()
            paused.keep(journal, self.program, self.machine, ending, self.policy)
        if journal.trouble and self.machine.outcome is None:
            return Ending("stopped", error=journal.trouble)
        if journal.trouble and not journal.is_whole:
            self.log.note(f"the end of the run is not recorded: {journal.trouble.message}")
        return ending

    async def _close_world(self) -> None:
        for driver in [*self._closed_drivers, self.driver]:
            await driver.wait_for_cancelled()
        await self.world.close()

    @contextmanager
    def _held_interrupts(self) -> Iterator[None]:
        """Hold Ctrl-C back until it cannot cut a tool off, or part an answer from its record. A second is not held."""

        def interrupt(*_: object) -> None:
            urgent = self.world.caller.blocking or self.driver.stopping or self.driver.finished
            self.interrupt()
            if urgent:
                raise KeyboardInterrupt

        try:
            ours = signal.getsignal(signal.SIGINT) is signal.default_int_handler
            if ours:
                signal.signal(signal.SIGINT, interrupt)
        except ValueError:  # not the main thread
            ours = False
        try:
            yield
        finally:
            if ours:
                signal.signal(signal.SIGINT, signal.default_int_handler)


async def _flushing(journal: "Journal", pace: Pace | None) -> None:
    """Before a run on a loop begins anything. The loop's other runs get a turn first, so that one flush serves all."""
    if pace:
        await pace()
    if journal.must_flush:
        from asyncio import sleep

        await sleep(0)
        journal.flush()
