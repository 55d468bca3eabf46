"""Compare no breaker, circuitbreaker and tripcoil while a service's payments turn slow."""

import argparse
import asyncio
import gc
import resource
from http import HTTPStatus
from pathlib import Path

import plot
from experiment import CATALOG_RATE, Experiment, Result, Timeline
from service import GUARDS

SLOW = 0.25  # seconds that a catalog request takes only if it has waited for a thread
ROW = "{:16}{:>12}{:>12}{:>10}{:>13}{:>13}"
HEADINGS = ["/catalog", "p99 before", "p99 during", "slow for", "answered", "most stuck"]


def summary(result: Result, timeline: Timeline) -> str:
    before = result.catalog_p99(0, timeline.slow_from)
    during = result.catalog_p99(timeline.slow_from, timeline.slow_until)
    answered = sum(request.status == HTTPStatus.OK for request in result.catalog)
    return ROW.format(
        result.guard,
        f"{before * 1000:,.1f} ms",
        f"{during * 1000:,.1f} ms",
        f"{sum(each.latency > SLOW for each in result.catalog) / CATALOG_RATE:.1f} s",
        f"{answered}/{len(result.catalog)}",
        max(count for _, count in result.stuck),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--seconds",
        type=int,
        nargs=3,
        default=[8, 45, 7],
        metavar=("BEFORE", "DURING", "AFTER"),
        help="the length of each phase (8 45 7)",
    )
    parser.add_argument("--picture", type=Path, default="slow-dependency.png", metavar="PNG")
    args = parser.parse_args()
    if min(args.seconds) < 1:
        parser.error("each phase needs at least 1 second")
    before, during, after = args.seconds
    timeline = Timeline(before, before + during, before + during + after)

    # While the shop's threads are stuck, thousands of connections wait for them.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    # A collection here would pause the load generator, and be counted as the shop's latency.
    gc.disable()

    print(f"{len(GUARDS)} runs of {timeline.end} s; payments are slow for {during} s of each.")
    print(ROW.format(*HEADINGS), flush=True)
    results = []
    for guard in GUARDS:
        results.append(asyncio.run(Experiment(guard, timeline).run()))
        print(summary(results[-1], timeline), flush=True)
    plot.draw(results, timeline, args.picture)
    print(f"Drew {args.picture}")


if __name__ == "__main__":
    main()
