"""What clients that speak HTTP add: origins as keys, statuses, Retry-After and transport errors."""

from __future__ import annotations

import re
import ssl
import time
from collections.abc import Iterable, Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any, ClassVar, Generic

from tripcoil import State
from tripcoil._clients.keep_alive import Connections, died_while_idle
from tripcoil._clients.keys import default_name
from tripcoil._clients.origins import Origins, origin
from tripcoil._clients.policy import Policy, Request
from tripcoil._clients.routes import environment_routes
from tripcoil._clients.stream import StreamedCall
from tripcoil._clients.tables import IGNORED
from tripcoil._clients.tries import Tries
from tripcoil._core import failing_statuses

if TYPE_CHECKING:
    from tripcoil._clients.policy import Options

    class HttpOptions(Options[Request, int], Generic[Request], total=False):
        """For `**options: Unpack[HttpOptions[the library's request]]`."""

        statuses: Iterable[int] | None
        retry_after: bool


_SWITCHING_PROTOCOLS = 101
_VIA = " via "
_MILLISECONDS = re.compile(r"[0-9]+(\.[0-9]+)?")
# The libraries that read a peer's bytes for a client, and whose errors it may fail to wrap.
_PROTOCOL_LIBRARIES = frozenset({"h2", "hpack", "hyperframe", "socksio"})


def is_answer(status: int | None) -> bool:
    """Whether a status that does not fail shows a working server, when no option is given."""
    return status is not None and status not in IGNORED


def is_unwrapped_outage(error: BaseException) -> bool:
    """Whether this is a broken connection's error from below the client: TLS, HTTP/2 or SOCKS."""
    library = type(error).__module__.partition(".")[0]
    return (
        isinstance(error, ssl.SSLError)
        or library in _PROTOCOL_LIBRARIES
        or (library == "anyio" and type(error).__name__ in ("EndOfStream", "BrokenResourceError"))
    )


class HttpPolicy(Policy[Request]):
    """An HTTP client's options. A call's address is its URL, up to the path.

    The `routes` that the client is set up with are in the group's default name, so that its keys
    are plain origins. Any other route is in the key. A guard that sees no client gives None.
    """

    option_names = (*Policy.option_names, "statuses", "retry_after")
    address_group = Origins
    replaced: ClassVar[dict[str, str]] = {"errors": "ignore", "is_failure": "statuses"}

    def __init__(
        self,
        kind: str,
        server: str | None = None,
        routes: Iterable[str] | None = (),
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
        self._unnamed = environment_routes() | {""}
        self._routes = None if routes is None else tuple(sorted(set(routes) - self._unnamed))
        super().__init__(default_name(kind, ",".join(self._routes or ())), server, **options)
        self._arguments = kind, server, self._routes
        table = failing_statuses(listed, tuple(self.ignored), retry_after)
        self.failing, self.ignored, self.obeyed = table
        self._options |= {"statuses": listed, "retry_after": retry_after}
        self.connections = Connections()

    def purpose(self) -> Any:
        return super().purpose(), self._judging, self._routes or ()

    def routed(self, address: str, route: str) -> str:
        """The address of a call that takes this route."""
        is_usual = route in self._unnamed or self._routes is None or route in self._routes
        return address if is_usual else f"{address}{_VIA}{route}"

    def default_key(self, address: str) -> str:
        url, via, route = address.partition(_VIA)
        try:
            return origin(url) + via + route
        except ValueError:
            # The client has its own error for this URL, any part of which may be a password.
            return "invalid"


class HttpCall(StreamedCall):
    """One HTTP request, from its admission to the end of its body."""

    _policy: HttpPolicy[Any]
    tries: Tries | None = None  # of which this is one, if the client retries above the guard

    def __init__(self, policy: HttpPolicy[Any], request: Any, address: str, route: str) -> None:
        address = policy.routed(address, route)
        super().__init__(policy, request, address)
        self._address, self._has_status = address, False
        self._excused_until = policy.connections.take(address)

    def complete(self, rejection: Any, request: Any) -> None:
        rejection.request = request

    def _repeats_a_failure(self) -> bool:
        """Whether this failure adds nothing to an earlier try's. A probe's always does."""
        if self.tries is None:
            return False
        earlier, self.tries.failed_on = self.tries.failed_on, self._breaker
        return earlier is self._breaker and earlier.state is not State.HALF_OPEN

    def _fail(self, error: Exception) -> None:
        was_dead = not self._has_status and died_while_idle(error, self._excused_until)
        if was_dead or self._repeats_a_failure():
            self.ignore()
        super()._fail(error)

    def judge(
        self, status: int, headers: Mapping[str, str], error: Exception | None = None
    ) -> bool:
        """Apply a status. Returns whether that ended the call, as a failure or as nothing."""
        policy = self._policy
        if not self._has_status and headers.get("Connection", "").lower() != "close":
            policy.connections.leave(self._address)
        self._has_status = True
        delay = asked_delay(headers) if status in policy.obeyed else 0
        if status in policy.failing or delay:
            if self._repeats_a_failure() and not delay:
                self.ignore()
            elif self._end():
                self._permit._fail(error, delay, f"{status:d}")
        elif status in policy.ignored:
            self.ignore()
        else:
            return False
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


def asked_delay(headers: Mapping[str, str]) -> float:
    """The seconds that a server asks its caller to wait: 0 if that is absent, past or garbage."""
    exact = headers.get("retry-after-ms", "").strip()
    if _MILLISECONDS.fullmatch(exact) and float(exact):
        return float(exact) / 1000
    value = headers.get("Retry-After", "").strip()
    if value.isascii() and value.isdigit():
        return float(value)
    # Against the server's own Date, it does not matter whose clock is wrong.
    now = _timestamp(headers.get("Date", "")) or time.time()
    return max(0, (_timestamp(value) or now) - now)


def _timestamp(date: str) -> float | None:
    try:
        moment = parsedate_to_datetime(date)
    except (ValueError, OverflowError):
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
