"""The scripts that run in Redis, and their requests and replies. Any of them may be run twice."""

from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from importlib.resources import files
from typing import Any, NamedTuple

from tripcoil._fleet.clients import TIMEOUT
from tripcoil._fleet.connection import Link, Script
from tripcoil._fleet.keys import Keys
from tripcoil._fleet.record import Record

# A proposal that took longer than this to reach Redis rests on stale facts, and is dropped.
_PROPOSAL_MS = round(TIMEOUT * 1000)
# So that a host that was cut off learns of a reset, and does not put back the state before it.
_RESET_KEPT_MS = 30 * 86_400_000
# Breakers in one request, which keeps a script from blocking Redis for more than a few ms.
BATCH = 200
# Stands among the names that have changed for any change of overrides. No name is encoded so.
OVERRIDES_CHANGED = b"#overrides"


def _load(name: str) -> Script:
    folder = files(__package__) / "lua"
    return Script("".join((folder / f"{part}.lua").read_text() for part in ("prelude", name)))


_EXCHANGE, _SWAP, _INSPECT, _LIST = map(_load, ("exchange", "swap", "inspect", "list"))
_OVERRIDES, _OVERRIDE = map(_load, ("overrides", "override"))


class Read(IntEnum):
    STATE = 1
    WINDOW = 2  # and every host's row, unless another host has only just read them
    JOIN = 3  # and this host's row; also lists the breaker and renews its keys


class Caller(NamedTuple):
    host: str
    agent: str
    claim_ms: int
    cursor: bytes


class Reading(NamedTuple):
    raw: bytes
    own_row: bytes
    rows: dict[bytes, bytes]


class Exchanged(NamedTuple):
    now: int
    serving: int  # 0 if another agent serves this host
    claimed_until: int  # this agent's claim as Redis had it before, or 0
    hosts: int
    host_was_listed: int
    healed: int
    cursor: bytes
    changed: list[bytes]
    readings: list[Reading]


class Proposal(NamedTuple):
    name: str
    raw: bytes
    record: Record
    announce: bool


class Stored(NamedTuple):
    """An override, which is empty once it has been unset."""

    raw: bytes = b""
    changed_at: int = 0


class Inspected(NamedTuple):
    now: int
    listed: bool
    raw: bytes
    rows: dict[bytes, bytes]
    hosts: set[bytes]

    @property
    def exists(self) -> bool:
        return self.listed or bool(self.raw)


def _pairs(flat: list[bytes]) -> dict[bytes, bytes]:
    return dict(zip(flat[::2], flat[1::2], strict=True))


def _time(raw: bytes) -> int:
    return int(raw) if raw.isdigit() and len(raw) <= 14 else 0


class Scripts:
    """One namespace in one Redis. Breakers' names are in their encoded form."""

    def __init__(self, link: Link, keys: Keys) -> None:
        self._link = link
        self._keys = keys

    def exchange(
        self,
        caller: Caller,
        rows: Sequence[tuple[str, str]],
        reads: Sequence[tuple[str, Read, str]],
    ) -> Exchanged:
        """Write each (name, row), and then read each (name, what, the shape if joining)."""
        keys = self._keys
        names = [keys.changes, keys.hosts, keys.names, keys.agent(caller.host)]
        values: list[str | bytes | int] = [*caller, len(rows)]
        for name, row in rows:
            names.append(keys.window(name))
            values.append(row)
        for name, read, shape in reads:
            names += keys.state(name), keys.window(name)
            values += name, int(read), shape
        reply = Exchanged(*self._link.run(_EXCHANGE, names, values))
        found: list[Any] = reply.readings
        readings = [Reading(raw, own_row, _pairs(flat)) for raw, own_row, flat in found]
        return reply._replace(readings=readings)

    def swap(self, proposals: Sequence[Proposal], now: int) -> list[bytes]:
        """Replace each record that is still `raw`, and return what each is afterwards."""
        names = [self._keys.changes, self._keys.manual]
        values: list[str | bytes | int] = [now + _PROPOSAL_MS]
        for name, raw, record, announce in proposals:
            names.append(self._keys.state(name))
            needed_until = max(record.until, record.reset_at + _RESET_KEPT_MS)
            kept_for = -1 if record.manual else max(needed_until - now, 0)
            values += name, raw, record.encode(), kept_for, int(announce)
        return list(self._link.run(_SWAP, names, values))

    def inspect(self, names: Sequence[str]) -> Iterator[Inspected]:
        """What Redis holds of each breaker, in order."""
        done = 0
        while batch := names[done : done + BATCH]:
            keys = [self._keys.names, self._keys.hosts]
            for name in batch:
                keys += self._keys.state(name), self._keys.window(name)
            now, hosts, found = self._link.run(_INSPECT, keys, batch)
            alive = set(hosts)
            for listed, raw, flat in found:
                yield Inspected(now, bool(listed), raw, _pairs(flat), alive)
            done += len(found)

    def overrides(self, known: Mapping[bytes, Stored] | None = None) -> dict[bytes, Stored]:
        """Each name's override. An agent gives those that it knows, in case Redis has lost them."""
        keys = [self._keys.overrides, self._keys.changes]
        values: list[str | bytes | int] = [] if known is None else [OVERRIDES_CHANGED]
        for name, stored in (known or {}).items():
            values += name, *stored
        fields = _pairs(self._link.run(_OVERRIDES, keys, values))
        return {
            name: Stored(fields.get(name, b""), _time(fields.get(b"#" + name, b"")))
            for name in sorted({field.removeprefix(b"#") for field in fields})
        }

    def override(self, name: str, old: bytes, new: bytes) -> bool:
        """Replace a name's override if it is still `old`."""
        keys = [self._keys.overrides, self._keys.changes]
        return bool(self._link.run(_OVERRIDE, keys, [name, old, new, OVERRIDES_CHANGED]) == new)

    def names(self) -> set[bytes]:
        recent, manual = self._link.run(_LIST, [self._keys.names, self._keys.manual], [])
        return {*recent, *manual}
