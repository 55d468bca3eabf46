"""The Redis commands that are no plain calls: some wait, and some let go."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from redis.lock import Lock

Args = Sequence[Any]

# The commands that block, and which argument says for how long: in seconds, or in milliseconds.
_SECONDS_AT = {
    **dict.fromkeys(("BLPOP", "BRPOP", "BRPOPLPUSH", "BLMOVE", "BZPOPMIN", "BZPOPMAX"), -1),
    **{"BLMPOP": 1, "BZMPOP": 1, "BZMOVE": 4, "BLMOVEM": 5},
}
_MILLISECONDS_AT = {"WAIT": -1, "WAITAOF": -1}
# Those that take BLOCK and milliseconds, and where their options begin.
_OPTIONS_AT = {"XREAD": 1, "XREADGROUP": 4, "TS.READ": 3}

_UNLOCK = Lock.LUA_RELEASE_SCRIPT
_UNLOCK_DIGEST = hashlib.sha1(_UNLOCK.encode(), usedforsecurity=False).hexdigest()
_LETTING_GO = (("QUIT",), ("EVALSHA", _UNLOCK_DIGEST), ("SCRIPT LOAD", _UNLOCK))


class Command(NamedTuple):
    """What the option `key` is given: the server's `address`, and the command's `args`."""

    address: str
    """The server: `host:port`, the path of a socket, or the name of a Sentinel service."""
    args: tuple[Any, ...]
    """The command and its arguments, such as `("GET", "cart:7")`, or `("PIPELINE",)`."""


def _word(argument: object) -> str:
    return (argument.decode("latin-1") if isinstance(argument, bytes) else str(argument)).upper()


def seconds_blocked(args: Args) -> float:
    """The longest that a healthy server may keep a command waiting."""
    try:
        name = _word(args[0])
        if name in _SECONDS_AT:
            return float(args[_SECONDS_AT[name]]) or math.inf
        if name in _MILLISECONDS_AT:
            return float(args[_MILLISECONDS_AT[name]]) / 1000 or math.inf
        if name in _OPTIONS_AT:
            options = [*map(_word, args[_OPTIONS_AT[name] :]), "STREAMS"]
            position = options.index("BLOCK", 0, options.index("STREAMS")) + 1
            return float(options[position]) / 1000 or math.inf
    except (IndexError, TypeError, ValueError):  # it does not block, or Redis will refuse it
        pass
    return 0


def lets_go(args: Args) -> bool:
    """Whether a command only releases a connection or a lock."""
    return args[:2] in _LETTING_GO
