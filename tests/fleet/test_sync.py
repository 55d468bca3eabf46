"""Sync in an application: its thread, its clients, forks, and Redis going wrong."""

import asyncio
import gc
import subprocess
import sys
import textwrap
import threading
import time
import weakref
from contextlib import ExitStack
from datetime import timedelta

import pytest
import redis
import redis.asyncio

import tripcoil
from tripcoil import Breaker, Store, _core, _live
from tripcoil._fleet.operator import Fleet
from tripcoil.fleet import Sync

from ..servers import free_port, wait_for


@pytest.fixture
def serve(tmp_path):
    with ExitStack() as stack:

        def start(client, count=1, **settings):
            breakers = [
                Breaker("api", store=tmp_path / f"store{i}", **settings) for i in range(count)
            ]
            for each in breakers:
                stack.enter_context(Sync(client, store=each.settings["store"], interval=0.05))
            return breakers

        yield start


def fail(breaker, times):
    for _ in range(times):
        breaker.acquire().fail()


def shows(fleet, name="api", **expected):
    return name in fleet.names() and expected.items() <= fleet.status(name).items()


def collected(reference):
    gc.collect()
    return reference() is None


def trips_together(serve, client, fleet):
    breakers = serve(client, 3, min_calls=12, window=30)
    wait_for(lambda: shows(fleet, hosts=3))
    for breaker in breakers:
        fail(breaker, 4)
    wait_for(lambda: all(breaker.state == "open" for breaker in breakers))
    fleet.reset("api")
    wait_for(lambda: all(breaker.state == "closed" for breaker in breakers))


@pytest.mark.parametrize("decode", [False, True])
@pytest.mark.parametrize("protocol", [2, 3])
def test_any_plain_client_will_do(serve, server, fleet, decode, protocol):
    server.admin.set("tripcoil:1:{default}:state:api", b"\xff")
    trips_together(serve, server.client(decode_responses=decode, protocol=protocol), fleet)


@pytest.mark.parametrize("decode", [False, True])
def test_a_cluster_will_do(serve, new_cluster, decode):
    nodes = new_cluster()
    client = redis.RedisCluster("127.0.0.1", nodes[0].port, decode_responses=decode)
    trips_together(serve, client, Fleet(nodes[0].url, "default"))
    assert [Fleet(node.url, "default").names() for node in nodes] == [["api"]] * 3


def test_without_a_store_it_serves_the_process_and_its_stores(server, fleet, tmp_path):
    with Sync(server.client(), interval=timedelta(milliseconds=20)):
        private, twin, unnamed = Breaker("private"), Breaker("private"), Breaker()
        shared = Breaker("shared", store=tmp_path / "store")
        Breaker("of another worker", store=tmp_path / "store")
        events = []
        shared.on("state", events.append)
        wait_for(lambda: shows(fleet, "private", hosts=1) and shows(fleet, "of another worker"))
        fleet.force_open("private")
        fleet.force_open("shared")
        wait_for(lambda: events and private.state == twin.state == "forced_open")
        assert [event.reason for event in events] == ["fleet_force_open"]
        assert unnamed.name not in fleet.names()


@pytest.mark.parametrize("interrupt", [SystemExit, KeyboardInterrupt, asyncio.CancelledError])
def test_a_listeners_interrupt_does_not_end_syncing(server, fleet, caplog, interrupt):
    def listener(event):
        raise interrupt

    breaker = Breaker("api")
    breaker.on("state", listener)
    with Sync(server.client(), interval=0.02):
        wait_for(lambda: shows(fleet, "api"))
        fleet.force_open("api")
        wait_for(lambda: breaker.state == "forced_open")
        fleet.disable("api")
        wait_for(lambda: breaker.state == "disabled")
    assert interrupt in [record.exc_info[0] for record in caplog.records if record.exc_info]


def test_it_keeps_no_breaker_alive_and_lists_none_of_its_own(server, fleet, tmp_path):
    breaker = Breaker("brief", store=tmp_path / "store")
    with Sync(server.client(), store=tmp_path / "store", interval=0.02):
        wait_for(lambda: shows(fleet, "brief"))
        reference = weakref.ref(breaker)
        del breaker
        wait_for(lambda: collected(reference))
        fleet.force_open("brief")
        view = Store._view(tmp_path / "store").get("brief")
        _live.untrack(view)
        wait_for(lambda: view.state == "forced_open")
        assert "brief" not in [each.name for each in tripcoil.breakers()]


def served_by(sync):
    return {name for agent in sync._service._agents.values() for name in agent._members.copy()}


