"""What a Redis command is to a breaker: most are plain calls, but some wait and some let go."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import redis
from redis.lock import Lock

from tripcoil import Breaker
from tripcoil._clients.call import Call
from tripcoil._clients.policy import Policy
from tripcoil._clients.server import Server

Args = Sequence[Any]
PIPELINE = ("PIPELINE",)

# The commands that block: which argument says for how long, and its unit in seconds.
_BLOCKING = {
    **dict.fromkeys(("BLPOP", "BRPOP", "BRPOPLPUSH", "BLMOVE", "BZPOPMIN", "BZPOPMAX"), (-1, 1.0)),
    **dict.fromkeys(("BLMPOP", "BZMPOP"), (1, 1.0)),
    **dict.fromkeys(("WAIT", "WAITAOF"), (-1, 0.001)),
}
_BLOCKING_IF_ASKED = ("XREAD", "XREADGROUP")
_RELEASING = ("DISCARD", "UNWATCH", "QUIT")
_UNLOCK = Lock.LUA_RELEASE_SCRIPT
_RELEASING_A_LOCK = (
    ("EVALSHA", hashlib.sha1(_UNLOCK.encode(), usedforsecurity=False).hexdigest()),
    ("SCRIPT LOAD", _UNLOCK),
)
# The names that may be anything but a plain call, as redis-py and its users spell them.
SPECIAL = frozenset(
    spelling
    for name in (*_BLOCKING, *_BLOCKING_IF_ASKED, *_RELEASING, "EVALSHA", "SCRIPT LOAD")
    for text in (name, name.lower())
    for spelling in (text, text.encode())
)
_DEFAULT_SOCKET_TIMEOUT = redis.Connection().socket_timeout  # type: ignore[no-untyped-call]


class Command(NamedTuple):
    """What the option `key` is given: the server's `address`, and the command's `args`."""

    address: str
    """The server: `host:port`, the path of a socket, or the name of a Sentinel service."""
    args: tuple[Any, ...]
    """The command and its arguments, such as `("GET", "cart:7")`, or `("PIPELINE",)`."""


def _word(argument: object) -> str:
    return (argument.decode("latin-1") if isinstance(argument, bytes) else str(argument)).upper()


def _seconds_blocked(args: Args) -> float:
    name = _word(args[0])
    try:
        if name in _BLOCKING_IF_ASKED:
            words = [_word(argument) for argument in args]
            first = 4 if name == "XREADGROUP" else 1  # past the names of the group and the consumer
            position = words.index("BLOCK", first, words.index("STREAMS", first)) + 1
            unit = 0.001
        else:
            position, unit = _BLOCKING[name]
        return float(args[position]) * unit or math.inf
    except (LookupError, TypeError, ValueError):  # it does not block, or Redis will refuse it
        return 0


def seconds_blocked(commands: Iterable[Args]) -> float:
    """The longest that a healthy server may keep these commands waiting."""
    return sum(_seconds_blocked(args) for args in commands if args and args[0] in SPECIAL)


def _lets_go(args: Args) -> bool:
    return _word(args[0]) in _RELEASING or tuple(args[:2]) in _RELEASING_A_LOCK


class Exchange:
    """Commands sent together, and their replies, as a `with` block.

    Commands that block are admitted, but hold no permit while they wait.
    """

    def __init__(self, server: RedisServer, args: Args, blocked: float, admit: bool = True) -> None:
        self._server, self._args, self._blocked = server, args, blocked
        self._error: BaseException | None = None
        self.permit = server.admit(args) if admit else None
        if self.permit and blocked:
            self.permit.ignore()
            self.permit = None
        # Whether a good reply shows that the server can do its work.
        self.proves_health = admit

    def saw(self, replies: Iterable[object]) -> None:
        """Note the errors among replies. An outage outweighs any other."""
        for reply in replies:
            if isinstance(reply, BaseException) and not (
                self._error and self._server.is_outage(self._error)
            ):
                self._error = reply

    def end(self) -> None:
        """Record the outcome."""
        server, error, self._error = self._server, self._error, None
        if error is None and not self.proves_health:
            if self.permit:
                self.permit.ignore()
        elif self.permit:
            if error is None:
                self.permit.succeed()
            else:
                server.raised(self.permit, error)
        elif error is None or (isinstance(error, Exception) and not self._gave_up_early(error)):
            server.record_late(self._args, error)

    def _gave_up_early(self, error: Exception) -> bool:
        """Whether the client's timeout is shorter than the wait that it asked the server for."""
        timed_out = isinstance(error, redis.TimeoutError) and "connecting" not in str(error)
        return timed_out and self._blocked >= self._server.socket_timeout

    def __enter__(self) -> Exchange:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.saw([error])
        self.end()


class RedisServer(Server):
    """A server, or one node of a cluster. A request is a command's arguments."""

    def __init__(
        self, kind: type[Call], policy: Policy[Command], address: str, options: Mapping[str, Any]
    ) -> None:
        super().__init__(kind, policy, address)
        self.is_outage: Callable[[Any], bool] = self._call().is_outage
        self.socket_timeout = options.get("socket_timeout", _DEFAULT_SOCKET_TIMEOUT) or math.inf

    def breaker(self, request: Args) -> Breaker:
        return super().breaker(Command(self.address, tuple(request)))

    def command(self, args: Args) -> Exchange:
        """Begin any one command."""
        if args[0] not in SPECIAL:
            return Exchange(self, args, 0)
        return Exchange(self, args, _seconds_blocked(args), admit=not _lets_go(args))

    def pipeline(self, commands: Iterable[Args]) -> Exchange:
        """Begin a pipeline."""
        return Exchange(self, PIPELINE, seconds_blocked(commands))
