"""What is particular to aiohttp."""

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


def test_the_sessions_own_second_try_is_a_call_and_stops_at_a_rejection(connect, server):
    client = connect(failure_threshold=3)
    with pytest.raises(aiohttp.ServerDisconnectedError):
        client.get(f"{server.url}/drop")
    with pytest.raises(tripcoil.CircuitOpenError):
        client.get(f"{server.url}/drop")
    stats = client.group[server.url].stats()
    assert (len(server.requests), stats.failures, stats.rejected) == (3, 3, 1)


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
    with pytest.raises(tripcoil.BulkheadFullError):
        client.get(server.url)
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
