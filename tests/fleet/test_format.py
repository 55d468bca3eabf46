"""The keys, and what becomes of garbage in them."""

import json
import random
import time

import pytest
from redis.crc import key_slot

from tripcoil import Breaker
from tripcoil._fleet.operator import Fleet
from tripcoil._fleet.window import Counts, Row, Shape, decode_row

PREFIX = "tripcoil:1:{default}:"


def test_a_version_1_sample_is_read(server, new_hosts):
    now = server.admin.time()[0] * 1000
    prefix = "tripcoil:1:{eu%2Fwest}:"
    server.admin.zadd(prefix + "names", {"GitHub%20API": now, "search": now})
    server.admin.zadd(prefix + "hosts", {"00000000000000a1": now + 60_000})
    server.admin.sadd(prefix + "manual", "mail")
    server.admin.set(prefix + "state:mail", '{"epoch":1790000000000,"reason":"force_open"}')
    server.admin.set(
        prefix + "state:search",
        '{"epoch":1790000000000,"reason":"probe_failed","reset_at":1780000000000,'
        '"until":1790000060000,"step":1,"calls":40,"failed":30,"slow":10,'
        f'"holder":"00000000000000a1","lease_until":{now + 50_000},'
        '"wanted_by":"00000000000000b2","turns":1,"probes_reported":2,"probes_failed":1,'
        '"failed_on":"00000000000000c3 00000000000000b2","added_later":[1]}',
    )
    server.admin.hset(
        prefix + "window:GitHub%20API",
        mapping={
            "#shape": '{"window_ms":300000,"window_calls":0,"spread_ms":500,"cooldown_ms":30000}',
            "00000000000000a1": f"0 {now} 0:4:3:1 3000:2:2:0 400000:50:0:0",
            "00000000000000b2": f"0 {now} 100:4:3:0",
            "00000000000000c3": f"1790000000000 {now} 0:99:0:0",
        },
    )
    fleet = Fleet(server.url, "eu/west")
    assert fleet.names() == ["GitHub API", "mail", "search"]

    def shown(name, *keys):
        return [fleet.status(name)[key] for key in keys]

    counts = ("calls_in_window", "failure_rate", "slow_rate")
    assert shown("GitHub API", "state", *counts, "hosts") == ["closed", 10, 0.8, 0.1, 1]
    assert shown("search", "state", *counts) == ["half_open", 40, 0.75, 0.25]
    assert shown("search", "prober", "probes_reported") == ["00000000000000a1", 2]
    assert new_hosts(1, "mail", "eu/west").states == ["forced_open"]
    assert new_hosts(1, "search", "eu/west").states == ["open"]
    hosts = new_hosts(1, "GitHub API", "eu/west", join=False, window=300, min_calls=12)
    server.admin.zadd(prefix + "hosts", {"00000000000000b2": now, "00000000000000c3": now})
    hosts[0].call(fail=2)
    hosts.until(lambda: hosts.states == ["open"])


@pytest.mark.parametrize(
    ("fields", "state", "reason"),
    [
        ({"reason": "trip", "rule": "added_later", "until": 2**52}, "open", "added_later"),
        ({"reason": "added_later", "until": 2**52}, "open", "added_later"),
        ({"reason": "force_open", "rule": "added_later"}, "forced_open", "added_later"),
        ({"reason": "trip", "rule": "\x1b[2J", "until": 2**52}, "open", "trip"),
    ],
)
def test_an_unknown_reason_keeps_its_state(new_hosts, fleet, server, fields, state, reason):
    server.admin.set(PREFIX + "state:api", json.dumps({"epoch": 1, **fields}))
    [host] = new_hosts(1)
    assert (host.state, host.damage) == (state, [])
    assert (fleet.status("api")["state"], fleet.status("api")["reason"]) == (state, reason)


def test_unknown_fields_last_until_the_next_transition(new_hosts, fleet, server):
    def record():
        return json.loads(server.admin.get(PREFIX + "state:api"))

    later = {"epoch": 1, "reason": "trip", "until": 2, "rule": "added_later", "cause": ["503"]}
    server.admin.set(PREFIX + "state:api", json.dumps(later))
    hosts = new_hosts(1)
    hosts.until(lambda: hosts.states == ["half_open"])
    assert record()["holder"] == hosts[0].id
    assert later.items() <= record().items()
    hosts[0].call(succeed=1)
    hosts.until(lambda: record()["reason"] == "recovered")
    assert record().keys() == {"epoch", "reason"}


def test_a_row_may_end_with_words_of_a_later_release():
    assert decode_row(b"7 100 5:4:3:2 outage=1 cause=a%20b", 7) == [(95, (4, 3, 2))]


def test_status_reads_many_breakers_in_few_requests(new_hosts, fleet, server):
    [host] = new_hosts(1)
    host.breakers |= {f"b{i:03}": Breaker(f"b{i:03}") for i in range(500)}
    host.exchange()
    for name in "b001", "b002":
        server.admin.hset(PREFIX + f"window:{name}", mapping={f"{i}": "" for i in range(6000)})
    fleet.force_open("b003")
    fleet.names()
    server.admin.config_resetstat()
    statuses, _ = fleet.statuses()
    assert server.admin.info("commandstats")["cmdstat_evalsha"]["calls"] == 6
    assert [each["name"] for each in statuses] == sorted(host.breakers)
    assert [each["name"] for each in statuses if each["state"] != "closed"] == ["b003"]
    assert statuses[-1] == fleet.status("b499")


