"""Clients are built on one another. An automatic guard leaves a call to the layer above it."""

from __future__ import annotations

import sys
from types import FrameType

from tripcoil._clients.scope import Scope

# Packages that the program wants unguarded, and whose calls the layers below would count.
skipped: tuple[str, ...] = ()


class Sending(Scope):
    """Encloses the sending of a request that a guard has admitted."""


def is_counted() -> bool:
    """Whether what is sent here is a part of a call that a guard counts."""
    return Sending.current() is not None


def is_skipped() -> bool:
    """Whether this is a call of a package that is to stay unguarded."""
    # aiobotocore has no guard, and as plain HTTP AWS's throttling would look like an outage.
    return is_called_from(*skipped, *["aiobotocore"] * ("aiobotocore" in sys.modules))


def is_called_from(*packages: str) -> bool:
    """Whether the code of one of these packages is on the stack."""
    prefixes = tuple(f"{package}." for package in packages)
    frame: FrameType | None = sys._getframe() if packages else None
    while frame and not f"{frame.f_globals.get('__name__')}.".startswith(prefixes):
        frame = frame.f_back
    return frame is not None
