"""A fleet as an operator sees and controls it."""

import json
import weakref
from collections.abc import Callable, Collection, Iterator
from typing import Any
from urllib.parse import unquote

from tripcoil import Breaker, State
from tripcoil._core import merge_changes
from tripcoil._fleet import keys, overrides, window
from tripcoil._fleet.clients import Address
from tripcoil._fleet.connection import FleetError, Link
from tripcoil._fleet.record import Record
from tripcoil._fleet.scripts import Inspected, Proposal, Scripts, Stored
from tripcoil._fleet.window import Counts, Shape
from tripcoil._overrides import Changes, Override, changes_for, covers

__all__ = ["Fleet", "FleetError"]

_ATTEMPTS = 20


class Fleet:
    """A method that takes a name raises KeyError if the fleet has no such breaker."""

    def __init__(self, url: str, namespace: str) -> None:
        link = Link(Address(url))
        self._scripts = Scripts(link, keys.Keys(namespace))
        weakref.finalize(self, link.close)

    def names(self) -> list[str]:
        encoded = {name.decode(errors="replace") for name in self._scripts.names()}
        return sorted(name for each in encoded if keys.encode(name := unquote(each)) == each)

    def status(self, name: str) -> dict[str, Any]:
        return _status(name, *self._inspect(name)) | {
            "overrides": _shown_overrides(name, self._by_name())
        }

    def statuses(self) -> tuple[list[dict[str, Any]], list[str]]:
        """Of every breaker, in few requests. None is damaged, as garbage reads as closed."""
        names = self.names()
        found = self._scripts.inspect([keys.encode(name) for name in names])
        by_name = self._by_name()
        statuses = [
            _status(name, each, _record(each)) | {"overrides": _shown_overrides(name, by_name)}
            for name, each in zip(names, found, strict=True)
            if each.exists  # unless its keys expired since the listing
        ]
        return statuses, []

    def trip(self, name: str, seconds: float | None = None) -> None:
        """Open for so long, or for the hosts' cool-down. A manual state stays."""
        Breaker().trip(seconds)  # Has the core check the range.

        def tripped(found: Inspected, record: Record) -> Record | None:
            if record.manual:
                return None
            wait = _shape(found).cooldown_ms / 1000 if seconds is None else seconds
            return record.opened("trip", found.now, wait, _counts(found, record), step=record.step)

        self._change(name, tripped)

    def force_open(self, name: str) -> None:
        self._impose(name, "force_open")

    def disable(self, name: str) -> None:
        self._impose(name, "disable")

    def reset(self, name: str) -> None:
        self._impose(name, "reset")

    def overrides(self) -> list[Override]:
        return [Override(name, True, changes) for name, changes in self._by_name().items()]

    def override(
        self, name: str, changes: Changes, dropped: Collection[str] | None
    ) -> tuple[Changes, int]:
        """Drop these settings from a name's override, or all for None, and add the changes.

        Returns the override as it is then, and how many members it is for. Raises TypeError or
        ValueError if the changes conflict with the settings that a host has published.
        """
        covered = [each for each in self.names() if covers(name, each)]
        published = self._published(covered)
        field = keys.encode(name)
        for _ in range(_ATTEMPTS):
            stored = self._scripts.overrides()
            raw, by_name = stored.get(field.encode(), Stored()).raw, overrides.by_name(stored)
            if not covered and not raw:
                raise KeyError(name)
            old = {} if dropped is None else overrides.decode(raw)
            new = {key: value for key, value in old.items() if key not in (dropped or ())}
            if changes:
                new = by_name[name] = merge_changes(new, changes)
                _check_room(by_name)
                for _, conflict in _conflicts(by_name, published):
                    raise conflict
            if self._scripts.override(field, raw, overrides.encode(new)):
                return new, len(covered) - (name in covered)
        raise FleetError("the override kept changing in Redis; try again")

    def conflicts(self, name: str) -> dict[str, str]:
        """For each breaker under this name whose hosts must leave out an override, the cause."""
        published = self._published([each for each in self.names() if covers(name, each)])
        return {each: str(error) for each, error in _conflicts(self._by_name(), published)}

    def _published(self, names: list[str]) -> dict[str, Changes | None]:
        inspected = self._scripts.inspect([keys.encode(each) for each in names])
        return dict(zip(names, map(_settings, inspected), strict=True))

    def _by_name(self) -> dict[str, Changes]:
        return overrides.by_name(self._scripts.overrides())

    def _impose(self, name: str, reason: str) -> None:
        self._change(name, lambda found, record: record.changed(reason, found.now))

    def _change(self, name: str, change: Callable[[Inspected, Record], Record | None]) -> None:
        for _ in range(_ATTEMPTS):
            found, record = self._inspect(name)
            new = change(found, record)
            if new is None:
                return
            proposal = Proposal(keys.encode(name), found.raw, new, announce=True)
            if self._scripts.swap([proposal], found.now) == [new.encode()]:
                return
        raise FleetError("the breaker's state kept changing in Redis; try again")

    def _inspect(self, name: str) -> tuple[Inspected, Record]:
        [found] = self._scripts.inspect([keys.encode(name)])
        if not found.exists:
            raise KeyError(name)
        return found, _record(found)


