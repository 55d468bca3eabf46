"""A breaker behind proxy_cache, which only hears of the requests that go upstream."""

import pytest

from ..servers import wait_for
from .recipes import CACHE

OPEN = "b:trip(600)%20or%20b"
BACKGROUND = "proxy_cache_use_stale updating; proxy_cache_background_update on;"


def seen(response):
    return response.status, response.headers["X-Cache"]


def prime(gateway, path="/page"):
    assert gateway.get_recorded(path) == 200
    gateway.expect(successes=1)


def test_hits_are_not_calls(guarded):
    gateway = guarded("", CACHE)
    prime(gateway)
    assert [seen(gateway.get("/page")) for _ in range(3)] == [(200, "HIT")] * 3
    gateway.expect(successes=1, ignored=0)


def test_a_hit_leaves_the_probe_even_while_it_is_being_read(guarded):
    gateway = guarded("", CACHE)
    prime(gateway, "/?body=big")
    gateway.get("/probe")
    assert seen(gateway.get("/?body=big")) == (200, "HIT")
    with gateway.send("/?body=big") as unread:
        assert b"X-Cache: HIT" in unread.recv(1000)
        gateway.expect(state="half_open")
        assert seen(gateway.get("/new")) == (200, "MISS")
        gateway.expect(state="closed")


def test_a_fresh_hit_is_served_while_open(guarded):
    gateway = guarded("", CACHE)
    prime(gateway)
    gateway.stats(OPEN)
    assert [seen(gateway.get(path)) for path in ("/page", "/new")] == [(200, "HIT"), (503, "MISS")]


@pytest.fixture
def expired(guarded, backend):
    """Start a gateway whose cache has /page, though nginx counts it as expired."""

    def run(location):
        backend.headers = {"X-Accel-Expires": "@1", "ETag": '"1"'}
        backend.body = "whole"
        gateway = guarded("", CACHE + location)
        prime(gateway)
        return gateway

    return run


def test_a_stale_page_answers_in_place_of_a_rejection(expired, backend):
    gateway = expired("proxy_cache_use_stale error;")
    gateway.stats(OPEN)
    stale = gateway.get("/page")
    assert (*seen(stale), stale.text) == (200, "STALE", "upstream")
    assert "Retry-After" not in stale.headers
    assert len(backend.hits) == 1
    gateway.expect(rejected=1, failures=0)


def test_a_failure_that_a_stale_page_hides_still_counts(expired, backend):
    gateway = expired("proxy_cache_use_stale http_500;")
    backend.status = 500
    assert seen(gateway.get("/page")) == (200, "STALE")
    gateway.expect(successes=1, failures=1)


def test_retry_after_is_obeyed_though_a_stale_page_answers(guarded, backend):
    first = CACHE + "proxy_intercept_errors on; error_page 429 502 503 504 = @stale;"
    stale = f"""location @stale {{ {CACHE}
        rewrite_by_lua_block {{ resty.record() }}
        proxy_cache_use_stale error timeout http_429 http_502 http_503 http_504;
        proxy_pass http://origin;
    }}"""
    backend.headers, backend.body = {"X-Accel-Expires": "@1"}, "whole"
    gateway = guarded("", first, stale, "b, { retry_after = true }")
    prime(gateway)
    backend.status, backend.headers = 503, {"Retry-After": "100"}
    assert [seen(gateway.get("/page")) for _ in range(2)] == [(200, "STALE")] * 2
    gateway.expect(state="open", reason="retry_after", failures=1)
    assert len(backend.hits) == 2


def test_a_revalidation_succeeds(expired, backend):
    gateway = expired("proxy_cache_revalidate on;")
    backend.status = 304
    assert seen(gateway.get("/page")) == (200, "REVALIDATED")
    gateway.expect(successes=2, failures=0)


@pytest.mark.parametrize(
    ("status", "body", "failures"), [(200, "whole", 0), (200, "chunks", 0), (500, "whole", 1)]
)
def test_a_background_update_counts_by_its_status(expired, backend, status, body, failures):
    gateway = expired(BACKGROUND)
    backend.status, backend.body = status, body
    assert seen(gateway.get("/page")) == (200, "STALE")
    gateway.expect(successes=2 - failures, failures=failures, ignored=0)


def test_background_updates_open_the_circuit_and_close_it(expired, backend):
    gateway = expired(BACKGROUND)
    backend.status = 500

    def served_until(state):
        assert gateway.get("/page").text == "upstream"
        return gateway.stats()["state"] == state

    wait_for(lambda: served_until("open"))
    backend.status = 200
    gateway.get("/probe")
    wait_for(lambda: served_until("closed"))
