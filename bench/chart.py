"""The README's chart of the time per guarded call."""

import platform
from pathlib import Path

from matplotlib.figure import Figure
from python_calls import PEERS

# Of each policy, in the charts of decisions.
COLOURS = {
    "no breaker": "#b0b0b0",
    "pybreaker": "#d9a441",
    "fixed rules": "#6f8fb5",
    "default": "#1b7f5c",
}


def draw(times: dict[str, float], path: Path) -> None:
    grey, ours, theirs = "#b0b0b0", "#1b7f5c", "#6f8fb5"
    bars = [
        ("bare call", times["call bare"], grey),
        ("tripcoil", times["call private"], ours),
        ("tripcoil, in a store", times["call shared"], ours),
        ("empty decorator", times["call empty"], grey),
        ("tripcoil, timed with stalls and bulkhead", times["everything private"], ours),
        *((peer, times[f"call {peer}"], theirs) for peer in PEERS),
    ]
    labels, values, colours = zip(*sorted(bars, key=lambda bar: -bar[1]), strict=True)
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(labels, values, color=colours), fmt="{:,.0f} ns", padding=4)
    axes.set_title(f"One successful call through a decorator, CPython {platform.python_version()}")
    axes.set_xticks([])
    axes.margins(x=0.12)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=110)
