"""The bodies of the clients that are built on urllib3: requests and botocore."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Generator
from typing import Any, TypeVar

import urllib3

from tripcoil._clients.stream import StreamedCall

Data = TypeVar("Data")

# What a read raises when the connection breaks or falls silent.
BODY_ERRORS = (
    urllib3.exceptions.IncompleteRead,
    urllib3.exceptions.ProtocolError,
    urllib3.exceptions.ReadTimeoutError,
    urllib3.exceptions.SSLError,
)


class Body(urllib3.HTTPResponse):
    """The class that a response takes on, to report how its body ends.

    It stays the same object, as the pool and the cookie jar need, and unlike patched methods this
    makes no cycle, so a dropped response still closes at once.
    """

    _call: StreamedCall
    _reader: int | None = None  # the thread that is inside a read
    _is_checked = False

    @classmethod
    def watch(cls, raw: Any, call: StreamedCall, is_checked: bool = False) -> None:
        """Have `raw` end the call, or end it now if there is no body to wait for.

        With `is_checked`, a whole body is not yet a success: its checksum will decide.
        """
        if type(raw) is urllib3.HTTPResponse and not raw.isclosed() and raw.length_remaining != 0:
            vars(raw).update(_call=call, _is_checked=is_checked)
            raw.__class__ = cls
        else:
            call.succeed()

    def _read_with(self, read: Callable[..., Data], /, *args: Any, **kwargs: Any) -> Data:
        call = self._call
        call.reading()
        self._reader = threading.get_ident()
        try:
            data = read(*args, **kwargs)
        except BaseException as error:
            call.raised(error)
            raise
        finally:
            self._reader = None
        ended = self.isclosed()
        if ended and (missing := self.length_remaining):  # which botocore checks in urllib3's place
            call.raised(urllib3.exceptions.IncompleteRead(self.tell(), missing))
        elif ended and not self._is_checked:
            call.succeed()
        else:
            call.idle()
        return data

    def read(self, *args: Any, **kwargs: Any) -> bytes:
        return self._read_with(super().read, *args, **kwargs)

    def read1(self, *args: Any, **kwargs: Any) -> bytes:
        return self._read_with(super().read1, *args, **kwargs)

    def read_chunked(self, *args: Any, **kwargs: Any) -> Generator[bytes]:
        with contextlib.closing(super().read_chunked(*args, **kwargs)) as chunks, self._call:
            while (chunk := self._read_with(lambda: next(chunks, None))) is not None:
                yield chunk

    def shutdown(self) -> None:
        self._call.succeed()
        super().shutdown()

    def close(self) -> None:
        # urllib3 also closes a broken body from inside a read, just before it raises.
        if self._reader != threading.get_ident():
            self._call.succeed()
        super().close()
