"""What `top` shows. Only the rows in view are rendered, and names are never read as markup."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions
from rich.text import Text

from tripcoil import State
from tripcoil._cli.columns import COLUMNS, GAP, Column, applicable, duration, fit
from tripcoil._cli.pools import indent
from tripcoil._cli.sampling import HISTORY, Monitor, Traffic, Watched
from tripcoil._cli.text import shown

# In the order that they need an operator.
_STYLES = {
    State.OPEN: "bold red",
    State.HALF_OPEN: "bold yellow",
    State.FORCED_OPEN: "bold magenta",
    State.DISABLED: "cyan",
    State.CLOSED: "green",
}
_URGENCY = {state: rank for rank, state in enumerate(_STYLES)}
_POOL_STYLES = {"down": "bold red", "degraded": "bold yellow", "healthy": "green"}

_LEGEND = Text.assemble(
    ("calls", "green"), "  ", ("failing or slow", "yellow"), "  ", ("x rejected", "red")
)

_NAME_ROOM = 32  # beyond this, a name gets only what the rest leaves
_HISTORY_MIN = 10
_TROUBLED_SHARE = 0.1
_FRAME_LINES = 3  # the summary, the headings and the keys


def _per_second(rate: float) -> str:
    if rate >= 99_999.5:
        return f"{rate / 1e6:.1f}M" if rate >= 999_500 else f"{rate / 1e3:.0f}k"
    return f"{rate:.1f}" if 0 < rate < 9.95 else f"{rate:.0f}"


_IN_SHADOW = {
    Column("shadow_failures", "SH-FAIL", str, 2): 7,
    Column("shadow_successes", "SH-OK", str, 2): 7,
    Column("shadow_failure_seconds", "SH-WAIT", duration, 4): 7,
}
# Widths are fixed, so that the table holds still.
_WIDTHS = {
    COLUMNS["state"]: 11,
    COLUMNS["reason"]: 17,
    COLUMNS["state_age"]: 6,
    COLUMNS["retry_after"]: 8,
    COLUMNS["share"]: 5,
    Column("calls_per_second", "CALLS/S", _per_second, 1): 7,
    Column("rejected_per_second", "REJ/S", _per_second, 3): 5,
    **_IN_SHADOW,
    COLUMNS["failure_rate"]: 5,
    COLUMNS["slow_rate"]: 5,
    COLUMNS["latency_p50"]: 7,
    COLUMNS["latency_p99"]: 7,
    COLUMNS["in_flight"]: 7,
    COLUMNS["limit"]: 5,
    COLUMNS["limit_reason"]: 10,
    COLUMNS["usual_latency"]: 7,
    COLUMNS["usual_failure_rate"]: 6,
    COLUMNS["stalled"]: 7,
    COLUMNS["last_error"]: 20,
}
# Shown only while some breaker has them.
_OPTIONAL = (
    "latency_p50",
    "latency_p99",
    "last_error",
    "share",
    "in_flight",
    "limit",
    "limit_reason",
    "usual_latency",
    "usual_failure_rate",
    "stalled",
)


def _row(watched: Watched) -> dict[str, Any]:
    last = watched.history[-1] if watched.history else None
    return {
        **watched.status,
        "calls_per_second": last and last.calls,
        "rejected_per_second": last and last.rejected,
    }


def _busyness(watched: Watched) -> float:
    return watched.history[-1].calls + watched.history[-1].rejected if watched.history else 0


# Sorting is stable, and the store lists its breakers by name.
_ORDERS: list[tuple[str, Callable[[Watched], float]]] = [
    ("state", lambda watched: _URGENCY[watched.status["state"]]),
    ("calls", lambda watched: -_busyness(watched)),
    ("name", lambda watched: 0),
]


def _sparkline(history: Sequence[Traffic], width: int, ascii_only: bool) -> Text:
    """One cell a sample, the newest on the right, scaled to this breaker's busiest."""
    bars = "_.-=+*#" if ascii_only else "▁▂▃▄▅▆▇"
    recent = list(history)[-width:]
    peak = max((traffic.calls for traffic in recent), default=0)
    line = Text(" " * (width - len(recent)))
    for traffic in recent:
        if traffic.rejected > traffic.calls:
            line.append("x", "red")
        elif traffic.calls == 0:
            line.append(" ")
        else:
            troubled = max(traffic.failed, traffic.slow) >= traffic.calls * _TROUBLED_SHARE
            height = math.ceil(traffic.calls / peak * len(bars))
            line.append(bars[height - 1], "yellow" if troubled else "green")
    return line


