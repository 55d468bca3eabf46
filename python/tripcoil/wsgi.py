"""Answers a rejection with 503, in a WSGI application."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from tripcoil import _unavailable
from tripcoil._errors import rejection

if TYPE_CHECKING:
    from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

__all__ = ["Middleware"]

_MARK = "tripcoil.middleware"


class Middleware:
    """Turns a rejection that `app` does not handle into a 503, unless its response has begun.

    In Flask, write `app.wsgi_app = Middleware(app.wsgi_app)`.
    """

    def __init__(self, app: WSGIApplication) -> None:
        self._app = app
        if flask := sys.modules.get("flask"):
            flask.got_request_exception.connect(_let_out_of_flask)

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        environ[_MARK] = True
        response = _Response(start_response)
        try:
            body = _started(self._app(environ, response.start))
        except Exception as error:
            rejected = rejection(error)
            if rejected is None or response.has_begun:
                raise
            status = f"{_unavailable.STATUS} Service Unavailable"
            start_response(status, _unavailable.headers(rejected))
            return [] if environ.get("REQUEST_METHOD") == "HEAD" else [_unavailable.BODY]
        try:
            response.begin()
        except BaseException:
            _close(body)
            raise
        return body


def _let_out_of_flask(app: object, exception: BaseException, **others: object) -> None:
    """Flask signals an error that has no handler, and would then answer 500 itself."""
    if _MARK in sys.modules["flask"].request.environ and rejection(exception):
        raise exception


class _Response:
    """Holds the status until there is a body, since not every server can take one back."""

    def __init__(self, start_response: StartResponse) -> None:
        self._start_response = start_response
        self._held: tuple[str, list[tuple[str, str]]] | None = None
        self.has_begun = False

    def start(
        self, status: str, headers: list[tuple[str, str]], exc_info: Any = None
    ) -> Callable[[bytes], object]:
        if self.has_begun:
            return self._start_response(status, headers, exc_info)
        self._held = status, headers
        return self._write

    def begin(self) -> None:
        if not self.has_begun:
            self.has_begun = True
            if self._held:
                self._write_to_server = self._start_response(*self._held)

    def _write(self, data: bytes) -> None:
        self.begin()
        self._write_to_server(data)


def _started(body: Iterable[bytes]) -> Iterable[bytes]:
    """Runs a lazy body up to its first chunk. The server gets a list or a file as it is."""
    is_ready = isinstance(body, list | tuple) or hasattr(body, "filelike") or hasattr(body, "read")
    return body if is_ready else _Resumed(body)


def _close(body: object) -> None:
    if close := getattr(body, "close", None):
        close()


class _Resumed:
    def __init__(self, body: Iterable[bytes]) -> None:
        self._body = body
        try:
            chunks = iter(body)
            self._chunks = itertools.chain(list(itertools.islice(chunks, 1)), chunks)
        except BaseException:
            self.close()
            raise

    def __iter__(self) -> Iterator[bytes]:
        return self._chunks

    def close(self) -> None:
        _close(self._body)
