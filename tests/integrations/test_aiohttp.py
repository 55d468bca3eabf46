"""What is particular to aiohttp."""

import asyncio
import pickle

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

import tripcoil

from .clients import FAILURE, IGNORED, SUCCESS, Aiohttp, counts


@pytest.fixture
def kind():
    return Aiohttp


@pytest.mark.parametrize("path", ["hang", "body/length/pause"])
def test_a_socket_timeout_is_a_failure(connect, server, path):
    client = connect()
    with pytest.raises(aiohttp.SocketTimeoutError):
        client.get(f"{server.url}/{path}", timeout=aiohttp.ClientTimeout(sock_read=0.1))
    assert counts(client.group[server.url]) == FAILURE


def test_a_connect_timeout_in_the_connectors_queue_is_ignored(connect, server):
    client = connect(connections=1)
    held = client.open(f"{server.url}/body/length/pause")
    with pytest.raises(aiohttp.ConnectionTimeoutError):
        client.get(server.url, timeout=aiohttp.ClientTimeout(connect=0.05))
    assert counts(client.group[server.url]) == IGNORED
    held.close()


@pytest.mark.parametrize("timeout", [30, None])
def test_the_call_that_trips_keeps_its_error_when_the_sessions_second_try_is_rejected(
    connect, server, timeout
):
    client = connect(failure_threshold=2)

    async def drop_thrice():
        lost = aiohttp.ServerDisconnectedError
        for error in lost, lost, tripcoil.CircuitOpenError:
            with pytest.raises(error):
                await client.fetch(f"{server.url}/drop", timeout)

    client.run(drop_thrice())
    stats = client.group[server.url].stats()
    assert (len(server.requests), stats.failures, stats.rejected) == (3, 2, 2)


def test_a_middlewares_retries_are_one_failure_and_a_request_cannot_drop_the_guard(connect, server):
    async def thrice(request, handler):
        for _ in range(2):
            (await handler(request)).release()
        return await handler(request)

    client = connect()
    client.get(f"{server.url}/status/503", middlewares=[thrice])
    client.get(server.url, middlewares=())
    assert (len(server.requests), counts(client.group[server.url])) == (4, (1, 1, 2))


def test_the_middleware_works_alone_and_a_session_is_guarded_once(server, run):
    middleware = tripcoil.aiohttp.BreakerMiddleware()

    async def fetch():
        async with aiohttp.ClientSession(middlewares=[middleware]) as session:
            await (await session.get(server.url)).read()
            with pytest.raises(ValueError, match="already guarded"):
                tripcoil.aiohttp.guard(session)
        async with aiohttp.ClientSession() as session:
            tripcoil.aiohttp.guard(session)
            await (await session.get(server.url, middlewares=[middleware])).read()
            with pytest.raises(ValueError, match="already guarded"):
                tripcoil.aiohttp.guard(session)

    run(fetch())
    assert counts(middleware.group[server.url]) == (2, 0, 0)
    with pytest.raises(TypeError, match="session must be"):
        tripcoil.aiohttp.guard(aiohttp)


def test_a_connection_that_is_lost_during_an_upload_is_a_failure(connect, server):
    client = connect()
    with pytest.raises(aiohttp.ClientError):
        client.get(f"{server.url}/drop", method="POST", data=(bytes(65536) for _ in range(9999)))
    assert counts(client.group[server.url]) == FAILURE


@pytest.mark.parametrize("ending", ["closed", "neglected", "read late"])
def test_a_total_timeout_that_passes_while_nobody_waits_is_no_failure(
    connect, server, patience, ending
):
    client = connect()

    async def dawdle():
        timeout = aiohttp.ClientTimeout(total=30)
        async with client.session.get(f"{server.url}/body/length/pause", timeout=timeout) as held:
            await held.content.readexactly(1)
            held._timer.timeout()
            if ending == "neglected":
                patience(0)
                await client.fetch(f"{server.url}/status/500")
            elif ending == "read late":
                with pytest.raises(TimeoutError):
                    await held.read()

    client.run(dawdle())
    assert counts(client.group[server.url])[:2] == (1, ending == "neglected")


def test_a_read_that_the_caller_gives_up_on_and_repeats_is_still_judged(connect, server):
    client = connect()

    async def poll():
        async with client.session.get(f"{server.url}/body/length/late-cut") as response:
            await response.content.readexactly(5)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(response.content.readany(), 0.01)
            server.resume.set()
            with pytest.raises(aiohttp.ClientPayloadError):
                await response.content.readany()

    client.run(poll())
    assert counts(client.group[server.url]) == FAILURE


def test_a_rejection_has_a_connector_errors_attributes(connect, server):
    client = connect(proxy=server.url.replace("//", "//user:secret@"))
    client.group[server.url].trip()
    with pytest.raises(aiohttp.ClientConnectorError) as caught:
        client.get(server.url)
    assert b"secret" not in pickle.dumps(caught.value)
    for error in caught.value, pickle.loads(pickle.dumps(caught.value)):
        assert (error.host, error.port, error.ssl) == ("127.0.0.1", server.server_port, True)
        assert isinstance(error.os_error, OSError)


def test_a_cut_in_a_response_that_is_never_released_counts_at_the_next_request(connect, server):
    client = connect(failure_threshold=1)
    response = client.run(client.session.get(f"{server.url}/body/length/late-cut"))
    server.resume.set()
    with pytest.raises(aiohttp.ClientPayloadError):
        client.run(response.content.read())
    with pytest.raises(tripcoil.CircuitOpenError):
        client.get(server.url)
    response.close()
    assert counts(client.group[server.url]) == FAILURE


def test_a_half_read_response_that_is_dropped_gives_way(connect, server, patience):
    patience(0)
    client = connect(max_concurrent=1)
    client.open(f"{server.url}/body/length/pause").read()
    assert client.get(server.url).status == 200


def test_a_websocket_counts_at_its_handshake(connect):
    client = connect(max_concurrent=1)

    async def greet(request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_str("hello")
        await socket.receive()
        return socket

    async def talk():
        async with RawTestServer(greet) as server:
            url = f"ws://127.0.0.1:{server.port}"
            async with client.session.ws_connect(url) as socket:
                assert await socket.receive_str() == "hello"
                assert counts(client.group[url]) == SUCCESS
                assert client.group[url].stats().in_flight == 0

    client.run(talk())
