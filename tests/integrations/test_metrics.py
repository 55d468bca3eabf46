"""The exporters show what the core's own text does, for the whole process and its stores."""

import gc
import os
import re
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader, Sum
from prometheus_client import REGISTRY, CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

import tripcoil
import tripcoil.opentelemetry
import tripcoil.prometheus
from tripcoil import Breaker, _core, _metrics

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/operations.md").read_text()
# Shown only after `tripcoil set`, or in a full store.
RARE = {"tripcoil_overridden_settings", "tripcoil_ignored_overrides", "tripcoil_unshared"}
ODD_NAMES = ['say "when"', "back\\slash\\n", "two\nlines", "Zürich 東京 🔌", "} 1 # {"]


def parse(text):
    """(metric, breaker, the other label's value, if any) -> value."""
    samples = [
        ((sample.name, sample.labels["breaker"], *other_label(sample.labels)), sample.value)
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name.startswith("tripcoil_")
    ]
    assert len(samples) == len(dict(samples)), "a series is repeated"
    return dict(samples)


def other_label(labels):
    return [labels[name] for name in ("state", "outcome", "le", "reason") if name in labels]


def prometheus_text():
    registry = CollectorRegistry()
    registry.register(tripcoil.prometheus.Collector())
    return generate_latest(registry).decode()


def opentelemetry_text():
    provider = MeterProvider(metric_readers=[PrometheusMetricReader()])
    try:
        tripcoil.opentelemetry.instrument(provider)
        return generate_latest(REGISTRY).decode()
    finally:
        provider.shutdown()


def comparable(scrape, text):
    """Without the histogram if it came through OpenTelemetry, which gives its parts as gauges."""
    gauges = scrape is opentelemetry_text
    return re.sub(r".*tripcoil_call_duration_seconds.*\n", "", text) if gauges else text


def promtool(*arguments, text=None):
    done = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(autouse=True)
def without_earlier_tests_breakers():
    gc.collect()


@pytest.fixture(params=[prometheus_text, opentelemetry_text])
def scrape(request):
    return request.param


@pytest.fixture
def limited(clock):
    """A breaker with something to show in the adaptive metrics."""
    breaker = Breaker("limited", adaptive=True, clock=lambda: clock.now + offset)
    offset = -30
    for _ in range(100):
        with breaker:
            offset += 0.25
    while breaker.state == "closed":
        breaker.acquire().fail()
    offset = -0.25
    with breaker:
        offset = 0
    return breaker


@pytest.fixture
def busy(clock):
    """A breaker with something to show in every other metric."""
    breaker = Breaker("busy", slow_call=1, shadow=True, clock=clock)
    stalled, slow = breaker.acquire(), breaker.acquire()
    breaker.acquire().fail()
    breaker.acquire().succeed()
    breaker.acquire().ignore()
    clock.now = 2
    slow.succeed()
    breaker._fleet_take(1)
    breaker.trip(7.5)
    breaker.acquire().fail()
    yield breaker
    stalled.ignore()


def test_an_exporter_agrees_with_the_cores_text(scrape, busy, limited):
    breakers = [busy, limited, *map(Breaker, ODD_NAMES)]
    expected = parse(_core.metrics_text(breakers))
    assert {key[0] for key in expected} == {name for name, *_ in _core.METRICS} - RARE
    names = {breaker.name for breaker in breakers}
    shown = {key: value for key, value in parse(scrape()).items() if key[1] in names}
    assert shown == pytest.approx(expected, abs=1e-6)


def test_an_adaptive_breaker_shows_its_limit_and_what_is_usual(scrape, limited):
    shown = parse(scrape())
    assert shown["tripcoil_limit", "limited", "recovering"] == limited.stats().limit
    assert shown["tripcoil_usual_latency_seconds", "limited"] == pytest.approx(0.25)
    assert shown["tripcoil_usual_failure_rate", "limited"] == pytest.approx(
        limited.stats().usual_failure_rate, abs=1e-6
    )


def test_the_values_are_the_breakers(scrape, busy):
    shown = {
        (key[0], *key[2:]): value for key, value in parse(scrape()).items() if key[1] == "busy"
    }
    assert shown[("tripcoil_state", "open")] == 1
    assert shown[("tripcoil_state", "closed")] == 0
    assert shown[("tripcoil_calls_total", "success")] == 2
    assert shown[("tripcoil_calls_total", "failure")] == 1
    assert shown[("tripcoil_rejected_total",)] == 1
    assert shown[("tripcoil_retry_after_seconds",)] == 7.5
    assert shown[("tripcoil_stalled",)] == 1


