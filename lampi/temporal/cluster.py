"""A Temporal cluster, as a place to run programs and to serve them."""

import asyncio
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from functools import partial
from importlib.util import find_spec
from os import PathLike
from typing import TYPE_CHECKING, TypedDict, Unpack

from attrs import evolve, field, frozen

from calculus.diagnostics import error, install_hint
from lampi.files import Runnable, program_of, rebuild
from lampi.running.batches import Batch, Listener, numbered
from lampi.running.interrupts import Work, blocking, gently, name_in
from lampi.running.options import ResumeOptions, RunOptions, refuse_unknown, ruling_of, settle
from lampi.running.recordings import find
from lampi.running.result import Result
from runtime.journal import store
from runtime.journal.header import Header

if TYPE_CHECKING:
    from temporalio.converter import PayloadCodec

    from lampi.temporal.remote import Remote
    from runtime.temporal.activities import Activities
    from runtime.temporal.client import Cluster


class WorkerOptions(TypedDict, total=False):
    """docs/temporal.md explains each."""

    tools: Mapping[str, Callable[..., object]]
    programs: Iterable[Runnable]
    documents: Iterable[str | PathLike[str]]
    trust: Iterable[str] | None
    price: Mapping[str, object] | None
    allow_prices: bool
    max_in_flight: int
    heartbeat: float


@frozen
class Temporal:
    """Each method is like the function of its name in `lampi`. Those that start with `a` are for an event loop."""

    address: str
    namespace: str | None = field(default=None, kw_only=True)
    """By default, that of Temporal's own variables and configuration file."""
    task_queue: str = field(factory=lambda: os.environ.get("TEMPORAL_TASK_QUEUE") or "lampi", kw_only=True)
    codec: "PayloadCodec | str | None" = field(factory=lambda: os.environ.get("LAMPI_TEMPORAL_CODEC"), kw_only=True)
    """It encodes all that goes to the server. `module:name` names a codec, or a class or function that makes one."""

    def __attrs_post_init__(self) -> None:
        if find_spec("temporalio") is None:
            raise error("config", "running on Temporal needs a package", hint=install_hint("temporal"))

    def run(self, source: Runnable, input: object = None, **options: Unpack[RunOptions]) -> Result:
        return blocking(self.running(source, input, options), self._interrupted)

    async def arun(self, source: Runnable, input: object = None, **options: Unpack[RunOptions]) -> Result:
        return await gently(self.running(source, input, options), self._interrupted)

    def start(self, source: Runnable, input: object = None, **options: Unpack[RunOptions]) -> str:
        """Start a run and give its id. `resume` waits for it."""
        return blocking(lambda stop: self.astart(source, input, **options))

    async def astart(self, source: Runnable, input: object = None, **options: Unpack[RunOptions]) -> str:
        _, id, _ = await self._start(source, input, options, asyncio.Event())
        return id

    def resume(self, run: str | None, **options: Unpack[ResumeOptions]) -> Result:
        """Wait for a run. If it has stopped, let it go on first."""
        return blocking(self.resuming(run, options), self._interrupted)

    async def aresume(self, run: str | None, **options: Unpack[ResumeOptions]) -> Result:
        return await gently(self.resuming(run, options), self._interrupted)

    def batch(
        self,
        source: Runnable,
        inputs: Iterable[object],
        *,
        on_result: Listener | None = None,
        **options: Unpack[RunOptions],
    ) -> list[Result]:
        return self._finish(Batch.of(program_of(source), numbered(inputs), options, on_result))

    async def abatch(
        self,
        source: Runnable,
        inputs: Iterable[object],
        *,
        on_result: Listener | None = None,
        **options: Unpack[RunOptions],
    ) -> list[Result]:
        return await self._afinish(Batch.of(program_of(source), numbered(inputs), options, on_result))

    def resume_batch(
        self, batch: str | None = "last", *, on_result: Listener | None = None, **options: Unpack[ResumeOptions]
    ) -> list[Result]:
        """Finish a batch that was started from this machine."""
        return self._finish(_reopened(batch, options, on_result))

    async def aresume_batch(
        self, batch: str | None = "last", *, on_result: Listener | None = None, **options: Unpack[ResumeOptions]
    ) -> list[Result]:
        return await self._afinish(_reopened(batch, options, on_result))

    def fetch(self, run: str | None) -> str:
        """Copy a run as it stands to the local journal, for `trace` and `replay`. Gives its id."""

        async def work(stop: asyncio.Event) -> str:
            remote = await self._remote(stop, {})
            found = await remote.cluster.find(_whole(run), fresh=True)
            remote.copy(found)
            return found.id

        return blocking(work)

    def serve(self, **options: Unpack[WorkerOptions]) -> None:
        """Be a worker until Ctrl-C."""
        blocking(self.serving(options))

    async def aserve(self, **options: Unpack[WorkerOptions]) -> None:
        """Be a worker until cancelled."""
        await gently(self.serving(options))

    def running(
        self,
        source: Runnable,
        input: object,
        given: RunOptions,
        on_start: Callable[[str], object] = lambda id: None,
    ) -> Work[Result]:
        async def work(stop: asyncio.Event) -> Result:
            remote, id, execution = await self._start(source, input, given, stop)
            on_start(id)
            return await remote.result(await remote.follow(id, execution))

        return work

    def resuming(self, run: str | None, given: ResumeOptions) -> Work[Result]:
        ruling, given = ruling_of(given)

        async def work(stop: asyncio.Event) -> Result:
            remote = await self._remote(stop, given)
            return await remote.resume(_whole(run), ruling)

        return work

    async def batching(self, batch: Batch, stop: asyncio.Event) -> list[Result]:
        from lampi.temporal.batches import RemoteBatch

        with closing(batch):
            return await RemoteBatch(await self._remote(stop, batch.given), batch).run()

    def serving(self, given: WorkerOptions, on_ready: Callable[["Cluster"], object] = lambda _: None) -> Work[None]:
        from runtime.temporal import worker

        refuse_unknown(given, WorkerOptions)
        activities = _activities(given)
        width = given.get("max_in_flight") or worker.DEFAULT_IN_FLIGHT

        async def work(stop: asyncio.Event) -> None:
            cluster = await self._connect()
            await worker.serve(cluster, activities, width, stop, partial(on_ready, cluster))

        return work

    def _finish(self, batch: Batch) -> list[Result]:
        work = partial(self.batching, batch)
        return blocking(work, lambda stop, _: batch.named_in(stop, self._in_python), until_terminated=True)

    async def _afinish(self, batch: Batch) -> list[Result]:
        return await gently(partial(self.batching, batch), lambda stop, _: batch.named_in(stop, self._in_python))

    async def _start(
        self, source: Runnable, input: object, given: RunOptions, stop: asyncio.Event
    ) -> tuple["Remote", str, str]:
        """Gives the run's id and that of its first execution."""
        from lampi.temporal.remote import program_to_send
        from runtime.temporal.state import State

        refuse_unknown(given, RunOptions)
        program, id = program_of(source), store.new_id()
        state = State(id, Header(program_to_send(program), settle(program, input, given)))
        remote = await self._remote(stop, given)
        return remote, id, await remote.cluster.start(state)

    async def _remote(self, stop: asyncio.Event, given: RunOptions | ResumeOptions) -> "Remote":
        from lampi.temporal.remote import Remote, refuse_local

        refuse_local(given)
        return Remote(await self._connect(), stop, given)

    async def _connect(self) -> "Cluster":
        from runtime.temporal.client import Cluster

        return await Cluster.connect(self.address, self.namespace, self.task_queue, self.codec)

    def _interrupted(self, stop: BaseException, result: Result) -> BaseException:
        return name_in(stop, "run", result.run, f"{self._in_python}.resume")

    @property
    def _in_python(self) -> str:
        return f'lampi.Temporal("{self.address}")'


