"""A run in this process, from its start or from its journal to its end."""

import gc
import os
import signal
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from attrs import evolve, field, frozen

from calculus.diagnostics import error
from calculus.program import Program
from cek.requests import Agent, Ask, Data, Use
from runtime import preflight
from runtime.driver import Driver, Ending
from runtime.journal.records import Event, History, Log
from runtime.ledger import Ledger
from runtime.models.simulator import Simulator
from runtime.options import Options
from runtime.policy.policy import Earlier, Policy
from runtime.policy.routes import endpoint_of, tariff_of
from runtime.tools.python import Function
from runtime.world import LocalWorld

if TYPE_CHECKING:
    from runtime.journal.store import Journal
    from runtime.models.providers import Providers
    from runtime.replay.recording import Follower, Recording

_YOUNG_OBJECTS = 100_000


@frozen(kw_only=True)
class Live:
    """The objects that a run is lent, and that no journal can hold."""

    model: Function | None = None
    tools: Mapping[str, Function] = field(factory=dict)
    approve: Function | None = None
    on_event: Callable[[Event], object] | None = None
    ledger: Ledger | None = None
    """For runs on one event loop that share a budget and a cap on calls in flight."""
    providers: "Providers | None" = None
    """For such runs to share connections too. Whoever lends it closes it."""


@contextmanager
def _fewer_collections() -> Iterator[None]:
    """A wide run makes many objects that all stay alive. Looking for garbage every 700 takes a quarter of its time."""
    young, *older = gc.get_threshold()
    if raised := 0 < young < _YOUNG_OBJECTS:
        gc.set_threshold(_YOUNG_OBJECTS, *older)
    try:
        yield
    finally:
        if raised:
            gc.set_threshold(young, *older)


