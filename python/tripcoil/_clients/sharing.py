"""The groups of a process's guards, which outlive their clients so that new ones are protected.

Each step on these dicts is atomic, so there is no lock for a fork to leave held.
"""

from __future__ import annotations

import contextlib
import os
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from datetime import timedelta
from types import FunctionType
from typing import Any

from tripcoil._group import Group

KEPT = 1000

# The groups that were asked for most recently, and all those that a client still uses.
_kept: OrderedDict[Hashable, Group] = OrderedDict()
_in_use: weakref.WeakValueDictionary[Hashable, Group] = weakref.WeakValueDictionary()


def shared_group(
    purpose: Hashable, settings: Mapping[str, Any], make: Callable[[], Group]
) -> Group:
    """The one group for this purpose and these settings."""
    given = {name: value for name, value in settings.items() if value is not None}
    if isinstance(store := given.get("store"), str | os.PathLike):
        given["store"] = os.path.abspath(store)
    identity = purpose, frozenset((name, _comparable(value)) for name, value in given.items())
    group = _in_use[identity] = _kept.setdefault(identity, _in_use.get(identity) or make())
    with contextlib.suppress(KeyError):  # another thread has dropped it
        _kept.move_to_end(identity)
        if len(_kept) > KEPT:
            _kept.popitem(last=False)
    return group


def _comparable(value: object) -> Hashable:
    """What is equal for a setting each time that the same line of a program gives it."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, list | tuple | set):
        return frozenset(map(_comparable, value))
    if isinstance(value, FunctionType) and not (value.__closure__ or value.__defaults__):
        return value.__code__, value.__module__
    # The group holds its settings, so no other object can take this id meanwhile.
    return value if isinstance(value, Hashable) else (type(value), id(value))
