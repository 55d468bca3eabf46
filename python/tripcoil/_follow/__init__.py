"""Following a result whose work goes on after the guarded function has returned.

A follower takes the call's permit, the result, and how to recover from a failure or None. It
returns what the caller gets, and tells the permit when the work ends. If the work is dropped, so is
the permit, which frees what it held.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tripcoil._callables import is_awaitable
from tripcoil._clients.tables import judge_response, status_attribute
from tripcoil._follow import coroutines, futures, grpc_calls, streams
from tripcoil._follow.proxy import Follower, Recover, as_result, attributes

if TYPE_CHECKING:
    from tripcoil._core import Permit

_GENERATOR_METHODS = {"send", "throw", "close"}
_CONTEXT_MANAGERS = (contextlib._GeneratorContextManager, contextlib._AsyncGeneratorContextManager)

# By id, because a class need not be hashable. The reference's callback removes the entry.
_followers: dict[int, tuple[Follower | None, object]] = {}


def _choose(kind: type) -> Follower | None:
    """Looks at the class alone, since a mock or a proxy has any attribute that it is asked for."""
    if status_attribute(kind):
        return as_result
    names = attributes(kind)
    if "add_done_callback" in names:
        return grpc_calls.follower_for(kind) or futures.follow
    if names >= {"__await__", *_GENERATOR_METHODS}:
        return _follow_coroutine
    if names >= {"__next__", *_GENERATOR_METHODS}:
        return _follow_generator
    if names >= {"__anext__", "asend", "athrow", "aclose"}:
        return streams.follow
    return _follow_context_manager if kind in _CONTEXT_MANAGERS else None


def is_plain(kind: type, on_death: Callable[[int], object]) -> bool:
    """Whether results of this class are finished. Calls `on_death(id(kind))` when it dies."""
    key, remove = id(kind), _followers.pop
    if key not in _followers:
        watch = weakref.ref(kind, lambda _: (remove(key, None), on_death(key)))
        _followers[key] = _choose(kind), watch
    return _followers[key][0] is None


def follow(
    permit: Permit,
    result: Any,
    fallback: Callable[..., Any] | None = None,
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """The extension's entry, for a result that is not plain."""
    return detected(permit, result, recovery(fallback, args, kwargs))


def recovery(fallback: Callable[..., Any] | None, args: Any, kwargs: Any) -> Recover | None:
    return None if fallback is None else lambda error: fallback(error, *args, **kwargs)


def detected(permit: Permit, result: Any, recover: Recover | None) -> Any:
    """The default: follow what the result's class shows to be unfinished."""
    if permit._returned_if_plain(result):
        return result
    follower, _ = _followers[id(type(result))]
    assert follower
    return follower(permit, result, recover)


def as_stream(permit: Permit, result: Any, recover: Recover | None) -> Any:
    """`follow="iterate"`."""
    if streams.is_stream(result):
        judge_response(permit, result)
        return streams.follow(permit, result, recover)
    if is_awaitable(result):
        return coroutines.follow(permit, result, recover, as_stream)
    return detected(permit, result, recover)


def _follow_generator(permit: Permit, generator: Any, recover: Recover | None) -> Any:
    # One from `types.coroutine` is there to be awaited.
    follower = _follow_coroutine if is_awaitable(generator) else streams.follow
    return follower(permit, generator, recover)


def _follow_coroutine(permit: Permit, coroutine: Any, recover: Recover | None) -> Any:
    return coroutines.follow(permit, coroutine, recover, detected)


def _follow_context_manager(permit: Permit, manager: Any, recover: Recover | None) -> Any:
    manager.gen = streams.follow(permit, manager.gen, recover)
    return manager
