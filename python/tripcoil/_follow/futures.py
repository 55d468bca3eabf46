"""Futures: the caller gets the same object, and a callback records the call."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any

from tripcoil._follow.proxy import Recover, as_result
from tripcoil._forks import register_at_fork

if TYPE_CHECKING:
    from concurrent.futures import Future

    from tripcoil import Breaker, Permit

# The futures that are done but not recorded. Each step on it is atomic, so there is no lock.
_late: dict[_Waiter, Future[Any]] = {}


def follow(permit: Permit, future: Any, recover: Recover | None) -> Any:
    from concurrent.futures import Future  # which loads `logging`

    # A task that the function started goes on riding on a probe; the caller does not.
    permit._leave()
    # Awaiting a finished asyncio future does not yield, so a callback would come too late.
    if _is_asyncio(future) and future.done():
        record(permit, future)
        return future
    try:
        if isinstance(future, Future) and hasattr(future, "_waiters"):
            _Waiter(permit).watch(future)
        else:
            future.add_done_callback(lambda done: record(permit, done))
    except Exception:  # it takes no callback, and so is just a result
        permit._returned(future)
    return future


class _Waiter:
    """A `concurrent.futures.Future` wakes its callers, who may call again, before its callbacks.

    Only the waiters that `concurrent.futures.wait` uses are told in time. That is under the
    future's lock, where no filter or listener may run. So this only marks the call as late, and
    the callback or the breaker's next admission records it, whichever comes first.
    """

    def __init__(self, permit: Permit) -> None:
        self.permit = permit
        self._recorded = False
        self._recording: set[int] = set()  # threads, since a filter may itself call the breaker

    def watch(self, future: Any) -> None:
        # In this order, a future that ends too soon for the waiter is recorded by the second line.
        future._waiters.append(self)
        future.add_done_callback(self.record)

    def add_result(self, future: Future[Any]) -> None:
        self.permit._late(True)
        _late[self] = future

    add_exception = add_result

    def add_cancelled(self, future: Future[Any]) -> None:
        """`cancel` has run the callbacks long before."""

    def record(self, future: Future[Any]) -> None:
        # A second thread does not wait for the first, which may be in the user's code.
        thread = threading.get_ident()
        if self._recorded or thread in self._recording:
            return
        self._recording.add(thread)
        try:
            record(self.permit, future)
        finally:
            self._recorded = True
            self.forget()

    def forget(self) -> None:
        if _late.pop(self, None) is not None:
            self.permit._late(False)


def record_late(breakers: tuple[Breaker, ...]) -> None:
    """The extension's entry, before one of these breakers admits a call."""
    for waiter, future in _late.copy().items():
        if waiter.permit._breaker in breakers:
            waiter.record(future)


def _leave_late_calls_to_the_parent() -> None:
    for waiter in _late.copy():
        waiter.forget()


register_at_fork(after_in_child=_leave_late_calls_to_the_parent)


def _is_asyncio(future: Any) -> bool:
    return getattr(future, "_asyncio_future_blocking", None) is not None


def record(permit: Permit, future: Any) -> None:
    """Record a future that is done."""
    if hasattr(future, "cancelled") and future.cancelled():
        record_cancelled(permit)
    elif (error := _error_of(future)) is not None:
        permit._raised(error)
    elif callable(getattr(future, "result", None)):
        as_result(permit, future.result(), None)
    else:
        permit._raised(None)


def record_cancelled(permit: Permit) -> None:
    permit._cancel()
    permit._raised(None)


def _error_of(future: Any) -> Any:
    if _is_asyncio(future) and hasattr(future, "_exception"):
        # After exception() or result(), asyncio would not log an error that nobody retrieves.
        return future._exception
    try:
        if hasattr(future, "exception"):
            return future.exception()
        if hasattr(future, "result"):
            future.result()
    except Exception as error:
        return error
    return None
