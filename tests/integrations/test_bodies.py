"""A call is timed to its headers, and recorded once, when its body ends."""

import asyncio
import contextlib
import gc
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import tripcoil
import tripcoil._clients.stream

from .clients import (
    ASYNC,
    FAILURE,
    IGNORED,
    NOTHING_YET,
    SUCCESS,
    AsyncHttpx,
    Httpx,
    Requests,
    counts,
)

pytestmark = pytest.mark.parametrize("framing", ["length", "chunked"])


@pytest.fixture
def probing(connect, server, clock):
    """A client whose next request is the only probe, and fills the bulkhead."""
    client = connect(max_concurrent=1, clock=clock)
    client.group[server.url].trip(1)
    clock.now = 1
    return client


def assert_recovered(breaker):
    assert counts(breaker) == SUCCESS
    assert (breaker.state, breaker.stats().in_flight) == ("closed", 0)


@pytest.mark.parametrize(("ending", "timeout"), [("cut", 30), ("cut/500", 30), ("pause", 0.2)])
def test_a_body_that_is_cut_or_times_out_is_one_failure(connect, server, framing, ending, timeout):
    client = connect()
    with pytest.raises(client.error):
        client.get(f"{server.url}/body/{framing}/{ending}", timeout=timeout)
    assert counts(client.group[server.url]) == FAILURE


def test_a_body_that_cannot_be_decoded_was_still_an_answer(connect, server, framing):
    client = connect()
    server.resume.set()
    with pytest.raises(client.error):
        client.get(f"{server.url}/body/{framing}/pause?Content-Encoding=gzip")
    assert counts(client.group[server.url]) == SUCCESS


def test_streaming_streams_and_is_timed_to_the_headers(connect, server, clock, framing):
    client = connect(slow_call=1, stall_threshold=1, clock=clock)
    breaker = client.group[server.url]
    stream = client.open(f"{server.url}/body/{framing}/pause")
    assert stream.read() == b"first"
    clock.now = 100
    assert counts(breaker) == NOTHING_YET
    assert (breaker.stats().in_flight, breaker.stats().stalled) == (1, 0)

    server.resume.set()
    assert stream.rest() == b"-rest"
    assert counts(breaker) == SUCCESS
    stream.close()
    assert counts(breaker) == SUCCESS
    assert (breaker.stats().in_flight, breaker.stats().slow) == (0, 0)


def test_a_probe_passes_at_its_headers_and_a_later_cut_still_counts(probing, server, framing):
    stream = probing.open(f"{server.url}/body/{framing}/late-cut")
    assert probing.group[server.url].state == "closed"
    assert stream.read() == b"first"
    server.resume.set()
    with pytest.raises(probing.error):
        stream.rest()
    stream.close()
    assert counts(probing.group[server.url]) == FAILURE


@pytest.mark.parametrize("reads", [0, 1])
def test_a_probe_closed_early_closes_the_circuit(probing, server, framing, reads):
    stream = probing.open(f"{server.url}/body/{framing}/pause")
    for _ in range(reads):
        stream.read()
    stream.close()
    assert_recovered(probing.group[server.url])


@pytest.mark.parametrize("kind", [Requests, Httpx, AsyncHttpx])
@pytest.mark.parametrize("reads", [0, 1])
def test_a_dropped_probe_closes_the_circuit(probing, server, framing, reads):
    stream = probing.open(f"{server.url}/body/{framing}/pause")
    for _ in range(reads):
        stream.read()
    del stream
    gc.collect()
    if isinstance(probing, AsyncHttpx):  # the loop closes dropped generators, one layer a turn
        for _ in range(10):
            probing.run(asyncio.sleep(0))
    assert_recovered(probing.group[server.url])


