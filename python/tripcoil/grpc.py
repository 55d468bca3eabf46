"""A breaker for each service, for gRPC's channels."""

from __future__ import annotations

import copy
import functools
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NoReturn, Unpack, cast

import grpc

import tripcoil
from tripcoil._clients.checks import refuse_if_guarded, require, require_names
from tripcoil._clients.grpc_rpc import Rpc, Watched
from tripcoil._clients.grpc_stubs import KINDS, Interception, patches
from tripcoil._clients.keys import default_name
from tripcoil._clients.policy import Policy
from tripcoil._clients.rejection import ClientRejection
from tripcoil._clients.scope import Scope
from tripcoil._clients.sharing import KEPT
from tripcoil._clients.tables import FAILING, IGNORED
from tripcoil._core import grpc_status

if TYPE_CHECKING:
    from tripcoil._clients.policy import Options

    class _Options(Options[grpc.ClientCallDetails, grpc.StatusCode], total=False):
        statuses: Iterable[grpc.StatusCode] | None


__all__ = [
    "BreakerInterceptor",
    "BulkheadFullError",
    "CircuitOpenError",
    "aio_interceptors",
    "guard",
    "is_outage",
]

_STATUSES = {code: grpc_status(code.value[0]) for code in grpc.StatusCode}
_OUTAGES = frozenset(code for code, status in _STATUSES.items() if status in FAILING)
_THROTTLING = frozenset(code for code, status in _STATUSES.items() if status in IGNORED)
# gRPC reports these faults of the caller's under the codes of an outage, or of an answer.
_OWN_FAULTS = (
    "Exception serializing request!",
    "Exception deserializing response!",
    "Exception iterating requests!",
    "message larger than max",
    "metadata size exceeds",
    "Getting metadata from plugin failed",
    "Channel closed!",
    "Channel deallocated!",
)


def _code(error: BaseException) -> grpc.StatusCode | None:
    """The status that a server or the way to it gave an error, if one did."""
    if not isinstance(error, grpc.Call | grpc.aio.AioRpcError):
        return None
    if isinstance(error, tripcoil.RejectedError):
        return None
    details = error.details() or ""
    return None if any(words in details for words in _OWN_FAULTS) else error.code()


def is_outage(error: BaseException) -> bool:
    """Whether an error from gRPC means that the server is in trouble. For `errors=`."""
    return _code(error) in _OUTAGES


def _is_answer(error: Exception) -> bool:
    return _code(error) not in (None, *_THROTTLING)


class _Rejection(ClientRejection, grpc.aio.AioRpcError, grpc.Call, grpc.Future):  # type: ignore[type-arg]
    """As gRPC's own errors are, it is also the call that has failed: a future, and a stream."""

    def code(self) -> grpc.StatusCode:
        return grpc.StatusCode.UNAVAILABLE

    def details(self) -> str:
        return str(self)

    def initial_metadata(self) -> Any:
        return grpc.aio.Metadata()

    trailing_metadata = initial_metadata
    debug_error_string = details

    def is_active(self) -> bool:
        return False

    cancel = cancelled = running = is_active

    def done(self) -> bool:
        return True

    def time_remaining(self) -> Any:
        return None

    def add_callback(self, callback: Callable[[], None]) -> bool:
        return False

    def add_done_callback(self, fn: Callable[[Any], None]) -> None:
        fn(self)

    def result(self, timeout: float | None = None) -> NoReturn:
        raise self

    def exception(self, timeout: float | None = None) -> Exception:
        return self

    def traceback(self, timeout: float | None = None) -> Any:
        return self.__traceback__

    def __iter__(self) -> _Rejection:
        return self

    def __next__(self) -> NoReturn:
        raise self


class CircuitOpenError(_Rejection, tripcoil.CircuitOpenError):
    """A `tripcoil.CircuitOpenError` that is also a `grpc.RpcError` with the code UNAVAILABLE."""


class BulkheadFullError(_Rejection, tripcoil.BulkheadFullError):
    """A `tripcoil.BulkheadFullError` that is also a `grpc.RpcError` with the code UNAVAILABLE."""


class _Rpc(Rpc):
    circuit_open = CircuitOpenError
    bulkhead_full = BulkheadFullError
    status_of = staticmethod(_code)
    _policy: _Policy

    def is_outage(self, error: Exception) -> bool:
        return _code(error) in self._policy.failing

    def cause_of(self, error: Exception) -> str | None:
        code = _code(error)
        return code.name if code else None

    def is_answer(self, error: Exception) -> bool:
        return _code(error) is not None


