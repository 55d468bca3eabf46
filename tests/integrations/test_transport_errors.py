"""Broken TLS and HTTP/2, whose errors a client may let through unwrapped, and trio."""

import asyncio
import contextlib
import os
import socket
import ssl
import threading

import h2.config
import h2.connection
import h2.events
import h2.exceptions
import httpx
import httpx2
import pytest
import trio
import trustme

import tripcoil.httpx
import tripcoil.httpx2

from .clients import ALL, BARE_TLS, FAILURE, IGNORED, SUCCESS, Urllib3, counts
from .server import Handler

BAD_RECORD = b"\x17\x03\x03\x00\x20" + bytes(32)


class Garbling(Handler):
    def serve_garble(self, when):
        if when == "body":
            self.begin(200, {"Content-Length": 10})
            self.wfile.write(b"first")
        os.write(self.connection.fileno(), BAD_RECORD)
        self.server.resume.wait()


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    made = trustme.CA()
    made.path = str(tmp_path_factory.mktemp("tls") / "ca.pem")
    made.cert_pem.write_to_path(made.path)
    return made


@pytest.fixture
def secure(serve, authority):
    def start(demand_certificate=False):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(tls)
        if demand_certificate:
            authority.configure_trust(tls)
            tls.verify_mode = ssl.CERT_REQUIRED
        server = serve(tls)
        server.RequestHandlerClass = Garbling
        return server

    return start


@pytest.mark.parametrize("fault", ["garble/headers", "garble/body", "certificate"])
def test_a_tls_error_is_a_failure(connect, secure, authority, fault):
    server = secure(demand_certificate=fault == "certificate")
    client = connect(authority=authority.path)
    with pytest.raises((ssl.SSLError, *client.error)) as caught:
        client.get(f"{server.url}/{fault}", method="POST")
    assert counts(client.group[server.url]) == FAILURE
    assert client.module.is_outage(caught.value)


@pytest.mark.parametrize("kind", [kind for kind in ALL if kind is not Urllib3])
@pytest.mark.parametrize(("status", "expected"), [(404, False), (429, False), (503, True)])
def test_is_outage_judges_raise_for_status(connect, server, status, expected):
    client = connect()
    response = client.session.get(f"{server.url}/status/{status}")
    response = client.run(response) if hasattr(client, "run") else response
    with pytest.raises(client.error) as caught:
        response.raise_for_status()
    assert client.module.is_outage(caught.value) is expected


def test_is_outage_serves_a_plain_breaker(connect, refused):
    client = connect(failure_threshold=1)
    breaker = tripcoil.Breaker("plain", errors=client.module.is_outage)
    for expected in True, False:  # the second is a rejection
        with pytest.raises(client.connection_error) as caught:
            breaker.call(client.get, refused)
        assert client.module.is_outage(caught.value) is expected
    assert counts(breaker) == (0, 1, 1)
    assert not any(map(client.module.is_outage, [KeyError(), FileNotFoundError()]))


def speak_http2(listener, answered):
    """Serves one connection. /short and /late-short promise more bytes than they send."""
    with contextlib.suppress(OSError), listener.accept()[0] as peer:
        state = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
        state.initiate_connection()
        while data := peer.recv(65536):
            for event in state.receive_data(data):
                if not isinstance(event, h2.events.RequestReceived):
                    continue
                path, stream = dict(event.headers)[b":path"], event.stream_id
                length = "10" if path.endswith(b"short") else "5"
                state.send_headers(stream, [(":status", "200"), ("content-length", length)])
                if path.startswith(b"/late"):
                    peer.sendall(state.data_to_send())
                    answered.wait()
                if path.endswith(b"reset"):
                    state.reset_stream(stream, 2)
                else:
                    state.send_data(stream, b"first", end_stream=True)
            peer.sendall(state.data_to_send())


@pytest.fixture(params=[httpx, httpx2], ids=["httpx", "httpx2"])
def library(request):
    return request.param


def fetch(library, loop, url, guard, on_headers=lambda: None, headers=None, **arguments):
    async def fetch_async():
        async with library.AsyncClient(timeout=30, **arguments) as client:
            guard(client)
            async with client.stream("GET", url, headers=headers) as response:
                on_headers()
                await response.aread()
                return response

    if loop != "sync":
        return trio.run(fetch_async) if loop == "trio" else asyncio.run(fetch_async())
    with library.Client(timeout=30, **arguments) as client:
        guard(client)
        with client.stream("GET", url, headers=headers) as response:
            on_headers()
            response.read()
            return response


@pytest.fixture
def group():
    return tripcoil.Group("test")


@pytest.fixture
def guard(library, group):
    return lambda client: getattr(tripcoil, library.__name__).guard(client, group=group)


@pytest.mark.parametrize("loop", ["sync", "asyncio", "trio"])
@pytest.mark.parametrize(
    ("path", "outcome"),
    [
        ("whole", SUCCESS),
        ("short", FAILURE),
        ("late-short", FAILURE),
        ("late-reset", FAILURE),
        ("bad-header", IGNORED),
    ],
)
def test_http2(library, group, guard, loop, path, outcome):
    answered = threading.Event()
    headers = {"te": "gzip"} if path == "bad-header" else None
    errors = library.ProtocolError, h2.exceptions.H2Error
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        threading.Thread(target=speak_http2, args=(listener, answered), daemon=True).start()
        only_http2 = {"http1": False, "http2": True, "verify": BARE_TLS}
        with contextlib.nullcontext() if outcome == SUCCESS else pytest.raises(errors):
            fetch(library, loop, f"{url}/{path}", guard, answered.set, headers, **only_http2)
    assert counts(group[url]) == outcome


@pytest.mark.parametrize("path", ["garble/headers", "garble/body", "body/chunked/cut"])
def test_trio_counts_a_broken_connection(library, group, guard, secure, authority, path):
    server, tls = secure(), ssl.create_default_context(cafile=authority.path)
    with pytest.raises(library.TransportError):
        fetch(library, "trio", f"{server.url}/{path}", guard, verify=tls)
    assert counts(group[server.url]) == FAILURE


def test_trio_counts_a_cancellation_as_nothing(library, group, guard, server):
    async def give_up():
        async with library.AsyncClient(verify=BARE_TLS) as client, trio.open_nursery() as nursery:
            guard(client)
            nursery.start_soon(client.get, f"{server.url}/hang")
            await trio.to_thread.run_sync(server.arrived.wait)
            nursery.cancel_scope.cancel()

    trio.run(give_up)
    assert counts(group[server.url]) == IGNORED
