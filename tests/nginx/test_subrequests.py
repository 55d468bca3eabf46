"""Subrequests, which share their main request's connection, variables and cleanups."""

import pytest

from ..servers import free_port
from .recipes import FOLLOW, RECORD, admit, upstream
from .test_proxy import proxy

AT_HEADERS = "header_filter_by_lua_block { resty.record() }"
CAPTURE = "content_by_lua_block { ngx.print(ngx.location.capture('/inner').status) }"
CALLERS = {
    "capture": CAPTURE,
    "auth_request": "auth_request /inner; content_by_lua_block { ngx.print('in') }",
}


def inner(address, recording):
    return f"""location /inner {{
        {admit(phase="rewrite")} {recording} proxy_pass http://{address};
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
    server = f"location / {{ {CAPTURE} }} {inner(backend.address, '')}"
    gateway = nginx("max_concurrent = 1", server, "collectgarbage('stop')")
    gateway.expected_trouble = "never recorded"
    assert gateway.get("/").text == "200"
    gateway.expect(successes=0, ignored=1, in_flight=0)


@pytest.fixture
def nested(nginx, backend):
    """The main recipe, with nothing more for the subrequests that go to /inner."""

    def run(settings, outer):
        server = (
            f"{FOLLOW} location / {{ {outer} }} location /inner {{ proxy_pass http://origin; }}"
        )
        return nginx(settings, server, http=upstream(backend.address))

    return run


@pytest.mark.parametrize("caller", CALLERS.values(), ids=CALLERS)
def test_the_main_recipe_covers_subrequests(nested, backend, caller):
    backend.body = "whole"
    gateway = nested("failure_threshold = 1, max_concurrent = 1", caller)
    gateway.get_recorded("/")
    backend.status = 500
    gateway.get_recorded("/")
    gateway.get_recorded("/")
    gateway.expect(successes=1, failures=1, rejected=1, ignored=0, in_flight=0)


@pytest.mark.parametrize("body", ["cut", "cut_chunks"])
def test_a_subrequests_broken_body_fails(nested, backend, body):
    backend.body = body
    gateway = nested("", CAPTURE)
    gateway.get_recorded("/")
    gateway.expect(successes=0, failures=1)


def test_auth_request_leaves_its_place_to_the_main_request(nested):
    gateway = nested("max_concurrent = 1", "auth_request /inner; proxy_pass http://origin;")
    gateway.get("/probe")
    assert gateway.get_recorded("/") == 200
    gateway.expect(state="closed", successes=2, rejected=0, in_flight=0)


def test_parallel_subrequests_are_each_a_call(nested):
    calls = "{ '/inner' }, { '/inner?status=500' }, { '/inner?body=chunks' }"
    gateway = nested("", f"content_by_lua_block {{ ngx.location.capture_multi({{ {calls} }}) }}")
    gateway.get_recorded("/")
    gateway.expect(successes=2, failures=1, ignored=0)
