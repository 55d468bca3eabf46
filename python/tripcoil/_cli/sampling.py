"""Rates of calls, from the differences between samples of a store's lifetime counts."""

import time
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from tripcoil import Breaker, Store
from tripcoil._cli import shadow
from tripcoil._cli.errors import describe
from tripcoil._cli.pools import by_pool, summary
from tripcoil._cli.target import UNSHARED, Status, read_all, statuses_of
from tripcoil._cli.text import shown

HISTORY = 60


class Traffic(NamedTuple):
    """Calls per second over one interval. `calls` are those that were admitted and have ended."""

    calls: float
    failed: float
    slow: float
    rejected: float


@dataclass
class Watched:
    status: Status
    history: deque[Traffic] = field(default_factory=lambda: deque(maxlen=HISTORY))

    def advance(self, status: Status, seconds: float) -> None:
        def rate(*keys: str) -> float:
            return max(0, sum(int(status[key] - self.status[key]) for key in keys)) / seconds

        calls = rate("successes", "failures", "ignored")
        self.history.append(Traffic(calls, rate("failures"), rate("slow"), rate("rejected")))
        self.status = status


def _troubles(store: Store, breakers: list[Breaker]) -> str | None:
    """One line for all that keeps the table from showing what workers do."""
    conflicting = [
        each.name
        for each in breakers
        if each._overrides() and any(conflict for _, _, conflict in each._variants())
    ]
    parts = [
        f"workers of {shown(names[0])}{' and others' * (len(names) > 1)} {trouble}"
        for names, trouble in [(store._unshared(), UNSHARED), (conflicting, "ignore an override")]
        if names
    ]
    return f"{'; '.join(parts)}: see tripcoil status" if parts else None


class Monitor:
    """Opens the file for each sample, so that it follows a store that was removed and remade."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.breakers: dict[str, Watched] = {}
        self.pools: dict[str, Watched] = {}
        self.problem: str | None = None
        self.evidence: str | None = None
        self._store_id: int | None = None
        self._sampled_at = 0.0
        self._sample()

    def refresh(self) -> None:
        try:
            self._sample()
        except OSError as error:
            self.breakers, self.pools, self.problem = {}, {}, describe(error)
            self.evidence = None

    def _sample(self) -> None:
        store = Store._view(self.path)
        breakers, damage = read_all(store)
        known = self.breakers if store._id == self._store_id else {}
        now = time.monotonic()
        self.breakers = {}
        for breaker, status in zip(breakers, statuses_of(breakers), strict=True):
            if watched := known.get(breaker.name):
                watched.advance(status, now - self._sampled_at)
            self.breakers[breaker.name] = watched or Watched(status)
        self._sum_pools(self.pools if known else {})
        self.evidence = shadow.sentence(
            self.breakers[each.name].status for each in breakers if each.settings["shadow"]
        )
        self.problem = damage[0] if damage else _troubles(store, breakers)
        self._store_id, self._sampled_at = store._id, now

    def _sum_pools(self, known: dict[str, Watched]) -> None:
        """Once a pool has had calls, a host's share is of those, not of its turns."""
        self.pools = {}
        for name, statuses in by_pool(each.status for each in self.breakers.values()).items():
            pool = self.pools[name] = known.get(name) or Watched({})
            pool.status = summary(name, statuses)
            hosts = [self.breakers[status["name"]] for status in statuses]
            sampled = [host for host in hosts if host.history]
            if not sampled:
                continue
            total = Traffic(*map(sum, zip(*(host.history[-1] for host in sampled), strict=True)))
            pool.history.append(total)
            for host in sampled if total.calls else []:
                host.status = {**host.status, "share": host.history[-1].calls / total.calls}

    def __len__(self) -> int:
        """The rows of its table."""
        return len(self.breakers) + len(self.pools)
