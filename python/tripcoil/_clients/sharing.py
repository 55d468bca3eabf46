"""The groups of a process's guards, which outlive their clients so that new ones are protected.

Each step on these dicts is atomic, so there is no lock for a fork to leave held.
"""

from __future__ import annotations

import contextlib
import functools
import os
import weakref
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Mapping
from datetime import timedelta
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any

from tripcoil import _group
from tripcoil._alike import alike
from tripcoil._events import Listener, Unsubscribe
from tripcoil._group import Group

KEPT = 1000

# The groups that were asked for most recently, and all those that a client still uses.
_kept: OrderedDict[Hashable, Group] = OrderedDict()
_in_use: weakref.WeakValueDictionary[Hashable, Group] = weakref.WeakValueDictionary()


def shared_group(
    purpose: Hashable, settings: Mapping[str, Any], make: Callable[[], Group]
) -> Group:
    """The one group for this purpose and these settings."""
    given = ((name, value) for name, value in settings.items() if value is not None)
    identity = purpose, frozenset((name, _comparable(name, value)) for name, value in given)
    group = _in_use[identity] = _kept.setdefault(identity, _in_use.get(identity) or make())
    with contextlib.suppress(KeyError):  # another thread has dropped it
        _kept.move_to_end(identity)
        if len(_kept) > KEPT:
            _kept.popitem(last=False)
    return group


class SharedGroup(Group):
    """A group that outlives its clients. A listener that each of them adds is called once."""

    def __init__(self, name: str, **settings: Any) -> None:
        self._times_added: Counter[Hashable] = Counter()
        super().__init__(name, **settings)

    def on(self, event: str, listener: Listener) -> Unsubscribe:
        """Like `Group.on`. The listener stays until all who added it have unsubscribed."""
        subscriptions = self._listeners.place_for(event, listener)
        token = event, _identity(listener)
        with _group._naming:
            self._times_added[token] += 1
            subscriptions.setdefault(token, listener)

        @functools.cache  # so that a second call does nothing
        def unsubscribe() -> None:
            with _group._naming:
                self._times_added[token] -= 1
                if not self._times_added[token]:
                    del self._times_added[token], subscriptions[token]

        return unsubscribe


def _identity(listener: Any) -> Hashable:
    """Equal for the new objects that a method or a lambda is each time that its line runs."""
    if isinstance(listener, FunctionType):
        defaults = (*(listener.__defaults__ or ()), *(listener.__kwdefaults__ or {}).values())
        held = (listener.__code__, listener.__globals__, *(listener.__closure__ or ()), *defaults)
        return tuple(map(id, held))
    return listener if isinstance(listener, MethodType | BuiltinMethodType) else id(listener)


class _Filter:
    """Equal each time that the same line of a program gives it, although a lambda is new."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Filter) and alike(self._value, other._value)

    def __hash__(self) -> int:
        return 0


def _comparable(name: str, value: Any) -> object:
    if name == "ignore":
        return _Filter(value)
    if name == "store" and isinstance(value, str | os.PathLike):
        return os.path.abspath(value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    # The group holds its settings, so no other object can take this id meanwhile.
    return value if isinstance(value, Hashable) else (type(value), id(value))
