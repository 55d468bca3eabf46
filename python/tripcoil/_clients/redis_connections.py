"""The hooks that tell a request which servers it reaches: a cluster's, or none for a cache's hit.

Outside a request they do nothing, so other clients of the same pool are left alone.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import redis
import redis.asyncio

from tripcoil._clients.checks import require_names
from tripcoil._clients.redis_requests import Request
from tripcoil._clients.wrapping import UNCHANGED, Context, Hooks, InheritedHooks, then


@contextlib.contextmanager
def _step(request: Request, connection: Any, reads: bool) -> Iterator[None]:
    address = request.guard.address or f"{connection.host}:{connection.port}"
    if not reads:
        request.reach(address)
        request.outcomes.pop(address, None)  # a new try
    try:
        yield
    except BaseException as error:
        request.saw(address, error)
        raise
    if reads:
        request.saw(address, None)
    else:
        request.outcomes.pop(address, None)  # a handshake's replies prove nothing


def _watching() -> Request | None:
    request = Request.current()
    return request if request and request.guard.watches_connections else None


def _connecting(connection: Any, *args: Any, **options: Any) -> Context:
    """A pool calls this whenever it lends, so a pipeline is rejected before any of it is sent."""
    request = _watching()
    if request is None or (request.guard.cached and connection.is_connected):
        return UNCHANGED
    return _step(request, connection, reads=False)


def _sending(connection: Any, *args: Any, **options: Any) -> Context:
    request = _watching()
    return _step(request, connection, reads=False) if request else UNCHANGED


def _reading(connection: Any, *args: Any, push_request: bool = False, **options: Any) -> Context:
    request = _watching()
    return _step(request, connection, reads=True) if request and not push_request else UNCHANGED


def reading_layout(asker: Any, *args: Any, **options: Any) -> Context:
    """A request of its own, which proves nothing: a node that refuses all work answers it."""
    request = _watching()
    return Request(request.guard, ("CLUSTER SLOTS",), proves=False) if request else UNCHANGED


def _choosing_node(
    manager: Any,
    slot: int,
    read_from_replicas: bool = False,
    load_balancing_strategy: object = None,
    *args: Any,
    **options: Any,
) -> Context:
    """A read that any node of the slot may serve avoids the open ones, as its retry would."""
    request = _watching()
    if request is None or not (read_from_replicas or load_balancing_strategy):
        return UNCHANGED

    def choose(chosen: Any) -> Any:
        nodes = (chosen, *reversed(manager.slots_cache.get(slot, ())))
        return next((node for node in nodes if not request.is_open(node.name)), chosen)

    return then(choose)


def watch_client(client: Any) -> Any:
    """Hook the connections of a blocking client of one server, and return the client."""
    pool = client.connection_pool
    if (hooked := _CONNECTION.subclass(pool.connection_class)) is not pool.connection_class:
        pool.connection_class = hooked
        pool.disconnect(inuse_connections=False)
        pool.reset()
    if client.connection:  # its only one, which is inside the cache's proxy
        require_names(redis, client.connection, "_conn")
        _CONNECTION.install(client.connection._conn)
    return client


def watch_cluster(client: Any) -> None:
    """Hook the connections of a cluster's client, to the nodes that it has and that it finds."""
    manager = client.nodes_manager
    nodes = [*manager.startup_nodes.values(), *manager.nodes_cache.values()]
    if isinstance(client, redis.RedisCluster):
        _MANAGER.install(manager)
        for node in nodes:
            if node.redis_connection:
                watch_client(node.redis_connection)
        return
    _ASYNCIO_MANAGER.install(manager)
    options = manager.connection_kwargs
    base = options.get("connection_class", redis.asyncio.Connection)
    options["connection_class"] = _CONNECTION.subclass(base)
    for node in nodes:
        require_names(redis, node, "_connections")
        node.connection_class = _CONNECTION.subclass(node.connection_class)
        for connection in node._connections:
            _CONNECTION.install(connection)


_CONNECTION = InheritedHooks(
    connect=_connecting, send_packed_command=_sending, read_response=_reading
)
_ASYNCIO_MANAGER = Hooks(initialize=reading_layout, get_node_from_slot=_choosing_node)
_MANAGER = Hooks(**_ASYNCIO_MANAGER.by_name, create_redis_node=lambda *_, **__: then(watch_client))
