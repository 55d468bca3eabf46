"""What a situation is played in, and the list of them."""

import math
from asyncio import CancelledError
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from heapq import heappop, heappush, heapreplace
from itertools import count
from random import Random
from typing import Any, NamedTuple

import tripcoil

Answer = tuple[float, str]  # after how long, and "good", "failed" or "cancelled"
Serve = Callable[[Any], Answer]  # gets the pool's host, or None; runs only for an admitted call
NEVER: Answer = (math.inf, "failed")


class World:
    """A clock, a queue of events and one guard: a breaker, or a pool of one-letter hosts."""

    def __init__(self, seed: int, hosts: str, settings: Mapping[str, Any]) -> None:
        self.now, self.rng, self.running = 0.0, Random(seed), 0
        self.events: list[tuple[float, int, Callable[[], Any]]] = []
        self.order = count()
        self.log: list[tuple[float, str]] = []  # when each call began, and its result
        options = {"clock": lambda: self.now, **settings}
        self.guard: Any = (
            tripcoil.Pool("pool", list(hosts), **options)
            if hosts
            else tripcoil.Breaker("breaker", **options)
        )

    def at(self, when: float, action: Callable[[], Any]) -> None:
        heappush(self.events, (when, next(self.order), action))

    def run(self, until: float = 1e6) -> None:
        while self.events and self.events[0][0] <= until:
            when, _, action = heappop(self.events)
            self.now = max(self.now, when)
            action()

    def arrivals(self, rate: float, start: float, stop: float, action: Callable[[], Any]) -> None:
        while (start := start + self.rng.expovariate(rate)) < stop:
            self.at(start, action)

    def good(self, seconds: float, spread: float = 0.3) -> Answer:
        return seconds * self.rng.lognormvariate(0, spread), "good"

    def server(self, slots: int, work: float) -> Serve:
        """Serves a first-come queue, and still does the work of calls that have timed out."""
        free = [0.0] * slots

        def serve(_: Any) -> Answer:
            done = max(free[0], self.now) + self.good(work)[0]
            heapreplace(free, done)
            return done - self.now, "good"

        return serve

    def call(self, serve: Serve, timeout: float = math.inf, then: Any = None, **pick: Any) -> None:
        start, host = self.now, None

        def finish(result: str) -> None:
            self.log.append((start, result))
            if then:
                then(result, host)

        try:
            permit = self.guard.acquire(**pick)
        except tripcoil.RejectedError:
            finish("rejected")
            return
        host = getattr(permit, "host", None)
        took, result = serve(host)
        if took > timeout:
            took, result = timeout, "failed"
        self.running += 1

        def end() -> None:
            self.running -= 1
            errors = {"good": None, "failed": OSError(), "cancelled": CancelledError()}
            permit.record(errors[result])
            finish(result)

        self.at(start + took, end)

    def traffic(self, rate: float, start: float, stop: float, serve: Serve, **options: Any) -> None:
        self.arrivals(rate, start, stop, lambda: self.call(serve, **options))

    def batch(self, threads: int, start: float, over: float, items: int, serve: Serve) -> None:
        """Threads start one by one, and each takes the next item as soon as it is free."""
        left = iter(range(items))

        def work(*_: Any) -> None:
            if next(left, None) is not None:
                self.at(self.now + 1e-4, lambda: self.call(serve, 600, work))

        for thread in range(threads):
            self.at(start + over * thread / threads, work)

    def count(self, start: float = 0, stop: float = math.inf) -> Counter[str]:
        return Counter(r for at, r in self.log if start <= at < stop)

    def rejected(self, start: float = 0) -> int:
        self.run()
        return self.count(start)["rejected"]


Play = Callable[..., float]


class Situation(NamedTuple):
    """What is played, with which arguments, and the bounds of its figure."""

    play: Play
    arguments: Sequence[float]
    least: float
    most: float
    hosts: str
    settings: Mapping[str, Any]

    def worst(self, seeds: Sequence[int]) -> float:
        """The figure that is nearest to its bound, or furthest beyond it."""
        worlds = (World(seed, self.hosts, self.settings) for seed in seeds)
        return (min if self.least else max)(self.play(w, *self.arguments) for w in worlds)


SITUATIONS: dict[str, Situation] = {}


def situation(
    *variants: Sequence[float],
    least: float = 0,
    most: float = math.inf,
    hosts: str = "",
    **settings: Any,
) -> Callable[[Play], Play]:
    """Lists a situation, once for each of `variants`, which are its arguments."""

    def add(play: Play) -> Play:
        for arguments in variants or [()]:
            name = "-".join([play.__name__, *map(str, arguments)])
            SITUATIONS[name] = Situation(play, arguments, least, most, hosts, settings)
        return play

    return add
