"""Subrequests, which share their main request's connection, variables and cleanups."""

import pytest

from .harness import free_port
from .test_proxy import RECORD, admit, proxy

AT_HEADERS = "header_filter_by_lua_block { resty.record() }"
CAPTURE = "content_by_lua_block { ngx.print(ngx.location.capture('/inner').status) }"
CALLERS = {
    "capture": CAPTURE,
    "auth_request": "auth_request /inner; content_by_lua_block { ngx.print('in') }",
}


def inner(address, recording):
    return f"""location /inner {{
        {admit().replace("access_by", "rewrite_by")} {recording} proxy_pass http://{address};
    }}"""


@pytest.mark.parametrize("caller", CALLERS.values(), ids=CALLERS)
@pytest.mark.parametrize("recording", [AT_HEADERS, "log_subrequest on;"], ids=["headers", "log"])
def test_a_subrequest_is_admitted_in_the_rewrite_phase(nginx, backend, caller, recording):
    server = f"{RECORD} location / {{ {caller} }} {inner(backend.address, recording)}"
    gateway = nginx("failure_threshold = 1, max_concurrent = 1", server)
    gateway.get_recorded("/")
    backend.status = 500
    gateway.get_recorded("/")
    gateway.get_recorded("/")
    gateway.expect(successes=1, failures=1, rejected=1, ignored=0, in_flight=0)


@pytest.mark.parametrize("caller", CALLERS.values(), ids=CALLERS)
def test_a_pool_learns_from_a_subrequest_that_records_at_the_headers(nginx, caller):
    init = f"""pool = tripcoil.pool("pool", {{ "127.0.0.1:{free_port()}" }}, {{ store = STORE }})
        host = pool:get(pool:hosts()[1])"""
    http = "upstream pool { server 0.0.0.1; balancer_by_lua_block { resty.balance(pool) } }"
    server = f"location / {{ {caller} }} location /inner {{ {AT_HEADERS} proxy_pass http://pool; }}"
    gateway = nginx("", server, init, http=http)
    gateway.get_recorded("/")
    gateway.expect("host", failures=1, ignored=0)


def test_a_request_and_its_subrequest_are_each_judged_by_their_own_upstream(nginx, backends):
    backends[0].status = 500
    outer = proxy(backends[0].address, "auth_request /inner;", guard="outer")
    server = RECORD + outer + inner(backends[1].address, AT_HEADERS)
    gateway = nginx("", server, "outer = tripcoil.new('outer', b.settings)")
    assert gateway.get_recorded("/") == 500
    gateway.expect(successes=1, failures=0)
    gateway.expect("outer", successes=0, failures=1)


def test_a_subrequest_that_nothing_records_is_freed_with_its_main_request(nginx, backend):
    server = f"{RECORD} location / {{ {CAPTURE} }} {inner(backend.address, '')}"
    gateway = nginx("max_concurrent = 1", server, "collectgarbage('stop')")
    assert gateway.get("/").text == "200"
    gateway.expect(successes=0, ignored=1, in_flight=0)
