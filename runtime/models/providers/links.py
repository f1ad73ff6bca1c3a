"""One attempt at a model. Whatever happens, the result is a `Reply`.

A `Link` is the process's way to one model, on one server, with one key. Every run that goes there shares it: its
client, its back-off, its cache, and what it has learnt that the server refuses.

No list can say what every server takes. So when a refusal names a part of the request that a call can do without, the
link sends the request again without it. A refusal costs nothing, so that is all one attempt.
"""

import asyncio
from collections.abc import Callable, Collection
from time import monotonic, time

from attrs import evolve

from calculus.diagnostics import LampiError, error, install_hint
from calculus.source import NOWHERE, Span
from cek.values.data import to_json
from runtime.keys import mask_failure
from runtime.models.cache_marks import Marks
from runtime.models.caching.plans import Cache, Plan
from runtime.models.calls import LONGEST_WAIT, Call, Feature, Reply
from runtime.models.endpoints import PROVIDERS, Access, Endpoint, trust_hint
from runtime.models.providers import claude
from runtime.models.providers.exchange import Body, Exchange, Route, TooLarge, make_current, merged
from runtime.models.providers.failures import lower_limit, refusal, refused_feature
from runtime.models.providers.network import Tell, kept, on_network, wait_for_network
from runtime.models.providers.pace import Pace
from runtime.models.sizes import less_room, size_of, size_of_files
from runtime.models.thinking import Speech, sends_thinking_apart, template_may_open

DEADLINE, SECONDS_A_TOKEN = 600.0, 0.2
"""A request may take so many seconds, and so many more for each token that it may write."""
_TO_COUNT = 60.0  # seconds
_MOST_LESSONS = 1000


def link_to(endpoint: Endpoint, trusted: Collection[str], span: Span = NOWHERE) -> "Link":
    """Raises LampiError if there is no key or SDK, or the server is not trusted."""
    access = endpoint.access(trusted, span)
    try:
        return kept((endpoint.provider, endpoint.model, access), lambda: Link(endpoint, access))
    except LampiError as problem:
        found = problem.diagnostic
        raise error(found.kind, found.message, span, found.hint) from None


def _route(endpoint: Endpoint, access: Access) -> Route:
    if endpoint.provider == "anthropic":
        from runtime.models.providers.anthropic_route import AnthropicRoute

        return AnthropicRoute(endpoint, access)
    try:
        from runtime.models.providers.library_route import LibraryRoute

        return LibraryRoute(endpoint, access)
    except ImportError:
        hint = install_hint(PROVIDERS[endpoint.provider].extra)
        raise error("config", f"the model `{endpoint.model}` needs a package", hint=hint) from None


