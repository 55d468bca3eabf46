"""Real coroutines and generators around a permit, for calls whose body runs after they return.

The extension judges every outcome: a wrapper only tells the permit what happened.
"""

from __future__ import annotations

import sys
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Generator
from typing import TYPE_CHECKING, Any

from tripcoil._callables import is_awaitable
from tripcoil._errors import RejectedError
from tripcoil._follow import detected, recovery
from tripcoil._follow.proxy import Follower, first_item
from tripcoil._follow.proxy import resolved as _resolved

if TYPE_CHECKING:
    from tripcoil._core import Permit

Function = Callable[..., Any]
# Admits a call, as `acquire().__enter__()` does.
Begin = Callable[[], "Permit"]


def for_guard(guard: Function) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return guard(*args, **kwargs)

    return wrapper


def for_coroutine(
    begin: Begin,
    function: Function,
    fallback: Function | None,
    on_failure: bool,
    timeout: float | None = None,
    follower: Follower = detected,
    checked: bool = False,
) -> Function:
    """`checked` is for a function that only promises to return an awaitable."""

    # Every variable and branch here shows in the cost of a call, so the usual case has its own.
    async def plain(*args: Any, **kwargs: Any) -> Any:
        permit = begin()
        try:
            return permit._deliver(await (function(*args, **kwargs) if kwargs else function(*args)))
        except BaseException:
            permit._raised(sys.exception())
            raise

    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        try:
            permit = begin()
        except RejectedError as rejection:
            if fallback is None:
                raise
            return await _resolved(fallback(rejection, *args, **kwargs))
        try:
            if timeout is not None:
                result = await _within(timeout, permit, function, args, kwargs)
            elif checked:
                result = await _awaited(permit, function, args, kwargs)
            else:
                result = await (function(*args, **kwargs) if kwargs else function(*args))
            if follower is detected and permit._returned_if_plain(result):
                return result
            recover = recovery(fallback, args, kwargs) if on_failure else None
            return follower(permit, result, recover)
        except BaseException as error:
            if not (permit._raised(error) and on_failure and fallback is not None):
                raise
            return await _resolved(fallback(error, *args, **kwargs))

    usual = fallback is None and timeout is None and follower is detected and not checked
    return plain if usual else wrapper


async def _awaited(permit: Permit, function: Function, args: Any, kwargs: Any) -> Any:
    awaitable = function(*args, **kwargs)
    if not is_awaitable(awaitable):
        permit.ignore()
        raise TypeError(f'follow="await" needs an awaitable, but {function!r} gave {awaitable!r}')
    return await awaitable


async def _within(
    seconds: float, permit: Permit, function: Function, args: Any, kwargs: Any
) -> Any:
    import asyncio  # slow to load, and most programs never get here

    try:
        scope = asyncio.timeout(seconds)
    except RuntimeError as error:
        permit.ignore()
        raise RuntimeError("timeout needs asyncio: use this event loop's own timeout") from error
    try:
        async with scope:
            return await _awaited(permit, function, args, kwargs)
    finally:
        if scope.expired():
            permit._fail(cause=TimeoutError.__name__)


def for_function(
    begin: Begin,
    function: Function,
    fallback: Function | None,
    on_failure: bool,
    follower: Follower = detected,
) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        try:
            permit = begin()
        except RejectedError as rejection:
            if fallback is None:
                raise
            return fallback(rejection, *args, **kwargs)
        recover = recovery(fallback, args, kwargs) if on_failure else None
        try:
            return follower(permit, function(*args, **kwargs), recover)
        except BaseException as error:
            if not (permit._raised(error) and recover is not None):
                raise
            return recover(error)

    return wrapper


def for_generator(
    begin: Begin, function: Function, fallback: Function | None, on_failure: bool
) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        try:
            permit = begin()
        except RejectedError as rejection:
            if fallback is None:
                raise
            return (yield from _or_nothing(fallback(rejection, *args, **kwargs)))
        try:
            result = yield from _Resumes(permit, function(*args, **kwargs))
        except GeneratorExit:
            permit._raised(None)
            raise
        except BaseException as error:
            if not (permit._raised(error) and on_failure and fallback is not None):
                raise
            return (yield from _or_nothing(fallback(error, *args, **kwargs)))
        if result is not None:
            return permit._returned(result)
        permit._raised(None)
        return None

    return wrapper


def _or_nothing(items: Any) -> Any:
    return () if items is None else items


class _Resumes(Generator[Any, Any, Any]):
    """Stands between `yield from` and a generator, to lend a probe only while that is running."""

    __slots__ = ("_answered", "_generator", "_permit")

    def __init__(self, permit: Permit, generator: Generator[Any, Any, Any]) -> None:
        self._permit = permit
        self._generator = generator
        self._answered = False

    def _resume(self, method: Function, *args: Any) -> Any:
        permit = self._permit
        permit._lend()
        try:
            item = method(*args)
        finally:
            permit._unlend()
        if not self._answered:
            self._answered = True
            first_item(permit)
        return item

    def __next__(self) -> Any:
        return self._resume(self._generator.send, None)

    def send(self, value: Any) -> Any:
        return self._resume(self._generator.send, value)

    def throw(self, *error: Any) -> Any:
        return self._resume(self._generator.throw, *error)

    def close(self) -> None:
        self._resume(self._generator.close)


def for_async_generator(
    begin: Begin, function: Function, fallback: Function | None, on_failure: bool
) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        try:
            permit = begin()
        except RejectedError as rejection:
            if fallback is None:
                raise
            items = await _resolved(fallback(rejection, *args, **kwargs))
        else:
            try:
                generator = function(*args, **kwargs)
                item = await _first_step(generator)
                first_item(permit)
                while True:
                    permit._unlend()
                    try:
                        step = generator.asend((yield item))
                    except GeneratorExit:
                        permit._lend()
                        await generator.aclose()
                        permit.succeed()
                        raise
                    except BaseException as thrown:
                        step = generator.athrow(thrown)
                    permit._lend()
                    item = await step
            except StopAsyncIteration:
                permit._raised(None)
                return
            except BaseException as error:
                if not (permit._raised(error) and on_failure and fallback is not None):
                    raise
                items = await _resolved(fallback(error, *args, **kwargs))
        if isinstance(items, AsyncIterable):
            async for item in items:
                yield item
        else:
            for item in _or_nothing(items):
                yield item

    return wrapper


def _first_step(generator: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Start a generator unseen by the event loop, which would close it and its wrapper at once."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
