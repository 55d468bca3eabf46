"""A breaker for each endpoint, for boto3 and botocore clients."""

from __future__ import annotations

import binascii
import functools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Unpack

import botocore
from botocore import eventstream, exceptions
from botocore.awsrequest import AWSRequest
from botocore.client import BaseClient
from botocore.httpchecksum import StreamingChecksumBody
from botocore.parsers import ResponseParserError
from botocore.response import StreamingBody
from botocore.retries.standard import RetryHandler

import tripcoil
from tripcoil._clients import layers
from tripcoil._clients.checks import require, require_names
from tripcoil._clients.error_names import THROTTLING, status_of_name
from tripcoil._clients.everywhere import Everywhere
from tripcoil._clients.http import HttpCall, HttpPolicy, is_answer, is_unwrapped_outage
from tripcoil._clients.origins import address_of
from tripcoil._clients.rejection import ClientRejection
from tripcoil._clients.routes import proxy_route
from tripcoil._clients.tables import FAILING
from tripcoil._clients.tries import Tries
from tripcoil._clients.uploads import watched
from tripcoil._clients.urllib3_body import BODY_ERRORS, Body
from tripcoil._clients.wrapping import UNCHANGED

if TYPE_CHECKING:
    from tripcoil._clients.http import HttpOptions

__all__ = ["BulkheadFullError", "CircuitOpenError", "guard", "is_outage"]

_OUTAGES = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    eventstream.ParserError,
    ResponseParserError,
    *BODY_ERRORS,
)
_TIMEOUTS = frozenset({"RequestTimeout", "RequestTimeoutException", "ModelTimeoutException"})
# A few services send their own faults as a 400.
_FAULTS = re.compile("Internal(Serv|Error|Failure)|(Service|Endpoint)(Temporarily)?Unavailable")
# The operations that the server holds until it has work to give. botocore has a list of them for
# now, and means to drop it.
_LONG_POLLS = {"ReceiveMessage", "GetActivityTask", "PollForActivityTask", "PollForDecisionTask"}
_LONG_POLLS.update(*getattr(RetryHandler, "_LONG_POLLING_OPERATIONS", {}).values())
# Before its nth retry botocore waits for up to 2 ** (n - 1) seconds.
_BACKOFF = 2


def _status(parsed: Mapping[str, Any]) -> int:
    """The status that an answer stands for. AWS sends throttling and timeouts under several."""
    status: int = parsed.get("ResponseMetadata", {}).get("HTTPStatusCode", 400)
    if status in (400, 403, 408) or status in FAILING:
        code = str(parsed.get("Error", {}).get("Code"))
        named = 504 if code in _TIMEOUTS else status_of_name(code)
        is_fault = status not in FAILING and (code in _TIMEOUTS or _FAULTS.match(code))
        if named and (named == THROTTLING or is_fault):
            return named
    return status


def _status_of(error: BaseException | None) -> int | None:
    """The status of the answer that an error reports, if it does."""
    if isinstance(error, exceptions.EventStreamError):
        # S3 Select has dozens of names for a bad query, and AWS only a few for an outage.
        # botocore drops the name of an exception that is newer than its model of the service.
        code = error.response.get("Error", {}).get("Code")
        return (status_of_name(code) or 400) if code else 500
    if isinstance(error, exceptions.ClientError):
        return _status(error.response)
    if isinstance(error, exceptions.WaiterError):
        return _status(error.last_response or {})
    return None


def _unwrapped(error: BaseException | None) -> BaseException | None:
    if type(error).__module__ in ("boto3.exceptions", "s3transfer.exceptions"):  # from a transfer
        return _unwrapped(getattr(error, "last_exception", error and error.__context__))
    if type(error) is exceptions.HTTPClientError:  # anything else that sending raised
        return _unwrapped(error.kwargs.get("error"))
    return error


def is_outage(error: BaseException) -> bool:
    """Whether an error from botocore means that the service is in trouble. For `errors=`."""
    cause = _unwrapped(error)
    if cause is None or isinstance(cause, tripcoil.RejectedError):
        return False
    return _status_of(cause) in FAILING or isinstance(cause, _OUTAGES) or is_unwrapped_outage(cause)


