"""HTTP/2 and HTTP/3 clients, whose streams end without their connections."""

import asyncio
import contextlib
import socket
import ssl

import h2.connection
import h2.events
import pytest
import trustme
from aioquic.asyncio import QuicConnectionProtocol
from aioquic.h3.connection import H3_ALPN, H3Connection
from aioquic.quic.configuration import QuicConfiguration
from aioquic.quic.connection import QuicConnection

from ..servers import free_port, wait_for
from .harness import has
from .recipes import FOLLOW, upstream

H3_REQUEST_CANCELLED = 0x10C


def headers(path):
    return [(b":method", b"GET"), (b":scheme", b"https"), (b":authority", b"a"), (b":path", path)]


class Http2:
    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=30)
        self.http = h2.connection.H2Connection()
        self.http.initiate_connection()

    def request(self, path):
        stream = self.http.get_next_available_stream_id()
        self.http.send_headers(stream, headers(path.encode()), end_stream=True)
        self.socket.sendall(self.http.data_to_send())
        return stream

    def await_body(self, stream):
        while not any(
            isinstance(event, h2.events.DataReceived) and event.stream_id == stream
            for event in self.http.receive_data(self.socket.recv(65536))
        ):
            pass

    def cancel(self, stream):
        self.http.reset_stream(stream)
        self.socket.sendall(self.http.data_to_send())

    def close(self):
        self.socket.close()


class Quic(QuicConnectionProtocol):
    def __init__(self):
        settings = QuicConfiguration(alpn_protocols=H3_ALPN, verify_mode=ssl.CERT_NONE)
        self.quic = QuicConnection(configuration=settings)
        super().__init__(self.quic)
        self.http, self.begun = H3Connection(self.quic), set()

    def quic_event_received(self, event):
        parts = self.http.handle_event(event)
        self.begun |= {part.stream_id for part in parts if getattr(part, "data", None)}


class Http3:
    def __init__(self, port):
        self.runner = asyncio.Runner()
        self.runner.run(asyncio.wait_for(self.connect(port), 30))

    async def connect(self, port):
        loop = asyncio.get_running_loop()
        self.transport, self.link = await loop.create_datagram_endpoint(Quic, ("127.0.0.1", 0))
        self.link.connect(("127.0.0.1", port))
        await self.link.wait_connected()

    def pump(self):
        self.link.transmit()
        self.runner.run(asyncio.sleep(0.02))

    def request(self, path):
        stream = self.link.quic.get_next_available_stream_id()
        self.link.http.send_headers(stream, headers(path.encode()), end_stream=True)
        self.pump()
        return stream

    def await_body(self, stream):
        wait_for(lambda: self.pump() or stream in self.link.begun)

    def cancel(self, stream):
        self.link.quic.stop_stream(stream, H3_REQUEST_CANCELLED)
        self.pump()

    def close(self):
        self.link.close()
        self.transport.close()
        self.pump()
        self.runner.close()


@pytest.fixture(params=[Http2, Http3])
def protocol(request):
    if request.param is Http3 and not has("http_v3_module"):
        pytest.skip("this nginx has no HTTP/3")
    return request.param


@pytest.fixture
def connected(nginx, backend, protocol, tmp_path):
    port, pem = free_port(), tmp_path / "pem"
    trustme.CA().issue_cert("a").private_key_and_cert_chain_pem.write_to_path(pem)
    http = f"""{upstream(backend.address)} server {{
        listen 127.0.0.1:{port} {"http2" if protocol is Http2 else "quic"};
        ssl_certificate {pem}; ssl_certificate_key {pem};
        {FOLLOW} location / {{
            proxy_http_version 1.1; proxy_buffering off; proxy_pass http://origin;
        }}
    }}"""
    gateway = nginx("failure_threshold = 99, max_concurrent = 99", "", http=http, workers=1)
    with contextlib.closing(protocol(port)) as client:
        yield gateway, client


@pytest.mark.parametrize("body", ["cut", "cut_chunks"], ids=["with a length", "without"])
def test_clients_that_cancel_a_healthy_response_are_no_failures(connected, backend, body):
    gateway, client = connected
    for _ in range(5):
        stream = client.request(f"/?body={body}&stall=1&then=1%0D%0Ax%0D%0A")
        client.await_body(stream)
        client.cancel(stream)
    backend.released.set()
    gateway.expect(successes=0, failures=0, ignored=5, in_flight=0)


def test_each_stream_of_a_connection_is_judged_by_its_own_answer(connected):
    gateway, client = connected
    for query in ("body=whole", "body=chunks", "status=500", "body=cut", "body=cut_chunks"):
        client.await_body(client.request(f"/?{query}"))
    gateway.expect(successes=2, failures=3, ignored=0, in_flight=0)
