"""A call to a database or to Redis, where work that has begun must be left to finish."""

from __future__ import annotations

import contextlib
import re
from typing import Any, ClassVar, Self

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
        policy: DatabasePolicy,
        request: Any,
        address: str,
        refusable: bool = True,
        proves: bool = True,
    ) -> None:
        self._refusable, self._proves, self._is_undone = refusable, proves, policy.is_undone
        super().__init__(policy, request, address)

    def _acquire(self, breaker: Breaker) -> Permit:
        if self._is_undone:
            (permit := breaker._acquire_anyway()).ignore()
            return permit
        if self._refusable:
            return breaker.acquire() if self._proves else breaker._acquire_preliminary()
        if self._proves and breaker.state is State.HALF_OPEN:
            with contextlib.suppress(RejectedError):
                return breaker.acquire()
        return breaker._acquire_anyway()

    def untimed(self) -> Self:
        """The call is never slow, and teaches the breaker no usual time."""
        self._permit._open_ended()
        return self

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
