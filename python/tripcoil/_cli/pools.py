"""A store's pools, put together from what their hosts' states say of them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tripcoil import Breaker, State
from tripcoil._core import host_role, host_shares
from tripcoil._stats import SHADOW_STATS

Row = Mapping[str, Any]

INDENT = "  "
NO_ROLE = dict.fromkeys(("pool", "weight", "backup", "share"))

_UP = (State.CLOSED, State.DISABLED)
_SUMS = ("successes", "failures", "slow", "ignored", "rejected", "in_flight", "stalled", "share")
_HOSTS_MAX = 1000


def roles(breakers: Sequence[Breaker]) -> list[dict[str, Any]]:
    """Each breaker's place in a pool, or the same keys with None if it is in none."""
    found = [NO_ROLE.copy() for _ in breakers]
    members: dict[str, list[int]] = {}
    for index, breaker in enumerate(breakers):
        if role := host_role(breaker):
            found[index].update(zip(("pool", "weight", "backup"), role, strict=True))
            members.setdefault(role[0], []).append(index)
    for indexes in members.values():
        # A reader can meet hosts of both an old list and a new one, which may be too many.
        if len(indexes) <= _HOSTS_MAX:
            shares = host_shares(breakers[index] for index in indexes)
            for index, share in zip(indexes, shares, strict=True):
                found[index]["share"] = share
    return found


def by_pool(statuses: Iterable[Row]) -> dict[str, list[Row]]:
    pools: dict[str, list[Row]] = {}
    for status in statuses:
        if status.get("pool") is not None:
            pools.setdefault(status["pool"], []).append(status)
    return pools


def summary(name: str, hosts: Sequence[Row]) -> dict[str, Any]:
    """The row of the pool itself."""
    up = sum(host["state"] in _UP for host in hosts)
    row: dict[str, Any] = {
        "name": name,
        "state": "healthy" if up == len(hosts) else "degraded" if up else "down",
        "reason": f"{up}/{len(hosts)}_up",
    }
    for key in (*_SUMS, *SHADOW_STATS):
        values = [host[key] for host in hosts if host[key] is not None]
        row[key] = sum(values) if values else None
    return row


def outline(statuses: Sequence[Row]) -> list[Row]:
    """The rows of a table: each pool stands where its first host did, with its hosts below."""
    pools = by_pool(statuses)
    rows: list[Row] = []
    for status in statuses:
        name = status.get("pool")
        if name is None:
            rows.append(status)
        elif hosts := pools.pop(name, None):
            rows += [summary(name, hosts), *hosts]
    return rows


def indent(row: Row) -> str:
    return "" if row.get("pool") is None else INDENT
