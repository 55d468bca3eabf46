"""Answers a rejection with 503, in an ASGI application."""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from tripcoil import _unavailable
from tripcoil._errors import rejection

__all__ = ["Middleware"]

_Send = Callable[[Any], Awaitable[None]]


class Middleware:
    """Turns a rejection that `app` does not handle into a 503, unless its response has begun.

    Use `app.add_middleware(Middleware)` in FastAPI and Starlette, or `Middleware(app)` anywhere.
    """

    def __init__(self, app: Callable[[Any, Any, Any], Awaitable[None]]) -> None:
        self._app = app

    async def __call__(self, scope: Mapping[str, Any], receive: Any, send: _Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        response = _Response(send)
        try:
            await self._app(scope, receive, response.send)
        except Exception as error:
            rejected = rejection(error)
            if rejected is None or response.has_begun:
                await response.release()
                raise
            pairs = _unavailable.headers(rejected)
            headers = [(name.lower().encode(), value.encode()) for name, value in pairs]
        else:
            return await response.release()
        await send(
            {"type": "http.response.start", "status": _unavailable.STATUS, "headers": headers}
        )
        await send({"type": "http.response.body", "body": _unavailable.BODY})


class _Response:
    """Starlette answers 500 to an error and then raises it again, so such an answer is held."""

    def __init__(self, send: _Send) -> None:
        self._send = send
        self._held: list[Mapping[str, Any]] = []
        self.has_begun = False

    async def send(self, message: Mapping[str, Any]) -> None:
        begins = message["type"] == "http.response.start"
        if self._held or (begins and message["status"] == 500 and rejection(sys.exception())):
            self._held.append(message)
        else:
            self.has_begun |= begins
            await self._send(message)

    async def release(self) -> None:
        for message in self._held:
            await self._send(message)
