"""`call`, `wrap`, `track` and `acquire` inside nginx."""

import time

import pytest

from ..servers import free_port, wait_for

FETCH = """
    function fetch(port, query)
        local socket = ngx.socket.tcp()
        local ok, err = socket:connect("127.0.0.1", port)
        if not ok then return nil, err end
        socket:send("GET /?" .. (query or "") .. " HTTP/1.0\\r\\n\\r\\n")
        local answer, err = socket:receive("*a")
        return answer and answer:match("upstream$"), err
    end
    function show(...)
        local shown = {}
        for i = 1, select("#", ...) do shown[i] = tostring((select(i, ...))) end
        ngx.print(table.concat(shown, " "))
    end
"""

FRONTS = {
    "call": "b:call(fn)",
    "wrap": "b:wrap(fn, { fallback = error })()",
    "timeout": "b:wrap(fn, { timeout = 60 })()",
    "track": "b:track(fn)",
    "acquire": "(function() local permit = assert(b:acquire()); permit:record(fn()) end)()",
}


def content(code, path="/"):
    return f"location = {path} {{ lua_check_client_abort on; content_by_lua_block {{ {code} }} }}\n"


@pytest.mark.parametrize("front", FRONTS.values(), ids=FRONTS)
def test_a_cosocket_call_counts_as_it_ends(nginx, backend, front):
    code = f"local function fn() ngx.sleep(0.001) return fetch(ngx.var.arg_port) end; {front}"
    gateway = nginx("", content(code), FETCH)
    gateway.get(f"/?port={backend.server_port}")
    gateway.expect(successes=1, failures=0)
    gateway.get(f"/?port={free_port()}")
    gateway.expect(successes=1, failures=1)


def test_calls_work_in_light_threads_coroutines_and_timers(nginx):
    code = """
        local function guarded() return b:call(function() ngx.sleep(0.01) return "ok" end) end
        local threads = { ngx.thread.spawn(guarded), ngx.thread.spawn(guarded) }
        show(coroutine.wrap(guarded)(), select(2, ngx.thread.wait(threads[1])))
        ngx.timer.at(0, guarded)
    """
    gateway = nginx("max_concurrent = 4", content(code), FETCH)
    assert gateway.get("/").text == "ok ok"
    gateway.expect(successes=4, ignored=0, in_flight=0)


def test_calls_work_in_the_phases_that_cannot_yield(nginx, backend):
    call = "assert(b:call(tostring, 1)); assert(b:acquire()):succeed()"
    http = f"""
        init_worker_by_lua_block {{ {call} }}
        upstream backend {{ server {backend.address}; balancer_by_lua_block {{ {call} }} }}
    """
    phases = ["set_by_lua_block $x", "header_filter_by_lua_block", "log_by_lua_block"]
    handlers = "".join(f"{phase} {{ {call} }}" for phase in phases)
    server = f"location = / {{ {handlers} proxy_pass http://backend; }}"
    gateway = nginx("max_concurrent = 9", server, call, http=http)
    assert gateway.get("/").text == "upstream"
    gateway.expect(successes=2 * (1 + 4 + 4), ignored=0, in_flight=0)


ESCAPES = {
    "exit": "ngx.exit(204)",
    "exec": "ngx.exec('/elsewhere')",
    "redirect": "ngx.redirect('/elsewhere')",
}


@pytest.mark.parametrize("front", FRONTS.values(), ids=FRONTS)
@pytest.mark.parametrize("escape", ESCAPES.values(), ids=ESCAPES)
def test_leaving_a_probe_frees_it_without_the_collector(nginx, front, escape):
    server = content(f"local function fn() ngx.sleep(0.001) return {escape} end; {front}")
    server += content("show(b:call(tostring, 'ok'))", "/ok") + content("", "/elsewhere")
    gateway = nginx("max_concurrent = 1", server, FETCH + "collectgarbage('stop')")
    gateway.get("/probe")
    for calls in (1, 2, 3):
        gateway.get("/")
        gateway.expect(state="half_open", ignored=calls, in_flight=0)
    assert gateway.get("/ok").text == "ok"
    gateway.expect(state="closed", successes=1, failures=0, rejected=0)


def test_an_abandoned_call_frees_its_place_before_the_connection_closes(nginx):
    server = content("b:call(ngx.exit, 204) ngx.exit(503)")
    gateway = nginx("max_concurrent = 1", server, "collectgarbage('stop')")
    assert {gateway.get_recorded("/") for _ in range(200)} == {204}


