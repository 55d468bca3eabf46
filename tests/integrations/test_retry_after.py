"""Retry-After opens the circuit, if the client was asked to obey it."""

import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from urllib.parse import urlencode

import pytest

from .clients import FAILURE, IGNORED, SUCCESS, counts

NOON = "Sun, 06 Nov 1994 12:00:00 GMT"


@pytest.fixture
def answer(connect, server, clock):
    def ask(status, headers, retry_after=True):
        client = connect(retry_after=retry_after, cooldown_max=600, clock=clock)
        assert client.get(f"{server.url}/status/{status}?{urlencode(headers)}").status == status
        return client.group[server.url]

    return ask


@pytest.mark.parametrize(
    ("status", "value", "seconds"),
    [
        (429, "7", 7),
        (503, "120", 120),
        (503, "86400", 600),
        pytest.param(503, "9" * 5000, 600, id="huge"),
        (429, "Sun, 06 Nov 1994 12:01:30 GMT", 90),
        (429, "Sunday, 06-Nov-94 12:01:30 GMT", 90),
        (429, "Sun Nov  6 12:01:30 1994", 90),
        (429, "Fri, 31 Dec 9999 23:59:59 GMT", 600),
    ],
)
def test_it_opens_for_that_long_up_to_cooldown_max(answer, status, value, seconds):
    stats = answer(status, {"Retry-After": value, "Date": NOON}).stats()
    assert (stats.state, stats.retry_after, stats.failures) == ("open", seconds, 1)


@pytest.mark.parametrize("date", [{}, {"Date": "yesterday"}])
def test_without_the_servers_date_the_local_clock_serves(answer, date):
    value = formatdate(time.time() + 300, usegmt=True)
    assert 200 < answer(503, {"Retry-After": value, **date}).stats().retry_after <= 300


@pytest.mark.parametrize(
    "value",
    [
        *["", "0", "-5", "1.5", "1e3", "inf", "nan", "soon", "5, 5", "\xb2", NOON],
        "Sun, 99 Nov 1994 12:00:00 GMT",
        "Sun, 06 Nov 99999999999999999999 12:00:00 GMT",
        "Sun, 06 Nov 2094 12:00:00 +99999999999999999999",
    ],
)
def test_garbage_and_the_past_are_a_plain_failure(answer, value):
    breaker = answer(503, {"Retry-After": value})
    assert (breaker.state, counts(breaker)) == ("closed", FAILURE)


@pytest.mark.parametrize(("status", "outcome"), [(200, SUCCESS), (500, FAILURE)])
def test_other_statuses_name_no_delay(answer, status, outcome):
    breaker = answer(status, {"Retry-After": "7"})
    assert (breaker.state, counts(breaker)) == ("closed", outcome)


def test_it_is_opt_in(answer):
    assert answer(429, {"Retry-After": "7"}, retry_after=False).state == "closed"


def test_throttling_that_names_no_delay_is_nothing(answer):
    assert counts(answer(429, {})) == IGNORED


@pytest.mark.parametrize(
    ("value", "seconds"), [("1500", 1.5), ("250.0", 0.25), ("0", 7), ("-1", 7), ("inf", 7)]
)
def test_milliseconds_come_first(answer, value, seconds):
    breaker = answer(429, {"Retry-After": "7", "retry-after-ms": value})
    assert breaker.stats().retry_after == seconds


def test_the_longer_of_two_delays_holds(connect, server, clock):
    slow, quick = (connect(retry_after=True, clock=clock) for _ in range(2))
    with ThreadPoolExecutor() as threads:
        running = threads.submit(slow.get, f"{server.url}/hang/429?Retry-After=60")
        server.arrived.wait()
        quick.get(f"{server.url}/status/429?Retry-After=1")
        server.resume.set()
        running.result()
    assert quick.group[server.url].stats().retry_after == 60
