"""A breaker's history."""

from tripcoil._record import Record
from tripcoil._stats import State


class HistoryEntry(Record):
    """A transition, or a change of settings or limit, for which `old` and `new` are the same.

    `time` is seconds since 1970. `reason` says why, and `cause` names the failure or the settings.
    `calls_in_window`, `failure_rate` and `slow_rate` describe the window just before.
    """

    time: float
    """When it was made, in seconds since 1970, like `time.time()`."""
    old: State
    """The state that was left."""
    new: State
    """The state that was entered."""
    reason: str
    """Why, as in `Stats.reason`; or "set", "unset", "limit_set" or "limit_lifted"."""
    cause: str | None
    """The class or status of the failure that opened the breaker, or the settings, or the limit."""
    calls_in_window: int
    """The calls that the window held just before."""
    failure_rate: float
    """The fraction of them that failed."""
    slow_rate: float
    """The fraction of them that were slow."""

    def __init__(
        self,
        time: float,
        old: State,
        new: State,
        reason: str,
        cause: str | None,
        calls_in_window: int,
        failure_rate: float,
        slow_rate: float,
    ) -> None:
        values = time, old, new, reason, cause, calls_in_window, failure_rate, slow_rate
        vars(self).update(zip(self._fields, values, strict=True))
