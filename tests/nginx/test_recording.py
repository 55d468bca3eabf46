"""What holds for a breaker and for a pool alike, over many requests."""

import pytest

from ..servers import wait_for
from .recipes import FOLLOW, upstream

POOL = 'pool = resty.pool("pool", {{ "{}" }}, {{ policy = "least_busy", failure_threshold = 999 }})'
HOST = "pool:get(pool:hosts()[1])"


@pytest.fixture(params=["b", "pool"])
def gateway(request, nginx, backend):
    init = f"""{POOL.format(backend.address)}
        guard = {request.param}
        counted = guard == b and b or {HOST}
        guard:on("success", function() ngx.log(ngx.WARN, "heard a success") end)"""
    server = f"""
        location / {{ {FOLLOW} proxy_pass http://origin; }}
        location /unfollowed {{ proxy_pass http://origin; }}
        location /holders {{ content_by_lua_block {{ ngx.print(guard._holders) }} }}"""
    http = upstream(backend.address, "guard")
    return nginx("failure_threshold = 999, max_concurrent = 9", server, init, http=http, workers=1)


def test_listeners_hear_each_success_once(gateway):
    assert {gateway.get_recorded("/") for _ in range(5)} == {200}
    wait_for(lambda: gateway.log().count("heard a success") == 5)
    gateway.expect("counted", successes=5, ignored=0, in_flight=0)


def test_a_request_that_nothing_records_gives_back_its_place(gateway):
    gateway.expected_trouble = "never recorded"
    assert {gateway.get_recorded("/unfollowed") for _ in range(12)} == {200}
    gateway.expect("counted", successes=0, ignored=12, in_flight=0)


def test_failures_among_successes_leave_nothing_behind(gateway):
    for _ in range(40):
        assert [gateway.get_recorded(path) for path in ("/", "/?status=500")] == [200, 500]
    gateway.expect("counted", successes=40, failures=40, ignored=0, in_flight=0)
    assert int(gateway.get("/holders").text) <= 3


def test_options_that_change_between_requests_are_read_anew(guarded):
    init = """options = { ignore_statuses = {} }
        function changed()
            local list = options.ignore_statuses
            list[1], list[2] = tonumber(ngx.var.arg_a), tonumber(ngx.var.arg_b)
            return options
        end"""
    gateway = guarded("failure_threshold = 99", guard="b, changed()", init=init, workers=1)
    for _ in range(3):
        for query in ("a=500", "a=503&b=500", "a=503", "", "a=503&b=502"):
            assert gateway.get_recorded(f"/?status=500&{query}") == 500
    gateway.expect(ignored=6, failures=9)
