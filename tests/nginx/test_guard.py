"""`resty.guard` on the real client libraries, against real servers."""

import base64
import json

import pytest

from ..servers import free_port
from .harness import configuration, has
from .recipes import CLIENTS

INIT = """
    function new(library, settings)
        settings = settings or {}
        settings.failure_threshold = settings.failure_threshold or 3
        local client, breakers = resty.guard(require("resty." .. library):new(), settings)
        client:set_timeout(300)
        return client, breakers
    end
    function connected(library, port, settings)
        local client, breakers = new(library, settings)
        assert(client:connect("127.0.0.1", port))
        return client, breakers:get("127.0.0.1:" .. port)
    end
    function counts(breaker) return breaker:stats().successes, breaker:stats().failures end
    function encode(...)
        local values = { ... }
        for i = 1, select("#", ...) do values[i] = values[i] == nil and ngx.null or values[i] end
        return require("cjson").encode(values)
    end
"""
RUN = """location / { content_by_lua_block {
    ngx.print(encode(assert(loadstring(ngx.decode_base64(ngx.var.http_code)))()))
} }"""
needs_http = pytest.mark.skipif(not has("resty/http.lua"), reason="no lua-resty-http")


@pytest.fixture
def run(run_conf):
    """Run Lua in a request of its own, and give what it returns."""
    files = {name: text for name, text in CLIENTS.items() if not has(name)}
    gateway = run_conf(configuration(INIT, RUN, workers=1), files)

    def run(code):
        answer = gateway.get("/", {"Code": base64.b64encode(code.encode()).decode()})
        assert answer.status == 200, gateway.log()
        return json.loads(answer.text) or []

    return run


@pytest.mark.parametrize("library", ["redis", "memcached"])
def test_each_server_has_a_breaker_that_outlives_its_clients(run, request, library):
    port = request.getfixturevalue(library).port
    connect = f"return new('{library}'):connect('127.0.0.1', %d)"
    dead = free_port()
    errors = [run(connect % dead)[1] for _ in range(4)]
    assert errors == ["connection refused"] * 3 + ["circuit open"]
    assert run(connect % dead)[2] > 0
    assert run(connect % port)[0]
    other = f"return new('{library}', {{ name = 'other' }}):connect('127.0.0.1', {dead})"
    assert run(other) == [None, "connection refused"]


@pytest.mark.parametrize("library", ["redis", "memcached"])
def test_a_frozen_server_opens_it_though_connections_succeed(run, request, library):
    server = request.getfixturevalue(library)
    server.freeze()
    for _ in range(3):
        assert run(f"return connected('{library}', {server.port}):set('a', 1)") == [None, "timeout"]
    assert run(f"return new('{library}'):connect('127.0.0.1', {server.port})")[1] == "circuit open"


def test_a_healthy_rediss_error_replies_are_successes(run, redis):
    assert run(f"""
        local client, breaker = connected("redis", {redis.port})
        client:lpush("list", 1)
        for _ = 1, 5 do client:get("list") client:nonsense() end
        local value, err = client:get("list")
        return value, err:match("%u+"), client:get("none") == ngx.null, counts(breaker)
    """) == [False, "WRONGTYPE", True, 13, 0]


@pytest.mark.parametrize(
    ("settings", "reply", "failures"),
    [
        ("maxmemory 1", "OOM", 0),
        ("min-replicas-to-write 1", "NOREPLICAS", 0),
        ("replica-serve-stale-data no", "MASTERDOWN", 1),
    ],
)
def test_only_a_redis_that_serves_nothing_fails(run, redis, settings, reply, failures):
    redis.tell(f"CONFIG SET {settings}")
    if failures:
        redis.tell(f"REPLICAOF 127.0.0.1 {free_port()}")
    assert run(f"""
        local client, breaker = connected("redis", {redis.port})
        local _, err = client:{"get('a')" if failures else "set('a', 1)"}
        client:init_pipeline()
        client:{"get('a')" if failures else "set('a', 1)"}
        client:commit_pipeline()
        return err:match("%u+"), counts(breaker)
    """) == [reply, 0, 2 * failures]


@pytest.mark.parametrize(
    "wait",
    [
        "client:blpop('none', 5)",
        "client:subscribe('quiet') and client:read_reply()",
        "client:init_pipeline() or client:blpop('none', 5) or client:commit_pipeline()",
    ],
)
def test_waiting_on_purpose_counts_as_nothing(run, redis, wait):
    assert run(f"""
        local client, breaker = connected("redis", {redis.port})
        return {wait} or "gave up", counts(breaker)
    """) == ["gave up", 0, 0]


def test_a_pipeline_is_one_call_and_a_rejection_drops_it(run, redis):
    assert run(f"""
        local client, breaker = connected("redis", {redis.port})
        local function twice()
            client:init_pipeline() client:incr("n") client:incr("n")
            return client:commit_pipeline()
        end
        local replies = twice()
        breaker:force_open()
        local _, err = twice()
        breaker:reset()
        return replies, err, client:get("n"), counts(breaker)
    """) == [[1, 2], "circuit open", "2", 2, 0]


def test_a_transaction_and_a_connections_setup_may_finish(run, redis):
    assert run(f"""
        local client, breaker = connected("redis", {redis.port})
        client:multi() client:incr("n")
        breaker:force_open()
        return client:incr("n"), client:exec(), client:select(1), client:get("n")
    """) == ["QUEUED", [1, 2], "OK", None, "circuit open", None]


