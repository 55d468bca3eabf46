"""One server of a client whose calls take microseconds, as a database's do."""

from __future__ import annotations

import contextlib
from typing import Any

from tripcoil import Breaker, Permit
from tripcoil._clients.call import Call
from tripcoil._clients.policy import Policy
from tripcoil._errors import RejectedError
from tripcoil._group import Group
from tripcoil._stats import State


def late_permit(breaker: Breaker) -> Permit | None:
    """A permit for the outcome of work that held none, if the breaker has a use for it."""
    with contextlib.suppress(RejectedError):
        if breaker.state not in (State.OPEN, State.FORCED_OPEN) or breaker.settings["shadow"]:
            return breaker.acquire()
    return None


class Server:
    """Calls as bare permits. A `Call`, which has the table of outcomes, is made only for an error.

    permit = server.admit(command)  # or it raises the library's rejection
    try:
        reply = send(command)
    except BaseException as error:
        server.raised(permit, error)
        raise
    permit.succeed()
    """

    def __init__(self, kind: type[Call], policy: Policy[Any], address: str) -> None:
        self.policy, self.address, self._kind = policy, address, kind
        # A key that never changes is already spelled as the group has it.
        self._use = Group.__getitem__.__get__(policy.group)
        self._key = "" if policy._key else policy.key_of(None, address)

    def breaker(self, request: Any) -> Breaker:
        """The breaker for a request."""
        return self.policy.breaker(request, self.address)

    def admit(self, request: Any) -> Permit:
        """A permit for a request, or else the library's rejection."""
        breaker = (self._key and self._use(self._key)) or self.breaker(request)
        try:
            return breaker.acquire()
        except RejectedError as error:
            raise self._call()._rejection(error, request) from None

    def raised(self, permit: Permit, error: BaseException) -> None:
        """End a call with an error."""
        call = self._call()
        call._permit = permit
        call.raised(error)

    def record_late(self, request: Any, error: BaseException | None) -> None:
        """Record the outcome of work that could not be rejected, or that held no permit."""
        if permit := late_permit(self.breaker(request)):
            if error is None:
                permit.succeed()
            else:
                self.raised(permit, error)

    def _call(self) -> Call:
        call = self._kind.__new__(self._kind)
        call._policy = self.policy
        return call
