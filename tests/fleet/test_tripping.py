"""What adds up to a fleet's window, and when that opens every host."""

import time

import pytest

from tripcoil import Breaker
from tripcoil._fleet.connection import FleetError

SMALL = {"min_calls": 12, "window": 30}


def test_three_hosts_with_four_failures_each_all_open_within_two_exchanges(new_hosts, fleet):
    hosts = new_hosts(**SMALL)
    for host in hosts:
        host.call(fail=4)
    hosts.exchange(2)
    assert [host.reason for host in hosts] == ["fleet_trip"] * 3
    status = fleet.status("api")
    assert (status["state"], status["reason"]) == ("open", "failure_rate")
    assert (status["calls_in_window"], status["failure_rate"], status["hosts"]) == (12, 1, 3)


@pytest.mark.parametrize("shape", [{"window": 30}, {"window_calls": 50}])
def test_a_success_that_reaches_the_minimum_volume_trips(new_hosts, shape):
    hosts = new_hosts(min_calls=12, **shape)
    hosts[0].call(fail=6)
    hosts[1].call(fail=5)
    hosts.exchange()
    assert hosts.states == ["closed"] * 3
    hosts[2].call(succeed=1)
    hosts.until(lambda: hosts.states == ["open"] * 3)


def test_a_rate_below_the_limit_opens_nobody(new_hosts, fleet):
    hosts = new_hosts(**SMALL)
    hosts[0].call(succeed=5)
    for host in hosts[1:]:
        host.call(succeed=2, fail=4)
    hosts.exchange()
    assert hosts.states == ["closed"] * 3
    assert fleet.status("api")["failure_rate"] == 8 / 17


def test_many_hosts_with_one_failure_each_trip_the_fleet(new_hosts):
    hosts = new_hosts(40, min_calls=40)
    for host in hosts:
        host.call(fail=1)
    hosts.until(lambda: hosts.states == ["open"] * 40)


def test_slow_calls_add_up(new_hosts, fleet):
    hosts = new_hosts(slow_call=0.001, **SMALL)
    permits = [host.breaker.acquire() for host in hosts for _ in range(4)]
    time.sleep(0.01)
    for permit in permits:
        permit.succeed()
    hosts.until(lambda: hosts.states == ["open"] * 3)
    assert fleet.status("api")["reason"] == "slow_rate"


@pytest.mark.parametrize("shape", [{"window": 30}, {"window_calls": 100}, {}])
def test_one_broken_host_with_heavy_traffic_opens_only_itself(new_hosts, shape):
    hosts = new_hosts(**shape)
    hosts[1].call(succeed=4, fail=1)
    hosts[2].call(succeed=3)
    hosts[0].call(fail=10_000)
    hosts.exchange(5)
    assert hosts.states == ["open", "closed", "closed"]
    assert hosts[0].reason == ("failure_rate" if shape else "failure_run")


def test_busy_hosts_that_trip_between_two_exchanges_still_trip_the_fleet(new_hosts):
    hosts = new_hosts(4, window_calls=100)
    for _ in range(2):
        for host in hosts[:3]:
            host.call(succeed=5000)
        hosts.exchange(1)
    for host in hosts[:3]:
        host.call(succeed=3000, fail=100)
    hosts.until(lambda: hosts[3].state == "open")


def test_a_count_window_holds_the_newest_calls_of_the_whole_fleet(new_hosts, fleet):
    hosts = new_hosts(5, window_calls=20)
    for host in hosts:
        host.call(succeed=20)
    hosts.exchange(1)
    time.sleep(0.2)
    for host in hosts:
        host.call(fail=4)
    hosts.until(lambda: hosts.states == ["open"] * 5)
    assert fleet.status("api")["calls_in_window"] == 20


def test_calls_leave_a_time_window(new_hosts, fleet):
    hosts = new_hosts(min_calls=12, window=0.3)
    hosts[0].call(fail=6)
    hosts.exchange(1)
    hosts.until(lambda: fleet.status("api")["calls_in_window"] == 0)
    hosts[1].call(fail=6)
    hosts.exchange()
    assert hosts.states == ["closed"] * 3


def test_failure_threshold_stays_with_each_host(new_hosts):
    hosts = new_hosts(failure_threshold=5)
    hosts[0].call(fail=5)
    hosts[1].call(fail=4)
    hosts[2].call(fail=4)
    hosts.exchange()
    assert hosts.states == ["open", "closed", "closed"]


def test_a_trip_by_hand_on_one_host_stays_there(new_hosts, fleet):
    hosts = new_hosts()
    hosts[0].breaker.trip()
    hosts.exchange()
    assert hosts.states == ["open", "closed", "closed"]
    assert fleet.status("api")["state"] == "closed"


def test_calls_made_before_the_first_exchange_count(new_hosts):
    hosts = new_hosts(join=False, **SMALL)
    hosts[0].call(fail=12)
    hosts[1].call(fail=1)
    hosts.until(lambda: [host.reason for host in hosts] == ["fleet_trip"] * 3)


def test_a_new_breaker_opens_if_the_fleet_is_open(new_hosts, fleet):
    new_hosts(1)
    fleet.trip("api")
    assert new_hosts(1).states == ["open"]


def test_counts_from_before_a_transition_stay_out_of_the_next_window(new_hosts, fleet):
    hosts = new_hosts(**SMALL)
    hosts[0].call(fail=5)
    hosts.exchange(1)
    hosts[1].call(fail=5)
    late = new_hosts(1, join=False, **SMALL)
    late[0].call(fail=5)
    fleet.reset("api")
    hosts.exchange()
    late.exchange()
    assert fleet.status("api")["calls_in_window"] == 0
    hosts[2].call(fail=2)
    hosts.exchange()
    assert fleet.status("api")["calls_in_window"] == 2


