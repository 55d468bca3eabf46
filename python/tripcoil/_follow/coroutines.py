"""Coroutines that a function returned: the call goes on in another that awaits them."""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Coroutine, Generator
from types import CoroutineType
from typing import TYPE_CHECKING, Any

from tripcoil._follow.proxy import Follower, Proxy, Recover, as_result, resolved

if TYPE_CHECKING:
    from tripcoil._core import Permit


class _Unreached:
    """Closes a coroutine that was never reached, which would otherwise warn of a missing await."""

    permit: Permit | None = None  # for a _StartWatch, which must not keep it alive

    def __init__(self, coroutine: Any) -> None:
        self.coroutine = coroutine

    def take(self) -> Any:
        coroutine, self.coroutine = self.coroutine, None
        return coroutine

    def close(self) -> None:
        coroutine = self.take()
        if type(coroutine) is CoroutineType:
            if not (coroutine.cr_running or coroutine.cr_suspended):
                coroutine.close()
        elif isinstance(coroutine, Coroutine):
            coroutine.close()

    __del__ = close


def _give_up(permit: Permit) -> None:
    permit.ignore()
    permit._raised(None)


class _StartWatch:
    """Frees the permit of a coroutine whose asyncio task is cancelled before its first step.

    None of its code runs then, and the error's traceback keeps its arguments for as long as anyone
    keeps the task. A proxy would be told, but Twisted takes only a native coroutine for one.
    """

    # In seconds. A task that is made at once has had its turn before the second look.
    _PAUSES = (0, 0, 0.01, 0.1)
    _LAST_PAUSE = 1

    def __init__(self, loop: Any, coroutine: Any, unreached: _Unreached) -> None:
        self._loop = loop
        self._coroutine, self._unreached = weakref.ref(coroutine), weakref.ref(unreached)
        self._pauses = iter(self._PAUSES)

    def look_later(self) -> None:
        if pause := next(self._pauses, self._LAST_PAUSE):
            self._loop.call_later(pause, self._look)
        else:
            self._loop.call_soon(self._look)

    def _look(self) -> None:
        coroutine, unreached = self._coroutine(), self._unreached()
        # Read first, since another thread's loop may be running it.
        ended = coroutine is None or coroutine.cr_frame is None
        if unreached is None or unreached.coroutine is None or unreached.permit is None:
            return
        if ended:
            _give_up(unreached.permit)
            unreached.close()
        else:
            self.look_later()


def _watch_start(permit: Permit, coroutine: Any, unreached: _Unreached) -> None:
    asyncio = sys.modules.get("asyncio")
    if loop := asyncio and asyncio._get_running_loop():
        unreached.permit = permit
        _StartWatch(loop, coroutine, unreached).look_later()


async def _to_its_end(
    permit: Permit, recover: Recover | None, then: Follower, unreached: _Unreached
) -> Any:
    try:
        permit._lend()
        return then(permit, await unreached.take(), recover)
    except BaseException as error:
        if not (permit._raised(error) and recover is not None):
            raise
        return await resolved(recover(error))


def follow(permit: Permit, awaitable: Any, recover: Recover | None, then: Follower) -> Any:
    """Await it as part of the call, and give its value to `then`."""
    permit._unlend()
    run = functools.partial(_to_its_end, permit, recover, then)
    if type(awaitable) is not CoroutineType and isinstance(awaitable, Coroutine):
        kind = _EnterableCoroutine if hasattr(awaitable, "__aenter__") else _Coroutine
        return kind(awaitable, _Run(permit, run))
    unreached = _Unreached(awaitable)
    coroutine: Any = run(unreached)
    if permit._holds:
        _watch_start(permit, coroutine, unreached)
    for name in ("__name__", "__qualname__"):
        setattr(coroutine, name, getattr(awaitable, name, type(awaitable).__name__))
    return coroutine


class _Run:
    """Makes the native coroutine on first use, as the caller may enter the target instead."""

    def __init__(self, permit: Permit, make: Any) -> None:
        self.permit = permit
        self.make = make
        self.coroutine: Any = None


class _Coroutine(Proxy):
    """Stands for one from Cython or from a class, which may have more to it."""

    __slots__ = ()

    def _tripcoil_native(self) -> Any:
        run = self._tripcoil_state
        if run.coroutine is None:
            run.coroutine = run.make(_Unreached(self._tripcoil_target))
        return run.coroutine

    def __await__(self) -> Generator[Any, Any, Any]:
        return self._tripcoil_native().__await__()  # type: ignore[no-any-return]

    def send(self, value: Any) -> Any:
        return self._tripcoil_native().send(value)

    def throw(self, *error: Any) -> Any:
        if self._tripcoil_state.coroutine is None:
            _give_up(self._tripcoil_state.permit)
            return self._tripcoil_target.throw(*error)
        return self._tripcoil_native().throw(*error)

    def close(self) -> None:
        self._tripcoil_native().close()
        self._tripcoil_state.permit._raised(GeneratorExit())  # if it had not begun


class _EnterableCoroutine(_Coroutine):
    """Like aiohttp's `session.get()`, it is either awaited or entered, and that is the call."""

    __slots__ = ()

    async def __aenter__(self) -> Any:
        entry = _Unreached(self._tripcoil_target.__aenter__())
        return await _to_its_end(self._tripcoil_state.permit, None, as_result, entry)

    async def __aexit__(self, *error: Any) -> Any:
        return await self._tripcoil_target.__aexit__(*error)
