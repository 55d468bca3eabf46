"""What each answer, and each lack of one, counts as."""

import asyncio
import ssl
from urllib.parse import urlencode

import pytest
import requests
import trustme

import tripcoil

from .clients import ASYNC, FAILURE, IGNORED, SUCCESS, Aiohttp, AsyncHttpx, Httpx, counts


@pytest.mark.parametrize(
    ("status", "outcome"),
    [
        (200, SUCCESS),
        (400, SUCCESS),
        (404, SUCCESS),
        (429, IGNORED),
        (500, FAILURE),
        (599, FAILURE),
    ],
)
def test_the_status_decides_and_the_response_is_returned(connect, server, status, outcome):
    client = connect(failure_threshold=1)
    response = client.get(f"{server.url}/status/{status}")
    assert (response.status, response.body) == (status, b"first-rest")
    assert counts(client.group[server.url]) == outcome


def test_a_head_request_succeeds_without_a_body(connect, server):
    client = connect()
    client.get(server.url, method="HEAD")
    assert counts(client.group[server.url]) == SUCCESS


def test_statuses_replaces_the_failing_ones(connect, server):
    client = connect(statuses=[403])
    client.get(f"{server.url}/status/500")
    assert counts(client.group[server.url]) == SUCCESS
    client.get(f"{server.url}/status/403")
    assert counts(client.group[server.url]) == (1, 1, 0)


@pytest.mark.parametrize(("statuses", "outcome"), [([429, 503], FAILURE), ([503], IGNORED)])
def test_throttling_fails_only_if_statuses_names_it(connect, server, statuses, outcome):
    client = connect(statuses=statuses)
    client.get(f"{server.url}/status/429")
    assert counts(client.group[server.url]) == outcome


@pytest.mark.parametrize("status", [404, 429])
def test_an_ignored_status_neither_opens_nor_closes(connect, server, clock, status):
    client = connect(ignore_statuses={status}, failure_threshold=1, clock=clock)
    breaker = client.group[server.url]
    assert client.get(f"{server.url}/status/{status}").body == b"first-rest"
    assert (breaker.state, counts(breaker)) == ("closed", IGNORED)
    breaker.trip(1)
    clock.now = 1
    client.get(f"{server.url}/status/{status}")
    assert breaker.state == "half_open"
    client.get(server.url)
    assert breaker.state == "closed"


def test_a_refused_connection_fails_with_the_clients_own_error(connect, refused):
    client = connect(failure_threshold=1)
    heard = []
    client.group.on("failure", heard.append)
    with pytest.raises(client.connection_error) as caught:
        client.get(refused)
    assert not isinstance(caught.value, tripcoil.RejectedError)
    assert [event.error for event in heard] == [caught.value]
    assert client.group[refused].state == "open"


@pytest.mark.parametrize("path", ["hang", "drop", "garbage"])
def test_no_answer_is_a_failure(connect, server, path):
    client = connect()
    with pytest.raises(client.error):
        # aiohttp would repeat a GET whose connection was dropped.
        client.get(f"{server.url}/{path}", method="POST", timeout=0.1 if path == "hang" else 30)
    assert counts(client.group[server.url]) == FAILURE


def test_ignore_excuses_an_error(connect, kind, refused):
    client = connect(ignore=kind.connection_error)
    with pytest.raises(client.connection_error):
        client.get(refused)
    assert counts(client.group[refused]) == IGNORED


def test_one_bad_host_never_blocks_another(connect, serve):
    bad, good = serve(), serve()
    client = connect(failure_threshold=3)
    for _ in range(3):
        assert client.get(f"{bad.url}/status/500").status == 500
    for _ in range(3):
        with pytest.raises(tripcoil.CircuitOpenError):
            client.get(bad.url)
        assert client.get(good.url).status == 200
    assert (len(bad.requests), len(good.requests)) == (3, 3)


def test_a_probe_closes_the_circuit_after_the_cooldown(connect, server, clock):
    client = connect(failure_threshold=1, cooldown=5, clock=clock)
    client.get(f"{server.url}/status/500")
    clock.now = 5
    client.get(server.url)
    assert client.group[server.url].state == "closed"


def redirect(source, target):
    return f"{source.url}/status/302?{urlencode({'Location': target})}"


