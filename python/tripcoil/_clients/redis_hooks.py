"""The hooks that make requests of the calls of a Redis client, and of what that client makes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import redis
import redis.asyncio

from tripcoil import RejectedError
from tripcoil._clients.redis_commands import Args, lets_go, seconds_blocked
from tripcoil._clients.redis_connections import reading_layout
from tripcoil._clients.redis_requests import Guard, Request
from tripcoil._clients.wrapping import UNCHANGED, Context, Hook, Hooks, then

_PIPELINE = ("PIPELINE",)


def install(target: Any, guard: Guard) -> Any:
    """Guard a client, or a pipeline, a subscription or a module's commands, and return it."""
    target._tripcoil = guard
    return next(hooks for kind, hooks in _KINDS if isinstance(target, kind)).install(target)


def _making(maker: Any, *args: Any, **options: Any) -> Context:
    return then(lambda made: install(made, maker._tripcoil))


def _request(target: Any, args: Args, blocked: float = 0, refusable: bool = True) -> Context:
    """A new request, unless it is a part of one, as loading scripts or asking a sentinel is."""
    outer, guard = Request.current(), target._tripcoil
    if outer and (outer.guard is guard or guard.policy.is_automatic):
        return UNCHANGED
    return Request(guard, args, blocked, refusable)


def _command(client: Any, *args: Any, **options: Any) -> Context:
    return _request(client, args, seconds_blocked(args), not lets_go(args))


def _watched_command(pipeline: Any, *args: Any, **options: Any) -> Context:
    """A pipeline keeps a connection once WATCH has begun its transaction, which may finish."""
    return _request(pipeline, args, seconds_blocked(args), pipeline.connection is None)


@contextlib.contextmanager
def _pipeline(pipeline: Any, *args: Any, **options: Any) -> Iterator[Callable[[Any], Any] | None]:
    def note_errors(replies: Any) -> Any:
        for reply in replies:
            if isinstance(reply, Exception):
                request.saw(request.guard.address, reply)
        return replies

    if not pipeline.command_stack:
        yield None
        return
    # Inside MULTI, no command blocks. The option has another name with asyncio.
    atomic = getattr(pipeline, "is_transaction", pipeline.transaction)
    queued = () if atomic or pipeline.explicit_transaction else pipeline.command_stack
    blocked = sum(seconds_blocked(command[0]) for command in queued)
    request = Request(pipeline._tripcoil, _PIPELINE, blocked, pipeline.connection is None)
    try:
        with request:
            yield note_errors
    except RejectedError:
        pipeline.command_stack, pipeline.explicit_transaction = [], False  # as after any error
        raise


@contextlib.contextmanager
def _cluster_watch(pipeline: Any, *names: Any) -> Iterator[None]:
    with _request(pipeline, ("WATCH", *names), refusable="_tripcoil_begun" not in vars(pipeline)):
        yield
    pipeline._tripcoil_begun = True


def _cluster_pipeline(pipeline: Any, *args: Any, **options: Any) -> Context:
    """Its queue is private, so whether it blocks is noted as the commands are added."""
    state = vars(pipeline)
    blocked, begun = state.pop("_tripcoil_blocked", 0), state.pop("_tripcoil_begun", False)
    return _request(pipeline, _PIPELINE, blocked, not begun)


def _cluster_queue(pipeline: Any, *args: Any, **options: Any) -> Context:
    if blocked := seconds_blocked(args):
        pipeline._tripcoil_blocked = vars(pipeline).get("_tripcoil_blocked", 0) + blocked
    return UNCHANGED


def _subscribing(subscription: Any, *args: Any, **options: Any) -> Context:
    """Later commands are no calls: they unsubscribe, or restore channels after a reconnection."""
    if subscription.connection is not None or "UNSUBSCRIBE" in str(args[0]):
        return UNCHANGED
    subscription._tripcoil_unconfirmed = True
    return Request(subscription._tripcoil, args, proves=False)


@contextlib.contextmanager
def _listening(subscription: Any, *args: Any, **options: Any) -> Iterator[Callable[[Any], Any]]:
    def record(error: Exception | None) -> None:
        guard = subscription._tripcoil
        Request(guard, ("SUBSCRIBE",)).record_late(guard.address, error)

    def note_confirmation(message: Any) -> Any:
        if message is not None and vars(subscription).pop("_tripcoil_unconfirmed", False):
            record(None)
        return message

    try:
        yield note_confirmation
    except redis.ConnectionError as error:  # a timeout means only that nothing was published
        if subscription.connection is not None:
            record(error)
        raise


CLUSTER: dict[str, Hook] = dict.fromkeys(("pipeline", "ft", "json", "ts"), _making)
CLUSTER["execute_command"] = _command
CLIENT = CLUSTER | {"client": _making, "pubsub": _making}
# A pipeline is a client too, so it comes first.
_KINDS: list[tuple[Any, Hooks]] = [
    (
        redis.client.Pipeline | redis.asyncio.client.Pipeline,
        Hooks(immediate_execute_command=_watched_command, execute=_pipeline),
    ),
    (
        redis.cluster.ClusterPipeline | redis.asyncio.cluster.ClusterPipeline,
        Hooks(watch=_cluster_watch, execute_command=_cluster_queue, execute=_cluster_pipeline),
    ),
    (redis.Redis | redis.asyncio.Redis, Hooks(**CLIENT)),
    (redis.RedisCluster, Hooks(**CLUSTER)),
    (redis.asyncio.RedisCluster, Hooks(**CLUSTER, initialize=reading_layout)),
    (
        redis.client.PubSub | redis.asyncio.client.PubSub,
        Hooks(execute_command=_subscribing, parse_response=_listening),
    ),
    (object, Hooks(pipeline=_making)),
]
