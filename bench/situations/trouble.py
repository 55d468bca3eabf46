"""The dependency is in trouble."""

import math
from contextlib import suppress
from heapq import heappop, heappush
from statistics import fmean
from typing import Any

import tripcoil
from situations.world import NEVER, Answer, Serve, World, situation


@situation(most=20)
def first_try(w: World) -> float:
    """As in a user's first test: one failure after another for 0.9 s. Calls sent."""
    for n in range(900):
        w.at(n / 1000, lambda: w.call(lambda _: (1e-5, "failed")))
    w.run()
    return w.count()["failed"]


@situation(most=1.5)
def blip(w: World) -> float:
    """A busy cache stalls for 0.4 s, past its timeout. Seconds of calls rejected after."""
    w.traffic(1000, 0, 30, lambda _: NEVER if 10 <= w.now < 10.4 else w.good(0.001), timeout=0.1)
    return w.rejected(10.4) / 1000


def threads_left(
    w: World, incident: Serve, timeout: float, threads: int, rate: float, backlog: bool = False
) -> float:
    """The share of a five-minute incident in which an eighth of the caller's threads were free.

    Requests that find no thread wait in a backlog, or are lost.
    """
    waiting = 0

    def dispatch(result: str = "", _: Any = None) -> None:
        nonlocal waiting
        while result != "rejected" and waiting and w.running < threads:
            waiting -= 1
            w.call(incident if w.now >= 60 else lambda _: w.good(0.15), timeout, dispatch)

    def arrive() -> None:
        nonlocal waiting
        waiting += backlog or w.running < threads
        dispatch()

    free: list[bool] = []
    w.arrivals(rate, 0, 360, arrive)
    w.arrivals(5, 60, 360, lambda: free.append(w.running < threads * 7 / 8))
    w.run()
    return fmean(free)


@situation((32, 30), (16, 30), (200, 100), least=0.85)
def slow_dependency(w: World, threads: int, rate: float) -> float:
    """Answers take 15 s in place of 0.15 s, and none fails."""
    return threads_left(w, lambda _: w.good(15, 0.1), 60, threads, rate)


@situation((32, 30), (16, 10), least=0.85)
def slow_with_backlog(w: World, threads: int, rate: float) -> float:
    """The same, where a thread that comes free calls again at once."""
    return threads_left(w, lambda _: w.good(15, 0.1), 60, threads, rate, backlog=True)


@situation((1, 0), (0.3, 0.1), least=0.85)
def unevenly_slow(w: World, spread: float, quick: float) -> float:
    """The slow answers vary widely, or a share stay quick."""
    return threads_left(
        w, lambda _: w.good(0.15 if w.rng.random() < quick else 15, spread), 120, 32, 30
    )


@situation(least=0.95, adaptive=True, slow_call=1)
def creep_past_slow_call(w: World) -> float:
    """Latency creeps up to 15 s, which only the caller's patience makes harm."""
    return threads_left(w, lambda _: w.good(0.15 + (w.now - 60) / 20), 60, 32, 20, backlog=True)


@situation(least=0.8)
def most_calls_hang(w: World) -> float:
    """Seven calls in ten hang until their 15 s timeout."""
    return threads_left(w, lambda _: NEVER if w.rng.random() < 0.7 else w.good(0.15), 15, 32, 30)


@situation(most=1.3)
def start_in_a_hang(w: World) -> float:
    """A new breaker meets a hang. Timeouts, as a multiple of those in the first 30 s."""
    w.traffic(20, 0, 300, lambda _: NEVER, timeout=30)
    w.run()
    return w.count()["failed"] / 600


@situation(most=30)
def no_timeout(w: World) -> float:
    """Two calls a second never return, for ten minutes. Calls stuck, if it recovers."""
    w.traffic(2, 0, 1200, lambda _: NEVER if 60 <= w.now < 660 else w.good(0.05))
    return math.inf if w.rejected(900) else w.running


@situation(most=0.1)
def outer_timeout(w: World) -> float:
    """A hang, in which a deadline outside the breaker cancels each call. Share sent."""
    w.traffic(20, 0, 180, lambda _: (1, "cancelled") if w.now >= 60 else w.good(0.05))
    w.run()
    return w.count(60)["cancelled"] / w.count(60).total()


@situation(most=0.2)
def hang_among_ignored(w: World) -> float:
    """A hang, while calls that count as nothing go on, as a pool's connects do. Share sent."""

    def connect() -> None:
        with suppress(tripcoil.RejectedError):
            w.guard.acquire().ignore()

    w.traffic(10, 0, 180, lambda _: NEVER if w.now >= 60 else w.good(0.01), timeout=600)
    w.arrivals(10, 0, 180, connect)
    w.run()
    return w.count(60)["failed"] / w.count(60).total()


@situation(most=10)
def rare_calls(w: World) -> float:
    """One call each 20 s; after two good hours each hangs for 19 s. Failures before a rejection."""
    for when in range(0, 10800, 20):
        w.at(when, lambda: w.call(lambda _: NEVER if w.now >= 7200 else w.good(0.1), 19))
    w.run()
    first = min((at for at, result in w.log if result == "rejected"), default=math.inf)
    return w.count(0, first)["failed"]


@situation(least=0.85)
def long_overload(w: World) -> float:
    """Half as much again as the server can do, for ten minutes. Good calls over its capacity."""
    server = w.server(10, 0.1)
    w.traffic(50, 0, 60, server, timeout=10)
    w.traffic(150, 60, 660, server, timeout=10)
    w.run()
    return w.count(60)["good"] / (600 * 10 / 0.1046)


@situation(most=0.1)
def bounded_queue(w: World) -> float:
    """A server holds 30 calls, slows with load, and lets the rest time out. Share failed."""
    server, load = w.server(10, 0.08), [0.0, 0.0]
    ends: list[float] = []

    def serve(host: Any) -> Answer:
        while ends and ends[0] <= w.now:
            heappop(ends)
        load[:] = load[0] + (1 - 0.5 ** ((w.now - load[1]) / 5)) * (len(ends) / 10 - load[0]), w.now
        if len(ends) >= 30:
            return NEVER
        took = server(host)[0]
        heappush(ends, w.now + took)
        return took + w.good(0.08)[0] * min(9, max(0, 5 * load[0] - 5)), "good"

    w.traffic(50, 0, 60, serve, timeout=1.5)
    w.traffic(250, 60, 360, serve, timeout=1.5)
    w.run()
    done = w.count(60)
    return done["failed"] / (done["failed"] + done["good"]) if done["good"] > 300 * 90 else 1
