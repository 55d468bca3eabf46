"""What the HTTP clients share: their arguments, the choice of breaker, and the classifier."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from tripcoil._core import Breaker
from tripcoil._errors import RejectedError
from tripcoil._exchange import Exchange
from tripcoil._group import Group
from tripcoil._origins import Origins, origin, room_for_keys, shortened, without_credentials

Request = TypeVar("Request")

_FAILING = frozenset({429, *range(500, 600)})
_NAME_A_DELAY = frozenset({429, 503})

if TYPE_CHECKING:
    from tripcoil._types import Settings

    class Options(Settings, Generic[Request], total=False):
        name: str
        max_size: int
        group: Group | None
        key: Callable[[Request], str] | None
        statuses: Iterable[int] | None
        retry_after: bool


class Policy(Generic[Request]):
    """One client's arguments, checked."""

    def __init__(
        self,
        *,
        group: Group | None = None,
        key: Callable[[Request], str] | None = None,
        statuses: Iterable[int] | None = None,
        retry_after: bool = False,
        **settings: Any,
    ) -> None:
        if key is not None and not callable(key):
            raise TypeError(f"key must be a function of the request, not {key!r}")
        if not isinstance(retry_after, bool):
            raise TypeError(f"retry_after must be True or False, not {retry_after!r}")
        self._key = key
        self._statuses = _FAILING if statuses is None else _checked_statuses(statuses)
        self._retry_after = retry_after
        if retry_after and not self._statuses & _NAME_A_DELAY:
            raise ValueError("retry_after has no effect unless statuses has 429 or 503")

        if group is None:
            self.group = _new_group(Group if key else Origins, **settings)
        elif not isinstance(group, Group):
            raise TypeError(f"group must be a tripcoil.Group, not {group!r}")
        elif settings:
            raise TypeError(f"{next(iter(settings))} has no effect with group, which has its own")
        else:
            self.group = group
        self._room = room_for_keys(self.group.name)
        self._arguments: dict[str, Any] = settings | {
            "group": group,
            "key": key,
            "statuses": self._statuses,
            "retry_after": retry_after,
        }

    def breaker(self, request: Request, url: str) -> Breaker:
        if self._key is None:
            try:
                key = origin(url)
            except ValueError:
                # The client has its own error for this URL, any part of which may be a password.
                key = "invalid"
        else:
            key = self._key(request)
            if not isinstance(key, str):
                raise TypeError(f"key must return a string, not {type(key).__name__}")
            key = without_credentials(key, url)
        # Origins.__getitem__ is for users' URLs; this is already a key.
        return Group.__getitem__(self.group, shortened(key, self._room))

    def judge(self, exchange: Exchange, status: int, headers: Mapping[str, str]) -> bool:
        """Apply a response's headers. Returns whether the outcome now depends on its body."""
        if status in self._statuses:
            obeyed = self._retry_after and status in _NAME_A_DELAY
            exchange.fail(_delay(headers) if obeyed else 0)
            return False
        if status == 101:  # what follows is another protocol
            exchange.succeed()
            return False
        exchange.await_body()
        return True

    def __reduce__(self) -> tuple[Any, ...]:
        # Sessions are pickled. The copy has the same arguments, and shares state only by a store.
        return functools.partial(Policy, **self._arguments), ()


def _new_group(kind: type[Group], /, name: str = "http", **settings: Any) -> Group:
    for setting, instead in ("errors", "ignore"), ("is_failure", "statuses"):
        if settings.get(setting) is not None:
            raise TypeError(f"{setting} does not apply to an HTTP client; use {instead}")
    return kind(name, **settings)


def _checked_statuses(statuses: Iterable[int]) -> frozenset[int]:
    if isinstance(statuses, str | bytes) or not isinstance(statuses, Iterable):
        raise TypeError(f"statuses must be a collection of status codes, not {statuses!r}")
    codes = tuple(statuses)
    for code in codes:
        if not isinstance(code, int):
            raise TypeError(f"statuses must hold whole numbers, not {code!r}")
        if not 100 <= code <= 999:
            raise ValueError(f"statuses must be from 100 to 999, not {code!r}")
    return frozenset(codes)


def _delay(headers: Mapping[str, str]) -> float:
    """The seconds that Retry-After asks for: not positive if it is absent, past or garbage."""
    value = headers.get("Retry-After", "").strip()
    if value.isascii() and value.isdigit():
        return float(value)
    until = _timestamp(value)
    # Against the server's own Date, it does not matter whose clock is wrong.
    return 0 if until is None else until - (_timestamp(headers.get("Date", "")) or time.time())


def _timestamp(date: str) -> float | None:
    try:
        moment = parsedate_to_datetime(date)
    except (ValueError, OverflowError):
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


class ClientRejection(RejectedError):
    """The base of rejections that are also a client's connection error."""

    def __init__(self, name: str, retry_after: float | None = None, *cause: str) -> None:
        # No base's __init__ runs, as each takes other arguments.
        self.args = (name, retry_after, *cause)

    def __reduce__(self) -> tuple[Any, ...]:
        # The request stays behind: it may hold credentials, or a body that cannot be pickled.
        state = {key: value for key, value in vars(self).items() if key.strip("_") != "request"}
        return type(self), self.args, state