def test_help_and_types_are_the_cores(scrape, busy, limited):
    def comments(text):
        return set(re.findall(r"^# \w+ tripcoil_.*", comparable(scrape, text), re.MULTILINE))

    assert comments(scrape()) == comments(_core.metrics_text([busy, limited]))


def test_promtool_accepts_odd_and_repeated_names(scrape, busy):
    breakers = [Breaker(name) for name in ODD_NAMES * 2]
    for breaker in breakers:
        breaker.acquire().fail()
    text = scrape()
    promtool("check", "metrics", text=comparable(scrape, text))
    assert [parse(text)["tripcoil_calls_total", name, "failure"] for name in ODD_NAMES] == [2] * 5


def test_members_of_groups_and_pools_are_shown(scrape):
    group, pool = tripcoil.Group("tenants"), tripcoil.Pool("backends", ["x", "y"])
    group["a"].trip()
    pool.acquire().succeed()
    shown = parse(scrape())
    assert shown["tripcoil_state", "tenants[a]", "open"] == 1
    assert sum(shown["tripcoil_calls_total", f"backends[{h}]", "success"] for h in "xy") == 1


def test_counters_do_not_fall_when_one_of_two_namesakes_is_collected(scrape):
    staying, going = Breaker("twin"), Breaker("twin")
    for breaker in staying, going, going:
        breaker.acquire().fail()
    assert parse(scrape())["tripcoil_calls_total", "twin", "failure"] == 3
    going.acquire().fail()
    going.trip()
    del breaker, going
    gc.collect()
    for _ in range(2):
        shown = parse(scrape())
        assert shown["tripcoil_calls_total", "twin", "failure"] == 4
        assert shown["tripcoil_opened_total", "twin"] == 1
        assert shown["tripcoil_state", "twin", "open"] == 0
        assert shown["tripcoil_calls_in_window", "twin"] == 1


def test_counters_do_not_fall_when_a_group_makes_a_member_again(scrape):
    small, large = tripcoil.Group("shops", max_size=1), tripcoil.Group("shops")
    large["a"].acquire().succeed()
    for calls in range(2, 6):
        small["a"].acquire().succeed()
        assert parse(scrape())["tripcoil_calls_total", "shops[a]", "success"] == calls
        small["b"].acquire().succeed()
        gc.collect()


def test_a_name_that_is_removed_and_used_again_starts_from_zero(scrape, tmp_path):
    store = tripcoil.Store(tmp_path / "store")
    breaker = Breaker("again", store=store)
    for calls in 3, 1:
        for _ in range(calls):
            breaker.acquire().succeed()
        assert parse(scrape())["tripcoil_calls_total", "again", "success"] == calls
        store.remove("again")
    assert ("tripcoil_opened_total", "again") not in parse(scrape())


def test_a_name_that_leaves_its_store_during_a_scrape_is_passed_over(scrape, tmp_path, monkeypatch):
    class Shrinking:
        get = tripcoil.Store(tmp_path / "store").get

        def names(self):
            return ["left", "stayed"]

    Breaker("stayed", store=tmp_path / "store")
    monkeypatch.setattr(_metrics._live, "stores", lambda: [Shrinking()])
    assert {key[1] for key in parse(scrape())} & {"left", "stayed"} == {"stayed"}


def test_a_breaker_that_is_gone_is_not_shown(scrape):
    breaker = Breaker("passing")
    assert ("tripcoil_opened_total", "passing") in parse(scrape())
    del breaker
    gc.collect()
    assert ("tripcoil_opened_total", "passing") not in parse(scrape())


@pytest.mark.parametrize(
    "use",
    [
        tripcoil.Store,
        lambda path: tripcoil.Group("idle", store=path),
        lambda path: Breaker("mine", store=path),
        lambda path: [Breaker("theirs", store=path), Breaker("theirs", store=path)],
    ],
    ids=["store", "empty group", "other breaker", "two handles"],
)
def test_any_user_of_a_store_shows_the_whole_host_once(scrape, tmp_path, use):
    user = use(tmp_path / "store")
    worker = "import tripcoil; tripcoil.Breaker('theirs', store='store').acquire().fail()"
    subprocess.run([sys.executable, "-c", worker], cwd=tmp_path, check=True)
    assert parse(scrape())["tripcoil_calls_total", "theirs", "failure"] == 1
    del user
    gc.collect()
    assert ("tripcoil_opened_total", "theirs") not in parse(scrape())


