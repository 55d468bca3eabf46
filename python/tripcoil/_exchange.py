"""One admitted HTTP request, from its admission to the end of its body."""

from __future__ import annotations

import math
import os
import time
import weakref
from typing import ClassVar

from tripcoil._core import Breaker
from tripcoil._errors import BulkheadFullError, RejectedError

# Seconds for which a body that nobody reads may hold a probe or a place in the bulkhead. Long
# enough that a caller on its way to read the body is not mistaken for one that never will.
PATIENCE = 1.0

# The exchanges whose bodies nobody is reading just now. Each step on an inner dict is atomic, so
# there is no lock for a finalizer or a fork to meet.
_unread: weakref.WeakKeyDictionary[Breaker, dict[weakref.ref[Exchange], None]]
_unread = weakref.WeakKeyDictionary()


def _leave_unread_bodies_to_the_parent() -> None:
    for peers in list(_unread.values()):
        peers.clear()


os.register_at_fork(after_in_child=_leave_unread_bodies_to_the_parent)


class Exchange:
    """A permit, and what each turn of a request counts as. The first verdict stands.

    The response owns its exchange, which must not refer back, so that dropping one ends the other.
    """

    # The client's own classes for a rejection.
    circuit_open: ClassVar[type[RejectedError]]
    bulkhead_full: ClassVar[type[RejectedError]]

    _idle_since: float | None = None  # None until good headers have come; infinite during a read
    _ended = False

    def __init__(self, breaker: Breaker, **attributes: object) -> None:
        """Admit the request, or raise the client's own rejection, with these attributes."""
        self._reference = weakref.ref(self)
        self._peers = _unread.setdefault(breaker, {})
        for reference in self._peers.copy():
            if peer := reference():
                peer.end_if_neglected()
        try:
            self._permit = breaker.acquire()
        except RejectedError as error:
            raise self._rejection(error, attributes) from None

    def _rejection(self, error: RejectedError, attributes: dict[str, object]) -> RejectedError:
        kind = self.bulkhead_full if isinstance(error, BulkheadFullError) else self.circuit_open
        rejection = kind(*error.args)
        for name, value in attributes.items():
            setattr(rejection, name, value)
        return rejection

    def __enter__(self) -> None:
        """Encloses one step, the sending or a read, and records only what that raises."""

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            self.raised(error)

    def is_origins_fault(self, error: Exception) -> bool:
        """Whether one of the client's errors speaks of the origin, and not of the caller."""
        raise NotImplementedError

    def raised(self, error: BaseException) -> None:
        """Sending the request, or reading the body, raised."""
        if isinstance(error, GeneratorExit) and self._idle_since is not None:
            self._permit.succeed()
        elif not isinstance(error, Exception):
            self._permit._cancel()
        elif self.is_origins_fault(error):
            self._permit.record(error)
        elif self._idle_since is not None:
            self._permit.succeed()
        else:
            self._permit.ignore()
        self._end()

    def fail(self, retry_after: float) -> None:
        """The status is a failure. A positive delay opens the circuit for that long."""
        self._permit._fail(retry_after=retry_after)

    def succeed(self) -> None:
        """The headers were good, and the body has arrived or is not wanted."""
        self._permit.succeed()
        self._end()

    def await_body(self) -> None:
        """The headers were good. The call is timed to here, and the body decides its outcome."""
        self._permit._answered()
        self.idle()

    def reading(self) -> None:
        """A reader is waiting for the origin, and keeps the call's place for as long as it does."""
        self._idle_since = math.inf
        self._peers.pop(self._reference, None)

    def idle(self) -> None:
        """The body is waiting for a reader, who may never come, or never come back."""
        if not self._ended:
            self._idle_since = time.monotonic()
            self._peers[self._reference] = None

    def end_if_neglected(self) -> None:
        """Called when another request comes to this breaker, perhaps on another thread."""
        if self._idle_since is not None and time.monotonic() - self._idle_since >= PATIENCE:
            self.succeed()

    def _end(self) -> None:
        self._ended = True
        self._peers.pop(self._reference, None)

    def __del__(self) -> None:
        # Left to itself the permit would count as nothing, and no dropped probe could ever close.
        if self._idle_since is not None and not self._ended:
            self.succeed()
