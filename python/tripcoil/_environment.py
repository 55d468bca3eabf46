"""The environment's variables. The core reads their values."""

import os

from tripcoil import _core
from tripcoil._store import Store

SWITCHES = ("TRIPCOIL_SHADOW", "TRIPCOIL_DISABLED")

# Kept for good: a worker that has changed its user or its folder could not open the file again.
_stores: dict[str, Store] = {}


def switches() -> list[bytes]:
    return [os.fsencode(os.environ.get(name, "")) for name in SWITCHES]


def store_path(disabled: bytes = b"") -> str:
    """The path in TRIPCOIL_STORE, or "" if there is none."""
    value = os.fsencode(os.environ.get("TRIPCOIL_STORE", ""))
    return os.fsdecode(_core.default_store(value, disabled))


def default_store(path: str) -> Store:
    try:
        return _stores.get(path) or _stores.setdefault(path, Store(path))
    except OSError as error:
        *number, message = error.args
        raise type(error)(*number, f"TRIPCOIL_STORE: {message}") from None
