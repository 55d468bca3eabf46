"""The HTTP status that an error stands for, when it has only a name, as inside a stream."""

from __future__ import annotations

import re

THROTTLING = 429

# The first that matches decides. They cover OpenAI's, Anthropic's and AWS's names.
_STATUSES = [
    (re.compile(pattern, re.IGNORECASE), status)
    for pattern, status in [
        (
            "throttl|rate_?limit|too_?many_?requests|insufficient_quota|slow_?down|"
            "ThroughputExceeded|(Request|Bandwidth)LimitExceeded|^LimitExceededException|"
            "PriorRequestNotComplete|TransactionInProgress|ModelNotReady",
            THROTTLING,
        ),
        ("overloaded", 529),
        ("unavailable", 503),
        ("internal|server_?error", 500),
        (
            "invalid|validation|bad_?request|unsupported|authentication|permission|denied|billing|"
            "not_?found|conflict|precondition|mismatch|policy|filter|too_large|length|image|"
            "QuotaExceeded|SessionTimeout",  # the last is a live tail's normal end
            400,
        ),
        ("timeout", 504),
        ("server|gateway|Stream(Error|ingException)|DependencyFailed|ServiceFailure", 500),
    ]
]


def status_of_name(name: str) -> int | None:
    """The status for a name such as `overloaded_error`, or None if the name does not tell."""
    return next((status for pattern, status in _STATUSES if pattern.search(name)), None)