def test_a_damaged_entry_does_not_hide_the_others(scrape, tmp_path, caplog):
    Breaker("sound", store=tmp_path / "whole")
    Breaker("damaged", store=tmp_path / "whole", cooldown=12.25)
    image = (tmp_path / "whole").read_bytes()
    (tmp_path / "copy").write_bytes(image.replace(struct.pack("d", 12.25), struct.pack("d", 12.5)))
    gc.collect()
    store = tripcoil.Store(tmp_path / "copy")
    assert {key[1] for key in parse(scrape())} & set(store.names()) == {"sound"}
    assert '"damaged"' in caplog.text


def test_a_scrape_makes_no_transition(scrape, clock):
    breaker, events = Breaker("cooled", clock=clock), []
    breaker.trip(1)
    breaker.on("state", events.append)
    clock.now = 2
    assert parse(scrape())["tripcoil_state", "cooled", "half_open"] == 1
    assert events == []


def test_a_second_collector_is_refused_even_before_there_are_breakers():
    registry = CollectorRegistry()
    registry.register(tripcoil.prometheus.Collector())
    with pytest.raises(ValueError, match="tripcoil_state"):
        registry.register(tripcoil.prometheus.Collector())


def test_each_opentelemetry_collection_is_one_fresh_reading(monkeypatch):
    readings, read = [], _metrics.read
    monkeypatch.setattr(_metrics, "read", lambda: readings.append(None) or read())
    reader, breaker = InMemoryMetricReader(), Breaker("counted")
    provider = MeterProvider(metric_readers=[reader])
    tripcoil.opentelemetry.instrument(provider)
    for collections in 1, 2, 3:
        breaker.acquire().succeed()
        [scope] = reader.get_metrics_data().resource_metrics[0].scope_metrics
        [calls] = [each.data for each in scope.metrics if each.name == "tripcoil_calls_total"]
        assert isinstance(calls, Sum)
        assert calls.is_monotonic
        labels = {"breaker": "counted", "outcome": "success"}
        assert [p.value for p in calls.data_points if p.attributes == labels] == [collections]
        assert len(readings) == collections
    provider.shutdown()


def test_every_opentelemetry_instrument_has_a_unit_that_leaves_its_name_alone(busy, limited):
    reader = InMemoryMetricReader()
    provider = MeterProvider(metric_readers=[reader])
    tripcoil.opentelemetry.instrument(provider)
    [scope] = reader.get_metrics_data().resource_metrics[0].scope_metrics
    provider.shutdown()
    units = {name: unit for name, _, _, _, unit, _ in _core.METRICS}
    assert units.keys() - {metric.name for metric in scope.metrics} <= RARE
    assert all(metric.unit == units[metric.name] for metric in scope.metrics)
    for name, unit in units.items():
        assert re.fullmatch("s" if name.endswith("_seconds") else r"{\w+}", unit)


def test_the_multiprocess_recipe_shows_the_whole_host_from_any_worker(tmp_path):
    def worker(code):
        environment = {**os.environ, "PROMETHEUS_MULTIPROC_DIR": str(tmp_path)}
        command = [sys.executable, "-c", recipe + code]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    [recipe] = re.findall(r"```python\n([^`]*MultiProcessCollector.*?)```", MANUAL, re.DOTALL)
    work = "payments.acquire().fail(); prometheus_client.Counter('orders', '').inc()\n"
    for calls in 1, 2:
        text = worker(work + "print(metrics_page().decode())")
        assert parse(text)["tripcoil_calls_total", "payments", "failure"] == calls
        assert f"orders_total {calls}.0" in text


def test_the_rules_and_the_manual_name_real_metrics():
    def named_in(path):
        return set(re.findall(r"tripcoil_\w+", (ROOT / path).read_text()))

    names = {name for name, *_ in _core.METRICS}
    assert named_in("examples/alerts.yml") <= names
    assert named_in("docs/operations.md") == names


def test_the_base_package_imports_only_the_standard_library():
    program = (
        "import sys; before = set(sys.modules); import tripcoil\n"
        "print(*{name.partition('.')[0] for name in set(sys.modules) - before})"
    )
    imported = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert set(imported) - sys.stdlib_module_names == {"tripcoil"}
