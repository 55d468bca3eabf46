"""`admit` and `record` around `proxy_pass`, without an upstream block."""

import time

import pytest

from ..servers import free_port
from .harness import configuration
from .recipes import FOLLOW, RECORD, admit, upstream


def proxy(to, extra="", path="/", guard="b"):
    return f"location {path} {{ {admit(guard)} {extra} proxy_pass http://{to}; }}\n"


def test_an_open_breaker_answers_503_with_retry_after(nginx, backend):
    gateway = nginx("failure_threshold = 1, cooldown = 600", RECORD + proxy(backend.address))
    assert gateway.get_recorded("/?status=500") == 500
    rejected = gateway.get("/")
    assert rejected.status == 503
    assert 500 < int(rejected.headers["Retry-After"]) <= 600
    gateway.get("/probe")
    assert gateway.get_recorded("/") == 200
    gateway.expect(state="closed", successes=1, failures=1, rejected=1)


def test_a_failure_is_named_by_its_status(nginx, backend):
    refusing = proxy(f"127.0.0.1:{free_port()}", "", "/x")
    gateway = nginx("timed = true", RECORD + proxy(backend.address) + refusing)
    gateway.get_recorded("/?status=507")
    gateway.expect(last_error="507")
    gateway.get_recorded("/x")
    gateway.expect(last_error="502", consecutive_failures=2)
    assert gateway.stats()["latency_p99"] > 0


def test_5xx_fails_and_429_counts_as_nothing(nginx, backend):
    gateway = nginx(
        "", RECORD + proxy(backend.address) + proxy(f"127.0.0.1:{free_port()}", "", "/x")
    )
    for status in (200, 302, 404):
        gateway.get_recorded(f"/?status={status}")
    gateway.expect(successes=3, failures=0)
    for path in ("/?status=429", "/?status=500", "/?status=503", "/x"):
        gateway.get_recorded(path)
    gateway.expect(successes=3, failures=3, ignored=1)


def test_statuses_replace_the_defaults(nginx, backend):
    record = "log_by_lua_block { resty.record({ statuses = { 404 } }) }"
    gateway = nginx("", record + proxy(backend.address))
    for status in (404, 500, 429):
        gateway.get_recorded(f"/?status={status}")
    gateway.expect(successes=1, failures=1, ignored=1)


def test_the_last_of_several_tries_decides(nginx, backend):
    servers = f"server 127.0.0.1:{free_port()} max_fails=0; server {backend.address} backup;"
    gateway = nginx("", RECORD + proxy("both"), http=f"upstream both {{ {servers} }}")
    assert gateway.get_recorded("/") == 200
    gateway.expect(successes=1, failures=0)


def test_an_upstream_500_fails_though_the_client_gets_200(nginx, backend):
    intercept = "proxy_intercept_errors on; error_page 500 =200 /sorry;"
    sorry = f"location /sorry {{ {admit()} content_by_lua_block {{ ngx.print('sorry') }} }}"
    gateway = nginx("max_concurrent = 1", RECORD + proxy(backend.address, intercept) + sorry)
    assert gateway.get_recorded("/?status=500") == 200
    gateway.expect(successes=0, failures=1, ignored=0, rejected=0, in_flight=0)


@pytest.mark.parametrize("query", ["status=500", "redirect=/second"], ids=["error_page", "accel"])
def test_a_probe_is_admitted_and_recorded_once_across_a_redirect(nginx, backend, query):
    first = proxy(backend.address, "proxy_intercept_errors on; error_page 500 = /second;")
    record_twice = "log_by_lua_block { resty.record() resty.record() }"
    gateway = nginx("", record_twice + first + proxy(backend.address + "/?", "", "/second"))
    gateway.get("/probe")
    assert gateway.get_recorded("/?" + query) == 200
    assert len(backend.hits) == 2
    failed = int(query == "status=500")
    gateway.expect(successes=1 - failed, failures=failed, ignored=0, rejected=0)


def test_a_second_upstream_under_the_same_breaker_can_still_fail(nginx, backend):
    second = proxy(backend.address + "/?status=500", "", "= /second")
    gateway = nginx("", RECORD + proxy(backend.address) + second)
    assert gateway.get_recorded("/?redirect=/second") == 500
    gateway.expect(successes=0, failures=1)


