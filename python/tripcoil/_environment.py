"""The environment's variables. The core reads their values."""

import os

from tripcoil import _core
from tripcoil._store import Store

SWITCHES = ("TRIPCOIL_SHADOW", "TRIPCOIL_DISABLED")

# Kept for good: a worker that has changed its user or its folder could not open the file again.
_stores: dict[bytes, Store] = {}


def variable(name: str) -> bytes:
    return os.fsencode(os.environ.get(name, ""))


def switches() -> list[bytes]:
    return [variable(name) for name in SWITCHES]


def store_path() -> str:
    """The path in TRIPCOIL_STORE, or "" if there is none."""
    return os.fsdecode(_core.store_variable(variable("TRIPCOIL_STORE")))


def default_store(path: bytes) -> Store:
    try:
        return _stores.get(path) or _stores.setdefault(path, Store(os.fsdecode(path)))
    except OSError as error:
        *number, message = error.args
        raise type(error)(*number, f"TRIPCOIL_STORE: {message}") from None