class _Policy(Policy[grpc.ClientCallDetails]):
    option_names = (*Policy.option_names, "statuses")
    status_type = grpc.StatusCode
    status_words = "members of grpc.StatusCode"

    def __init__(
        self,
        default_name: str,
        target: str | None = None,
        /,
        *,
        statuses: Iterable[Any] | None = None,
        **options: Any,
    ) -> None:
        listed = _OUTAGES if statuses is None else self.checked_statuses("statuses", statuses)
        self.failing = frozenset(listed)
        super().__init__(default_name, target, **options)
        self.ignored |= _THROTTLING - self.failing
        self._options["statuses"] = self.failing

    @classmethod
    def of_channel(cls, target: str, options: _Options) -> _Policy:
        """The keys are services, so the default name tells one server from another."""
        return cls(default_name("grpc", target), target, **options)

    def purpose(self) -> Any:
        return super().purpose(), self._server, self.failing

    def _find_group(self, settings: dict[str, Any]) -> tripcoil.Group:
        # An interceptor is not told its server, so only a name of the user's says that it is one.
        is_known = self._server is not None or settings["name"] != "grpc"
        return super()._find_group(settings) if is_known else self._new_group(**settings)

    def default_key(self, address: str) -> str:
        return address.rpartition("/")[0].lstrip("/") or address


class _Passing(Scope):
    """A call that an interceptor is passing on."""

    def __init__(self, group: tripcoil.Group, method: str | bytes, request: object) -> None:
        self.method, self._call = method, (group.name, method, id(request))
        # An interceptor never sees its channel, so only a call can show that there are two.
        outer = self.current()
        refuse_if_guarded("channel", outer is not None and outer._call == self._call)


class _Interceptor:
    def __init__(self, policy: _Policy) -> None:
        self._policy = policy

    @property
    def group(self) -> tripcoil.Group:
        """The breakers."""
        return self._policy.group


class BreakerInterceptor(
    _Interceptor,
    grpc.UnaryUnaryClientInterceptor,
    grpc.UnaryStreamClientInterceptor,
    grpc.StreamUnaryClientInterceptor,
    grpc.StreamStreamClientInterceptor,
):
    """Guards every call of a channel: `grpc.intercept_channel(channel, BreakerInterceptor())`.

    It takes the same options as `guard`.
    """

    def __init__(self, **options: Unpack[_Options]) -> None:
        super().__init__(_Policy("grpc", **options))

    def intercept_unary_unary(self, continuation: Any, details: Any, request: Any) -> Any:
        """For gRPC to call."""
        return self._intercept(continuation, details, request, streams=False)

    def intercept_unary_stream(self, continuation: Any, details: Any, request: Any) -> Any:
        """For gRPC to call."""
        return self._intercept(continuation, details, request, streams=True)

    def intercept_stream_unary(self, continuation: Any, details: Any, requests: Any) -> Any:
        """For gRPC to call."""
        return self._intercept(continuation, details, requests, streams=True)

    def intercept_stream_stream(self, continuation: Any, details: Any, requests: Any) -> Any:
        """For gRPC to call."""
        return self._intercept(continuation, details, requests, streams=True)

    def _intercept(self, continuation: Any, details: Any, request: Any, streams: bool) -> Any:
        with _Passing(self.group, details.method, request):
            try:
                rpc = _Rpc(self._policy, details, details.method)
            except _Rejection as rejection:
                return rejection  # gRPC would give a raised one the code INTERNAL
            rpc.begin(details.timeout, streams)
            with rpc:
                call = continuation(details, request)
        return Watched.unless_done(call, rpc)


class _AioInterceptor(_Interceptor):
    async def _intercept(self, continuation: Any, details: Any, request: Any, streams: bool) -> Any:
        with _Passing(self.group, details.method, request):
            method, described = details.method, details
            if isinstance(method, bytes):
                method = method.decode()
                if self._policy._key:
                    described = grpc.aio.ClientCallDetails(method, *tuple(details)[1:5])
            rpc = _Rpc(self._policy, described, method)
            rpc.begin(details.timeout, streams)
            with rpc:
                call = await continuation(details, request)

        if not isinstance(call, grpc.aio.Call):  # a later interceptor's own response or stream
            rpc.ignore()
        elif call.done():
            rpc.finish_async(call)
        else:
            call.add_done_callback(rpc.finish_async)
            if streams and isinstance(call, grpc.aio.UnaryStreamCall | grpc.aio.StreamStreamCall):
                return rpc.messages(call)
        return call


# An asyncio channel takes each interceptor for one kind of call only.
class _UnaryUnary(_AioInterceptor, grpc.aio.UnaryUnaryClientInterceptor):
    def intercept_unary_unary(self, continuation: Any, details: Any, request: Any) -> Any:
        return self._intercept(continuation, details, request, streams=False)