def test_a_second_upstream_with_its_own_breaker_does_not_excuse_the_first(nginx, backends):
    backends[0].status = 500
    first = proxy(backends[0].address, "proxy_intercept_errors on; error_page 500 = /spare;")
    second = proxy(backends[1].address, "", "/spare", "spare")
    gateway = nginx("", RECORD + first + second, "spare = tripcoil.new('spare', b.settings)")
    assert gateway.get_recorded("/") == 200
    gateway.expect(successes=0, failures=1)
    gateway.expect("spare", successes=1, failures=0)


def test_a_rejection_is_counted_once_across_a_redirect(nginx, backend):
    server = proxy(backend.address, "error_page 503 /again;") + proxy(backend.address, "", "/again")
    gateway = nginx("", RECORD + server, "b:force_open()")
    rejected = gateway.get("/")
    assert (rejected.status, rejected.headers["Retry-After"]) == (503, None)
    gateway.expect(rejected=1)


def test_the_gateways_own_502_counts_as_nothing(nginx):
    server = f"location / {{ {admit()} content_by_lua_block {{ ngx.exit(502) }} }}"
    gateway = nginx("", RECORD + server)
    gateway.get("/probe")
    assert gateway.get_recorded("/") == 502
    gateway.expect(state="half_open", failures=0, ignored=1)


def test_a_request_that_ends_where_nothing_records_frees_its_place(nginx, backend):
    redirect = "proxy_intercept_errors on; error_page 500 /unrecorded;"
    server = proxy(backend.address, RECORD + redirect) + "location /unrecorded { return 204; }"
    gateway = nginx("max_concurrent = 1", server, "collectgarbage('stop')")
    gateway.expected_trouble = "never recorded"
    gateway.get("/probe")
    gateway.get_recorded("/?status=500")
    gateway.expect(state="half_open", ignored=1, in_flight=0)


def test_a_request_never_records_for_an_earlier_one(nginx, backend):
    unguarded = f"location /unguarded {{ {RECORD} proxy_pass http://{backend.address}; }}"
    gateway = nginx("", proxy(backend.address) + unguarded, workers=1)
    gateway.expected_trouble = "never recorded"
    for _ in range(10):
        gateway.get_recorded("/")
        gateway.get_recorded("/unguarded?status=500")
    gateway.expect(successes=0, failures=0)


@pytest.mark.parametrize(("slow_call", "failures"), [(60, 0), (0.05, 1)], ids=["early", "late"])
def test_a_499_fails_only_past_slow_call(nginx, backend, slow_call, failures):
    gateway = nginx(f"slow_call = {slow_call}", RECORD + proxy(backend.address))
    with gateway.send("/?hang=1"):
        gateway.expect(in_flight=1)
        time.sleep(0.1)
    gateway.expect(failures=failures, ignored=1 - failures, in_flight=0)


def test_hung_requests_open_the_breaker_before_any_ends(nginx, backend):
    gateway = nginx("slow_call = 0.5, stall_threshold = 1", RECORD + proxy(backend.address))
    with gateway.send("/?hang=1"):
        gateway.expect(stalled=1)
        assert gateway.get("/").status == 503
        gateway.expect(reason="stall_threshold", failures=0)


def test_the_bulkhead_counts_every_worker(nginx, backend):
    gateway = nginx("max_concurrent = 2", RECORD + proxy(backend.address))
    with gateway.send("/?hang=1"), gateway.send("/?hang=1"):
        gateway.expect(in_flight=2)
        assert {gateway.get("/").status for _ in range(20)} == {503}
        backend.released.set()
        gateway.expect(in_flight=0, successes=2)


def test_recording_from_the_header_filter_counts_once(nginx, backend):
    early = "header_filter_by_lua_block { resty.record() ngx.header.seen = b:stats().failures }"
    gateway = nginx("", RECORD + proxy(backend.address, early))
    assert gateway.get("/?status=500").headers["seen"] == "1"
    gateway.expect(failures=1, ignored=0)


