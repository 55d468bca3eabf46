"""What a breaker reports about itself. The fields have the core's names."""

from enum import StrEnum, auto

from tripcoil._record import Record

SHADOW_STATS = ("shadow_failures", "shadow_successes", "shadow_failure_seconds")


class State(StrEnum):
    """The state of a breaker. Each member equals its name in lower case.

    CLOSED admits calls, OPEN rejects them, and HALF_OPEN admits only probes. FORCED_OPEN rejects
    every call and DISABLED admits every call, until `reset()`.
    """

    CLOSED = auto()
    """Calls are admitted, and judged by the rules."""
    OPEN = auto()
    """Calls are rejected until the cool-down is over."""
    HALF_OPEN = auto()
    """Only probes are admitted. They close the breaker, or open it again."""
    FORCED_OPEN = auto()
    """Every call is rejected until `reset()`."""
    DISABLED = auto()
    """Every call is admitted until `reset()`."""


class Stats(Record):
    """A snapshot of a breaker, exact once calls stop. Times are seconds; None is "does not apply".

    Now: state, reason, state_age, retry_after (to the next probe), in_flight, stalled.
    Counts since it was made: successes, failures, slow, ignored, rejected, opened.
    Of calls that ran only for `shadow`: shadow_failures, shadow_successes, shadow_failure_seconds.
    The window: calls_in_window, failure_rate, slow_rate.
    Lately: last_error (a class or a status), consecutive_failures, latency_p50, latency_p99.
    If adaptive: limit (on calls in flight), limit_reason, usual_latency, usual_failure_rate.
    From outside: overridden (settings under `tripcoil set`), ignored_overrides (of those),
    unshared (its store is full), sync_age (since the fleet's sync).
    """

    state: State
    """The state now."""
    reason: str
    """Why it entered that state, such as "failure_rate" or "recovered"."""
    successes: int
    """Calls that have succeeded, ever."""
    failures: int
    """Calls that have failed, ever."""
    slow: int
    """Those successes and failures that took longer than `slow_call`."""
    ignored: int
    """Calls that have ended and counted as nothing, ever."""
    rejected: int
    """Calls that it has rejected, ever, or with `shadow` would have."""
    opened: int
    """Times that it became open or forced open, ever."""
    calls_in_window: int
    """Calls in the window; until it closes again, in the one that it opened with."""
    failure_rate: float
    """The fraction of the window that failed."""
    slow_rate: float
    """The fraction of the window that was slow."""
    retry_after: float | None
    """Seconds to the next probe, while it is open."""
    in_flight: int | None
    """Calls running now, with `max_concurrent`, `slow_call` or `adaptive`."""
    stalled: int | None
    """Calls that are still running past `slow_call`."""
    sync_age: float | None
    """Seconds since the last exchange with the fleet, if an agent serves it."""
    shadow_failures: int = 0
    """Calls that it would have rejected but for `shadow`, and that failed."""
    shadow_successes: int = 0
    """Calls that it would have rejected but for `shadow`, and that succeeded."""
    shadow_failure_seconds: float = 0.0
    """The seconds that those failures took, in all."""
    limit: int | None = None
    """The calls that an adaptive breaker lets wait for an answer, while it limits them."""
    limit_reason: str | None = None
    """Why it limits them: "queueing" or "recovering"."""
    usual_latency: float | None = None
    """The mean seconds of a success, once an adaptive breaker has learned that."""
    usual_failure_rate: float | None = None
    """The fraction of calls that an adaptive breaker has seen fail outside outages."""
    overridden: int | None = None
    """How many settings `tripcoil set` overrides, if any."""
    ignored_overrides: int | None = None
    """How many of those are not in force, as they do not fit the other settings, if any."""
    unshared: int | None = None
    """1 while its store has no room for it, and so it protects this process alone."""
    last_error: str | None = None
    """The class of the last failure's error, or its status code. Never a message."""
    state_age: float | None = None
    """Seconds since the state began. Two snapshots that differ only in this are equal."""
    consecutive_failures: int | None = None
    """Failures since the last success, or since the breaker last closed."""
    latency_p50: float | None = None
    """The median duration of timed calls in the last 30 to 60 seconds, in seconds."""
    latency_p99: float | None = None
    """The 99th percentile of timed calls in the last 30 to 60 seconds, in seconds."""

    _not_compared = frozenset({"state_age"})

    def __init__(self, **fields: object) -> None:
        if unknown := fields.keys() - self._fields.keys():
            raise TypeError(f"Stats has no field {min(unknown)!r}")
        vars(self).update(fields)
