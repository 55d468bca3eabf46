"""One request of a client that retries. Each try is a call, but only one of them can fail."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

from tripcoil import Breaker


class Tries:
    """What the tries of one request share."""

    failed_on: Breaker | None = None
    # The error that ends the retries, or that stands in for the next try's rejection.
    last_error: BaseException | None = None


# The request that a guarded SDK is making in this context, for its hooks further down to find.
current: ContextVar[Tries | None] = ContextVar("tripcoil.tries", default=None)


@contextlib.contextmanager
def within(tries: Tries) -> Iterator[None]:
    """Encloses a request, with all its tries."""
    token = current.set(tries)
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):  # a dropped coroutine is closed in any context
            current.reset(token)
        tries.last_error = None  # whose traceback refers back
