"""A breaker for each origin, for requests."""

from __future__ import annotations

import contextlib
import copy
import threading
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any, Unpack

import requests
import urllib3
from requests.adapters import BaseAdapter, HTTPAdapter

import tripcoil
from tripcoil._exchange import Exchange
from tripcoil._http import ClientRejection, Policy

if TYPE_CHECKING:
    from tripcoil._http import Options

__all__ = ["BreakerAdapter", "BulkheadFullError", "CircuitOpenError", "guard"]


class _Rejection(ClientRejection, requests.ConnectionError):
    request = None
    response = None


class CircuitOpenError(_Rejection, tripcoil.CircuitOpenError):
    """A `tripcoil.CircuitOpenError` that is also a `requests.ConnectionError`."""


class BulkheadFullError(_Rejection, tripcoil.BulkheadFullError):
    """A `tripcoil.BulkheadFullError` that is also a `requests.ConnectionError`."""


class BreakerAdapter(BaseAdapter):
    """Sends requests through `adapter`, by default a new HTTPAdapter, unless they are rejected."""

    def __init__(
        self,
        adapter: BaseAdapter | None = None,
        /,
        **options: Unpack[Options[requests.PreparedRequest]],
    ) -> None:
        super().__init__()
        if adapter is not None and not isinstance(adapter, BaseAdapter):
            raise TypeError(f"adapter must be one of requests' adapters, not {adapter!r}")
        self._policy = Policy(**options)
        self._adapter: Any = adapter or HTTPAdapter()

    @property
    def group(self) -> tripcoil.Group:
        """The breakers."""
        return self._policy.group

    @property
    def max_retries(self) -> urllib3.Retry:
        """The inner adapter's, since programs commonly set this on a session's adapters."""
        retries: urllib3.Retry = self._adapter.max_retries
        return retries

    @max_retries.setter
    def max_retries(self, retries: urllib3.Retry) -> None:
        self._adapter.max_retries = retries

    def send(
        self, request: requests.PreparedRequest, *args: Any, **kwargs: Any
    ) -> requests.Response:
        exchange = _Exchange(self._policy.breaker(request, request.url or ""), request=request)
        with exchange:
            response: requests.Response = self._adapter.send(request, *args, **kwargs)
        # Digest authentication sends its second request through this attribute.
        response.connection = self  # type: ignore[assignment]
        if self._policy.judge(exchange, response.status_code, response.headers):
            _Body.watch(response.raw, exchange)
        return response

    def close(self) -> None:
        self._adapter.close()


def guard(
    session: requests.Session, /, **options: Unpack[Options[requests.PreparedRequest]]
) -> tripcoil.Group:
    """Wrap every adapter that `session` has, and return the breakers that they share."""
    if not isinstance(session, requests.Session):
        raise TypeError(f"session must be a requests.Session, not {session!r}")
    if any(isinstance(adapter, BreakerAdapter) for adapter in session.adapters.values()):
        raise ValueError("this session is already guarded")
    model = BreakerAdapter(**options)
    for prefix, adapter in list(session.adapters.items()):
        session.adapters[prefix] = wrapper = copy.copy(model)
        wrapper._adapter = adapter
    return model.group


class _Exchange(Exchange):
    circuit_open = CircuitOpenError
    bulkhead_full = BulkheadFullError

    def is_origins_fault(self, error: Exception) -> bool:
        # Until the headers, requests wraps urllib3's errors; from the body they come bare.
        wrapped = error.args[0] if error.args else None
        return not isinstance(wrapped, urllib3.exceptions.ClosedPoolError) and (
            isinstance(error, _FAILURES) or isinstance(wrapped, urllib3.exceptions.InvalidHeader)
        )


_FAILURES = (
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.ChunkedEncodingError,
    requests.exceptions.RetryError,
    urllib3.exceptions.ProtocolError,
    urllib3.exceptions.ReadTimeoutError,
    urllib3.exceptions.SSLError,
)


class _Body(urllib3.HTTPResponse):
    """The class that `response.raw` takes on, to report how its body ends.

    It stays the same object, as the pool and the cookie jar need, and unlike patched methods this
    makes no cycle, so a dropped response still closes at once.
    """

    _exchange: Exchange
    _reader: int | None = None  # the thread that is inside a read

    @classmethod
    def watch(cls, raw: Any, exchange: Exchange) -> None:
        if type(raw) is urllib3.HTTPResponse and not raw.isclosed() and raw.length_remaining != 0:
            vars(raw)["_exchange"] = exchange
            raw.__class__ = cls
        else:
            exchange.succeed()

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        self._exchange.reading()
        self._reader = threading.get_ident()
        try:
            with self._exchange:
                yield
        finally:
            self._reader = None
        if self.isclosed():
            self._exchange.succeed()
        else:
            self._exchange.idle()

    def read(self, *args: Any, **kwargs: Any) -> bytes:
        with self._reading():
            return super().read(*args, **kwargs)

    def read1(self, *args: Any, **kwargs: Any) -> bytes:
        with self._reading():
            return super().read1(*args, **kwargs)

    def read_chunked(self, *args: Any, **kwargs: Any) -> Generator[bytes]:
        with contextlib.closing(super().read_chunked(*args, **kwargs)) as chunks, self._exchange:
            while True:
                with self._reading():
                    chunk = next(chunks, None)
                if chunk is None:
                    return
                yield chunk

    def shutdown(self) -> None:
        self._exchange.succeed()
        super().shutdown()

    def close(self) -> None:
        # urllib3 also closes a broken body from inside a read, just before it raises.
        if self._reader != threading.get_ident():
            self._exchange.succeed()
        super().close()
