"""Finds the errors that a model provider sends inside a stream, after a status of 200.

The SDKs raise some of these, yield others as ordinary events, and pass raw streams on unread, so
only the bytes tell of them all. Nor do they notice an answer that stops before its last event, as
one does when a gateway loses the provider and ends the body in good order.
"""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

from tripcoil._clients.error_names import status_of_name

# The provider had accepted the request, so an error that says no more is its own.
_UNEXPLAINED = 500
# The events that carry an error inside an object, and the keys that lead to it.
_NESTED = {
    "response.error": ("error",),
    "response.failed": ("response", "error"),
    "thread.run.failed": ("last_error",),
}
# The end of one line and the start of an empty one, which ends an event.
_BLANK_LINES = (b"\n\n", b"\n\r", b"\r\r")
# The first event of an answer in each protocol, and its last. A model's text cannot pass for these,
# since its quotes are escaped.
_FIRST = re.compile(
    rb'"(?:type|object)": ?"(message_start|response\.created|chat\.completion\.chunk)"'
)
_LAST = {
    b"message_start": re.compile(rb'"message_stop"|"stop_reason": ?"'),
    b"response.created": re.compile(rb'"response\.(?:completed|done|incomplete|failed|cancelled)"'),
    b"chat.completion.chunk": re.compile(
        rb'"finish_reason": ?"\w|data: ?\[DONE]\s*$', re.MULTILINE
    ),
}


def status_of_error(error: object) -> int:
    """The status that an event's error stands for. It may be any JSON."""
    if not isinstance(error, dict):
        return status_of_name(str(error)) or _UNEXPLAINED
    if isinstance(error.get("error"), dict):
        return status_of_error(error["error"])
    code = str(error.get("code"))
    if code.isdecimal() and len(code) == 3 and code >= "400":  # from a gateway, or from vLLM
        return int(code)
    return status_of_name(f"{error.get('type')} {code}") or _UNEXPLAINED


class ServerSentEvents:
    """Reads `text/event-stream`, and keeps only an unfinished event."""

    def __init__(self) -> None:
        self._pending = bytearray()
        self._last: re.Pattern[bytes] | None = None  # known once an answer has begun
        self._finished = False

    def is_unfinished(self) -> bool:
        """Whether an answer has begun, and has had neither its last event nor an error."""
        return bool(self._last and not self._finished and not self._last.search(self._pending))

    def errors(self, chunk: bytes) -> Iterator[int]:
        """The status of each error that this chunk completes."""
        pending = self._pending
        start = max(0, len(pending) - 1)
        pending += chunk
        end = max(pending.rfind(blank, start) for blank in _BLANK_LINES) + 1
        if pending.find(b"error", 0, end) >= 0:
            for event in b"\n".join(pending[:end].splitlines()).split(b"\n\n"):
                if b"error" in event and (error := _error_in(event)):
                    self._finished = True
                    yield status_of_error(error)
        if self._last is None and (first := _FIRST.search(pending, 0, end)):
            self._last = _LAST[bytes(first[1])]
        if self._last and self._last.search(pending, 0, end):
            self._finished = True
        del pending[:end]


def _error_in(event: bytes) -> object:
    fields = [line.partition(b":") for line in event.splitlines()]
    name = b"".join(value for field, _, value in fields if field == b"event").strip()
    text = b"\n".join(value for field, _, value in fields if field == b"data")
    data: Any = None
    with contextlib.suppress(ValueError, RecursionError):
        data = json.loads(text)
    if not isinstance(data, dict):
        return name == b"error" and (text.decode(errors="replace") or "error")
    kind = name.decode(errors="replace") or str(data.get("type"))
    if kind == "error":
        return data.get("error") or data
    if "." in kind and kind not in _NESTED:  # about the caller's session or tool: `session.error`
        return None
    for key in _NESTED.get(kind, ("error",)):
        data = data.get(key) if isinstance(data, dict) else None
    return data


class AwsEvents:
    """Reads the binary stream that Bedrock sends, with the botocore that its client requires."""

    def __init__(self) -> None:
        from botocore import eventstream

        self._buffer = eventstream.EventStreamBuffer()
        self._damaged = eventstream.ParserError

    def is_unfinished(self) -> bool:
        """Never: the events inside the messages are not decoded."""
        return False

    def errors(self, chunk: bytes) -> Iterator[int]:
        """The status of each error that this chunk completes."""
        self._buffer.add_data(chunk)
        try:
            for message in self._buffer:
                headers: Mapping[str, Any] = message.headers
                if name := headers.get(":exception-type") or headers.get(":error-code"):
                    yield status_of_error(name)
        except self._damaged:  # the client raises this too
            yield _UNEXPLAINED


class Decompressed:
    """Reads a compressed stream, with a second decoder of the kind that the client will use."""

    def __init__(self, events: Events, library: ModuleType, headers: Mapping[str, str]) -> None:
        unread = library.Response(200, headers=headers, stream=library.ByteStream(b""))
        self._events = events
        self._decoder = unread._get_content_decoder()
        self._damaged = library.DecodingError

    def is_unfinished(self) -> bool:
        """Whether an answer has begun, and has had neither its last event nor an error."""
        return self._events.is_unfinished()

    def errors(self, chunk: bytes) -> Iterator[int]:
        """The status of each error that this chunk completes."""
        with contextlib.suppress(self._damaged):  # the client raises this too
            decoded = self._decoder.decode(chunk)  # httpx2 gives it in pieces
            for piece in [decoded] if isinstance(decoded, bytes) else decoded:
                yield from self._events.errors(piece)


Events = ServerSentEvents | AwsEvents | Decompressed


def reader_for(headers: Mapping[str, str], asked_to_stream: bool) -> Events | None:
    """What reads a body with these headers, or None if it holds no events."""
    kind = headers.get("content-type", "").lower()
    if kind.startswith("application/vnd.amazon.eventstream"):
        return AwsEvents()
    # The SDKs read events whatever a gateway calls them.
    return ServerSentEvents() if asked_to_stream or kind.startswith("text/event-stream") else None
