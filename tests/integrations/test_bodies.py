"""A call is timed to its headers, and recorded once, when its body ends."""

import asyncio
import gc

import pytest

import tripcoil
import tripcoil._exchange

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


def test_a_probe_cut_mid_stream_reopens(probing, server, framing):
    stream = probing.open(f"{server.url}/body/{framing}/late-cut")
    assert stream.read() == b"first"
    server.resume.set()
    with pytest.raises(probing.error):
        stream.rest()
    stream.close()
    assert counts(probing.group[server.url]) == FAILURE
    assert probing.group[server.url].state == "open"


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


@pytest.mark.parametrize("dropped", [False, True])
def test_a_probe_that_is_never_read_gives_way(probing, server, patience, framing, dropped):
    streams = [probing.open(f"{server.url}/body/{framing}/pause")]
    with pytest.raises(tripcoil.RejectedError):
        probing.get(server.url)
    if dropped:
        streams.clear()
    patience(0)
    assert probing.get(server.url).status == 200
    assert counts(probing.group[server.url]) == (2, 0, 0)
    assert probing.group[server.url].state == "closed"


def test_a_body_that_is_being_read_keeps_its_place(connect, server, patience, framing):
    client = connect(max_concurrent=1)
    patience(0)
    stream = client.open(f"{server.url}/body/{framing}/pause")
    stream.read()
    with pytest.raises(tripcoil.BulkheadFullError):
        client.get(server.url)
    stream.close()
    assert client.get(server.url).status == 200


@pytest.mark.parametrize("kind", ASYNC)
def test_a_cancellation_mid_body_is_nothing(connect, server, clock, framing, monkeypatch):
    client = connect(slow_call=1, clock=clock)
    answered = asyncio.Event()
    await_body = tripcoil._exchange.Exchange.await_body
    monkeypatch.setattr(
        tripcoil._exchange.Exchange, "await_body", lambda self: (await_body(self), answered.set())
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
