"""The manual's ACL is enough, and what a narrower one refuses is named."""

import re
from pathlib import Path

import pytest
import redis

from tripcoil import Breaker
from tripcoil._fleet.clients import Address
from tripcoil._fleet.connection import FleetError
from tripcoil._fleet.operator import Fleet
from tripcoil.fleet import Sync

from ..servers import wait_for

MANUAL = (Path(__file__).parents[2] / "docs/sharing.md").read_text()
USERS = {
    name: rules.replace("\\\n", " ").replace("'", "").split()
    for name, rules in re.findall(r"ACL SETUSER (\S+) ((?:.*\\\n)*.*)", MANUAL)
}


def url_for(user, nodes, *changes):
    for node in nodes:
        node.admin.execute_command("ACL", "SETUSER", user, *USERS[user], *changes)
    return f"redis://{user}:PASSWORD@127.0.0.1:{nodes[0].port}"


@pytest.fixture
def cluster(new_cluster):
    """With a first node that does not hold the fleet's keys."""
    nodes = new_cluster()
    home = redis.crc.key_slot(b"default") * len(nodes) // 16384
    return sorted(nodes, key=lambda node: node is nodes[home])


@pytest.mark.parametrize("changes", [[], ["-cluster|info"]], ids=["whole", "no cluster info"])
@pytest.mark.parametrize("kind", ["server", "cluster"])
def test_the_manuals_users_can_do_their_jobs(request, tmp_path, warnings, kind, changes):
    nodes = request.getfixturevalue(kind) if kind == "cluster" else [request.getfixturevalue(kind)]
    url = url_for("tripcoil", nodes, *changes)
    fleet, viewer = Fleet(url, "default"), Fleet(url_for("viewer", nodes, *changes), "default")
    paths = [tmp_path / name for name in "ab"]
    breakers = [Breaker("api", store=path, min_calls=4, window=30) for path in paths]
    first, second = (Sync(Address(url), store=path, interval=0.02) for path in paths)
    with first, second:
        wait_for(lambda: viewer.names() and viewer.status("api")["hosts"] == 2)
        for breaker in breakers * 2:
            breaker.acquire().fail()
        wait_for(lambda: viewer.status("api")["state"] == "open")
        for command, state in [(fleet.force_open, "forced_open"), (fleet.reset, "closed")]:
            command("api")
            wait_for(lambda state=state: [each.state for each in breakers] == [state] * 2)
    with pytest.raises(FleetError, match=r"\(SET\)"):
        viewer.trip("api")
    assert warnings() == []


def test_the_manual_allows_just_the_commands_that_the_scripts_run():
    folder = Path(__file__).parents[2] / "python/tripcoil/_fleet/lua"
    source = "".join(script.read_text() for script in folder.iterdir())
    run = set(re.findall(r'(?:call\(|peek\(|and |or )"([A-Z]+)"', source))
    allowed = {rule[1:].upper() for rule in USERS["tripcoil"] if rule.startswith("+")}
    by_clients = {"EVAL", "EVALSHA", "SELECT", "COMMAND", "INFO", "CLUSTER|INFO", "CLUSTER|SLOTS"}
    assert run == allowed - by_clients


@pytest.mark.parametrize("command", ["evalsha", "time", "smembers"])
def test_a_command_that_is_refused_is_named(server, command):
    with pytest.raises(FleetError, match=f"(?i)(permission|can't run).*{command}"):
        Fleet(url_for("tripcoil", [server], f"-{command}"), "default").names()


def test_a_cluster_that_may_not_be_explored_says_so(cluster):
    with pytest.raises(FleetError, match=r"(?i)permission.*cluster\|slots"):
        Fleet(url_for("tripcoil", cluster, "-cluster"), "default").names()


def test_a_plain_client_of_a_cluster_is_told_what_it_needs(cluster, tmp_path, warnings):
    with Sync(cluster[0].client(), store=tmp_path / "store"):
        assert "needs a redis.RedisCluster" in wait_for(warnings)[0]
