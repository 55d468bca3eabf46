"""Pool: spreads calls over interchangeable hosts, passing over those that fail."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, Unpack

from tripcoil import _core, _wrappers
from tripcoil._breaker import Breaker, wrap
from tripcoil._core import Permit
from tripcoil._decorator import maker_for
from tripcoil._errors import CircuitOpenError
from tripcoil._events import logger
from tripcoil._members import Members, check_text
from tripcoil._record import Record
from tripcoil._stats import State

if TYPE_CHECKING:
    from tripcoil._types import PoolSettings

P = ParamSpec("P")
R = TypeVar("R")


class Host(Record):
    """A pool's `host`, where a plain string does not say enough.

    It gets calls in proportion to its `weight`, a whole number from 1 to 1,000,000. A `backup`
    serves only when no other host will.
    """

    host: str
    """Its name, which a permit's `host` gives back."""
    weight: int
    """Its share of the calls, against the weights of the others."""
    backup: bool
    """Whether it serves only when no other host will."""

    def __init__(self, host: str, weight: int = 1, backup: bool = False) -> None:
        vars(self).update(host=host, weight=weight, backup=backup)


def _fields(item: str | Host) -> tuple[str, float, bool]:
    if not isinstance(item, Host):
        item = Host(item)
    check_text("host", item.host)
    weight: object = item.weight
    if isinstance(weight, bool) or not hasattr(weight, "__float__"):
        raise TypeError(f"the weight of the host {item.host!r} must be a number, not {weight!r}")
    if not isinstance(item.backup, bool):
        raise TypeError(f"backup, of the host {item.host!r}, must be a bool, not {item.backup!r}")
    fits_a_float = abs(item.weight) < 1e300
    return item.host, item.weight if fits_a_float else float("inf"), item.backup


def _check_list(value: object, name: str) -> None:
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        raise TypeError(f"{name} must be a list of strings, not {value!r}")


def _read_hosts(hosts: Iterable[str | Host]) -> tuple[tuple[str, float, bool], ...]:
    _check_list(hosts, "hosts")
    return tuple(map(_fields, hosts))


class Hosts:
    """The core's pool over one fixed list of hosts, and their breakers."""

    def __init__(self, pool: Members, native: _core._Pool, old: Hosts | None = None) -> None:
        settings = pool._settings
        self.native = native
        self.by_name: dict[str, Breaker] = {
            name: old.by_name[name]
            if old and stayed
            else wrap(handle, settings.objects, settings.store, name, pool._listeners)
            for handle, name, stayed in _core.pool_hosts(native)
        }
        self.members = tuple(self.by_name.values())
        self.places = {name: place for place, name in enumerate(self.by_name)}

    def flags(self, names: Iterable[str]) -> bytes | None:
        """One for each host, set if it is named; or None if there are no names."""
        _check_list(names, "exclude")
        flags, any_named = bytearray(len(self.members)), False
        for name in names:
            check_text("host", name)
            any_named = True
            if name in self.places:
                flags[self.places[name]] = True
        return bytes(flags) if any_named else None