def test_any_text_makes_separate_keys_in_one_slot(new_hosts, server):
    texts = ["a", "a:b", "}", "{}", "a}:state:b", "%7D", "é\n\0 *", "A"]
    hosts = {(ns, name): new_hosts(1, name, ns) for ns in texts for name in texts}
    for namespace, name in zip(texts, reversed(texts), strict=True):
        fleet = Fleet(server.url, namespace)
        assert fleet.names() == sorted(texts)
        fleet.force_open(name)
    for (namespace, name), each in hosts.items():
        each.exchange(1)
        forced = texts.index(namespace) + texts.index(name) == len(texts) - 1
        assert each.states == ["forced_open" if forced else "closed"]
    assert len({key_slot(key) for key in server.admin.keys("*")}) == len(texts)


def test_only_manual_states_never_expire(new_hosts, fleet, server):
    def lasting():
        return sorted(key.decode() for key in server.admin.keys("*") if server.admin.ttl(key) == -1)

    hosts = new_hosts(window=30, min_calls=2)
    for host in hosts:
        host.call(fail=1)
    hosts.until(lambda: hosts.states == ["open"] * 3)
    assert lasting() == []
    fleet.force_open("api")
    new_hosts(1)
    assert lasting() == [PREFIX + "manual", PREFIX + "state:api"]
    server.admin.delete(*(key for key in server.admin.keys("*") if key.decode() not in lasting()))
    assert fleet.names() == ["api"]
    fleet.reset("api")
    assert lasting() == []


def test_an_idle_breaker_renews_its_keys(new_hosts, fleet, server):
    [host] = new_hosts(1)
    fleet.reset("api")
    host.exchange()
    keys = [PREFIX + key for key in ("names", "state:api", "window:api")]
    for key in keys:
        server.admin.expire(key, 100)
    host.agent._members["api"]._renew_at = 0
    host.exchange()
    assert all(server.admin.ttl(key) > 500 for key in keys)


def test_a_redis_restored_to_an_earlier_time_is_read_again(new_hosts, fleet, server):
    [host] = new_hosts(1)
    fleet.trip("api")
    host.exchange()
    saved = {key: server.admin.dump(key) for key in server.admin.keys("*")}
    time.sleep(0.01)
    fleet.reset("api")
    host.exchange()
    for key, value in saved.items():
        server.admin.restore(key, 0, value, replace=True)
    host.exchange()
    assert host.state == "open"


def test_rows_of_hosts_that_are_long_gone_are_dropped(new_hosts, server):
    server.admin.hset(PREFIX + "window:api", mapping={f"{i:016x}": "0 1" for i in range(50)})
    server.admin.hset(PREFIX + "window:api", "#added_later", "kept")
    [host] = new_hosts(1)
    fields = sorted(server.admin.hkeys(PREFIX + "window:api"))
    assert fields == [b"#added_later", b"#shape", host.id.encode()]


@pytest.mark.parametrize("shape", [Shape(), Shape(window_calls=10_000), Shape(30_000, 0)])
def test_a_row_stays_short_and_loses_no_call(shape):
    chance = random.Random(6)
    row, added, now = Row(), [], 0
    for _ in range(2000):
        now += chance.choice([10, 250, 250, 2000])
        added.append((now, chance.randint(1, 3)))
        row.add(Counts(added[-1][1], 1, 0), now, shape)
        entries = decode_row(row.encode(7, now, now + 5).encode(), 7)
        assert [(at - 5, counts) for at, counts in entries] == row.entries
        assert len(entries) <= 12
        since_oldest = sum(calls for at, calls in added if at >= row.entries[-1].time)
        held = sum(counts.calls for _, counts in entries)
        assert held == min(since_oldest, shape.window_calls or since_oldest)


def fill(admin, key, garbage):
    admin.delete(key)
    if garbage == "list":
        admin.rpush(key, "x")
    elif garbage == "hash":
        admin.hset(key, mapping={b"\xff": b"\xfe", "#shape": "[", "#next": "inf", "a": "0 1 x"})
    elif garbage == "zset":
        admin.zadd(key, {b"\xff": float("inf"), b"\xfe": float("-inf"), "x": 1e300, "y": 0.5})
    else:
        admin.set(key, garbage)


GARBAGE = [
    "list",
    "hash",
    "zset",
    b"\xff\x00",
    b"abc 123",
    b"[" * 100_000,
    b'{"epoch":1,"reason":"melted"}',
    b'{"epoch":1,"reason":"trip","until":1e999}',
    b'{"epoch":1,"reason":"trip","step":-1}',
]


@pytest.mark.parametrize("garbage", GARBAGE, ids=lambda garbage: repr(garbage)[:40])
def test_garbage_in_every_key_heals(new_hosts, fleet, server, garbage):
    hosts = new_hosts(min_calls=12, window=30)
    fleet.trip("api")
    fleet.override("api", {"probes": 2}, ())
    hosts.exchange(1)
    for key in server.admin.keys("*"):
        fill(server.admin, key, garbage)
    assert set(fleet.names()) <= {"api"}
    hosts.exchange()
    assert hosts.states == ["closed"] * 3
    assert hosts[0].damage
    for host in hosts:
        host.call(fail=4)
    hosts.until(lambda: hosts.states == ["open"] * 3)
    assert (fleet.names(), fleet.status("api")["hosts"]) == (["api"], 3)


@pytest.mark.parametrize("garbage", ["list", b"\xff"])
def test_garbage_in_one_breakers_keys_leaves_the_others_alone(new_hosts, fleet, server, garbage):
    [host] = new_hosts(1)
    other = host.breakers["other"] = Breaker("other")
    host.exchange()
    fleet.trip("api")
    fleet.force_open("other")
    for part in ("state", "window"):
        fill(server.admin, f"{PREFIX}{part}:api", garbage)
    assert fleet.status("api")["state"] == "closed"
    host.exchange()
    assert (host.state, other.state) == ("closed", "forced_open")
