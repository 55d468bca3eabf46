"""Clients are built on one another. An automatic guard leaves a call to the layer above it."""

from __future__ import annotations

import sys
from contextvars import ContextVar
from types import FrameType

# Packages that the program wants unguarded, and whose calls the layers below would count.
skipped: tuple[str, ...] = ()


class Sending:
    """Encloses the sending of a request that a guard has admitted."""

    has_ended = False  # a task that was started meanwhile keeps this context

    def __enter__(self) -> None:
        self._token = _sending.set(self)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.has_ended = True
        if kind is not GeneratorExit:  # a dropped coroutine is closed in any context
            _sending.reset(self._token)


_sending: ContextVar[Sending | None] = ContextVar("tripcoil.sending", default=None)


def is_counted() -> bool:
    """Whether what is sent here is a part of a call that a guard counts."""
    outer = _sending.get()
    return outer is not None and not outer.has_ended


def is_called_from(*packages: str) -> bool:
    """Whether the code of one of these packages is on the stack."""
    prefixes = tuple(f"{package}." for package in packages)
    frame: FrameType | None = sys._getframe() if packages else None
    while frame and not f"{frame.f_globals.get('__name__')}.".startswith(prefixes):
        frame = frame.f_back
    return frame is not None
