"""Breaker. The path of a call is in its base class, in the extension."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, Unpack, final, overload

from tripcoil import _core, _live
from tripcoil._decorator import decorate
from tripcoil._events import Heard, Listeners, new_listeners
from tripcoil._history import HistoryEntry
from tripcoil._settings import Checked, MadeUpName
from tripcoil._stats import Stats

if TYPE_CHECKING:
    from tripcoil._store import Store
    from tripcoil._types import LiveSettings, Options, Settings

F = TypeVar("F", bound=Callable[..., Any])


_UNNAMED = MadeUpName("unnamed")
_NO_OBJECTS: dict[str, Any] = {}


@final
class Breaker(_core.BreakerBase, Heard):
    """A circuit breaker. Use it as a decorator, in a with statement, or through call()
    or acquire(). While the dependency is failing, these raise CircuitOpenError.

    With no settings it learns what is usual, and rejects calls only on evidence of harm: it opens
    on a run of failures, and limits the calls in flight while they hang or are hopelessly late.

    Durations are seconds or a timedelta, rates are fractions, and None turns a rule off.
    Defaults are in brackets.

    Which rule decides:
        adaptive: the default rule [True, unless a setting of the fixed rules is named]

    The fixed rules, for when it opens:
        failure_rate: this share of the window failed [0.5, without the next two]
        failure_threshold: this many calls failed in a row
        failure_count: this many calls in the window failed
        slow_call: a call that takes longer than this is slow; also with adaptive=True
        slow_rate: this share of the window was slow [0.5, with slow_call]
        stall_threshold: this many calls are still running past slow_call
        window_calls: the window is this many of the last calls [100]
        window: instead, it is the calls of the last so many seconds
        min_calls: calls that the window must hold before a rate counts [20]

    The fixed rules, for how it recovers:
        cooldown: time spent open [30]
        cooldown_factor: each reopening multiplies the cool-down by this [1]
        jitter: spreads each cool-down by up to this fraction [0]
        probes: trial calls admitted after the cool-down [1]
        probe_tolerance: how many of them may fail or be slow [0]
        probe_timeout: a silent probe is replaced after this long [60]
        ramp: once closed, the admitted share grows to all over this time; also with adaptive=True

    What counts as a failure:
        errors: exception classes or predicates; other errors are successes
            [every Exception, but a known client's is judged by its library's table]
        ignore: likewise, the errors that count as nothing
        is_failure: a predicate on what the call returned

    Other settings:
        cooldown_max: the longest that it opens for by itself [300]
        max_concurrent: raise BulkheadFullError while this many calls are in flight
        retry_budget: the share of recent calls that allow_retry() lets retries add
        timed: time each call under the fixed rules too, for latency in statistics [False]
        shadow: run the calls that it would reject, and count what became of them [False]
        store: a path or a Store, to share the state between processes [$TRIPCOIL_STORE]
        clock: a function that returns seconds, for tests

    Options of the decorator, as in @b(fallback=cached):
        fallback: called as fallback(error, *args, **kwargs) in place of a rejected call
        fallback_on_failure: call it after a failure too [False]
        timeout: cancel an asyncio coroutine after this long, as a failure
        follow: 'await', 'iterate' or False, for a result whose kind cannot be detected
    """

    # A group holds thousands, so listeners and `__dict__` are made only when they are needed.
    __slots__ = ("__dict__", "__weakref__", "_objects", "_store")
    _objects: dict[str, Any]
    _store: Store | None

    def __new__(cls, /, name: str = _UNNAMED, **settings: Unpack[Settings]) -> Breaker:
        if name is _UNNAMED and settings.get("store") is not None:
            raise TypeError("a breaker in a store needs a name")
        checked = Checked(name, _core.FOR_BREAKER, settings)
        return wrap(_core.breaker_new(checked.for_core), checked.objects, checked.store)

    @overload
    def __call__(self, function: F, /, **options: Unpack[Options]) -> F: ...
    @overload
    def __call__(self, /, **options: Unpack[Options]) -> Callable[[F], F]: ...
    def __call__(self, /, *function: Any, **options: Any) -> Any:
        """Guard a function: @b, or with the options that Breaker lists, @b(fallback=...)."""
        return decorate(self, *function, **options)

    @property
    def settings(self) -> dict[str, Any]:
        """The settings in force, as a new dict of keyword arguments for Breaker."""
        return self._with_objects(self._in_force())

    def _with_objects(self, numbers: dict[str, Any]) -> dict[str, Any]:
        return numbers | self._objects | ({"store": self._store} if self._store else {})

    def configure(self, /, **settings: Unpack[LiveSettings]) -> None:
        """Change these settings from the next call on, keeping the state and the other settings.

        Raises TypeError or ValueError, and changes nothing, if one is wrong.
        """
        self._configure(dict(settings))

    def allow_retry(self) -> bool:
        """Spend one retry of retry_budget and return True, or return False if none is left.

        Ask last, once the retry is otherwise decided. Always True without a budget.
        """
        return _core.allow_retry((self,))

    def stats(self) -> Stats:
        """Return a snapshot of the state and the counts."""
        return Stats(**self._stats())

    def history(self) -> list[HistoryEntry]:
        """Return the last 16 transitions, 2 openings and 5 other changes, oldest first."""
        return [HistoryEntry(*entry) for entry in self._history()]

    def _audience(self) -> Listeners:
        return self._adopt_listeners(new_listeners())

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the name and the settings. State and listeners stay behind."""
        # A pool's host has defaults of its own, which a plain breaker must be told.
        settings = self._with_objects(
            self._own_settings() if self._key is not None else self._named_settings()
        )
        shared = _live.registered.get(self.name) is self
        name = MadeUpName(self.name) if self._store is None else self.name
        return _live.restore_breaker, (Breaker, name, settings, shared)

    # Reads no state: that could make a transition, and run listeners inside a debugger or a logger.
    def __repr__(self) -> str:
        return f"<tripcoil.Breaker {self.name!r}>"


def wrap(
    handle: _core._Handle,
    objects: dict[str, Any],
    store: Store | None,
    key: str | None = None,
    parents_listeners: Listeners | None = None,
) -> Breaker:
    """Make the Breaker of one of the core's handles. The last two are for a member."""
    self = _core.breaker_wrap(Breaker, handle, key, parents_listeners, **objects)
    self._objects, self._store = objects or _NO_OBJECTS, store
    _live.track(self)
    return self
