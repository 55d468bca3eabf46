"""A breaker for each origin, for httpx."""

from __future__ import annotations

import copy
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, Any, Self, Unpack

import httpx

import tripcoil
from tripcoil._exchange import Exchange
from tripcoil._http import ClientRejection, Policy

if TYPE_CHECKING:
    from tripcoil._http import Options

__all__ = [
    "AsyncBreakerTransport",
    "BreakerTransport",
    "BulkheadFullError",
    "CircuitOpenError",
    "guard",
]


class _Rejection(ClientRejection, httpx.ConnectError):
    _request = None


class CircuitOpenError(_Rejection, tripcoil.CircuitOpenError):
    """A `tripcoil.CircuitOpenError` that is also an `httpx.ConnectError`."""


class BulkheadFullError(_Rejection, tripcoil.BulkheadFullError):
    """A `tripcoil.BulkheadFullError` that is also an `httpx.ConnectError`."""


class _Exchange(Exchange):
    circuit_open = CircuitOpenError
    bulkhead_full = BulkheadFullError

    def is_origins_fault(self, error: Exception) -> bool:
        local = httpx.PoolTimeout | httpx.LocalProtocolError | httpx.UnsupportedProtocol
        return isinstance(error, httpx.TransportError) and not isinstance(error, local)


class _Transport:
    """What the sync and the async transport share."""

    _policy: Policy[httpx.Request]
    _transport: Any

    @property
    def group(self) -> tripcoil.Group:
        """The breakers."""
        return self._policy.group

    def _admit(self, request: httpx.Request) -> Exchange:
        return _Exchange(self._policy.breaker(request, str(request.url)), request=request)

    def _watch(
        self, response: httpx.Response, exchange: Exchange, body: type[_SyncBody | _AsyncBody]
    ) -> httpx.Response:
        if self._policy.judge(exchange, response.status_code, response.headers):
            if response.is_closed:  # a mock or a cache had the whole body
                exchange.succeed()
            else:
                response.stream = body(response.stream, exchange)
        return response


class BreakerTransport(_Transport, httpx.BaseTransport):
    """Sends requests through `transport`, by default a new HTTPTransport, or rejects them."""

    def __init__(
        self,
        transport: httpx.BaseTransport | None = None,
        /,
        **options: Unpack[Options[httpx.Request]],
    ) -> None:
        if transport is not None and not isinstance(transport, httpx.BaseTransport):
            raise TypeError(f"transport must be an httpx.BaseTransport, not {transport!r}")
        self._policy = Policy(**options)
        self._transport = transport or httpx.HTTPTransport()

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        exchange = self._admit(request)
        with exchange:
            response = self._transport.handle_request(request)
        return self._watch(response, exchange, _SyncBody)

    def __enter__(self) -> Self:
        self._transport.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self._transport.__exit__(*error)

    def close(self) -> None:
        self._transport.close()


class AsyncBreakerTransport(_Transport, httpx.AsyncBaseTransport):
    """Sends requests through `transport`, by default a new AsyncHTTPTransport, or rejects them."""

    def __init__(
        self,
        transport: httpx.AsyncBaseTransport | None = None,
        /,
        **options: Unpack[Options[httpx.Request]],
    ) -> None:
        if transport is not None and not isinstance(transport, httpx.AsyncBaseTransport):
            raise TypeError(f"transport must be an httpx.AsyncBaseTransport, not {transport!r}")
        self._policy = Policy(**options)
        self._transport = transport or httpx.AsyncHTTPTransport()

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        exchange = self._admit(request)
        with exchange:
            response = await self._transport.handle_async_request(request)
        return self._watch(response, exchange, _AsyncBody)

    async def __aenter__(self) -> Self:
        await self._transport.__aenter__()
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._transport.__aexit__(*error)

    async def aclose(self) -> None:
        await self._transport.aclose()


def guard(
    client: httpx.Client | httpx.AsyncClient, /, **options: Unpack[Options[httpx.Request]]
) -> tripcoil.Group:
    """Wrap every transport that `client` has, and return the breakers that they share.

    The client keeps its TLS settings, limits and proxies, which `transport=` would set aside.
    """
    if not isinstance(client, httpx.Client | httpx.AsyncClient):
        raise TypeError(f"client must be an httpx.Client or an httpx.AsyncClient, not {client!r}")
    # httpx has no public way to reach the transports that it built.
    inside: Any = client
    if any(isinstance(each, _Transport) for each in (inside._transport, *inside._mounts.values())):
        raise ValueError("this client is already guarded")
    kind = BreakerTransport if isinstance(client, httpx.Client) else AsyncBreakerTransport
    inside._transport = default = kind(inside._transport, **options)
    for pattern, transport in inside._mounts.items():
        if transport is not None:
            inside._mounts[pattern] = wrapper = copy.copy(default)
            wrapper._transport = transport
    return default.group


class _Body:
    def __init__(self, stream: Any, exchange: Exchange) -> None:
        self._stream = stream
        self._exchange = exchange


class _SyncBody(_Body, httpx.SyncByteStream):
    def __iter__(self) -> Iterator[bytes]:
        self._exchange.reading()
        with self._exchange:
            for chunk in self._stream:
                self._exchange.idle()
                yield chunk
                self._exchange.reading()
        self._exchange.succeed()

    def close(self) -> None:
        self._exchange.succeed()
        self._stream.close()


class _AsyncBody(_Body, httpx.AsyncByteStream):
    async def __aiter__(self) -> AsyncIterator[bytes]:
        self._exchange.reading()
        with self._exchange:
            async for chunk in self._stream:
                self._exchange.idle()
                yield chunk
                self._exchange.reading()
        self._exchange.succeed()

    async def aclose(self) -> None:
        self._exchange.succeed()
        await self._stream.aclose()
