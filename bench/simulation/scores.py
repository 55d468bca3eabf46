"""The policies that are compared, and their scores against an oracle."""

import asyncio
from collections.abc import Iterable, Mapping
from random import Random
from statistics import fmean
from typing import Any, NamedTuple

import tripcoil
from simulation.scenarios import ODD, draw
from simulation.world import Dependency, Policy, Tally, simulate, traffic

Settings = Mapping[str, Any] | None  # a breaker's, or no breaker


class Oracle(Policy):
    """Sees the dependency's health and its queue, but not the luck of a single call."""

    def __init__(self, dependency: Dependency) -> None:
        self.dependency = dependency

    def admit(self, now: float) -> float | None:
        """Sends unless the dependency is down, or its queue is a quarter of the timeout."""
        d = self.dependency
        return None if d.down(now) or d.wait(now) > d.scenario.timeout / 4 else now


class Tripcoil(Policy):
    """A real breaker on the simulation's clock."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.now = 0.0
        self.breaker = tripcoil.Breaker("simulated", clock=lambda: self.now, **settings)

    def admit(self, now: float) -> Any:
        """A permit, or None."""
        self.now = now
        try:
            return self.breaker.acquire()
        except tripcoil.RejectedError:
            return None

    def answered(self, ticket: Any, now: float) -> None:
        """Stops the call's clock."""
        self.now = now
        ticket._answered()

    def done(self, ticket: Any, now: float, ok: bool | None) -> None:
        """Records the outcome."""
        self.now = now
        if ok is None:
            ticket.record(asyncio.CancelledError())
        else:
            (ticket.succeed if ok else ticket.fail)()


class Score(NamedTuple):
    """A policy's mean over the seeds of one scenario."""

    goodput: float  # good calls, as a share of the oracle's; of no breaker's, for odd traffic
    avoided: float  # the way from no breaker's doomed calls and held workers (0) to the oracle's


def _score(mine: Tally, bare: Tally, best: Tally) -> Score:
    harms = zip(mine[1:], bare[1:], best[1:], strict=True)
    avoided = fmean(min(1, (b - m) / (b - o)) if b > o else 1 for m, b, o in harms)
    return Score(mine.good / best.good, avoided)


def _run(name: str, seed: int, policies: Iterable[Settings]) -> list[Score]:
    s = draw(name, seed)
    calls, watched = list(traffic(s, Random(f"calls/{name}/{seed}"))), Dependency(s)
    bare = simulate(Dependency(s), calls, [Policy()] * s.clients)
    best = bare if name in ODD else simulate(watched, calls, [Oracle(watched)] * s.clients)
    tallies = (
        bare
        if settings is None
        else simulate(Dependency(s), calls, [Tripcoil(settings) for _ in range(s.clients)])
        for settings in policies
    )
    return [_score(tally, bare, best) for tally in tallies]


def measure(name: str, seeds: Iterable[int], policies: Mapping[str, Settings]) -> dict[str, Score]:
    """Each policy's score in one scenario."""
    runs = zip(*(_run(name, seed, policies.values()) for seed in seeds), strict=True)
    means = (Score(*map(fmean, zip(*scores, strict=True))) for scores in runs)
    return dict(zip(policies, means, strict=True))