class Run:
    """Make one with `start` or `resume`; then call `finish` or await `afinish`, once."""

    driver: Driver

    def __init__(self, program: Program, options: Options, live: Live, folder: str, history: History) -> None:
        self.program, self.options = program, options
        self.id: str | None = None
        self.log = Log(on_event=live.on_event, cost=history.cost)
        self.world = LocalWorld(
            self.log, os.urandom(8).hex(), folder, options.trusted, live.model, live.tools, live.approve
        )
        self.world.lent_providers = live.providers
        self.simulator = Simulator(options) if options.simulate else None
        ledger = live.ledger or options.ledger()
        ledger.spent += self.log.cost.usd
        self.policy = Policy(options, ledger, self.log, history, self.world.run, simulate=self.simulator)
        self.policy.prepare = self._prepare
        self._journal: Journal | None = None

    @staticmethod
    def start(
        program: Program,
        options: Options,
        live: Live,
        sources: list[list[str]] | None = None,
        fork: "Recording | None" = None,
    ) -> "Run":
        """With `sources`, the name and text of each file that the program is made from, the run is journalled."""
        run = Run(program, options, live, os.getcwd(), History())
        for found in preflight.declared(program):
            if not isinstance(found, Agent):
                run.world.bind(found)
            elif not options.simulate:
                tariff_of(found, options)
                if not (options.own_model or fork):
                    endpoint_of(found, options).key(options.trusted, found.span)
        run._fork_from(fork)
        run.driver = Driver(options.machine(program), run.policy, run.world)
        if sources is not None:
            from runtime.journal.store import Journal

            header = {
                "sources": sources,
                "folder": run.world.folder,
                "options": options.to_data(),
                "fork": fork and fork.id,
            }
            run._record_in(Journal.create(header))
        return run

    @staticmethod
    def resume(
        earlier: "Recording",
        journal: "Journal",
        live: Live,
        changes: dict[str, Data],
        decision: Data,
        fork: "Recording | None" = None,
    ) -> "Run":
        """`decision` is for the calls that the run stopped at: True, False, or a list of one result to assume."""
        run = Run(earlier.program, evolve(earlier.options, **changes), live, earlier.folder, earlier.history)
        run._record_in(journal)
        run._fork_from(fork)
        follower = run.take_up(changes, decision)
        run.driver = Driver(follower.machine, run.policy, run.world, follower.out.values())
        return run

    def take_up(self, changes: dict[str, Data], decision: Data) -> "Follower":
        """Bring a new machine to where the history ends. It touches neither the disk nor the world."""
        from runtime.replay.recording import Follower

        options, history = self.options, self.policy.history
        if decision is not None and not history.asked:
            raise error("config", "no call of this run waits for a decision", hint="resume it without one")
        if isinstance(decision, list) and len(history.asked) > 1:
            raise error("config", f"{len(history.asked)} calls wait for a decision, and one result cannot serve all")
        follower = Follower(options.machine(self.program))
        again = self._catch_up(follower, self.policy.fork)
        self._note("options", {name: options.to_data()[name] for name in changes})
        if decision is not None:
            for id in sorted(history.asked):
                self._note("decided", id, decision)
        if again:
            follower = Follower(options.machine(self.program))
            self._rewind(follower, again)
        return follower

    def _catch_up(self, follower: "Follower", fork: Earlier | None = None) -> list[str]:
        """Follow the record. If a call's failure ended it, give that call and the others that nothing could catch."""
        from runtime.replay.recording import worth_retrying

        failed, fatal, dones = set(), [], self.policy.history.dones
        if self.simulator:
            self.simulator.asked.clear()
        for request, completion, _ in follower.follow(dones):
            if self.simulator and isinstance(request, Ask):
                self.simulator.asked[request.agent.name] += 1
            if fork:
                fork.recall(request)  # it has been used
            if worth_retrying(completion):
                failed.add(request.id)
                if not follower.machine.catches(request.id):
                    fatal.append(request.id)
        if (end := self.policy.history.end) and end.status == "failed":
            follower.run_to(None)
        if (outcome := follower.machine.outcome) is None:
            return fatal
        return list(dict.fromkeys([outcome.request, *fatal])) if outcome.request in failed else []

    def _rewind(self, follower: "Follower", again: list[str]) -> None:
        """Go back to before the first of some failures, and give the later answers again in their old order."""
        history, void = self.policy.history, set(again)
        count = next(index for index, done in enumerate(history.dones) if done.id in void)
        later = history.dones[count:]
        self._note("rewind", count, again)
        self._catch_up(follower)
        for done in later:
            follower.run_to(done.steps)
            if done.id in history.spares and (request := follower.wants(done)):
                machine = follower.machine
                self.log.completed("done", request, done.completion, machine.steps if machine.busy else None)
                del history.spares[done.id]
                follower.give(done)

    def _fork_from(self, earlier: "Recording | None") -> None:
        if earlier:
            from runtime.replay.recording import Reuse

            self.policy.fork = Reuse(earlier, self.options)

    def _note(self, *record: Data) -> None:
        self.log.write(*record)
        self.policy.history.add(list(record))

    def _record_in(self, journal: "Journal") -> None:
        self._journal, self.log.store = journal, journal.store
        self.id = self.world.run = self.policy.run = journal.id

    def _prepare(self, request: Ask | Use) -> None:
        if isinstance(request, Use):
            self.world.bind(request.tool)
        elif not self.options.own_model:
            self.world.connect(endpoint_of(request.agent, self.options), request.agent.span)
        elif self.world.model is None:
            hint = "resume it from Python: `lampi.resume(run, model=…)`"
            raise error("config", "a Python function answered for this run's models", request.span, hint)

    def finish(self) -> Ending:
        """Run in this thread. Ctrl-C ends the run as `stopped`."""
        driver, loop = self.driver, None
        if self._journal is None and self.log.on_event is None:
            self.world.direct = driver.machine.direct
        try:
            with self._gentle_interrupts(), _fewer_collections():
                while not driver.finished:
                    driver.pump()
                    if driver.must_wait:
                        if loop is None:
                            from runtime.threads import PrivateLoop

                            loop = PrivateLoop(driver.interrupt)
                        loop.run(driver.wait())
        except KeyboardInterrupt:
            pass
        finally:
            try:
                ending = self._close()
            finally:
                if loop:
                    loop.run(self._tidy())
                    loop.close()
        return ending

    async def afinish(self) -> Ending:
        """Run on the caller's event loop, and never block it."""
        self.world.may_block = False
        try:
            with _fewer_collections():
                await self.driver.drive()
        finally:
            try:
                ending = self._close()
            finally:
                await self._tidy()
        return ending

    def _close(self) -> Ending:
        try:
            return self.driver.close()
        finally:
            if self._journal:
                self._journal.close()

    async def _tidy(self) -> None:
        await self.driver.buried()
        await self.world.close()

    @contextmanager
    def _gentle_interrupts(self) -> Iterator[None]:
        """Hold Ctrl-C back until it cannot come between an answer and its record. A second one is not held."""

        def interrupt(*_: object) -> None:
            urgent = self.world.calling or self.driver.finished
            self.driver.interrupt()
            if urgent:
                raise KeyboardInterrupt

        try:
            ours = self._journal is not None and signal.getsignal(signal.SIGINT) is signal.default_int_handler
            if ours:
                signal.signal(signal.SIGINT, interrupt)
        except ValueError:  # not the main thread
            ours = False
        try:
            yield
        finally:
            if ours:
                signal.signal(signal.SIGINT, signal.default_int_handler)
