"""The retry recipes in examples/retries.py."""

import runpy
from pathlib import Path

import pytest

from tripcoil import CircuitOpenError

RECIPES = Path(__file__).parents[3] / "examples/retries.py"


class ClientRejectionError(CircuitOpenError, ConnectionError):
    pass


@pytest.fixture(params=["with_tenacity", "with_stamina"])
def charge(request, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    return runpy.run_path(str(RECIPES))[request.param]


def answers(*outcomes):
    remaining = list(outcomes)

    def send():
        outcome = remaining.pop(0)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    return send


def test_every_attempt_is_counted(charge, counts):
    assert charge(answers(OSError(), OSError(), "paid")) == "paid"
    assert counts(charge.breaker) == (1, 2, 0)


def test_retries_stop_at_the_first_rejection(charge):
    with pytest.raises(CircuitOpenError):
        charge(answers(*[OSError()] * 9))
    stats = charge.breaker.stats()
    assert (stats.failures, stats.rejected) == (3, 1)


def test_a_rejection_that_is_also_a_connection_error_is_not_retried(charge):
    with pytest.raises(ClientRejectionError):
        charge(answers(ClientRejectionError("other"), "paid"))