@pytest.mark.parametrize("reads", [0, 1])
@pytest.mark.parametrize(("ending", "outcome"), [("pause", (2, 0)), ("late-cut", (1, 1))])
def test_a_body_that_is_left_gives_up_its_place_and_still_counts_when_it_ends(
    connect, server, patience, framing, reads, ending, outcome
):
    client = connect(max_concurrent=1)
    stream = client.open(f"{server.url}/body/{framing}/{ending}")
    for _ in range(reads):
        stream.read()
    with pytest.raises(tripcoil.BulkheadFullError):
        client.get(server.url)
    patience(0)
    assert client.get(server.url).status == 200
    assert counts(client.group[server.url])[:2] == (1, 0)
    server.resume.set()
    with contextlib.suppress(*client.error):
        stream.rest()
    stream.close()
    assert counts(client.group[server.url])[:2] == outcome
    assert client.group[server.url].stats().in_flight == 0


def test_a_body_from_before_an_opening_is_no_probe(connect, server, patience, clock, framing):
    client = connect(failure_threshold=1, cooldown=1, clock=clock)
    stream = client.open(f"{server.url}/body/{framing}/pause")
    patience(0)
    client.get(f"{server.url}/status/500")
    clock.now = 1
    server.resume.set()
    stream.rest()
    assert client.group[server.url].state == "half_open"


def test_a_body_whose_reader_is_waiting_keeps_its_place(connect, server, patience, framing):
    client = connect(max_concurrent=1)
    other = connect(group=client.group)
    patience(0)
    stream = client.open(f"{server.url}/body/{framing}/pause")
    stream.read()
    with ThreadPoolExecutor() as threads:
        rest = threads.submit(stream.rest)
        try:
            while tripcoil._clients.stream._unread[client.group[server.url]]:
                time.sleep(0.001)
            with pytest.raises(tripcoil.BulkheadFullError):
                other.get(server.url)
        finally:
            server.resume.set()
        assert rest.result() == b"-rest"
    assert other.get(server.url).status == 200


def test_a_finished_response_that_is_kept_costs_later_requests_nothing(connect, server, framing):
    client = connect()
    stream = client.open(f"{server.url}/body/{framing}/pause")
    server.resume.set()
    assert stream.read() + stream.rest() == b"first-rest"
    assert not tripcoil._clients.stream._unread[client.group[server.url]]


@pytest.mark.parametrize("kind", [Requests, Httpx])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_does_not_record_its_parents_unread_body(
    connect, kind, server, patience, framing, tmp_path
):
    client = connect(store=tmp_path / "store")
    stream = client.open(f"{server.url}/body/{framing}/pause")
    patience(0)
    if (child := os.fork()) == 0:
        try:
            kind(group=client.group).get(server.url)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert counts(client.group[server.url]) == SUCCESS
    stream.close()
    assert counts(client.group[server.url]) == (2, 0, 0)


def in_a_child(check):
    if (child := os.fork()) == 0:
        try:
            os._exit(not check())
        finally:
            os._exit(2)
    return os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("kind", [Requests, Httpx])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_that_closes_its_parents_unread_body_records_nothing(
    connect, kind, server, framing, tmp_path
):
    client = connect(store=tmp_path / "store")
    stream = client.open(f"{server.url}/body/{framing}/pause")
    assert in_a_child(lambda: stream.close() or True)
    stream.close()
    assert counts(client.group[server.url])[:2] == (1, 0)


@pytest.mark.parametrize("kind", [Requests, Httpx])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_parents_unread_body_keeps_no_place_in_a_childs_own_breaker(
    connect, kind, server, patience, framing
):
    client = connect(max_concurrent=1)
    stream = client.open(f"{server.url}/body/{framing}/pause")
    patience(0)
    assert in_a_child(lambda: kind(group=client.group).get(server.url) or True)
    stream.close()


@pytest.mark.parametrize("kind", ASYNC)
def test_a_cancellation_mid_body_is_nothing(connect, server, clock, framing, monkeypatch):
    client = connect(slow_call=1, clock=clock)
    answered = asyncio.Event()
    await_stream = tripcoil._clients.stream.StreamedCall.await_stream
    monkeypatch.setattr(
        tripcoil._clients.stream.StreamedCall,
        "await_stream",
        lambda self: (await_stream(self), answered.set()),
    )

    async def cancel():
        task = asyncio.create_task(client.fetch(f"{server.url}/body/{framing}/pause"))
        await answered.wait()
        clock.now = 100
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    client.run(cancel())
    assert counts(client.group[server.url]) == IGNORED
    assert client.group[server.url].stats().in_flight == 0
