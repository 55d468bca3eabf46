"""Draws each run's catalog latency above its stuck calls."""

from collections.abc import Sequence
from pathlib import Path

from experiment import Result, Timeline
from matplotlib.figure import Figure
from payments import STUCK_AFTER
from service import THREADS

COLOURS = ["#555555", "#d55e00", "#0072b2", "#009e73"]
LATENCY_TICKS = {0.001: "1 ms", 0.01: "10 ms", 0.1: "100 ms", 1: "1 s", 10: "10 s"}


def draw(results: Sequence[Result], timeline: Timeline, path: Path) -> None:
    figure = Figure(figsize=(12, 5.2), dpi=120, layout="constrained")
    figure.suptitle("Payments turn slow (shaded). Does the rest of the service keep answering?")
    grid = figure.subplots(
        2, len(results), sharex=True, sharey="row", squeeze=False, height_ratios=[3, 2]
    )
    for result, colour, (latency, stuck) in zip(results, COLOURS, grid.T, strict=True):
        latency.set_title(result.guard, color=colour, fontweight="bold")
        due, seconds, _ = zip(*result.catalog, strict=True)
        latency.plot(due, seconds, ".", markersize=2, color=colour)
        times, counts = zip(*result.stuck, strict=True)
        stuck.fill_between(times, counts, step="post", color=colour, alpha=0.8, linewidth=0)
        stuck.axhline(THREADS, color="black", linestyle=":", linewidth=1)
        stuck.set_xlabel("seconds")
        for axes in (latency, stuck):
            axes.axvspan(timeline.slow_from, timeline.slow_until, color="#fdf0d5", zorder=0)
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(axis="y", alpha=0.25)

    latency, stuck = grid[:, 0]
    latency.set(yscale="log", ylim=(0.001, 40), ylabel="latency of the unrelated\nendpoint")
    latency.set_yticks(list(LATENCY_TICKS), list(LATENCY_TICKS.values()))
    latency.minorticks_off()
    stuck.set(xlim=(0, timeline.end), ylim=(0, THREADS + 7), yticks=range(0, THREADS + 1, 8))
    stuck.set_ylabel(f"payment calls stuck\nfor over {STUCK_AFTER} s")
    stuck.annotate(f"all {THREADS} worker threads", (timeline.end / 50, THREADS + 1.5), fontsize=9)
    figure.align_ylabels()
    figure.savefig(path)
