"""Generators, streams and paginators that a function returned: the caller gets a proxy.

The call is timed to the first item, and ends with the last. Closing or dropping the stream is a
success after an item, and nothing before one. A probe is shared only while the stream is running.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import AsyncIterable, Callable, Generator
from types import AsyncGeneratorType, GeneratorType
from typing import TYPE_CHECKING, Any, Self

from tripcoil._follow.proxy import Proxy, Recover, as_result, attributes, first_item, resolved

if TYPE_CHECKING:
    from tripcoil._core import Permit


class Replacement:
    """A fallback's items or None, for a caller that may await, enter or iterate in either way."""

    def __init__(self, items: Any) -> None:
        self._items = items
        self._iterator: Any = None

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_items"), name)

    def __bool__(self) -> bool:
        return bool(self._items)

    def __len__(self) -> int:
        return 0 if self._items is None else len(self._items)

    def __getitem__(self, key: Any) -> Any:
        return self._items[key]

    def __next__(self) -> Any:
        if self._iterator is None:
            self._iterator = iter(() if self._items is None else self._items)
        return next(self._iterator)

    async def __anext__(self) -> Any:
        await self
        if isinstance(self._items, AsyncIterable):
            if self._iterator is None:
                self._iterator = aiter(self._items)
            return await anext(self._iterator)
        try:
            return next(self)
        except StopIteration:
            raise StopAsyncIteration from None

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    def __enter__(self) -> Self:
        return self

    __iter__ = __aiter__ = __enter__

    async def __aenter__(self) -> Self:
        self._items = await resolved(self._items)
        return self

    def __exit__(self, *error: object) -> None:
        if hasattr(self._items, "close"):
            self._items.close()

    async def __aexit__(self, *error: object) -> None:
        if hasattr(self._items, "aclose"):
            await self._items.aclose()

    close = __exit__
    aclose = __aexit__


class _Call:
    """One call, which a stream's proxy shares with the proxies of its iterators."""

    __slots__ = ("answered", "ended", "permit", "recover", "replacement")

    def __init__(self, permit: Permit, recover: Recover | None) -> None:
        self.permit = permit
        self.recover = recover
        self.answered = self.ended = False
        self.replacement: Replacement | None = None

    def run(self, method: Callable[..., Any], *args: Any, recovers: bool = False) -> Any:
        """Run one of the stream's methods. If it fails, gives the replacement where that may do."""
        self.permit._lend()
        try:
            return method(*args)
        except BaseException as error:
            if not self._stopped(error, recovers):
                raise
            return self.replacement
        finally:
            self.permit._unlend()

    async def run_async(
        self, method: Callable[..., Any], *args: Any, recovers: bool = False
    ) -> Any:
        self.permit._lend()
        try:
            return await resolved(method(*args))
        except BaseException as error:
            if not self._stopped(error, recovers):
                raise
            return self.replacement
        finally:
            self.permit._unlend()

    def _stopped(self, error: BaseException, recovers: bool) -> bool:
        """Record how the stream ended. Returns whether the fallback's items follow."""
        if isinstance(error, GeneratorExit):
            self.close()
        if self.ended:
            return False
        self.ended = True
        if isinstance(error, StopIteration) and error.value is not None:
            self.permit._returned(error.value)
        elif isinstance(error, StopIteration | StopAsyncIteration):
            self.permit._raised(None)
        elif self.permit._raised(error) and recovers and self.recover is not None:
            self.replacement = Replacement(self.recover(error))
        return self.replacement is not None

    def answer(self) -> None:
        if not self.answered:
            self.answered = True
            first_item(self.permit)

    def close(self, error: BaseException | None = None) -> None:
        """`error` left a `with` block. It is the caller's own if the items came through here."""
        if not self.ended:
            self.ended = True
            if not self.answered and error is None:
                self.permit.ignore()
            self.permit._raised(None if self.answered else error)

    def __del__(self) -> None:
        self.close()


def _next_item(name: str) -> Callable[..., Any]:
    def method(self: Proxy, *args: Any) -> Any:
        call = self._tripcoil_state
        if call.replacement is None:
            item = call.run(getattr(self._tripcoil_target, name), *args, recovers=True)
            if call.replacement is None:
                call.answer()
                return item
        return next(call.replacement)

    return method


