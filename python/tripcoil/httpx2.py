"""A breaker for each origin, for httpx2."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Unpack

import httpx2
from httpx2 import AsyncBaseTransport, BaseTransport, Request, Response

import tripcoil
from tripcoil._clients import httpx_transports as shared
from tripcoil._clients.http import HttpPolicy
from tripcoil._clients.rejection import ClientRejection

if TYPE_CHECKING:
    from tripcoil._clients.http import HttpOptions

__all__ = [
    "AsyncBreakerTransport",
    "BreakerTransport",
    "BulkheadFullError",
    "CircuitOpenError",
    "guard",
    "is_outage",
]


def is_outage(error: BaseException) -> bool:
    """Whether an error from httpx2 means that the server is in trouble. For `errors=`."""
    return shared.is_outage(httpx2, error)


def _is_answer(error: Exception) -> bool:
    return shared.is_answer_from(httpx2, error)


class _Rejection(ClientRejection, httpx2.ConnectError):
    _request = None


class CircuitOpenError(_Rejection, tripcoil.CircuitOpenError):
    """A `tripcoil.CircuitOpenError` that is also an `httpx2.ConnectError`."""


class BulkheadFullError(_Rejection, tripcoil.BulkheadFullError):
    """A `tripcoil.BulkheadFullError` that is also an `httpx2.ConnectError`."""


class _Call(shared.HttpxCall):
    library = httpx2
    circuit_open = CircuitOpenError
    bulkhead_full = BulkheadFullError


class BreakerTransport(shared.SyncTransport[Request, Response, BaseTransport], BaseTransport):
    """Sends requests through `transport`, by default a new HTTPTransport, or rejects them.

    It takes the same options as `guard`.
    """

    _call = _Call


class AsyncBreakerTransport(
    shared.AsyncTransport[Request, Response, AsyncBaseTransport], AsyncBaseTransport
):
    """Sends requests through `transport`, by default a new AsyncHTTPTransport, or rejects them.

    It takes the same options as `guard`.
    """

    _call = _Call


def guard(
    client: httpx2.Client | httpx2.AsyncClient, /, **options: Unpack[HttpOptions[Request]]
) -> tripcoil.Group:
    """Wrap every transport that `client` has, and return the breakers that they share.

    The client keeps its TLS settings, limits and proxies, which `transport=` would set aside.

    It takes `max_size` and every setting of `tripcoil.Breaker` but `errors` and `is_failure`, and
    these options. Defaults are in brackets.
        name: the group's name ["http"]
        key: a function from the request to a string, with a breaker for each [the origin]
        statuses: the statuses that fail [500 to 599]
        retry_after: a 429 or a 503 opens the circuit for as long as it asks [False]
        ignore_statuses: statuses that count as nothing
        group: an existing Group, in place of `name` and the settings
    """
    return shared.guard(httpx2, client, (BreakerTransport, AsyncBreakerTransport), options)


_PATCHES = shared.patches(_Call)


def _guard_all(**options: Any) -> Callable[[], None]:
    """Guard every client that has no guard, and return the function that undoes it."""
    return _PATCHES.begin(HttpPolicy("http", **options))
