"""A breaker for each origin, for aiohttp."""

from __future__ import annotations

import asyncio
import functools
import sys
import weakref
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Unpack

import aiohttp
from aiohttp.http_exceptions import ContentEncodingError, HttpProcessingError
from aiohttp.tracing import Trace

import tripcoil
from tripcoil._clients import layers
from tripcoil._clients.checks import (
    mark_guarded,
    refuse_if_guarded,
    require,
    require_names,
    warn_unguarded,
)
from tripcoil._clients.http import HttpCall, HttpPolicy, is_answer, is_unwrapped_outage
from tripcoil._clients.patches import Patches
from tripcoil._clients.rejection import ClientRejection
from tripcoil._clients.routes import proxy_route
from tripcoil._clients.tables import FAILING
from tripcoil._clients.tries import Tries

if TYPE_CHECKING:
    from tripcoil._clients.http import HttpOptions

__all__ = ["BreakerMiddleware", "BulkheadFullError", "CircuitOpenError", "guard", "is_outage"]

_OUTAGES = (aiohttp.ClientConnectionError, ConnectionError, TimeoutError)
# What a write to a lost connection raises. Any other error of an upload is its source's.
_LOST = (aiohttp.ClientConnectionResetError, ConnectionError)
_OF_A_REQUEST = ("_timer", "_traces")
_RETRIED = (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError)


def is_outage(error: BaseException) -> bool:
    """Whether an error from aiohttp means that the server is in trouble. For `errors=`."""
    if isinstance(error, tripcoil.RejectedError):
        return False
    if isinstance(error, aiohttp.ClientOSError) and "write request body" in str(error):
        return type(error.__cause__) in _LOST
    if isinstance(error, aiohttp.ClientResponseError):  # from the parser, a proxy or a status
        return isinstance(error.__cause__, HttpProcessingError) or error.status in FAILING
    # The bare class is for a session or a response closed here, or an upload that raised.
    if type(error) is aiohttp.ClientConnectionError:
        return False
    if isinstance(error, aiohttp.ClientPayloadError):
        return not isinstance(error.__cause__, ContentEncodingError)
    return isinstance(error, _OUTAGES) or is_unwrapped_outage(error)


def _is_answer(error: Exception) -> bool:
    if isinstance(error, aiohttp.ClientResponseError):
        return is_answer(error.status)
    return isinstance(error, aiohttp.ClientPayloadError)


# A session retries or rewraps every other OSError that a middleware raises.
class _Rejection(ClientRejection, aiohttp.ClientConnectorError):
    _os_error = property(lambda self: OSError(str(self)))


class CircuitOpenError(_Rejection, tripcoil.CircuitOpenError):
    """A `tripcoil.CircuitOpenError` that is also an `aiohttp.ClientConnectorError`."""


class BulkheadFullError(_Rejection, tripcoil.BulkheadFullError):
    """A `tripcoil.BulkheadFullError` that is also an `aiohttp.ClientConnectorError`."""


_NO_LISTENERS, _NO_CONTEXT = aiohttp.TraceConfig(), SimpleNamespace()
_NO_LISTENERS.freeze()


class _Request(Trace, Tries):
    """Joins the list of traces that a request's tries share, when it has something to keep there.

    That is an earlier try's failure, or whether it is queued for one of the connector's places.
    Any trace slows a request down, so the others have none.
    """

    is_queued = False

    def __init__(self, session: aiohttp.ClientSession) -> None:
        super().__init__(session, _NO_LISTENERS, _NO_CONTEXT)

    def join(self, request: aiohttp.ClientRequest) -> None:
        if self not in request._traces:
            request._traces.append(self)

    async def send_connection_queued_start(self) -> None:
        self.is_queued = True

    async def send_connection_queued_end(self) -> None:
        self.is_queued = False


