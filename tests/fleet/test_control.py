"""An operator's actions on a fleet."""

import pytest

from tripcoil import CircuitOpenError
from tripcoil._fleet.operator import Fleet, FleetError
from tripcoil.testing import ManualClock

from ..servers import free_port, wait_for


@pytest.mark.parametrize(
    ("action", "state"), [("trip", "open"), ("force_open", "forced_open"), ("disable", "disabled")]
)
def test_an_action_reaches_every_host_at_its_next_exchange(new_hosts, fleet, action, state):
    hosts = new_hosts()
    getattr(fleet, action)("api")
    hosts.exchange(1)
    assert [*hosts.states, fleet.status("api")["state"]] == [state] * 4
    fleet.reset("api")
    hosts.exchange(1)
    assert hosts.states == ["closed"] * 3
    history = [(entry.new, entry.reason) for entry in hosts[2].breaker.history()]
    assert history == [(state, f"fleet_{action}"), ("closed", "reset")]


def test_trip_takes_the_hosts_cooldown_unless_it_is_given_one(new_hosts, fleet):
    new_hosts(1, cooldown=200)
    fleet.trip("api", None)
    assert 170 < fleet.status("api")["retry_after"] <= 200
    fleet.trip("api", 5000)
    assert 4970 < fleet.status("api")["retry_after"] <= 5000
    with pytest.raises(ValueError, match="seconds"):
        fleet.trip("api", float("nan"))


@pytest.mark.parametrize(("cooldown", "seconds"), [(300, 5000), (25, 5000), (300, 24)])
def test_a_host_tells_the_fleets_cooldown_but_is_held_for_a_bounded_time(
    new_hosts, fleet, cooldown, seconds
):
    [host] = new_hosts(1, cooldown=cooldown)
    fleet.trip("api", seconds)
    hold = min(cooldown, seconds, 30)
    with ManualClock() as clock:
        host.exchange()
        with pytest.raises(CircuitOpenError) as caught:
            host.breaker.acquire()
        assert seconds - 4 < caught.value.retry_after <= seconds + 0.01
        clock.advance(hold - 4)
        assert host.state == "open"
        clock.advance(4.1)
        assert host.state == "half_open"


def test_trip_leaves_a_manual_state_alone(new_hosts, fleet):
    new_hosts(1)
    fleet.disable("api")
    fleet.trip("api")
    assert fleet.status("api")["state"] == "disabled"


def test_reset_closes_hosts_that_opened_alone_but_not_those_in_a_manual_state(new_hosts, fleet):
    hosts = new_hosts()
    hosts[0].breaker.trip()
    hosts[1].breaker.force_open()
    hosts[2].call(fail=3)
    fleet.reset("api")
    hosts.exchange(1)
    assert hosts.states == ["closed", "forced_open", "closed"]
    assert hosts[2].breaker.stats().calls_in_window == 0


@pytest.mark.parametrize("event", ["nothing", "flush", "restore", "new agent"])
def test_reset_is_never_replayed(new_hosts, fleet, server, event):
    [host] = new_hosts(1)
    fleet.reset("api")
    host.exchange()
    host.breaker.trip()
    saved = server.admin.get("tripcoil:1:{default}:state:api")
    if event in ("flush", "restore"):
        server.admin.flushall()
        host.exchange()
    if event == "restore":
        server.admin.set("tripcoil:1:{default}:state:api", saved)
    if event != "nothing":
        server.admin.delete(f"tripcoil:1:{{default}}:agent:{host.id}")
    if event == "new agent":
        host.agent = host.new_agent()
    host.exchange()
    host.exchange()
    assert host.reason == "trip"


@pytest.mark.parametrize("action", ["status", "trip", "force_open", "disable", "reset"])
def test_an_unknown_name_is_refused_and_creates_nothing(fleet, server, action):
    with pytest.raises(KeyError):
        getattr(fleet, action)("nobody")
    assert (fleet.names(), server.admin.dbsize()) == ([], 0)


@pytest.mark.parametrize(
    "url",
    [
        "",
        "redis://",
        "127.0.0.1:{port}",
        "http://:hunter2@127.0.0.1:{port}",
        "redis://:hunter2/x@127.0.0.1:{port}",
        "redis://127.0.0.1:{port}#hunter2@127.0.0.1",
        "redis://127.0.0.1:{port}?hunter2=1",
        "unix://:x/hunter2@/redis.sock",
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(url):
    with pytest.raises(ValueError, match="must look like") as caught:
        Fleet(url.format(port=free_port()), "default")
    assert "hunter2" not in str(caught.value)
    assert caught.value.__context__ is None


@pytest.mark.parametrize(
    "options", [(), ("--rename-command", "AUTH", "", "--rename-command", "HELLO", "")]
)
def test_a_refused_password_is_not_repeated(new_server, options):
    server = new_server(*options, password="right")
    with pytest.raises(FleetError) as caught:
        Fleet(f"redis://:hunter2@127.0.0.1:{server.port}", "default").names()
    assert "hunter2" not in str(caught.value)


def test_a_frozen_redis_is_an_error_and_not_a_hang(fleet, server):
    server.freeze()
    with pytest.raises(FleetError):
        fleet.names()


def test_a_url_is_followed_to_the_new_primary_after_a_failover(new_server, tmp_path):
    sockets = [tmp_path / name for name in ("old", "new")]
    old, new = (new_server("--unixsocket", str(path)) for path in sockets)
    endpoint = tmp_path / "primary"
    wait_for(lambda: all(path.exists() for path in sockets))
    endpoint.symlink_to(sockets[0])
    fleet = Fleet(f"unix://{endpoint}", "default")
    for server in (old, new):
        server.admin.set("tripcoil:1:{default}:state:api", '{"epoch":1,"reason":"reset"}')
    fleet.disable("api")

    old.admin.replicaof("127.0.0.1", new.port)
    endpoint.unlink()
    endpoint.symlink_to(sockets[1])
    with pytest.raises(FleetError):
        fleet.force_open("api")
    fleet.force_open("api")
    assert Fleet(new.url, "default").status("api")["state"] == "forced_open"
