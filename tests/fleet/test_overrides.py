"""Overrides of settings, and failure_count, across a fleet."""

import pytest

from tripcoil import Breaker
from tripcoil._cli import main
from tripcoil._fleet.agent import Agent


def test_an_override_reaches_every_host_and_later_ones_until_it_is_unset(new_hosts, server, fleet):
    hosts = new_hosts(2, name="api[a]", cooldown=30)
    assert main(["set", "--redis", server.url, "api", "cooldown=250ms", "shadow=on"]) == 0
    hosts.exchange(1)
    hosts += new_hosts(1, name="api[b]", cooldown=30)
    assert [host.breaker.settings["cooldown"] for host in hosts] == [0.25] * 3
    assert fleet.status("api[b]")["overrides"] == {"cooldown": 0.25, "shadow": True}
    assert main(["unset", "--redis", server.url, "api"]) == 0
    hosts.exchange(1)
    assert [host.breaker.settings["cooldown"] for host in hosts] == [30] * 3


def test_private_breakers_take_it_too(new_hosts, fleet):
    [host] = new_hosts(1)
    agent, private = Agent("ab" * 8, host.scripts, 0.01, print), Breaker("api", probes=1)
    for changes, dropped, probes in [({"probes": 3}, (), 3), ({}, None, 1)]:
        fleet.override("api", changes, dropped)
        agent.exchange({"api": private})
        assert private.settings["probes"] == probes


def test_it_is_checked_against_the_hosts_settings(new_hosts, fleet):
    new_hosts(1, probes=2)
    with pytest.raises(ValueError, match="less than probes=2"):
        fleet.override("api", {"probe_tolerance": 2}, ())
    with pytest.raises(KeyError):
        fleet.override("ap", {"probes": 2}, ())
    assert fleet.overrides() == []


def test_a_change_replaces_what_it_gives_up_as_on_a_host(new_hosts, fleet):
    hosts = new_hosts(1)
    for changes in {"window": 10}, {"window_calls": 50}, {"adaptive": True}:
        assert fleet.override("api", changes, ())[0] == changes
        hosts.exchange()
        assert changes.items() <= hosts[0].breaker.settings.items()


def test_an_unset_that_leaves_an_override_without_effect_is_loud(new_hosts, server, capsys):
    hosts = new_hosts(1)
    assert main(["set", "--redis", server.url, "api", "probes=3", "probe_tolerance=2"]) == 0
    assert main(["unset", "--redis", server.url, "api", "probes"]) == 0
    assert "not every override of api is in force: probe_tolerance=2" in capsys.readouterr().err
    hosts.exchange()
    assert hosts[0].breaker.stats().ignored_overrides == 1


@pytest.mark.parametrize("raw", [b"\xff", b"[1]", b'{"probes":"x"}', b'{"from_the_future":1}'])
def test_an_override_that_cannot_be_read_is_passed_over(new_hosts, server, fleet, raw):
    server.admin.hset("tripcoil:1:{default}:overrides", "api", raw)
    [host] = new_hosts(1)
    assert host.breaker.stats().overridden is None
    assert fleet.status("api")["overrides"] == {}


def test_failures_add_up_across_hosts_by_a_rule_that_was_set_live(new_hosts, fleet):
    hosts = new_hosts(3)
    fleet.override("api", {"failure_count": 6, "window": 600}, ())
    hosts.exchange()
    for host in hosts:
        host.call(succeed=200, fail=2)
    hosts.until(lambda: hosts.states == ["open"] * 3)
    assert fleet.status("api")["reason"] == "failure_count"
