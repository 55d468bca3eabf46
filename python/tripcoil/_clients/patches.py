"""Guards for all of a library's clients that keep nothing on a client, as its classes are patched.

An HTTP library is patched where it goes to the network. So a mock or a cache is no call, and a
program's own guard is always outside.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tripcoil._clients import layers

# Takes what `begin` was given, the bound method, its object, and its arguments and keywords.
Wrapper = Callable[[Any, Callable[..., Any], Any, tuple[Any, ...], dict[str, Any]], Any]


class Patches:
    """Wrappers for methods. They are never taken out, since other tools wrap them in turn."""

    def __init__(self, *methods: tuple[type, str, Wrapper]) -> None:
        self._pending = list(methods)
        self._state: Any = None

    def begin(self, state: Any) -> Callable[[], None]:
        """Pass calls through the wrappers, until the function that this returns is called."""
        from wrapt import wrap_function_wrapper  # which only `guard_all` needs

        while self._pending:
            owner, name, wrapper = self._pending[-1]
            wrap_function_wrapper(owner, name, functools.partial(self._pass, wrapper))
            self._pending.pop()
        self._state = state
        return self._undo

    def _undo(self) -> None:
        self._state = None

    def _pass(self, wrapper: Wrapper, method: Any, owner: Any, args: Any, kwargs: Any) -> Any:
        state = self._state
        if state is None or layers.is_counted() or layers.is_skipped():
            return method(*args, **kwargs)
        return wrapper(state, method, owner, args, kwargs)