class BreakerMiddleware:
    """A client middleware that passes requests on, unless they are rejected.

    It takes the same options as `guard`.
    """

    def __init__(self, **options: Unpack[HttpOptions[aiohttp.ClientRequest]]) -> None:
        self._policy = _policy_for(None, options)

    @property
    def group(self) -> tripcoil.Group:
        """The breakers."""
        return self._policy.group

    async def __call__(
        self, request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        session, url = request.session, request.url
        require_names(aiohttp, request, *_OF_A_REQUEST)
        earlier = [trace for trace in request._traces if isinstance(trace, _Request)]
        tries = earlier[0] if earlier else _Request(session)
        if (
            session.connector
            and session.connector._available_connections(request.connection_key) < 1
        ):
            tries.join(request)
        dropped, tries.last_error, tries.is_queued = tries.last_error, None, False
        try:
            route = _socket_of(session) or proxy_route(request.proxy)
            call = _Call(self._policy, request, f"{url.scheme}://{url.raw_authority}", route)
        except _Rejection:
            if dropped is None:
                raise
            # The request did go out, so a rejection would be untrue, and would hide the cause.
            raise dropped from dropped.__cause__
        call.tries, call.timer = tries, request._timer
        try:
            with layers.Sending():
                response = await handler(request)
        except BaseException as error:
            call.unanswered(error)
            tries.join(request)
            if isinstance(error, _RETRIED) and not isinstance(error, aiohttp.ClientConnectorError):
                tries.last_error = error  # the session tries an idempotent request again
            raise
        if response.connection is None or response.content.is_eof():
            if not call.judge(response.status, response.headers):
                call.succeed()
        elif call.responded(response.status, response.headers):
            call.watch(response)
        if tries.failed_on:
            tries.join(request)
        return response


def _socket_of(session: aiohttp.ClientSession) -> str:
    connector = session.connector
    return str(connector.path) if isinstance(connector, aiohttp.UnixConnector) else ""


def _policy_for(routes: Iterable[str] | None, options: Any) -> HttpPolicy[aiohttp.ClientRequest]:
    require_names(aiohttp, aiohttp.BaseConnector, "_available_connections")
    require_names(aiohttp, aiohttp.StreamReader, "_timer")
    return HttpPolicy("http", None, routes, **options)


def _middleware_for(routes: Iterable[str], options: Any) -> BreakerMiddleware:
    middleware = BreakerMiddleware.__new__(BreakerMiddleware)
    middleware._policy = _policy_for(routes, options)
    return middleware


def guard(
    session: aiohttp.ClientSession, /, **options: Unpack[HttpOptions[aiohttp.ClientRequest]]
) -> tripcoil.Group:
    """Guard every request of `session`, even one with its own middlewares, and return the breakers.

    It takes `max_size` and every setting of `tripcoil.Breaker` but `errors` and `is_failure`, and
    these options. Defaults are in brackets.
        name: the group's name ["http"]
        key: a function from the request to a string, with a breaker for each [the origin]
        statuses: the statuses that fail [500 to 599]
        retry_after: a 429 or a 503 opens the circuit for as long as it asks [False]
        ignore_statuses: statuses that count as nothing
        group: an existing Group, in place of `name` and the settings
    """
    require("session", session, aiohttp.ClientSession, "an aiohttp.ClientSession")
    require_names(aiohttp, session, "_request", "_middlewares")
    refuse_if_guarded("session", _has_breaker(session._middlewares))
    routes = proxy_route(getattr(session, "_default_proxy", None)), _socket_of(session)
    middleware = _middleware_for(routes, options)
    mark_guarded("session", session)
    # A cycle would delay the session's warning that it was never closed.
    reference, earlier = weakref.ref(session), vars(session).get("_request")

    def request(*args: Any, middlewares: Any = None, **kwargs: Any) -> Any:
        owner: Any = reference()
        listed = owner._middlewares if middlewares is None else middlewares
        if not _has_breaker(listed):
            listed = (*(listed or ()), middleware)
        send = earlier or functools.partial(type(owner)._request, owner)
        return send(*args, middlewares=listed, **kwargs)

    vars(session)["_request"] = request
    return middleware.group


class _AnySession:
    """The innermost middleware of every request."""

    def __init__(self, options: dict[str, Any]) -> None:
        self._guarding = _middleware_for((), options)
        self._has_given_up = False

    async def __call__(self, request: aiohttp.ClientRequest, handler: Any) -> Any:
        if self._has_given_up or layers.is_counted():
            return await handler(request)
        try:
            require_names(aiohttp, request, *_OF_A_REQUEST)
        except RuntimeError as error:
            self._has_given_up = True
            warn_unguarded("aiohttp", error)
        else:
            return await self._guarding(request, handler)
        return await handler(request)


def _request_any(
    middleware: _AnySession, request: Any, session: Any, args: Any, kwargs: Any
) -> Any:
    listed = kwargs.get("middlewares")
    if listed is None:
        listed = getattr(session, "_middlewares", None)
    return request(*args, **kwargs | {"middlewares": (*(listed or ()), middleware)})


_PATCHES = Patches((aiohttp.ClientSession, "_request", _request_any))


def _guard_all(**options: Any) -> Callable[[], None]:
    """Guard every session that has no guard, and return the function that undoes it."""
    # Without this name, a session's own middlewares would be lost.
    if "_middlewares" not in aiohttp.ClientSession.ATTRS:
        raise RuntimeError("its sessions have no _middlewares")
    return _PATCHES.begin(_AnySession(options))


def _has_breaker(middlewares: Any) -> bool:
    return any(isinstance(each, BreakerMiddleware) for each in middlewares or ())


class _Call(HttpCall):
    """aiohttp tells a middleware little, so this reads a few of its private attributes."""

    circuit_open = CircuitOpenError
    bulkhead_full = BulkheadFullError

    tries: _Request
    timer: Any  # the request's, for its total timeout
    _content: aiohttp.StreamReader | None = None

    def complete(self, rejection: Any, request: aiohttp.ClientRequest) -> None:
        # The request's own key holds the proxy's password, and a TLS context cannot be pickled.
        url = request.url
        rejection._conn_key = SimpleNamespace(
            host=url.raw_host, port=url.port, ssl=bool(request.ssl)
        )

    def is_outage(self, error: Exception) -> bool:
        if isinstance(error, aiohttp.ClientError) or not isinstance(error, OSError):
            return is_outage(error)
        return True  # the session, outside, will make a ClientOSError of it

    def status_of(self, error: Exception) -> int | None:
        return error.status if isinstance(error, aiohttp.ClientHttpProxyError) else None

    def unanswered(self, error: BaseException) -> None:
        """End a call that got no headers. aiohttp's own timeouts have classes or its timer."""
        if self.tries.is_queued or (type(error) is TimeoutError and not self._total_timeout()):
            self.ignore()
        else:
            self.raised(error)

    def raised(self, error: BaseException) -> None:
        # The total timeout cancels the task, and becomes a TimeoutError only outside.
        is_cancelled = isinstance(error, asyncio.CancelledError)
        super().raised((is_cancelled and self._total_timeout()) or error)

    def _total_timeout(self) -> TimeoutError | None:
        try:
            self.timer.assert_timeout()
        except TimeoutError:
            return TimeoutError()
        return None

    def watch(self, response: aiohttp.ClientResponse) -> None:
        """Have a body that is still arriving end the call."""
        assert response.connection is not None
        self._content = response.content
        self._content._timer = _Reads(self._content._timer, self)  # type: ignore[assignment]
        response.connection.add_callback(self._released)

    def _body_error(self) -> BaseException | None:
        if self._content is None or self._content.is_eof():
            return None
        error = self._content.exception()
        return error if isinstance(error, Exception) and self.is_outage(error) else None

    def _released(self) -> None:
        """The body has arrived, or the response was closed, perhaps on the way out of an error."""
        error = self._body_error()
        self._content = None  # which refers back, through its timer
        if error is None and isinstance(sys.exception(), asyncio.CancelledError):
            error = sys.exception()
        if error is None:
            self.succeed()
        else:
            super().raised(error)

    def give_way_if_neglected(self) -> None:
        # A body may break with no reader there to be told.
        if error := self._body_error():
            super().raised(error)
        else:
            super().give_way_if_neglected()


class _Reads:
    """Stands in for a body's timer, which a read consults, and enters while it waits for data.

    The total timeout is thus the origin's fault only if it meets a reader who has nothing to read.
    """

    def __init__(self, timer: Any, call: HttpCall) -> None:
        self._timer = timer
        self._call = call

    def assert_timeout(self) -> None:
        self._call.idle()
        self._timer.assert_timeout()

    def __enter__(self) -> None:
        with self._call:
            self._timer.__enter__()
        self._call.reading()

    def __exit__(self, *error: object) -> None:
        self._call.idle()
        with self._call:
            self._timer.__exit__(*error)
