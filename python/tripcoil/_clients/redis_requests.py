"""One command or pipeline of a Redis client, which is one call on each server that it reaches.

redis-py's retries happen inside it, and the last try on a server is that server's outcome.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import redis

from tripcoil import RejectedError, State
from tripcoil._clients.database_call import DatabaseCall, DatabasePolicy
from tripcoil._clients.redis_commands import Args
from tripcoil._clients.scope import Scope


@dataclass
class Guard:
    """What a guarded client, and each pipeline or subscription of it, has as `_tripcoil`."""

    kind: type[DatabaseCall]
    policy: DatabasePolicy
    socket_timeout: float
    # The one server, or "" for a cluster.
    address: str
    # Whether commands may be answered from a client-side cache.
    cached: bool
    # Has a cluster's client read the layout again before long, and ask the named node last.
    refresh: Callable[..., None] | None = None

    def __post_init__(self) -> None:
        # Whether only its connections can tell which servers a request reaches, if any.
        self.watches_connections = self.cached or not self.address


class _Rejected(Exception):
    """Carries a rejection out through redis-py, which would retry a connection error."""


class Request(Scope):
    """A `with` block. If it may be `blocked` for some seconds, it holds no permit meanwhile."""

    def __init__(
        self,
        guard: Guard,
        args: Args,
        blocked: float = 0,
        refusable: bool = True,
        proves: bool = True,
    ) -> None:
        self.guard, self._args, self._blocked = guard, args, blocked
        self._refusable, self._proves = refusable, proves
        self._calls: dict[str, DatabaseCall] = {}
        # The servers that have answered or failed: the error, or None.
        self.outcomes: dict[str, BaseException | None] = {}

    def _call(self, address: str, refusable: bool) -> DatabaseCall:
        return self.guard.kind(self.guard.policy, self._args, address, refusable, self._proves)

    def reach(self, address: str) -> None:
        """Admit the request to a server, once, from inside redis-py."""
        if address in self._calls:
            return
        try:
            self._admit(address)
        except RejectedError as rejection:
            # Or a replica's promotion would go unnoticed until the next probe of its old primary.
            if self.guard.refresh and self._proves and self.is_open(address):
                self.guard.refresh(last_failed_node_name=address)
            raise _Rejected(rejection) from None
        if len(self._calls) > 1:  # one node's delay would seem to be every node's
            for call in self._calls.values():
                call.untimed()

    def _admit(self, address: str) -> None:
        call = self._calls[address] = self._call(address, self._refusable)
        if self._blocked:
            call.ignore()

    def is_open(self, address: str) -> bool:
        """Whether a server's breaker rejects every call."""
        breaker = self.guard.policy.breaker(self._args, address)
        return breaker.state in (State.OPEN, State.FORCED_OPEN) and not breaker.settings["shadow"]

    def saw(self, address: str, error: BaseException | None) -> None:
        """Note one reply or error from a server. An outage outweighs the try's other replies."""
        if address in self._calls:
            earlier = self.outcomes.get(address)
            if not (isinstance(earlier, Exception) and self._calls[address].is_outage(earlier)):
                self.outcomes[address] = error or earlier

    def record_late(self, address: str, error: BaseException | None) -> None:
        """Record the outcome of work that held no permit."""
        self._call(address, refusable=False).untimed().end(error)

    def _gave_up_early(self, error: BaseException | None) -> bool:
        """Whether the client's timeout is shorter than the wait that it asked the server for."""
        timed_out = isinstance(error, redis.TimeoutError) and "connecting" not in str(error)
        return timed_out and self._blocked >= self.guard.socket_timeout

    def __enter__(self) -> None:
        if not self.guard.watches_connections:
            self._admit(self.guard.address)
        super().__enter__()

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        super().__exit__(kind, error, traceback)
        if not self.guard.watches_connections:
            self.saw(self.guard.address, error)
        for address, call in self._calls.items():
            if address not in self.outcomes:
                call.ignore()
            elif not self._blocked:
                call.end(self.outcomes.pop(address))
            elif not self._gave_up_early(self.outcomes[address]):
                self.record_late(address, self.outcomes.pop(address))
        # A client that could ask no node for the layout gives the last node's error as the cause.
        carrier = error and (error.__cause__ or error)
        if isinstance(carrier, _Rejected) and (carrier is error or self._proves):
            raise carrier.args[0] from None