def _is_answer(error: Exception) -> bool:
    return is_answer(_status_of(_unwrapped(error)))


class CircuitOpenError(
    ClientRejection, exceptions.EndpointConnectionError, tripcoil.CircuitOpenError
):
    """A `tripcoil.CircuitOpenError` that is also botocore's `EndpointConnectionError`."""


class BulkheadFullError(
    ClientRejection, exceptions.EndpointConnectionError, tripcoil.BulkheadFullError
):
    """A `tripcoil.BulkheadFullError` that is also botocore's `EndpointConnectionError`."""


class _Call(HttpCall):
    circuit_open = CircuitOpenError
    bulkhead_full = BulkheadFullError
    is_outage = staticmethod(is_outage)

    def complete(self, rejection: Any, request: AWSRequest) -> None:
        rejection.kwargs = {"endpoint_url": self._policy.default_key(request.url)}

    def watch(self, parsed: Mapping[str, Any], http: Any) -> None:
        """After a good status: end the call, or leave that to the stream in its result."""
        for value in parsed.values():
            if isinstance(value, StreamingBody):
                self.await_stream()
                if is_checked := type(value) is StreamingChecksumBody:
                    vars(value)["_call"] = self
                    value.__class__ = _CheckedBody
                return Body.watch(http.raw, self, is_checked)
            if type(value) is eventstream.EventStream:
                self.await_stream()
                vars(value)["_call"] = self
                value.__class__ = _Events
                return None
        crc32 = http.headers.get("x-amz-crc32")  # DynamoDB's, which botocore has yet to check
        is_damaged = crc32 is not None and crc32 != str(binascii.crc32(http.content))
        return self.ignore() if is_damaged else self.succeed()


class _CheckedBody(StreamingChecksumBody):
    """The class that a download takes on, to report whether its checksum was right."""

    _call: _Call

    def _validate_checksum(self) -> None:
        try:
            super()._validate_checksum()
        except exceptions.FlexibleChecksumError:
            self._call.ignore()
            raise
        self._call.succeed()


class _Events(eventstream.EventStream):
    """The class that an event stream takes on, to report how it ends."""

    _call: _Call

    def __iter__(self) -> Iterator[Any]:
        call = self._call
        call.reading()
        with call:
            try:
                for event in super().__iter__():
                    call.idle()
                    yield event
                    call.reading()
            except exceptions.EventStreamError as error:
                if not call.judge(_status_of(error) or 0, {}, error):
                    call.succeed()
                raise
        call.succeed()

    def close(self) -> None:
        self._call.succeed()
        super().close()


class _Operation(Tries):
    """One operation of a guarded client."""

    request: AWSRequest | None = None
    call: _Call | None = None  # of the try that is under way


class _Rejected(BaseException):
    """Carries a rejection out of a try, where botocore would catch and retry any Exception."""


