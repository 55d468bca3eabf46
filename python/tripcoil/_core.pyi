from collections.abc import Callable, Iterable
from types import TracebackType
from typing import (
    Any,
    Literal,
    NewType,
    NoReturn,
    ParamSpec,
    Self,
    TypeAlias,
    TypeVar,
    final,
    type_check_only,
)

from typing_extensions import disjoint_base

from tripcoil._breaker import Breaker
from tripcoil._events import Listeners
from tripcoil._stats import State
from tripcoil._types import Duration

_B = TypeVar("_B", bound=BreakerBase)
_P = ParamSpec("_P")
_R = TypeVar("_R")

# Capsules that own the core's objects.
_Handle = NewType("_Handle", object)
_Settings = NewType("_Settings", object)
_Store = NewType("_Store", object)
_Group = NewType("_Group", object)
_Pool = NewType("_Pool", object)

_Named: TypeAlias = tuple[str, _Settings, _Store | None]
_Members: TypeAlias = tuple[BreakerBase, ...]

VERSION: str

IN_MAIN_INTERPRETER: bool

NAME_MAX: int
FOR_BREAKER: int
FOR_GROUP: int
FOR_POOL: int
FOR_STORE: int

STORE_CREATE: int
STORE_ATTACH: int
STORE_VIEW: int

# For each metric: name, help, the label beside "breaker" or None, whether it is a counter, its
# unit, and the histogram that it is a part of or None.
METRICS: list[tuple[str, str, str | None, bool, str, str | None]]

def set_hooks(hooks: object, /) -> None:
    """Take what the extension must call from these attributes."""

def finish_settings(
    scope: int, given: dict[str, Any], /, *variables: bytes
) -> tuple[_Settings, bytes]:
    """Takes the values of TRIPCOIL_STORE, TRIPCOIL_SHADOW and TRIPCOIL_DISABLED, if they apply.

    Also returns the path in the first, if the settings get that store.
    """

def store_variable(value: bytes, /) -> bytes: ...
def list_settings(settings: _Settings, /) -> dict[str, Any]: ...
def refuse(setting: str, value: object, /) -> NoReturn: ...
def check_name(name: str, /) -> str: ...
def check_timeout(timeout: Duration, /) -> float: ...
def breaker_new(named: _Named, /) -> _Handle: ...
def breaker_wrap(
    kind: type[_B],
    handle: _Handle,
    key: str | None,
    parents_listeners: Listeners | None,
    /,
    **objects: Any,
) -> _B: ...
def store_open(
    path: bytes, access: int, settings: _Settings = ..., unix_group: bytes = ..., /
) -> tuple[_Store, int, int, int]:
    """Also gives its address, id and capacity."""

def store_get(store: _Store, name: str, /) -> _Handle: ...
def store_remove(store: _Store, name: str, /) -> None: ...
def store_unshared(store: _Store, /) -> list[str]: ...
def store_names(store: _Store, /) -> list[str]: ...
def merge_changes(*oldest_first: dict[str, Any]) -> dict[str, Any]:
    """Check them, and make one change of them."""

def store_overrides(store: _Store, /) -> list[tuple[str, bool, dict[str, Any]]]: ...
def store_override(
    store: _Store,
    name: str,
    changes: dict[str, Any],
    dropped: Iterable[str] | None,
    from_fleet: bool,
    /,
) -> None: ...
def member_new(parent: _Named, key: str, /) -> _Handle: ...
def group_new(settings: _Settings, /) -> _Group: ...
def group_use(group: _Group, place: int, /) -> bool:
    """Note a lookup. False if the member's name was removed from the store."""

def group_choose(group: _Group, clock: Callable[[], float] | None, /) -> int:
    """The place for a new member: an unused one, or that of the member to drop."""

def group_put(group: _Group, place: int, member: BreakerBase, /) -> None:
    """The place must be one that `group_choose` has given."""

def pool_new(
    parent: _Named, hosts: tuple[tuple[str, float, bool], ...], old: _Pool = ..., /
) -> _Pool: ...
def pool_outdated(pool: _Pool, /) -> bool: ...
def pool_follow(parent: _Named, old: _Pool, /) -> _Pool: ...
def pool_hosts(pool: _Pool, /) -> list[tuple[_Handle, str, bool]]:
    """For each host: its handle, its name, and whether the old pool had that handle."""

