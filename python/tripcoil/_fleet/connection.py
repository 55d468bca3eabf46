"""Running a script in Redis from a thread, so that its caller waits for a bounded time."""

import hashlib
import queue
import re
import threading
from collections.abc import Callable, Sequence
from typing import Any

from redis import Redis, RedisCluster
from redis.client import NEVER_DECODE
from redis.exceptions import (
    MovedError,
    NoPermissionError,
    NoScriptError,
    ReadOnlyError,
)

from tripcoil._core import quote
from tripcoil._fleet import threads
from tripcoil._fleet.clients import TIMEOUT, Address, like

_CLOSED = "the connection to Redis was closed"

# A server that does not know AUTH or HELLO repeats their arguments, perhaps cut short, and some
# releases of redis-py describe a sentinel's client with its password.
_SECRETS = re.compile(r"(, with args beginning with|,?password=).*", re.DOTALL)


class FleetError(Exception):
    """Redis could not be used. The message never holds a password."""


class Script:
    def __init__(self, source: str) -> None:
        self.source = source
        self.digest = hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()


Client = Redis | RedisCluster | Address
_Request = tuple[Script, Sequence[str], Sequence[str | bytes | int]]


def _is_from_replica(error: Exception) -> bool:
    """Before Redis 7, a script's error comes wrapped in one of the general kind."""
    return isinstance(error, ReadOnlyError) or "READONLY" in str(error)


def _refusal_behind(error: BaseException | None) -> NoPermissionError | None:
    """A cluster's client words an ACL's refusal as "Cluster mode is not enabled"."""
    while error is not None and not isinstance(error, NoPermissionError):
        error = error.__cause__ or error.__context__
    return error


class _Worker:
    """A thread of its own, as a name lookup or a cluster's retries can outlast any timeout."""

    def __init__(self, client: Client, calling: threading.Lock) -> None:
        # Looked up now, as gevent may have replaced the class since this module was imported.
        self.requests: queue.SimpleQueue[_Request | None] = queue.SimpleQueue()
        self.replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._calling = calling
        self._client = client
        self._own: Redis | RedisCluster | None = None
        self.abandoned = False
        threads.start(self._serve, "tripcoil-redis")

    def _serve(self) -> None:
        while (request := self.requests.get()) and not self.abandoned:
            with self._calling:
                try:
                    reply = self._evaluate(*request)
                except Exception as error:
                    reply = FleetError(
                        f"Redis failed: {self._describe(_refusal_behind(error) or error)}"
                    )
                    if isinstance(self._client, Address) and _is_from_replica(error):
                        self._client.reconnect()
            self.replies.put(reply)
        self._own = None  # which closes its connections

    def _connected(self) -> Redis | RedisCluster:
        if isinstance(self._client, Address):
            return self._client.client()
        if self._own is None:
            self._own = like(self._client)
        return self._own

    def _evaluate(
        self, script: Script, keys: Sequence[str], values: Sequence[str | bytes | int]
    ) -> Any:
        client: Any = self._connected()
        arguments = (len(keys), *keys, *values)
        # Bytes, also from a client with decode_responses, which garbage would make raise.
        try:
            return client.execute_command("EVALSHA", script.digest, *arguments, **{NEVER_DECODE: 1})
        except NoScriptError:
            return client.execute_command("EVAL", script.source, *arguments, **{NEVER_DECODE: 1})
        except MovedError:
            if isinstance(self._client, Address) and self._client.follow():
                return self._evaluate(script, keys, values)
            raise

    def _describe(self, error: Exception) -> str:
        client: Any = self._client.server if isinstance(self._client, Address) else self._client
        text = _SECRETS.sub("", str(error)) or type(error).__name__
        if isinstance(error, MovedError):
            text = f"it is a node of a cluster, which needs a redis.RedisCluster ({text})"
        if password := client.get_connection_kwargs().get("password"):
            secret = password.decode(errors="replace") if isinstance(password, bytes) else password
            text = text.replace(secret, "***")
        return quote(text.encode(errors="replace").decode())[1:-1]


class Link:
    """For one thread at a time, though any may close it."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._worker: _Worker | None = None
        self._calling = threading.Lock()  # held by the worker during a call
        self._overdue = False
        self._closed = False

    def run(self, script: Script, keys: Sequence[str], values: Sequence[str | bytes | int]) -> Any:
        if self._closed:
            raise FleetError(_CLOSED)
        worker = self._ready_worker()
        if self._closed:  # by another thread, which may not have seen this worker
            self.close()
        worker.requests.put((script, keys, values))
        try:
            reply = worker.replies.get(timeout=TIMEOUT)
        except queue.Empty:
            self._overdue = True
            raise FleetError(f"Redis did not answer within {TIMEOUT:g} s") from None
        if isinstance(reply, FleetError):
            raise reply
        return reply

    def _ready_worker(self) -> _Worker:
        if self._worker and self._overdue:
            if self._worker.replies.empty():
                raise FleetError("Redis has still not answered")
            self._worker.replies.get()
            self._overdue = False
        self._worker = self._worker or _Worker(self._client, self._calling)
        return self._worker

    def pause(self, seconds: float) -> Callable[[], None] | None:
        """Keep calls back, so that a fork does not copy a lock that the client holds.

        Returns what lets them go on, or None if the present call did not end in time.
        """
        return self._calling.release if self._calling.acquire(timeout=seconds) else None

    def abandon(self) -> None:
        """Send nothing more. Unlike `close` it takes no lock, which a fork may have left held."""
        self._closed = True
        if worker := self._worker:
            worker.abandoned = True

    def close(self) -> None:
        self._closed = True
        if worker := self._worker:
            worker.requests.put(None)
            worker.replies.put(FleetError(_CLOSED))
