import json

import pytest

from tripcoil import Host, Pool


@pytest.fixture
def pool(make):
    make("payments")
    made = Pool("api", ["gone"], store="store", cooldown=600, max_ejected=0.5)
    made.set_hosts([Host("a", weight=3), "b", "c", Host("spare", backup=True)])
    made["c"].trip()
    return made


def shares(cli, *name):
    headings, *rows = (line.split() for line in cli("status", "store", *name).stdout.splitlines())
    return [(row[-1], row[0], row[headings.index("SHARE")]) for row in rows]


def test_status_shows_a_pool_above_its_hosts_with_their_shares(cli, pool):
    block = [
        ("api", "degraded", "100%"),
        ("api[a]", "closed", "75%"),
        ("api[b]", "closed", "25%"),
        ("api[c]", "open", "0%"),
        ("api[spare]", "closed", "0%"),
    ]
    assert shares(cli) == [*block, ("api[gone]", "closed", "-"), ("payments", "closed", "-")]
    assert shares(cli, "api") == block


def test_shares_follow_the_cap_and_the_backups(cli, pool):
    pool["a"].trip()
    assert [share for _, _, share in shares(cli, "api")] == ["100%", "75%", "25%", "0%", "0%"]
    pool["b"].trip()
    assert [share for _, _, share in shares(cli, "api")] == ["100%", "0%", "0%", "0%", "100%"]


def test_json_lists_breakers_only_and_names_their_pool(cli, pool):
    listed = json.loads(cli("status", "store", "--json").stdout)
    one = json.loads(cli("status", "store", "api[a]", "--json").stdout)
    whole = json.loads(cli("status", "store", "api", "--json").stdout)
    assert "api" not in [status["name"] for status in listed]
    assert [one[key] for key in ("pool", "weight", "backup", "share")] == ["api", 3, False, 0.75]
    assert [host["name"] for host in whole["hosts"]] == [pool[host].name for host in pool]
