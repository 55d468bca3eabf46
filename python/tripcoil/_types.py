"""Types for annotations only. Nothing imports this module at run time."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from datetime import timedelta
from os import PathLike
from typing import (
    Any,
    Concatenate,
    Literal,
    ParamSpec,
    Protocol,
    TypeAlias,
    TypedDict,
    TypeVar,
    overload,
)

from tripcoil import Breaker, Store

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)

Duration: TypeAlias = float | timedelta
Path: TypeAlias = str | bytes | PathLike[str] | PathLike[bytes]
Follow: TypeAlias = Literal["await", "iterate", False] | None
Filter: TypeAlias = type[BaseException] | Callable[[Any], object] | Iterable["Filter"]


class LiveSettings(TypedDict, total=False):
    """The settings that can change once a breaker is made."""

    failure_threshold: int | None
    failure_count: int | None
    failure_rate: float | None
    min_calls: int | None
    window_calls: int | None
    window: Duration | None
    slow_call: Duration | None
    slow_rate: float | None
    stall_threshold: int | None
    cooldown: Duration
    cooldown_factor: float
    cooldown_max: Duration
    jitter: float
    probes: int
    probe_tolerance: int
    probe_timeout: Duration
    max_concurrent: int | None
    shadow: bool
    adaptive: bool
    ramp: Duration | None
    retry_budget: float | None
    timed: bool


class Settings(LiveSettings, total=False):
    errors: Filter | None
    ignore: Filter | None
    is_failure: Callable[[Any], object] | None
    store: Store | Path | None
    clock: Callable[[], float] | None


class PoolSettings(Settings, total=False):
    policy: Literal["round_robin", "least_busy"]
    share_hosts: bool
    outlier_stdev: float | None
    outlier_min_hosts: int
    outlier_min_calls: int


class Options(TypedDict, total=False):
    fallback: Callable[..., object] | None
    fallback_on_failure: bool
    timeout: Duration | None
    follow: Follow


class SettingsAndOptions(Settings, Options, total=False):
    pass


class Guarded(Protocol[P, R_co]):
    """A function under `@breaker`: the same signature, and the breaker that was made for it."""

    __name__: str
    __qualname__: str

    @property
    def breaker(self) -> Breaker: ...
    @property
    def __wrapped__(self) -> Callable[P, R_co]: ...
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...

    # Read from a class, it may be a class method, whose first argument is then already bound.
    @overload
    def __get__(self, instance: None, owner: type, /) -> Guarded[..., R_co]: ...
    @overload
    def __get__(
        self: Guarded[Concatenate[Any, Q], R], instance: object, owner: type | None = None, /
    ) -> Guarded[Q, R]: ...


class Decorator(Protocol):
    """What `breaker(**settings)` returns."""

    def __call__(self, function: Callable[P, R], /) -> Guarded[P, R]: ...