def _settings(found: Inspected) -> Changes | None:
    """Those that a host has published, if any."""
    try:
        settings = json.loads(found.rows.get(window.SHAPE_FIELD, b""))["settings"]
        return Breaker(**overrides.decode(overrides.encode(settings)))._named_settings()
    except (ValueError, TypeError, KeyError, RecursionError):
        return None


def _check_room(by_name: dict[str, Changes]) -> None:
    if len(by_name) > overrides.NAMES_MAX:
        raise ValueError(
            f"a fleet has room for the overrides of {overrides.NAMES_MAX} names; unset some, or "
            "set a whole group or pool in place of its members"
        )


def _conflicts(
    by_name: dict[str, Changes], published: dict[str, Changes | None]
) -> Iterator[tuple[str, Exception]]:
    for name, settings in published.items():
        try:
            if settings is not None:
                Breaker(**settings).configure(**changes_for(name, by_name))
        except (TypeError, ValueError) as error:
            yield name, error


def _shown_overrides(name: str, by_name: dict[str, Changes]) -> Changes:
    """Hosts pass over one that names a setting or a value that they do not know."""
    try:
        return changes_for(name, by_name)
    except (TypeError, ValueError):
        return {}


def _record(found: Inspected) -> Record:
    return Record.decode(found.raw) or Record()


def _status(name: str, found: Inspected, record: Record) -> dict[str, Any]:
    now = found.now
    waiting = record.state is State.OPEN and now < record.until
    probing = record.state is State.OPEN and not waiting
    alive = found.rows.keys() & found.hosts
    calls, failed, slow = _counts(found, record)
    return {
        "name": name,
        "state": State.HALF_OPEN if probing else record.state,
        "reason": "cooldown" if probing else record.rule or record.reason,
        "retry_after": (record.until - now) / 1000 if waiting else None,
        "calls_in_window": calls,
        "failure_rate": min(failed / calls, 1.0) if calls else 0.0,
        "slow_rate": min(slow / calls, 1.0) if calls else 0.0,
        "hosts": len({keys.machine_of(host.decode(errors="replace")) for host in alive}),
        "state_age": _state_age(record, now, probing),
        "prober": keys.encode(record.holder) if now < record.lease_until else None,
        "probes_reported": record.probes_reported if probing else None,
    }


def _shape(found: Inspected) -> Shape:
    return Shape.decode(found.rows.get(window.SHAPE_FIELD, b""))


def _counts(found: Inspected, record: Record) -> Counts:
    if record.state is not State.CLOSED:
        return record.counts
    return window.total_of(window.shares(found.rows, record.epoch, found.now, _shape(found)))


def _state_age(record: Record, now: int, probing: bool) -> float | None:
    since = record.until if probing else record.epoch
    return max(now - since, 0) / 1000 if since else None
