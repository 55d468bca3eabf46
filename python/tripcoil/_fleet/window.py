"""The fleet's window: a row of counts from each host, and their sum.

A host keeps its row in memory and always writes the whole of it. So a write that is repeated adds
nothing, and one that is lost, or flushed, is made good by the next.
"""

import json
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

from tripcoil import Breaker
from tripcoil._fleet.keys import machine_of

SHAPE_FIELD = b"#shape"

_BUCKETS = 10
_ENTRIES_MAX = 12
_COUNT_WINDOW_MS = 300_000
# How far one host's idea of Redis's time may run ahead of it.
_EARLY_MS = 5000
# A later release may end a row with words of the form NAME=VALUE.
_ROW = re.compile(rb"(\d{1,16}) (\d{1,16})((?: \d{1,13}(?::\d{1,13}){3}){0,16})(?: \w+=\S*)*")


class Counts(NamedTuple):
    calls: int = 0
    failed: int = 0
    slow: int = 0

    def plus(self, other: "Counts") -> "Counts":
        return Counts(self.calls + other.calls, self.failed + other.failed, self.slow + other.slow)

    def cut_to(self, calls: int) -> "Counts":
        """In proportion, as the order of the calls is not known."""
        if self.calls <= calls:
            return self
        return Counts(*(count * calls // self.calls for count in self))


class Entry(NamedTuple):
    time: int  # milliseconds
    counts: Counts


class Shape(NamedTuple):
    """What it takes to sum a window. Hosts publish it for operators, who have no breaker."""

    window_ms: int = _COUNT_WINDOW_MS
    window_calls: int = 100  # 0 in a time window
    spread_ms: int = 0  # every host with traffic reports within this long
    cooldown_ms: int = 30_000

    @classmethod
    def of(cls, breaker: Breaker, spread: float) -> Self:
        settings = breaker.settings
        shape = cls(spread_ms=round(spread * 1000))
        if "cooldown" in settings:
            shape = shape._replace(cooldown_ms=round(settings["cooldown"] * 1000))
        if settings["window"]:
            return shape._replace(window_ms=math.ceil(settings["window"] * 1000), window_calls=0)
        return shape._replace(window_calls=settings["window_calls"] or shape.window_calls)

    def encode(self, settings: Mapping[str, Any]) -> str:
        """With a host's own settings, which an override is checked against."""
        numbers = {
            key: value for key, value in settings.items() if isinstance(value, int | float | None)
        }
        return json.dumps({**self._asdict(), "settings": numbers}, separators=(",", ":"))

    @classmethod
    def decode(cls, raw: bytes) -> Self:
        """Garbage reads as the default settings, until a host writes over it."""
        try:
            stored = json.loads(raw)
            return cls(*(min(max(int(stored[name]), 0), 10**12) for name in cls._fields))
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
            return cls()


class Row:
    """One host's counts in one epoch, newest first, on that host's own clock."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.entries = list(entries)

    def add(self, counts: Counts, now: int, shape: Shape) -> None:
        entries = self.entries
        if shape.window_calls:
            entries.insert(0, Entry(now, counts))
            self._keep_calls(shape.window_calls)
        elif entries and (now - entries[0].time) * _BUCKETS < shape.window_ms:
            entries[0] = Entry(entries[0].time, entries[0].counts.plus(counts))
        else:
            entries.insert(0, Entry(now, counts))
        self.expire(now, shape)
        while len(entries) > _ENTRIES_MAX:
            self._coarsen(now)

    def expire(self, now: int, shape: Shape) -> None:
        while self.entries and now - self.entries[-1].time >= shape.window_ms:
            self.entries.pop()

    def _keep_calls(self, most: int) -> None:
        """No host weighs more than a whole window."""
        for index, (time, counts) in enumerate(self.entries):
            if counts.calls >= most:
                self.entries[index:] = [Entry(time, counts.cut_to(most))]
                return
            most -= counts.calls

    def _coarsen(self, now: int) -> None:
        """Merge the two entries that are closest for their age, so the newest stay distinct."""
        entries = self.entries
        index = min(
            range(1, len(entries) - 1),
            key=lambda i: (
                (entries[i - 1].time - entries[i + 1].time) / (abs(now - entries[i + 1].time) + 1)
            ),
        )
        newer, older = entries[index : index + 2]
        entries[index : index + 2] = [Entry(older.time, older.counts.plus(newer.counts))]

    def may_trip(self, breaker: Breaker) -> bool:
        """Whether these counts call for a look at the other hosts'."""
        return breaker._fleet_may_trip(tuple([counts for _, counts in self.entries]))

    def encode(self, epoch: int, now: int, redis_now: int) -> str:
        entries = (
            f" {max(now - time, 0)}:{calls}:{failed}:{slow}"
            for time, (calls, failed, slow) in self.entries
        )
        return f"{epoch} {redis_now}{''.join(entries)}"


def decode_row(raw: bytes, epoch: int) -> list[Entry] | None:
    """The entries, on Redis's clock. None for another epoch's row, and for garbage."""
    match = _ROW.fullmatch(raw)
    if not match or int(match[1]) != epoch:
        return None
    numbers = (map(int, entry.split(b":")) for entry in match[3].split())
    return [Entry(int(match[2]) - age, Counts(*counts)) for age, *counts in numbers]


def shares(rows: Mapping[bytes, bytes], epoch: int, now: int, shape: Shape) -> list[Counts]:
    """Each host's part of the window."""
    entries = [
        (time, machine_of(host.decode(errors="replace")), counts)
        for host, raw in rows.items()
        for time, counts in decode_row(raw, epoch) or ()
        if -_EARLY_MS < now - time < shape.window_ms
    ]
    entries.sort(reverse=True)
    by_host: dict[str, Counts] = {}
    calls = 0
    for time, host, counts in entries:
        # A count window takes a whole round of reports, or the last host to report would fill it.
        if shape.window_calls and entries[0][0] - time > shape.spread_ms:
            if calls >= shape.window_calls:
                break
            counts = counts.cut_to(shape.window_calls - calls)
        by_host[host] = by_host.get(host, Counts()).plus(counts)
        calls += counts.calls
    # However many workers a machine has, it weighs no more than a whole window.
    return [counts.cut_to(shape.window_calls or calls) for counts in by_host.values()]


def total_of(parts: Iterable[Counts]) -> Counts:
    return Counts(*map(sum, zip(*parts, strict=True)))
