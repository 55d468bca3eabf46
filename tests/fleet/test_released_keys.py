"""Keys that each release wrote, beside what its own `status --json` made of them.

Each file is a dump of Redis under two of that release's workers, after its command had tripped,
forced, disabled and reset a breaker each, and set an override if it could.
"""

import json
import re
from pathlib import Path

import pytest

SETTINGS = {"min_calls": 12, "window": 300, "cooldown": 300}


@pytest.fixture(params=["0.1.0", "0.2.0"])
def shown(request, server):
    """Loads the keys as if they had just been written, and gives each breaker's status then."""
    text = Path(__file__).with_name(f"written_by_{request.param}.json").read_text()
    shift = server.admin.time()[0] * 1000 - json.loads(text)["now"]
    dump = json.loads(re.sub(r"(?<![\w.])\d{13}\b", lambda time: str(int(time[0]) + shift), text))
    write = {
        "string": server.admin.set,
        "hash": lambda key, fields: server.admin.hset(key, mapping=fields),
        "set": lambda key, members: server.admin.sadd(key, *members),
        "zset": server.admin.zadd,
    }
    for key, (kind, value) in dump["keys"].items():
        write[kind](key, value)
    return {status["name"]: status for status in dump["status"]}


def test_status_shows_what_the_release_showed(shown, fleet):
    assert fleet.names() == list(shown)
    for name, then in shown.items():
        now = fleet.status(name)
        for key in "retry_after", "state_age":
            assert now[key] == pytest.approx(then.pop(key), abs=30)
        del then["hosts"]  # They soon stop counting as alive.
        assert then.items() <= now.items()


def test_a_host_takes_up_each_state_and_override(shown, new_hosts):
    for name, then in shown.items():
        [host] = new_hosts(1, name, **SETTINGS)
        assert (host.state, host.damage) == (then["state"], [])
        assert then.get("overrides", {}).items() <= host.breaker.settings.items()


def test_their_calls_count_toward_a_trip(shown, new_hosts):
    hosts = new_hosts(1, "GitHub API", **SETTINGS)
    hosts[0].call(fail=2)
    hosts.until(lambda: hosts.states == ["open"])


def test_their_orders_outlive_a_redis_that_comes_back_empty(shown, new_hosts, server, fleet):
    hosts = [host for name in shown for host in new_hosts(1, name, **SETTINGS)]
    server.flush()
    for host in hosts:
        host.exchange()
    for name in "forced", "disabled":
        assert fleet.status(name)["state"] == shown[name]["state"]
    assert fleet.status("GitHub API")["overrides"] == shown["GitHub API"].get("overrides", {})