class _Hooks:
    """One client's handlers of botocore's events."""

    def __init__(self, policy: HttpPolicy[AWSRequest], errors: Any) -> None:
        self.policy = policy
        self._errors = errors

    def operate(self, send: Callable[..., Any], model: Any, request: Mapping[str, Any]) -> Any:
        """Encloses the tries. No event tells of an interruption, such as gevent's timeout."""
        if self.policy.is_undone:
            with Tries():
                return send(model, request)
        operation = _Operation()
        with operation, layers.Sending():
            try:
                return send(model, request)
            except _Rejected as rejected:
                stopped: BaseException = operation.last_error or rejected.args[0]
            except BaseException as error:
                if operation.call:
                    operation.call.raised(error)
                raise
            raise stopped

    def signed(self, request: AWSRequest, **_: Any) -> None:
        """Keeps the request in the form that a user's key takes."""
        if operation := _Operation.current():
            operation.request = request

    def admit(self, request: Any, event_name: str, **_: Any) -> None:
        """Begins a try."""
        if not (operation := _Operation.current()):  # it was guarded meanwhile
            return
        try:
            call = _Call(self.policy, operation.request or request, address_of(request.url), "")
        except Exception as error:  # a rejection, or a mistake in the user's key
            raise _Rejected(error) from None
        operation.call, operation.last_error, call.tries = call, None, operation
        request.body = watched(request.body, call)
        if event_name.rpartition(".")[2] in _LONG_POLLS:
            call.allow_silence()

    def record(
        self,
        response: tuple[Any, Mapping[str, Any]] | None,
        caught_exception: Exception,
        operation: Any,
        attempts: int,
        **_: Any,
    ) -> bool | None:
        """Ends a try, which has a response or an exception. False asks for no other try."""
        tries = _Operation.current()
        if tries is None or tries.call is None:
            return None
        call, tries.call = tries.call, None
        if response is None:
            error = caught_exception
            call.raised(error)
        else:
            http, parsed = response
            if not call.judge(_status(parsed), http.headers):
                call.watch(parsed, http)
                return None
            kind = self._errors.from_code(parsed.get("Error", {}).get("Code"))
            error = kind(parsed, operation.name)
        if seconds := call.open_for():
            tries.last_error = error  # in case the wait turns out shorter
        return False if seconds > _BACKOFF ** (attempts - 1) else None


def guard(client: BaseClient, /, **options: Unpack[HttpOptions[AWSRequest]]) -> tripcoil.Group:
    """Guard a client, with its paginators, waiters and transfers, and return the breakers.

    It takes `max_size` and every setting of `tripcoil.Breaker` but `errors` and `is_failure`, and
    these options. Defaults are in brackets.
        name: the group's name [the service, such as "s3"]
        key: a function from the request to a string, with a breaker for each [the origin]
        statuses: the statuses that fail [500 to 599]
        retry_after: a 429 or a 503 opens the circuit for as long as it asks [False]
        ignore_statuses: statuses that count as nothing
        group: an existing Group, in place of `name` and the settings
    """
    require("client", client, BaseClient, "a boto3 client, such as a resource's meta.client")
    if hasattr(client, "__aenter__"):
        raise TypeError("client must be a boto3 client; aiobotocore's are not supported")
    _everywhere.refuse_if_guarded("client", client)
    return _attach(client, options).group


def _attach(client: Any, options: Any) -> HttpPolicy[AWSRequest]:
    require_names(botocore, client, "_endpoint")
    endpoint: Any = client._endpoint
    require_names(botocore, endpoint, "make_request")
    require_names(botocore, StreamingChecksumBody, "_validate_checksum")
    service, events = client.meta.service_model, client.meta.events
    proxies = getattr(endpoint.http_session, "_proxy_config", None)
    routes = [proxy_route(proxies and proxies.proxy_url_for(endpoint.host))]
    policy: HttpPolicy[Any] = HttpPolicy(service.service_name, endpoint.host, routes, **options)
    if earlier := vars(client).get("_tripcoil"):
        earlier.policy = policy
        return policy
    hooks = _Hooks(policy, client.exceptions)
    endpoint.make_request = functools.partial(hooks.operate, endpoint.make_request)
    events.register_last("request-created", hooks.signed)
    # This comes after the adaptive mode's handler, which sleeps to keep the client's own rate down.
    events.register("before-send", hooks.admit)
    # The first answer to this event stands, and botocore's own has the service in its name.
    events.register_first(f"needs-retry.{service.service_id.hyphenize()}", hooks.record)
    client._tripcoil = hooks
    return policy


_everywhere = Everywhere(_attach, lambda each: getattr(vars(each).get("_tripcoil"), "policy", None))
_ANY_CLIENT = _everywhere.at_first_use(_make_request=lambda *_, **__: UNCHANGED)


def _guard_all(**options: Any) -> Callable[[], None]:
    """Guard every client that has no guard, and return the function that undoes it."""
    _ANY_CLIENT.patch(BaseClient)
    return _everywhere.begin(options)
