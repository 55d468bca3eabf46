"""The guarded HTTP clients behind one blocking interface, so that one test serves them all."""

import asyncio
import ssl
from types import SimpleNamespace

import aiohttp
import httpx
import httpx2
import requests
import urllib3

import tripcoil.aiohttp
import tripcoil.httpx
import tripcoil.httpx2
import tripcoil.requests
import tripcoil.urllib3

# Only requests that are meant to time out are given less.
PATIENT = 30


class Requests:
    module = tripcoil.requests
    error = (requests.RequestException,)
    connection_error = requests.ConnectionError

    def __init__(self, proxy=None, authority=None, **options):
        self.session = requests.Session()
        self.session.proxies = {"http": proxy, "https": proxy} if proxy else {}
        self.session.verify = authority or True
        self.group = tripcoil.requests.guard(self.session, **options)

    def get(self, url, timeout=PATIENT, method="GET", **arguments):
        response = self.session.request(method, url, timeout=timeout, **arguments)
        return SimpleNamespace(status=response.status_code, body=response.content)

    def open(self, url):
        response = self.session.get(url, stream=True, timeout=PATIENT)
        chunks = response.iter_content(5)
        return SimpleNamespace(
            read=lambda: next(chunks), rest=lambda: b"".join(chunks), close=response.close
        )

    def close(self):
        self.session.close()


class Urllib3:
    module = tripcoil.urllib3
    error = (urllib3.exceptions.HTTPError,)
    connection_error = urllib3.exceptions.MaxRetryError

    def __init__(self, proxy=None, authority=None, **options):
        given = {"ca_certs": authority, "retries": urllib3.Retry(None, 0, 0, 30, 0, 0)}
        given["retries"].respect_retry_after_header = False
        self.session = (
            urllib3.ProxyManager(proxy, **given) if proxy else urllib3.PoolManager(**given)
        )
        self.group = tripcoil.urllib3.guard(self.session, **options)

    def get(self, url, timeout=PATIENT, method="GET", data=None, **arguments):
        response = self.session.request(method, url, timeout=timeout, body=data, **arguments)
        return SimpleNamespace(status=response.status, body=response.data)

    def open(self, url):
        response = self.session.request("GET", url, preload_content=False, timeout=PATIENT)
        chunks = response.stream(5)
        return SimpleNamespace(
            read=lambda: next(chunks), rest=lambda: b"".join(chunks), close=response.close
        )

    def close(self):
        self.session.clear()


def trusting(authority):
    return ssl.create_default_context(cafile=authority) if authority else BARE_TLS


# Loading the system's authorities for every client would take most of the suite's time.
BARE_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class Httpx:
    module = tripcoil.httpx
    error = (httpx.HTTPError,)
    connection_error = httpx.ConnectError
    kind = httpx.Client
    limits = httpx.Limits

    def __init__(self, proxy=None, authority=None, connections=100, **options):
        self.session = self.kind(
            proxy=proxy,
            verify=trusting(authority),
            limits=self.limits(max_connections=connections),
            follow_redirects=True,
            timeout=PATIENT,
        )
        self.group = self.module.guard(self.session, **options)

    def get(self, url, timeout=PATIENT, method="GET", data=None, **arguments):
        response = self.session.request(method, url, timeout=timeout, content=data, **arguments)
        return SimpleNamespace(status=response.status_code, body=response.content)

    def open(self, url):
        response = self.session.send(self.session.build_request("GET", url), stream=True)
        chunks = response.iter_bytes(5)
        return SimpleNamespace(
            read=lambda: next(chunks), rest=lambda: b"".join(chunks), close=response.close
        )

    def close(self):
        self.session.close()


class Async:
    def run(self, awaitable):
        async def wait():
            return await awaitable

        return self.runner.run(wait())

    def get(self, *arguments, **keywords):
        return self.run(self.fetch(*arguments, **keywords))


async def produce(chunks):
    for chunk in chunks:
        yield chunk


class AsyncHttpx(Async, Httpx):
    kind = httpx.AsyncClient

    def __init__(self, **options):
        super().__init__(**options)
        self.runner = asyncio.Runner()

    async def fetch(self, url, timeout=PATIENT, method="GET", data=None, **arguments):
        response = await self.session.request(
            method, url, timeout=timeout, content=data and produce(data), **arguments
        )
        return SimpleNamespace(status=response.status_code, body=response.content)

    def open(self, url):
        response = self.run(self.session.send(self.session.build_request("GET", url), stream=True))
        chunks = response.aiter_bytes(5)

        async def rest():
            return b"".join([chunk async for chunk in chunks])

        return SimpleNamespace(
            read=lambda: self.run(anext(chunks)),
            rest=lambda: self.run(rest()),
            close=lambda: self.run(response.aclose()),
        )

    def close(self):
        self.run(self.session.aclose())
        self.runner.close()


class Httpx2(Httpx):
    module = tripcoil.httpx2
    error = (httpx2.HTTPError,)
    connection_error = httpx2.ConnectError
    kind = httpx2.Client
    limits = httpx2.Limits


class AsyncHttpx2(AsyncHttpx, Httpx2):
    kind = httpx2.AsyncClient


class Aiohttp(Async):
    module = tripcoil.aiohttp
    error = (aiohttp.ClientError, TimeoutError)
    connection_error = aiohttp.ClientConnectorError

    def __init__(self, proxy=None, authority=None, connections=100, **options):
        tripcoil.aiohttp.BreakerMiddleware(**options)  # bad options leave no session open
        self.runner = asyncio.Runner()

        async def make():
            connector = aiohttp.TCPConnector(ssl=trusting(authority), limit=connections)
            return aiohttp.ClientSession(connector=connector, proxy=proxy)

        self.session = self.run(make())
        self.group = tripcoil.aiohttp.guard(self.session, **options)

    async def fetch(self, url, timeout=PATIENT, method="GET", data=None, **arguments):
        if not isinstance(timeout, aiohttp.ClientTimeout):
            timeout = aiohttp.ClientTimeout(total=timeout)
        async with self.session.request(
            method, url, timeout=timeout, data=data and produce(data), **arguments
        ) as response:
            return SimpleNamespace(status=response.status, body=await response.read())

    def open(self, url):
        response = self.run(self.session.get(url))
        return SimpleNamespace(
            read=lambda: self.run(response.content.readexactly(5)),
            rest=lambda: self.run(response.read()),
            close=response.close,
        )

    def close(self):
        self.run(self.session.close())
        self.runner.close()


ALL = [Requests, Urllib3, Httpx, AsyncHttpx, Httpx2, AsyncHttpx2, Aiohttp]
ASYNC = [AsyncHttpx, AsyncHttpx2, Aiohttp]


def counts(breaker):
    """Successes, failures and ignored calls."""
    stats = breaker.stats()
    return stats.successes, stats.failures, stats.ignored


SUCCESS, FAILURE, IGNORED, NOTHING_YET = (1, 0, 0), (0, 1, 0), (0, 0, 1), (0, 0, 0)
