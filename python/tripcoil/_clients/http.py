"""What clients that speak HTTP add: origins as keys, statuses, Retry-After and transport errors."""

from __future__ import annotations

import ssl
import time
from collections.abc import Hashable, Iterable, Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any, ClassVar, Generic

from tripcoil._clients.origins import Origins, origin
from tripcoil._clients.policy import Policy, Request
from tripcoil._clients.stream import StreamedCall
from tripcoil._core import failing_statuses

if TYPE_CHECKING:
    from tripcoil._clients.policy import Options

    class HttpOptions(Options[Request, int], Generic[Request], total=False):
        """For `**options: Unpack[HttpOptions[the library's request]]`."""

        statuses: Iterable[int] | None
        retry_after: bool


# The statuses that fail when no option says otherwise.
FAILING = frozenset(failing_statuses(None, (), False))

_SWITCHING_PROTOCOLS = 101
# The libraries that read a peer's bytes for a client, and whose errors it may fail to wrap.
_PROTOCOL_LIBRARIES = frozenset({"h2", "hpack", "hyperframe", "socksio"})


def is_unwrapped_outage(error: BaseException) -> bool:
    """Whether this is a broken connection's error from below the client: TLS, HTTP/2 or SOCKS."""
    library = type(error).__module__.partition(".")[0]
    return (
        isinstance(error, ssl.SSLError)
        or library in _PROTOCOL_LIBRARIES
        or (library == "anyio" and type(error).__name__ in ("EndOfStream", "BrokenResourceError"))
    )


class HttpPolicy(Policy[Request]):
    """An HTTP client's options. A call's address is its URL."""

    option_names = (*Policy.option_names, "statuses", "retry_after")
    address_group = Origins
    replaced: ClassVar[dict[str, str]] = {"errors": "ignore", "is_failure": "statuses"}

    def __init__(
        self,
        default_name: str,
        server: str | None = None,
        /,
        *,
        statuses: Iterable[int] | None = None,
        retry_after: bool = False,
        **options: Any,
    ) -> None:
        if not isinstance(retry_after, bool):
            raise TypeError(f"retry_after must be True or False, not {retry_after!r}")
        listed = None if statuses is None else self.checked_statuses("statuses", statuses)
        self._judging = None if listed is None else frozenset(listed), retry_after
        super().__init__(default_name, server, **options)
        self.failing = failing_statuses(listed, tuple(self.ignored), retry_after)
        self._options |= {"statuses": listed, "retry_after": retry_after}

    def purpose(self) -> Hashable:
        return super().purpose(), self._judging

    def default_key(self, address: str) -> str:
        try:
            return origin(address)
        except ValueError:
            # The client has its own error for this URL, any part of which may be a password.
            return "invalid"


class HttpCall(StreamedCall):
    """One HTTP request, from its admission to the end of its body."""

    _policy: HttpPolicy[Any]

    def complete(self, rejection: Any, request: Any) -> None:
        rejection.request = request

    def judge(
        self, status: int, headers: Mapping[str, str], error: Exception | None = None
    ) -> bool:
        """Apply a status. Returns whether that ended the call, as a failure or as nothing."""
        if status in self._policy.failing:
            delay = _delay(headers) if self._policy.failing[status] else 0
            self._permit._fail(error, delay, f"{status:d}")
        elif status in self._policy.ignored:
            self._permit.ignore()
        else:
            return False
        self._end()
        return True

    def responded(self, status: int, headers: Mapping[str, str]) -> bool:
        """Apply a response's headers. Returns whether the outcome now depends on its body."""
        if self.judge(status, headers):
            return False
        if status == _SWITCHING_PROTOCOLS:
            self.succeed()
            return False
        self.await_stream()
        return True


def _delay(headers: Mapping[str, str]) -> float:
    """The seconds that Retry-After asks for: not positive if it is absent, past or garbage."""
    value = headers.get("Retry-After", "").strip()
    if value.isascii() and value.isdigit():
        return float(value)
    until = _timestamp(value)
    # Against the server's own Date, it does not matter whose clock is wrong.
    return 0 if until is None else until - (_timestamp(headers.get("Date", "")) or time.time())


def _timestamp(date: str) -> float | None:
    try:
        moment = parsedate_to_datetime(date)
    except (ValueError, OverflowError):
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
