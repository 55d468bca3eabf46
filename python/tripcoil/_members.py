"""What a group and a pool share: a name, settings, and listeners that hear every member."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tripcoil._events import Heard, Listeners, new_listeners
from tripcoil._settings import Checked


class Members(Heard):
    def __init__(self, name: str, scope: int, settings: Mapping[str, Any]) -> None:
        self._settings = Checked(name, scope, settings)
        self._listeners = new_listeners()

    @property
    def name(self) -> str:
        """The name. Each member's breaker is named `name[key]`."""
        return self._settings.name

    def _audience(self) -> Listeners:
        return self._listeners

    def __bool__(self) -> bool:
        return True

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError(f"cannot pickle {self!r}: make one in each process, with a store")

    def __repr__(self) -> str:
        return f"<tripcoil.{type(self).__name__} {self.name!r}>"


def check_text(noun: str, value: object) -> None:
    if not isinstance(value, str):
        raise TypeError(f"a {noun} must be a string, not {value!r}")
