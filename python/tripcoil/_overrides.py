"""Overrides of settings, as the command line and the fleet handle them."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from tripcoil._core import merge_changes

Changes: TypeAlias = dict[str, Any]


class Override(NamedTuple):
    name: str
    from_fleet: bool
    changes: Changes


def covers(name: str, breaker: str) -> bool:
    """Whether an override of `name` is for this breaker, or for its group or pool."""
    return breaker == name or (breaker.startswith(f"{name}[") and breaker.endswith("]"))


def changes_for(breaker: str, by_name: Mapping[str, Changes]) -> Changes:
    """All that covers a breaker. A member's own override wins over its group's."""
    names = sorted((name for name in by_name if covers(name, breaker)), key=len)
    return merge_changes(*(by_name[name] for name in names))