def test_the_callers_own_mistakes_count_as_nothing(run, redis):
    assert run(f"""
        local client, breaker = connected("redis", {redis.port})
        client:commit_pipeline()
        local raised = not pcall(client.hmset, client, "key", 7)
        client:close()
        local _, err = client:get("a")
        return raised, err, counts(breaker)
    """) == [True, "closed", 0, 0]


def test_a_kept_connection_that_died_is_no_failure(run, redis):
    assert run(f"""
        connected("redis", {redis.port}):set_keepalive()
        local client, breaker = connected("redis", {redis.port})
        os.execute("redis-cli -p {redis.port} client kill type normal >/dev/null")
        return client:get_reused_times(), client:get("a") or "lost", counts(breaker)
    """) == [1, "lost", 0, 0]


def test_ignore_excuses_errors_and_may_differ_between_clients(run):
    connect = f"connect('127.0.0.1', {free_port()})"
    for _ in range(5):
        run(f"new('redis', {{ ignore = function() return true end }}):{connect}")
    errors = [run(f"return new('redis'):{connect}")[1] for _ in range(4)]
    assert errors == ["connection refused"] * 3 + ["circuit open"]


def test_memcacheds_misses_and_refusals_are_successes(run, memcached):
    assert run(f"""
        local client, breaker = connected("memcached", {memcached.port})
        client:set("a", "text")
        client:get("none") client:delete("none") client:incr("a", 1) client:get({{ "a", "none" }})
        return select(2, client:add("a", 1)), client:get("a"), counts(breaker)
    """) == ["NOT_STORED", "text", 7, 0]


def test_a_rejection_stands_where_memcached_puts_its_errors(run, memcached):
    assert (
        run(f"""
        local client, breaker = connected("memcached", {memcached.port})
        breaker:force_open()
        return select(3, client:get("a")), select(4, client:gets("a")),
            select(2, client:get({{ "a" }})), (select(2, client:set("a", 1)))
    """)
        == ["circuit open"] * 4
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("require('resty.redis')", "guard takes what new() gives"),
        ("nil, 'no memory'", "not nil"),
        ("(new('redis'))", "guarded already"),
        ("client:connect('127.0.0.1', ngx.var.server_port) and client", "before it connects"),
        ("client, 7", "settings must be a table"),
        ("client, { cooldwn = 1 }", "cooldwn"),
        ("client, { errors = 'timeout' }", "takes no errors"),
        ("client, { statuses = { 500 } }", "are for HTTP, not for redis"),
    ],
)
def test_a_mistake_is_refused_by_name(run, arguments, message):
    code = f"local client = require('resty.redis'):new() return pcall(resty.guard, {arguments})"
    assert message in run(code)[1]


def fetch(backend, query, settings=""):
    return f"""
        local client, breakers = new("http", {{ {settings} }})
        local response, err = client:request_uri("http://{backend.address}/?{query}")
        return response and response.status or err, counts(breakers:get("http://{backend.address}"))
    """


@needs_http
def test_http_is_judged_by_status_and_body(run, backend):
    queries = ["status=404", "status=429", "status=503", "body=cut", "hang=1", ""]
    assert [run(fetch(backend, query)) for query in queries] == [
        [404, 1, 0],
        [429, 1, 0],
        [503, 1, 1],
        ["closed", 1, 2],
        ["timeout", 1, 3],
        ["circuit open", 1, 3],
    ]


@needs_http
def test_http_obeys_retry_after_on_request(run, backend):
    backend.status, backend.headers = 429, {"Retry-After": "100"}
    code = fetch(backend, "", "retry_after = true")
    assert [run(code)[0] for _ in range(2)] == [429, "circuit open"]


@needs_http
@pytest.mark.parametrize(
    ("params", "then", "expected"),
    [
        ("path = '/?body=chunks'", "response:read_body()", [1, 0]),
        ("path = '/?body=cut'", "response:read_body()", [0, 1]),
        ("path = '/?body=whole'", "client:close()", [1, 0]),
        ("path = '/?body=whole'", "", [1, 0]),
        ("body = function() return nil, '?' end, headers = { ['Content-Length'] = 9 }", "", [0, 0]),
    ],
    ids=["read", "cut", "closed", "left unread", "upload fails"],
)
def test_a_streamed_response_counts_when_it_ends(run, backend, params, then, expected):
    run(f"""
        local client = new("http")
        local port = {backend.server_port}
        assert(client:connect({{ scheme = "http", host = "127.0.0.1", port = port }}))
        local response = client:request({{ {params} }})
        {then}
    """)
    breaker = f"select(2, new('http')):get('http://{backend.address}')"
    assert run(f"local b = {breaker} b:acquire():ignore() return counts(b)") == expected


def test_commands_that_prepare_a_connection_do_not_hide_an_outage(run, redis):
    redis.tell("CONFIG SET replica-serve-stale-data no")
    redis.tell(f"REPLICAOF 127.0.0.1 {free_port()}")
    assert run(f"""
        local client, breaker = connected("redis", {redis.port})
        for _ = 1, 3 do
            assert(client:select(1))
            client:get("a")
        end
        return breaker:stats().state
    """) == ["open"]


def test_a_killed_thread_gives_back_its_place(run, redis):
    assert run(f"""
        collectgarbage("stop")
        local settings = {{ max_concurrent = 2 }}
        for _ = 1, 3 do
            local client = connected("redis", {redis.port}, settings)
            ngx.thread.kill(ngx.thread.spawn(client.get, client, "a"))
        end
        return (connected("redis", {redis.port}, settings):set("a", 1))
    """) == ["OK"]
