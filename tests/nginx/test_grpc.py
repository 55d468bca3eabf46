"""grpc_pass between a real gRPC client and server."""

import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from ..servers import free_port
from .recipes import FOLLOW, RECORD, admit, upstream

OUTAGES = ["UNAVAILABLE", "DEADLINE_EXCEEDED", "INTERNAL"]
ANSWERS = ["OK", "NOT_FOUND", "INVALID_ARGUMENT"]


def reply(request, context):
    """Ends with the code that is asked for: in trailers after a message, or else in the headers."""
    code, place = request.decode().split()
    if place == "trailers":
        yield b"message"
    context.set_code(grpc.StatusCode[code])


@pytest.fixture
def origin():
    with ThreadPoolExecutor(2) as threads:
        methods = {"Reply": grpc.unary_stream_rpc_method_handler(reply)}
        server = grpc.server(threads, [grpc.method_handlers_generic_handler("test", methods)])
        address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        yield address
        server.stop(0).wait()


@pytest.fixture
def proxy(nginx, origin):
    """Start a gateway, and give it with a function that returns a call's code."""

    def run(location=FOLLOW + "grpc_pass origin;", guard="b", origin=origin):
        address = f"127.0.0.1:{free_port()}"
        http = f"server {{ listen {address} http2; location / {{ {location} }} }}"
        gateway = nginx("", "", http=upstream(origin, guard) + http, workers=1)

        def call(code, place="trailers"):
            with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
                stream = channel.unary_stream("/test/Reply")(f"{code} {place}".encode(), timeout=30)
                try:
                    list(stream)
                except grpc.RpcError as error:
                    return error.code().name
                return "OK"

        gateway.grpc_address = address
        return gateway, call

    return run


@pytest.mark.parametrize("place", ["headers", "trailers"])
@pytest.mark.parametrize("filters", [True, False], ids=["filters", "log only"])
def test_only_the_codes_of_an_outage_fail(proxy, origin, place, filters):
    gateway, call = proxy() if filters else proxy(f"{admit()} {RECORD} grpc_pass {origin};")
    assert [call(code, place) for code in ANSWERS] == ANSWERS
    gateway.expect(successes=3, failures=0)
    assert [call(code, place) for code in OUTAGES] == OUTAGES
    gateway.expect(successes=3, failures=3)


@pytest.mark.parametrize(("guard", "failures"), [("b", 0), ("b, { statuses = { 429 } }", 1)])
def test_resource_exhausted_counts_as_429_does(proxy, guard, failures):
    gateway, call = proxy(guard=guard)
    call("RESOURCE_EXHAUSTED")
    gateway.expect(ignored=1 - failures, failures=failures)


def test_a_probe_does_not_pass_on_headers_that_name_an_outage(proxy):
    gateway, call = proxy()
    gateway.get("/probe")
    call("UNAVAILABLE", "headers")
    gateway.expect(reason="probe_failed")


def test_a_rejection_is_unavailable(proxy):
    gateway, call = proxy()
    gateway.stats("b:trip(600)%20or%20b")
    assert call("OK") == "UNAVAILABLE"
    gateway.expect(rejected=1, failures=0)


def frame(kind, flags, stream, payload=b""):
    return struct.pack(">I", len(payload))[1:] + struct.pack(">BBI", kind, flags, stream) + payload


@pytest.mark.parametrize(("end", "failures"), [("close", 1), ("reset", 0), ("cancel", 0)])
def test_a_broken_stream_fails_only_if_nginx_shows_who_broke_it(proxy, end, failures):
    settings, reset = frame(4, 0, 0), frame(3, 0, 1, struct.pack(">I", 2))
    headers = frame(1, 4, 1, b"\x88\x0f\x10\x10application/grpc")
    message = frame(0, 0, 1, b"\0\0\0\0\x02hi")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        gateway, _ = proxy(origin=f"127.0.0.1:{listener.getsockname()[1]}")
        options = [("grpc.enable_http_proxy", 0)]
        with grpc.insecure_channel(gateway.grpc_address, options) as channel:
            stream = channel.unary_stream("/test/Reply")(b"", timeout=30)
            with listener.accept()[0] as server:
                server.recv(4096)
                server.sendall(settings + headers + message)
                assert next(stream) == b"hi"
                if end == "close":
                    server.shutdown(socket.SHUT_WR)
                elif end == "reset":
                    server.sendall(reset)
                else:
                    stream.cancel()
                gateway.expect(failures=failures, ignored=1 - failures)
