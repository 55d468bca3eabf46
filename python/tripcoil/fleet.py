"""One breaker for a fleet of hosts, through Redis or Valkey. Needs the `redis` extra."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Self

from tripcoil import Store, _fleet
from tripcoil._fleet import connection as _connection
from tripcoil._fleet import keys as _keys
from tripcoil._fleet import roster as _roster
from tripcoil._fleet import service as _service
from tripcoil._fleet import threads as _threads
from tripcoil._forks import register_at_fork

if TYPE_CHECKING:
    from tripcoil._types import Duration, Path

__all__ = ["Sync"]

_INTERVAL_MIN, _INTERVAL_MAX = 0.01, 10


class Sync:
    """Keeps breakers in step with a fleet's, from a thread. Calls never wait for it.

    `client` is a `redis.Redis` or a `redis.RedisCluster`, whose address and credentials it uses
    for a connection of its own. With `store`, it serves every breaker in that file; without, this
    process's breakers and the stores that they use. It runs from `start` to `stop`, or as a context
    manager, and goes on running in a forked child.

    Hosts with the same `namespace` are one fleet. `interval` is the time between exchanges.
    """

    def __init__(
        self,
        client: _connection.Client,
        *,
        store: Store | Path | None = None,
        namespace: str = _fleet.DEFAULT_NAMESPACE,
        interval: Duration = _fleet.DEFAULT_INTERVAL,
    ) -> None:
        if not isinstance(client, _connection.Client):
            # Only the type, as the value may be a URL with a password.
            kind = f"{type(client).__module__}.{type(client).__qualname__}"
            raise TypeError(f"client must be a redis.Redis or a redis.RedisCluster, not a {kind}")
        self._client = client
        self._keys = _keys.Keys(namespace)
        self._interval = _checked_interval(interval)
        self._store = store if store is None or isinstance(store, Store) else Store(store)
        self._service: _service.Service | None = None
        self._lock = threading.Lock()
        _instances[weakref.ref(self, _instances.pop)] = None

    def start(self) -> Self:
        """Start syncing, unless it has started. Redis need not be up."""
        with self._lock:
            self._serve()
            _running.add(self)
        return self

    def _serve(self) -> None:
        if self._service is None:
            self._service = _service.Service(self._client, self._keys, self._store, self._interval)

    def _resume(self) -> None:
        """Go on in a forked child, unless that has stopped it meanwhile."""
        with self._lock:
            if self in _running:
                self._serve()

    def stop(self) -> None:
        """Stop syncing, without waiting for Redis. The fleet's hold on this host then lapses."""
        with self._lock:
            service, self._service = self._service, None
            _running.discard(self)
        if service:
            service.stop()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()


def _checked_interval(interval: Duration) -> float:
    seconds = interval.total_seconds() if isinstance(interval, timedelta) else interval
    if isinstance(seconds, bool) or not isinstance(seconds, int | float):
        raise TypeError(f"interval must be a number of seconds, not {interval!r}")
    if not _INTERVAL_MIN <= seconds <= _INTERVAL_MAX:
        raise ValueError(
            f"interval must be from {_INTERVAL_MIN} to {_INTERVAL_MAX} seconds, not {interval!r}"
        )
    return seconds


_instances: dict[weakref.ref[Sync], None] = {}
_running: set[Sync] = set()
# What ends the pauses that a fork began, by its thread, as several may fork at once.
_paused: dict[int, list[Callable[[], None]]] = {}


def _before_fork() -> None:
    paused = _paused[threading.get_ident()] = []
    for sync in _running.copy():
        if (service := sync._service) and (go_on := service.pause()):
            paused.append(go_on)


def _in_parent() -> None:
    for go_on in _paused.pop(threading.get_ident(), ()):
        go_on()


def _in_child() -> None:
    _paused.clear()
    syncs = [sync for reference in _instances.copy() if (sync := reference())]
    if any(sync._store is None for sync in syncs):
        # The outcomes that a child inherits are the parent's to report.
        for breaker in _roster.private_breakers():
            breaker._fleet_take(0)
    for sync in syncs:
        if sync._service:
            sync._service.abandon()
        sync._lock, sync._service = threading.Lock(), None
        if sync in _running:
            _threads.run_soon(sync._resume)


def _at_exit() -> None:
    for sync in _running.copy():
        sync.stop()


_threads.at_exit(_at_exit)
register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
