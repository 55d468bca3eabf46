"""The lease to probe after a fleet's trip."""

import json
import time

import pytest

from tripcoil import Pool


@pytest.fixture
def record(server):
    return lambda: json.loads(server.admin.get("tripcoil:1:{default}:state:api"))


@pytest.fixture
def tripped(new_hosts, fleet):
    def make(count=3, **settings):
        hosts = new_hosts(count, **settings)
        fleet.trip("api", 600)
        hosts.exchange(1)
        fleet.trip("api", 0.05)
        hosts.exchange(1)
        return hosts

    return make


def give_lease(hosts, host):
    """Only this host has traffic."""

    def demand():
        if host.state == "open":
            host.call(succeed=1)
        return host.state == "half_open"

    hosts.until(demand)


def hurry(hosts):
    for host in hosts:
        host.agent._timing.grace = 1


@pytest.mark.parametrize("probes", [1, 3])
def test_recovery_takes_as_many_calls_as_probes_across_the_fleet(tripped, fleet, probes):
    hosts = tripped(probes=probes)
    admitted = []

    def step():
        assert hosts.states.count("half_open") <= 1
        admitted.extend(host.call(succeed=1) for host in hosts if host.state != "closed")
        return hosts.states == ["closed"] * 3

    hosts.until(step)
    assert sum(admitted) == probes
    assert sorted(host.reason for host in hosts) == ["fleet_close", "fleet_close", "recovered"]
    assert fleet.status("api")["reason"] == "recovered"


def test_nobody_probes_before_the_cooldown_is_over(new_hosts, fleet):
    hosts = new_hosts(cooldown=0.01)
    fleet.trip("api", 600)
    for _ in range(10):
        hosts.exchange(1)
        time.sleep(0.02)
        assert [host.call(succeed=1) for host in hosts] == [0, 0, 0]


def test_a_failed_probe_reopens_the_fleet_one_backoff_step_on(tripped, fleet):
    hosts = tripped(cooldown=100, cooldown_factor=2)
    give_lease(hosts, hosts[1])
    assert (fleet.status("api")["state"], fleet.status("api")["prober"]) == (
        "half_open",
        hosts[1].id,
    )
    hosts[1].call(fail=1)
    hosts.exchange()
    status = fleet.status("api")
    assert (status["reason"], status["prober"]) == ("probe_failed", None)
    assert 170 < status["retry_after"] <= 200
    assert [host.reason for host in hosts] == ["fleet_trip"] * 3


def test_a_failed_probe_is_noticed_after_the_hosts_own_cooldown(tripped, record):
    hosts = tripped(cooldown=0.001)
    give_lease(hosts, hosts[0])
    hosts[0].call(fail=1)
    time.sleep(0.01)
    assert hosts[0].state == "half_open"
    hosts[0].exchange()
    assert record()["step"] == 1


def test_the_tally_moves_with_the_lease(tripped, record):
    hosts = tripped(probes=4, probe_tolerance=1)
    give_lease(hosts, hosts[0])
    assert hosts[0].call(succeed=1, fail=1) == 2
    hurry(hosts[:1])
    give_lease(hosts, hosts[1])
    assert hosts.states == ["open", "half_open", "open"]
    permits = [hosts[1].breaker.acquire() for _ in range(2)]
    assert hosts[1].call(succeed=1) == 0
    permits[0].fail()
    hosts.exchange()
    assert record()["reason"] == "probe_failed"


def test_with_no_traffic_some_host_is_ready_for_the_first_call(tripped):
    hosts = tripped()
    hosts.until(lambda: "half_open" in hosts.states)
    idle = hosts.states.index("half_open")
    give_lease(hosts, hosts[idle - 1])
    assert hosts[idle].state == "open"


def test_a_dead_holders_lease_expires(tripped):
    hosts = tripped()
    hurry(hosts[:1])
    give_lease(hosts, hosts[0])
    del hosts[0]
    give_lease(hosts, hosts[0])
    hosts[0].call(succeed=1)
    hosts.exchange()
    assert hosts.states == ["closed"] * 2


def test_a_running_probe_keeps_the_lease_until_its_timeout(tripped, record):
    hosts = tripped(probe_timeout=1.5)
    give_lease(hosts, hosts[0])
    hosts[0].agent._timing.grace = 0.1
    began = time.monotonic()
    hung = hosts[0].breaker.acquire()
    give_lease(hosts, hosts[1])
    assert time.monotonic() - began > 1.4
    hung.succeed()
    hosts.exchange()
    assert record()["holder"] == hosts[1].id


