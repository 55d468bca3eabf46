"""Tells the loss of an HTTP connection that had died while idle from a server's failure.

No client says whether it reused a connection, so this keeps a tally beside its pool: an answer
leaves a connection, and a request takes the newest. The error is at most one failure for each.
"""

from __future__ import annotations

import math
import ssl
from collections import deque
from time import monotonic

# Seconds. A dead connection fails within this, and one that has been unused for longer is idle.
MOMENT = 1.0

_MOST_SERVERS = 1024
_MOST_CONNECTIONS = 100
_LOST = (ConnectionResetError, ConnectionAbortedError, BrokenPipeError, ssl.SSLEOFError)
_DEEPEST_CAUSE = 10


class Connections:
    """When each of a client's spare connections was last used, by its server's address."""

    def __init__(self) -> None:
        self._used_at: dict[str, deque[float]] = {}

    def leave(self, address: str) -> None:
        """An answer has left its connection open."""
        if (spare := self._used_at.get(address)) is None:
            if len(self._used_at) >= _MOST_SERVERS:
                self._used_at.clear()
            spare = self._used_at[address] = deque(maxlen=_MOST_CONNECTIONS)
        spare.append(monotonic())

    def take(self, address: str) -> float:
        """Begin a request. Returns the time until which a loss is an idle connection's."""
        try:
            used_at = self._used_at[address].pop()
        except LookupError:
            return -math.inf
        now = monotonic()
        return now + MOMENT if now - used_at > MOMENT else -math.inf


def died_while_idle(error: BaseException | None, until: float) -> bool:
    """Whether a request that has no answer lost its connection, by the time that `take` gave."""
    for _ in range(_DEEPEST_CAUSE if monotonic() < until else 0):
        # httpx and aiohttp word the end of the stream themselves.
        if isinstance(error, _LOST) or str(error).startswith("Server disconnected"):
            return True
        error = error and (error.__cause__ or error.__context__)
    return False
