"""The example's alert rules, on series that real breakers gave under a fake clock."""

import json
import random
import subprocess
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import pytest

from tripcoil import Breaker, RejectedError, _core

EXAMPLES = Path(__file__).parents[2] / "examples"
MINUTES = 40


def promtool(*arguments):
    done = subprocess.run(["promtool", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def failing(share, start, end):
    def act(breaker, minute, chance):
        permit = breaker.acquire()
        permit.fail() if start <= minute < end and chance.random() < share else permit.succeed()

    return act


def forced_open(breaker, minute, chance):
    breaker.force_open()
    breaker.acquire()


def abandoned(breaker, minute, chance):
    if minute < 10:
        failing(1, 5, 10)(breaker, minute, chance)


def crowded(breaker, minute, chance):
    with breaker:
        if 5 <= minute < 25:
            with suppress(RejectedError):
                breaker.acquire()


# What happens five times a second, and for each alert: the minutes in which it must be firing, and
# those outside which it must not be.
STORIES = {
    "healthy": ({}, failing(0.02, 0, MINUTES), {}),
    "a blip": ({}, failing(1, 5, 5.5), {}),
    "one outage": (
        {"cooldown": 5},
        failing(1, 5, 15),
        {"CircuitOpen": [(9, 15), (7, 16)], "CallsRejected": [(10, 15), (8, 17)]},
    ),
    "an outage, and then no calls": (
        {"cooldown": 5},
        abandoned,
        {"CircuitOpen": [(9, 15), (7, 21)], "CallsRejected": [(10, 10), (8, 13)]},
    ),
    "mostly failing": (
        {"cooldown": 5, "min_calls": 10},
        failing(0.6, 5, 25),
        {"CallsRejected": [(11, 25), (8, 27)], "CircuitFlapping": [(13, 25), (10, 36)]},
    ),
    "opening briefly": (
        {"cooldown": 0.5, "failure_threshold": 3},
        failing(0.3, 5, 25),
        {"CircuitFlapping": [(13, 25), (10, 36)]},
    ),
    "forced open": ({}, forced_open, {}),
    "crowded": (
        {"max_concurrent": 1},
        crowded,
        {"CallsRejected": [(10, 25), (8, 27)], "BulkheadFull": [(12, 25), (10, 31)]},
    ),
}


def record(settings, act, clock, interval):
    """Each series of the breaker's own text, as scraped at that interval."""
    breaker, chance = Breaker("api", clock=clock, jitter=0, **settings), random.Random(1)
    series = defaultdict(lambda: ["_"] * (MINUTES * 60 // interval))
    for tick in range(MINUTES * 60 * 5):
        clock.now = tick / 5
        with suppress(RejectedError):
            act(breaker, clock.now / 60, chance)
        scrape, since = divmod(tick, interval * 5)
        for line in [] if since else _core.metrics_text([breaker]).splitlines():
            if not line.startswith("#"):
                name, value = line.rsplit(" ", 1)
                series[name][scrape] = value
    return [{"series": name, "values": " ".join(values)} for name, values in series.items()]


def expectations(alerts, may_fire):
    def count(selector, minute, number):
        expression = f'count(ALERTS{{alertstate="firing",{selector}}}) or vector(0)'
        return {"expr": expression, "eval_time": f"{minute}m", "exp_samples": [{"value": number}]}

    for minute in range(MINUTES):
        allowed = [name for name, (_, (first, last)) in alerts.items() if first <= minute <= last]
        yield count(f'alertname!~"{"|".join(allowed + may_fire)}"', minute, 0)
        for name, ((first, last), _) in alerts.items():
            if first <= minute <= last:
                yield count(f'alertname="{name}"', minute, 1)


@pytest.mark.parametrize("interval", [15, 60])
@pytest.mark.parametrize("story", STORIES)
def test_the_right_alerts_fire_at_the_right_times(story, interval, clock, tmp_path):
    settings, act, alerts = STORIES[story]
    # Whether scrapes keep finding a flapping breaker open is a matter of luck.
    may_fire = ["CircuitOpen"] if "CircuitFlapping" in alerts else []
    test = {
        "interval": f"{interval}s",
        "input_series": record(settings, act, clock, interval),
        "promql_expr_test": list(expectations(alerts, may_fire)),
    }
    rules = [str(EXAMPLES / "alerts.yml")]
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": rules, "tests": [test]}))
    promtool("test", "rules", tmp_path / "test.yml")


def test_the_examples_own_tests_pass():
    promtool("check", "rules", EXAMPLES / "alerts.yml")
    promtool("test", "rules", EXAMPLES / "alerts.test.yml")
