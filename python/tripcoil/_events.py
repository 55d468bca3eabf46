"""Events, subscriptions to them, and the log."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, overload

from tripcoil._callables import check_sync
from tripcoil._core import quote
from tripcoil._record import Record
from tripcoil._stats import State

if TYPE_CHECKING:
    import logging

    from tripcoil import Breaker

CallEventName = Literal["success", "failure", "rejected"]
Listener = Callable[[Any], object]
Unsubscribe = Callable[[], None]


class StateEvent(Record):
    """A `breaker` went from the state `old` to `new`, for a `reason`.

    `cause` names the failure that opened it, if one did.
    """

    breaker: Breaker
    """The breaker that changed."""
    old: State
    """The state that was left."""
    new: State
    """The state that was entered."""
    reason: str
    """Why, as in `Stats.reason`."""
    cause: str | None
    """While it is open or half-open: the class or status of the failure that opened it."""

    _not_compared = frozenset({"cause"})

    def __init__(
        self, breaker: Breaker, old: State, new: State, reason: str, cause: str | None = None
    ) -> None:
        vars(self).update(breaker=breaker, old=old, new=new, reason=reason, cause=cause)


class CallEvent(Record):
    """A call on `breaker` succeeded, failed or was rejected.

    `error` is what it raised, or the rejection. A timed call has a `duration` and may be `slow`.
    """

    breaker: Breaker
    """The breaker that guarded the call."""
    error: BaseException | None
    """What the call raised, the rejection, or None."""
    duration: float | None
    """The seconds until the call was answered, or None if it was not timed."""
    slow: bool | None
    """Whether that was longer than `slow_call`, or None if the call was not timed."""

    _not_compared = frozenset({"duration", "slow"})

    def __init__(
        self,
        breaker: Breaker,
        error: BaseException | None,
        duration: float | None = None,
        slow: bool | None = None,
    ) -> None:
        vars(self).update(breaker=breaker, error=error, duration=duration, slow=slow)


class Listeners(NamedTuple):
    """The subscriptions to each event. The extension reads these fields by position."""

    state: dict[object, Listener]
    success: dict[object, Listener]
    failure: dict[object, Listener]
    rejected: dict[object, Listener]

    def place_for(self, event: str, listener: Listener) -> dict[object, Listener]:
        """The event's subscriptions, once it and the listener have been checked."""
        if event not in self._fields:
            choices = ", ".join(map(repr, self._fields))
            raise ValueError(f"event must be one of {choices}, not {event!r}")
        if not callable(listener):
            raise TypeError(f"listener must be callable, not {listener!r}")
        check_sync("listener", listener)
        return self[self._fields.index(event)]

    def subscribe(self, event: str, listener: Listener) -> Unsubscribe:
        subscriptions = self.place_for(event, listener)
        token = object()
        subscriptions[token] = listener

        def unsubscribe() -> None:
            subscriptions.pop(token, None)

        return unsubscribe


def new_listeners() -> Listeners:
    return Listeners({}, {}, {}, {})


of_all_breakers = new_listeners()


@overload
def on(event: Literal["state"], listener: Callable[[StateEvent], object]) -> Unsubscribe: ...
@overload
def on(event: CallEventName, listener: Callable[[CallEvent], object]) -> Unsubscribe: ...
def on(event: str, listener: Listener) -> Unsubscribe:
    """Like `Breaker.on`, for every present and future breaker of this process."""
    return of_all_breakers.subscribe(event, listener)


class Heard:
    """A breaker, a group or a pool."""

    __slots__ = ()

    def _audience(self) -> Listeners:
        raise NotImplementedError

    @overload
    def on(
        self, event: Literal["state"], listener: Callable[[StateEvent], object]
    ) -> Unsubscribe: ...
    @overload
    def on(self, event: CallEventName, listener: Callable[[CallEvent], object]) -> Unsubscribe: ...
    def on(self, event: str, listener: Listener) -> Unsubscribe:
        """Call the listener at each 'state', 'success', 'failure' or 'rejected' event.

        That of a group or a pool hears every member. Returns a function that unsubscribes it.
        """
        return self._audience().subscribe(event, listener)

    # A copy of a client still calls the same dependency, so it keeps the same breakers.
    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self


@functools.cache
def logger() -> logging.Logger:
    import logging  # a quarter of the time of `import tripcoil`, where nothing else has loaded it

    return logging.getLogger("tripcoil")


def log_transition(event: StateEvent) -> None:
    log = logger().info if event.new in (State.CLOSED, State.HALF_OPEN) else logger().warning
    change = {"old": event.old.value, "new": event.new.value, "reason": event.reason}
    fields = {"breaker": event.breaker.name, **change, "cause": event.cause}
    message, args = "breaker %s: %s -> %s (%s)", (quote(event.breaker.name), *change.values())
    if event.cause and event.new is State.OPEN:
        message, args = f"{message}; caused by %s", (*args, event.cause)
    if event.breaker.settings["shadow"]:
        message += "; in shadow"
    _log(log, message, args, fields)


def log_warning(name: str, warning: str) -> None:
    _log(logger().warning, "breaker %s %s", (quote(name), warning), {"breaker": name})


def _log(
    log: Callable[..., None], message: str, args: tuple[str, ...], fields: Mapping[str, object]
) -> None:
    try:
        log(message, *args, extra=fields)
    except KeyError:  # the application's record factory has taken one of those names
        log(message, *args)
