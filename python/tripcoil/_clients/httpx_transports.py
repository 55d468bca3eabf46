"""Transports for httpx and for its fork httpx2, which have one interface and unrelated classes.

This imports neither: `library` is the module of the one in use.
"""

from __future__ import annotations

import copy
import functools
import sys
from collections.abc import AsyncIterator, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar, Unpack

from tripcoil._clients import layers
from tripcoil._clients.checks import refuse_if_guarded, require, require_names
from tripcoil._clients.http import HttpCall, HttpPolicy, is_answer, is_unwrapped_outage
from tripcoil._clients.patches import Patches
from tripcoil._clients.policy import Request
from tripcoil._clients.routes import proxy_route
from tripcoil._clients.tables import FAILING
from tripcoil._clients.uploads import watched
from tripcoil._errors import RejectedError
from tripcoil._group import Group

if TYPE_CHECKING:
    from tripcoil._clients.http import HttpOptions

Response = TypeVar("Response")
Inner = TypeVar("Inner")


def is_outage(library: ModuleType, error: BaseException) -> bool:
    """Whether an error from `library` means that the server is in trouble."""
    if isinstance(error, library.HTTPStatusError):
        return error.response.status_code in FAILING
    if isinstance(error, library.LocalProtocolError):
        return _came_from_the_peer(error)
    if isinstance(error, (RejectedError, library.PoolTimeout, library.UnsupportedProtocol)):
        return False
    return isinstance(error, library.TransportError) or is_unwrapped_outage(error)


def is_answer_from(library: ModuleType, error: Exception) -> bool:
    """Whether an error from `library` that is no outage came from a working server."""
    if isinstance(error, library.HTTPStatusError):
        return is_answer(error.response.status_code)
    return isinstance(error, library.DecodingError | library.TooManyRedirects)


def _came_from_the_peer(error: Any) -> bool:
    """Until the headers, httpcore calls every error of h2's local, even one in what it received.

    All that h2 can find wrong with a request is its headers, so it is asked about those again.
    """
    h2, cause = sys.modules.get("h2"), error.__cause__
    if not (h2 and cause and cause.args and isinstance(cause.args[0], h2.exceptions.H2Error)):
        return False
    headers = [(b":method", b"GET"), (b":scheme", b"https"), (b":path", b"/")]
    try:
        h2.connection.H2Connection().send_headers(1, headers + error.request.headers.raw)
    except h2.exceptions.ProtocolError:
        return False
    return True


def address(request: Any) -> str:
    """What comes before the path. The whole URL is slow to spell out."""
    url = request.url
    return _address(url.scheme, url.userinfo, url.raw_host, url.port)


@functools.lru_cache(maxsize=1024)
def _address(scheme: str, userinfo: bytes, host: bytes, port: int | None) -> str:
    name = f"[{host.decode()}]" if b":" in host else host.decode()
    credentials = f"{userinfo.decode()}@" if userinfo else ""
    return f"{scheme}://{credentials}{name}{'' if port is None else f':{port}'}"


def route_of(transport: Any) -> str:
    """A transport's Unix socket or proxy. There is no public way to learn it."""
    while isinstance(transport, Transport):
        transport = transport._transport
    pool = getattr(transport, "_pool", None)
    if proxy := getattr(pool, "_proxy_url", None):
        return proxy_route(_address("http", b"", proxy.host, proxy.port))
    return str(getattr(pool, "_uds", None) or "")


def routes_of(client: Any) -> list[str]:
    """The routes that a client is set up with."""
    return [route_of(each) for each in (client._transport, *client._mounts.values())]


class HttpxCall(HttpCall):
    """One request through a transport."""

    library: ModuleType

    def is_outage(self, error: Exception) -> bool:
        return is_outage(self.library, error)

    def send(self, handle: Any, request: Any) -> Any:
        """Make the call, with the inner transport's method."""
        self._watch_upload(request)
        try:
            with layers.Sending():
                return self.watch(handle(request))
        except BaseException as error:
            self._unanswered(request, error)
            raise

    async def send_async(self, handle: Any, request: Any) -> Any:
        """The same, with an async transport's method."""
        self._watch_upload(request)
        try:
            with layers.Sending():
                return self.watch(await handle(request))
        except BaseException as error:
            self._unanswered(request, error)
            raise

    def _watch_upload(self, request: Any) -> None:
        if type(request.stream) is not self.library.ByteStream:
            request.stream = watched(request.stream, self)

    def _unanswered(self, request: Any, error: BaseException) -> None:
        if isinstance(error, self.library.RequestError):
            error.request = request  # as the client is about to
        self.raised(error)

    def watch(self, response: Any) -> Any:
        """Judge a response, and have its body end the call. Returns the one for the client."""
        if self.responded(response.status_code, response.headers):
            if response.is_closed:  # a mock or a cache had the whole body
                self.succeed()
            else:
                response.stream = body_class(self.library)(response.stream, self)
        return response

    def received(self, chunk: bytes) -> None:
        """A piece of the body has come, and goes to the reader next."""
        self.idle()

    def received_all(self) -> None:
        """The server has ended the body, and the reader has had all of it."""
        self.succeed()


