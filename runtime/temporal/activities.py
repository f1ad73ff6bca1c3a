"""What a worker does for a workflow, and what it refuses. Keys, tools, servers and prices are the worker's own."""

import asyncio
import json
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from attrs import define, field
from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError, RPCStatusCode

from calculus.data import Data
from calculus.diagnostics import LampiError, error
from calculus.servers import ADDRESS, among
from calculus.source import NOWHERE
from cek.engine.servers import Listed, offered
from cek.requests import Answer, Completion, Fault
from cek.values.kinds import Tool
from runtime.effects import Await, OtherWork
from runtime.journal.codec import encode_completion
from runtime.journal.log import Log
from runtime.journal.records import Origin
from runtime.keys import StandIns, mask_failure
from runtime.models.cache_marks import SHORTEST
from runtime.models.calls import Call, Reply
from runtime.models.endpoints import PROVIDERS, Endpoint
from runtime.models.price_list import tariff
from runtime.models.prices import NO_CHARGE, Tariff
from runtime.models.providers.links import Link, link_to
from runtime.models.sizes import size_of
from runtime.temporal import parcels
from runtime.temporal.admission import Verdict
from runtime.temporal.payloads import LATER, PAYLOAD, Refusal, decode, encode, too_large
from runtime.temporal.slots import Slots
from runtime.tools.python import Function
from runtime.tools.target import Target
from runtime.world import LiveObjects, LocalWorld

T = TypeVar("T")
DEFAULT_HEARTBEAT = 30.0
_DOCUMENTS = "runtime.search:find_passages"


class _Served(NamedTuple):
    folder: str | None = None
    declaration: Tool | None = None
    """If the worker was given one, a program may claim no more for the tool than this does."""


