"""A `with` block that the code inside it can find, in any thread or task that has its context."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any, ClassVar, Self


class Scope:
    """Each direct subclass is one kind of block, and hides only an outer block of that kind."""

    _innermost: ClassVar[ContextVar[Any]]
    _has_ended = False  # a task that was started inside it keeps its context

    def __init_subclass__(cls) -> None:
        if Scope in cls.__bases__:
            cls._innermost = ContextVar(f"tripcoil.{cls.__name__}", default=None)

    @classmethod
    def current(cls) -> Self | None:
        """The innermost block of this kind, if it is of this class and has not ended."""
        scope = cls._innermost.get()
        return scope if isinstance(scope, cls) and not scope._has_ended else None

    def __enter__(self) -> None:
        self._outer = self._innermost.get()
        self._innermost.set(self)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._has_ended = True
        if self._innermost.get() is self:  # a dropped coroutine is closed in any context
            self._innermost.set(self._outer)
        self._outer = None
