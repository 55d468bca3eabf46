"""What the extension calls. It imports nothing, and takes each of these by its name."""

from tripcoil._by_hand import aenter_by_hand, enter_by_hand, exit_by_hand
from tripcoil._clients.tables import outcome_of
from tripcoil._decorator import wrap_for_call
from tripcoil._errors import BulkheadFullError, CircuitOpenError, RejectedError, StoreError
from tripcoil._events import CallEvent, StateEvent, log_transition, log_warning, of_all_breakers
from tripcoil._follow import follow, is_plain
from tripcoil._follow.futures import record_late
from tripcoil._nesting import site_of, stems_from_rejection
from tripcoil._stats import State

__all__ = [
    "BulkheadFullError",
    "CallEvent",
    "CircuitOpenError",
    "RejectedError",
    "State",
    "StateEvent",
    "StoreError",
    "aenter_by_hand",
    "enter_by_hand",
    "exit_by_hand",
    "follow",
    "is_plain",
    "log_transition",
    "log_warning",
    "of_all_breakers",
    "outcome_of",
    "record_late",
    "site_of",
    "stems_from_rejection",
    "wrap_for_call",
]
