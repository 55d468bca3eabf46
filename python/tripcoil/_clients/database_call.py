"""A call to a database or to Redis, where work that has begun must be left to finish."""

from __future__ import annotations

import contextlib
import re
from typing import Any, ClassVar

from tripcoil import Breaker, Permit, RejectedError, State
from tripcoil._clients.call import Call
from tripcoil._clients.policy import Policy


class DatabaseCall(Call):
    """A call that, unless `refusable`, runs whatever the breaker's state.

    One that `proves` health by succeeding is then still a probe if a probe is wanted, or a client
    that makes only such calls would never close its circuit.
    """

    def __init__(
        self,
        policy: Policy[Any],
        request: Any,
        address: str,
        refusable: bool = True,
        proves: bool = True,
    ) -> None:
        self._refusable, self._proves = refusable, proves
        super().__init__(policy, request, address)

    def _acquire(self, breaker: Breaker) -> Permit:
        if self._refusable:
            return breaker.acquire()
        if breaker.state is State.CLOSED or (self._proves and breaker.state is State.HALF_OPEN):
            with contextlib.suppress(RejectedError):
                return breaker.acquire()
        return Breaker("unheard").acquire()

    def stop_timing(self) -> None:
        """The call is never slow from here on, unless it is a probe, which this would pass."""
        if self._breaker.state is not State.HALF_OPEN:
            self.answered()

    def end(self, error: BaseException | None) -> None:
        """End the call with this error, or with an answer."""
        if error is None:
            self.succeed() if self._proves else self.ignore()
        elif isinstance(error, Exception) and not (self._proves or self.is_outage(error)):
            self.ignore()
        else:
            self.raised(error)


class DatabasePolicy(Policy[Any]):
    """Guards share breakers only if they agree on `scope`, which tells apart servers of one key."""

    status_type = str
    status_pattern: ClassVar[str]

    def __init__(self, name: str, server: str | None, scope: object, /, **options: Any) -> None:
        self._scope = scope
        super().__init__(name, server, **options)
        for code in self.ignored:
            if not re.fullmatch(self.status_pattern, code):
                raise ValueError(f"ignore_statuses must hold {self.status_words}, not {code!r}")

    def purpose(self) -> tuple[object, object]:
        return super().purpose(), self._scope
