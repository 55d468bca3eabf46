"""What becomes of the calls that a breaker in shadow would have rejected."""

import asyncio
import contextlib

import pytest

from tripcoil import Pool, _core


def in_a_block(breaker, work):
    with breaker:
        work()


def with_a_permit(breaker, work):
    with breaker.acquire():
        work()


def in_a_coroutine(breaker, work):
    @breaker
    async def call():
        work()

    asyncio.run(call())


def in_a_stream(breaker, work):
    @breaker
    def items():
        yield work()

    list(items())


def evidence(breaker):
    stats = breaker.stats()
    return stats.shadow_failures, stats.shadow_successes, stats.shadow_failure_seconds


@pytest.mark.parametrize(
    "way", [lambda b, work: b(work)(), in_a_block, with_a_permit, in_a_coroutine, in_a_stream]
)
@pytest.mark.parametrize("settings", [{}, {"failure_threshold": 1}])
def test_they_are_counted_apart_and_decide_nothing(make, clock, counts, way, settings):
    def hang():
        clock.advance(30)
        raise TimeoutError

    breaker = make(shadow=True, **settings)
    breaker.trip(200)
    for work in hang, lambda: clock.advance(1), hang:
        with contextlib.suppress(TimeoutError):
            way(breaker, work)
    stats = breaker.stats()
    assert evidence(breaker) == (2, 1, 60)
    assert (counts(breaker), stats.rejected, stats.retry_after) == ((0, 0, 0), 3, 139)
    assert (stats.last_error, stats.latency_p99) == (None, None)


def test_one_that_counts_as_nothing_is_neither(make):
    breaker = make(shadow=True, max_concurrent=1)
    with breaker:
        breaker.acquire().ignore()
        breaker.acquire()
        assert breaker.stats().in_flight == 1
    assert (evidence(breaker), breaker.stats().rejected) == ((0, 0, 0), 2)


def test_a_step_towards_a_call_counts_only_if_it_fails(make):
    breaker = make(shadow=True)
    breaker.force_open()
    breaker._acquire_preliminary().ignore()
    breaker._acquire_preliminary().fail()
    assert (evidence(breaker), breaker.stats().rejected) == ((1, 0, 0), 1)


def test_a_pool_counts_them_on_the_host_that_it_would_have_ejected(clock):
    pool = Pool("p", ["x", "y"], shadow=True, clock=clock)
    pool["x"].trip(100)
    for _ in range(4):
        with pool.acquire() as permit:
            clock.advance(2)
            permit.fail()
    assert (evidence(pool["x"]), evidence(pool["y"])) == ((2, 0, 4), (0, 0, 0))


def test_only_a_breaker_in_shadow_has_the_metrics(make, clock):
    breaker = make("a", shadow=True)
    breaker.force_open()
    permit = breaker.acquire()
    clock.advance(1.5)
    permit.fail()
    lines = _core.metrics_text([breaker, make("b")]).splitlines()
    assert [line for line in lines if line.startswith("tripcoil_shadow")] == [
        'tripcoil_shadow_failures_total{breaker="a"} 1',
        'tripcoil_shadow_successes_total{breaker="a"} 0',
        'tripcoil_shadow_failure_seconds_total{breaker="a"} 1.500000',
    ]
