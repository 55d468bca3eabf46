"""Who probes once a fleet's cool-down is over.

Every host stays open but the holder of the lease, whose own core goes half-open and gives the
verdict. Hosts claim a free lease after a delay that favours those with traffic whose probes have
not failed. A host with traffic may ask for a lease that is held, and an idle holder hands it over,
with the tally so far, after it has stopped admitting probes itself.

Traffic shows as rejections, but a pool skips an open breaker without any, and so does a caller that
looks at the state first. So a lease that goes unused is given up even if nobody asks for it.
"""

import random
from dataclasses import replace

from tripcoil import Breaker, State, Stats
from tripcoil._fleet.keys import machine_of
from tripcoil._fleet.record import Record
from tripcoil._fleet.timing import Timing

# Seconds that stand in for `cooldown` and `probe_timeout`, which an adaptive breaker lacks.
_ADAPTIVE_WAIT = 30
_FAILED_HOSTS = 3
_STEP_MAX = 255
_TURNS_MAX = 9
# The longest that a lease goes unused, in units of the grace: five minutes by default.
_UNUSED_MAX = 150
# No agent gives a longer lease, so one that ends later was written before Redis's clock went back.
_LEASE_MAX_MS = 60_000


class Lease:
    """One host's part in one open epoch of one breaker."""

    def __init__(self, host: str, timing: Timing, stats: Stats) -> None:
        self._host = host
        self._machine = machine_of(host)
        self._timing = timing
        self._rejected = stats.rejected
        self._traffic_at: int | None = None
        # As holder: how often the breaker had opened, and since when nothing has happened.
        self._opened: int | None = None
        self._idle_since = timing.now()
        self._running_since: int | None = None
        # Both grow once this host has left the lease unused, so that the others get their turn.
        self._unused_for = 1
        self._stand_back_ms = 0.0

    def advance(self, breaker: Breaker, record: Record, now: int) -> Record | None:
        """The record that should replace this one, which has just been read."""
        stats = breaker.stats()
        if stats.rejected != self._rejected:
            self._rejected, self._traffic_at = stats.rejected, now
        if record.holder == self._host:
            return self._hold(breaker, stats, record, now)
        self._opened = None
        if now < record.until or stats.reason != "fleet_trip":
            return None
        lease_until = record.lease_until if record.lease_until < now + _LEASE_MAX_MS else 0
        if now < lease_until:
            return self._ask(record, now)
        if now < max(record.until, lease_until) + self._delay(record, now):
            return None
        return self._granted(record, self._host, now)

    def _busy(self, now: int) -> bool:
        return self._traffic_at is not None and now - self._traffic_at < self._timing.grace * 1000

    def _delay(self, record: Record, now: int) -> float:
        failed_on = record.failed_on.split()
        failure = failed_on.index(self._machine) + 1 if self._machine in failed_on else 0
        if self._traffic_at is None:
            rank = 2 + len(failed_on) + failure
        elif failure:
            rank = 1 + failure
        else:
            rank = 0 if self._busy(now) else 1
        return rank * 1500 * self._timing.interval + self._stand_back_ms

    def _before(self, record: Record, other: str) -> bool:
        """Whether the other host's probes have failed, and this one's not, or longer ago."""
        failed_on, other = record.failed_on.split(), machine_of(other)
        return other in failed_on and self._machine not in failed_on[failed_on.index(other) :]

    def _ask(self, record: Record, now: int) -> Record | None:
        if self._busy(now) and (not record.wanted_by or self._before(record, record.wanted_by)):
            return replace(record, wanted_by=self._host)
        return None

    def _granted(self, record: Record, host: str, now: int) -> Record:
        wanted_by = "" if record.wanted_by == host else record.wanted_by
        lease_until = now + round(self._timing.grace * 1000)
        return replace(record, holder=host, lease_until=lease_until, wanted_by=wanted_by)

    def _hold(self, breaker: Breaker, stats: Stats, record: Record, now: int) -> Record | None:
        if stats.reason in ("force_open", "disable"):
            return replace(record, holder="", lease_until=now)
        if stats.reason != "fleet_trip":
            # A short local cool-down may be over already, which only the count then shows.
            reopened = self._opened is not None and stats.opened != self._opened
            if stats.state is State.OPEN or reopened:
                return self._reopened(breaker, stats, record, now)
            if stats.reason == "recovered":
                return record.changed("recovered", now)
        if stats.state is not State.HALF_OPEN:
            self._begin_probing(breaker, record, now)

        running, reported, failed = breaker._fleet_probes()
        if reported > record.probes_reported:
            self._idle_since = self._traffic_at = now
            self._running_since = None
            return replace(record, probes_reported=reported, probes_failed=failed)
        self._running_since = (self._running_since or now) if running else None
        if record.wanted_by and self._outstayed(breaker, record, now):
            breaker._fleet_order("open", self._timing.grace)
            return self._granted(replace(record, turns=record.turns + 1), record.wanted_by, now)
        if not record.wanted_by and self._unused(breaker, now):
            breaker._fleet_order("open", self._timing.grace)
            self._unused_for = min(4 * self._unused_for, _UNUSED_MAX)
            # At random, or two idle hosts whose exchanges fall early could pass it to and fro.
            self._stand_back_ms = random.uniform(1500, 4500) * self._timing.pace
            return replace(record, holder="", lease_until=now)
        if record.lease_until - now < self._timing.grace * 750:
            return self._granted(record, self._host, now)
        return None

    def _begin_probing(self, breaker: Breaker, record: Record, now: int) -> None:
        # Only a held breaker can be told to probe, and this one may have been reset by hand.
        breaker._fleet_order("open", self._timing.grace)
        self._opened = breaker.stats().opened
        self._idle_since, self._running_since = now, None
        breaker._fleet_probe(record.probes_reported, record.probes_failed)

    def _outstayed(self, breaker: Breaker, record: Record, now: int) -> bool:
        if self._traffic_at is None:
            return self._idle(breaker, now, 0)
        # Doubling, or a lease could for ever trail rare calls that go round the hosts in turn.
        patience = self._timing.grace / 2 * 2 ** min(record.turns, _TURNS_MAX)
        if self._before(record, record.wanted_by):
            patience = max(patience, breaker.settings.get("cooldown", _ADAPTIVE_WAIT))
        return self._idle(breaker, now, patience)

    def _unused(self, breaker: Breaker, now: int) -> bool:
        graces = self._unused_for if self._traffic_at is None else _UNUSED_MAX
        return self._timing.hosts > 1 and self._idle(breaker, now, graces * self._timing.grace)

    def _idle(self, breaker: Breaker, now: int, seconds: float) -> bool:
        """Whether a probe has hung, or none is running and none has reported for so long."""
        if breaker.stats().state is not State.HALF_OPEN:
            return False  # A verdict has just come in.
        if self._running_since is not None:
            timeout = breaker.settings.get("probe_timeout", _ADAPTIVE_WAIT)
            return bool(now - self._running_since >= timeout * 1000)
        return now - self._idle_since >= seconds * 1000

    def _reopened(self, breaker: Breaker, stats: Stats, record: Record, now: int) -> Record:
        step = min(record.step + 1, _STEP_MAX)
        asked = stats.retry_after if stats.reason == "retry_after" else None
        others = [host for host in record.failed_on.split() if host != self._machine]
        failed_on = " ".join([*others, self._machine][-_FAILED_HOSTS:])
        seconds = asked or breaker._cooldown(step)
        return record.opened(
            "probe_failed", now, seconds, record.counts, step=step, failed_on=failed_on
        )
