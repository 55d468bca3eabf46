"""A breaker's state in the fleet. Times are milliseconds on Redis's clock.

A record is only ever replaced whole, by compare-and-set. Each transition starts a new epoch, and
counts carry the epoch they were made in, so a transition empties the window without touching it.
"""

import json
from dataclasses import dataclass, fields
from typing import Any, Self

from tripcoil import State
from tripcoil._fleet.window import Counts

_STATES = {
    "created": State.CLOSED,
    "recovered": State.CLOSED,
    "reset": State.CLOSED,
    "failure_rate": State.OPEN,
    "slow_rate": State.OPEN,
    "probe_failed": State.OPEN,
    "trip": State.OPEN,
    "force_open": State.FORCED_OPEN,
    "disable": State.DISABLED,
}


@dataclass(frozen=True, slots=True)
class Record:
    """The defaults are the state of a breaker that has no record."""

    epoch: int = 0  # when this state began
    reason: str = "created"
    reset_at: int = 0
    # While open: the end of the cool-down, the backoff step, and the window that it opened with.
    until: int = 0
    step: int = 0
    calls: int = 0
    failed: int = 0
    slow: int = 0
    # The lease to probe.
    holder: str = ""
    lease_until: int = 0
    wanted_by: str = ""
    turns: int = 0
    probes_reported: int = 0
    probes_failed: int = 0
    failed_on: str = ""  # the last few hosts whose probes failed, oldest first, between spaces

    @property
    def state(self) -> State:
        """Half-open is an open record whose cool-down is over."""
        return _STATES[self.reason]

    @property
    def manual(self) -> bool:
        return self.state in (State.FORCED_OPEN, State.DISABLED)

    @property
    def counts(self) -> Counts:
        return Counts(self.calls, self.failed, self.slow)

    def changed(self, reason: str, now: int, **values: Any) -> Self:
        """The record after a transition."""
        epoch = now + (now == self.epoch)
        reset_at = epoch if reason == "reset" else self.reset_at
        return type(self)(epoch, reason, reset_at, **values)

    def opened(self, reason: str, now: int, seconds: float, counts: Counts, **values: Any) -> Self:
        until = now + round(seconds * 1000)
        return self.changed(reason, now, until=until, **counts._asdict(), **values)

    def encode(self) -> bytes:
        values = {
            name: value
            for name, default in _DEFAULTS.items()
            if (value := getattr(self, name)) != default
        }
        return json.dumps(values, separators=(",", ":")).encode() if values else b""

    @classmethod
    def decode(cls, raw: bytes) -> Self | None:
        """None for garbage. Fields that a later release has added are passed over."""
        if not raw:
            return cls()
        try:
            stored = json.loads(raw)
        except (ValueError, RecursionError):
            return None
        if not isinstance(stored, dict) or "epoch" not in stored:
            return None
        values = {name: stored.get(name, default) for name, default in _DEFAULTS.items()}
        for name, value in values.items():
            if type(value) is not type(_DEFAULTS[name]):
                return None
            if isinstance(value, int) and not 0 <= value < 2**53:
                return None
        return cls(**values) if values["reason"] in _STATES else None


_DEFAULTS: dict[str, Any] = {field.name: field.default for field in fields(Record)}
