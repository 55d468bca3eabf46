"""Tells the errors of an upload's source from the connection's, which they may look just like."""

from __future__ import annotations

import functools
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from tripcoil._clients.call import Call
from tripcoil._follow.proxy import Proxy


class _Source(Proxy):
    """A file or an iterable that makes its call count as nothing if it raises."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        found = super().__getattr__(name)
        return functools.partial(self._tripcoil_step, found) if name == "read" else found

    def _tripcoil_step(self, step: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        try:
            return step(*args, **kwargs)
        except Exception:
            self._tripcoil_excuse()
            raise

    def _tripcoil_excuse(self) -> None:
        if call := self._tripcoil_state():
            call.ignore()

    def __iter__(self) -> Iterator[Any]:
        chunks = self._tripcoil_step(iter, self._tripcoil_target)
        while (chunk := self._tripcoil_step(next, chunks, self)) is not self:
            yield chunk

    async def __aiter__(self) -> AsyncIterator[Any]:
        try:
            async for chunk in self._tripcoil_target:
                yield chunk
        except Exception:
            self._tripcoil_excuse()
            raise


class _SizedSource(_Source):
    __slots__ = ()

    def __len__(self) -> int:
        return len(self._tripcoil_target)


def watched(body: Any, call: Call) -> Any:
    """What to send in place of a request's body."""
    if body is None or isinstance(body, bytes | str):
        return body
    if isinstance(body, _Source):  # of a request that is sent again
        body = body._tripcoil_target
    try:
        memoryview(body).release()
    except TypeError:
        return (_SizedSource if hasattr(body, "__len__") else _Source)(body, weakref.ref(call))
    return body
