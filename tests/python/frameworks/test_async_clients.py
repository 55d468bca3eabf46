"""Clients whose plain methods return something to await."""

import asyncio
import warnings

import aiohttp
import pytest
import redis.asyncio
import uvloop
from aiohttp import web
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from tripcoil import CircuitOpenError

from ...servers import refusing_port


@pytest.fixture
def refusing():
    with refusing_port() as port:
        yield "127.0.0.1", port


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run])
@pytest.mark.parametrize("wrap", [lambda coroutine: coroutine, asyncio.create_task])
def test_any_event_loops_coroutine_trips(make, refusing, run, wrap):
    breaker = make(failure_threshold=2)

    @breaker
    def connect():
        return asyncio.get_running_loop().create_connection(asyncio.Protocol, *refusing)

    async def main():
        for error in (ConnectionRefusedError, ConnectionRefusedError, CircuitOpenError):
            with pytest.raises(error):
                await wrap(connect())

    run(main())


def test_uvloops_coroutine_that_never_starts_counts_as_nothing(make, counts, refusing):
    breaker = make()

    async def main():
        loop = asyncio.get_running_loop()
        coroutine = breaker.call(lambda: loop.create_connection(asyncio.Protocol, *refusing))
        coroutine.close()
        assert counts(breaker) == (0, 0, 1)

    with warnings.catch_warnings(record=True, action="always") as caught:
        uvloop.run(main())
    assert caught == []


def test_redis_falls_back_to_a_plain_value_once_open(make, refusing):
    breaker = make(failure_threshold=1)

    async def main():
        host, port = refusing
        async with redis.asyncio.Redis(host=host, port=port, retry=Retry(NoBackoff(), 0)) as client:
            get = breaker(client.get, follow="await", timeout=60, fallback=lambda error, key: key)
            with pytest.raises(redis.ConnectionError):
                await get("key")
            return await get("key")

    assert asyncio.run(main()) == "key"


def test_aiohttps_request_can_still_be_awaited_or_entered(make, counts, refusing):
    breaker = make(is_failure=lambda response: response.status >= 400)

    async def main():
        runner = web.AppRunner(web.Application())
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        async with aiohttp.ClientSession() as session:
            get = breaker(session.get)
            async with get("http://{}:{}".format(*runner.addresses[0])) as response:
                assert response.status == 404
            with pytest.raises(aiohttp.ClientError):
                await get("http://{}:{}".format(*refusing))
        await runner.cleanup()

    asyncio.run(main())
    assert counts(breaker) == (0, 2, 0)
