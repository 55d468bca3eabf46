"""What the followers share: their signature, and an object that stands in for a result."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tripcoil._callables import is_awaitable
from tripcoil._clients.tables import judge_response

if TYPE_CHECKING:
    from tripcoil._core import Permit

# The fallback, with the call's arguments bound.
Recover = Callable[[BaseException], Any]
Follower = Callable[["Permit", Any, Recover | None], Any]


def attributes(kind: type) -> set[str]:
    """The names that a class defines or inherits, but for those that it turns off with None."""
    found: dict[str, object] = {}
    for base in reversed(kind.__mro__):
        found |= vars(base).copy()  # in one step, as another thread may be adding to the class
    return {name for name, value in found.items() if value is not None}


def as_result(permit: Permit, result: Any, recover: Recover | None) -> Any:
    """For a response, and for `follow=False`."""
    judge_response(permit, result)
    return permit._returned(result)


def first_item(permit: Permit) -> None:
    """It is the dependency's answer, unless it begins a `with` block, which is the real probe."""
    if permit._is_probe:
        asker = sys._getframe()
        while asker.f_back and asker.f_globals.get("__name__", "").startswith("tripcoil."):
            asker = asker.f_back
        if asker.f_globals.get("__name__") == "contextlib":
            permit._open_ended()
            return
    permit._answered()


async def resolved(value: Any) -> Any:
    return await value if is_awaitable(value) else value


class Proxy:
    """Passes for its target, with `isinstance` too. Its own names keep clear of the target's."""

    __slots__ = ("__weakref__", "_tripcoil_state", "_tripcoil_target")
    _tripcoil_state: Any
    _tripcoil_target: Any

    def __init__(self, target: Any, state: Any) -> None:
        object.__setattr__(self, "_tripcoil_target", target)
        object.__setattr__(self, "_tripcoil_state", state)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._tripcoil_target.__class__  # type: ignore[no-any-return]

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_tripcoil_target"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._tripcoil_target, name, value)

    def __bool__(self) -> bool:
        return bool(self._tripcoil_target)

    def __eq__(self, other: object) -> bool:
        return self is other or bool(self._tripcoil_target == other)

    def __hash__(self) -> int:
        return hash(self._tripcoil_target)

    def __repr__(self) -> str:
        return repr(self._tripcoil_target)
