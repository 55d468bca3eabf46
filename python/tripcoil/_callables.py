"""What kind of function something is. `inspect` would double the time of `import tripcoil`."""

from __future__ import annotations

import functools
import sys
from collections.abc import Awaitable
from types import GeneratorType
from typing import Any

# The flags of a code object, as the documentation of `inspect` lists them.
GENERATOR, COROUTINE, ITERABLE_COROUTINE, ASYNC_GENERATOR = 0x20, 0x80, 0x100, 0x200


def without_partials(function: Any) -> Any:
    while isinstance(function, functools.partial):
        function = function.func
    return function


def kind_of(function: object) -> int:
    """GENERATOR, COROUTINE or ASYNC_GENERATOR if its body runs after the call, or else 0."""
    # A plain function can be marked as a coroutine function, but only through `inspect`.
    is_marked = getattr(sys.modules.get("inspect"), "iscoroutinefunction", None)
    function = without_partials(function)
    for each in (function, type(function).__call__):
        if is_marked and is_marked(each):
            return COROUTINE
        flags = getattr(getattr(each, "__code__", None), "co_flags", 0)
        if isinstance(flags, int) and (kind := flags & (GENERATOR | COROUTINE | ASYNC_GENERATOR)):
            return kind
    return 0


def is_awaitable(value: object) -> bool:
    if isinstance(value, GeneratorType):
        return bool(value.gi_code.co_flags & ITERABLE_COROUTINE)
    return isinstance(value, Awaitable)


def check_sync(role: str, function: object) -> None:
    """Refuse an async function, whose coroutine would be dropped or taken for a true answer."""
    if kind_of(function) == COROUTINE:
        raise TypeError(f"{role} cannot be async, as nothing would await it: {function!r}")
