"""What the binding adds to the self-tuning rule, which tests/core/test_adaptive.c tests."""

import asyncio
import pickle
from collections import Counter

import pytest

import tripcoil
from tripcoil import Breaker, BulkheadFullError, CircuitOpenError


@pytest.fixture
def taught(clock):
    breaker = Breaker("api", clock=clock)
    for _ in range(200):
        with breaker:
            clock.now += 0.25
    return breaker


def fail_until_open(breaker, clock):
    while breaker.stats().state == "closed":
        clock.now += 0.25
        breaker.acquire().fail()


def test_a_rejection_while_open_tells_why_and_what_is_usual(taught, clock):
    fail_until_open(taught, clock)
    with pytest.raises(CircuitOpenError) as raised:
        taught.acquire()
    assert str(raised.value).startswith("breaker 'api' is open (failure_run")
    assert "usual latency 0.25 s, usual failure rate 0.0%; retry in 1 s" in str(raised.value)
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


def test_a_rejection_by_the_limit_names_it(taught, clock):
    fail_until_open(taught, clock)
    clock.now += 5
    with taught:
        clock.now += 0.25
    with taught, pytest.raises(BulkheadFullError) as raised:
        taught.acquire()
    assert "(adaptive); limit 1 while the dependency is recovering, usual" in str(raised.value)
    stats = taught.stats()
    assert (stats.limit, stats.limit_reason, stats.usual_latency) == (2, "recovering", 0.25)


def test_a_rejection_by_max_concurrent_does_not_blame_the_limit():
    breaker = Breaker("api", adaptive=True, max_concurrent=1)
    with breaker, pytest.raises(BulkheadFullError, match=r"\(max_concurrent\); usual latency unk"):
        breaker.acquire()


@pytest.mark.parametrize(("calls", "failures"), [(5, 0), (7, 2)])
def test_an_outer_timeout_is_a_failure_once_nothing_is_answered(taught, clock, calls, failures):
    @taught
    async def hang():
        clock.now += 1
        await asyncio.Event().wait()

    async def main():
        async with asyncio.timeout(0):
            await hang()

    for _ in range(calls):
        with pytest.raises(TimeoutError):
            asyncio.run(main())
    assert taught.stats().failures == failures


def test_it_survives_pickling_and_a_second_look_up():
    breaker = Breaker("api", adaptive=True, cooldown_max=5)
    assert pickle.loads(pickle.dumps(breaker)).settings == breaker.settings
    tripcoil.breaker("adaptive in the registry", adaptive=True)
    with pytest.raises(ValueError, match="adaptive=True"):
        tripcoil.breaker("adaptive in the registry", cooldown=5)


def test_a_slow_host_loses_traffic_and_gets_it_back(clock):
    pool = tripcoil.Pool("hosts", ["a", "b", "c"], clock=clock)

    def shares(latency_of_c):
        picks = Counter()
        for index in range(3000):
            with pool.acquire() as permit:
                clock.now += latency_of_c if permit.host == "c" else 0.02
            picks[permit.host] += index >= 2000
        return picks

    assert min(shares(0.03).values()) >= 333
    slow = shares(0.2)
    assert 20 <= slow["c"] <= 80
    assert abs(slow["a"] - slow["b"]) <= 1
    assert min(shares(0.02).values()) >= 333


def test_a_limit_is_in_the_history_and_the_log_once_a_minute(taught, clock, caplog):
    def outage():
        fail_until_open(taught, clock)
        clock.now += 5
        taught.call(clock.advance, 0.25)
        with taught:
            for _ in range(3):
                with pytest.raises(BulkheadFullError):
                    taught.acquire()
        for _ in range(40):
            taught.call(clock.advance, 0.25)
        assert taught.stats().limit is None

    def limits():
        return [(e.reason, e.cause) for e in taught.history() if e.reason.startswith("limit")]

    outage()
    outage()
    assert limits() == [("limit_set", "limit=1 recovering"), ("limit_lifted", None)]
    first, second = (line for line in caplog.messages if "limit" in line)
    assert first.startswith('breaker "api" limits its calls in flight: limit 1 while')
    assert second == 'breaker "api" has lifted its limit'
    clock.now += 60
    outage()
    assert len(limits()) == 4
