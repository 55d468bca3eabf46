"""OpenTelemetry's SDK, with its default limits, carries the series of many breakers."""

import gc
import re
from collections import Counter
from types import SimpleNamespace

import pytest
from opentelemetry.exporter.otlp.proto.common.metrics_encoder import encode_metrics
from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.metrics import Observation
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.metrics.view import DropAggregation, View
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

import tripcoil
import tripcoil.opentelemetry
from tripcoil import _live, _metrics

MEASUREMENT_CONSUMER = "opentelemetry.sdk.metrics._internal.measurement_consumer"


@pytest.fixture(autouse=True)
def without_earlier_tests_breakers(monkeypatch):
    monkeypatch.setattr(_live, "_live", {})
    monkeypatch.setattr(_live, "_forget", _live._live.pop)
    monkeypatch.setattr(_live, "_stores", {})


@pytest.fixture(autouse=True)
def sdk_clock(monkeypatch):
    """The clock of a collection's timeout, which a busy machine would otherwise pass."""
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(f"{MEASUREMENT_CONSUMER}.time_ns", lambda: clock.now)
    return clock


def instrumented(reader, **options):
    provider = MeterProvider([reader], shutdown_on_exit=False, **options)
    tripcoil.opentelemetry.instrument(provider)
    return provider


def used(group, keys):
    for key in keys:
        group[str(key)].acquire().succeed()
    return group


def key_of(metric, labels):
    return metric, *sorted(pair for pair in labels.items() if not pair[0].startswith("otel_scope"))


def expected():
    reading = _metrics.read()
    return Counter(key_of(metric, labels) for metric in reading for labels, _ in reading[metric])


def metrics_in(data):
    return [metric for scope in data.resource_metrics[0].scope_metrics for metric in scope.metrics]


def collected(reader):
    return Counter(
        key_of(metric.name, point.attributes)
        for metric in metrics_in(reader.get_metrics_data())
        for point in metric.data.data_points
    )


def test_five_full_groups_lose_no_series():
    reader = InMemoryMetricReader()
    instrumented(reader)
    groups = [used(tripcoil.Group(f"group{number}"), range(1000)) for number in range(5)]
    shown = collected(reader)
    assert shown == expected()
    assert len(shown) >= 30 * sum(map(len, groups))


def test_a_full_group_arrives_whole_in_otlp():
    reader, group = InMemoryMetricReader(), used(tripcoil.Group("sent"), range(1000))
    instrumented(reader)
    shown = Counter(
        key_of(metric.name, {each.key: each.value.string_value for each in point.attributes})
        for metric in metrics_in(encode_metrics(reader.get_metrics_data()))
        for point in (*metric.sum.data_points, *metric.gauge.data_points)
    )
    assert shown == expected()
    assert len(shown) >= 30 * len(group)


def test_prometheus_gets_each_family_once_and_each_breaker_under_one_scope():
    registry, group = CollectorRegistry(), used(tripcoil.Group("scraped"), range(450))
    instrumented(PrometheusMetricReader(disable_target_info=True, registry=registry))
    text = generate_latest(registry).decode()
    assert set(Counter(re.findall(r"^# TYPE (\S+)", text, re.MULTILINE)).values()) == {1}
    samples = [each for family in text_string_to_metric_families(text) for each in family.samples]
    assert Counter(key_of(each.name, each.labels) for each in samples) == expected()
    scopes = {(each.labels["breaker"], each.labels["otel_scope_version"]) for each in samples}
    assert len(scopes) == len(dict(scopes)) >= len(group)


def test_breakers_that_come_and_go_lose_no_series_and_leave_none_behind():
    reader, group = InMemoryMetricReader(), tripcoil.Group("passing", max_size=150)
    instrumented(reader)
    for first in 0, 150, 300, 100, 450, 0:
        used(group, range(first, first + 150))
        gc.collect()
        assert collected(reader) == expected()


def test_a_view_of_the_meter_reaches_every_breaker():
    reader, group = InMemoryMetricReader(), used(tripcoil.Group("viewed"), range(250))
    dropped = View(meter_name="tripcoil", instrument_name="*_bucket", aggregation=DropAggregation())
    instrumented(reader, views=[dropped])
    metrics = Counter(metric for metric, *_ in collected(reader))
    assert "tripcoil_call_duration_seconds_bucket" not in metrics
    assert metrics["tripcoil_opened_total"] >= len(group)


def test_past_the_limit_known_names_stay_and_one_warning_says_why(monkeypatch, caplog):
    monkeypatch.setattr(tripcoil.opentelemetry, "_METERS", 2)
    reader, group = InMemoryMetricReader(), tripcoil.Group("many")
    instrumented(reader)
    used(group, range(200))
    known = collected(reader)
    assert known == expected()
    assert not caplog.records
    used(group, ["0 more"])
    assert collected(reader) == collected(reader) == known
    assert caplog.text.count("holds 200 names") == 1


def test_a_collection_that_is_short_of_time_keeps_the_applications_metrics(
    sdk_clock, monkeypatch, caplog
):
    def slow(value, labels):
        sdk_clock.now += 10**10 // (20 * len(group))
        return Observation(value, labels)

    reader, group = InMemoryMetricReader(), used(tripcoil.Group("slow"), range(1000))
    instrumented(reader).get_meter("shop").create_counter("orders").add(1)
    monkeypatch.setattr(tripcoil.opentelemetry, "Observation", slow)
    metrics = Counter(metric for metric, *_ in collected(reader))
    assert metrics["orders"] == 1
    assert metrics["tripcoil_state"] >= 5 * len(group)
    assert metrics["tripcoil_call_duration_seconds_bucket"] < 16 * len(group)
    assert "timeout" in caplog.text
