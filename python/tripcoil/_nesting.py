"""What the core needs to know of a call that is nested in a probe across threads or contexts."""

from __future__ import annotations

import sys
from types import FrameType

from tripcoil import _by_hand, _wrappers
from tripcoil._errors import CircuitOpenError, rejections_behind

# Enough to get past a wrapper or an ExitStack. More would tell apart the routes to one caller.
_FRAMES = 4


def site_of(function: object) -> int:
    """A number for the place in the program that is making a call of `function`, or a block."""
    frame: FrameType | None = sys._getframe().f_back
    while frame and frame.f_globals is vars(_by_hand):
        frame = frame.f_back
    # All wrappers share their code. Having them pass the function would slow every call.
    if function is None and frame and frame.f_globals.get("__name__") == _wrappers.__name__:
        function = frame.f_locals.get("function")
    code = getattr(function, "__code__", None)
    place: list[object] = [id(code), str(getattr(function, "__qualname__", None))]
    for _ in range(_FRAMES):
        if frame:
            place += id(frame.f_code), frame.f_lasti
            frame = frame.f_back
    return hash(tuple(place)) | 1


def stems_from_rejection(error: BaseException, name: str) -> bool:
    """Whether this is a rejection by the breaker of that name, or was raised because of one."""
    return any(
        isinstance(each, CircuitOpenError) and each._details[:1] == (name,)
        for each in rejections_behind(error)
    )
