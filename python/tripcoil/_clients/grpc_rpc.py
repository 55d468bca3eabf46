"""One gRPC call, from its admission to its status."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Any

import grpc

from tripcoil import Permit
from tripcoil._clients.stream import StreamedCall
from tripcoil._follow.grpc_calls import error_of, twin_of

# An asyncio call also says that it was cancelled when the server sent that status.
_CANCELLED_HERE = ("Locally cancelled", "Cancelled upon garbage collection")


class Rpc(StreamedCall):
    """A stream may be a subscription, which is silent for hours and has no end to wait for.

    So none is timed, and each soon gives its permit up: as a success, if the server has answered.
    """

    _has_succeeded = False

    def begin(self, timeout: float | None, streams: bool) -> None:
        """Say what kind of call this is, before it is sent."""
        if timeout is not None and timeout <= 0:  # the caller's time ran out before it called
            self.ignore()
        elif streams:
            self.allow_silence()
            self.idle()

    def heard(self) -> None:
        """The server has sent a message."""
        if not (self._begun or self._ended):
            self.await_stream()

    async def messages(self, call: Any) -> AsyncIterator[Any]:
        """What an asyncio stream's reader gets."""
        async for message in call:
            self.heard()
            yield message

    def _give_up(self, permit: Permit) -> None:
        self._has_succeeded = self._begun
        permit.succeed() if self._begun else permit.ignore()

    def _end(self) -> bool:
        # The caller's thread must not go on while gRPC's has yet to give the verdict, so each
        # gives it, and the permit takes the first.
        super()._end()
        return True

    def finish(self, error: BaseException | None) -> None:
        """The call has ended. Any thread that finds so may say it, and the first one counts."""
        cancelled = error is not None and not isinstance(error, Exception)
        if self._has_succeeded and not (isinstance(error, Exception) and self.is_outage(error)):
            self.ignore()
        elif error is None or (cancelled and self._begun):
            self.succeed()
        else:
            self.raised(error)

    def finish_async(self, call: Any) -> None:
        """An asyncio call has ended."""
        error: Any = error_of(call)
        details = error.details() if isinstance(error, grpc.aio.AioRpcError) else None
        here = details and call.cancelled() and details.startswith(_CANCELLED_HERE)
        self.finish(asyncio.CancelledError() if here else error)

    def __del__(self) -> None:
        """A call that is dropped is cancelled, and ends by `finish`."""


def _settle(call: Any, rpc: Rpc) -> None:
    rpc.finish(asyncio.CancelledError() if call.cancelled() else call.exception())


class Watched(grpc.Call, grpc.Future):  # type: ignore[type-arg]
    """A future or a stream of a blocking channel, which is recorded before its caller sees it end.

    gRPC's own callbacks run on another thread, and may come after the caller's next call.
    """

    def __init__(self, call: Any, rpc: Rpc) -> None:
        self._call, self._rpc = call, rpc
        if isinstance(call, grpc.Future):  # for a caller that never looks
            twin_of(call).add_done_callback(lambda done: _settle(done, rpc))

    @classmethod
    def unless_done(cls, call: Any, rpc: Rpc) -> Any:
        """What an interceptor is to return for the outcome of its continuation."""
        if isinstance(call, grpc.Future):
            if not call.done():
                return cls(call, rpc)
            _settle(call, rpc)
        elif isinstance(call, Exception) and not isinstance(call, grpc.Call):
            rpc.finish(call)
        else:
            return cls(call, rpc)
        return call

    def __getattr__(self, name: str) -> Any:
        return getattr(self._call, name)

    def __repr__(self) -> str:
        return repr(self._call)

    def __iter__(self) -> Watched:
        return self

    def __next__(self) -> Any:
        try:
            message = next(self._call)
        except StopIteration:
            self._rpc.finish(None)
            raise
        except Exception as error:
            if isinstance(self._call, grpc.Future) and self._call.done():
                _settle(self._call, self._rpc)
            else:
                self._rpc.finish(error)
            raise
        self._rpc.heard()
        return message

    next = __next__

    def __del__(self) -> None:
        if isinstance(self._call, grpc.Future) and self._call.done():
            _settle(self._call, self._rpc)
        elif self._rpc._begun:
            self._rpc.finish(GeneratorExit())

    def add_done_callback(self, fn: Callable[[Any], None]) -> None:
        def call_back(done: Any) -> None:
            _settle(done, self._rpc)
            fn(self)

        self._call.add_done_callback(call_back)

    @staticmethod
    def _forwarded(name: str) -> Any:
        def method(self: Watched, *args: Any, **options: Any) -> Any:
            try:
                return getattr(self._call, name)(*args, **options)
            finally:
                if isinstance(self._call, grpc.Future) and self._call.done():
                    _settle(self._call, self._rpc)

        return method

    add_callback = _forwarded("add_callback")
    cancel = _forwarded("cancel")
    cancelled = _forwarded("cancelled")
    code = _forwarded("code")
    details = _forwarded("details")
    done = _forwarded("done")
    exception = _forwarded("exception")
    initial_metadata = _forwarded("initial_metadata")
    is_active = _forwarded("is_active")
    result = _forwarded("result")
    running = _forwarded("running")
    time_remaining = _forwarded("time_remaining")
    traceback = _forwarded("traceback")
    trailing_metadata = _forwarded("trailing_metadata")
