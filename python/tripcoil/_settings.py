"""A constructor's settings. The core checks the numbers, and this module the Python objects."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

from tripcoil import _core, _environment
from tripcoil._callables import check_sync
from tripcoil._store import Store


class MadeUpName(str):
    """A name that unrelated breakers may have too, and so must not share a state by."""

    # If there is one, the name to have instead in TRIPCOIL_STORE, which tells them apart.
    unique: str | None = None


class Checked:
    """The name and settings of a breaker, a group or a pool."""

    def __init__(self, name: str, scope: int, given: Mapping[str, Any]) -> None:
        self.name = _core.check_name(name)
        unique = name.unique if isinstance(name, MadeUpName) else self.name
        store = _environment.variable("TRIPCOIL_STORE") if unique else b""
        self.native, default = _core.finish_settings(
            scope, dict(given), store, *_environment.switches()
        )
        if default and unique:
            self.name = unique
        self.objects: dict[str, Any] = {
            setting: read(setting, given[setting])
            for setting, read in _READERS.items()
            if given.get(setting) is not None
        }
        # Last, so that no file is made for settings that are refused.
        self.store = _environment.default_store(default) if default else _store(given.get("store"))
        self.for_core = (self.name, self.native, self.store._native if self.store else None)


def _is_error_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, BaseException)


def _filter(setting: str, value: object) -> tuple[object, ...]:
    """A flat tuple of classes and predicates."""
    if isinstance(value, type):
        # Any other class is callable, but as a predicate it would match everything or raise.
        if _is_error_class(value):
            return (value,)
    elif callable(value):
        return (_function(setting, value),)
    elif isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return tuple([entry for item in value for entry in _filter(setting, item)])
    _core.refuse(setting, value)


def _function(setting: str, value: object) -> object:
    # Calling an exception class would make every result a failure.
    if not callable(value) or _is_error_class(value):
        _core.refuse(setting, value)
    check_sync(setting, value)
    return value


def _store(value: Any) -> Store | None:
    if value is None or isinstance(value, Store):
        return value
    if not isinstance(value, str | bytes | os.PathLike):
        _core.refuse("store", value)
    return Store(value)


_READERS = {"errors": _filter, "ignore": _filter, "is_failure": _function, "clock": _function}
