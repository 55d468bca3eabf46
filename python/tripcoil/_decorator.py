"""`@breaker`: checks the options, and picks the wrapper for the kind of callable."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tripcoil import _core, _wrappers
from tripcoil._callables import ASYNC_GENERATOR, COROUTINE, GENERATOR, kind_of, without_partials
from tripcoil._follow import as_stream, detected
from tripcoil._follow.proxy import Follower, as_result
from tripcoil._follow.streams import Replacement

if TYPE_CHECKING:
    from tripcoil import Breaker
    from tripcoil._types import Duration, Follow
    from tripcoil._wrappers import Function

OPTIONS = ("fallback", "fallback_on_failure", "timeout", "follow")

_NOT_GIVEN: Any = object()

_MAKERS: dict[int, Callable[..., Function]] = {
    COROUTINE: _wrappers.for_coroutine,
    GENERATOR: _wrappers.for_generator,
    ASYNC_GENERATOR: _wrappers.for_async_generator,
}

_FOLLOWERS: dict[Follow, Follower] = {False: as_result, "iterate": as_stream}

# Each of contextlib's decorators, with the wrapper for its kind of generator, by the code of the
# functions that it makes.
_CONTEXT_MANAGERS: dict[object, tuple[Function, Callable[..., Function]]] = {
    decorator(print).__code__: (decorator, make)  # type: ignore[arg-type]
    for decorator, make in (
        (contextlib.contextmanager, _wrappers.for_generator),
        (contextlib.asynccontextmanager, _wrappers.for_async_generator),
    )
}


def decorate(
    breaker: Breaker,
    function: Any = _NOT_GIVEN,
    /,
    *,
    fallback: Function | None = None,
    fallback_on_failure: bool = False,
    timeout: Duration | None = None,
    follow: Follow = None,
    **unknown: object,
) -> Any:
    if unknown:
        raise TypeError(
            f"unknown option {next(iter(unknown))!r}: a decorator takes {', '.join(OPTIONS)}, "
            "and settings go to Breaker()"
        )
    if fallback is not None and not callable(fallback):
        raise TypeError(f"fallback must be callable, not {fallback!r}")
    if not isinstance(fallback_on_failure, bool):
        raise TypeError(f"fallback_on_failure must be True or False, not {fallback_on_failure!r}")
    if fallback_on_failure and fallback is None:
        raise ValueError("fallback_on_failure has no effect without fallback")
    if not (follow is None or follow is False or follow in ("await", "iterate")):
        raise ValueError(f'follow must be "await", "iterate", False or None, not {follow!r}')
    seconds = None if timeout is None else _core.check_timeout(timeout)

    def decorator(function: Any) -> Any:
        if isinstance(function, classmethod | staticmethod):
            return type(function)(decorator(function.__func__))
        return _wrap(breaker, function, fallback, fallback_on_failure, seconds, follow)

    return decorator if function is _NOT_GIVEN else decorator(function)


def wrap_for_call(breaker: Breaker, function: Function) -> Function:
    """The wrapper for one `Breaker.call`, which nobody sees and so needs no name."""
    make = maker_for(function)
    if make:
        return make(breaker._begin, function, None, False)
    return breaker._guard(function, None, False)


def maker_for(function: object) -> Callable[..., Function] | None:
    """How to wrap a callable whose body runs after the call, or None for a plain one."""
    if not callable(function):
        raise TypeError(f"a breaker guards a callable, not {function!r}")
    return _MAKERS.get(kind_of(function))


def _wrap(
    breaker: Breaker,
    function: Function,
    fallback: Function | None,
    on_failure: bool,
    timeout: float | None,
    follow: Follow,
) -> Function:
    make = maker_for(function)
    if follow == "await" and make not in (None, _wrappers.for_coroutine):
        raise TypeError(f'follow="await" needs an awaitable, but {function!r} gives a generator')
    if follow == "iterate" and fallback is not None and make in (None, _wrappers.for_coroutine):
        fallback = _replacing(fallback)
    common = (breaker._begin, function, fallback, on_failure)
    manager = _CONTEXT_MANAGERS.get(getattr(without_partials(function), "__code__", None))

    if make is _wrappers.for_coroutine or follow == "await":
        follower = _FOLLOWERS.get(follow, detected)
        wrapper = _wrappers.for_coroutine(*common, timeout, follower, checked=make is None)
    elif timeout is not None:
        raise TypeError(
            f"timeout can stop only an asyncio coroutine function, not {function!r}: give "
            'follow="await" if it returns an awaitable, or set the client\'s own timeout, and '
            "slow_call to count slow calls"
        )
    elif make:
        wrapper = make(*common)
    elif follow is not None:
        wrapper = _wrappers.for_function(*common, _FOLLOWERS[follow])
    elif manager:
        decorator, make = manager
        wrapper = decorator(make(breaker._begin, _generator_of(function), fallback, on_failure))
    else:
        guard = breaker._guard(function, fallback, on_failure)
        return guard.posing_as(_named(_wrappers.for_guard(guard), function, breaker))
    return _named(wrapper, function, breaker)


def _replacing(fallback: Function) -> Function:
    return lambda *args, **kwargs: Replacement(fallback(*args, **kwargs))


def _generator_of(manager: Function) -> Function:
    return functools.wraps(manager)(lambda *args, **kwargs: manager(*args, **kwargs).gen)


def _named(wrapper: Function, function: Function, breaker: Breaker) -> Function:
    updated = () if isinstance(function, type) else functools.WRAPPER_UPDATES
    functools.update_wrapper(wrapper, function, updated=updated)
    wrapper.__dict__["breaker"] = breaker
    return wrapper
