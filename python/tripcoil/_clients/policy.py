"""The options that every client takes, and the choice of a call's breaker."""

from __future__ import annotations

import difflib
import functools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from tripcoil import Breaker
from tripcoil._clients.checks import require
from tripcoil._clients.keys import room_for_keys, shortened, without_credentials
from tripcoil._clients.sharing import SharedGroup, shared_group
from tripcoil._group import Group

Request = TypeVar("Request")
Status = TypeVar("Status")

_REMEMBERED_ADDRESSES = 1024
# Options that belong elsewhere, and what to do instead.
_MISPLACED = {
    "statuses": "only HTTP and gRPC clients take it; ignore_statuses excuses a status",
    "retry_after": "only HTTP clients take it",
    "timeout": "set the client's own timeout",
    "fallback": "catch tripcoil.RejectedError around the call",
    "breaker": "it has one for each key, so give settings, or a tripcoil.Group as group",
}

if TYPE_CHECKING:
    from tripcoil._types import Settings

    class Options(Settings, Generic[Request, Status], total=False):
        """For `**options: Unpack[Options[what key is given, what a status is]]`."""

        name: str
        max_size: int
        group: Group | None
        key: Callable[[Request], str] | None
        ignore_statuses: Iterable[Status] | None


class Policy(Generic[Request]):
    """One client's options, checked. A subclass says what that library's statuses are."""

    option_names: ClassVar[tuple[str, ...]] = ("name", "group", "key", "ignore_statuses")
    status_type: ClassVar[type | tuple[type, ...]] = int
    status_words: ClassVar[str] = "whole numbers"
    # The group to make when keys are addresses, if users may spell those in several ways.
    address_group: ClassVar[type[Group]] = SharedGroup
    # Settings that the client's own outcomes replace, and the option to use instead of each.
    replaced: ClassVar[dict[str, str]] = {"errors": "ignore", "is_failure": "ignore_statuses"}
    # For a guard that an `Everywhere` made.
    is_automatic = is_undone = False

    def __init__(
        self,
        default_name: str,
        server: str | None = None,
        /,
        *,
        group: Group | None = None,
        key: Callable[[Request], str] | None = None,
        ignore_statuses: Iterable[Any] | None = None,
        **settings: Any,
    ) -> None:
        """`server` is the one that the client is tied to, if any, which a user's key may omit."""
        if key is not None and not callable(key):
            raise TypeError(f"key must be a function of the request, not {key!r}")
        self._key, self._server = key, server
        self._arguments: tuple[Any, ...] = (default_name, server)
        self._default_keys: dict[str, str] = {}
        self.ignored = frozenset(self.checked_statuses("ignore_statuses", ignore_statuses))
        if group is None:
            self.group = self._find_group({"name": default_name} | settings)
        else:
            self._refuse_mistaken_names(settings)
            require("group", group, Group, "a tripcoil.Group")
            if settings:
                raise TypeError(
                    f"{next(iter(settings))} has no effect with group, which has its own"
                )
            self.group = group
        self._room = room_for_keys(self.group.name)
        self._options: dict[str, Any] = dict(
            settings, group=group, key=key, ignore_statuses=self.ignored
        )

    def purpose(self) -> Any:
        """What guards must agree on to share breakers, besides their name and settings."""
        if self._key is None:
            return self.address_group, self.ignored
        # A lambda is a new object for each client, and what it captures only shapes its keys.
        return getattr(self._key, "__code__", type(self._key)), self._server, self.ignored

    def _find_group(self, settings: dict[str, Any]) -> Group:
        return shared_group(self.purpose(), settings, lambda: self._new_group(**settings))

    def _refuse_mistaken_names(self, names: Iterable[str]) -> None:
        """The core suggests settings, but knows nothing of a client's options."""
        for name in names:
            if name in _MISPLACED:
                raise TypeError(f"{name} does not apply to this client: {_MISPLACED[name]}")
            close = difflib.get_close_matches(name, self.option_names, n=1, cutoff=0.75)
            if close and name not in close:
                raise TypeError(f'unknown option "{name}"; did you mean {close[0]}?')

    def _new_group(self, name: str, **settings: Any) -> Group:
        self._refuse_mistaken_names(settings)
        for setting, instead in self.replaced.items():
            if settings.get(setting) is not None:
                raise TypeError(f"{setting} does not apply to a guarded client; use {instead}")
        return (SharedGroup if self._key else self.address_group)(name, **settings)

    @classmethod
    def checked_statuses(cls, option: str, statuses: Iterable[Any] | None) -> tuple[Any, ...]:
        """The items of an option that lists statuses, or none for None."""
        if statuses is None:
            return ()
        if isinstance(statuses, str | bytes) or not isinstance(statuses, Iterable):
            raise TypeError(f"{option} must be a collection of statuses, not {statuses!r}")
        items = tuple(statuses)
        for item in items:
            if not isinstance(item, cls.status_type):
                raise TypeError(f"{option} must hold {cls.status_words}, not {item!r}")
        return items

    def default_key(self, address: str) -> str:
        """The key without the option `key`. Override it if an address may hold a secret."""
        return address

    def key_of(self, request: Request, address: str) -> str:
        """The key for a call to the server at `address`. The user's `key` gets `request`."""
        if self._key is None:
            if len(self._default_keys) >= _REMEMBERED_ADDRESSES:
                self._default_keys.clear()
            key = self._default_keys[address] = shortened(self.default_key(address), self._room)
            return key
        key = self._key(request)
        if not isinstance(key, str):
            raise TypeError(f"key must return a string, not {type(key).__name__}")
        return shortened(without_credentials(key, address), self._room)

    def breaker(self, request: Request, address: str) -> Breaker:
        """The breaker of that key."""
        key = self._default_keys.get(address) or self.key_of(request, address)
        # A subclass's __getitem__ is for users' spellings; this is already a key.
        return Group.__getitem__(self.group, key)

    def __reduce__(self) -> tuple[Any, ...]:
        # Sessions are pickled. The copy is one more guard with the same options.
        return functools.partial(type(self), *self._arguments, **self._options), ()
