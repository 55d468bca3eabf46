import json
import re
from unittest.mock import ANY

import pytest

from tripcoil import Store
from tripcoil._cli.columns import duration, percent


def table(text):
    headings, *rows = (line.split() for line in text.splitlines())
    return [dict(zip(headings, row, strict=True)) for row in rows]


def test_lists_every_breaker_by_name_with_state_reason_rates_and_counts(cli, make):
    make("search", successes=3, failures=1)
    make("payments", failures=5, failure_threshold=5)
    payments, search = table(cli("status", "store").stdout)
    assert re.fullmatch(r"\d.*s", search.pop("FOR"))
    assert search == {
        "NAME": "search",
        "STATE": "closed",
        "REASON": "created",
        "PROBE-IN": "-",
        "WINDOW": "4",
        "FAIL%": "25%",
        "SLOW%": "0%",
        "SUCCESSES": "3",
        "FAILURES": "1",
        "REJECTED": "0",
        "IN-A-ROW": "1",
    }
    assert (payments["STATE"], payments["REASON"]) == ("open", "failure_threshold")
    assert re.fullmatch(r"\d+m\d\ds", payments["PROBE-IN"])


def test_shows_calls_in_flight_once_a_breaker_counts_them(cli, make):
    with make("payments", max_concurrent=3).acquire():
        assert table(cli("status", "store").stdout)[0]["RUNNING"] == "1"


def test_one_breaker_is_shown_in_full_with_its_settings(cli, make):
    make("payments", failures=2, failure_threshold=7, slow_call=1.5)
    make("search")
    text = cli("status", "store", "payments").stdout
    assert re.search(r"^failures +2$", text, re.MULTILINE)
    assert {"failure_threshold=7", "slow_call=1.5", "cooldown=600"} <= set(text.split())
    assert "search" not in text


def test_json_has_fixed_keys_and_null_for_what_does_not_apply(cli, make):
    make("search", successes=3, failures=1)
    expected = {
        "name": "search",
        "state": "closed",
        "reason": "created",
        "successes": 3,
        "failures": 1,
        "slow": 0,
        "ignored": 0,
        "rejected": 0,
        "opened": 0,
        "shadow_failures": 0,
        "shadow_successes": 0,
        "shadow_failure_seconds": 0,
        "calls_in_window": 4,
        "failure_rate": 0.25,
        "slow_rate": 0.0,
        "retry_after": None,
        "in_flight": None,
        "stalled": None,
        "sync_age": None,
        "limit": None,
        "limit_reason": None,
        "usual_latency": None,
        "usual_failure_rate": None,
        "overridden": None,
        "ignored_overrides": None,
        "unshared": None,
        "last_error": None,
        "state_age": pytest.approx(300, abs=300),
        "consecutive_failures": 1,
        "latency_p50": None,
        "latency_p99": None,
        "overrides": {},
        "settings": ANY,
        "variants": ANY,
        "pool": None,
        "weight": None,
        "backup": None,
        "share": None,
    }
    assert json.loads(cli("status", "store", "--json").stdout) == [expected]
    assert json.loads(cli("status", "store", "search", "--json").stdout) == expected


@pytest.mark.parametrize("position", range(3))
def test_an_option_may_stand_anywhere(cli, make, position):
    make("search")
    args = ["store", "search"]
    args.insert(position, "--json")
    assert json.loads(cli("status", *args).stdout)["name"] == "search"


def test_an_empty_store_is_no_error(cli):
    Store("store")
    assert cli("status", "store", "--json").stdout == "[]\n"
    assert "no breakers" in cli("status", "store").stderr


@pytest.mark.parametrize("command", ["status", "metrics"])
def test_viewing_needs_only_read_access_and_leaves_a_due_transition_alone(
    cli, make, tmp_path, command
):
    make("payments").trip(0)
    store = tmp_path / "store"
    store.chmod(0o400)
    before = store.read_bytes()
    assert re.search(r'half_open( +cooldown|"} 1)', cli(command, "store", unprivileged=True).stdout)
    assert store.read_bytes() == before


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "0.0s"), (59.9, "59.9s"), (59.99, "1m00s"), (3599.9, "1h00m"), (90_000, "1d01h")],
)
def test_durations_use_two_units_at_most(seconds, text):
    assert duration(seconds) == text


@pytest.mark.parametrize(
    ("rate", "text"), [(0, "0%"), (0.001, "<1%"), (0.29, "29%"), (0.499, "49%"), (1, "100%")]
)
def test_a_rate_is_never_rounded_up_nor_to_nothing(rate, text):
    assert percent(rate) == text
