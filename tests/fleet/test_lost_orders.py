"""What an operator ordered lasts until an operator ends it, whatever Redis forgets."""

import json

import pytest

PREFIX = "tripcoil:1:{default}:"
SETTINGS = {"cooldown": 30}


def cooldowns(hosts):
    return [host.breaker.settings["cooldown"] for host in hosts]


def snapshot(server):
    """Returns a function that takes Redis back to this moment."""
    saved = {key: server.admin.dump(key) for key in server.admin.keys("*")}

    def go_back():
        server.flush()
        for key, value in saved.items():
            server.admin.restore(key, 0, value)

    return go_back


@pytest.mark.parametrize("harm", ["flush", "garble", "old snapshot"])
@pytest.mark.parametrize(
    ("order", "state"), [("force_open", "forced_open"), ("disable", "disabled")]
)
def test_hosts_put_back_a_lost_order(new_hosts, fleet, server, harm, order, state):
    hosts = new_hosts(2, **SETTINGS)
    fleet.reset("api")
    fleet.override("api", {"cooldown": 5}, ())
    hosts.exchange()
    go_back = snapshot(server)
    getattr(fleet, order)("api")
    fleet.override("api", {"cooldown": 7}, ())
    hosts.exchange()
    histories = [host.breaker.history() for host in hosts]

    getattr(server, harm, go_back)()
    hosts.exchange()
    assert [len(host.breaker.history()) for host in hosts] == [len(each) for each in histories]
    hosts += new_hosts(1, **SETTINGS)
    assert (hosts.states, cooldowns(hosts)) == ([state] * 3, [7] * 3)
    assert server.admin.smembers(PREFIX + "manual") == {b"api"}
    assert server.admin.ttl(PREFIX + "state:api") == -1

    fleet.reset("api")
    fleet.override("api", {}, None)
    hosts.exchange()
    assert (hosts.states, cooldowns(hosts)) == (["closed"] * 3, [30] * 3)


@pytest.mark.parametrize("loses_keys", [False, True])
def test_a_host_that_missed_the_end_of_an_order_does_not_prolong_it(
    new_hosts, fleet, server, loses_keys
):
    hosts = cut_off, other = new_hosts(2, **SETTINGS)
    fleet.force_open("api")
    fleet.override("api", {"cooldown": 7}, ())
    hosts.exchange()
    fleet.reset("api")
    fleet.override("api", {}, None)
    other.exchange()
    assert server.admin.ttl(PREFIX + "state:api") > 29 * 86_400
    if loses_keys:
        server.flush()
    cut_off.exchange()
    other.exchange()
    assert (other.state, cooldowns([other])) == ("closed", [30])
    hosts.exchange()
    assert (hosts.states, cooldowns(hosts)) == (["closed"] * 2, [30] * 2)
    assert (fleet.status("api")["state"], fleet.overrides()) == ("closed", [])


def test_an_order_given_after_the_loss_wins(new_hosts, fleet, server):
    hosts = new_hosts(1, **SETTINGS)
    fleet.force_open("api")
    fleet.override("api", {"cooldown": 7}, ())
    hosts.exchange()
    server.flush()
    hosts += new_hosts(1, **SETTINGS)
    fleet.disable("api")
    fleet.override("api", {"cooldown": 9}, ())
    hosts.exchange()
    assert (hosts.states, cooldowns(hosts)) == (["disabled"] * 2, [9] * 2)


def test_a_later_order_wins_although_the_clock_went_back(new_hosts, fleet, server):
    ahead = server.admin.time()[0] * 1000 + 600_000
    server.admin.set(PREFIX + "state:api", json.dumps({"epoch": ahead, "reason": "force_open"}))
    server.admin.hset(PREFIX + "overrides", mapping={"api": '{"cooldown":7}', "#api": ahead})
    hosts = new_hosts(1, **SETTINGS)
    assert (hosts.states, cooldowns(hosts)) == (["forced_open"], [7])
    fleet.reset("api")
    fleet.override("api", {}, None)
    hosts.exchange()
    assert (hosts.states, cooldowns(hosts)) == (["closed"], [30])


def test_an_agent_hands_its_orders_to_a_standby_that_came_back_first(new_hosts, fleet, server):
    [host] = new_hosts(1, **SETTINGS)
    standby = host.new_agent()
    fleet.force_open("api")
    fleet.override("api", {"cooldown": 7}, ())
    host.exchange(), host.exchange(standby)
    server.flush()
    host.exchange(standby), host.exchange(), host.exchange(standby)
    assert (host.state, cooldowns([host])) == ("forced_open", [7])
