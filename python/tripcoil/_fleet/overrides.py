"""The fleet's overrides: their form in Redis, and how a host comes to have them.

A store gets a copy, which holds while Redis is away and reaches workers that start later. A private
breaker is given its own. Each change has a time, and where Redis has an earlier one or none, an
agent puts back the override that it knows.
"""

import json
import weakref
from collections.abc import Callable, Iterable, Mapping
from urllib.parse import unquote

from tripcoil import Breaker, Store, StoreError
from tripcoil._core import quote
from tripcoil._fleet.scripts import Scripts, Stored
from tripcoil._fleet.timing import local_ms
from tripcoil._overrides import Changes, changes_for

# So that they fit in a store beside a host's own.
NAMES_MAX = 50
# In case an announcement was missed.
_REREAD_MS = 60_000


def encode(changes: Changes) -> bytes:
    return json.dumps(changes, separators=(",", ":")).encode() if changes else b""


def decode(raw: bytes) -> Changes:
    """Garbage reads as no override."""
    try:
        stored = json.loads(raw)
    except (ValueError, RecursionError):
        return {}
    sound = isinstance(stored, dict) and all(
        key.isascii() and key.isidentifier() and isinstance(value, bool | int | float | None)
        for key, value in stored.items()
    )
    return stored if sound else {}


def by_name(stored: Mapping[bytes, Stored]) -> dict[str, Changes]:
    found = {unquote(key.decode(errors="replace")): decode(raw) for key, (raw, _) in stored.items()}
    return {name: changes for name, changes in found.items() if changes}


class Follower:
    """Keeps one host's overrides the same as the fleet's."""

    def __init__(self, scripts: Scripts, warn: Callable[[str], None]) -> None:
        self._scripts = scripts
        self._warn = warn
        self._stored: dict[bytes, Stored] = {}
        self._wanted: dict[str, Changes] = {}
        self._read_at: int | None = None
        self._given: weakref.WeakSet[Breaker] | None = None  # until the fleet has had any

    def outdated(self) -> None:
        self._read_at = None

    def hand_over(self) -> None:
        """Another agent serves the host now, and may not know what Redis has lost."""
        if self._stored:
            self._scripts.overrides(self._stored)
            self._stored = {}

    def follow(self, breakers: Iterable[Breaker]) -> None:
        """The breakers are all in one store, or all private. Raises FleetError."""
        first = next(iter(breakers), None)
        if first is None:
            return
        store = first._store
        if self._read_at is None or local_ms() - self._read_at >= _REREAD_MS:
            self._stored = self._scripts.overrides(self._stored)
            wanted, self._read_at = by_name(self._stored), local_ms()
            if wanted != self._wanted:
                self._wanted, self._given = wanted, weakref.WeakSet()
            if store:
                self._copy_to(store)
        if store is None and self._given is not None:
            for breaker in breakers:
                if breaker not in self._given:
                    self._given.add(breaker)
                    self._attempt(breaker.name, self._give, breaker)

    def _give(self, breaker: Breaker) -> None:
        breaker._fleet_override(changes_for(breaker.name, self._wanted))

    def _copy_to(self, store: Store) -> None:
        held = {name: changes for name, from_fleet, changes in store._overrides() if from_fleet}
        for name in held | self._wanted:
            if (changes := self._wanted.get(name, {})) != held.get(name):
                self._attempt(name, store._override, name, changes, None, True)

    def _attempt(self, name: str, change: Callable[..., None], *arguments: object) -> None:
        try:
            change(*arguments)
        except (TypeError, ValueError, StoreError, OSError) as error:
            self._warn(f"this host cannot take the fleet's override of {quote(name)}: {error}")