@define
class Activities:
    trust: Sequence[str] = ()
    """The servers that a program may name."""
    price: Tariff | None = None
    """For models with no known price."""
    allow_prices: bool = False
    heartbeat: float = DEFAULT_HEARTBEAT
    """Seconds of silence after which this worker counts as lost."""
    _functions: dict[str, Function] = field(factory=dict, init=False)
    _served: dict[str, _Served] = field(factory=dict, init=False)
    """By what a program would write."""
    _servers: list[_Served] = field(factory=list, init=False)
    """The whole MCP servers, each declared by the tool that lists what it has."""
    _links: dict[Endpoint, Link] = field(factory=dict, init=False)
    world: LocalWorld = field(init=False)
    slots: Slots = field(init=False)
    """Set by the worker, once it has an event loop."""

    def __attrs_post_init__(self) -> None:
        self.world = LocalWorld(LiveObjects(tools=self._functions), Log(), os.getcwd(), self.trust)
        self.world.caller.may_block = False

    def offer_functions(self, functions: Mapping[str, Function]) -> None:
        if _DOCUMENTS in functions:
            hint = "start the worker with `--documents PATH`"
            raise error("config", f"`{_DOCUMENTS}` would let a program read any file", hint=hint)
        self._functions |= functions
        self._served |= dict.fromkeys(functions, _Served())

    def offer_declared(self, tool: Tool) -> None:
        if tool.python != _DOCUMENTS:
            self.world.tools.bind(tool)
            target = Target.of(tool, self.world.tools.folder)
            if tool.lists:
                self._servers.append(_Served(target.folder, tool))
            else:
                self._served[_name(target)] = _Served(target.folder, tool)

    def offer_documents(self, paths: Iterable[str | os.PathLike[str]]) -> None:
        from runtime.search.documents import find_passages

        roots = [Path(path).resolve() for path in paths]
        for root in roots:
            if not root.exists():
                raise error("config", f"there is no file or folder {root}")

        def find(paths: Sequence[str], query: str, limit: int) -> list[dict[str, str]]:
            for path in paths:
                if not any(_may_search(Path(path).resolve(), root) for root in roots):
                    raise PermissionError(f"{path} is not among the documents that the worker was started with")
            return find_passages(paths, query, limit)

        self._functions[_DOCUMENTS] = find
        self._served[_DOCUMENTS] = _Served()

    def all(self) -> list[Callable[..., Any]]:
        return [self.admit, self.ask, self.count, self.use, self.keep, self.carry]

    @activity.defn(name=parcels.ADMIT)
    async def admit(self, inquiries: list[str]) -> list[Verdict]:
        """For each model or tool: a refusal, or the terms on which it is served."""
        verdicts: list[Verdict] = []
        for inquiry in inquiries:
            kind, subject, *claims = json.loads(inquiry)
            try:
                names = await self._admit_tool(Target.from_data(subject), *claims) if kind == "tool" else []
                plain = kind == "tool" and self._is_plain(Target.from_data(subject))
                price = await self._admit_model(Endpoint(*subject), *claims) if kind == "model" else None
                verdicts.append({"heartbeat": self.heartbeat, "tariff": price, "plain": plain, "names": names})
            except LampiError as problem:
                verdicts.append({**_refusal(problem)})
        return verdicts

    @activity.defn(name=parcels.ASK)
    async def ask(self, payload: bytes, announced: str) -> bytes:
        try:
            call = Call.from_data(_request(payload))
            link = await self._beating(self._link(call.endpoint))
        except LampiError as problem:
            return encode(_refusal(problem), None)
        plan = link.cache.join(call) if size_of(call) >= SHORTEST else None
        try:
            if plan and plan.must_wait and not announced:  # or it is inside a `timeout`, whose clock would run on
                await self._beating(plan.wait())
            if link.is_held_up:
                await self._beating(link.turn())
            await _announce(announced)
            send = partial(Await, link.send, call, None, plan)
            reply = await self._beating(_started(self.world.telemetry.call(call, send)))
        finally:
            if plan:
                plan.end()
        assert isinstance(reply, Reply)
        return _result(f"the reply of `{call.agent}`", reply.to_data())

    @activity.defn(name=parcels.COUNT)
    async def count(self, payload: bytes, announced: str) -> bytes:
        try:
            call = Call.from_data(_request(payload))
            link = await self._beating(self._link(call.endpoint))
        except LampiError as problem:
            return encode(_refusal(problem), None)
        await _announce(announced)
        return encode([await self._beating(link.count(call))], None)

    @activity.defn(name=parcels.USE)
    async def use(self, payload: bytes, announced: str) -> bytes:
        try:
            fields, id, argument, readonly, takers = _request(payload)
            target = self._own(Target.from_data(fields))
            if not self.slots.has_room_for(_name(target)):
                return encode(LATER, None)
            with self.slots.calling(_name(target)):
                await _announce(announced)
                completion = await self._beating(self._invoke(target, id, argument, readonly, takers))
        except LampiError as problem:
            return encode(_refusal(problem), None)
        return _result(f"the result of `{target.name}`", encode_completion(completion))

    @activity.defn(name=parcels.KEEP)
    async def keep(self, key: str = "", index: int = 0, page: bytes = b"") -> None:
        """Nothing. A workflow calls it to yield, or to leave a page in its history."""

    @activity.defn(name=parcels.CARRY)
    async def carry(self, parcel: dict[str, Any]) -> None:
        """Send a new execution the pages that the one before it left."""
        client, info = activity.client(), activity.info()
        assert info.workflow_id and info.workflow_run_id
        try:
            pages = await self._beating(parcels.gather(client, info.workflow_id, parcel["source"], parcel))
        except RPCError as problem:
            lost = problem.status == RPCStatusCode.NOT_FOUND
            raise ApplicationError(f"cannot read the run's record: {problem}", non_retryable=lost) from None
        await self._beating(parcels.post(client, info.workflow_id, info.workflow_run_id, parcel, pages))

    async def _invoke(self, target: Target, id: str, argument: Data, readonly: bool, takers: list[str]) -> Completion:
        beside = tuple((name, self._served[name].folder) for name in takers if name in self._served)
        tool, origin = self.world.tools.find(target, beside=beside), Origin(activity.info().workflow_id or "", id)
        begun = self.world.call_tool(tool, origin, id, argument, OtherWork.CALLS, readonly)
        call = asyncio.ensure_future(_started(begun))
        try:
            completion = await asyncio.shield(call)
        finally:
            call.cancel()  # and do not wait for it: the function may swallow that, and hang on
        assert isinstance(completion, Answer | Fault)
        return completion

    async def _beating(self, work: Awaitable[T]) -> T:
        """Heartbeats tell Temporal that this worker lives, and bring word that a call is no longer wanted."""

        async def beat() -> None:
            while True:
                await asyncio.sleep(min(1.0, self.heartbeat / 5))
                activity.heartbeat()

        beating = asyncio.create_task(beat())
        try:
            return await work
        except asyncio.CancelledError:
            why = activity.cancellation_details()
            if why and why.not_found:  # the run has ended without this call, which the SDK would log as a crash
                raise ApplicationError("no longer wanted", category=ApplicationErrorCategory.BENIGN) from None
            raise
        finally:
            beating.cancel()

    async def _link(self, endpoint: Endpoint) -> Link:
        """Unlike on one's own machine, loopback is no safer than any other address."""
        own, usual = {url.rstrip("/") for url in self.trust}, endpoint._replace(base_url=None)
        if not usual.is_local or os.environ.get(PROVIDERS[endpoint.provider].url_variable):
            own.add(usual.url)
        if endpoint.url not in own:
            hint = f"if that server may have it, start the workers with `--trust {endpoint.url}`"
            raise error("config", f"the program would send the worker's key to {endpoint.url}", hint=hint)
        try:
            if endpoint not in self._links:  # importing an SDK takes a second, in which heartbeats must go on
                self._links[endpoint] = await asyncio.to_thread(link_to, endpoint, self.trust)
            return self._links[endpoint]
        except LampiError as problem:
            raise error(
                "config", f"on the worker, {problem.diagnostic.message}", hint=problem.diagnostic.hint
            ) from None

    async def _admit_model(self, endpoint: Endpoint, priced: bool) -> list[Data] | None:
        link = await self._link(endpoint)
        if priced and not self.allow_prices:
            hint = "leave the price out, or start the workers with `--allow-prices`"
            raise error("config", "the run states its own price, and the worker goes only by its own prices", hint=hint)
        listed = tariff(endpoint)
        if listed is NO_CHARGE and await link.vet():
            listed = None
        found = self.price if self.price and listed in (None, NO_CHARGE) else listed  # loopback may be a paid gateway
        if not (found or priced):
            hint = "start the workers with `--price IN OUT`, in dollars for a million tokens"
            problem = f"the worker does not know the price of `{endpoint.model}`, so no budget could hold"
            raise error("config", problem, hint=hint)
        return found.to_data() if found else None

    async def _admit_tool(self, target: Target, *claims: bool) -> list[str]:
        """An MCP server is started, so that a wrong name is found before anything is spent. Gives a lister's names."""
        self._hold_to_declaration(target, *claims)
        if not target.server:
            return []
        listing = await self.world.tools.check(self._own(target))
        for tool in (offered(target.server, listed, NOWHERE) for listed in listing):
            self._hold_to_declaration(Target.of(tool, ""), tool.readonly, tool.idempotent, tool.approval)
        return [listed["name"] for listed in listing]

    def _is_plain(self, target: Target) -> bool:
        tools = self.world.tools
        return target.python is not None and tools.is_plain(tools.find(self._own(target)))

    def _hold_to_declaration(self, target: Target, *claims: bool) -> None:
        problems = [_overclaim(target.name, served.declaration, *claims) for served in self._serving(target)]
        if all(problems):
            raise error("config", problems[0])

    def _own(self, target: Target) -> Target:
        return target._replace(folder=self._serving(target)[0].folder)

    def _serving(self, target: Target) -> list[_Served]:
        """The worker's own declarations of a tool. Raises LampiError if it has none."""
        name = _name(target)
        found = [self._served[name]] if name in self._served else []
        for folder, lister in self._servers:
            assert lister and lister.server
            same_server = target.server is not None and target.server.address == lister.server.address
            if same_server and target.lists:
                found.append(_Served(folder))
            elif same_server and among(target.own_name, lister.server.only):
                listed = Listed(name=target.own_name, description="", schema="{}")
                found.append(_Served(folder, offered(lister.server, listed, lister.span)))
        if not found:
            way = "--tools FILE" if target.server else f"--tool {name}"
            if name == _DOCUMENTS:
                way = "--documents PATH"
            problem = f"the tool `{target.name}` needs `{name}`, which the worker was not started with"
            raise error("config", problem, hint=f"start the workers with `{way}`")
        return found


