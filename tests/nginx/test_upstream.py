"""A breaker in the balancer phase, in front of an ordinary upstream block."""

import socket
import socketserver
import threading

import pytest

from ..servers import free_port
from .recipes import FOLLOW, RECORD, admit, upstream

OPEN = "b:trip(600)"


def test_an_open_breaker_answers_503_with_retry_after(guarded, backend):
    gateway = guarded("failure_threshold = 1, cooldown = 600")
    assert gateway.get_recorded("/?status=500") == 500
    rejected = gateway.get("/")
    assert rejected.status == 503
    assert 500 < int(rejected.headers["Retry-After"]) <= 600
    assert "<title>503 Unavailable</title>" in rejected.text
    assert gateway.get_recorded("/", "HEAD") == 503
    gateway.get("/probe")
    assert gateway.get_recorded("/") == 200
    gateway.expect(state="closed", successes=1, failures=1, rejected=2, ignored=0)
    assert len(backend.hits) == 2


def test_a_real_502_stays_one(guarded, backend):
    backend.close()
    gateway = guarded()
    failed = gateway.get("/")
    assert (failed.status, failed.headers["Retry-After"]) == (502, None)
    gateway.expect(failures=1)


def test_nginx_chooses_the_servers_and_its_tries_are_one_call(nginx, backend):
    servers = f"127.0.0.1:{free_port()} max_fails=0; server {backend.address} backup"
    server = FOLLOW + "location / { proxy_pass http://origin; }"
    gateway = nginx("max_concurrent = 1", server, http=upstream(servers))
    gateway.get("/probe")
    assert gateway.get_recorded("/") == 200
    gateway.expect(state="closed", successes=1, failures=0, rejected=0, ignored=0)


def test_a_client_that_leaves_before_the_headers_counts_as_nothing(guarded):
    gateway = guarded("max_concurrent = 1")
    with gateway.send("/?hang=1"):
        gateway.expect(in_flight=1)
        assert gateway.get("/").status == 503
    gateway.expect(in_flight=0, ignored=1, failures=0)


def test_shadow_mode_sends_what_it_would_reject(guarded):
    gateway = guarded("shadow = true", init=OPEN)
    assert gateway.get("/").text == "upstream"
    gateway.expect(rejected=1, successes=0)


def test_admitting_in_both_phases_is_one_call(guarded):
    gateway = guarded("max_concurrent = 1", admit())
    assert [gateway.get_recorded(f"/?status={status}") for status in (200, 500)] == [200, 500]
    gateway.expect(successes=1, failures=1, ignored=0, rejected=0)


@pytest.mark.parametrize(
    ("location", "guard"),
    [(admit("other"), "b"), ("", "other) resty.balance(b"), ("", "b) resty.balance(other")],
    ids=["admitted earlier", "asked first", "asked second"],
)
def test_one_breakers_rejection_is_not_anothers_failure(guarded, location, guard):
    init = OPEN + " other = tripcoil.new('other', b.settings)"
    gateway = guarded("", location, guard=guard, init=init)
    assert gateway.get_recorded("/") == 503
    gateway.expect("other", successes=0, failures=0)


@pytest.fixture
def spare(backends):
    return f"location @spare {{ proxy_pass http://{backends[1].address}; }}"


def test_a_spare_does_not_excuse_the_first_upstream(guarded, backend, spare):
    backend.status = 500
    gateway = guarded("", "proxy_intercept_errors on; error_page 500 = @spare;", spare)
    assert gateway.get_recorded("/") == 200
    gateway.expect(successes=0, failures=1)


@pytest.mark.parametrize("location", ["", admit(phase="rewrite")], ids=["balance", "admit"])
@pytest.mark.parametrize(("status", "headers"), [(200, {}), (502, {}), (503, {"Retry-After": "7"})])
def test_a_spare_answers_a_rejection_in_its_own_words(
    guarded, backends, spare, location, status, headers
):
    backends[1].status, backends[1].headers = status, headers
    gateway = guarded("", location + "error_page 502 503 = @spare;", spare, init=OPEN)
    answer = gateway.get("/")
    assert (answer.status, answer.text) == (status, "upstream")
    assert answer.headers.get_all("Retry-After", []) == list(headers.values())


def test_an_error_page_dresses_a_rejection(guarded):
    page = "location = /sorry { content_by_lua_block { ngx.print('sorry') } }"
    answer = guarded("", "error_page 502 503 /sorry;", page, init=OPEN).get("/")
    assert (answer.status, answer.text) == (503, "sorry")
    assert int(answer.headers["Retry-After"]) > 500


def test_a_rejection_is_counted_once_across_a_redirect(guarded):
    again = "location /again { proxy_pass http://origin; }"
    gateway = guarded("", "error_page 502 /again;", again, init=OPEN)
    assert gateway.get("/").status == 503
    gateway.expect(rejected=1)


def test_ignored_statuses_neither_open_nor_close(guarded):
    gateway = guarded("failure_threshold = 1", guard="b, { ignore_statuses = { 429, 404 } }")
    assert gateway.get_recorded("/?status=429") == 429
    gateway.expect(state="closed", ignored=1)
    gateway.get("/probe")
    assert [gateway.get_recorded(f"/?status={status}") for status in (429, 404)] == [429, 404]
    gateway.expect(state="half_open", ignored=3, successes=0, failures=0)


