"""A real outage, seen through a Python service and a gateway with a cache and a password."""

import contextlib
import http.client
import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from ..servers import free_port, gunicorn, wait_for
from .harness import ROOT
from .recipes import CACHE, CACHE_PATH, FOLLOW, upstream
from .test_access import DENIED, PASSWORD, SIGNED_IN

WAYS = ("aio", "executor", "dependency")


@contextlib.contextmanager
def serving(address):
    with ThreadPoolExecutor(2) as threads:
        methods = {"Echo": grpc.unary_unary_rpc_method_handler(lambda request, _: request)}
        server = grpc.server(threads, [grpc.method_handlers_generic_handler("test", methods)])
        server.add_insecure_port(address)
        server.start()
        try:
            yield
        finally:
            server.stop(0).wait()


@pytest.fixture
def service():
    """The service's address, and the one at which it expects its backend."""
    backend = f"127.0.0.1:{free_port()}"
    with gunicorn("-k", "asgi", "tests.nginx.service:app", cwd=ROOT, BACKEND=backend) as (_, port):
        yield f"127.0.0.1:{port}", backend


def breakers(address):
    with contextlib.closing(http.client.HTTPConnection(address, timeout=30)) as connection:
        connection.request("GET", "/breakers")
        return json.load(connection.getresponse())


def test_every_breaker_opens_in_an_outage_and_recovers_after_it(nginx, service):
    address, backend = service
    location = f"location / {{ {DENIED} {PASSWORD} {CACHE} proxy_pass http://origin; }}"
    settings = "failure_threshold = 6, cooldown = 0.5, cooldown_factor = 1"
    gateway = nginx(settings, FOLLOW + location, http=CACHE_PATH + upstream(address), workers=2)
    (gateway.folder / "users").write_text("ada:{PLAIN}secret\n")
    pages = itertools.count()

    def new_pages():
        return [gateway.get(f"/{way}?{next(pages)}", SIGNED_IN) for way in WAYS]

    with serving(backend):
        assert [gateway.get(f"/{way}", SIGNED_IN).text for way in WAYS] == ["fresh"] * 3
    gateway.expect(successes=3)

    assert {page.status for page in new_pages() + new_pages()} == {503}
    wait_for(lambda: all(opened for _, opened in breakers(address).values()))
    wait_for(lambda: any("Retry-After" in page.headers for page in new_pages()))
    cached = gateway.get("/aio", SIGNED_IN)
    assert (cached.text, cached.headers["X-Cache"]) == ("fresh", "HIT")
    assert [gateway.get(path).status for path in ("/aio", "/aio?new")] == [401, 401]
    gateway.expect(successes=3)

    with serving(backend):
        wait_for(lambda: [page.text for page in new_pages()] == ["fresh"] * 3, 60)
        assert {page.status for _ in range(5) for page in new_pages()} == {200}
    assert {state for state, _ in breakers(address).values()} == {"closed"}
    gateway.expect(state="closed")
