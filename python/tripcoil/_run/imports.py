"""Tells when a program has imported a module.

wrapt can do this too, but loads much of the standard library. At a program's start, that would hide
its own `email` or `token`, and slow down every Python that has no client.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def after_import(modules: Iterable[str], then: Callable[[str], None]) -> None:
    """Call `then` with the name of each of these that has been imported, now or at that time."""
    names = list(modules)
    sys.meta_path.insert(0, _Finder(names, then))
    for name in names:
        if sys.modules.get(name):
            then(name)


class _Finder:
    """Gives the other finders' answer, with our loader. Finders run in one thread at a time."""

    def __init__(self, modules: Iterable[str], then: Callable[[str], None]) -> None:
        self._modules, self._then = set(modules), then

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._modules:
            return None
        self._modules.remove(name)  # since another finder may ask all the others too
        try:
            # importlib's find_spec would wait for a parent that another thread is importing.
            finders = [each for each in sys.meta_path if hasattr(each, "find_spec")]
            spec: Any = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        finally:
            self._modules.add(name)
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, lambda: self._then(name))
        return spec  # type: ignore[no-any-return]


class _Loader:
    """Other threads that import the module wait until `then` has returned."""

    def __init__(self, loader: Any, then: Callable[[], None]) -> None:
        self._loader, self._then = loader, then

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = module.__spec__.loader = self._loader  # type: ignore[union-attr]
        self._loader.exec_module(module)
        self._then()