def test_collecting_abandoned_calls_harms_no_later_call(nginx):
    code = """
        b:call(function()
            ngx.sleep(0.001)
            collectgarbage()
            if ngx.var.arg_leave then ngx.exit(204) end
        end)
    """
    gateway = nginx("max_concurrent = 2", content(code), workers=1)
    for _ in range(20):
        gateway.get_recorded("/?leave=1")
        gateway.get_recorded("/")
    gateway.expect(successes=20, ignored=20, in_flight=0)


def test_a_reused_coroutine_does_not_ride_on_an_abandoned_probe(nginx):
    server = content("b:call(ngx.exit, 204)") + content("b:call(ngx.sleep, 60)", "/hang")
    server += content("show(b:call(tostring, 'ok'))", "/ok")
    gateway = nginx(
        "max_concurrent = 9, cooldown = 9", server, FETCH + "collectgarbage('stop')", workers=1
    )
    gateway.get("/probe")
    gateway.get("/")
    with gateway.send("/hang"):
        gateway.expect(in_flight=1)
        assert gateway.get("/ok").text == "nil circuit open nil"


@pytest.mark.parametrize("state", ["", "b:trip(0)"], ids=["bulkhead", "probe"])
def test_a_killed_thread_frees_its_place_for_the_same_request_and_the_next(nginx, state):
    code = f"""
        {state}
        for _ = 1, 3 do ngx.thread.kill(ngx.thread.spawn(b.call, b, ngx.sleep, 60)) end
    """
    gateway = nginx("max_concurrent = 1", content(code), "collectgarbage('stop')")
    gateway.get("/")
    gateway.expect(ignored=3, rejected=0, in_flight=0)


def test_the_losers_of_a_race_cause_no_stall(nginx):
    code = """
        local losers = {}
        for i = 1, 3 do losers[i] = ngx.thread.spawn(b.call, b, ngx.sleep, 60) end
        b:call(tostring, "winner")
        for _, loser in ipairs(losers) do ngx.thread.kill(loser) end
        b:call(tostring, "next")
        ngx.print(b:stats().in_flight)
    """
    gateway = nginx("slow_call = 30", content(code), "collectgarbage('stop')")
    assert gateway.get("/").text == "0"


def test_a_timer_that_ends_frees_what_it_dropped(nginx):
    code = "ngx.timer.at(0, function() b:acquire() b:call(ngx.exit, 0) end)"
    gateway = nginx("max_concurrent = 2", content(code), "collectgarbage('stop')")
    gateway.get("/")
    gateway.expect(ignored=2, in_flight=0)


def test_a_long_request_does_not_grow_with_its_calls(nginx):
    code = """
        local function run(calls)
            for _ = 1, calls do b:call(tostring, 1) b:acquire():succeed() end
            collectgarbage()
            return collectgarbage("count")
        end
        local before = run(1000)
        ngx.print(run(100000) - before)
    """
    assert float(nginx("max_concurrent = 1", content(code)).get("/").text) < 500


@pytest.mark.parametrize("front", FRONTS.values(), ids=FRONTS)
@pytest.mark.parametrize(("slow_call", "failures"), [(60, 0), (0.05, 1)], ids=["early", "late"])
def test_a_client_abort_fails_only_past_slow_call(nginx, front, slow_call, failures):
    server = content(f"local function fn() ngx.sleep(60) end; {front}")
    settings = f"slow_call = {slow_call}, failure_threshold = 1"
    gateway = nginx(settings, server, "collectgarbage('stop')")
    with gateway.send("/"):
        gateway.expect(in_flight=1)
        time.sleep(0.1)
    gateway.expect(failures=failures, ignored=1 - failures, in_flight=0)
    wait_for(lambda: gateway.log().count("closed -> open") == failures)


def test_on_abort_stays_the_applications(nginx):
    code = """
        b:call(function()
            assert(ngx.on_abort(function() ngx.log(ngx.WARN, "own handler") ngx.exit(499) end))
            ngx.sleep(60)
        end)
    """
    gateway = nginx("max_concurrent = 1", content(code))
    with gateway.send("/"):
        gateway.expect(in_flight=1)
    gateway.expect(in_flight=0, ignored=1)
    assert "own handler" in gateway.log()


def test_a_bare_permit_can_be_recorded_in_the_log_phase(nginx):
    server = """location = / {
        content_by_lua_block { ngx.ctx.permit = b:acquire() }
        log_by_lua_block { b:call(tostring, 1) ngx.ctx.permit:fail() }
    }"""
    gateway = nginx("max_concurrent = 2", server)
    gateway.get("/")
    gateway.expect(failures=1, ignored=0, in_flight=0)


def test_half_open_admits_exactly_its_probes_across_workers(nginx, backend):
    server = content(f"show(b:call(fetch, {backend.server_port}, 'hang=1'))")
    gateway = nginx("probes = 3", server, FETCH)
    gateway.get("/probe")
    clients = [gateway.send("/") for _ in range(50)]
    gateway.expect(rejected=47)
    backend.released.set()
    gateway.expect(state="closed", successes=3)
    assert len(backend.hits) == 3
    for client in clients:
        client.close()


