"""Python, Lua 5.4 and LuaJIT processes on one store. `make build-lua` builds the rocks."""

import os
import subprocess
from pathlib import Path

import pytest

from tripcoil import Breaker, BulkheadFullError, CircuitOpenError, Group, Pool, Store

ROCKS = Path(__file__).parents[2] / "build/rocks"


class Lua:
    def __init__(self, interpreter, version, store):
        self.interpreter = interpreter
        self.env = os.environ | {
            "LUA_PATH": f"{ROCKS}/share/lua/{version}/?.lua",
            "LUA_CPATH": f"{ROCKS}/lib/lua/{version}/?.so",
            "STORE": store,
        }

    def start(self, code):
        prelude = """
            local tripcoil = require "tripcoil"
            local store = tripcoil.store(os.getenv("STORE"))
            local function fails() return nil, "refused" end
            io.stdout:setvbuf("line")
        """
        return subprocess.Popen(
            [self.interpreter, "-e", prelude + code],
            env=self.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )

    def __call__(self, code):
        """Returns the values that the code printed."""
        with self.start(code) as process:
            output, _ = process.communicate(timeout=60)
        assert process.returncode == 0
        return output.strip().replace("\n", "\t").split("\t")


@pytest.fixture(params=[("lua5.4", "5.4"), ("luajit", "5.1")], ids=["lua5.4", "luajit"])
def lua(request, store):
    return Lua(*request.param, store)


def test_python_sees_a_trip_in_lua(lua, store):
    payments = Breaker("支払い", store=store, failure_threshold=5, cooldown=5)
    for _ in range(2):
        payments.acquire().fail()
    errors = lua("""
        local settings = { store = store, failure_threshold = 5, cooldown = 600 }
        local payments = tripcoil.new("支払い", settings)
        for _ = 1, 4 do print((select(2, payments:call(fails)))) end
    """)
    assert errors == ["refused"] * 3 + ["circuit open"]
    with pytest.raises(CircuitOpenError, match="failure_threshold") as rejection:
        payments.acquire()
    assert 500 < rejection.value.retry_after <= 600


def test_a_running_lua_process_sees_a_trip_in_python(lua, store):
    with lua.start("""
        local payments = tripcoil.new("payments", { store = store, failure_threshold = 5 })
        print(payments:call(function() return "paid" end))
        io.read()
        print(payments:call(fails))
    """) as process:
        assert process.stdout.readline() == "paid\n"
        payments = Breaker("payments", store=store, failure_threshold=5, cooldown=600)
        for _ in range(5):
            payments.acquire().fail()
        _, error, retry_after = process.communicate("\n", timeout=60)[0].split("\t")
    assert error == "circuit open"
    assert 500 < float(retry_after) <= 600
    assert (payments.stats().successes, payments.stats().rejected) == (1, 1)


def test_each_attaches_with_the_settings_that_the_other_saved(lua, store):
    Breaker("search", store=store, failure_threshold=7, cooldown=1.5)
    assert lua("""
        tripcoil.new("payments", { store = store, window = 20, slow_call = 0.25 })
        local search = store:get("search")
        for _ = 1, 7 do print(search:state()); search:call(fails) end
        print(search:stats().opened, table.concat(store:names(), " "))
    """) == ["closed"] * 7 + ["1", "payments search"]
    settings = Store(store).get("payments").settings
    assert (settings["window"], settings["slow_call"]) == (20, 0.25)


def test_a_probe_in_lua_keeps_python_out_and_then_closes_for_both(lua, store):
    payments = Breaker("payments", store=store)
    payments.trip(0)
    with lua.start('store:get("payments"):call(function() print("in"); io.read() end)') as process:
        assert process.stdout.readline() == "in\n"
        with pytest.raises(CircuitOpenError, match="half-open"):
            payments.acquire()
    assert payments.state == "closed"


def test_a_lua_process_holds_a_slot_until_it_is_killed(lua, store):
    payments = Breaker("payments", store=store, max_concurrent=1)
    with lua.start('store:get("payments"):call(function() print("in"); io.read() end)') as process:
        assert process.stdout.readline() == "in\n"
        with pytest.raises(BulkheadFullError):
            payments.acquire()
        process.kill()
    assert payments.stats().in_flight == 0
    with Store(store).get("payments").acquire():
        assert lua('print((select(2, store:get("payments"):acquire())))') == ["too many calls"]


def test_groups_and_pools_name_their_members_alike(lua, store):
    Group("tenants", store=store)["acme"].force_open()
    pool = Pool("backends", ["a", "b"], store=store)
    assert lua("""
        print(tripcoil.group("tenants", { store = store }):get("acme"):state())
        local settings = { store = store, failure_threshold = 1 }
        local permit = tripcoil.pool("backends", { "a", "b" }, settings):acquire()
        permit:fail()
        print(permit.host)
    """) == ["forced_open", *pool.ejected()]
