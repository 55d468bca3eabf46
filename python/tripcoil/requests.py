"""A breaker for each origin, for requests."""

from __future__ import annotations

import copy
from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self, Unpack

import requests
import urllib3
from requests.adapters import BaseAdapter, HTTPAdapter
from requests.utils import select_proxy

import tripcoil
from tripcoil._clients import layers
from tripcoil._clients.checks import refuse_if_guarded, require
from tripcoil._clients.http import HttpCall, HttpPolicy, is_answer, is_unwrapped_outage
from tripcoil._clients.origins import address_of
from tripcoil._clients.patches import Patches
from tripcoil._clients.rejection import ClientRejection
from tripcoil._clients.routes import proxy_route, socket_route
from tripcoil._clients.tables import FAILING, IGNORED
from tripcoil._clients.uploads import watched
from tripcoil._clients.urllib3_body import BODY_ERRORS, Body
from tripcoil._clients.urllib3_retries import last_status

if TYPE_CHECKING:
    from tripcoil._clients.http import HttpOptions

__all__ = ["BreakerAdapter", "BulkheadFullError", "CircuitOpenError", "guard", "is_outage"]

# Until the headers, requests wraps urllib3's errors; from the body they come bare.
_OUTAGES = (
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.ChunkedEncodingError,
    *BODY_ERRORS,
)


def _status_retried(error: BaseException) -> int | None:
    """The status on which an adapter's retries ran out."""
    return last_status(error) if isinstance(error, requests.exceptions.RetryError) else None


def is_outage(error: BaseException) -> bool:
    """Whether an error from requests means that the server is in trouble. For `errors=`."""
    wrapped = error.args[0] if error.args else None
    if isinstance(error, requests.HTTPError):
        return error.response is None or error.response.status_code in FAILING
    if isinstance(error, tripcoil.RejectedError):
        return False
    if isinstance(wrapped, urllib3.exceptions.ClosedPoolError):
        return False
    if isinstance(error, requests.exceptions.RetryError):
        return _status_retried(error) not in IGNORED
    return (
        isinstance(error, _OUTAGES)
        or isinstance(wrapped, urllib3.exceptions.InvalidHeader)
        or is_unwrapped_outage(error)
    )


def _is_answer(error: Exception) -> bool:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return is_answer(error.response.status_code)
    return isinstance(error, requests.exceptions.ContentDecodingError | requests.TooManyRedirects)


class _Rejection(ClientRejection, requests.ConnectionError):
    request = None
    response = None


class CircuitOpenError(_Rejection, tripcoil.CircuitOpenError):
    """A `tripcoil.CircuitOpenError` that is also a `requests.ConnectionError`."""


class BulkheadFullError(_Rejection, tripcoil.BulkheadFullError):
    """A `tripcoil.BulkheadFullError` that is also a `requests.ConnectionError`."""


def _socket_of(adapter: object) -> str:
    return "" if type(adapter) is HTTPAdapter else socket_route(getattr(adapter, "__dict__", {}))


def _send(policy: Any, send: Any, adapter: Any, args: Any, kwargs: Any) -> requests.Response:
    request, proxies = args[0] if args else kwargs["request"], kwargs.get("proxies")
    url = request.url or ""
    route = _socket_of(adapter) or proxy_route(proxies and select_proxy(url, proxies))
    call = _Call(policy, request, address_of(url), route)
    request.body = watched(request.body, call)
    with call, layers.Sending():
        response: requests.Response = send(*args, **kwargs)
    if call.responded(response.status_code, response.headers):
        Body.watch(response.raw, call)
    return response


class BreakerAdapter(BaseAdapter):
    """Sends requests through `adapter`, by default a new HTTPAdapter, unless they are rejected.

    It takes the same options as `guard`.
    """

    def __init__(
        self,
        adapter: BaseAdapter | None = None,
        /,
        **options: Unpack[HttpOptions[requests.PreparedRequest]],
    ) -> None:
        super().__init__()
        require("adapter", adapter, BaseAdapter | None, "one of requests' adapters")
        routes = [socket] if (socket := _socket_of(adapter)) else None
        self._policy: HttpPolicy[Any] = HttpPolicy("http", None, routes, **options)
        self._adapter: Any = adapter or HTTPAdapter()

    @property
    def group(self) -> tripcoil.Group:
        """The breakers."""
        return self._policy.group

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_adapter"), name)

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
        """For the session to call: send the request, or raise a rejection."""
        inner = self._adapter
        response = _send(self._policy, inner.send, inner, (request, *args), kwargs)
        # Digest authentication sends its second request through this attribute.
        response.connection = self  # type: ignore[assignment]
        return response

    def close(self) -> None:
        """Close the inner adapter."""
        self._adapter.close()


class _Adapters(OrderedDict[str, BaseAdapter]):
    """A session's adapters, which guards each one that is mounted."""

    model: BreakerAdapter

    def __setitem__(self, prefix: str, adapter: BaseAdapter) -> None:
        if not isinstance(adapter, BreakerAdapter):
            inner, adapter = adapter, copy.copy(self.model)
            adapter._adapter = inner
        super().__setitem__(prefix, adapter)

    def copy(self) -> Self:
        return copy.copy(self)


def guard(
    session: requests.Session, /, **options: Unpack[HttpOptions[requests.PreparedRequest]]
) -> tripcoil.Group:
    """Wrap every adapter that `session` has or is given later, and return their breakers.

    It takes `max_size` and every setting of `tripcoil.Breaker` but `errors` and `is_failure`, and
    these options. Defaults are in brackets.
        name: the group's name ["http"]
        key: a function from the request to a string, with a breaker for each [the origin]
        statuses: the statuses that fail [500 to 599]
        retry_after: a 429 or a 503 opens the circuit for as long as it asks [False]
        ignore_statuses: statuses that count as nothing
        group: an existing Group, in place of `name` and the settings
    """
    require("session", session, requests.Session, "a requests.Session")
    adapters = session.adapters.values()
    refuse_if_guarded("session", any(isinstance(each, BreakerAdapter) for each in adapters))
    guarded = _Adapters()
    proxies = [url for scheme, url in session.proxies.items() if scheme not in ("no", "no_proxy")]
    routes = [*map(proxy_route, proxies), *map(_socket_of, adapters)]
    guarded.model = BreakerAdapter.__new__(BreakerAdapter)
    guarded.model._policy = HttpPolicy("http", None, routes, **options)
    guarded.update(session.adapters)
    session.adapters = guarded
    return guarded.model.group


class _Call(HttpCall):
    circuit_open = CircuitOpenError
    bulkhead_full = BulkheadFullError
    is_outage = staticmethod(is_outage)
    status_of = staticmethod(_status_retried)


def _send_any(policy: Any, send: Any, adapter: Any, args: Any, kwargs: Any) -> Any:
    if hasattr(getattr(adapter, "poolmanager", None), "_tripcoil"):  # the program's own guard
        return send(*args, **kwargs)
    return _send(policy, send, adapter, args, kwargs)


_PATCHES = Patches((HTTPAdapter, "send", _send_any))


def _guard_all(**options: Any) -> Callable[[], None]:
    """Guard every session that has no guard, and return the function that undoes it."""
    return _PATCHES.begin(HttpPolicy("http", **options))
