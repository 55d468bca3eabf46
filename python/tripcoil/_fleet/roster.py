"""Which breakers a Sync serves, and as which hosts.

A store is one host, whoever serves it. A process's private breakers sync on their own, but count
as one host with those of the machine's other processes.
"""

import contextlib
import hashlib
import secrets
import socket
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tripcoil import Breaker, Store, StoreError, _live
from tripcoil._forks import register_at_fork

Breakers = dict[str, Breaker]

# Private breakers of one name have separate states, so each syncs on its own, up to this many.
_NAMESAKES_MAX = 8
# A handle keeps the settings that it was made with, and a deploy may bring new ones.
_HANDLE_SECONDS = 15.0


def _name_machine() -> str:
    """Machines may share a host name, such as "localhost", so on Linux the boot counts too."""
    boot = b""
    with contextlib.suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_bytes()
    return hashlib.sha256(boot + ascii(socket.gethostname()).encode()).hexdigest()[:16]


_machine = _name_machine()
_process = secrets.token_hex(7)


def _rename_process() -> None:
    global _process
    _process = secrets.token_hex(7)


register_at_fork(after_in_child=_rename_process)


def private_breakers() -> list[Breaker]:
    """Breakers that were given no name have nothing in common with those of other hosts."""
    return [each for each in _live.breakers() if each._store is None and each.name != "unnamed"]


class Roster:
    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._handles: dict[Store, Breakers] = {}
        self._renew_at = 0.0

    def hosts(self) -> dict[str, Callable[[], Breakers]]:
        """For each host, a function that finds its breakers, which a standby has no use for."""
        if time.monotonic() >= self._renew_at:
            self._renew_at = time.monotonic() + _HANDLE_SECONDS
            self._handles = {}
        self._handles = {store: self._handles.get(store, {}) for store in self._stores_in_use()}
        hosts: dict[str, Callable[[], Breakers]] = {}
        if not self._store:
            hosts = {host: served.copy for host, served in _private_hosts().items()}
        for store in self._handles:
            hosts[f"{store._id:016x}"] = partial(self._breakers_in, store)
        return hosts

    def _stores_in_use(self) -> set[Store]:
        if not self._store:
            return {store for breaker in _live.breakers() if (store := breaker._store)}
        # The file may have been replaced, for workers that have started since. The old one is
        # served for as long as breakers of this process use it.
        with contextlib.suppress(OSError):
            self._store = Store._attach(self._store._path)
        stores = {each for each in _live.stores() if each._path == self._store._path}
        if stores - {self._store}:
            stores &= {breaker._store for breaker in _live.breakers()}
        return stores | {self._store}

    def _breakers_in(self, store: Store) -> Breakers:
        """By the application's own handles if it has any, as their listeners should hear orders."""
        known, handles, names = self._handles[store], {}, store.names()
        # A handle keeps its name from being reclaimed. While there is room that does no harm, and a
        # member that no worker has at the moment follows the fleet for the next one that comes.
        crowded = 2 * len(names) > store._capacity
        for name in names:
            if (handle := known.get(name)) is None or handle._removed:
                try:
                    handle = store.get(name)
                except (KeyError, ValueError, StoreError):
                    continue  # It has just gone, or is damaged, which must not stop the others.
                _live.untrack(handle)
            if not (crowded and handle._unserved):
                handles[name] = handle
        self._handles[store] = handles
        own = (each for each in reversed(_live.breakers()) if each._store == store)
        return handles | {each.name: each for each in own if not each._removed}


def _private_hosts() -> dict[str, Breakers]:
    hosts: dict[str, Breakers] = {}
    for breaker in private_breakers():
        for copy in range(_NAMESAKES_MAX):
            served = hosts.setdefault(f"{_machine}.{_process}{copy:02x}", {})
            if served.setdefault(breaker.name, breaker) is breaker:
                break
    return hosts