def test_a_removed_name_is_let_go_and_served_again_when_it_returns(server, fleet, tmp_path):
    store = Store(tmp_path / "store")
    breaker = Breaker("api", store=store)
    Breaker("other", store=store)
    with Sync(server.client(), store=store, interval=0.02) as sync:
        wait_for(lambda: shows(fleet) and shows(fleet, "other"))
        store.remove("api")
        store.remove("other")
        wait_for(lambda: not served_by(sync))
        fleet.force_open("api")
        assert store.names() == []
        breaker.call(int)
        wait_for(lambda: breaker.state == "forced_open")


def test_it_keeps_no_passing_key_in_a_store(server, fleet, tmp_path, warnings):
    store = Store(tmp_path / "store", capacity=8)
    group = tripcoil.Group("keys", max_size=1, store=store)
    with Sync(server.client(), store=store, interval=0.01) as sync:
        for key in range(30):
            group[str(key)].call(int)
            wait_for(lambda key=key: f"keys[{key}]" in served_by(sync))
            assert f"keys[{key}]" in store.names()
        wait_for(lambda: served_by(sync) == {"keys[29]"})
    assert warnings() == []


def test_a_member_that_no_worker_has_follows_the_fleet_if_there_is_room(server, fleet, tmp_path):
    store = Store(tmp_path / "store")
    job = "import tripcoil; tripcoil.Group('keys', store='store')['a'].call(int)"
    subprocess.run([sys.executable, "-c", job], cwd=tmp_path, check=True)
    with Sync(server.client(), store=store, interval=0.02):
        wait_for(lambda: shows(fleet, "keys[a]", calls_in_window=1))
        fleet.force_open("keys[a]")
        wait_for(lambda: store.get("keys[a]").state == "forced_open")


def test_start_and_stop_may_be_repeated_and_leave_no_thread(server, fleet, tmp_path):
    before = set(threading.enumerate())
    breaker = Breaker("api", store=tmp_path / "store")
    sync = Sync(server.client(), store=tmp_path / "store", interval=0.02)
    for _ in range(2):
        assert sync.start().start() is sync
        began = time.monotonic()
        wait_for(lambda began=began: (breaker.stats().sync_age or 99) < time.monotonic() - began)
        sync.stop()
        sync.stop()
        wait_for(lambda: set(threading.enumerate()) <= before)


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"client": "redis://:hunter2@127.0.0.1"}, TypeError, "not a builtins.str$"),
        ({"client": redis.asyncio.Redis()}, TypeError, "asyncio"),
        ({"namespace": ""}, ValueError, "namespace"),
        ({"namespace": "x" * 256}, ValueError, "namespace"),
        ({"namespace": b"x"}, TypeError, "namespace"),
        ({"interval": 0}, ValueError, "interval"),
        ({"interval": float("nan")}, ValueError, "interval"),
        ({"interval": "1"}, TypeError, "interval"),
    ],
)
def test_bad_arguments_are_refused(arguments, error, words):
    with pytest.raises(error, match=words):
        Sync(**{"client": redis.Redis("127.0.0.1", free_port()), **arguments})


@pytest.mark.parametrize(("harm", "repair"), [("stop", "start"), ("freeze", "thaw")])
def test_an_outage_leaves_each_host_to_itself(serve, server, fleet, warnings, harm, repair):
    [breaker] = serve(server.client(socket_timeout=None), failure_threshold=3, cooldown=1)
    wait_for(lambda: shows(fleet))
    fleet.force_open("api")
    wait_for(lambda: breaker.state == "forced_open")

    getattr(server, harm)()
    wait_for(lambda: warnings() and breaker.state == "half_open")
    assert breaker.call(lambda: "answer") == "answer"
    assert breaker.state == "closed"
    fail(breaker, 3)
    assert breaker.stats().reason == "failure_threshold"
    [age] = [sample[3] for sample in _core.metrics_read([breaker]) if "sync_age" in sample[0]]
    assert age > 1.5

    getattr(server, repair)()
    wait_for(lambda: breaker.stats().sync_age < 1 and shows(fleet, hosts=1))
    fleet.disable("api")
    wait_for(lambda: breaker.state == "disabled")
    assert len(warnings()) == 1


def test_hosts_that_recovered_during_a_pause_stay_closed(serve, server, fleet, warnings):
    breakers = serve(server.client(), 3, min_calls=12, cooldown=0.05)
    wait_for(lambda: shows(fleet, hosts=3))
    for breaker in breakers:
        fail(breaker, 3)
    wait_for(lambda: shows(fleet, calls_in_window=9))
    server.freeze()
    for breaker in breakers:
        fail(breaker, 9)
    wait_for(lambda: len(warnings()) == 3)
    for breaker in breakers:
        breaker.call(int)
    server.thaw()
    wait_for(lambda: shows(fleet, calls_in_window=0))
    fail(breakers[0], 1)
    wait_for(lambda: shows(fleet, calls_in_window=1))
    assert fleet.status("api")["reason"] == "created"
    assert [breaker.stats().reason for breaker in breakers] == ["recovered"] * 3


