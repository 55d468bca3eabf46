"""The live breakers and stores of this process, and the breakers that are registered by name.

Each step on these dicts is atomic, so there is no lock for a fork to leave held.
"""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tripcoil import Breaker, Store

_live: dict[weakref.ref[Breaker], None] = {}
_forget = _live.pop
# By id, because the stores of one file are equal but may die at different times.
_stores: dict[int, weakref.ref[Store]] = {}

registered: dict[str, Breaker] = {}

_keepers: dict[object, list[Breaker]] = {}


def track(breaker: Breaker) -> None:
    _live[weakref.ref(breaker, _forget)] = None
    if _keepers and breaker._store is not None:
        for kept in _keepers.copy().values():
            kept.append(breaker)


@contextlib.contextmanager
def keeping_stored() -> Iterator[None]:
    """Keep the breakers that are in stores alive, since their state would outlive them."""
    key = object()
    _keepers[key] = [each for each in breakers() if each._store is not None]
    try:
        yield
    finally:
        del _keepers[key]


def untrack(breaker: Breaker) -> None:
    """Keep one of the package's own handles out of `breakers()`."""
    _live.pop(weakref.ref(breaker), None)


def track_store(store: Store) -> None:
    # The callback's argument is pop's default.
    _stores[id(store)] = weakref.ref(store, functools.partial(_stores.pop, id(store)))


def stores() -> list[Store]:
    """Return one Store for each file that this process has open."""
    alive = (reference() for reference in _stores.copy().values())
    return list(dict.fromkeys(store for store in alive if store is not None))


def breakers() -> list[Breaker]:
    """Return this process's live breakers, oldest first, members of groups and pools included."""
    return [breaker for reference in _live.copy() if (breaker := reference()) is not None]


def restore_breaker(
    build: type[Breaker], name: str, settings: dict[str, Any], shared: bool
) -> Breaker:
    if not shared:
        return build(name, **settings)
    return registered.get(name) or registered.setdefault(name, build(name, **settings))
