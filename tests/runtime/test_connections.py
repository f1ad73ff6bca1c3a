"""What a call comes to when its connection misbehaves, and which way it leaves."""

import asyncio
import gc
import gzip
import json
import socket
import threading
import warnings
from contextlib import contextmanager
from unittest.mock import patch

import aiohttp
import anthropic
import httpx2
import pytest

import lampi
from runtime.models.providers import network, transport
from runtime.models.providers.exchange import Exchange
from tests.servers.provider import _Handler
from tests.servers.script import Raw, Say

ONE = "agent a {}\nlet main x = a x"
OPENING = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"


def event(**fields):
    data = f"data: {json.dumps(fields)}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(data), data)


BEGUN = (
    OPENING
    + event(type="message_start", message={"usage": {"input_tokens": 1}})
    + event(type="content_block_start", index=0, content_block={"type": "text", "text": "Well"})
)


@pytest.fixture
def new_pools(monkeypatch):
    """A pool reads its settings once."""
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up")
    loop = network.kept("loop", network._new_loop)
    with patch.dict(network._process.kept, {"loop": loop}, clear=True):
        yield
        made = dict(network._process.kept)
    network.kept(object(), lambda: made)  # they too stay open until the process ends


@contextmanager
def server_that_sends(data, then_closes):
    """Gives its address, and a function that sends more and may close."""
    accepted = []

    def answer():
        accepted.append(listener.accept()[0])
        accepted[0].recv(1 << 16)
        send(data, then_closes)

    def send(data, then_closes=False):
        accepted[0].sendall(data)
        if then_closes:
            accepted[0].shutdown(socket.SHUT_WR)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}", send
    accepted[0].close()


@pytest.mark.parametrize(
    ("data", "closes", "cause"),
    [
        (b"", True, "Server disconnected"),
        (b"SSH-2.0-other\r\n\r\n", False, "not HTTP"),
        (BEGUN + b"50\r\nhalf", True, "closed before its end"),
    ],
)
def test_a_request_that_has_left_counts_at_its_reservation(serve, data, closes, cause):
    serve()
    with server_that_sends(data, closes) as (address, _):
        result = lampi.run(ONE, 1, base_url=f"http://{address}", attempts=1)
    assert cause in result.error.message and result.cost.usd > 0


def test_a_stream_whose_chunks_turn_to_nonsense_is_not_waited_for(serve):
    serve()
    with server_that_sends(BEGUN, False) as (address, send):

        def spoil(heard):
            if heard.kind == "text":
                send(b"HTTP/1.1 500 Oops\r\n\r\n")

        result = lampi.run(ONE, 1, base_url=f"http://{address}", attempts=1, on_event=spoil)
    assert "closed before its end" in result.error.message and result.cost.usd > 0


@pytest.mark.parametrize(
    ("ending", "outcome"),
    [
        (event(type="message_delta", delta={"stop_reason": "end_turn"}) + b"0\r\n\r\n", "Well"),
        (event(type="error", error={"type": "overloaded_error", "message": "Too busy"}), "Too busy"),
    ],
)
def test_a_stream_that_no_one_watches_is_read_as_soon_as_it_ends_in_any_way(serve, monkeypatch, ending, outcome):
    serve()
    rest, rests = transport._Body.rest, []

    async def end_while_it_rests(body):
        if not rests:
            send(ending, then_closes=True)
        rests.append(await rest(body))

    monkeypatch.setattr(transport._Body, "rest", end_while_it_rests)
    monkeypatch.setattr(transport, "_LONGEST_REST", 1000)
    with server_that_sends(BEGUN, False) as (address, send):
        result = lampi.run(ONE, 1, base_url=f"http://{address}", attempts=1)
    assert (result.value if result.ok else result.error.message).endswith(outcome)


def test_every_request_has_the_headers_that_the_sdk_would_give_it(serve):
    server = serve()
    for text in ("short", "a little longer"):
        assert lampi.run(ONE, text).ok

    async def by_the_sdk():
        async with anthropic.AsyncAnthropic() as client:
            await client.post("/v1/messages", body=server.requests[-1].body, cast_to=httpx2.Response)

    asyncio.run(by_the_sdk())
    differing = ("accept-encoding", "connection", "content-length", "x-stainless-read-timeout")
    first, second, wanted = (seen.headers | dict.fromkeys(differing) for seen in server.requests)
    assert first == second == wanted