def _name(target: Target) -> str:
    if target.server is None:
        return target.python or ""
    address = {name: value for name, value in target.server.settings().items() if name in ADDRESS and value}
    return f"{target.own_name} of {json.dumps(address)}"


def _overclaim(name: str, own: Tool | None, readonly: bool, idempotent: bool, approval: bool) -> str:
    """What a program claims for a tool beyond the worker's own declaration, if anything."""
    if own and own.approval and not approval:
        return f"the worker runs `{name}` only with `approval: true`"
    if own and ((readonly and not own.readonly) or (idempotent and not (own.idempotent or own.readonly))):
        claim = "readonly" if readonly else "idempotent"
        return f"the program calls `{name}` {claim}, and the worker's declaration does not"
    return ""


def _may_search(path: Path, root: Path) -> bool:
    """Within a folder, a program may name only what a search of the whole folder would read."""
    from runtime.search.documents import SUFFIXES

    if path == root or not path.is_relative_to(root):
        return path == root
    hidden = any(part.startswith(".") for part in path.relative_to(root).parts)
    return not hidden and (path.is_dir() or path.suffix.lower() in SUFFIXES)


async def _announce(id: str) -> None:
    """Tell the run that a call has left the queues, if it asked. That fails if the run has ended."""
    if id:
        info = activity.info()
        run = activity.client().get_workflow_handle(info.workflow_id or "", run_id=info.workflow_run_id)
        with suppress(RPCError):
            await run.signal(parcels.BEGUN, id)


def _started(pending: object) -> Awaitable[object]:
    assert isinstance(pending, Await)  # since nothing may block here
    return pending()


def _keys() -> StandIns:
    return StandIns(activity.info().workflow_id or "")


def _request(payload: bytes) -> Any:
    """Raises LampiError rather than give a model or a tool the stand-in for a key that this worker lacks."""
    keys = _keys()
    request = decode(payload, keys)
    keys.refuse_missing("run")
    return request


def _refusal(problem: LampiError, started: bool = False) -> Refusal:
    found = problem.diagnostic
    return {"kind": found.kind, "message": mask_failure(found.message), "hint": found.hint, "started": started}


def _result(what: str, data: object) -> bytes:
    payload = encode(data, _keys())
    return payload if len(payload) <= PAYLOAD else encode(_refusal(too_large(what, len(payload)), started=True), None)
