"""Guards requests, httpx and aiohttp, and fetches a URL with each: python http_clients.py URL

The three guards have one name and the same settings, so they count on one breaker.
"""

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
    breakers = tripcoil.requests.guard(session)
    session.get(url, timeout=5)
    session.close()
    return breakers[url].stats()


def with_httpx(url: str) -> tripcoil.Stats:
    client = httpx.Client(timeout=5)  # or an AsyncClient
    breakers = tripcoil.httpx.guard(client)
    client.get(url)
    client.close()
    return breakers[url].stats()


async def with_aiohttp(url: str) -> tripcoil.Stats:
    async with aiohttp.ClientSession() as session:
        breakers = tripcoil.aiohttp.guard(session)
        response = await session.get(url)
        await response.read()
    return breakers[url].stats()


if __name__ == "__main__":
    print("requests", with_requests(sys.argv[1]))
    print("httpx", with_httpx(sys.argv[1]))
    print("aiohttp", asyncio.run(with_aiohttp(sys.argv[1])))
