"""What a guard says of an option that is misspelt, or that belongs elsewhere."""

import pytest

import tripcoil
from tripcoil.grpc import BreakerInterceptor
from tripcoil.requests import BreakerAdapter


@pytest.mark.parametrize("shared", [{}, {"group": tripcoil.Group("shared")}])
@pytest.mark.parametrize(
    ("make", "option", "advice"),
    [
        (BreakerAdapter, "ignore_status", "did you mean ignore_statuses"),
        (BreakerAdapter, "status", "did you mean statuses"),
        (BreakerAdapter, "retryafter", "did you mean retry_after"),
        (BreakerAdapter, "timeout", "the client's own timeout"),
        (BreakerAdapter, "fallback", "catch tripcoil.RejectedError"),
        (BreakerInterceptor, "ignored_statuses", "did you mean ignore_statuses"),
        (BreakerInterceptor, "retry_after", "only HTTP clients"),
        (BreakerInterceptor, "breaker", "a tripcoil.Group as group"),
    ],
)
def test_a_mistaken_option_gets_advice(make, option, advice, shared):
    with pytest.raises(TypeError, match=advice):
        make(**{option: 1}, **shared)


def test_no_setting_is_taken_for_a_misspelt_option():
    settings = tripcoil.Breaker(failure_threshold=7).settings
    group = BreakerAdapter(name="all", max_size=2, **settings).group
    assert group["http://127.0.0.1:1"].settings == settings
