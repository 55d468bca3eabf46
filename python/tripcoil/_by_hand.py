"""`__enter__` and `__exit__` called by hand, as an ExitStack does: which entry an exit ends.

A function may enter and exit from one frame. An ExitStack uses two frames, but one task or thread,
and each of those has a `contextvars.Context` of its own. One inside a generator may be resumed in
another context, as in a FastAPI dependency; then the generator's frame is what they share. So an
entry is listed under each of the three, and an exit takes the newest from the first that has one.
"""

from __future__ import annotations

import contextlib
import sys
import types
import weakref
from collections.abc import Generator, Iterator
from contextvars import ContextVar, Token
from typing import TYPE_CHECKING, Any

from tripcoil._callables import ASYNC_GENERATOR, COROUTINE, GENERATOR

if TYPE_CHECKING:
    from tripcoil import Breaker, Permit


class _Entries(dict["Permit", None]):
    """The running blocks of one breaker in one place, oldest first."""

    place: object  # held, so that its id is not used again


class _Context:
    """Stands for one context, for as long as somebody holds it."""

    token: Token[None]


# A breaker owns its lists. Only the thread that runs a place adds to it, so there is no lock.
_lists: weakref.WeakValueDictionary[tuple[int, str, int], _Entries] = weakref.WeakValueDictionary()

# Weak, because the token refers to the context.
_latest: ContextVar[weakref.ref[_Context] | None] = ContextVar("tripcoil.context", default=None)
_marker: ContextVar[None] = ContextVar("tripcoil.marker")


def _context() -> _Context:
    """A copy of a context inherits every value, but a token can be reset only where it was made."""
    reference = _latest.get()
    found = reference() if reference else None
    if found:
        try:
            _marker.reset(found.token)
        except (ValueError, RuntimeError):  # inherited, and its owner may be renewing the token
            found = None
    token = _marker.set(None)
    if not found:
        found = _Context()
        _latest.set(weakref.ref(found))
    found.token = token
    return found


def _is_resumable(frame: types.FrameType) -> bool:
    return bool(frame.f_code.co_flags & (GENERATOR | COROUTINE | ASYNC_GENERATOR))


def _enter(breaker: Breaker, frame: types.FrameType | None) -> Permit:
    places: dict[str, object] = {"frame": frame, "context": _context()}
    if frame and frame.f_back and _is_resumable(frame.f_back):
        places["generator"] = frame.f_back
    lists = []
    for kind, place in places.items():
        lists.append(_lists.setdefault((id(breaker), kind, id(place)), _Entries()))
        lists[-1].place = place
    permit = breaker._begin()
    vars(breaker).setdefault("_entered", {})[permit] = lists
    for entries in lists:
        entries[permit] = None
    return permit


def enter_by_hand(breaker: Breaker) -> Permit:
    return _enter(breaker, sys._getframe().f_back)


def aenter_by_hand(breaker: Breaker) -> Any:
    return _enter_when_awaited(breaker, sys._getframe().f_back)


@types.coroutine
def _enter_when_awaited(
    breaker: Breaker, frame: types.FrameType | None
) -> Generator[None, None, Permit]:
    yield from ()
    return _enter(breaker, frame)


def _places_of_exit(frame: types.FrameType | None) -> Iterator[tuple[str, object]]:
    if frame:
        yield "frame", frame
    yield "context", _context()
    while frame:
        yield "generator", frame
        frame = frame.f_back


def exit_by_hand(breaker: Breaker, error: BaseException | None) -> bool:
    """Return whether it found an entry to end."""
    for kind, place in _places_of_exit(sys._getframe().f_back):
        entries = _lists.get((id(breaker), kind, id(place)))
        while entries:
            with contextlib.suppress(KeyError):  # an exit on another thread took it first
                permit, _ = entries.popitem()
                for others in vars(breaker)["_entered"].pop(permit):
                    others.pop(permit, None)
                permit._raised(error)
                return True
    return False
