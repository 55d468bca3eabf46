"""`ramp` and `retry_budget`, as Python sees them. tests/core has the rules' own tests."""

import pickle
from datetime import timedelta

import pytest

from tripcoil import Breaker, CircuitOpenError, Pool


def retries(guard):
    return sum(guard.allow_retry() for _ in range(1000))


def test_a_ramp_rejects_clearly_and_counts_no_failure(half_open, counts):
    breaker = half_open(ramp=timedelta(seconds=20))
    breaker.call(int)
    breaker.call(int)
    with pytest.raises(CircuitOpenError) as caught:
        breaker.call(int)
    assert str(pickle.loads(pickle.dumps(caught.value))) == (
        "breaker 'test' is ramping up after it closed, and admits only some calls; retry in 2 s"
    )
    assert (breaker.state, breaker.stats().rejected, counts(breaker)) == ("closed", 1, (2, 0, 0))


def test_a_nested_call_that_the_ramp_rejects_is_no_failure(half_open, counts):
    breaker = half_open(ramp=20, failure_threshold=1)
    breaker.call(int)
    with pytest.raises(CircuitOpenError):
        breaker.call(lambda: breaker.call(int))
    assert (breaker.state, counts(breaker)) == ("closed", (1, 0, 1))


def test_an_adaptive_breaker_takes_a_budget(make):
    breaker = make(adaptive=True, retry_budget=0.2)
    for _ in range(100):
        breaker.call(int)
    assert retries(breaker) == 30


def test_without_a_budget_every_retry_is_allowed():
    assert retries(Breaker()) == retries(Pool("pool", ["a"])) == 1000


def test_a_pools_hosts_have_one_budget(clock):
    pool = Pool("pool", list("abcde"), retry_budget=0.2, clock=clock)
    for _ in range(100):
        pool.acquire().succeed()
    assert retries(pool) == 30
