"""Nanoseconds for one Python call through tripcoil, its peers and empty decorators."""

import contextlib
import functools
import logging
import statistics
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar

import circuitbreaker  # type: ignore[import-untyped]
import interlock
import purgatory
import purgatory.domain.model
import pybreaker

import tripcoil

PEERS = ("circuitbreaker", "pybreaker", "purgatory", "interlock-cb")
ROUNDS = 31
ROUND_NS = 10_000_000
EVERYTHING = {"window": 10, "slow_call": 1, "stall_threshold": 10, "max_concurrent": 100}

Function = Callable[[int], Any]
Decorator = Callable[[Function], Function]
Case = Callable[[int], None]
F = TypeVar("F", bound=Callable[..., Any])


def work(value: int) -> int:
    return value


async def async_work(value: int) -> int:
    return value


def fail(value: int) -> None:
    raise OSError(value)


def empty(function: Function) -> Function:
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    return wrapper


def async_empty(function: Function) -> Function:
    @functools.wraps(function)
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        return await function(*args, **kwargs)

    return wrapper


def calling(function: Function) -> Case:
    def case(count: int) -> None:
        for _ in range(count):
            function(1)

    return _own_code(case)


def entering(manager: Callable[[], AbstractContextManager[Any]], *, fresh: bool = False) -> Case:
    """`fresh` is for a library whose context manager serves one block only."""
    block = manager()

    def case(count: int) -> None:
        for _ in range(count):
            with manager() if fresh else block:
                pass

    return _own_code(case)


def awaiting(function: Callable[[int], Awaitable[Any]]) -> Case:
    async def loop(count: int) -> None:
        for _ in range(count):
            await function(1)

    def case(count: int) -> None:
        with contextlib.suppress(StopIteration):
            loop(count).send(None)

    _own_code(loop)
    return case


def rejected(decorator: Decorator, rejection: type[Exception]) -> Case:
    function = decorator(fail)
    for _ in range(100):
        with contextlib.suppress(OSError, rejection):
            function(1)

    def case(count: int) -> None:
        for _ in range(count):
            try:  # noqa: SIM105 (suppress would cost more than what is measured)
                function(1)
            except rejection:
                pass

    return _own_code(case)


def _own_code(function: F) -> F:
    """The interpreter specialises call sites, so cases must not share a code object."""
    function.__code__ = function.__code__.replace()
    return function


def tripcoil_cases(kind: str, store: Path | None) -> dict[str, Case]:
    def new(name: str, **settings: Any) -> tripcoil.Breaker:
        return tripcoil.Breaker(name=name, store=store, **settings)

    return {
        f"call {kind}": calling(new("call")(work)),
        f"fixed {kind}": calling(new("fixed", adaptive=False)(work)),
        f"everything {kind}": calling(new("everything", **EVERYTHING)(work)),
        f"bulkhead {kind}": calling(new("bulkhead", max_concurrent=100)(work)),
        f"with {kind}": entering(lambda: new("with")),
        f"async {kind}": awaiting(new("async")(async_work)),
        f"rejection {kind}": rejected(new("open", cooldown=3600), tripcoil.CircuitOpenError),
    }


def peer_cases() -> dict[str, Case]:
    factory = purgatory.SyncCircuitBreakerFactory(default_ttl=3600)
    config = interlock.Config(wait_duration_in_open=3600)
    peers: dict[str, tuple[Callable[[str], Any], type[Exception]]] = {
        "circuitbreaker": (
            lambda name: circuitbreaker.CircuitBreaker(name=name, recovery_timeout=3600),
            circuitbreaker.CircuitBreakerError,
        ),
        "pybreaker": (
            lambda name: pybreaker.CircuitBreaker(name=name, reset_timeout=3600),
            pybreaker.CircuitBreakerError,
        ),
        "purgatory": (factory, purgatory.domain.model.OpenedState),
        "interlock-cb": (
            lambda name: interlock.CircuitBreaker(name=name, config=config),
            interlock.CircuitOpenError,
        ),
    }
    cases = {}
    for peer, (new, rejection) in peers.items():
        cases[f"call {peer}"] = calling(new("call")(work))
        cases[f"rejection {peer}"] = rejected(new("open"), rejection)
    return cases | {
        "with circuitbreaker": entering(circuitbreaker.CircuitBreaker),
        "with pybreaker": entering(pybreaker.CircuitBreaker().calling, fresh=True),
        "with purgatory": entering(lambda: factory.get_breaker("with")),
        "with interlock-cb": entering(lambda: interlock.CircuitBreaker(name="with")),
    }


def nanoseconds(case: Case, count: int) -> float:
    began = time.perf_counter_ns()
    case(count)
    return (time.perf_counter_ns() - began) / count


def measure(folder: Path) -> dict[str, float]:
    """The median of rounds in which every case takes its turn."""
    logging.disable()  # Breakers are opened on purpose.
    cases = {
        "call bare": calling(work),
        "call empty": calling(empty(work)),
        "async empty": awaiting(async_empty(async_work)),
        **tripcoil_cases("private", None),
        **tripcoil_cases("shared", folder / "python"),
        **peer_cases(),
    }
    counts = {name: int(ROUND_NS / nanoseconds(case, 2000)) for name, case in cases.items()}
    rounds = [
        {name: nanoseconds(case, counts[name]) for name, case in cases.items()}
        for _ in range(ROUNDS)
    ]
    return {name: statistics.median(each[name] for each in rounds) for name in cases}
