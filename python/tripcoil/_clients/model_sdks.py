"""Guards the OpenAI and Anthropic SDKs, which have one design. `sdk` is the module of either.

Each try is a call, made in the transport of the SDK's HTTP client. Several SDK clients may share
that one, so a transport guards only what is sent from inside a guarded client's `request`. The SDKs
have no hook that survives `with_options`, so a client gets a subclass, as its copies then do.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

from tripcoil import Breaker, Group, RejectedError, State
from tripcoil._clients import httpx_transports as shared
from tripcoil._clients import layers
from tripcoil._clients.checks import refuse_if_guarded, require_names
from tripcoil._clients.error_events import Decompressed, reader_for, status_of_error
from tripcoil._clients.everywhere import Everywhere
from tripcoil._clients.http import HttpPolicy, asked_delay, is_answer
from tripcoil._clients.keys import shortened
from tripcoil._clients.rejection import ClientRejection
from tripcoil._clients.tables import FAILING
from tripcoil._clients.tries import Tries
from tripcoil._clients.wrapping import UNCHANGED, Context, Hooks

if TYPE_CHECKING:
    from tripcoil._clients.http import HttpOptions

# Azure and Bedrock answer 408 when the model runs out of time.
_FAILING = FAILING | {408}
# What a gateway would have answered, had it known before the headers that the stream would break.
_CUT_SHORT = 502
# Unless the server names a delay, the SDKs wait up to this many seconds before each retry.
_WAITS = (0.5, 1, 2, 4, 8)
# A part of a path that is neither a version nor an id.
_WORD = re.compile(r"(?<![^/])[a-z_]+(?![^/?])")


def _library_of(value: object) -> ModuleType:
    """OpenAI's SDK takes a client of httpx as well as of httpx2."""
    httpx = sys.modules.get("httpx")
    if httpx and isinstance(value, (httpx.Request, httpx.Client, httpx.AsyncClient)):
        return httpx
    return sys.modules["httpx2"]


def _status_of(sdk: ModuleType, error: BaseException) -> int | None:
    if isinstance(error, sdk.APIStatusError) and error.status_code >= 300:
        return int(error.status_code)
    if isinstance(error, sdk.APIStatusError) or type(error) is sdk.APIError:  # from an event
        return status_of_error(vars(error).get("body"))
    return None


def is_outage(sdk: ModuleType, error: BaseException) -> bool:
    """Whether an error from `sdk` means that the provider is in trouble."""
    if isinstance(error, RejectedError):
        return False
    if isinstance(error, sdk.APIConnectionError):
        return error.__cause__ is None or is_outage(sdk, error.__cause__)
    libraries = filter(None, map(sys.modules.get, ("httpx2", "httpx")))
    return _status_of(sdk, error) in _FAILING or any(
        shared.is_outage(library, error) for library in libraries
    )


def is_answer_from(sdk: ModuleType, error: Exception) -> bool:
    """Whether an error from `sdk` that is no outage came from a working provider."""
    return is_answer(_status_of(sdk, error))


class Rejection(ClientRejection):
    """The attributes of an `APIConnectionError`."""

    request: Any = None
    body: Any = None

    def __init__(self, name: str, retry_after: float | None = None, *cause: str) -> None:
        super().__init__(name, retry_after, *cause)
        self.message = str(self)


class _Policy(HttpPolicy[Any]):
    """Unless the user gives a key, each model and kind of call at an origin has a breaker."""

    def __init__(self, kind: type[ModelCall], client: Any, /, **options: Any) -> None:
        routes = shared.routes_of(client._client)
        super().__init__(kind.sdk.__name__, str(client.base_url), routes, **options)
        self.kind = kind
        if options.get("statuses") is None:
            self.failing = _FAILING - self.ignored

    def breaker(self, request: Any, address: str) -> Breaker:
        # No call opens the origin's own breaker. One who trips or disables it decides for them all.
        found, tries = super().breaker(request, address), _Tries.current()
        if self._key or found.state is not State.CLOSED:
            return found
        assert tries
        key = f"{self._default_keys.get(address) or self.default_key(address)} {tries.subject}"
        return Group.__getitem__(self.group, shortened(key, self._room))


class _Tries(Tries):
    """One request of a guarded client."""

    made, subject, asked_to_stream = 0, "other", False

    def __init__(self, policy: _Policy) -> None:
        self.policy = policy

    def describe(self, options: Any) -> None:
        """Read the next try as its caller worded it, before a cloud's client moves the model."""
        bodies = [each for each in (options.json_data, options.extra_json) if type(each) is dict]
        body = {name: each[name] for each in bodies for name in ("model", "stream") if name in each}
        self.asked_to_stream, model = body.get("stream") is True, body.get("model")
        words = _WORD.findall(options.url) or ["other"]
        # Without a model, the rest of a path is mostly ids.
        self.subject = f"{'/'.join(words[:2])} {model}" if isinstance(model, str) else words[0]
        # A stream is timed to its first bytes, and any other answer until the model has finished.
        self.subject += " stream" * self.asked_to_stream


