"""Intercepts every gRPC channel's calls in the methods of its stubs, which may exist already."""

from __future__ import annotations

import copy
import functools
import importlib
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import grpc

from tripcoil._clients.checks import warn_unguarded
from tripcoil._clients.patches import Patches, Wrapper

KINDS = ("unary_unary", "unary_stream", "stream_unary", "stream_stream")


class Interception:
    """Each function gives the interceptor for a call, or None if that has a guard."""

    def __init__(
        self,
        blocking: Callable[[bytes, str], Any],  # takes the target and the method
        awaited: Callable[[bytes, str, list[Any]], Any],  # the target, the kind and its others
    ) -> None:
        self._blocking, self._awaited = blocking, awaited
        self._has_warned = False

    def _blocking_stand_in(self, kind: str, stub: Any) -> Any:
        method = stub._method.decode()
        if interceptor := self._blocking(stub._target, method):
            channel: Any = SimpleNamespace(**{kind: lambda *_, **__: stub})
            return getattr(grpc.intercept_channel(channel, interceptor), kind)(method)
        return None

    def _awaited_stand_in(self, kind: str, stub: Any) -> Any:
        listed = list(stub._interceptors or ())
        if interceptor := self._awaited(stub._channel.target, kind, listed):
            stand_in = copy.copy(stub)
            stand_in._interceptors = [*listed, interceptor]
            return stand_in
        return None

    def call(self, method: Any, stub: Any, args: Any, kwargs: Any, *, kind: str, name: str) -> Any:
        """Make a call with the stub's method of this name."""
        is_awaited = type(stub).__module__.startswith("grpc.aio")
        find = self._awaited_stand_in if is_awaited else self._blocking_stand_in
        try:
            if stand_in := find(kind, stub):
                method = getattr(stand_in, name)
        except Exception as error:  # the program did not ask for this, and must go on
            if not self._has_warned:
                self._has_warned = True
                warn_unguarded("grpc", error)
        return method(*args, **kwargs)


def _methods(package: Any, kind: str) -> Iterator[tuple[type, str, Wrapper]]:
    base = getattr(package, kind.title().replace("_", "") + "MultiCallable")
    module = importlib.import_module(f"{package.__name__}._channel")
    for owner in vars(module).values():
        if isinstance(owner, type) and base in owner.__bases__:
            for name in vars(owner).keys() & {"__call__", "with_call", "future"}:
                yield owner, name, functools.partial(Interception.call, kind=kind, name=name)


@functools.cache
def patches() -> Patches:
    """What guards every channel, once it is given an `Interception`."""
    found = [list(_methods(package, kind)) for package in (grpc, grpc.aio) for kind in KINDS]
    if not all(found):
        raise RuntimeError("its stubs are of unknown classes")
    return Patches(*(method for methods in found for method in methods))