def _next_item_async(name: str) -> Callable[..., Any]:
    async def method(self: Proxy, *args: Any) -> Any:
        call = self._tripcoil_state
        if call.replacement is None:
            item = await call.run_async(getattr(self._tripcoil_target, name), *args, recovers=True)
            if call.replacement is None:
                call.answer()
                return item
        return await anext(call.replacement)

    return method


def _inner(outer: Proxy, value: Any, base: type[Proxy] = Proxy) -> Any:
    """What awaiting, entering or iterating a stream gave, as part of the same call."""
    call = outer._tripcoil_state
    if value is outer._tripcoil_target:
        return outer
    return _proxy(value, call, base) if is_stream(value) and not call.ended else value


class _Iterator(Proxy):
    """Leaving a loop early ends the call, even if the caller keeps the paginator."""

    __slots__ = ()

    def __del__(self) -> None:
        if self._tripcoil_state.answered:
            self._tripcoil_state.close()


def _iterator(name: str) -> Callable[..., Any]:
    def method(self: Proxy) -> Any:
        iterator = self._tripcoil_state.run(getattr(self._tripcoil_target, name), recovers=True)
        return _inner(self, iterator, _Iterator)

    return method


def _await(self: Proxy) -> Any:
    async def wait() -> Any:
        call = self._tripcoil_state
        value = await call.run_async(lambda: self._tripcoil_target, recovers=True)
        if is_stream(value) or call.ended:
            return _inner(self, value)
        call.ended = True
        return as_result(call.permit, value, None)

    return wait().__await__()


def _enter(self: Proxy) -> Any:
    return _inner(self, self._tripcoil_state.run(self._tripcoil_target.__enter__))


async def _aenter(self: Proxy) -> Any:
    return _inner(self, await self._tripcoil_state.run_async(self._tripcoil_target.__aenter__))


def _closer(name: str) -> Callable[..., Any]:
    def method(self: Proxy, *args: Any, **kwargs: Any) -> Any:
        call = self._tripcoil_state
        result = call.run(functools.partial(getattr(self._tripcoil_target, name), *args, **kwargs))
        call.close(args[1] if name.endswith("exit__") else None)
        return result

    return method


def _closer_async(name: str) -> Callable[..., Any]:
    async def method(self: Proxy, *args: Any) -> Any:
        call = self._tripcoil_state
        result = await call.run_async(getattr(self._tripcoil_target, name), *args)
        call.close(args[1] if name.endswith("exit__") else None)
        return result

    return method


def _forwarder(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args: function(self._tripcoil_target, *args)


_METHODS: dict[str, Callable[..., Any]] = {
    **{name: _iterator(name) for name in ("__iter__", "__aiter__")},
    **{name: _next_item(name) for name in ("__next__", "send", "throw")},
    **{name: _next_item_async(name) for name in ("__anext__", "asend", "athrow")},
    **{name: _closer(name) for name in ("close", "cancel", "__exit__")},
    **{name: _closer_async(name) for name in ("aclose", "__aexit__")},
    "__await__": _await,
    "__enter__": _enter,
    "__aenter__": _aenter,
    "__len__": _forwarder(len),
    "__getitem__": _forwarder(operator.getitem),
    "__contains__": _forwarder(operator.contains),
}


def _methods_of(kind: type) -> frozenset[str]:
    names = attributes(kind) & _METHODS.keys()
    # Only a generator's `send` asks for an item.
    return frozenset(names if "throw" in names else names - {"send"})


_GENERATORS = {id(kind): _methods_of(kind) for kind in (GeneratorType, AsyncGeneratorType)}


@functools.cache
def _proxy_class(base: type, names: frozenset[str]) -> Any:
    """A class with just the target's protocols, since callers ask which of them an object has."""
    return type("Stream", (base,), {"__slots__": (), **{name: _METHODS[name] for name in names}})


def _proxy(target: Any, call: _Call, base: type) -> Any:
    names = _GENERATORS.get(id(type(target))) or _methods_of(type(target))
    return _proxy_class(base, names)(target, call)


def is_stream(value: object) -> bool:
    """Whether it gives items, or is a context manager that may give something that does."""
    if type(value) in (str, bytes, list, tuple, dict, set):  # nothing is left to fail
        return False
    names = ("__iter__", "__next__", "__aiter__", "__anext__", "__enter__", "__aenter__")
    return any(hasattr(type(value), name) for name in names)


def follow(permit: Permit, stream: Any, recover: Recover | None) -> Any:
    permit._unlend()
    return _proxy(stream, _Call(permit, recover), Proxy)