def test_a_standby_looks_at_no_breaker_until_it_takes_over(server, fleet, tmp_path, monkeypatch):
    breaker = Breaker("api", store=tmp_path / "store")
    first, second = (Sync(server.client(), store=tmp_path / "store", interval=0.02) for _ in "12")
    with first:
        wait_for(lambda: shows(fleet))
        roster, agents = second.start()._service._roster, lambda: second._service._agents.values()
        wait_for(lambda: any(agent._standby for agent in agents()))
        looks, find = [], roster._breakers_in
        monkeypatch.setattr(roster, "_breakers_in", lambda store: looks.append(1) or find(store))
        fleet.force_open("api")
        wait_for(lambda: breaker.state == "forced_open")
        time.sleep(0.1)
        assert looks == []
    with second:
        fleet.disable("api")
        wait_for(lambda: breaker.state == "disabled")


@pytest.mark.parametrize("harm", ["flush", "garble", "restart"])
def test_lost_keys_end_a_trip_with_one_warning(serve, server, fleet, warnings, harm):
    [breaker] = serve(server.client(), cooldown=300)
    wait_for(lambda: shows(fleet))
    fleet.trip("api")
    wait_for(lambda: breaker.state == "open")
    getattr(server, harm)()
    wait_for(lambda: breaker.state == "closed" and shows(fleet, hosts=1))
    fleet.trip("api")
    wait_for(lambda: breaker.state == "open")
    assert len(warnings()) == 1


def test_a_redis_that_refuses_writes_is_an_outage(serve, server, fleet, warnings):
    server.admin.config_set("maxmemory", 1)
    [breaker] = serve(server.client())
    wait_for(lambda: warnings() and (breaker.stats().sync_age or 0) > 0.3)
    server.admin.config_set("maxmemory", 0)
    wait_for(lambda: shows(fleet, hosts=1))
    assert len(warnings()) == 1


def test_a_wrong_password_is_reported_without_it(serve, new_server, warnings):
    server = new_server(password="right")
    serve(redis.Redis("127.0.0.1", server.port, password="hunter2"))
    [warning] = wait_for(warnings)
    assert "hunter2" not in warning


def test_a_password_in_an_error_that_describes_a_client_is_left_out(serve, server, warnings):
    class Sentinel(redis.ConnectionPool):
        """Words its error as redis-py 6 does for a sentinel, which has a password of its own."""

        def get_connection(self, *arguments, **options):
            raise redis.ConnectionError("No master found : <Connection(db=0,password=hun,ter2)>")

    serve(redis.Redis(connection_pool=Sentinel(host="127.0.0.1", port=server.port)))
    [warning] = wait_for(warnings)
    assert "No master found" in warning
    assert "hun" not in warning
    assert "ter2" not in warning


def run_program(server, tmp_path, source):
    start = f"""
        import os, signal, time, redis, tripcoil
        from tripcoil.fleet import Sync
        from tripcoil._fleet.operator import Fleet
        client = redis.Redis("127.0.0.1", {server.port}, socket_timeout=None)
        fleet = Fleet("{server.url}", "default")
        def until(condition):
            while not condition():
                time.sleep(0.01)
    """
    program = textwrap.dedent(start) + textwrap.dedent(source)
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", program]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stderr
    assert "Traceback" not in result.stderr
    return result.stdout


@pytest.mark.parametrize("ending", ["sync.stop()", "pass"])
def test_a_frozen_redis_holds_up_neither_calls_nor_stop_nor_exit(server, tmp_path, ending):
    server.freeze()
    program = f"""
        breaker = tripcoil.Breaker("api")
        sync = Sync(client).start()
        time.sleep(0.2)
        print(sum(breaker.call(int, "1") for _ in range(1000)))
        {ending}
    """
    assert run_program(server, tmp_path, program) == "1000\n"


@pytest.mark.parametrize("store", [None, "store"])
def test_forked_children_sync_and_count_nothing_twice(server, tmp_path, store):
    program = f"""
        signal.alarm(50)
        breaker = tripcoil.Breaker("api", window=300, store={store!r})
        Sync(client, interval=0.3).start()
        until(lambda: fleet.names())
        for _ in range(5):
            breaker.call(int)
        for _ in range(2):
            if os.fork() == 0:
                signal.alarm(50)
                breaker.call(int)
                until(lambda: breaker.state == "forced_open")
                os._exit(0)
        until(lambda: fleet.status("api")["calls_in_window"] >= 7)
        time.sleep(0.7)
        print(fleet.status("api")["calls_in_window"], fleet.status("api")["hosts"])
        fleet.force_open("api")
        print(os.wait()[1], os.wait()[1])
    """
    assert run_program(server, tmp_path, program) == "7 1\n0 0\n"
