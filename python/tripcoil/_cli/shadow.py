"""What became of the calls that breakers in shadow would have rejected, in words."""

from collections.abc import Iterable, Iterator

from tripcoil._cli.target import Status
from tripcoil._cli.text import shown
from tripcoil._stats import SHADOW_STATS


def sentence(statuses: Iterable[Status]) -> str | None:
    """For all of them together, or None if no such call has ended.

    It counts only calls with an outcome, and so adds up, which `rejected` would not.
    """
    rows = list(statuses)
    failures, successes, seconds = (sum(row.get(key) or 0 for row in rows) for key in SHADOW_STATS)
    if not failures + successes:
        return None
    waiting = f" after {_spoken(seconds)} of waiting in all" if failures else ""
    calls = _counted(failures + successes, "call")
    return f"would have rejected {calls}, of which {failures:,} failed{waiting}"


def still_in(statuses: Iterable[Status]) -> list[Status]:
    """The counts outlast a shadow, but are no news once it has ended."""
    return [status for status in statuses if status.get("settings", {}).get("shadow")]


def notes(statuses: Iterable[Status]) -> Iterator[str]:
    """For the foot of a table: a line for each that has such calls, and one for the rest."""
    unused, noun = 0, "breaker"
    for status in still_in(statuses):
        if words := sentence([status]):
            yield f"in shadow, {shown(status['name'])} {words}"
            noun = "other breaker"
        elif not status["rejected"]:
            unused += 1
    if unused:
        yield f"in shadow, {_counted(unused, noun)} would have rejected nothing"


def _counted(number: float, noun: str) -> str:
    return f"{number:,.10g} {noun}{'s' * (number != 1)}"


def _spoken(seconds: float) -> str:
    if seconds < 120:
        return _counted(round(seconds, 3 if seconds < 1 else 1), "second")
    if seconds < 7200:
        return _counted(round(seconds / 60), "minute")
    return _counted(round(seconds / 3600, 1), "hour")
