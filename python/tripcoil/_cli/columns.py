"""How statistics read in a table, and which of them a narrow terminal does without."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from tripcoil._cli.target import Status

GAP = 2


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d{hours:02}h"
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m{rest:02}s"


def latency(seconds: float) -> str:
    return f"{seconds * 1000:.3g}ms" if seconds < 0.9995 else duration(seconds)


def percent(rate: float) -> str:
    """Rounded down, so that a rate never seems to have reached a threshold that it has not."""
    return "<1%" if 0 < rate < 0.01 else f"{math.floor(round(rate * 100, 6))}%"


def share(part: float) -> str:
    return f"{part * 100:.1f}%" if 0 < part < 0.0995 else f"{part * 100:.0f}%"


class Column(NamedTuple):
    key: str
    heading: str
    format: Callable[[Any], str]
    rank: int  # the highest is the first to go
    numeric: bool = True

    def cell(self, status: Status) -> str:
        value = status.get(self.key)
        return "-" if value is None else self.format(value)


COLUMNS = {
    column.key: column
    for column in (
        Column("state", "STATE", str, 0, numeric=False),
        Column("reason", "REASON", str, 4, numeric=False),
        Column("state_age", "FOR", duration, 8),
        Column("retry_after", "PROBE-IN", duration, 3),
        Column("share", "SHARE", share, 2),
        Column("calls_in_window", "WINDOW", str, 5),
        Column("failure_rate", "FAIL%", percent, 2),
        Column("slow_rate", "SLOW%", percent, 6),
        Column("latency_p50", "P50", latency, 6),
        Column("latency_p99", "P99", latency, 4),
        Column("in_flight", "RUNNING", str, 7),
        Column("limit", "LIMIT", str, 3),
        Column("limit_reason", "LIMITED", str, 8, numeric=False),
        Column("usual_latency", "USUAL", latency, 6),
        Column("usual_failure_rate", "USUAL%", percent, 7),
        Column("weight", "WEIGHT", str, 9),
        Column("backup", "BACKUP", lambda backup: "yes" if backup else "no", 9),
        Column("stalled", "STALLED", str, 8),
        Column("successes", "SUCCESSES", str, 11),
        Column("failures", "FAILURES", str, 10),
        Column("rejected", "REJECTED", str, 9),
        Column("overridden", "SET", str, 6),
        Column("ignored_overrides", "IGNORED", str, 1),
        Column("unshared", "UNSHARED", lambda _: "yes", 1),
        Column("hosts", "HOSTS", str, 7),
        Column("consecutive_failures", "IN-A-ROW", str, 12),
        Column("last_error", "LAST-ERROR", str, 5, numeric=False),
    )
}


def fit(widths: dict[Column, int], room: float) -> dict[Column, int]:
    """The columns that have room, each with a gap. One always stays."""
    kept = dict(widths)
    while len(kept) > 1 and sum(kept.values()) + GAP * len(kept) > room:
        del kept[max(kept, key=lambda column: column.rank)]
    return kept


def lines(
    columns: Sequence[Column], rows: Sequence[Status], last: Sequence[str], room: float = math.inf
) -> Iterator[str]:
    """A table under its headings. Each line ends with its text of `last`, which is never cut."""
    cells = {column: [column.heading, *map(column.cell, rows)] for column in columns}
    widths = fit({column: max(map(len, texts)) for column, texts in cells.items()}, room)
    for row, text in enumerate(last):
        padded = (
            cells[column][row].rjust(width) if column.numeric else cells[column][row].ljust(width)
            for column, width in widths.items()
        )
        yield (" " * GAP).join([*padded, text])


def applicable(columns: Sequence[Column], statuses: Sequence[Status]) -> list[Column]:
    """Leave out what no breaker measures. The time to a probe comes and goes, so it stays."""
    return [
        column
        for column in columns
        if column.key == "retry_after" or any(row.get(column.key) is not None for row in statuses)
    ]