class Link:
    def __init__(self, endpoint: Endpoint, access: Access) -> None:
        self._route, self._access = _route(endpoint, access), access
        self._server = access.url or endpoint.provider
        self._pace = Pace()
        self.cache = Cache(endpoint)
        self.is_a_gateway = False if endpoint.runs_it_itself else None
        """None until it has been asked, which is only for a model that is taken to be free."""
        self._endpoint, self._vetting = endpoint, asyncio.Lock()
        self._refused: set[tuple[str, str]] = set()  # each feature, with what it was refused for
        self._most_tokens: int | None = None
        self._thinks_apart = sends_thinking_apart(endpoint)
        self._opens_thinking = template_may_open(endpoint.model) and not self._thinks_apart

    @property
    def is_held_up(self) -> bool:
        """Whether a call must first wait for its `turn`."""
        return self._pace.holds

    async def vet(self) -> bool | None:
        """Gives `is_a_gateway`."""
        return await on_network(lambda _: self._vet())

    async def _vet(self) -> bool | None:
        from runtime.models.providers.gateways import is_a_gateway

        async with self._vetting:
            if self.is_a_gateway is None:
                self.is_a_gateway = await is_a_gateway(self._endpoint, self._access)
        return self.is_a_gateway

    async def turn(self) -> None:
        await on_network(lambda _: self._pace.turn())

    async def send(
        self,
        call: Call,
        listener: Tell | None = None,
        plan: Plan | None = None,
        arrived: Callable[[Reply], None] | None = None,
    ) -> Reply:
        """The listener is told of each request's body, as `call`, and of the pieces of `text` and `thinking`.

        `arrived` gets the reply on the network's thread, even while the caller's is held up.
        """

        async def work(tell: Tell | None) -> Reply:
            reply = await self._send(call, tell, plan)
            if arrived:
                arrived(reply)
            return reply

        return await on_network(work, listener)

    async def count(self, call: Call) -> int | None:
        """The call's input tokens, if the provider can count them. That is free."""
        return await on_network(lambda _: self._count(call))

    async def _count(self, call: Call) -> int | None:
        try:
            async with asyncio.timeout(_TO_COUNT):
                counted = await self._route.count(Exchange(call, self._known_to_be_refused(call)))
        except Exception:  # whatever the cause, the call's bytes still bound its tokens
            return None
        unseen = 0 if call.endpoint.is_official else size_of_files(call.pictures, call)  # a gateway may count only text
        return counted + unseen + len(to_json(call.extra, ascii=True)) if counted and counted > 0 else None

    async def _send(self, asked: Call, tell: Tell | None, plan: Plan | None) -> Reply:
        began, start = time(), monotonic()
        call, without = asked, self._known_to_be_refused(asked)
        if self._most_tokens and self._most_tokens < call.max_tokens:
            call = evolve(call, max_tokens=self._most_tokens)
        lesson: Feature | int | None = None  # only the last change is sure to have been needed
        marks = plan.leave() if plan else None
        while True:
            speech = Speech(tell, self._opens_thinking, call, self._thinks_apart)
            exchange = Exchange(call, without, speech, tell and (lambda body: tell("call", body)), plan, marks)
            reply = await self._request(exchange)
            self._opens_thinking |= speech.was_open
            if reply.stop not in ("error", "too_long"):
                break
            if limit := lower_limit(reply, call.max_tokens):
                if reply.stop == "too_long" and size_of(call) > 4 * limit and less_room(call):
                    break  # old results should give way, and not the answer
                is_about_the_model = reply.stop != "too_long" or size_of(call) <= limit
                call, lesson = evolve(call, max_tokens=limit), limit if is_about_the_model else None
            elif lesson := refused_feature(reply, exchange.sent):
                without.add(lesson)
            else:
                break
        if reply.stop in ("busy", "limited", "error", "too_long"):
            reply.text = self._explained(reply)
        elif lesson:
            self._learn(lesson, call)
        reply.without, reply.marks = sorted(without), marks
        reply.max_tokens = None if call is asked else call.max_tokens
        reply.began, reply.seconds = began, monotonic() - start
        return reply

    async def _request(self, exchange: Exchange) -> Reply:
        make_current(exchange)
        seconds = DEADLINE + SECONDS_A_TOKEN * exchange.call.max_tokens
        try:
            with self._pace.request() as exchange.on_accept:
                async with asyncio.timeout(seconds):
                    reply = await self._route.send(exchange)
        except TimeoutError:
            return Reply(f"the reply had not ended after {seconds:,.0f} seconds", stop="error", usage=None)
        except TooLarge:
            problem = f"the reply went on far past its limit of {exchange.call.max_tokens:,} tokens, and was cut off"
            return Reply(problem, stop="error", usage=None)
        if exchange.redirect:
            return Reply(f"it redirects to {exchange.redirect}; if you trust that, make it the base URL", stop="error")
        is_no_stream = exchange.opening.lstrip().startswith((b"{", b"[", b"<"))
        if reply.stop == "busy" and is_no_stream:  # an error, although its status was 200
            return refusal(200, exchange.opening.decode(errors="replace"), {})
        if reply.stop == "limited":
            can_wait = (reply.wait or 0) <= LONGEST_WAIT and await self._pace.refuse(reply.wait)
            reply.stop = "limited" if can_wait else "busy"
        return reply

    def _known_to_be_refused(self, call: Call) -> set[str]:
        return {feature for feature, subject in self._refused if subject == _subject(feature, call)}

    def _learn(self, lesson: Feature | int, call: Call) -> None:
        if isinstance(lesson, int):
            self._most_tokens = lesson
        elif lesson is not Feature.EARLIER_THINKING and len(self._refused) < _MOST_LESSONS:
            self._refused.add((lesson, _subject(lesson, call)))

    def _explained(self, reply: Reply) -> str:
        cause = mask_failure(f"{self._server}: {reply.text}")[:2000]
        if not self._access.trusted and reply.status in (401, 403):
            cause += f". It was sent no key, since only the program names it; {trust_hint(self._server)}"
        return cause


def _subject(feature: str, call: Call) -> str:
    """A server that refuses one schema, or one effort, may take another."""
    match feature:
        case Feature.SCHEMA:
            return to_json(call.schema)
        case Feature.LIMIT_NAME | Feature.CACHING | Feature.SUMMARY:
            return ""
    return f"{call.effort_to_ask(())} {bool(call.tools)} {call.temperature}"


class _Seen(Exception):
    """Stops a request that is made only to be looked at, before it reaches a connection."""


def preview(call: Call, without: Collection[str], marks: Marks | None = None) -> Body | None:
    """The body that a call is sent as, or None if that takes a package which is not installed. Nothing is sent."""
    exchange = Exchange(call, set(without), marks=marks)
    if call.endpoint.provider == "anthropic":
        return merged(claude.body(exchange), call.extra or {})
    bodies: list[Body] = []

    def look(body: Body) -> None:
        bodies.append(body)
        raise _Seen

    async def pretend(route: Route) -> None:
        exchange.on_request = look
        make_current(exchange)
        await route.send(exchange)

    nowhere = call.endpoint._replace(base_url="http://localhost")
    try:
        route = kept(("preview", nowhere), lambda: _route(nowhere, Access(nowhere.url, None, trusted=False)))
    except LampiError:
        return None
    wait_for_network(pretend(route))
    return bodies[0] if bodies else None
