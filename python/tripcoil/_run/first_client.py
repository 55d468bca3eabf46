"""Tells when a program has imported its first client library.

wrapt watches imports from then on. Any earlier, the parts of the standard library that it loads
would hide a program's own `email` or `token`, and slow down every Python that has no client.
"""

from __future__ import annotations

import importlib.util
from collections.abc import Callable, Iterable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class FirstClient:
    """A finder for `sys.meta_path`, which calls `then` after the first of these modules has run."""

    def __init__(self, modules: Iterable[str], then: Callable[[], None]) -> None:
        self._modules = set(modules)
        self._then = [then]  # which one thread pops

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """The other finders' answer, with our loader."""
        if not self._then or name not in self._modules:
            return None
        self._modules.remove(name)  # under the import system's lock
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._modules.add(name)
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, self._then)
        return spec  # type: ignore[no-any-return]


class _Loader:
    """A finder cannot do this itself: it runs under a lock that every thread's imports need."""

    def __init__(self, loader: Any, then: list[Callable[[], None]]) -> None:
        self._loader, self._then = loader, then

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = module.__spec__.loader = self._loader  # type: ignore[union-attr]
        then = self._then.pop() if self._then else None
        try:
            self._loader.exec_module(module)
        finally:  # one that fails may have imported another
            if then:
                then()
