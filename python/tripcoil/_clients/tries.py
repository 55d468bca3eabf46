"""One request of a client that retries. Each try is a call, but only one of them can fail."""

from __future__ import annotations

from tripcoil import Breaker
from tripcoil._clients.scope import Scope


class Tries(Scope):
    """What the tries of one request share. An SDK's hooks further down find it as their scope."""

    failed_on: Breaker | None = None
    # The error that ends the retries, or that stands in for the next try's rejection.
    last_error: BaseException | None = None

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        super().__exit__(kind, error, traceback)
        self.last_error = None  # whose traceback refers back
