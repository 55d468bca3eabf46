"""No call would be harmed without a breaker, so the figure is the calls that are rejected."""

from typing import Any

from situations.world import NEVER, World, situation


@situation((0.002,), (0.05,), (0.3,), most=0)
def bad_item(w: World, failing: float) -> float:
    """A job of 2,000 items. Every 300th always fails, and is tried ten times without a pause."""

    def go(item: int, tries: int) -> None:
        def then(result: str, _: Any) -> None:
            again = result == "failed" and tries < 10
            if item < 2000:
                w.at(w.now + 1e-4, lambda: go(item, tries + 1) if again else go(item + 1, 1))

        w.call(lambda _: w.good(0.05) if item % 300 else (failing, "failed"), 30, then)

    go(1, 1)
    return w.rejected()


@situation(most=0)
def producer(w: World) -> float:
    """After a trickle, 1,000 jobs at 200 a second go to a server that does 80. All end in time."""
    server = w.server(4, 0.05)
    w.traffic(5, 0, 60, server, timeout=30)
    w.traffic(200, 60, 65, server, timeout=30)
    return w.rejected()


@situation(most=0)
def thread_pool(w: World) -> float:
    """After a trickle, 64 threads start over two seconds and work through 5,000 items."""
    server = w.server(4, 0.05)
    w.traffic(5, 0, 60, server, timeout=30)
    w.batch(64, 60, 2, 5000, server)
    return w.rejected()


@situation(most=0)
def fan_out(w: World) -> float:
    """Each minute 500 calls leave within half a second. A tenth of them fail, and return first."""
    server = w.server(10, 0.05)
    w.traffic(5, 0, 330, server, timeout=30)
    for start in range(30, 330, 60):
        w.traffic(
            1000,
            start,
            start + 0.5,
            lambda _: (0.002, "failed") if w.rng.random() < 0.1 else server(_),
            timeout=30,
        )
    return w.rejected()


@situation(most=0)
def server_pause(w: World) -> float:
    """The server stops for three seconds, and then answers everyone."""
    w.traffic(
        50,
        0,
        90,
        lambda _: w.good(0.02) if not 60 <= w.now < 63 else (63.02 - w.now, "good"),
        timeout=30,
    )
    return w.rejected()


@situation(most=0)
def caller_pause(w: World) -> float:
    """The caller freezes for 20 s with ten calls out, and calls again before it reads them."""
    w.traffic(50, 0, 60, lambda _: w.good(0.02))
    for _ in range(10):
        w.at(61, lambda: w.call(lambda _: (20.01, "good")))
    w.traffic(20_000, 81, 81.01, lambda _: w.good(0.02))
    return w.rejected()


@situation(most=0)
def longer_calls(w: World) -> float:
    """Quick look-ups, then four-second reports, then a batch of minute-long ones."""
    w.traffic(10, 0, 30, lambda _: w.good(0.02), timeout=600)
    w.traffic(7, 30, 60, lambda _: w.good(4, 0.05), timeout=600)
    w.batch(32, 70, 0, 200, lambda _: w.good(60))
    return w.rejected()


@situation(most=0)
def callers_leave(w: World) -> float:
    """Every three seconds a viewer opens 30 slow panels and moves on, which cancels them."""
    w.traffic(3, 0, 400, lambda _: w.good(0.1), timeout=30)
    for start in range(100, 400, 3):
        w.traffic(3000, start, start + 0.01, lambda _: (0.7, "cancelled"))
    return w.rejected()


@situation(most=0)
def impatient_caller(w: World) -> float:
    """Most calls come from one caller whose timeout is far below the usual latency."""
    w.traffic(2, 0, 420, lambda _: w.good(2), timeout=60)
    w.traffic(5, 120, 420, lambda _: w.good(2), timeout=0.1)
    return w.rejected()


@situation((1,), (1e-9,), most=0)
def long_after_an_outage(w: World, rate: float) -> float:
    """An outage ends, a few calls follow or none, and then come hourly bursts of 50."""
    w.traffic(2, 0, 100, lambda _: (0.002, "failed") if w.now >= 60 else w.good(0.05))
    w.traffic(rate, 199, 209, lambda _: w.good(0.05))
    for hour in range(1, 6):
        w.traffic(5000, 3600 * hour, 3600 * hour + 0.01, lambda _: w.good(0.05))
    return w.rejected(3600)


@situation((32, 1, 10), (8, 0, 10), (4, 0, 20), (16, 30, 20), (64, 5, 2), (200, 1, 30), most=0)
def long_batch(w: World, threads: int, over: float, rate: float) -> float:
    """After quick calls at some rate, threads start over some seconds on minute-long ones."""
    w.traffic(rate, 0, 60, lambda _: w.good(0.02))
    w.batch(threads, 60, over, 6 * threads, lambda _: w.good(60))
    return w.rejected()


@situation((1,), (16,), most=0)
def batch_turns_long(w: World, threads: int) -> float:
    """A batch's items go from 50 ms to 30 s."""
    w.batch(threads, 0, 0.1, 220 * threads, lambda _: w.good(0.05 if w.now < 10 else 30))
    return w.rejected()


@situation((0.3, 0.2), (2, 0.5), (30, 0.02), (20, 0.8), (5, 0.9), most=0)
def mixed_lengths(w: World, rate: float, share: float) -> float:
    """A share of the calls take 20 s, and the others 50 ms."""
    w.traffic(rate, 0, 4000 / rate, lambda _: w.good(20 if w.rng.random() < share else 0.05, 0.5))
    return w.rejected()


@situation((2, 0.5), (30, 0.5), most=0)
def long_calls_join(w: World, rate: float, share: float) -> float:
    """The same, where all calls were quick for the first minute."""
    w.traffic(rate, 0, 200, lambda _: w.good(20 if w.now > 60 and w.rng.random() < share else 0.05))
    return w.rejected()


@situation(most=0)
def creep(w: World) -> float:
    """Latency grows a hundredfold over a minute."""
    w.traffic(20, 0, 220, lambda _: w.good(0.15 * 100 ** min(1, max(0, w.now / 60 - 1))))
    return w.rejected()


@situation((0.1, 200), (0.2, 50), most=0)
def dead_shard(w: World, share: float, rate: float) -> float:
    """A share of the calls time out, and the others are well."""
    serve = lambda _: NEVER if w.now > 20 and w.rng.random() < share else w.good(0.05)  # noqa: E731
    w.traffic(rate, 0, 10_000 / rate, serve, timeout=5)
    return w.rejected()


@situation(most=0)
def slow_errors_come_first(w: World) -> float:
    """A new breaker's calls take a minute, but a tenth of them fail within seconds."""
    w.traffic(5, 0, 300, lambda _: (5, "failed") if w.rng.random() < 0.1 else w.good(60))
    return w.rejected()


@situation(most=0)
def batch_after_an_outage(w: World) -> float:
    """Half a minute after an outage, 64 threads build a queue."""
    server = w.server(4, 0.05)
    w.traffic(10, 0, 120, lambda host: (0.002, "failed") if 60 <= w.now < 90 else server(host))
    w.batch(64, 120, 0.5, 3000, server)
    return w.rejected(120)


@situation(most=0, adaptive=True, slow_call=120)
def patient_caller(w: World) -> float:
    """Minute-long calls start at the rate of earlier quick ones, within `slow_call`."""
    w.traffic(10, 0, 300, lambda _: w.good(0.1 if w.now < 60 else 60, 0.1))
    return w.rejected()