def test_a_broken_host_with_heavy_traffic_cannot_keep_the_fleet_open(tripped, fleet, record):
    hosts = tripped(2, cooldown=0.3)
    broken, quiet = hosts
    give_lease(hosts, broken)
    broken.call(fail=1)
    hosts.until(lambda: record()["reason"] == "probe_failed")

    def failing():
        broken.call(fail=20)
        if quiet.state == "open" and fleet.status("api")["state"] == "open":
            quiet.call(succeed=1)
        return quiet.state == "half_open"

    hosts.until(failing)
    for _ in range(3):
        hosts.exchange(1)
        assert broken.call(fail=20) == 0
    quiet.call(succeed=1)
    hosts.exchange()
    assert hosts.states == ["closed"] * 2


def test_rare_calls_that_go_round_the_hosts_still_get_to_probe(tripped):
    hosts = tripped()
    turn = 0
    for host in hosts:
        host.call(succeed=1)
        host.agent._timing.grace = 0.2
    while hosts.states != ["closed"] * 3:
        assert turn < 30
        hosts[turn % 3].call(succeed=1)
        turn += 1
        for _ in range(10):
            hosts.exchange(1)
            time.sleep(0.015)


@pytest.mark.parametrize(
    ("action", "state"), [("force_open", "forced_open"), ("disable", "disabled")]
)
def test_a_host_in_a_manual_state_keeps_it_and_gives_up_the_lease(tripped, action, state):
    hosts = tripped()
    give_lease(hosts, hosts[0])
    getattr(hosts[0].breaker, action)()
    hosts[0].call(succeed=5)
    give_lease(hosts, hosts[1])
    hosts[1].call(succeed=1)
    hosts.exchange()
    assert hosts.states == [state, "closed", "closed"]


def test_a_reset_of_the_holder_is_no_verdict(tripped):
    hosts = tripped()
    give_lease(hosts, hosts[0])
    hosts[0].breaker.reset()
    hosts.exchange()
    assert hosts.states == ["half_open", "open", "open"]


def test_the_lease_survives_a_change_of_agent(tripped, server):
    hosts = tripped(probes=2)
    give_lease(hosts, hosts[0])
    hosts[0].call(succeed=1)
    server.admin.delete(f"tripcoil:1:{{default}}:agent:{hosts[0].id}")
    hosts[0].agent = hosts[0].new_agent()
    hosts.exchange()
    assert hosts[0].call(succeed=1) == 1
    hosts.exchange()
    assert hosts.states == ["closed"] * 3


def test_a_host_that_had_opened_alone_recovers_with_the_fleet(new_hosts, fleet):
    hosts = new_hosts()
    hosts[0].breaker.trip(600)
    fleet.trip("api", 0)
    give_lease(hosts, hosts[1])
    hosts[1].call(succeed=1)
    hosts.exchange()
    assert hosts.states == ["closed"] * 3


def test_a_host_that_needs_fewer_probes_than_have_reported_closes_the_fleet(
    tripped, new_hosts, record
):
    [old] = hosts = tripped(1, probes=5)
    give_lease(hosts, old)
    old.call(succeed=3)
    hurry(hosts)
    hosts += new_hosts(1, probes=2)
    hosts.until(lambda: hosts[1].call(succeed=1) and record()["reason"] == "recovered")


@pytest.mark.parametrize("trouble", ["no traffic", "failing", "hanging"])
def test_a_pool_gets_to_probe_though_it_skips_an_open_host_without_rejecting(
    new_hosts, fleet, trouble
):
    settings = {"cooldown": 0.05, "cooldown_factor": 1, "probe_timeout": 0.2}
    hosts = new_hosts(4, "search[a]", **settings)
    pools = [Pool("search", ["a", "b"], store=host.store, **settings) for host in hosts]
    others = type(hosts)(hosts[:3])
    for host in hosts:
        host.agent._timing.grace, host.agent._timing.interval = 0.5, 0.1
    fleet.trip("search[a]", 0)
    others.until(lambda: "half_open" in others.states)
    permits = []

    def recovered():
        pools[3].acquire().succeed()
        for pool in pools[:3] if trouble != "no traffic" else []:
            permits.append(pool.acquire())
            if permits[-1].host == "b":
                permits.pop().succeed()
            elif trouble == "failing":
                permits.pop().fail()
        return fleet.status("search[a]")["reason"] == "recovered"

    hosts.until(recovered)


def test_a_host_that_is_alone_keeps_an_unused_lease(tripped, record):
    [host] = hosts = tripped(1)
    host.agent._timing.grace = 0.05
    hosts.until(lambda: record().get("holder"))
    for _ in range(20):
        time.sleep(0.01)
        host.exchange()
        assert host.state == "half_open"
