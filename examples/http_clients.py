"""Guards requests, httpx and aiohttp, and fetches a URL with each: python http_clients.py URL"""

import asyncio
import sys

import aiohttp
import httpx
import requests

import tripcoil.aiohttp
import tripcoil.httpx
import tripcoil.requests


def with_requests(url: str) -> tripcoil.Stats:
    session = requests.Session()
    breakers = tripcoil.requests.guard(session, failure_threshold=5)
    session.get(url, timeout=5)
    session.close()
    return breakers[url].stats()


def with_httpx(url: str) -> tripcoil.Stats:
    client = httpx.Client(timeout=5)  # or an AsyncClient
    breakers = tripcoil.httpx.guard(client, failure_threshold=5)
    client.get(url)
    client.close()
    return breakers[url].stats()


async def with_aiohttp(url: str) -> tripcoil.Stats:
    middleware = tripcoil.aiohttp.BreakerMiddleware(failure_threshold=5)
    async with aiohttp.ClientSession(middlewares=[middleware]) as session:
        response = await session.get(url)
        await response.read()
    return middleware.group[url].stats()


if __name__ == "__main__":
    print("requests", with_requests(sys.argv[1]))
    print("httpx", with_httpx(sys.argv[1]))
    print("aiohttp", asyncio.run(with_aiohttp(sys.argv[1])))
