"""One host's exchanges with Redis."""

import secrets
from collections.abc import Callable, Iterable, Mapping

from tripcoil import Breaker
from tripcoil._fleet.connection import FleetError
from tripcoil._fleet.member import Member
from tripcoil._fleet.overrides import Follower
from tripcoil._fleet.record import Record
from tripcoil._fleet.scripts import (
    BATCH,
    OVERRIDES_CHANGED,
    Caller,
    Exchanged,
    Proposal,
    Read,
    Scripts,
)
from tripcoil._fleet.timing import Timing, local_ms

# A reply may call for another request at once: to read what changed, or to act on a new record.
_ROUNDS = 3
# A host that was away for less than this would still be listed, unless Redis lost its keys.
_LISTED_MS = 300_000


class Agent:
    def __init__(
        self, host: str, scripts: Scripts, interval: float, warn: Callable[[str], None]
    ) -> None:
        self._host = host
        self._name = secrets.token_hex(8)
        self._scripts = scripts
        self._timing = Timing(interval)
        self._warn = warn
        self._members: dict[str, Member] = {}
        self._overrides = Follower(scripts, warn)
        self._claimed_until = 0  # 0 while this agent does not serve the host
        self._standby = False
        self._cursor = b"0"
        self._replied_at: int | None = None
        self._report_at = 0.0
        self._failed = self._late = False

    def stands_by(self) -> bool:
        """Whether another agent still serves this host, so that no exchange is needed."""
        if not self._standby:
            return False
        try:
            return not self._trade([])
        except FleetError:
            self._standby, self._failed = False, True
            raise

    def exchange(self, breakers: Mapping[str, Breaker]) -> None:
        """Bring these breakers and the fleet into step. Raises FleetError."""
        self._enrol(breakers)
        try:
            self._exchange()
            if not self._standby:
                self._overrides.follow(breakers.values())
        except FleetError:
            self._claimed_until, self._standby, self._failed = 0, False, True
            for member in self._members.values():
                member.miss()
            raise

    def _enrol(self, breakers: Mapping[str, Breaker]) -> None:
        known, self._members = self._members, {}
        for name, breaker in breakers.items():
            member = known.get(name) or Member(breaker, self._host, self._timing)
            member.use(breaker)
            self._members[name] = member

    def _exchange(self) -> None:
        # Counts that are taken under a claim that has lapsed may have nowhere to go.
        if self._standby or self._timing.now() >= self._claimed_until:
            if not self._trade([]):
                return
            self._standby = False
            self._note_gap()
        timing, clock = self._timing, local_ms()
        reporting = clock >= self._report_at
        if reporting:
            self._report_at = clock + (timing.pace - timing.interval / 2) * 1000
        members, max_age = self._members.values(), timing.max_age
        for member in members:
            member.prepare(reporting, clock, max_age)

        for round_ in range(_ROUNDS):
            due = [member for member in members if member.read or member.row_due]
            if round_ and not due:
                break
            for start in range(0, len(due) or 1, BATCH):
                if not self._trade(due[start : start + BATCH]):
                    return
        for member in members:
            member.hold()
            member.breaker._fleet_synced()

    def _trade(self, members: list[Member]) -> bool:
        """One request and what follows from it. False if another agent serves this host."""
        rows = [(member.name, member.encode_row()) for member in members if member.row_due]
        reading = [(member, member.read) for member in members if member.read]
        reads = [
            (member.name, read, member.encode_shape() if read is Read.JOIN else "")
            for member, read in reading
        ]
        caller = Caller(self._host, self._name, round(self._timing.grace * 500), self._cursor)
        reply = self._scripts.exchange(caller, rows, reads)
        for member in members:
            member.read, member.row_due = None, False
        self._note(reply, caller.claim_ms)
        if not reply.serving:
            self._hand_over()
            return False

        proposals = []
        for (member, read), found in zip(reading, reply.readings, strict=True):
            if read is Read.JOIN:
                member.join(found.raw, found.own_row)
            proposals.append((member, member.learn(found.raw, found.rows)))
        self._propose(proposals)
        return True

    def _hand_over(self) -> None:
        """Another agent serves this host. If Redis came back empty, it knows of no orders."""
        orders = [
            Proposal(member.name, b"", member.order, announce=True)
            for member in self._members.values()
            if member.order.manual
        ]
        if orders:
            self._scripts.swap(orders, self._timing.now())
        self._overrides.hand_over()
        self._members, self._standby = {}, True

    def _note(self, reply: Exchanged, claim_ms: int) -> None:
        """Take in what a reply says of the fleet as a whole."""
        clock = local_ms()
        recent = self._replied_at is not None and clock - self._replied_at < _LISTED_MS
        if reply.healed:
            self._warn("Redis held keys of the wrong type, which were replaced")
        elif recent and not reply.host_was_listed:
            self._warn("Redis has lost the fleet's keys")
        self._note_pause(clock, claim_ms)

        # An older claim shows a Redis that was flushed or restored, or another agent's turn.
        went_back = reply.now < self._timing.now() - 5000 and recent
        missed = not 0 < self._claimed_until <= reply.claimed_until or went_back or reply.healed
        self._claimed_until = reply.now + claim_ms if reply.serving else 0
        self._cursor = b"0" if went_back else reply.cursor
        self._timing.offset, self._timing.hosts = reply.now - clock, reply.hosts
        if missed:
            self._rejoin()
        elif reply.changed:
            changed = set(reply.changed)
            if OVERRIDES_CHANGED in changed:
                self._overrides.outdated()
            for member in self._members.values():
                if member.name.encode() in changed:
                    member.want(Read.STATE)

    def _note_pause(self, clock: int, claim_ms: int) -> None:
        late = self._replied_at is not None and clock - self._replied_at > claim_ms
        # A Redis that is always slow has not paused, and must still be able to trip the fleet.
        if self._failed or (late and not self._late):
            self._timing.resume()
        self._replied_at, self._failed, self._late = clock, False, late

    def _note_gap(self) -> None:
        """An agent that is killed cannot warn, so the next one does."""
        breakers = (member.breaker for member in self._members.values())
        gap = max((each.stats().sync_age or 0 for each in breakers if each._store), default=0)
        if gap > self._timing.grace:
            self._warn(f"this host's store had not been synced for {gap:.1f} s")

    def _rejoin(self) -> None:
        self._overrides.outdated()
        for member in self._members.values():
            member.want(Read.JOIN)

    def _propose(self, wishes: Iterable[tuple[Member, Record | None]]) -> None:
        for _ in range(_ROUNDS):
            pending = [(member, record) for member, record in wishes if record is not None]
            if not pending:
                return
            if any(record == Record() for _, record in pending):
                self._warn("Redis held a state that could not be read, which was dropped")
                self._rejoin()
            # Only the hosts that take part in a lease need to hear of it, and they keep reading.
            proposals = [
                Proposal(member.name, member.raw, record, _is_transition(member.raw, record))
                for member, record in pending
            ]
            found = self._scripts.swap(proposals, self._timing.now())
            wishes = [
                (member, member.learn(raw, {}))
                for (member, _), raw in zip(pending, found, strict=True)
            ]


def _is_transition(raw: bytes, new: Record) -> bool:
    old = Record.decode(raw)
    return old is None or old.epoch != new.epoch
