"""Some of a pool's hosts are in trouble, or none is."""

from collections import Counter
from typing import Any

from situations.world import NEVER, Answer, Serve, World, situation


def errors(w: World, start: float) -> float:
    w.run()
    return 1 - w.count(start)["good"] / w.count(start).total()


@situation(most=0, hosts="ab")
def rolling_restart(w: World) -> float:
    """Each host is down for 8 s in turn, and a refused call tries the other. Requests that fail."""
    lost = []

    def serve(host: str) -> Answer:
        return (0.001, "failed") if 0 <= w.now - {"a": 20, "b": 31}[host] < 8 else w.good(0.02)

    def request(tried: list[str]) -> None:
        def then(result: str, host: str) -> None:
            if result == "failed" and not tried:
                request([host])
            elif result != "good":
                lost.append(w.now)

        w.call(serve, 5, then, exclude=tried)

    w.arrivals(20, 0, 80, lambda: request([]))
    w.run()
    return len(lost)


@situation(most=0.02, hosts="abc")
def two_hosts_down(w: World) -> float:
    """Two of three refuse every call. Share of calls that do not succeed."""
    w.traffic(
        50, 0, 150, lambda host: (0.001, "failed") if host != "a" and w.now > 30 else w.good(0.05)
    )
    return errors(w, 30)


@situation(most=0.05, hosts="abc")
def shedding_host(w: World) -> float:
    """One of three refuses most of its calls at once. Share of calls that do not succeed."""

    def refuses(host: str) -> bool:
        return host == "b" and w.now > 30 and w.rng.random() < 0.8

    w.traffic(150, 0, 180, lambda host: (0.001, "failed") if refuses(host) else w.good(0.1))
    return errors(w, 30)


@situation(least=0.7, hosts="abcde")
def silent_host(w: World) -> float:
    """64 callers in a loop; one of five hosts goes silent. Good calls over the minute before's."""

    def caller(*_: Any) -> None:
        serve = lambda host: NEVER if host == "c" and w.now >= 60 else w.good(0.1)  # noqa: E731
        if w.now < 120:
            w.at(w.now + 0.001, lambda: w.call(serve, 30, caller))

    for n in range(64):
        w.at(n / 640, caller)
    w.run()
    return w.count(60)["good"] / w.count(0, 60)["good"]


def shares(w: World, rate: float, start: float, stop: float, serve: Serve) -> dict[str, float]:
    """Each host's share of the calls from `start` on."""
    calls: Counter[str] = Counter()

    def counted(host: str) -> Answer:
        calls[host] += w.now >= start
        return serve(host)

    w.traffic(rate, 0, stop, counted, timeout=60)
    w.run()
    return {host: count / calls.total() for host, count in calls.items()}


@situation((50, 0.3, 0), (200, 1.5, 0), (50, 0.3, 0.1), least=0.17, hosts="abcde")
def equal_hosts(w: World, rate: float, spread: float, failing: float) -> float:
    """Five hosts vary and fail alike. The least share."""
    serve = lambda _: (0.001, "failed") if w.rng.random() < failing else w.good(0.1, spread)  # noqa: E731
    return min(shares(w, rate, 0, 4000 / rate, serve).values())


@situation((3,), (200,), most=0.1, hosts="abc")
def slow_host(w: World, rate: float) -> float:
    """One of three turns ten times as slow. Its share."""
    return shares(
        w, rate, 60, 150, lambda host: w.good(0.2 if host == "b" and w.now > 30 else 0.02)
    )["b"]


@situation(least=0.3, hosts="abc")
def healed_host(w: World) -> float:
    """One of three hangs for a minute. Its share once its last calls have timed out."""
    return shares(
        w, 20, 180, 240, lambda host: NEVER if host == "b" and 30 < w.now < 90 else w.good(0.05)
    )["b"]
