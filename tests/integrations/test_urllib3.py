"""What is particular to urllib3. The suites of every HTTP client cover the rest."""

import io

import pytest
import urllib3
from urllib3 import exceptions

import tripcoil
from tripcoil.urllib3 import guard, is_outage

from .clients import FAILURE, IGNORED, SUCCESS, counts


def pool_for(url, **options):
    return urllib3.HTTPConnectionPool("127.0.0.1", int(url.rpartition(":")[2]), **options)


def test_a_pools_retries_are_one_call(server):
    pool = pool_for(server.url, retries=2)
    breaker = guard(pool)[server.url]
    with pytest.raises(exceptions.MaxRetryError) as caught:
        pool.request("GET", "/drop")
    assert is_outage(caught.value)
    assert (len(server.requests), counts(breaker)) == (3, FAILURE)


@pytest.mark.parametrize(("status", "outcome"), [(503, FAILURE), (429, IGNORED), (409, SUCCESS)])
def test_retries_that_run_out_count_by_their_status(server, status, outcome):
    manager = urllib3.PoolManager(retries=urllib3.Retry(1, status_forcelist=[status]))
    breaker = guard(manager)[server.url]
    with pytest.raises(exceptions.MaxRetryError) as caught:
        manager.request("GET", f"{server.url}/status/{status}")
    assert counts(breaker) == outcome
    assert is_outage(caught.value) == (outcome == FAILURE)


def test_a_managers_earlier_pools_are_guarded(server):
    manager = urllib3.PoolManager()
    manager.request("GET", server.url)
    breaker = guard(manager)[server.url]
    manager.request("GET", server.url)
    assert counts(breaker) == SUCCESS


def test_a_pool_that_is_empty_or_closed_counts_as_nothing(server):
    pool = pool_for(server.url, maxsize=1, block=True)
    breaker = guard(pool)[server.url]
    held = pool.urlopen("GET", "/body/length/pause", preload_content=False)
    with pytest.raises(exceptions.EmptyPoolError):
        pool.urlopen("GET", "/", pool_timeout=0.001)
    held.close()
    pool.close()
    with pytest.raises(exceptions.ClosedPoolError):
        pool.urlopen("GET", "/")
    assert counts(breaker) == (1, 0, 2)


def test_an_upload_whose_source_raises_counts_as_nothing(server):
    class Broken(io.BytesIO):
        def read(self, size):
            raise OSError("the disk has failed")

    pool = pool_for(server.url, retries=False)
    breaker = guard(pool)[server.url]
    with pytest.raises(exceptions.ProtocolError):
        pool.urlopen("POST", "/hang", Broken())
    assert counts(breaker) == IGNORED


def test_a_rejection_is_what_a_refused_connection_raises_and_has_no_url(server):
    manager = urllib3.PoolManager()
    guard(manager)[server.url].trip()
    with pytest.raises(tripcoil.CircuitOpenError) as caught:
        manager.request("GET", server.url.replace("//", "//me:secret@") + "/secret?secret")
    error = caught.value
    assert isinstance(error, exceptions.MaxRetryError)
    assert isinstance(error, exceptions.NewConnectionError)
    assert isinstance(error.reason, exceptions.NewConnectionError)
    assert "secret" not in repr((error, error.reason, error.url, error.pool, vars(error)))
    assert not is_outage(error)


def test_key_gets_the_method_and_the_whole_url(server):
    pool = pool_for(server.url)
    group = guard(pool, key=lambda request: f"{request.method} {request.url}")
    pool.request("GET", "/status/200")
    assert list(group) == [f"GET {server.url}/status/200"]


def test_a_wrong_object_or_a_second_guard_is_refused():
    with pytest.raises(TypeError, match="not the module urllib3"):
        guard(urllib3)
    guard(manager := urllib3.PoolManager())
    with pytest.raises(ValueError, match="already guarded"):
        guard(manager)


def test_a_bare_breaker_judges_by_the_table(server, refused):
    breaker = tripcoil.Breaker("bare")
    for status in (404, 503, 429):
        breaker.call(urllib3.request, "GET", f"{server.url}/status/{status}")
    for url in (refused, "http://"):
        with pytest.raises(exceptions.HTTPError):
            breaker.call(urllib3.request, "GET", url, retries=False)
    assert counts(breaker) == (1, 2, 2)
