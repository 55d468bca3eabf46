"""Scores breakers' decisions in the simulation, and charts them: `make bench-decisions`."""

import argparse
import logging
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import fmean

from chart import COLOURS
from matplotlib.figure import Figure
from simulation.scenarios import HARMFUL, HARMLESS, MORE_TROUBLE, ODD, SIXTEEN_CLIENTS
from simulation.scores import Score, Settings, measure
from situations import SITUATIONS

POLICIES: dict[str, Settings] = {
    "no breaker": None,
    "fixed rules": {"adaptive": False},
    "default": {},
}
STANDARD = HARMLESS + HARMFUL
ALL = (*STANDARD, *SIXTEEN_CLIENTS, *ODD, *MORE_TROUBLE)

Scores = dict[str, dict[str, Score]]  # by scenario, then by policy


def score(name: str, seeds: range) -> dict[str, Score]:
    """One scenario's scores. The many further kinds get a tenth of the seeds."""
    return measure(name, seeds[::10] if name in ODD | MORE_TROUBLE else seeds, POLICIES)


def within_bounds(name: str, seeds: range) -> bool:
    """Plays a situation on half of the seeds, and prints its worst figure."""
    situation = SITUATIONS[name]
    worst = situation.worst(seeds[::2])
    right = situation.least <= worst <= situation.most
    bound = f"at least {situation.least}" if situation.least else f"at most {situation.most}"
    print(f"{name:28}{worst:10.4g}  {bound:15}{'' if right else 'WRONG'}", flush=True)
    return right


def summarise(scores: Scores) -> None:
    """Prints the manual's table."""
    print("\n| |", " | ".join(POLICIES), "|\n|---" + "|---" * len(POLICIES) + "|")
    rows: tuple[tuple[str, Iterable[str], str, Callable[[list[float]], float]], ...] = (
        ("mean goodput", STANDARD, "goodput", fmean),
        ("worst scenario", STANDARD, "goodput", min),
        ("harm avoided", HARMFUL, "avoided", fmean),
        ("odd traffic, mean", ODD, "goodput", fmean),
        ("odd traffic, worst", ODD, "goodput", min),
        ("more trouble, mean", MORE_TROUBLE, "goodput", fmean),
        ("more trouble, worst", MORE_TROUBLE, "goodput", min),
        *(
            (f"16 clients, {n[:-3].replace('_', ' ')}", [n], "goodput", min)
            for n in SIXTEEN_CLIENTS
        ),
    )
    for title, names, field, combine in rows:
        cells = (combine([getattr(scores[n][p], field) for n in names]) for p in POLICIES)
        print(f"| {title} |", " | ".join(f"{cell:.3f}" for cell in cells), "|")


def draw(scores: Scores, path: Path) -> None:
    """Goodput and harm avoided in the standard scenarios."""
    figure = Figure(figsize=(9, 4.6), layout="constrained")
    goodput, avoided = figure.subplots(1, 2, sharey=True)
    for axes, field, names, title in (
        (goodput, "goodput", STANDARD, "Good calls, as a share of an oracle's"),
        (avoided, "avoided", HARMFUL, "Harm avoided, from no breaker to the oracle"),
    ):
        for index, policy in enumerate(POLICIES):
            values = [getattr(scores[name][policy], field) for name in names]
            rows = [STANDARD.index(name) + 0.14 * (index - 1) for name in names]
            axes.scatter(values, rows, color=COLOURS[policy], label=policy, s=30, zorder=2)
        axes.set_title(title, fontsize=11)
        axes.grid(axis="y", color="#e8e8e8")
        axes.spines[["top", "right"]].set_visible(False)
    goodput.set_yticks(range(len(STANDARD)), [name.replace("_", " ") for name in STANDARD])
    goodput.invert_yaxis()
    avoided.legend(loc="upper center", frameon=True)
    figure.savefig(path, dpi=110)


def main() -> None:
    """Runs every scenario and situation on the seeds that were asked for."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=1001)
    parser.add_argument("--seeds", type=int, default=20, help="how many")
    parser.add_argument("--chart", type=Path, help="where to draw the chart")
    parser.add_argument("--only", nargs="+", metavar="SCENARIO", choices=ALL, help="and no summary")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    print(f"{'goodput, harm avoided':22}", *(f"{policy:>14}" for policy in POLICIES))
    names, scores = arguments.only or ALL, {}
    with ProcessPoolExecutor(initializer=logging.disable) as pool:  # Breakers open on purpose.
        rows = pool.map(partial(score, seeds=seeds), names)
        for name, row in zip(names, rows, strict=True):
            scores[name] = row
            cells = (f"{s.goodput:8.4f} {s.avoided:5.2f}" for s in row.values())
            print(f"{name:22}", *cells, flush=True)
        if arguments.only:
            return
        wrong = list(pool.map(partial(within_bounds, seeds=seeds), SITUATIONS)).count(False)
    summarise(scores)
    if arguments.chart:
        draw(scores, arguments.chart)
    if wrong:
        sys.exit(f"{wrong} situations are out of bounds")


if __name__ == "__main__":
    main()