def home_of(header: Header) -> Temporal | None:
    """The cluster that a batch or a run of the local journal lives on, if any."""
    if header.temporal is None:
        return None
    cluster = Temporal(header.temporal, namespace=header.namespace)
    return evolve(cluster, codec=header.codec) if header.codec else cluster


def _reopened(batch: str | None, given: ResumeOptions, on_result: Listener | None) -> Batch:
    from lampi.temporal.remote import refuse_local

    refuse_local(given)
    return Batch.reopen(batch, given, rebuild, on_result)


def _whole(run: str | None) -> str:
    """`last` and the ends of ids are looked up among the local copies."""
    return run if run and store.ID.fullmatch(run) else find(run)


def _activities(given: WorkerOptions) -> "Activities":
    from runtime import preflight
    from runtime.models.prices import Tariff
    from runtime.options import Options
    from runtime.temporal.activities import DEFAULT_HEARTBEAT, Activities

    checked = Options(trust=given.get("trust") or (), price=given.get("price"))
    price = Tariff.stated(checked.price) if checked.price else None
    heartbeat = given.get("heartbeat") or DEFAULT_HEARTBEAT
    activities = Activities(checked.trust, price, given.get("allow_prices", False), heartbeat)
    activities.offer_functions(given.get("tools", {}))
    for source in given.get("programs", ()):
        for tool in preflight.tools_in(program_of(source)):
            activities.offer_declared(tool)
    if documents := given.get("documents"):
        activities.offer_documents([documents] if isinstance(documents, str | PathLike) else documents)
    return activities