@pytest.mark.parametrize("data", [b"", BEGUN])
def test_a_silent_server_is_given_up(new_pools, monkeypatch, data):
    monkeypatch.setattr(transport, "SILENCE", 0.05)
    with server_that_sends(data, False) as (address, _):
        result = lampi.run(ONE, 1, base_url=f"http://{address}", attempts=1)
    assert "Timeout on reading" in result.error.message and result.cost.usd > 0


def test_a_handshake_that_fails_costs_nothing(serve):
    serve()
    with server_that_sends(OPENING, True) as (address, _):
        result = lampi.run(ONE, 1, base_url=f"https://{address}", attempts=1)
    assert ("cannot connect: [SSL" in result.error.message, result.cost.usd) == (True, 0)


@pytest.mark.parametrize(("closings", "value"), [(1, "echo(1)"), (2, None)])
def test_a_connection_that_closes_before_the_request_is_written_costs_nothing(
    serve, model, monkeypatch, closings, value
):
    server, connect, left = serve(), aiohttp.TCPConnector.connect, [True] * closings
    usual = lampi.run(ONE, 1, model=model).cost.usd

    async def closed_just_then(*arguments, **options):
        connection = await connect(*arguments, **options)
        if left and left.pop():
            connection.transport.close()
        return connection

    monkeypatch.setattr(aiohttp.TCPConnector, "connect", closed_just_then)
    result = lampi.run(ONE, 1, model=model, attempts=1)
    assert (result.cost.usd, len(server.requests)) == ((usual, 2) if value else (0, 1))
    assert result.value == value if value else "cannot connect" in result.error.message


def test_a_reply_with_many_headers_that_is_compressed_unasked_has_its_usual_cost(serve, model, monkeypatch):
    def compressed(seen):
        first, rest = seen.speaks.events(Say("said"), seen, 1)
        return Raw([gzip.compress(b"".join(map(seen.speaks.frame, [*first, *rest])))])

    def end_headers(handler, end=_Handler.end_headers):
        for name, value in [("content-encoding", "gzip"), *[("set-cookie", "a=b")] * 200]:
            handler.send_header(name, value)
        end(handler)

    server = serve(["said"])
    usual = lampi.run(ONE, 1, model=model).cost.usd
    server.script = compressed
    monkeypatch.setattr(_Handler, "end_headers", end_headers)
    result = lampi.run(ONE, 1, model=model, attempts=1)
    assert (result.value, result.cost.usd) == ("said", usual)


def test_a_large_request_arrives_whole_and_with_no_warning(serve):
    server, text = serve(), "é" * 600_000
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Sending a large body")
        assert lampi.run(ONE, text, attempts=1).ok
    assert server.requests[0].text == text


def test_deeply_nested_arguments_are_sent_back(serve):
    arguments = {"a": json.loads("[" * 300 + "]" * 300)}
    server = serve([Say(uses=[("look", arguments)]), "done"])
    source = 'tool look : () -> Text { run: \\_. "it" }\nagent a { tools: [look] }\nlet main x = a x'
    assert lampi.run(source, 1, attempts=1).value == "done"
    assert server.requests[1].body["messages"][1]["content"][0]["input"] == arguments


def test_a_kept_connection_keeps_no_conversation(serve, model):
    serve()
    assert lampi.run(ONE, "forget me", model=model).ok
    network.wait_for_network(asyncio.sleep(0))
    gc.collect()
    assert "forget me" not in [found.call.text for found in gc.get_objects() if type(found) is Exchange]


def test_a_server_that_is_not_local_is_reached_through_the_environments_proxy(serve, new_pools, monkeypatch):
    proxy, server = serve(), serve()
    monkeypatch.setenv("http_proxy", proxy.url)
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    url = server.url.replace("127.0.0.1", "127.1")  # the same server, by a name that is not known to be local
    assert lampi.run(ONE, 1, base_url=url).value == "echo(1)"
    assert ([seen.path for seen in proxy.requests], server.requests) == ([f"{url}/v1/messages"], [])