class ModelCall(shared.HttpxCall):
    """One try of a request, which an error event in its stream can fail."""

    sdk: ModuleType
    tries: _Tries

    def __init__(self, tries: _Tries, request: Any, route: str) -> None:
        self.library, self.tries, self._request = _library_of(request), tries, request
        tries.made, tries.last_error = tries.made + 1, None
        super().__init__(tries.policy, request, shared.address(request), route)

    def complete(self, rejection: Any, request: Any) -> None:
        # Without the headers, which hold the API key.
        rejection.request = self.library.Request(request.method, request.url)
        self.tries.last_error = rejection

    def watch(self, response: Any) -> Any:
        self._events = events = reader_for(response.headers, self.tries.asked_to_stream)
        if events and response.is_success and response.is_closed:  # from a mock or a cache
            self.received(response.content)
        elif events and "content-encoding" in response.headers:
            self._events = Decompressed(events, self.library, response.headers)
        super().watch(response)
        if response.is_error and self._retry_would_be_rejected(asked_delay(response.headers)):
            response.headers["x-should-retry"] = "false"  # which the SDKs obey
        return response

    def received(self, chunk: bytes) -> None:
        self.idle()
        if self._events:
            for status in self._events.errors(chunk):
                self.judge(status, {})

    def received_all(self) -> None:
        if not (self._events and self._events.is_unfinished() and self.judge(_CUT_SHORT, {})):
            self.succeed()

    def is_outage(self, error: Exception) -> bool:
        return is_outage(self.sdk, error)

    def _fail(self, error: Exception) -> None:
        # Listeners and `ignore` get the error that the SDK's users know.
        error = _as_sdk_error(self.sdk, error, self._request)
        super()._fail(error)
        if self._retry_would_be_rejected(0):
            self.tries.last_error = error

    def _retry_would_be_rejected(self, asked: float) -> bool:
        return self.open_for() > (asked or _WAITS[min(self.tries.made, len(_WAITS)) - 1])


def _as_sdk_error(sdk: ModuleType, error: Exception, request: Any) -> Exception:
    if issubclass(type(error), sdk.APIError):
        return error
    timed_out = isinstance(error, _library_of(request).TimeoutException)
    wrapper: Exception = (sdk.APITimeoutError if timed_out else sdk.APIConnectionError)(
        request=request
    )
    wrapper.__cause__ = error
    return wrapper


class _Transport(shared.SyncTransport[Any, Any, Any], shared.AsyncTransport[Any, Any, Any]):
    """Guards the requests of the guarded SDK clients among those that use it."""

    _is_automatic = True

    def __init__(self) -> None:
        self._transport = None  # until `wrap_transports` copies it

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_transport"), name)

    def _admit(self, request: Any) -> shared.HttpxCall | None:
        tries = _Tries.current()
        if tries is None or tries.policy.is_undone:
            return None
        if tries.policy.is_automatic and layers.is_counted():
            return None
        return tries.policy.kind(tries, request, shared.route_of(self._transport))


def _install_transports(http_client: Any, is_automatic: bool) -> None:
    guards = shared.guards_of(http_client)
    if not guards:
        shared.wrap_transports(http_client, _Transport())
    if not is_automatic:
        has_own = any(not isinstance(each, _Transport) for each in guards)
        refuse_if_guarded("client's http_client", has_own)
        for each in shared.guards_of(http_client):
            each._is_automatic = False


def _preparing(client: Any, options: Any) -> Context:
    if tries := _Tries.current():
        tries.describe(options)
    return UNCHANGED


def _before_a_retry(client: Any, *_: Any, **__: Any) -> Context:
    if (tries := _Tries.current()) and tries.last_error:
        raise tries.last_error
    return UNCHANGED


def _copy(client: Any, *args: Any, **kwargs: Any) -> Any:
    # Anthropic's SDK passes `credentials` on only from a client of exactly its own class.
    plain: Any = object.__new__(client._tripcoil_base)
    plain.__dict__ = vars(client)
    return _install(plain.copy(*args, **kwargs), client._tripcoil_policy)


_HOOKS = Hooks(
    request=lambda client, *_, **__: _Tries(client._tripcoil_policy),
    _prepare_options=_preparing,
    _sleep_for_retry=_before_a_retry,
)


def _install(client: Any, policy: _Policy) -> Any:
    _install_transports(client._client, policy.is_automatic)
    vars(client).setdefault("_tripcoil_base", type(client))
    hooked: Any = _HOOKS.subclass(type(client))
    hooked.copy = hooked.with_options = _copy
    client._tripcoil_policy = policy
    return _HOOKS.install(client)


class Guards:
    """Guards an SDK's clients, and the copies made of them afterwards, with calls of one kind."""

    def __init__(self, kind: type[ModelCall], *bases: type) -> None:
        self._kind, self._bases = kind, bases
        self._everywhere = Everywhere(
            lambda client, options: self._attach(client, options, is_automatic=True),
            lambda client: vars(client).get("_tripcoil_policy"),
        )
        self._any_client = self._everywhere.at_first_use(request=_HOOKS.by_name["request"])

    def _attach(self, client: Any, options: Any, is_automatic: bool) -> _Policy:
        require_names(self._kind.sdk, client, "_client", *_HOOKS.by_name)
        require_names(_library_of(client._client), client._client, "_transport", "_mounts")
        policy = _Policy(self._kind, client, **options)
        policy.is_automatic = is_automatic
        _install(client, policy)
        return policy

    def one(self, client: Any, options: HttpOptions[Any]) -> Group:
        """Guard a client, and return its breakers."""
        self._everywhere.refuse_if_guarded("client", client)
        return self._attach(client, options, is_automatic=False).group

    def all(self, **options: Any) -> Callable[[], None]:
        """Guard every client that has no guard, and return the function that undoes it."""
        self._any_client.patch(*self._bases)
        return self._everywhere.begin(options)
