"""One admitted call of a client, and what its errors count as."""

from __future__ import annotations

import math
from typing import Any, ClassVar

from tripcoil import Breaker, Permit
from tripcoil._clients.policy import Policy
from tripcoil._errors import BulkheadFullError, RejectedError
from tripcoil._stats import State


class Call:
    """A permit, under one library's table of outcomes. The first verdict stands.

        call = RedisCall(policy, command, address)  # or it raises the library's rejection
        with call:
            reply = send(command)
        call.succeed()

    A call that is dropped without a verdict counts as nothing.
    """

    # The client's own classes for a rejection.
    circuit_open: ClassVar[type[RejectedError]]
    bulkhead_full: ClassVar[type[RejectedError]]

    def __init__(self, policy: Policy[Any], request: Any, address: str) -> None:
        self._policy = policy
        self._breaker = breaker = policy.breaker(request, address)
        try:
            self._permit = self._acquire(breaker)
        except RejectedError as error:
            raise self._rejection(error, request) from None

    def _acquire(self, breaker: Breaker) -> Permit:
        return breaker.acquire()

    def _rejection(self, error: RejectedError, request: Any) -> RejectedError:
        kind = self.bulkhead_full if isinstance(error, BulkheadFullError) else self.circuit_open
        rejection = kind(*error.args)
        self.complete(rejection, request)
        return rejection

    def complete(self, rejection: Any, request: Any) -> None:
        """Give a rejection the attributes that the library's error has from its request."""

    def is_outage(self, error: Exception) -> bool:
        """Whether the error speaks of the server or the way to it: a failure."""
        raise NotImplementedError

    def is_answer(self, error: Exception) -> bool:
        """Whether an error that is no outage came from a working server: a success.

        Any other arose on this side, says nothing about the server, and counts as nothing.
        """
        return False

    def status_of(self, error: Exception) -> object:
        """What `ignore_statuses` would call this error, or None."""
        return None

    def cause_of(self, error: Exception) -> str | None:
        """The code that names this failure in `last_error`, or None for the error's class."""
        status = self.status_of(error)
        return f"{status:d}" if isinstance(status, int) else None

    def __enter__(self) -> None:
        """Encloses one step of the call, and records only what that raises."""

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            self.raised(error)

    def raised(self, error: BaseException) -> None:
        """End the call with an error."""
        if not isinstance(error, Exception):  # a cancellation, or gevent's timeout
            self._permit.record(error)
        elif self.status_of(error) in self._policy.ignored:
            self._permit.ignore()
        elif self.is_outage(error):
            self._fail(error)
        elif self.is_answer(error):
            self._permit.succeed()
        else:
            self._permit.ignore()

    def _fail(self, error: Exception) -> None:
        if cause := self.cause_of(error):
            self._permit._blame(cause)
        self._permit._outage(error)

    def succeed(self) -> None:
        """End the call as a success."""
        self._permit.succeed()

    def ignore(self) -> None:
        """End the call as nothing."""
        self._permit.ignore()

    def open_for(self) -> float:
        """The seconds for which the circuit will reject a retry."""
        breaker = self._breaker
        if breaker.state not in (State.OPEN, State.FORCED_OPEN) or breaker.settings["shadow"]:
            return 0
        seconds = breaker.stats().retry_after
        return math.inf if seconds is None else seconds