class _Body:
    def __init__(self, stream: Any, call: HttpxCall) -> None:
        self._stream = stream
        self._call = call

    def __iter__(self) -> Iterator[bytes]:
        call = self._call
        call.reading()
        try:
            for chunk in self._stream:
                call.received(chunk)
                yield chunk
                call.reading()
        except BaseException as error:
            call.raised(error)
            raise
        call.received_all()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        call = self._call
        call.reading()
        chunks = aiter(self._stream)
        try:
            async for chunk in chunks:
                call.received(chunk)
                yield chunk
                call.reading()
        except BaseException as error:
            call.raised(error)
            if isinstance(error, GeneratorExit) and (close := getattr(chunks, "aclose", None)):
                await close()  # trio warns if that is left to it
            raise
        call.received_all()

    def close(self) -> None:
        self._call.succeed()
        self._stream.close()

    async def aclose(self) -> None:
        self._call.succeed()
        await self._stream.aclose()


@functools.cache
def body_class(library: ModuleType) -> type[_Body]:
    """A stream that reports its end to a call. Each client accepts only its own library's."""
    return type("Body", (_Body, library.SyncByteStream, library.AsyncByteStream), {})


class Transport(Generic[Request, Response, Inner]):
    """What the sync and the async transport share. `Inner` is the library's base class for it."""

    _call: ClassVar[type[HttpxCall]]
    # The names in the library of `Inner`, and of the transport to make if none is given.
    _base: ClassVar[str]
    _default: ClassVar[str]
    _is_automatic = False  # for one that `guard_all` made, which gives way to a program's own

    def __init__(
        self, transport: Inner | None = None, /, **options: Unpack[HttpOptions[Request]]
    ) -> None:
        library = self._call.library
        base = getattr(library, self._base)
        require(
            "transport", transport, base | Transport | None, f"an {library.__name__}.{self._base}"
        )
        routes = [route_of(transport)]
        self._policy: HttpPolicy[Request] = HttpPolicy("http", None, routes, **options)
        self._transport: Any = transport or getattr(library, self._default)()

    @property
    def group(self) -> Group:
        """The breakers."""
        return self._policy.group

    def _admit(self, request: Any) -> HttpxCall | None:
        """The request's call, or None for one that is not to be guarded."""
        return self._call(self._policy, request, address(request), route_of(self._transport))


class SyncTransport(Transport[Request, Response, Inner]):
    """The methods of a `BaseTransport`."""

    _base, _default = "BaseTransport", "HTTPTransport"

    def handle_request(self, request: Request) -> Response:
        """For the client to call: send the request, or raise a rejection."""
        call, handle = self._admit(request), self._transport.handle_request
        response: Response = call.send(handle, request) if call else handle(request)
        return response

    def __enter__(self) -> Self:
        self._transport.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self._transport.__exit__(*error)

    def close(self) -> None:
        """Close the inner transport."""
        self._transport.close()


class AsyncTransport(Transport[Request, Response, Inner]):
    """The methods of an `AsyncBaseTransport`."""

    _base, _default = "AsyncBaseTransport", "AsyncHTTPTransport"

    async def handle_async_request(self, request: Request) -> Response:
        """For the client to call: send the request, or raise a rejection."""
        call, handle = self._admit(request), self._transport.handle_async_request
        response: Response = await (call.send_async(handle, request) if call else handle(request))
        return response

    async def __aenter__(self) -> Self:
        await self._transport.__aenter__()
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._transport.__aexit__(*error)

    async def aclose(self) -> None:
        """Close the inner transport."""
        await self._transport.aclose()


def guards_of(client: Any) -> list[Transport[Any, Any, Any]]:
    """Our transports among a client's. There is no public way to reach them."""
    transports = (client._transport, *client._mounts.values())
    return [each for each in transports if isinstance(each, Transport)]


def wrap_transports(client: Any, model: Transport[Any, Any, Any]) -> None:
    """Put each of a client's transports inside a copy of `model`."""

    def wrap(transport: Any) -> Any:
        wrapper = copy.copy(model)
        wrapper._transport = transport
        return wrapper

    client._transport = wrap(client._transport)
    client._mounts.update({key: wrap(each) for key, each in client._mounts.items() if each})


def guard(
    library: ModuleType, client: Any, transports: tuple[type, type], options: HttpOptions[Any]
) -> Group:
    """Guard a client of `library` with the first of `transports`, or if async with the second."""
    expected = f"an {library.__name__}.Client or an {library.__name__}.AsyncClient"
    require("client", client, library.Client | library.AsyncClient, expected)
    require_names(library, client, "_transport", "_mounts")
    refuse_if_guarded("client", any(not each._is_automatic for each in guards_of(client)))
    kind = transports[isinstance(client, library.AsyncClient)]
    model: Transport[Any, Any, Any] = object.__new__(kind)
    model._policy = HttpPolicy("http", None, routes_of(client), **options)
    wrap_transports(client, model)
    return model.group


def patches(kind: type[HttpxCall]) -> Patches:
    """What guards every client of the library of these calls, once it is given a policy."""

    def send(policy: Any, handle: Any, transport: Any, args: Any, kwargs: Any) -> Any:
        request = args[0] if args else kwargs["request"]
        return kind(policy, request, address(request), route_of(transport)).send(handle, request)

    async def send_async(policy: Any, handle: Any, transport: Any, args: Any, kwargs: Any) -> Any:
        request = args[0] if args else kwargs["request"]
        call = kind(policy, request, address(request), route_of(transport))
        return await call.send_async(handle, request)

    return Patches(
        (kind.library.HTTPTransport, "handle_request", send),
        (kind.library.AsyncHTTPTransport, "handle_async_request", send_async),
    )
