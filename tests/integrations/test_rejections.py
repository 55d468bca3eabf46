"""A rejection is tripcoil's error and the client's."""

import copy
import pickle
import traceback

import pytest

import tripcoil


@pytest.fixture(params=["CircuitOpenError", "BulkheadFullError"])
def expected(request):
    return request.param


@pytest.fixture
def rejection(connect, server, clock, expected):
    client = connect(name="api", failure_threshold=5, max_concurrent=1, clock=clock)
    breaker = client.group[server.url]
    with breaker:
        if expected == "CircuitOpenError":
            breaker.trip(12)
        with pytest.raises(client.connection_error) as caught:
            client.get(server.url.replace("//", "//user:secret@"))
    assert (breaker.stats().rejected, server.requests) == (1, [])
    return caught.value


@pytest.mark.parametrize(
    "carry", [lambda error: error, copy.copy, lambda error: pickle.loads(pickle.dumps(error))]
)
def test_it_is_both_errors_and_survives_pickling(kind, server, rejection, expected, carry):
    error = carry(rejection)
    assert type(error) is getattr(kind.module, expected)
    assert isinstance(error, getattr(tripcoil, expected))
    assert isinstance(error, kind.connection_error)
    assert error.name == f"api[{server.url}]"
    if expected == "CircuitOpenError":
        assert error.retry_after == 12
        assert str(error) == f"breaker 'api[{server.url}]' is open (trip); retry in 12 s"
    else:
        assert error.retry_after is None
        assert "too many calls" in str(error)


def test_it_carries_no_credentials_away(rejection):
    assert b"secret" not in pickle.dumps(rejection)
    assert "secret" not in repr(rejection) + "".join(traceback.format_exception_only(rejection))


def test_an_outer_breaker_does_not_count_it(rejection):
    outer = tripcoil.Breaker("outer")
    with pytest.raises(tripcoil.RejectedError), outer:
        raise rejection
    assert outer.stats().ignored == 1
