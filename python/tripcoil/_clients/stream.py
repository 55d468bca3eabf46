"""A call whose answer goes on arriving after the library has returned, as a body does."""

from __future__ import annotations

import contextlib
import math
import time
import weakref

from tripcoil import Breaker, Permit, RejectedError, State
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
                    peer._ended = True
        peers.clear()


register_at_fork(after_in_child=_leave_unread_streams_to_the_parent)


class StreamedCall(Call):
    """After `await_stream`, each read goes between `reading` and `idle`, and in a `with` block.

    A call that stays idle gives its permit up, and takes a new one to record how it ends.
    The stream owns its call, which must not refer back, so that dropping one ends the other.
    """

    _idle_since = math.inf
    _begun = _ended = _gave_way = False

    def _acquire(self, breaker: Breaker) -> Permit:
        self._reference = weakref.ref(self)
        try:
            self._peers = peers = _unread[breaker]
        except KeyError:
            self._peers = peers = _unread.setdefault(breaker, {})
        if peers:
            for reference in peers.copy():
                if (peer := reference()) is None or peer._ended:
                    peers.pop(reference, None)
                else:
                    peer.give_way_if_neglected()
        return breaker.acquire()

    def is_answer(self, error: Exception) -> bool:
        return self._begun

    def raised(self, error: BaseException) -> None:
        if isinstance(error, GeneratorExit) and self._begun:
            self.succeed()
        elif self._end():
            super().raised(error)

    def succeed(self) -> None:
        """The server answered well, and the stream has ended or is not wanted."""
        if self._end():
            self._permit.succeed()

    def ignore(self) -> None:
        self._ended = True
        self._permit.ignore()

    def allow_silence(self) -> None:
        """The server may rightly say nothing for long, so the call is never slow or stalled."""
        self._permit._open_ended()
        if self._breaker.state is State.HALF_OPEN:  # nor may it keep every other call out
            self.idle()

    def await_stream(self) -> None:
        """The server has answered. The call is timed to here, and the rest decides its outcome."""
        self._renew_permit()
        self._begun = True
        self._permit._answered()
        self.idle()

    def reading(self) -> None:
        """A reader is waiting for the server, and keeps the call's place for as long as it does."""
        self._idle_since = math.inf
        self._peers.pop(self._reference, None)

    def idle(self) -> None:
        """The stream is waiting for a reader, who may never come, or never come back."""
        if not (self._ended or self._gave_way):
            self._idle_since = time.monotonic()
            self._peers[self._reference] = None

    def give_way_if_neglected(self) -> None:
        """Called when another call comes to this breaker, perhaps on another thread."""
        if time.monotonic() - self._idle_since >= PATIENCE:
            permit, self._gave_way = self._permit, True
            self.reading()
            self._give_up(permit)

    def _give_up(self, permit: Permit) -> None:
        permit.ignore()

    def _renew_permit(self) -> None:
        if self._gave_way:
            self._gave_way = False
            # The end of an answer that began before an opening says nothing of the recovery.
            state = self._breaker.state
            if state is State.CLOSED or (state is State.HALF_OPEN and not self._begun):
                with contextlib.suppress(RejectedError):
                    self._permit = self._breaker.acquire()
                    self._permit._open_ended()

    def _end(self) -> bool:
        """Get ready for the verdict. Returns False if the call has had one."""
        if self._ended:
            return False
        self._ended = True
        self._peers.pop(self._reference, None)
        self._renew_permit()
        return True

    def __del__(self) -> None:
        # Dropping an answer is closing it early. Left to itself the permit would count as nothing.
        if self._begun and not self._gave_way:
            self.succeed()