class Pool(Members):
    """One breaker for each host. `acquire()` picks a host that is not ejected.

    A host is ejected while its breaker rejects. `pool[host]` is that breaker.

    It takes every setting of `Breaker`, for its hosts, and these. Defaults are in brackets.
        policy: "round_robin", by weight; or "least_busy", by calls in flight ["round_robin"]
        max_ejected: the share of hosts that may be ejected, unless forced open [all]
        share_hosts: `set_hosts` reaches every worker of the store [False]
        outlier_stdev: eject a host whose success rate is this many deviations below the mean
        outlier_min_hosts: closed hosts with enough calls that this rule needs [5]
        outlier_min_calls: calls in a host's window that are enough [100]
    """

    # Replaced whole, so that a call sees the old hosts or the new ones and needs no lock.
    _hosts: Hosts

    def __init__(
        self,
        name: str,
        hosts: Iterable[str | Host],
        max_ejected: float | None = None,
        **settings: Unpack[PoolSettings],
    ) -> None:
        cap = {} if max_ejected is None else {"max_ejected": max_ejected}
        super().__init__(name, _core.FOR_POOL, cap | settings)
        self._hosts = Hosts(self, _core.pool_new(self._settings.for_core, _read_hosts(hosts)))

    @property
    def hosts(self) -> list[str]:
        """The names of the hosts, in the order they were given."""
        return list(self)

    def set_hosts(self, hosts: Iterable[str | Host]) -> None:
        """Replace the hosts. Those that stay keep their state and turn; calls in flight go on.

        With `share_hosts=True` they are replaced in every worker of the store. A list that is
        refused changes nothing.
        """
        items = _read_hosts(hosts)
        while True:
            old = self._hosts
            native = _core.pool_new(self._settings.for_core, items, old.native)
            if self._replace(old, Hosts(self, native, old)):
                return

    def call(
        self, function: Callable[Concatenate[str, P], R], /, *args: P.args, **kwargs: P.kwargs
    ) -> R:
        """Pick a host and guard `function(host, *args, **kwargs)`, as `Breaker.call` does.

        The result is awaitable if the function is async.
        """
        host = ""

        def begin() -> Permit:
            nonlocal host
            permit = self.acquire()
            host = permit.host
            return permit.__enter__()

        def on_the_host() -> Any:
            return function(host, *args, **kwargs)

        make = maker_for(function) or _wrappers.for_function
        result: R = make(begin, on_the_host, None, False)()
        return result

    def acquire(
        self, *, key: str | bytes | None = None, exclude: Iterable[str] | None = None
    ) -> Permit:
        """Return a permit whose `host` should serve the call, or raise RejectedError.

        Calls with the same `key` go to the same host, in every process, while that host serves.
        For a retry, `exclude` lists the hosts that were tried. A retry never goes to a host that
        serves only because of `max_ejected`.
        """
        if key is not None and not isinstance(key, bytes):
            if not isinstance(key, str):
                raise TypeError(f"key must be a string or bytes, not {key!r}")
            key = key.encode()
        hosts = self._current()
        tried = None if exclude is None else hosts.flags(exclude)
        permit = _core.pool_pick(hosts.native, hosts.members, key, tried)
        if permit is None:
            raise CircuitOpenError(self.name, None, State.OPEN, "no_hosts")
        return permit

    def report(self, host: str, ok: bool) -> bool:
        """Take a health checker's verdict: False ejects the host, and True brings it back.

        It never lifts an operator's state, nor cuts short a cool-down that live traffic began.
        Return whether the pool has the host, which may have left while it was being checked.
        """
        if not isinstance(ok, bool):
            raise TypeError(f"ok must be True or False, not {ok!r}")
        check_text("host", host)
        hosts = self._current()
        if host in hosts.places:
            _core.pool_report(hosts.native, hosts.members, hosts.places[host], ok)
        return host in hosts.places

    def allow_retry(self) -> bool:
        """Spend one retry and return True, or return False if none is left.

        The calls to all the hosts earn one `retry_budget`. Always True without that setting.
        """
        return _core.allow_retry(self._current().members)

    def ejected(self) -> list[str]:
        """Return the hosts that are passed over now, as they are failing or were forced open."""
        hosts = self._current()
        return list(
            itertools.compress(hosts.places, _core.pool_ejected(hosts.native, hosts.members))
        )

    def __getitem__(self, host: str) -> Breaker:
        return self._current().by_name[host]

    def __iter__(self) -> Iterator[str]:
        return iter(self._current().places)

    def __len__(self) -> int:
        return len(self._current().members)

    def _current(self) -> Hosts:
        """The hosts, with any change that another worker has made."""
        while _core.pool_outdated((old := self._hosts).native):
            try:
                new = Hosts(self, _core.pool_follow(self._settings.for_core, old.native), old)
            except (OSError, ValueError) as error:
                name = _core.quote(self.name)
                logger().warning("pool %s keeps its old hosts for now: %s", name, error)
                break
            if self._replace(old, new):
                return new
        return old

    def _replace(self, old: Hosts, new: Hosts) -> bool:
        """Fail if another thread came first. A lock would hang a signal handler or a fork."""
        if self._hosts is not old:
            return False
        self._hosts = new
        return True