class _UnaryStream(_AioInterceptor, grpc.aio.UnaryStreamClientInterceptor):
    def intercept_unary_stream(self, continuation: Any, details: Any, request: Any) -> Any:
        return self._intercept(continuation, details, request, streams=True)


class _StreamUnary(_AioInterceptor, grpc.aio.StreamUnaryClientInterceptor):
    def intercept_stream_unary(self, continuation: Any, details: Any, request: Any) -> Any:
        return self._intercept(continuation, details, request, streams=True)


class _StreamStream(_AioInterceptor, grpc.aio.StreamStreamClientInterceptor):
    def intercept_stream_stream(self, continuation: Any, details: Any, request: Any) -> Any:
        return self._intercept(continuation, details, request, streams=True)


class _Interceptors(list[Any]):
    group: tripcoil.Group
    """The breakers."""

    def __init__(self, policy: _Policy) -> None:
        kinds = (_UnaryUnary, _UnaryStream, _StreamUnary, _StreamStream)
        super().__init__(kind(policy) for kind in kinds)
        self.group = policy.group


def aio_interceptors(
    **options: Unpack[_Options],
) -> _Interceptors:
    """The list for an asyncio channel's `interceptors=`. It has the breakers as `.group`.

    It takes the same options as `guard`.
    """
    return _Interceptors(_Policy("grpc", **options))


def guard(
    channel: grpc.Channel | grpc.aio.Channel, /, **options: Unpack[_Options]
) -> tripcoil.Group:
    """Guard a blocking or an asyncio channel, before its stubs are made, and return the breakers.

    It takes `max_size` and every setting of `tripcoil.Breaker` but `errors` and `is_failure`, and
    these options. Defaults are in brackets.
        name: the group's name ["grpc:" and the channel's target]
        key: a function from the call's details to a string, with a breaker for each [the service]
        statuses: members of `grpc.StatusCode` that fail [UNAVAILABLE, DEADLINE_EXCEEDED, INTERNAL]
        ignore_statuses: members of `grpc.StatusCode` that count as nothing
        group: an existing Group, in place of `name` and the settings
    """
    require("channel", channel, grpc.Channel | grpc.aio.Channel, "a grpc or a grpc.aio Channel")
    install = _guard_blocking if isinstance(channel, grpc.Channel) else _guard_async
    return install(channel, options).group


def _guard_async(channel: Any, options: _Options) -> _Policy:
    names = [f"_{kind}_interceptors" for kind in KINDS]
    require_names(grpc, channel, "_channel", *names)
    require_names(grpc, channel._channel, "target")
    lists = [getattr(channel, name) for name in names]  # which its stubs share
    refuse_if_guarded("channel", any(isinstance(each, _Interceptor) for each in lists[0]))
    policy = _Policy.of_channel(channel._channel.target.decode(), options)
    for listed, interceptor in zip(lists, _Interceptors(policy), strict=True):
        listed.append(interceptor)
    return policy


def _guard_blocking(channel: Any, options: _Options) -> _Policy:
    while hasattr(channel, "_interceptor"):
        refuse_if_guarded("channel", isinstance(channel._interceptor, _Interceptor))
        channel = channel._channel
    require_names(grpc, channel, "_target", "_call_state")
    refuse_if_guarded("channel", "unary_unary" in vars(channel))
    # A stub that goes straight to the channel's state holds that too. The 2 are the channel's
    # reference and the argument's. Stubs of an intercepted channel ask this one at each call.
    if sys.getrefcount(channel._call_state) > 2:
        raise ValueError("this channel has stubs, whose calls would not be guarded: guard it first")
    interceptor = _blocking_interceptor(_Policy.of_channel(channel._target, options))
    guarded = grpc.intercept_channel(copy.copy(channel), interceptor)
    vars(channel).update({kind: getattr(guarded, kind) for kind in KINDS})
    return interceptor._policy


def _blocking_interceptor(policy: _Policy) -> BreakerInterceptor:
    interceptor = BreakerInterceptor.__new__(BreakerInterceptor)
    interceptor._policy = policy
    return interceptor


def _guard_all(**options: Any) -> Callable[[], None]:
    """Guard every channel that has no guard, and return the function that undoes it."""

    @functools.lru_cache(KEPT)
    def policy(target: bytes) -> _Policy:
        return _Policy.of_channel(target.decode(), cast("_Options", options))

    def blocking(target: bytes, method: str) -> _Interceptor | None:
        outer = _Passing.current()
        return None if outer and outer.method == method else _blocking_interceptor(policy(target))

    def awaited(target: bytes, kind: str, others: list[Any]) -> _Interceptor | None:
        has_guard = any(isinstance(each, _Interceptor) for each in others)
        return None if has_guard else _Interceptors(policy(target))[KINDS.index(kind)]

    return patches().begin(Interception(blocking, awaited))
