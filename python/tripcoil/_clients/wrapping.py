"""Running a library's methods inside context managers, alike for blocking and asyncio methods.

A hook takes the method's arguments, `self` first, and returns a context manager. If entering that
gives a function, the method's result passes through it.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from tripcoil._clients.subclasses import subclass

Context = contextlib.AbstractContextManager[Callable[[Any], Any] | None]
Hook = Callable[..., Context]
T = TypeVar("T")

UNCHANGED: Context = contextlib.nullcontext()


def then(function: Callable[[Any], Any]) -> Context:
    """What a hook returns to pass the method's result through a function, and nothing else."""
    return contextlib.nullcontext(function)


def wrapped(method: Callable[..., Any], hook: Hook, like: Any = None) -> Callable[..., Any]:
    """`method` inside `hook`, with the name and the kind, blocking or asyncio, of `like`."""

    def blocking(*args: Any, **options: Any) -> Any:
        with hook(*args, **options) as seen:
            result = method(*args, **options)
            return seen(result) if seen else result

    async def awaiting(*args: Any, **options: Any) -> Any:
        with hook(*args, **options) as seen:
            result = await method(*args, **options)
            return seen(result) if seen else result

    like = like or method
    is_async = inspect.iscoroutinefunction(inspect.unwrap(like))
    return functools.wraps(like, updated=())(awaiting if is_async else blocking)


class Hooks:
    """Hooks by the names of their methods. A name that a class lacks is an AttributeError."""

    is_inherited = False

    def __init__(self, **hooks: Hook) -> None:
        self.by_name = hooks
        self._subclasses: dict[type, type] = {}

    def subclass(self, base: type) -> type:
        """The subclass of `base` whose methods run inside the hooks, or `base` if they do."""
        if any(self._subclasses.get(each) is each for each in base.__mro__):
            return base
        if base not in self._subclasses:
            methods = {
                name: wrapped(_inherited(base, name), hook, getattr(base, name))
                for name, hook in self.by_name.items()
            }
            made = subclass(base, methods, self.is_inherited)
            self._subclasses |= {base: made, made: made}
        return self._subclasses[base]

    def install(self, target: T) -> T:
        """Hook one object, and return it.

        It becomes an instance of a subclass. Wrappers in its own attributes would make a cycle,
        and so delay the finalizer that closes its connections.
        """
        base = type(target)
        if (hooked := self.subclass(base)) is not base:
            target.__class__ = hooked
            # Another tool's wrapper in the object's own attributes would bypass the subclass.
            own = getattr(target, "__dict__", {})
            for name in self.by_name.keys() & own.keys():
                hook = functools.partial(self.by_name[name], target)
                own[name] = wrapped(own[name], hook, getattr(base, name))
        return target

    def patch(self, *classes: type) -> None:
        """Hook every instance of these classes, where the library makes them out of our sight."""
        for each in classes:
            methods = {name: getattr(each, name) for name in self.by_name}
            if self._subclasses.get(each) is not each:
                self._subclasses[each] = each
                for name, method in methods.items():
                    setattr(each, name, wrapped(method, self.by_name[name]))


class InheritedHooks(Hooks):
    """Hooks that keep nothing on an object, and hold for any new one of a hooked class."""

    is_inherited = True


def _inherited(base: type, name: str) -> Callable[..., Any]:
    """Looks the method up at each call, since another tool may wrap it later."""

    def call(*args: Any, **options: Any) -> Any:
        return getattr(base, name)(*args, **options)

    return call