def test_the_first_hosts_to_report_after_a_transition_do_not_decide_alone(new_hosts, fleet):
    hosts = new_hosts(**SMALL)
    fleet.reset("api")
    hosts.exchange(1)
    for host in hosts[:2]:
        host.agent._timing.interval = 10
        host.call(fail=6)
    hosts[2].call(succeed=50)
    hosts.exchange()
    assert hosts.states == ["closed"] * 3


def test_a_request_that_is_sent_twice_counts_once(new_hosts, fleet, monkeypatch):
    hosts = new_hosts(**SMALL)
    link = hosts[0].scripts._link
    run = link.run
    monkeypatch.setattr(link, "run", lambda *request: [run(*request), run(*request)][1])
    for host in hosts:
        host.call(fail=3)
    hosts.exchange()
    assert (fleet.status("api")["calls_in_window"], hosts.states) == (9, ["closed"] * 3)
    hosts[0].call(fail=3)
    hosts.until(lambda: hosts.states == ["open"] * 3)


def test_two_agents_on_one_store_count_once_and_take_over(new_hosts, fleet, server):
    [host] = new_hosts(1, window=30)
    second = host.new_agent()
    for _ in range(5):
        host.call(succeed=3)
        host.exchange(second)
        host.exchange()
    assert (fleet.status("api")["calls_in_window"], fleet.status("api")["hosts"]) == (15, 1)
    host.call(succeed=2)
    server.admin.delete(f"tripcoil:1:{{default}}:agent:{host.id}")
    host.exchange(second)
    host.exchange()
    assert fleet.status("api")["calls_in_window"] == 17


def test_an_agent_that_was_stopped_leaves_the_counts_to_its_successor(new_hosts, fleet):
    [host] = new_hosts(1, window=30)
    host.agent._timing.grace = 0.02
    host.exchange()
    time.sleep(0.05)
    successor = host.new_agent()
    host.exchange(successor)
    host.call(succeed=3)
    host.exchange()
    host.exchange(successor)
    assert fleet.status("api")["calls_in_window"] == 3


def traffic(server, action):
    before = server.admin.info("stats")
    action()
    after = server.admin.info("stats")
    return [
        after[key] - before[key] for key in ("total_commands_processed", "total_net_input_bytes")
    ]


def test_traffic_does_not_grow_with_the_call_rate(new_hosts, server):
    def at(calls):
        [host] = new_hosts(1, name=f"api{calls:06}", window=3000)
        return traffic(server, lambda: [(host.call(calls), host.exchange()) for _ in range(10)])

    (commands, size), (busy_commands, busy_size) = at(1), at(10_000)
    assert busy_commands == commands
    assert busy_size < size * 1.05


def test_hosts_whose_clocks_are_days_apart_agree(new_hosts, fleet, monkeypatch):
    hosts = new_hosts(join=False, **SMALL)
    monotonic_ns = time.monotonic_ns
    for step in range(4):
        for days, host in enumerate(hosts):
            monkeypatch.setattr(
                time, "monotonic_ns", lambda days=days: monotonic_ns() + days * 86_400 * 10**9
            )
            host.call(fail=4 * (step == 1))
            host.exchange()
    assert hosts.states == ["open"] * 3
    assert 0 < fleet.status("api")["retry_after"] <= 30


def test_idle_breakers_cost_no_traffic(new_hosts, server):
    [host] = new_hosts(1)
    alone = traffic(server, host.exchange)
    host.breakers |= {f"idle{i}": Breaker(f"idle{i}") for i in range(500)}
    host.exchange()
    assert traffic(server, host.exchange) == alone


def recover_alone(host):
    host.breaker.trip(0)
    assert (host.call(succeed=1), host.reason) == (1, "recovered")


@pytest.mark.parametrize("shape", [{"window": 300}, {"window_calls": 50}])
@pytest.mark.parametrize("reported", [True, False])
@pytest.mark.parametrize("new_agent", [True, False])
def test_a_host_that_has_recovered_withdraws_its_failures(
    new_hosts, fleet, server, shape, reported, new_agent
):
    hosts = new_hosts(min_calls=12, **shape)
    hosts[0].call(fail=12)
    hosts.exchange(int(reported))
    recover_alone(hosts[0])
    hosts[0].call(succeed=2)
    if new_agent:
        server.admin.delete(f"tripcoil:1:{{default}}:agent:{hosts[0].id}")
        hosts[0].agent = hosts[0].new_agent()
    hosts.exchange()
    hosts[1].call(fail=3)
    hosts.exchange()
    assert (hosts.states, fleet.status("api")["calls_in_window"]) == (["closed"] * 3, 5)


def test_the_first_host_back_after_a_pause_waits_for_the_others(new_hosts, fleet, server):
    hosts = new_hosts(min_calls=12, window=300)
    for host in hosts[:2]:
        host.call(fail=5)
    hosts.exchange()
    server.admin.config_set("maxmemory", 1)
    for host in hosts:
        with pytest.raises(FleetError):
            host.exchange()
        host.call(fail=7)
        recover_alone(host)
    server.admin.config_set("maxmemory", 0)
    hosts[2].call(fail=2)
    for _ in range(3):
        hosts[2].exchange()
    hosts.exchange()
    assert (hosts.states, fleet.status("api")["calls_in_window"]) == (["closed"] * 3, 2)

    hosts[0].call(fail=10)
    for host in hosts:
        host.agent._timing._settled_at = 0
    hosts.until(lambda: hosts.states == ["open"] * 3)
