"""The state machine, as Python sees it."""

import asyncio
import contextvars
import gc
import threading
from datetime import timedelta

import pytest

from tripcoil import Breaker, BulkheadFullError, CircuitOpenError, State


def test_exactly_the_probes_of_fifty_threads_get_through(half_open):
    breaker = half_open(probes=3)
    start, everyone_asked = threading.Barrier(50), threading.Barrier(50)
    admitted = []

    def call():
        start.wait()
        try:
            with breaker:
                admitted.append(1)
                everyone_asked.wait()
        except CircuitOpenError:
            everyone_asked.wait()

    threads = [threading.Thread(target=call) for _ in range(50)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (len(admitted), breaker.stats().rejected, breaker.state) == (3, 47, "closed")


def test_exactly_the_probes_of_fifty_tasks_get_through(half_open):
    breaker = half_open(probes=3)

    @breaker(fallback=lambda error: "rejected")
    async def call():
        await asyncio.sleep(0)
        return "ran"

    async def crowd():
        return await asyncio.gather(*(call() for _ in range(50)))

    assert asyncio.run(crowd()) == ["ran"] * 3 + ["rejected"] * 47


def interrupt(breaker):
    with pytest.raises(KeyboardInterrupt), breaker:
        raise KeyboardInterrupt


def drop_in_a_cycle(breaker):
    cycle = [breaker.acquire()]
    cycle.append(cycle)
    del cycle
    gc.collect()


@pytest.mark.parametrize(
    "lose", [interrupt, drop_in_a_cycle, Breaker.acquire, lambda b: b.acquire().ignore()]
)
def test_a_lost_probe_gives_its_slot_back_and_decides_nothing(half_open, lose):
    breaker = half_open()
    lose(breaker)
    assert breaker.state == "half_open"
    breaker.acquire().succeed()
    assert breaker.state == "closed"


def test_a_hung_probe_is_replaced_after_probe_timeout(half_open, clock):
    breaker = half_open(probe_timeout=5)
    hung = breaker.acquire()
    with pytest.raises(CircuitOpenError):
        breaker.acquire()
    clock.advance(5.1)
    breaker.acquire().succeed()
    hung.fail()
    assert breaker.state == "closed"


def test_a_late_success_does_not_close_the_circuit(make, clock):
    breaker = make(failure_threshold=1)
    early = breaker.acquire()
    breaker.acquire().fail()
    clock.advance(30)
    assert breaker.state == "half_open"
    early.succeed()
    assert (breaker.state, breaker.stats().successes) == ("half_open", 1)


def test_a_burst_of_failures_is_one_transition_and_one_step(make, clock):
    breaker = make(failure_threshold=1, cooldown=10, cooldown_factor=2)
    events = []
    breaker.on("state", events.append)
    for permit in [breaker.acquire() for _ in range(32)]:
        permit.fail()
        clock.advance(0.125)
    assert (len(events), breaker.stats().opened, breaker.stats().retry_after) == (1, 1, 6)


def test_calls_longer_than_the_window_count_when_they_end(make, clock):
    breaker = make(window=1, min_calls=2)
    permits = [breaker.acquire(), breaker.acquire()]
    clock.advance(60)
    for permit in permits:
        permit.fail()
    assert breaker.state == "open"


def test_rejections_are_no_outcome(make):
    breaker = make(max_concurrent=1, min_calls=2)
    held = breaker.acquire()
    for _ in range(50):
        with pytest.raises(BulkheadFullError):
            breaker.call(int)
    stats = breaker.stats()
    assert (stats.state, stats.calls_in_window, stats.in_flight) == ("closed", 0, 1)
    held.fail()
    breaker.call(int)
    assert breaker.state == "open"


@pytest.mark.parametrize("window", [{"window_calls": 1}, {"window": 1, "min_calls": 1}])
def test_a_tiny_window_works_after_hours_of_silence(make, clock, window):
    breaker = make(**window)
    for _ in range(3):
        breaker.call(int)
        assert breaker.stats().calls_in_window == 1
        clock.advance(36_000)
    breaker.acquire().fail()
    assert (breaker.state, breaker.stats().failure_rate) == ("open", 1)


def test_the_cool_down_is_not_cut_to_whole_seconds(make, clock):
    breaker = make(cooldown=timedelta(milliseconds=1500))
    clock.advance(0.75)
    breaker.trip()
    clock.advance(1.499)
    assert breaker.state == "open"
    clock.advance(0.001)
    assert breaker.state == "half_open"


def test_the_wall_clock_has_no_effect(monkeypatch):
    breaker = Breaker("test", cooldown=600)
    breaker.trip()
    monkeypatch.setattr("time.time", lambda: 4e9)
    assert 300 < breaker.stats().retry_after <= 600


def test_reporting_a_permit_twice_adds_no_probe(half_open, counts):
    breaker = half_open()
    first = breaker.acquire()
    first.ignore()
    second = breaker.acquire()
    first.ignore()
    first.succeed()
    with pytest.raises(CircuitOpenError):
        breaker.acquire()
    second.fail()
    assert counts(breaker) == (0, 1, 1)


def test_manual_states_last_until_reset(make, clock):
    breaker = make(failure_threshold=1)
    breaker.force_open()
    breaker.trip(1)
    clock.advance(1e6)
    assert breaker.state is State.FORCED_OPEN
    breaker.disable()
    breaker.acquire().fail()
    assert (breaker.state, breaker.stats().failures) == (State.DISABLED, 1)
    breaker.reset()
    assert (breaker.state, breaker.stats().reason) == (State.CLOSED, "reset")


def test_calls_that_hang_open_the_circuit(make, clock):
    breaker = make(slow_call=1, stall_threshold=3)
    hung = [breaker.acquire() for _ in range(3)]
    clock.advance(1.2)
    assert breaker.stats().stalled == len(hung)
    with pytest.raises(CircuitOpenError, match="stall_threshold"):
        breaker.acquire()


def test_a_dropped_permit_leaves_the_bulkhead_and_cannot_stall(make, clock):
    breaker = make(slow_call=1, stall_threshold=1, max_concurrent=1)
    breaker.acquire()
    clock.advance(2)
    assert breaker.call(int) == 0


def test_shadow_mode_announces_a_rejection_and_runs_the_call(make, counts):
    breaker = make(shadow=True)
    breaker.trip()
    rejections = []
    breaker.on("rejected", rejections.append)
    divide = breaker(lambda x: 1 / x, fallback=lambda error, x: 0, fallback_on_failure=True)
    assert divide(1) == 1
    with pytest.raises(ZeroDivisionError):
        divide(0)
    assert [type(event.error) for event in rejections] == [CircuitOpenError] * 2
    assert (counts(breaker), breaker.stats().rejected) == ((0, 0, 0), 2)


def test_nested_calls_ride_on_the_probe(half_open, counts):
    breaker = half_open()

    @breaker
    def outer():
        with breaker, breaker.acquire() as call:
            call.fail()
            return breaker.call(int, "7")

    assert (outer(), breaker.state, counts(breaker)) == (7, "closed", (1, 0, 0))


def test_tasks_started_in_a_probe_ride_on_it(half_open, counts):
    breaker = half_open()
    inner = breaker(asyncio.sleep)

    @breaker
    async def outer():
        await asyncio.gather(inner(0), inner(0), asyncio.to_thread(breaker.call, int))

    asyncio.run(outer())
    assert (breaker.state, counts(breaker)) == ("closed", (1, 0, 0))


def test_a_probe_is_lent_through_another_breakers_probe_but_not_to_it(half_open, counts):
    first, second = half_open("first"), half_open("second")
    first.call(second.call, first.call, int)
    assert counts(first) == counts(second) == (1, 0, 0)


def test_a_bare_permit_is_not_lent(half_open):
    breaker = half_open()
    permit = breaker.acquire()
    with pytest.raises(CircuitOpenError):
        breaker.call(int)
    with permit:
        breaker.call(int)
    assert breaker.state == "closed"


def test_a_context_that_outlives_the_probe_stops_riding(half_open):
    breaker, other = half_open(), half_open("other")
    with breaker as call:
        inside = contextvars.copy_context()
        call.fail()
    with other, pytest.raises(CircuitOpenError):
        inside.run(breaker.call, int)
