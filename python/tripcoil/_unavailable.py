"""The answer that every middleware gives to a rejection. It names no breaker."""

import math

from tripcoil._errors import RejectedError

STATUS = 503
BODY = b"Service unavailable. Try again later.\n"


def headers(rejected: RejectedError) -> list[tuple[str, str]]:
    """A rejection with no deadline asks for one second."""
    return [
        ("Content-Type", "text/plain; charset=utf-8"),
        ("Content-Length", str(len(BODY))),
        ("Cache-Control", "no-store"),
        ("Retry-After", str(max(1, math.ceil(rejected.retry_after or 0)))),
    ]
