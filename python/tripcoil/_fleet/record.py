"""A breaker's state in the fleet. Times are milliseconds on Redis's clock.

A record is only ever replaced whole, by compare-and-set. Each transition starts a new epoch, and
counts carry the epoch they were made in, so a transition empties the window without touching it.

`reason` is one of a fixed list, which gives the state. Any other reason goes into `rule`.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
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
_ORDERS = ("force_open", "disable", "reset")
_WORD = re.compile(r"[a-z0-9_]{1,64}")


@dataclass(frozen=True, slots=True)
class Record:
    """The defaults are the state of a breaker that has no record."""

    epoch: int = 0  # when this state began
    reason: str = "created"
    reset_at: int = 0
    rule: str = ""  # the true reason, if `reason` has no word for it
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
    # Fields of a later release, which are kept until the next transition.
    unknown: Mapping[str, Any] = field(default_factory=dict)

    @property
    def state(self) -> State:
        """Half-open is an open record whose cool-down is over."""
        return _STATES[self.reason]

    @property
    def manual(self) -> bool:
        return self.state in (State.FORCED_OPEN, State.DISABLED)

    @property
    def ordered_at(self) -> int:
        """When an operator last forced, disabled or reset it; 0 for never."""
        return self.epoch if self.manual else self.reset_at

    def order(self) -> Self:
        """The record as that operator left it."""
        return self if self.manual else type(self)(self.reset_at, "reset", self.reset_at)

    @property
    def counts(self) -> Counts:
        return Counts(self.calls, self.failed, self.slow)

    def changed(self, reason: str, now: int, **values: Any) -> Self:
        """The record after a transition."""
        if reason in _ORDERS:  # the later order wins, even if Redis's clock has gone back
            now = max(now, self.ordered_at + 1)
        epoch = now + (now == self.epoch)
        reset_at = epoch if reason == "reset" else self.reset_at
        return type(self)(epoch, reason, reset_at, **values)

    def opened(self, reason: str, now: int, seconds: float, counts: Counts, **values: Any) -> Self:
        until = now + round(seconds * 1000)
        return self.changed(
            now=now, until=until, **_opened_by(reason), **counts._asdict(), **values
        )

    def encode(self) -> bytes:
        values = {
            name: value
            for name, default in _DEFAULTS.items()
            if (value := getattr(self, name)) != default
        }
        if values:
            values = {"epoch": self.epoch, **values, **self.unknown}
        return json.dumps(values, separators=(",", ":")).encode() if values else b""

    @classmethod
    def decode(cls, raw: bytes) -> Self | None:
        """None for garbage."""
        if not raw:
            return cls()
        try:
            stored = json.loads(raw)
        except (ValueError, RecursionError):
            return None
        if not isinstance(stored, dict) or "epoch" not in stored:
            return None
        values = {name: stored.pop(name, default) for name, default in _DEFAULTS.items()}
        for name, value in values.items():
            if type(value) is not type(_DEFAULTS[name]):
                return None
            if isinstance(value, int) and not 0 <= value < 2**53:
                return None
        if values["until"] and values["reason"] not in _STATES:
            values |= _opened_by(values["reason"])  # Only an open state has a cool-down.
        if not _WORD.fullmatch(values["rule"]):
            values["rule"] = ""  # It is shown on terminals.
        return cls(**values, unknown=stored) if values["reason"] in _STATES else None


def _opened_by(reason: str) -> dict[str, str]:
    return {"reason": reason} if reason in _STATES else {"reason": "trip", "rule": reason}


_DEFAULTS: dict[str, Any] = {
    each.name: each.default for each in fields(Record) if each.name != "unknown"
}
