"""Whether two filters are written alike, as a lambda is each time that its line runs."""

from __future__ import annotations

import contextlib
import functools
from types import CodeType, FunctionType, MethodType
from typing import Any

_PLAIN = (str, bytes, int, float, range, set, frozenset, type)
_DEPTH = 8  # beyond which values count as alike, as a function may refer to itself


def alike(one: Any, other: Any, depth: int = _DEPTH) -> bool:
    """Code and plain values are compared. Any other object that they hold counts by its class."""
    if one is other or depth == 0:
        return True
    if isinstance(one, _PLAIN):
        return bool(one == other)
    if type(one) is not type(other):
        return False
    mine, theirs = _parts(one), _parts(other)
    return len(mine) == len(theirs) and all(map(alike, mine, theirs, [depth - 1] * len(mine)))


def _parts(value: Any) -> list[Any]:
    if isinstance(value, FunctionType):
        parts = [value.__code__, value.__defaults__, value.__kwdefaults__]
        for cell in value.__closure__ or ():
            with contextlib.suppress(ValueError):  # it has no value yet
                parts.append(cell.cell_contents)
        return parts
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, value.co_consts]
    if isinstance(value, MethodType):
        return [value.__func__]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, dict):
        return list(value.copy().items())
    if callable(value):
        return [getattr(value, "__qualname__", None), getattr(value, "__dict__", None)]
    return []
