"""A circuit breaker with a C core, for one process, a host or a fleet."""

from tripcoil import _core, _hooks
from tripcoil._breaker import Breaker
from tripcoil._core import Permit
from tripcoil._errors import (
    BulkheadFullError,
    CircuitOpenError,
    RejectedError,
    StoreError,
    rejection,
)
from tripcoil._events import CallEvent, StateEvent, on
from tripcoil._group import Group
from tripcoil._history import HistoryEntry
from tripcoil._live import breakers
from tripcoil._pool import Host, Pool
from tripcoil._registry import breaker
from tripcoil._run.guard_all import guard_all
from tripcoil._stats import State, Stats
from tripcoil._store import Store

__all__ = [
    "Breaker",
    "BulkheadFullError",
    "CallEvent",
    "CircuitOpenError",
    "Group",
    "HistoryEntry",
    "Host",
    "Permit",
    "Pool",
    "RejectedError",
    "State",
    "StateEvent",
    "Stats",
    "Store",
    "StoreError",
    "breaker",
    "breakers",
    "guard_all",
    "on",
    "rejection",
]

__version__ = _core.VERSION

_core.set_hooks(_hooks)

# Tracebacks and pickles name the public home, so that the private modules are free to move.
for _name in __all__:
    if globals()[_name].__module__ != __name__:
        globals()[_name].__module__ = __name__
del _name
