"""A breaker for each origin, for urllib3."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

from urllib3 import HTTPConnectionPool, PoolManager, exceptions

import tripcoil
from tripcoil._clients import layers
from tripcoil._clients.checks import refuse_if_guarded, require
from tripcoil._clients.http import HttpCall, HttpPolicy, is_answer, is_unwrapped_outage
from tripcoil._clients.origins import address_of
from tripcoil._clients.patches import Patches
from tripcoil._clients.rejection import ClientRejection
from tripcoil._clients.routes import proxy_route, socket_route
from tripcoil._clients.subclasses import subclass
from tripcoil._clients.tables import FAILING
from tripcoil._clients.uploads import watched
from tripcoil._clients.urllib3_body import BODY_ERRORS, Body
from tripcoil._clients.urllib3_retries import last_status
from tripcoil._clients.wrapping import Hooks, then

if TYPE_CHECKING:
    from tripcoil._clients.http import HttpOptions

__all__ = ["BulkheadFullError", "CircuitOpenError", "guard", "is_outage"]

# A refused connection is a TimeoutError to urllib3.
_OUTAGES = (exceptions.TimeoutError, exceptions.ProxyError, exceptions.InvalidHeader, *BODY_ERRORS)


class _Request(NamedTuple):
    method: str
    url: str
    headers: Mapping[str, str]


def _last(error: BaseException) -> BaseException:
    return (error.reason or error) if isinstance(error, exceptions.MaxRetryError) else error


def _status_retried(error: BaseException) -> int | None:
    """The status on which the retries ran out."""
    last = _last(error)
    return last_status(last) if isinstance(last, exceptions.ResponseError) else None


def is_outage(error: BaseException) -> bool:
    """Whether an error from urllib3 means that the server is in trouble. For `errors=`."""
    if isinstance(error, tripcoil.RejectedError | exceptions.ResponseNotChunked):
        return False
    last = _last(error)
    return (
        isinstance(last, _OUTAGES) or is_unwrapped_outage(last) or _status_retried(error) in FAILING
    )


def _is_answer(error: Exception) -> bool:
    if status := _status_retried(error):
        return is_answer(status)
    return isinstance(_last(error), exceptions.DecodeError | exceptions.ResponseError)


# A refused connection raises the first of these, or with `retries=False` the second.
class _Rejection(ClientRejection, exceptions.MaxRetryError, exceptions.NewConnectionError):
    pool: Any = None
    conn: Any = None
    url = None

    @property
    def reason(self) -> Exception:  # type: ignore[override]
        return exceptions.NewConnectionError(self.conn, str(self))


class CircuitOpenError(_Rejection, tripcoil.CircuitOpenError):
    """A `tripcoil.CircuitOpenError` that is also a `MaxRetryError` and a `NewConnectionError`."""


class BulkheadFullError(_Rejection, tripcoil.BulkheadFullError):
    """A `tripcoil.BulkheadFullError` that is also a `MaxRetryError` and a `NewConnectionError`."""


class _Call(HttpCall):
    circuit_open = CircuitOpenError
    bulkhead_full = BulkheadFullError
    is_outage = staticmethod(is_outage)
    status_of = staticmethod(_status_retried)

    def complete(self, rejection: Any, request: _Request) -> None:
        """A URL may hold a secret, so a rejection has none."""

    def is_answer(self, error: Exception) -> bool:
        return super().is_answer(error) or _is_answer(error)

    def raised(self, error: BaseException) -> None:
        status = _status_retried(error)
        if not (status and isinstance(error, Exception)):
            super().raised(error)
        elif not self.judge(status, {}, error):
            self.succeed()


def _route(pool: Any) -> str:
    """That of a pool, or of a manager's pools."""
    given = pool.connection_pool_kw if isinstance(pool, PoolManager) else pool.conn_kw
    if socks := given.get("_socks_options"):
        return proxy_route(f"{socks['proxy_host']}:{socks['proxy_port'] or 1080}")
    return proxy_route(pool.proxy) or socket_route(vars(pool)) or socket_route(given)


def _urlopen(policy: HttpPolicy[_Request], urlopen: Any, pool: Any, args: Any, kwargs: Any) -> Any:
    given = dict(zip(("method", "url", "body", "headers"), args, strict=False)) | kwargs
    url = given.get("url")
    if not isinstance(url, str):
        return urlopen(*args, **kwargs)
    if url.startswith("/") or not address_of(url):  # a proxy's pool gets the whole URL
        host = f"[{pool.host}]" if ":" in pool.host else pool.host
        port = f":{pool.port}" if pool.port else ""
        url = f"{pool.scheme}://{host}{port}/{url.removeprefix('/')}"
    request = _Request(given.get("method", ""), url, given.get("headers") or pool.headers)
    call = _Call(policy, request, address_of(url), _route(pool))
    body = watched(given.get("body"), call)
    if len(args) > 2:
        args = (*args[:2], body, *args[3:])
    elif body is not None:
        kwargs = kwargs | {"body": body}
    with call, layers.Sending():
        response = urlopen(*args, **kwargs)
    if call.responded(response.status, response.headers):
        Body.watch(response, call)
    return response


@functools.cache
def _guarded_class(base: Any) -> type:
    def urlopen(pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        send = functools.partial(base.urlopen, pool)
        if layers.is_counted():  # a pool calls itself to retry
            return send(*args, **kwargs)
        return _urlopen(pool._tripcoil, send, pool, args, kwargs)

    return subclass(base, {"urlopen": urlopen})


def _attach(policy: HttpPolicy[_Request], pool: Any) -> Any:
    if vars(pool).setdefault("_tripcoil_base", type(pool)) is type(pool):
        vars(pool).setdefault("_tripcoil", policy)
        pool.__class__ = _guarded_class(pool._tripcoil_base)
    return pool


_MANAGER = Hooks(
    connection_from_context=lambda manager, *_, **__: then(
        functools.partial(_attach, manager._tripcoil)
    )
)


def guard(
    pool: PoolManager | HTTPConnectionPool, /, **options: Unpack[HttpOptions[_Request]]
) -> tripcoil.Group:
    """Guard a pool, or all the pools of a `PoolManager`, and return the breakers.

    It takes `max_size` and every setting of `tripcoil.Breaker` but `errors` and `is_failure`, and
    these options. Defaults are in brackets.
        name: the group's name ["http"]
        key: a function from the request, which has `method`, `url` and `headers`, to a string, with
            a breaker for each [the origin]
        statuses: the statuses that fail [500 to 599]
        retry_after: a 429 or a 503 opens the circuit for as long as it asks [False]
        ignore_statuses: statuses that count as nothing
        group: an existing Group, in place of `name` and the settings
    """
    expected = "a urllib3.PoolManager or a urllib3.HTTPConnectionPool"
    require("pool", pool, PoolManager | HTTPConnectionPool, expected)
    refuse_if_guarded("pool", "_tripcoil" in vars(pool))
    policy: HttpPolicy[_Request] = HttpPolicy("http", None, [_route(pool)], **options)
    if isinstance(pool, PoolManager):
        vars(pool)["_tripcoil"] = policy
        _MANAGER.install(pool)
    else:
        _attach(policy, pool)
    return policy.group


_PATCHES = Patches((HTTPConnectionPool, "urlopen", _urlopen))


def _guard_all(**options: Any) -> Callable[[], None]:
    """Guard every pool that has no guard, and return the function that undoes it."""
    return _PATCHES.begin(HttpPolicy("http", **options))
