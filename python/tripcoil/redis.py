"""A breaker for each Redis server or cluster node, for redis-py."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Unpack

import redis
import redis.asyncio
from redis import exceptions

import tripcoil
from tripcoil._clients import redis_connections, redis_hooks
from tripcoil._clients.checks import describe, require_names
from tripcoil._clients.database_call import DatabaseCall, DatabasePolicy
from tripcoil._clients.everywhere import Everywhere
from tripcoil._clients.keys import default_name
from tripcoil._clients.redis_commands import Command
from tripcoil._clients.redis_requests import Guard
from tripcoil._clients.rejection import ClientRejection

if TYPE_CHECKING:
    from tripcoil._clients.policy import Options

__all__ = ["BulkheadFullError", "CircuitOpenError", "Command", "guard", "is_outage"]

if tuple(redis.VERSION[:2]) < (8, 2):
    raise ImportError(f"tripcoil cannot guard redis {redis.__version__}: it needs 8.2 or later")

# The codes with which a server refuses reads too. With OOM, MISCONF, NOREPLICAS or READONLY it
# refuses only writes, and an open circuit would lose the reads and the deletions that make room.
_OUTAGES = frozenset({"BUSY", "CLUSTERDOWN", "LOADING", "MASTERDOWN"})
_ONLY_WRITES = re.compile("only accepts read commands|previous master is now a slave")
# Connection errors that are the caller's own.
_OWN = (
    exceptions.AuthenticationError,
    exceptions.AuthorizationError,
    exceptions.ExternalAuthProviderError,
    exceptions.MaxConnectionsError,
)
_UNREACHABLE = (
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.InvalidResponse,
    exceptions.ClusterError,
    exceptions.SlotNotCoveredError,
)
_SINGLE = redis.Redis | redis.asyncio.Redis
_CLUSTER = redis.RedisCluster | redis.asyncio.RedisCluster
_DEFAULT_SOCKET_TIMEOUT = redis.Connection().socket_timeout  # type: ignore[no-untyped-call]


def _code(error: BaseException) -> str | None:
    """The first word of the server's error reply, or None if the error is no reply."""
    unnamed = "ERR" if isinstance(error, exceptions.ResponseError) else None
    return getattr(error, "status_code", None) or unnamed


def is_outage(error: BaseException) -> bool:
    """Whether an error from redis-py means that the server is in trouble. For `errors=`."""
    if isinstance(error, (tripcoil.RejectedError, *_OWN)) or _ONLY_WRITES.search(str(error)):
        return False
    if isinstance(error, _UNREACHABLE):
        return not str(error).startswith("No connection available")  # a blocking pool's timeout
    if isinstance(error, exceptions.WatchError) and "while watching" in str(error):
        return error.__context__ is not None and is_outage(error.__context__)
    if isinstance(error, exceptions.RedisClusterException):
        return error.__cause__ is not None and is_outage(error.__cause__)
    return _code(error) in _OUTAGES


def _is_answer(error: BaseException) -> bool:
    refusals = exceptions.WatchError | exceptions.LockError
    return _code(error) is not None or isinstance(error, refusals)


class _Rejection(ClientRejection, redis.ConnectionError):
    def __init__(self, name: str, retry_after: float | None = None, *cause: str) -> None:
        vars(self).update(vars(redis.ConnectionError()))
        super().__init__(name, retry_after, *cause)


class CircuitOpenError(_Rejection, tripcoil.CircuitOpenError):
    """A `tripcoil.CircuitOpenError` that is also a `redis.ConnectionError`."""


class BulkheadFullError(_Rejection, tripcoil.BulkheadFullError):
    """A `tripcoil.BulkheadFullError` that is also a `redis.ConnectionError`."""


class _Call(DatabaseCall):
    circuit_open = CircuitOpenError
    bulkhead_full = BulkheadFullError
    is_outage = staticmethod(is_outage)
    is_answer = staticmethod(_is_answer)
    status_of = cause_of = staticmethod(_code)


class _Policy(DatabasePolicy):
    status_words = 'error codes such as "BUSY"'
    status_pattern = "[A-Z][A-Z_]+"

    def key_of(self, request: Any, address: str) -> str:
        return super().key_of(Command(address, tuple(request)), address)


def _place(client: Any) -> tuple[str, frozenset[str]]:
    """A client's server, and any sentinels, which tell it from others of that name."""
    pool = client.connection_pool
    if hasattr(pool, "sentinel_manager"):  # a service keeps its name when its primary moves
        sentinels = frozenset(_place(each)[0] for each in pool.sentinel_manager.sentinels)
        return pool.service_name + ("" if pool.is_master else "/replicas"), sentinels
    options = pool.connection_kwargs
    address = f"{options.get('host', 'localhost')}:{options.get('port', 6379)}"
    return str(options.get("path") or address), frozenset()


def guard(
    client: redis.Redis | redis.RedisCluster | redis.asyncio.Redis | redis.asyncio.RedisCluster,
    /,
    **options: Unpack[Options[Command, str]],
) -> tripcoil.Group:
    """Guard a client, with the pipelines that it makes from now on, and return the breakers.

    It takes `max_size` and every setting of `tripcoil.Breaker` but `errors` and `is_failure`, and
    these options. Defaults are in brackets.
        name: the group's name ["redis"; with Sentinel, "redis:" and a sentinel's address]
        key: a function from a `Command` to a string, with a breaker for each [the server]
        ignore_statuses: first words of error replies, such as "BUSY", that count as nothing
        group: an existing Group, in place of `name` and the settings
    """
    if not isinstance(client, _SINGLE | _CLUSTER) or hasattr(client, "multi"):  # a pipeline
        raise TypeError(f"client must be a Redis or a RedisCluster, not {describe(client)}")
    _everywhere.refuse_if_guarded("client", client)
    return _attach(client, options).group


def _attach(client: Any, options: Any) -> DatabasePolicy:
    source: Any = client.connection_pool if isinstance(client, _SINGLE) else client.nodes_manager
    timeout = source.connection_kwargs.get("socket_timeout", _DEFAULT_SOCKET_TIMEOUT) or math.inf
    if isinstance(client, _SINGLE):
        address, sentinels = _place(client)
        name = default_name("redis", min(sentinels, default=None))
        policy = _Policy(name, address, sentinels or None, **options)
        if cached := getattr(source, "cache", None) is not None:
            redis_connections.watch_client(client)
        made = Guard(_Call, policy, timeout, address, cached)
    else:
        policy = _Policy("redis", min(source.startup_nodes), None, **options)
        blocking = isinstance(client, redis.RedisCluster)
        refresher = source if blocking else client
        require_names(redis, refresher, "_request_refresh")
        cached = blocking and client.get_default_node().redis_connection.get_cache() is not None
        redis_connections.watch_cluster(client)
        made = Guard(_Call, policy, timeout, "", cached, refresher._request_refresh)
    redis_hooks.install(client, made)
    return policy


_everywhere = Everywhere(_attach, lambda each: getattr(vars(each).get("_tripcoil"), "policy", None))
_ANY_CLIENT = _everywhere.at_first_use(**redis_hooks.CLIENT)
_ANY_CLUSTER = _everywhere.at_first_use(**redis_hooks.CLUSTER)


def _guard_all(**options: Any) -> Callable[[], None]:
    """Guard every client that has no guard, and return the function that undoes it."""
    _ANY_CLIENT.patch(redis.Redis, redis.asyncio.Redis)
    _ANY_CLUSTER.patch(redis.RedisCluster, redis.asyncio.RedisCluster)
    return _everywhere.begin(options)