def pool_pick(
    pool: _Pool, members: _Members, key: bytes | None, tried: bytes | None, /
) -> Permit | None:
    """`tried` has a flag for each host. None if no host was left to ask."""

def pool_report(pool: _Pool, members: _Members, host: int, ok: bool, /) -> None: ...
def pool_ejected(pool: _Pool, members: _Members, /) -> bytes:
    """A flag for each host."""

def host_role(breaker: BreakerBase, /) -> tuple[str, int, bool] | None:
    """Its pool's name, its weight, and whether it is a backup."""

def host_shares(hosts: Iterable[BreakerBase], /) -> list[float]: ...
def metrics_read(breakers: Iterable[BreakerBase], /) -> list[tuple[str, str, str | None, float]]:
    """For each sample: the metric's name, the breaker's name, the label's value, the value."""

def metrics_text(breakers: Iterable[BreakerBase], /) -> str:
    """The same samples in Prometheus's text format."""

def failing_statuses(
    statuses: tuple[int, ...] | None, ignore_statuses: tuple[int, ...], retry_after: bool, /
) -> tuple[frozenset[int], frozenset[int], frozenset[int]]:
    """The HTTP statuses that fail under these options, and whether each one's delay is obeyed."""

def grpc_status(code: int, /) -> int:
    """The HTTP status that a gRPC code counts as: 200 unless it means an outage."""

def allow_retry(breakers: Iterable[BreakerBase], /) -> bool:
    """Spend a retry of the one budget that these breakers have between them."""

def renew(breakers: Iterable[BreakerBase], /) -> None:
    """Make each look new."""

def manual_clock_start() -> None: ...
def manual_clock_advance(seconds: Duration, /) -> None: ...
def manual_clock_read() -> float: ...
def manual_clock_stop(breakers: Iterable[BreakerBase], /) -> None:
    """Go back to the system's clock, and move these breakers' deadlines to it."""

def quote(text: str, /) -> str:
    """The text in double quotes, safe for a log or a terminal."""

@type_check_only
class _Block:
    def __enter__(self) -> Permit: ...
    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
        /,
    ) -> None: ...
    async def __aenter__(self) -> Permit: ...
    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
        /,
    ) -> None: ...

