"""One breaker of one host: what it tells the fleet, and how it follows the fleet's state."""

import random
import weakref
from collections.abc import Mapping
from typing import cast

from tripcoil import Breaker, State, Stats
from tripcoil._fleet import keys, window
from tripcoil._fleet.lease import Lease
from tripcoil._fleet.record import Record
from tripcoil._fleet.scripts import Read
from tripcoil._fleet.timing import Timing, local_ms
from tripcoil._fleet.window import Counts, Entry, Row, Shape

# The longest that an order lasts, so the longest that a host stays open once syncing stops.
_HOLD_MAX = 30.0
# How often an idle breaker renews its keys and checks its state.
_RENEW_MS = (45_000, 75_000)
# A breaker that opened for one of these shows the calls that opened it.
_WINDOW_RULES = ("failure_rate", "slow_rate", "failure_count")


class Member:
    def __init__(self, breaker: Breaker, host: str, timing: Timing) -> None:
        self.name = keys.encode(breaker.name)
        self._host = host
        self._timing = timing
        self._handle: weakref.ref[Breaker] | None = None

        # What the next request must carry.
        self.read: Read | None = Read.JOIN
        self.row_due = False
        self.use(breaker)

        self.raw = b""
        self.record = Record()
        self.order = Record()  # the latest of an operator's that this host has seen
        self._closed = True
        self._joined = False
        self._renew_at = 0
        self._reset_at = 0
        self._row = Row()
        self._taken = 0
        self._may_trip = False
        self._lease: Lease | None = None

    def use(self, breaker: Breaker) -> None:
        """Act through this handle, which the caller keeps alive during an exchange."""
        if self._handle is None or self._handle() is not breaker:
            self._handle = weakref.ref(breaker)
            self.breaker = cast(Breaker, weakref.proxy(breaker))
            self._stamp, self._shape = breaker._stamp, Shape.of(breaker, 0)
        elif self._stamp != breaker._stamp:
            old, self._stamp, self._shape = self._shape, breaker._stamp, Shape.of(breaker, 0)
            if self._shape != old:
                self.want(Read.JOIN)
            self._may_trip = self._row.may_trip(breaker)

    @property
    def shape(self) -> Shape:
        spread = self._timing.pace + self._timing.interval
        return self._shape._replace(spread_ms=round(spread * 1000))

    def encode_shape(self) -> str:
        return self.shape.encode(self.breaker._named_settings())

    def want(self, read: Read) -> None:
        self.read = read if self.read is None else max(self.read, read)

    def prepare(self, reporting: bool, clock: int, max_age: float) -> None:
        """Work out what this exchange needs: for a closed breaker without calls, nothing."""
        if not self._joined:
            return
        if reporting:
            self._collect(self._take(max_age), clock)
        if clock >= self._renew_at:
            self.want(Read.JOIN)
        elif self._closed:
            if reporting and self._may_trip:
                self.want(Read.WINDOW)
        elif reporting or self._host in (self.record.holder, self.record.wanted_by):
            self.want(Read.STATE)

    def encode_row(self) -> str:
        clock = local_ms()
        return self._row.encode(self.record.epoch, clock, clock + self._timing.offset)

    def _take(self, max_age: float) -> tuple[int, int, int]:
        """The calls since the last report. A host that has recovered withdraws the earlier ones."""
        taken, afresh = self.breaker._fleet_take(max_age)
        if afresh and self._row.entries:
            self._empty_row()
        return taken

    def _empty_row(self) -> None:
        self._row, self._taken, self._may_trip, self.row_due = Row(), 0, False, True

    def _collect(self, taken: tuple[int, int, int], clock: int) -> None:
        if any(taken) and self._closed:
            self._add(Counts(*taken), clock)
        elif self._may_trip:
            self._row.expire(clock, self._shape)
            self._may_trip = self._row.may_trip(self.breaker)

    def _add(self, counts: Counts, clock: int) -> None:
        self._taken += counts.calls
        size = self._shape.window_calls
        if 0 < size <= self._taken and (counts.failed or counts.slow or counts.calls > size):
            # A busy host may trip, and fall silent, a moment after a long run of successes. Only
            # its own window then shows what its last calls were.
            stats = self.breaker.stats()
            tripped = stats.reason in _WINDOW_RULES
            if stats.calls_in_window == size and (tripped or counts.calls > size):
                counts = _window_of(stats)
        self._row.add(counts, clock, self._shape)
        self._may_trip = self._row.may_trip(self.breaker)
        self.row_due = True

    def join(self, raw: bytes, own_row: bytes) -> None:
        """Take the reply to Read.JOIN, before `learn`."""
        self._renew_at = local_ms() + random.randint(*_RENEW_MS)
        if self._joined:
            self.row_due |= not own_row.startswith(b"%d " % self.record.epoch)
            return
        self._joined = self.row_due = True
        record = Record.decode(raw) or Record()
        now, offset = self._timing.now(), self._timing.offset
        self.record = Record(epoch=record.epoch)
        # An earlier reset was for the agent that served this host then.
        self._reset_at = max(record.reset_at, now - 1)

        entries = window.decode_row(own_row, record.epoch)
        self._row = Row(Entry(time - offset, part) for time, part in entries or ())
        stats = self.breaker.stats()
        counts = Counts(*self._take(self._timing.max_age))
        fresh = (stats.state_age or 0) * 1000 < self._shape.window_ms
        if stats.sync_age is None and stats.reason in _WINDOW_RULES and fresh:
            counts = _window_of(stats)  # It tripped before any agent saw it.
        self._may_trip = self._row.may_trip(self.breaker)
        # With no row in this epoch, there is no telling which of the calls came before it began.
        in_epoch = entries is not None or now - record.epoch >= self._shape.window_ms
        if any(counts) and in_epoch and record.state is State.CLOSED:
            self._add(counts, local_ms())
        if self._may_trip:
            self.want(Read.WINDOW)

    def learn(self, raw: bytes, rows: Mapping[bytes, bytes]) -> Record | None:
        """Follow the record that has just been read, and return one to replace it, if any."""
        decoded = Record.decode(raw)
        record = decoded or Record()
        if record.ordered_at > self.order.ordered_at:
            self.order = record.order()
        elif record.ordered_at < self.order.ordered_at and (self.order.manual or record.manual):
            # Redis has lost the order, or a host that missed it has put back an earlier one.
            self.raw = raw
            self.want(Read.STATE)
            return self.order
        if record.epoch != self.record.epoch:
            self._begin_epoch()
        self.raw, self.record, self._closed = raw, record, record.state is State.CLOSED
        if record.reset_at > self._reset_at:
            self._reset_at = record.reset_at
            self._reset()
        if self._closed:
            self.breaker._fleet_order("close")
        self.hold()

        now = self._timing.now()
        if decoded is None:
            return record
        if record.state is State.OPEN:
            self._lease = self._lease or Lease(self._host, self._timing, self.breaker.stats())
            return self._lease.advance(self.breaker, record, now)
        # Until every host has had time to report, a new window would show only the quickest.
        reported = abs(now - record.epoch) > self.shape.spread_ms and self._timing.settled()
        if self._closed and rows and reported:
            parts = window.shares(rows, record.epoch, now, self.shape)
            if rule := self.breaker._fleet_judge(tuple(parts)):
                return record.opened(rule, now, self.breaker._cooldown(0), window.total_of(parts))
        return None

    def _begin_epoch(self) -> None:
        self._take(0)
        self._lease = None
        # Even an empty row shows the next agent of this host which epoch it was in.
        self._empty_row()

    def _reset(self) -> None:
        manual = self.breaker.stats().reason in ("force_open", "disable")
        if self._closed and not manual:
            self.breaker.reset()

    def hold(self) -> None:
        """Give or renew the order that keeps this host in the fleet's state."""
        record = self.record
        if self._closed or record.holder == self._host:
            return
        seconds = min(self._shape.cooldown_ms / 1000, _HOLD_MAX)
        lasts = max(record.until - self._timing.now(), 0) / 1000
        if record.state is State.OPEN:
            seconds = min(seconds, lasts)
        seconds = max(seconds, self._timing.grace)
        match record.state:
            case State.OPEN:
                self.breaker._fleet_order("open", seconds, lasts)
            case State.FORCED_OPEN:
                self.breaker._fleet_order("force_open", seconds)
            case _:
                self.breaker._fleet_order("disable", seconds)

    def miss(self) -> None:
        """An exchange failed. Leave the counts to any other agent of this host."""
        self.want(Read.JOIN)
        if not self._joined and self.breaker.stats().sync_age is None:
            self._take(0)  # Starts the age, so that a host that never synced shows as stale.


def _window_of(stats: Stats) -> Counts:
    calls = stats.calls_in_window
    return Counts(calls, round(stats.failure_rate * calls), round(stats.slow_rate * calls))
