"""Group: a bounded set of breakers, one for each key."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Unpack

from tripcoil import _core
from tripcoil._breaker import Breaker, wrap
from tripcoil._events import StateEvent
from tripcoil._forks import register_at_fork
from tripcoil._members import Members, check_text
from tripcoil._stats import State

if TYPE_CHECKING:
    from tripcoil._types import Settings

# Guards changes to a group's members. A lookup that hits never takes it.
_naming = threading.RLock()


def _renew_lock() -> None:
    global _naming
    _naming = threading.RLock()


register_at_fork(after_in_child=_renew_lock)


class Group(Members):
    """One breaker for each host, endpoint or tenant: `group[key]`, made on first use.

    It takes every setting of `Breaker`, for its members, and this:
        max_size: beyond this many, it drops the breaker that was looked up longest ago. It spares
            those that are open, until they have waited a whole cool-down for a probe.
    """

    def __init__(self, name: str, max_size: int = 1000, **settings: Unpack[Settings]) -> None:
        super().__init__(name, _core.FOR_GROUP, {"max_size": max_size, **settings})
        # The core numbers the places, and chooses whose place a new member takes.
        self._native = _core.group_new(self._settings.native)
        self._held: dict[str, tuple[int, Breaker]] = {}
        self._key_at: dict[int, str] = {}
        # This says which breaker a key has, even one that was dropped but is still in use.
        self._alive: weakref.WeakValueDictionary[str, Breaker] = weakref.WeakValueDictionary()

        notice = weakref.WeakMethod(self._notice)
        self.on("state", lambda event: (method := notice()) and method(event))

    def __getitem__(self, key: str) -> Breaker:
        held = self._held.get(key)
        return held[1] if held and _core.group_use(self._native, held[0]) else self._add(key)

    def __len__(self) -> int:
        return len(self._held)

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and key in self._held

    def __iter__(self) -> Iterator[str]:
        return iter(self._held.copy())

    def _add(self, key: str) -> Breaker:
        check_text("key", key)
        member = self._find(key)
        if member is None:
            member = self._make(key)
        self._keep(member)
        return member

    def _make(self, key: str) -> Breaker:
        settings = self._settings
        handle = _core.member_new(settings.for_core, key)
        made = wrap(handle, settings.objects, settings.store, key, self._listeners)
        with _naming:
            member = self._find(key)
            if member is None:
                member = self._alive[key] = made
        return member

    def _keep(self, member: Breaker) -> None:
        """Give a member a place. If a signal or a fork cuts this short, the group stays bounded."""
        key = member._key
        with _naming:
            if key in self._held:
                place = self._held[key][0]
            else:
                place = _core.group_choose(self._native, self._settings.objects.get("clock"))
            # First, since the member that goes may have the store's last room.
            self._held.pop(self._key_at.get(place, key), None)
            _core.group_put(self._native, place, member)
            self._key_at[place] = key
            self._held[key] = place, member

    def _find(self, key: str) -> Breaker | None:
        found = self._alive.get(key)
        return None if found is None or found._removed else found

    def _notice(self, event: StateEvent) -> None:
        """Take back a dropped member that opens, as its last calls fail."""
        spared = event.new not in (State.CLOSED, State.HALF_OPEN)
        if spared and event.breaker._key not in self._held:
            self._keep(event.breaker)
