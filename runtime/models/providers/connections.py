"""The process's pools of connections, which the SDKs send their requests through."""

import json
from collections.abc import AsyncIterable, AsyncIterator
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any
from urllib.request import getproxies

import httpx2

from runtime.models.providers.exchange import NO_KEY, Exchange, current, merged
from runtime.models.providers.network import kept
from runtime.models.providers.transport import KEEP_ALIVE, MOST_CONNECTIONS, SILENCE, TO_CONNECT, Transport

TIMEOUT = httpx2.Timeout(SILENCE, connect=TO_CONNECT)
_LIMITS = httpx2.Limits(max_connections=MOST_CONNECTIONS, max_keepalive_connections=100, keepalive_expiry=KEEP_ALIVE)
_TRICKLE = 50_000  # bytes in one read
_ANONYMOUS = ("host", "accept", "accept-encoding", "content-type", "content-length", "user-agent", "anthropic-version")


def pool(local: bool, trusted: bool) -> httpx2.AsyncClient:
    return kept(("pool", local, trusted), lambda: _Pool(local, trusted))


class _Pool(httpx2.AsyncClient):
    """It adds the agent's `extra` to a request, shows the request to its exchange, keeps it on its server, and caps the
    reply."""

    def __init__(self, local: bool, trusted: bool) -> None:
        certificates = kept("certificates", httpx2.create_ssl_context)
        # httpx2 knows the rules of proxies. One of those would take loopback to mean its own machine.
        has_proxy = not local and any(scheme in getproxies() for scheme in ("http", "https", "all"))
        super().__init__(
            transport=None if has_proxy else Transport(certificates),
            verify=certificates,
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
            timeout=TIMEOUT,
            limits=_LIMITS,
        )
        self._trusted = trusted

    async def send(self, request: httpx2.Request, *, stream: bool = False, **options: Any) -> httpx2.Response:
        exchange = current()
        if not self._trusted:  # the SDKs add headers of their own from the environment
            headers = {name: value for name, value in request.headers.items() if name in _ANONYMOUS}
            request.headers = httpx2.Headers({**headers, "authorization": f"Bearer {NO_KEY}"})
        options["follow_redirects"] = False  # the client would take any key but `authorization` along
        request.headers["accept-encoding"] = "identity"  # a gateway that compresses holds pieces back
        if exchange is None:
            return await super().send(request, stream=stream, **options)
        if exchange.opening:  # Google's SDK goes on with an unfinished reply, in requests that nothing has reserved for
            raise ConnectionAbortedError("it ended before it was finished")
        if exchange.call.extra:
            del request.headers["content-length"]
            body = merged(json.loads(request.content), exchange.call.extra)
            request = httpx2.Request(
                request.method, request.url, headers=request.headers, json=body, extensions=request.extensions
            )
        if exchange.on_request:
            exchange.on_request(json.loads(request.content))
        response = await super().send(request, stream=True, **options)
        for _ in range(self.max_redirects):
            if response.next_request is None or not _is_same_server(request.url, response.next_request.url):
                break
            await response.aclose()
            request = response.next_request
            response = await super().send(request, stream=True, **options)
        if response.next_request:
            exchange.redirect = str(response.next_request.url.copy_with(query=None))
        response.stream = _Capped(response, exchange)
        if not stream:
            await response.aread()
        return response


def _is_same_server(old: httpx2.URL, new: httpx2.URL) -> bool:
    """A move from HTTP to HTTPS is no move."""
    return (old.host, old.port) == (new.host, new.port) and new.scheme in (old.scheme, "https")


class _Capped(httpx2.AsyncByteStream):
    """A reply that no one watches is streamed too, or a gateway would take a long one for a dead connection. But while
    it only trickles, its pieces are left to gather, since waking up for each costs more than all else in a call."""

    def __init__(self, response: httpx2.Response, exchange: Exchange) -> None:
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        self._stream, self._exchange, self._is_success = response.stream, exchange, response.is_success
        self._rest = response.extensions.get("rest")
        self._encoding = response.headers.pop("content-encoding", None)  # a gateway may compress unasked

    def _chunks(self) -> AsyncIterable[bytes]:
        if not self._encoding:
            return self._stream
        return httpx2.Response(200, headers={"content-encoding": self._encoding}, stream=self._stream).aiter_bytes()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        exchange = self._exchange
        async for chunk in self._chunks():
            if self._is_success and not exchange.opening:
                exchange.opening = chunk[:4000]
            exchange.received(len(chunk))
            yield exchange.on_bytes(chunk)
            if self._rest and exchange.only_the_end_matters and len(chunk) < _TRICKLE:
                await self._rest()
        if last := exchange.on_bytes(b""):
            yield last

    async def aclose(self) -> None:
        await self._stream.aclose()
