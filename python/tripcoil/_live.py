"""The breakers of this process: every live one, and those that have a claim to their name.

Each step on these dicts is atomic, so there is no lock for a fork to leave held.
"""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tripcoil._core import Breaker

_live: dict[weakref.ref[Breaker], None] = {}

registered: dict[str, Breaker] = {}


def track(breaker: Breaker) -> None:
    _live[weakref.ref(breaker, _live.pop)] = None


def breakers() -> list[Breaker]:
    """Return this process's live breakers, oldest first, members of groups and pools included."""
    return [breaker for reference in _live.copy() if (breaker := reference()) is not None]


def reduce_breaker(breaker: Breaker) -> tuple[Any, ...]:
    """Pickle a breaker as its name and settings. State and listeners stay behind."""
    shared = registered.get(breaker.name) is breaker
    return restore_breaker, (type(breaker), breaker.name, breaker.settings, shared)


def restore_breaker(
    build: type[Breaker], name: str, settings: dict[str, Any], shared: bool
) -> Breaker:
    if not shared:
        return build(name, **settings)
    return registered.get(name) or registered.setdefault(name, build(name, **settings))
