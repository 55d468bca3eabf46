"""The subclass that an object takes on, where its library has no hooks."""

from __future__ import annotations

from typing import Any


def subclass(base: type, attributes: dict[str, Any]) -> type:
    """A subclass that has the name of `base`, since reprs and loggers' names show it."""
    names = {"__module__": base.__module__, "__qualname__": base.__qualname__, "__slots__": ()}
    return type(base)(base.__name__, (base,), names | attributes)