def test_shadow_mode_proxies_what_it_would_reject(nginx, backend):
    gateway = nginx("shadow = true", RECORD + proxy(backend.address), "b:trip()")
    assert gateway.get_recorded("/") == 200
    gateway.expect(rejected=1, successes=0)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("resty.admit, 'b'", "admit takes a breaker or a pool"),
        ("resty.reject, 'circuit open'", "retry_after must be seconds"),
        ("resty.record, { status = { 500 } }", 'record has no option "status"'),
        ("resty.record, { statuses = { [500] = true } }", "statuses must be a list"),
        ("resty.record, { statuses = { '500' } }", "statuses must hold HTTP statuses"),
        ("resty.record, { ignore_statuses = { 42 } }", "ignore_statuses must hold HTTP statuses"),
        ("resty.admit, b, { retry_after = 1 }", "retry_after must be a boolean"),
        ("resty.admit, b, { retry_after = true, statuses = {} }", "retry_after has no effect"),
        ("resty.header_filter", "header_filter belongs in the header_filter phase"),
        ("resty.body_filter", "body_filter belongs in the body_filter phase"),
        ("resty.balance, misspelt", "not nil; is the variable misspelt, or local to init_by_lua?"),
        ("resty.balance, resty, b", "got a tripcoil.Breaker in place of its options"),
        ("resty.balance, tripcoil.group('g')", "a breaker or a pool, not a tripcoil.Group"),
        ("resty.check, b", "check takes a pool, not a tripcoil.Breaker"),
        ("resty.balance, 'b'", "balance takes a breaker or a pool"),
        ("resty.balance, tripcoil.pool('p', { 'a' })", "not in the content phase"),
    ],
)
def test_a_mistake_is_refused_by_name(nginx, mistake, message):
    server = f"location / {{ content_by_lua_block {{ ngx.print(select(2, pcall({mistake}))) }} }}"
    assert message in nginx("", server).get("/").text


@pytest.mark.parametrize(
    ("guard", "name"),
    [
        ("tripcoil.new('one')", "one"),
        ("tripcoil.group('many'):get('a')", "many[a]"),
        ("resty.pool('hosts', { '%s' })", "hosts"),
    ],
)
def test_a_request_that_no_handler_records_is_logged_once(run_conf, backend, guard, name):
    server = f"""{FOLLOW}
        location / {{ proxy_pass http://origin; }}
        location /own {{
            header_filter_by_lua_block {{ return }}
            body_filter_by_lua_block {{ return }}
            log_by_lua_block {{ return }}
            proxy_pass http://origin;
        }}"""
    init = "b = " + guard.replace("%s", backend.address)
    gateway = run_conf(configuration(init, server, upstream(backend.address), workers=1))
    for path in ("/", "/?status=500", "/", "/"):
        gateway.get(path)
    assert "never recorded" not in gateway.log()

    gateway.expected_trouble = "never recorded"
    assert [gateway.get("/own?status=500").status for _ in range(6)] == [500] * 6
    [line] = [line for line in gateway.log().splitlines() if "never recorded" in line]
    assert "[error]" in line
    assert f'"{name}" admitted' in line


def test_an_unguarded_spare_does_not_excuse_the_first_upstream(nginx, backends):
    backends[0].status = 500
    first = proxy(backends[0].address, "proxy_intercept_errors on; error_page 500 = /spare;")
    spare = f"location /spare {{ proxy_pass http://{backends[1].address}; }}"
    gateway = nginx("", RECORD + first + spare)
    assert gateway.get_recorded("/") == 200
    gateway.expect(successes=0, failures=1)


def test_a_request_inherits_nothing_from_the_one_before(nginx, backend):
    init = "shut = tripcoil.new('shut') shut:trip() collectgarbage('stop')"
    server = (
        proxy(backend.address, RECORD)
        + proxy(backend.address, RECORD, "/shut", "shut")
        + proxy(backend.address, "", "/unrecorded")
    )
    gateway = nginx("", server, init, workers=1)
    gateway.expected_trouble = "never recorded"
    for _ in range(5):
        paths = ("/unrecorded?status=500", "/shut", "/?status=500", "/")
        assert [gateway.get_recorded(path) for path in paths] == [500, 503, 500, 200]
    gateway.expect(successes=5, failures=5, ignored=5)


def test_requests_that_nothing_records_do_not_pile_up(nginx):
    used = "content_by_lua_block { collectgarbage() ngx.print(collectgarbage('count')) }"
    gateway = nginx("", f"location / {{ {admit()} {used} }}", "jit.off()", workers=1)
    gateway.expected_trouble = "never recorded"
    kib = [float(gateway.get("/").text) for _ in range(300)]
    assert kib[-1] - kib[20] < 8


def test_it_works_with_a_lua_state_for_each_request(nginx, backend):
    gateway = nginx(
        "max_concurrent = 1", RECORD + proxy(backend.address), http="lua_code_cache off;"
    )
    gateway.expected_trouble = "lua_code_cache is off"
    assert [gateway.get_recorded(f"/?status={status}") for status in (200, 500)] == [200, 500]
    gateway.expect(successes=1, failures=1, in_flight=0)