def test_listeners_may_yield_and_their_errors_reach_the_error_log(nginx):
    init = FETCH + "b:on('state', function() ngx.sleep(0.001) error('broken listener') end)"
    gateway = nginx("failure_threshold = 1", content("show(b:call(fetch, ngx.var.arg_port))"), init)
    assert gateway.get(f"/?port={free_port()}").text == "nil connection refused"
    assert 'breaker "b": closed -> open (failure_threshold)' in gateway.log()
    assert "broken listener" in gateway.log()


def test_a_timeout_stops_the_call_and_fails_whatever_the_filters_say(nginx, backend):
    code = f"show(b:wrap(fetch, {{ timeout = 0.05 }})({backend.server_port}, 'hang=1'))"
    gateway = nginx("ignore = 'timeout', max_concurrent = 1", content(code), FETCH)
    assert gateway.get_recorded("/") == 200
    assert gateway.get("/").text == "nil timeout"
    gateway.expect(failures=2, in_flight=0)


def test_a_call_within_its_timeout_keeps_its_results_and_errors(nginx):
    code = """
        local function later(fn, ...) ngx.sleep(0.001) return fn(...) end
        local options, object = { timeout = 60 }, {}
        show(b:wrap(later, options)(select, 1, 1, nil, nil))
        show("", b:wrap(select, options)(1, 2, nil))
        show("", select(2, pcall(b:wrap(later, options), error, object)) == object)
    """
    gateway = nginx("", content(code), FETCH)
    assert gateway.get("/").text == "1 nil nil 2 nil true"
    gateway.expect(successes=2, failures=1)


def test_a_timeout_falls_back_and_frees_the_calls_inside_it(nginx):
    code = """
        local inner = tripcoil.new("inner", { max_concurrent = 2 })
        local options = { timeout = 0.01, fallback = show, fallback_on_failure = true }
        b:wrap(function() inner:call(inner.call, inner, ngx.sleep, 60) end, options)("argument")
        show("", inner:stats().in_flight)
    """
    assert nginx("", content(code), FETCH).get("/").text == "timeout argument 0"


def test_a_call_inside_a_probe_with_a_timeout_rides_on_it(nginx):
    code = "b:trip(0) show(b:wrap(b.call, { timeout = 60 })(b, tostring, 'ok'))"
    gateway = nginx("", content(code), FETCH)
    assert gateway.get("/").text == "ok"
    gateway.expect(state="closed", successes=1)


def test_a_subrequest_that_outlives_its_timeout_disturbs_nothing(nginx):
    code = """
        show(b:wrap(ngx.location.capture, { timeout = 0.01 })("/slow"))
        show("", require("ngx.semaphore").new():wait(0.6))
    """
    gateway = nginx("", content(code) + content("ngx.sleep(0.4)", "/slow"), FETCH)
    assert gateway.get("/").text == "nil timeout false timeout"


def test_a_timeout_is_refused_in_a_phase_that_cannot_yield(nginx):
    init = "REFUSAL = select(2, pcall(b:wrap(tostring, { timeout = 1 }), 1))"
    gateway = nginx("", content("ngx.print(REFUSAL)"), init)
    assert "in the init phase" in gateway.get("/").text
    assert "slow_call" in gateway.get("/").text
    gateway.expect(successes=0, failures=0, ignored=0)


@pytest.mark.parametrize("phase", ["set_by_lua_block $unused", "header_filter_by_lua_block"])
def test_a_permit_dropped_in_a_phase_that_cannot_yield_is_freed(nginx, phase):
    server = f"location / {{ {phase} {{ b:acquire() }} return 204; }}"
    gateway = nginx("max_concurrent = 1", server, "collectgarbage('stop')")
    gateway.get_recorded("/")
    gateway.expect(ignored=1, in_flight=0)


def test_an_aborted_call_is_recorded_after_nginx_has_dropped_a_timer(nginx):
    busy = "ngx.timer.at(0, function() ngx.sleep(0.3) end) b:call(tostring, 1) ngx.sleep(0.4)"
    server = content("b:call(ngx.sleep, 60)") + content(busy, "/busy")
    settings = "slow_call = 0.5, failure_threshold = 1"
    gateway = nginx(settings, server, http="lua_max_running_timers 1;", workers=1)
    gateway.expected_trouble = "lua_max_running_timers are not enough"
    gateway.get("/busy")
    assert gateway.expected_trouble in gateway.log()
    with gateway.send("/"):
        time.sleep(0.6)
    wait_for(lambda: "closed -> open" in gateway.log(), 5)