@disjoint_base
class BreakerBase(_Block):
    @property
    def name(self) -> str:
        """The name in errors, logs and metrics."""
    @property
    def state(self) -> State:
        """The State now. Reading it ends a cool-down that is over."""
    def call(self, function: Callable[_P, _R], /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        """Guard one call of the function. The result is awaitable if the function is async."""
    def acquire(self) -> Permit:
        """Return a permit for one call, or raise RejectedError."""
    def trip(self, seconds: Duration | None = None) -> None:
        """Open now, for this long or for the cool-down, and then recover as usual."""
    def force_open(self) -> None:
        """Reject every call until reset()."""
    def disable(self) -> None:
        """Admit every call until reset(), keeping only lifetime counts."""
    def reset(self) -> None:
        """Close with an empty window."""
    @property
    def _removed(self) -> bool:
        """Whether its store no longer lists the name."""
    @property
    def _unserved(self) -> bool:
        """Whether it is a member that no living process has in a group or a pool."""
    @property
    def _key(self) -> str:
        """A member's key. It is None on any other breaker."""

    @property
    def _is_failure(self) -> Callable[[Any], object] | None: ...
    def _acquire_preliminary(self) -> Permit:
        """For a step towards a call: in shadow it counts as rejected only if it fails."""

    def _acquire_anyway(self) -> Permit:
        """For a call that must run. Unless the breaker is closed, it changes only the counts."""

    def _adopt_listeners(self, listeners: Listeners, /) -> Listeners:
        """Take these as its own, unless it has some. Return those that it has then."""

    def _begin(self) -> Permit:
        """Like `acquire().__enter__()`: finish it with `_returned` or `_raised`."""

    def _guard(
        self,
        function: Callable[..., Any],
        fallback: Callable[..., Any] | None,
        on_failure: bool,
        /,
    ) -> Guard: ...
    def _stats(self) -> dict[str, Any]: ...
    def _history(self) -> list[tuple[float, State, State, str, str | None, int, float, float]]: ...
    def _has_settings(self, settings: _Settings, /) -> bool: ...
    def _configure(self, changes: dict[str, Any], /) -> None: ...
    def _in_force(self) -> dict[str, Any]: ...
    def _named_settings(self) -> dict[str, Any]:
        """Those of its own that the program gave."""

    def _own_settings(self) -> dict[str, Any]:
        """Without overrides."""

    @property
    def _stamp(self) -> int:
        """Changes whenever the settings in force may have."""

    def _overrides(self) -> dict[str, Any]: ...
    def _variants(self) -> list[tuple[dict[str, Any], int, str | None]]:
        """For each kind of worker: its settings, its processes, and why it ignores an override."""

    def _fleet_override(self, changes: dict[str, Any], /) -> None:
        """Replace the fleet's overrides of a private breaker."""

    def _fleet_take(self, max_age: float, /) -> tuple[tuple[int, int, int], bool]:
        """Calls, failed and slow; and whether what was taken earlier no longer counts."""

    def _fleet_synced(self) -> None: ...
    def _fleet_order(
        self,
        order: Literal["open", "force_open", "disable", "close"],
        seconds: float = 0,
        lasts: float = 0,
        /,
    ) -> bool:
        """Whether it made a transition, which it has announced."""

    def _fleet_probe(self, reported: int, failed: int, /) -> bool: ...
    def _fleet_probes(self) -> tuple[int, int, int]:
        """Running and reported."""

    def _fleet_judge(self, hosts: tuple[tuple[int, int, int], ...], /) -> str | None:
        """The rule by which these hosts' counts trip the fleet."""

    def _fleet_may_trip(self, newest_first: tuple[tuple[int, int, int], ...], /) -> bool: ...
    def _cooldown(self, step: int, /) -> float: ...

@final
class Permit(_Block):
    """One admitted call. Its first verdict stands; dropped, it counts as nothing."""

    @property
    def host(self) -> str:
        """The host that a pool picked for this call."""
    def succeed(self) -> None:
        """Count the call as a success."""
    def fail(self) -> None:
        """Count the call as a failure."""
    def ignore(self) -> None:
        """Count the call as nothing."""
    def record(self, error: BaseException | None, /) -> None:
        """Count the call as the filters judge this exception, or as a success for None."""
    def _fail(
        self, error: BaseException | None = None, retry_after: float = 0, cause: str = ...
    ) -> None:
        """A verdict: failure, with the error for listeners. A positive delay opens for so long."""

    def _blame(self, cause: str, /) -> None:
        """Before the verdict: name a failure by this code, and not by its error's class."""

    def _outage(self, error: BaseException, /) -> None:
        """A verdict: failure, whatever `errors` says, unless `ignore` excuses the error."""

    def _cancel(self) -> None:
        """A verdict: nothing, or a failure if the call has run past slow_call."""

    def _open_ended(self) -> None:
        """The call is meant to wait, as a long poll is: its time counts for nothing."""
    def _answered(self) -> None:
        """The call goes on, but is timed to here and can no longer stall."""

    def _lend(self) -> None:
        """If this is a probe, calls in this context ride on it until `_unlend` or the record."""

    def _unlend(self) -> None: ...
    def _late(self, late: bool, /) -> None: ...
    def _leave(self) -> None:
        """Like `_unlend`, but tasks that were started so far go on riding."""

    @property
    def _is_probe(self) -> bool: ...
    @property
    def _holds(self) -> bool:
        """Whether it is a probe or has a place, and so may keep other calls out."""

    @property
    def _breaker(self) -> Breaker: ...
    __call__: object  # for the interpreter alone, to end a `with` statement
    def _returned(self, result: _R, /) -> _R:
        """Record now: the verdict, or else what is_failure says."""

    def _returned_if_plain(self, result: object, /) -> bool:
        """Like `_returned`, unless the result is work that goes on. True if it was recorded."""

    def _deliver(self, result: _R, /) -> _R:
        """Like `_returned` for a plain result, and follows any other."""

    def _raised(self, error: BaseException | None, /) -> bool:
        """Record now: the verdict, or else what the filters say. True if a fallback may run."""

@final
class Guard:
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def __get__(self, instance: object, owner: type | None = None, /) -> Any: ...
    def posing_as(self, wrapper: Callable[..., Any], /) -> Self: ...
