"""Which breakers a Sync serves, and as which hosts.

A store is one host, whoever serves it. A process's private breakers are another.
"""

import contextlib
import os
import secrets
import time

from tripcoil import Breaker, Store, StoreError, _live

Hosts = dict[str, dict[str, Breaker]]

# Private breakers of one name have separate states, so each acts as a host, up to this many.
_NAMESAKES_MAX = 8
# A handle keeps the settings that it was made with, and a deploy may bring new ones.
_HANDLE_SECONDS = 15.0

_process = secrets.token_hex(7)


def _rename_process() -> None:
    global _process
    _process = secrets.token_hex(7)


os.register_at_fork(after_in_child=_rename_process)


def private_breakers() -> list[Breaker]:
    """Breakers that were given no name have nothing in common with those of other hosts."""
    return [each for each in _live.breakers() if each._store is None and each.name != "unnamed"]


class Roster:
    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._handles: dict[Store, dict[str, Breaker]] = {}
        self._renew_at = 0.0

    def hosts(self) -> Hosts:
        if time.monotonic() >= self._renew_at:
            self._renew_at = time.monotonic() + _HANDLE_SECONDS
            self._handles = {}
        in_use = self._stores_in_use()
        self._handles = {store: self._attach(store) for store in in_use}
        hosts = {} if self._store else _private_hosts()
        for store, own in in_use.items():
            hosts[f"{store._id:016x}"] = self._handles[store] | own
        return hosts

    def _stores_in_use(self) -> dict[Store, dict[str, Breaker]]:
        """With the application's own handles, whose listeners should hear the fleet's orders."""
        stores: dict[Store, dict[str, Breaker]] = {}
        if self._store:
            # The file may have been replaced, for workers that have started since.
            with contextlib.suppress(OSError):
                self._store = Store._attach(self._store._path)
            stores[self._store] = {}
        for breaker in _live.breakers():
            store = breaker._store
            if store and (self._store in (None, store) or store._path == self._store._path):
                stores.setdefault(store, {}).setdefault(breaker.name, breaker)
        return stores

    def _attach(self, store: Store) -> dict[str, Breaker]:
        handles = self._handles.get(store, {})
        for name in store.names():
            if name not in handles:
                # A damaged breaker must not stop the others.
                with contextlib.suppress(KeyError, ValueError, StoreError):
                    handles[name] = store.get(name)
                    _live.untrack(handles[name])
        return handles


def _private_hosts() -> Hosts:
    hosts: Hosts = {}
    for breaker in private_breakers():
        for copy in range(_NAMESAKES_MAX):
            served = hosts.setdefault(f"{_process}{copy:02x}", {})
            if served.setdefault(breaker.name, breaker) is breaker:
                break
    return hosts