def test_a_refused_connection_fails_whatever_the_statuses(guarded, backend):
    gateway = guarded(guard="b, { statuses = { 503 }, ignore_statuses = { 502 } }")
    for status in (500, 502, 503):
        gateway.get_recorded(f"/?status={status}")
    gateway.expect(successes=1, ignored=1, failures=1)
    backend.close()
    assert gateway.get_recorded("/") == 502
    gateway.expect(failures=2)


@pytest.mark.parametrize(
    ("options", "status", "value", "seconds"),
    [
        ("retry_after = true", 503, "100", 100),
        ("retry_after = true", 429, "9" * 400, 300),
        ("retry_after = true", 503, "Fri, 01 Jan 2100 00:00:00 GMT", 300),
        ("retry_after = true", 503, "Sat, 01 Jan 2000 00:00:00 GMT", None),
        ("retry_after = true", 503, "0", None),
        ("retry_after = true", 503, "1e3", None),
        ("retry_after = true", 500, "100", None),
        ("", 503, "100", None),
    ],
    ids=["seconds", "huge", "date", "past", "zero", "malformed", "500", "not asked"],
)
def test_retry_after_is_obeyed_on_request(guarded, backend, options, status, value, seconds):
    backend.status, backend.headers = status, {"Retry-After": value}
    gateway = guarded("cooldown_max = 300", guard=f"b, {{ {options} }}")
    assert gateway.get_recorded("/") == status
    gateway.expect(failures=1, state="open" if seconds else "closed")
    if seconds:
        assert seconds - 60 < gateway.stats()["retry_after"] <= seconds


class NoSuchName(socketserver.BaseRequestHandler):
    def handle(self):
        query, link = self.request
        link.sendto(query[:2] + b"\x81\x83" + query[4:], self.client_address)


@pytest.fixture
def resolver():
    with socketserver.UDPServer(("127.0.0.1", 0), NoSuchName) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"resolver 127.0.0.1:{server.server_address[1]} ipv6=off;"
        server.shutdown()


BY_NAME = admit(phase="rewrite") + "set $origin gone.test; proxy_pass http://$origin;"


@pytest.mark.parametrize("handlers", [FOLLOW, RECORD], ids=["filters", "log only"])
@pytest.mark.parametrize(("page", "status"), [("", 502), ("= @spare", 200), ("/page", 502)])
def test_a_name_that_does_not_resolve_fails(nginx, resolver, spare, handlers, page, status):
    location = f"location / {{ {resolver} {BY_NAME} {page and f'error_page 502 {page};'} }}"
    gateway = nginx("", handlers + location + spare + "location /page { return 200; }", workers=1)
    assert gateway.get_recorded("/") == status
    gateway.expect(successes=0, failures=1)


@pytest.mark.parametrize("way", ["balance", "admit"])
def test_a_spare_is_not_blamed_for_a_name_that_did_not_resolve(nginx, resolver, backend, way):
    to_spare = "proxy_pass http://origin;"
    if way == "admit":
        to_spare = f"{admit('other')} proxy_pass http://{backend.address};"
    server = f"""{FOLLOW}
        location / {{ {resolver} {BY_NAME} error_page 502 = @spare; }}
        location @spare {{ {to_spare} }}"""
    init = "other = tripcoil.new('other')"
    gateway = nginx("", server, init, http=upstream(backend.address, "other"), workers=1)
    assert gateway.get_recorded("/") == 200
    gateway.expect(failures=1)
    gateway.expect("other", failures=0, successes=int(way == "balance"))


def test_one_clients_quota_shuts_out_nobody_else(guarded):
    gateway = guarded()
    assert {gateway.get_recorded("/?status=429") for _ in range(40)} == {429}
    assert gateway.get_recorded("/") == 200
    gateway.expect(failures=0, ignored=40)


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_ms_comes_before_retry_after(guarded, backend, status):
    backend.status, backend.headers = status, {"Retry-After": "1", "retry-after-ms": "100000.5"}
    gateway = guarded("cooldown_max = 300", guard="b, { retry_after = true }")
    gateway.get_recorded("/")
    assert 50 < gateway.stats()["retry_after"] <= 100.001


def test_a_client_that_leaves_during_a_lookup_counts_as_nothing(nginx):
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 0))
        resolver = f"resolver 127.0.0.1:{silent.getsockname()[1]};"
        gateway = nginx("", f"{FOLLOW} location / {{ {resolver} {BY_NAME} }}")
        with gateway.send("/"):
            silent.settimeout(30)
            silent.recv(512)
        gateway.expect(failures=0, ignored=1)


@pytest.mark.parametrize("way", ["balance", "admit"])
def test_retry_after_is_obeyed_though_a_spare_answers(nginx, backends, way):
    first, spare = backends[:2]
    first.status, first.headers, spare.headers = 503, {"Retry-After": "100"}, {"Retry-After": "1"}
    guard = "b, { retry_after = true }"
    to_first, on_spare = "proxy_pass http://origin;", "rewrite_by_lua_block { resty.record() }"
    if way == "admit":
        to_first = f"{admit(guard)} proxy_pass http://{first.address};"
    server = f"""{FOLLOW}
        location / {{ proxy_intercept_errors on; error_page 503 = @spare; {to_first} }}
        location @spare {{ {on_spare} proxy_pass http://{spare.address}; }}"""
    gateway = nginx("", server, http=upstream(first.address, guard))
    assert gateway.get_recorded("/") == 200
    gateway.expect(state="open", reason="retry_after", failures=1)
    assert gateway.stats()["retry_after"] > 50
