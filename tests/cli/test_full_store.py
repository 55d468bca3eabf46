"""A breaker that found no room in its store is in plain sight."""

import json

import pytest

from tripcoil import Group, Store
from tripcoil._cli.sampling import Monitor


@pytest.fixture
def members(cli):
    group = Group("hosts", store=Store("store", capacity=1))
    return [group[key] for key in "ba"]


def test_status_lists_it(cli, members):
    unshared, shared = json.loads(cli("status", "store", "--json").stdout)
    assert (unshared["name"], unshared["unshared"], unshared["state"]) == ("hosts[a]", 1, None)
    assert (shared["unshared"], shared.keys()) == (None, unshared.keys())
    assert json.loads(cli("status", "store", "hosts[a]", "--json").stdout) == unshared
    assert "workers of hosts[a] keep it to themselves" in cli("status", "store").stdout
    assert "has no room" in cli("status", "store", "hosts[a]").stdout
    assert 'tripcoil_unshared{breaker="hosts[a]"} 1' in cli("metrics", "store").stdout


def test_top_says_so(members):
    assert "workers of hosts[a] keep it to themselves" in Monitor("store").problem


@pytest.mark.parametrize("command", ["trip", "force-open", "history"])
def test_a_command_that_cannot_reach_it_says_why(cli, members, command):
    assert "has no room" in cli(command, "store", "hosts[a]", status=4).stderr


def test_its_groups_override_reaches_it(cli, members):
    cli("set", "store", "hosts", "max_concurrent=3")
    assert [member.settings["max_concurrent"] for member in members] == [3, 3]
