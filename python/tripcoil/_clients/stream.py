"""A call whose answer goes on arriving after the library has returned, as a body does."""

from __future__ import annotations

import math
import time
import weakref

from tripcoil import Breaker, Permit
from tripcoil._clients.call import Call
from tripcoil._forks import register_at_fork

# Seconds for which a stream that nobody reads may hold a probe or a place in the bulkhead. Long
# enough that a caller on its way to read it is not mistaken for one that never will.
PATIENCE = 1.0

# The calls whose streams nobody is reading just now. Each step on an inner dict is atomic, so
# there is no lock for a finalizer or a fork to meet.
_unread: weakref.WeakKeyDictionary[Breaker, dict[weakref.ref[StreamedCall], None]]
_unread = weakref.WeakKeyDictionary()


def _leave_unread_streams_to_the_parent() -> None:
    for breaker, peers in list(_unread.items()):
        if breaker._store is not None:  # where closing the child's copy would count a second time
            for reference in peers.copy():
                if peer := reference():
                    peer._end()
        peers.clear()


register_at_fork(after_in_child=_leave_unread_streams_to_the_parent)


class StreamedCall(Call):
    """After `await_stream`, each read goes between `reading` and `idle`, and in a `with` block.

    The stream owns its call, which must not refer back, so that dropping one ends the other.
    """

    _idle_since: float | None = None  # None until the stream has begun; infinite during a read
    _ended = False

    def _acquire(self, breaker: Breaker) -> Permit:
        self._reference = weakref.ref(self)
        try:
            self._peers = peers = _unread[breaker]
        except KeyError:
            self._peers = peers = _unread.setdefault(breaker, {})
        if peers:
            for reference in peers.copy():
                if peer := reference():
                    peer.end_if_neglected()
                else:  # another thread ended it while its reader was in `idle`
                    peers.pop(reference, None)
        return breaker.acquire()

    def is_answer(self, error: Exception) -> bool:
        return self._idle_since is not None

    def raised(self, error: BaseException) -> None:
        if isinstance(error, GeneratorExit) and self._idle_since is not None:
            self.succeed()
        else:
            self._end()
            super().raised(error)

    def succeed(self) -> None:
        """The server answered well, and the stream has ended or is not wanted."""
        if not self._ended:
            self._end()
            self._permit.succeed()

    def ignore(self) -> None:
        self._permit.ignore()
        self._end()

    def await_stream(self) -> None:
        """The server has answered. The call is timed to here, and the rest decides its outcome."""
        self._permit._answered()
        self.idle()

    def reading(self) -> None:
        """A reader is waiting for the server, and keeps the call's place for as long as it does."""
        self._idle_since = math.inf
        self._peers.pop(self._reference, None)

    def idle(self) -> None:
        """The stream is waiting for a reader, who may never come, or never come back."""
        if not self._ended:
            self._idle_since = time.monotonic()
            self._peers[self._reference] = None

    def end_if_neglected(self) -> None:
        """Called when another call comes to this breaker, perhaps on another thread."""
        if self._idle_since is not None and time.monotonic() - self._idle_since >= PATIENCE:
            self.succeed()

    def _end(self) -> None:
        self._ended = True
        self._peers.pop(self._reference, None)

    def __del__(self) -> None:
        # Left to itself the permit would count as nothing, and no dropped probe could ever close.
        if self._idle_since is not None and not self._ended:
            self.succeed()