def test_each_hop_of_a_redirect_counts_against_its_own_origin(connect, serve):
    first, second = serve(), serve()
    client = connect(failure_threshold=1)
    assert client.get(redirect(first, f"{second.url}/status/500")).status == 500
    assert counts(client.group[first.url]) == SUCCESS
    assert counts(client.group[second.url]) == FAILURE

    with pytest.raises(tripcoil.CircuitOpenError) as caught:
        client.get(redirect(first, second.url))
    assert caught.value.name == f"http[{second.url}]"
    assert counts(client.group[first.url]) == (2, 0, 0)


def test_a_probe_may_be_redirected_within_its_origin(connect, server, clock):
    client = connect(clock=clock, max_concurrent=1)
    client.group[server.url].trip(1)
    clock.now = 1
    assert client.get(redirect(server, "/")).status == 200
    assert client.group[server.url].state == "closed"


@pytest.mark.parametrize(
    "error", [ZeroDivisionError, OSError, ConnectionResetError, TimeoutError, ssl.SSLError, None]
)
def test_an_upload_that_raises_is_the_callers_mistake(connect, server, refused, error):
    def upload():
        yield b"some"
        if error:
            raise error
        if isinstance(client, Httpx):  # as when a download from another server is passed on
            raise client.connection_error("the other server's")
        requests.get(refused)

    client = connect()
    with pytest.raises((error or OSError, *client.error)):
        client.get(f"{server.url}/hang", method="POST", data=upload())
    assert counts(client.group[server.url]) == IGNORED


def test_an_illegal_header_is_the_callers_mistake(connect, server):
    client = connect()
    with pytest.raises((ValueError, *client.error)):
        client.get(server.url, headers={"Bad\nName": "value"})
    assert counts(client.group[server.url])[:2] == (0, 0)


@pytest.mark.parametrize("kind", [Httpx, AsyncHttpx, Aiohttp])
def test_waiting_in_vain_for_the_clients_own_pool_is_ignored(connect, serve):
    busy, innocent = serve(), serve()
    client = connect(connections=1)
    held = client.open(f"{busy.url}/body/length/pause")
    with pytest.raises(client.error):
        client.get(innocent.url, timeout=0.05)
    held.close()
    assert counts(client.group[innocent.url]) == IGNORED


@pytest.mark.parametrize("kind", ASYNC)
@pytest.mark.parametrize(("elapsed", "outcome"), [(1, IGNORED), (3, FAILURE)])
def test_a_cancelled_request_fails_only_past_slow_call(connect, server, clock, elapsed, outcome):
    client = connect(slow_call=2, clock=clock)

    async def cancel():
        task = asyncio.create_task(client.fetch(f"{server.url}/hang"))
        await asyncio.to_thread(server.arrived.wait)
        clock.now = elapsed
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    client.run(cancel())
    assert counts(client.group[server.url]) == outcome


@pytest.mark.parametrize("kind", ASYNC)
def test_of_many_requests_at_half_open_one_goes_out(connect, server, clock):
    client = connect(clock=clock)
    client.group[server.url].trip(1)
    clock.now = 1

    async def crowd():
        fetches = [client.fetch(server.url) for _ in range(50)]
        return await asyncio.gather(*fetches, return_exceptions=True)

    results = client.run(crowd())
    assert sum(isinstance(result, tripcoil.CircuitOpenError) for result in results) == 49
    assert (len(server.requests), client.group[server.url].state) == (1, "closed")


def test_the_client_keeps_its_tls_settings(connect, serve, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    server = serve(tls)

    trusting, wary = connect(authority=str(tmp_path / "ca.pem")), connect()
    assert trusting.get(server.url).status == 200
    with pytest.raises(wary.connection_error):
        wary.get(server.url)
    assert counts(wary.group[server.url]) == (1, 1, 0)


def test_through_a_proxy_the_origin_is_still_the_key(connect, server, refused):
    client = connect(proxy=server.url)
    assert client.get(f"{refused}/status/502").status == 502
    assert list(client.group) == [refused]
    assert counts(client.group[refused]) == FAILURE


def test_shadow_mode_sends_what_it_would_reject(connect, server):
    client = connect(failure_threshold=1, shadow=True)
    client.get(f"{server.url}/status/500")
    assert client.get(server.url).body == b"first-rest"
    assert client.group[server.url].stats().rejected == 1


@pytest.mark.parametrize(("ignore", "outcome"), [(None, FAILURE), (Exception, IGNORED)])
def test_a_given_groups_errors_cannot_make_an_outage_a_success(connect, refused, ignore, outcome):
    client = connect(group=tripcoil.Group("shared", errors=KeyError, ignore=ignore))
    with pytest.raises(Exception, match=r"(?i)connect"):
        client.get(refused)
    assert counts(client.group[refused]) == outcome
