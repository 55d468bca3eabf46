"""A breaker for each model and kind of call, for the Anthropic SDK."""

from __future__ import annotations

from typing import TYPE_CHECKING, Unpack

import anthropic

# The clients for Bedrock and Vertex have no public base in common with the others.
from anthropic._base_client import AsyncAPIClient, SyncAPIClient

import tripcoil
from tripcoil._clients import model_sdks
from tripcoil._clients.checks import require

if TYPE_CHECKING:
    import httpx2

    from tripcoil._clients.http import HttpOptions

__all__ = ["BulkheadFullError", "CircuitOpenError", "guard", "is_outage"]


def is_outage(error: BaseException) -> bool:
    """Whether an error from the SDK means that the provider is in trouble. For `errors=`."""
    return model_sdks.is_outage(anthropic, error)


def _is_answer(error: Exception) -> bool:
    return model_sdks.is_answer_from(anthropic, error)


class CircuitOpenError(
    model_sdks.Rejection, anthropic.APIConnectionError, tripcoil.CircuitOpenError
):
    """A `tripcoil.CircuitOpenError` that is also an `anthropic.APIConnectionError`."""


class BulkheadFullError(
    model_sdks.Rejection, anthropic.APIConnectionError, tripcoil.BulkheadFullError
):
    """A `tripcoil.BulkheadFullError` that is also an `anthropic.APIConnectionError`."""


class _Call(model_sdks.ModelCall):
    sdk = anthropic
    circuit_open = CircuitOpenError
    bulkhead_full = BulkheadFullError


_GUARDS = model_sdks.Guards(_Call, SyncAPIClient, AsyncAPIClient)
_guard_all = _GUARDS.all


def guard(
    client: SyncAPIClient | AsyncAPIClient, /, **options: Unpack[HttpOptions[httpx2.Request]]
) -> tripcoil.Group:
    """Guard `client` and the copies that `with_options` makes of it, and return the breakers.

    It takes `max_size` and every setting of `tripcoil.Breaker` but `errors` and `is_failure`, and
    these options. Defaults are in brackets.
        name: the group's name ["anthropic"]
        key: a function from the request to a string, with a breaker for each [the origin, the
            kind of call and the model]
        statuses: the statuses that fail [408 and 500 to 599]
        retry_after: a 429 or a 503 opens the circuit for as long as it asks [False]
        ignore_statuses: statuses that count as nothing
        group: an existing Group, in place of `name` and the settings
    """
    kinds = SyncAPIClient | AsyncAPIClient
    require("client", client, kinds, "an anthropic.Anthropic or an anthropic.AsyncAnthropic")
    return _GUARDS.one(client, options)