def _name(name: str, width: int, ascii_only: bool) -> Text:
    """Cut in the middle, since the members of a group differ at the end."""
    if cell_len(name) > width:
        mark = "~" if ascii_only else "…"
        head, tail = Text(name), Text(name[::-1])
        head.truncate((width - 1) // 3)
        tail.truncate(width - 1 - head.cell_len)
        name = head.plain + mark + tail.plain[::-1]
    cell = Text(name)
    cell.truncate(width, pad=True)
    return cell


class Screen:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._order = 0
        self._first = 0  # the index of the top row in view
        self._page = 1

    def press(self, key: str) -> None:
        # Terminals send arrows, Home and End after either "ESC [" or "ESC O".
        match key.replace("\x1bO", "\x1b["):
            case "j" | "\x1b[B":
                self._first += 1
            case "k" | "\x1b[A":
                self._first -= 1
            case " " | "\x1b[6~":
                self._first += self._page
            case "b" | "\x1b[5~":
                self._first -= self._page
            case "g" | "\x1b[H" | "\x1b[1~":
                self._first = 0
            case "G" | "\x1b[F" | "\x1b[4~":
                self._first = len(self._monitor)
            case "s":
                self._order, self._first = (self._order + 1) % len(_ORDERS), 0
        self._keep_in_view()

    def _keep_in_view(self) -> None:
        self._first = max(0, min(self._first, len(self._monitor) - self._page))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        width, height = options.max_width, options.height or options.size.height
        problem = Text(self._monitor.problem or "", "bold red").wrap(console, width)
        notes = list(problem) if self._monitor.problem else []
        if self._monitor.evidence:
            notes += Text(f"in shadow: {self._monitor.evidence}", "bold").wrap(console, width)
        self._page = max(1, height - _FRAME_LINES - len(notes))
        self._keep_in_view()

        in_view = self._rows()[self._first : self._first + self._page]
        table = self._table(in_view, width, options)
        blank = [Text() for _ in range(self._page - len(in_view))]
        for line in (self._summary(), *notes, *table, *blank, self._footer(len(in_view), width)):
            line.truncate(width, overflow="crop")
            line.no_wrap = True
            yield line

    def _rows(self) -> list[Watched]:
        """A pool stands where the first of its hosts would, with all of them below it."""
        blocks: dict[tuple[bool, str], list[Watched]] = {}
        for watched in sorted(self._monitor.breakers.values(), key=_ORDERS[self._order][1]):
            pool = watched.status["pool"]
            if pool is None:
                blocks[False, watched.status["name"]] = [watched]
            else:
                blocks.setdefault((True, pool), [self._monitor.pools[pool]]).append(watched)
        return [watched for block in blocks.values() for watched in block]

    def _summary(self) -> Text:
        counts = Counter(watched.status["state"] for watched in self._monitor.breakers.values())
        parts = [
            Text(f"{counts[state]} {state}", style)
            for state, style in _STYLES.items()
            if counts[state]
        ]
        path = Text(f"in {shown(self._monitor.path)}")
        return Text("  ").join([*(parts or [Text("no breakers")]), path])

    def _table(self, in_view: list[Watched], width: int, options: ConsoleOptions) -> Iterator[Text]:
        def label(watched: Watched) -> str:
            # Escaped here, where the extra width can still be allowed for.
            name = indent(watched.status) + shown(watched.status["name"])
            return name.encode(options.encoding, "backslashreplace").decode(options.encoding)

        everything = [watched.status for watched in self._monitor.breakers.values()]
        optional = [COLUMNS[key] for key in _OPTIONAL]
        unused = set(optional) - set(applicable(optional, everything))
        if not self._monitor.evidence:
            unused.update(_IN_SHADOW)
        widths = {column: size for column, size in _WIDTHS.items() if column not in unused}

        longest = max([len("NAME"), *(cell_len(label(watched)) for watched in in_view)])
        name_width = max(1, min(longest, _NAME_ROOM, width // 3))
        history_width = _HISTORY_MIN + GAP if width >= 50 else 0
        widths = fit(widths, width - name_width - history_width)
        spare = width - sum(widths.values()) - GAP * len(widths)
        name_width = max(1, min(longest, spare - history_width))
        history_width = min(spare - name_width - GAP, HISTORY) if history_width else 0

        def line(name: str, cell: Callable[[Column], Text], history: Text) -> Text:
            cells = [_name(name, name_width, options.ascii_only)]
            for column, size in widths.items():
                cells.append(text := cell(column))
                text.align("right" if column.numeric else "left", size)
            return Text(" " * GAP).join([*cells, history] if history_width else cells)

        headings = line("NAME", lambda column: Text(column.heading), Text("HISTORY"))
        headings.truncate(width, pad=True)
        headings.stylize("reverse")
        yield headings
        for watched in in_view:
            history = _sparkline(watched.history, history_width, options.ascii_only)
            yield line(label(watched), partial(_cell, _row(watched)), history)

    def _footer(self, in_view: int, width: int) -> Text:
        total = len(self._monitor)
        rows = f"{self._first + 1}-{self._first + in_view} of {total}  " if in_view < total else ""
        keys = Text(f"{rows}q quit  s sort ({_ORDERS[self._order][0]})  arrows scroll")
        gap = width - len(keys) - len(_LEGEND)
        return Text.assemble(keys, " " * gap, _LEGEND) if gap >= GAP else keys


def _cell(row: dict[str, Any], column: Column) -> Text:
    return Text(
        column.cell(row), (_POOL_STYLES | _STYLES)[row["state"]] if column.key == "state" else ""
    )
