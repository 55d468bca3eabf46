"""Why a breaker is in its state, since when, and how slow its calls are."""

import asyncio
import logging
import pickle
import time
from contextlib import suppress
from types import SimpleNamespace

import pytest

import tripcoil
from tripcoil import Breaker, CircuitOpenError, Group, Pool, State


def fail(breaker, error):
    with suppress(type(error)), breaker:
        raise error


def test_the_cause_is_the_class_and_never_the_message(tmp_path):
    breaker = Breaker("api", failure_threshold=2, store=tmp_path / "store")
    assert breaker.stats().last_error is None
    fail(breaker, KeyError("hunter2"))
    fail(breaker, ConnectionResetError("hunter2"))
    stats = Breaker("api", failure_threshold=2, store=tmp_path / "store").stats()
    assert (stats.last_error, stats.consecutive_failures) == ("ConnectionResetError", 2)
    with pytest.raises(CircuitOpenError, match="caused by ConnectionResetError") as caught:
        breaker.acquire()
    assert pickle.loads(pickle.dumps(caught.value)).cause == "ConnectionResetError"
    assert b"hunter2" not in (tmp_path / "store").read_bytes()


def test_only_a_failure_changes_the_last_error_and_only_a_success_ends_the_run(make):
    breaker = make(ignore=KeyError, errors=OSError)
    fail(breaker, OSError())
    fail(breaker, KeyError())
    assert breaker.stats().consecutive_failures == 1
    fail(breaker, ValueError())
    assert (breaker.stats().last_error, breaker.stats().consecutive_failures) == ("OSError", 0)
    breaker.acquire().fail()
    assert breaker.stats().last_error is None


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (SimpleNamespace(status_code=503), "503"),
        (SimpleNamespace(status=429), "429"),
        (500, "500"),
        (SimpleNamespace(status="hunter2"), None),
        (10**30, None),
    ],
)
def test_a_bad_result_is_named_by_its_status(make, result, cause):
    breaker = make(is_failure=lambda result: True)
    breaker.call(lambda: result)
    assert breaker.stats().last_error == cause


def test_a_wrappers_timeout_is_named_as_one():
    breaker = Breaker()
    with pytest.raises(TimeoutError):
        asyncio.run(breaker(timeout=0.001)(asyncio.sleep)(60))
    assert breaker.stats().last_error == "TimeoutError"


def test_a_trip_by_hand_blames_no_earlier_error(make):
    breaker = make()
    fail(breaker, OSError())
    breaker.trip()
    with pytest.raises(CircuitOpenError) as caught:
        breaker.acquire()
    assert caught.value.cause is None


@pytest.mark.parametrize("change", [None, "trip", "force_open", "disable"])
def test_the_age_runs_on_the_breakers_clock(make, clock, change):
    breaker = make()
    breaker.call(int)
    if change:
        clock.advance(100)
        getattr(breaker, change)()
    clock.advance(7)
    assert breaker.stats().state_age == 7


def test_the_history_has_the_wall_clock_the_cause_and_the_window(make, clock):
    breaker, began = make(min_calls=2), time.time()
    breaker.acquire().succeed()
    fail(breaker, OSError())
    clock.advance(30)
    breaker.acquire().succeed()
    opened, *rest = breaker.history()
    assert opened.time == pytest.approx(began, abs=600)
    expected = State.CLOSED, State.OPEN, "failure_rate", "OSError", 2, 0.5, 0
    assert opened == tripcoil.HistoryEntry(opened.time, *expected)
    assert [entry.reason for entry in rest] == ["cooldown", "recovered"]


def test_call_events_carry_the_duration_of_timed_calls(make, clock):
    events = []
    for settings in {"adaptive": False}, {"cooldown": 1, "timed": True}, {"slow_call": 1}, {}:
        breaker = make(**settings)
        breaker.on("success", events.append)
        breaker.call(clock.advance, 2)
    heard = [(event.duration, event.slow) for event in events]
    assert heard == [(None, None), (2, False), (2, True), (2, False)]
    assert breaker.stats().latency_p99 == pytest.approx(2, rel=0.25)


def test_a_process_wide_listener_hears_old_and_new_breakers_and_members():
    heard, old = [], Breaker("old")
    stops = [tripcoil.on(kind, heard.append) for kind in ("success", "state")]
    old.call(int)
    Breaker("new").trip()
    Group("group")["key"].call(int)
    Pool("pool", ["host"]).acquire().succeed()
    for stop in stops:
        stop()
    old.call(int)
    assert [event.breaker.name for event in heard] == ["old", "new", "group[key]", "pool[host]"]
    with pytest.raises(ValueError, match="event must be one of"):
        tripcoil.on("open", print)


def test_log_records_carry_fields(make, caplog):
    fail(make("api", failure_threshold=1), OSError())
    [record] = caplog.records
    fields = record.breaker, record.old, record.new, record.reason, record.cause
    assert fields == ("api", "closed", "open", "failure_threshold", "OSError")


def test_a_record_factory_that_takes_a_fields_name_loses_no_record(make, caplog, monkeypatch):
    def factory(*args, **kwargs):
        record = logging.LogRecord(*args, **kwargs)
        record.reason = "the application's"
        return record

    monkeypatch.setattr(logging, "_logRecordFactory", factory)
    make().trip()
    assert [record.reason for record in caplog.records] == ["the application's"]


def test_rejections_follow_a_change_of_cause(make):
    breaker, causes = make(failure_threshold=1), []
    for error in KeyError, OSError, KeyError:
        breaker.reset()
        breaker.acquire().record(error())
        for _ in range(2):
            with pytest.raises(CircuitOpenError) as caught:
                breaker.acquire()
            causes.append(caught.value.cause)
    assert causes == ["KeyError"] * 2 + ["OSError"] * 2 + ["KeyError"] * 2


def test_the_log_says_that_an_opening_is_only_in_shadow(caplog):
    Breaker("dry", shadow=True).trip()
    assert caplog.messages == ['breaker "dry": closed -> open (trip); in shadow']


@pytest.mark.parametrize("cause", ["TimeoutError", None])
def test_silence_names_the_failures_since_the_last_answer(cause):
    now, waiting = 0.0, []
    breaker = Breaker("api", clock=lambda: now)
    fail(breaker, ConnectionResetError())
    for _ in range(100):
        with breaker:
            now += 0.1
    if cause:
        fail(breaker, TimeoutError())
    with pytest.raises(CircuitOpenError, match="no_answers") as caught:
        for _ in range(100):
            waiting.append(breaker.acquire())
            now += 0.1
    assert caught.value.cause == cause
