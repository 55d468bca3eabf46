"""guard_all: guards each library's clients, from when the program imports it."""

from __future__ import annotations

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Unpack

from tripcoil._group import Group

if TYPE_CHECKING:
    from tripcoil._types import Settings

_FOR_ONE_CLIENT = ["name", "group", "key", "errors", "is_failure"]
_FOR_ONE_CLIENT += ["statuses", "ignore_statuses", "retry_after"]

# The settings and the skipped libraries of each `guard_all` that has not been undone, oldest first.
_calls: dict[object, tuple[dict[str, Any], frozenset[str]]] = {}
_imported: dict[str, None] = {}
_refused: set[str] = set()
_undoing: dict[str, Callable[[], None]] = {}


def guard_all(
    *, skip: Iterable[str] = (), max_size: int = 1000, **settings: Unpack[Settings]
) -> Callable[[], None]:
    """Guard every supported client that the process has or makes. Returns a function to undo it.

    A client that the program guards itself keeps its own settings. If this is called again, the
    newest settings hold until that call is undone.

    It takes `max_size` and every setting of `Breaker` but `errors` and `is_failure`, and this:
        skip: the names of libraries to leave unguarded, such as ["redis"]
    """
    from tripcoil._run import libraries

    skipped = libraries.named([skip] if isinstance(skip, str) else skip)
    for option in _FOR_ONE_CLIENT:
        if option in settings:
            raise TypeError(f"{option} does not apply to all clients: give it to a client's guard")
    # A worker that changes its folder or its user could not open the store later.
    store = Group("all", max_size, **settings)._settings.store
    options: dict[str, Any] = {**settings, "store": store}
    if max_size != 1000:  # or these guards would not share with one that leaves it out
        options["max_size"] = max_size
    _watch_imports()

    def undo() -> None:
        if _calls.pop(undo, None):
            _apply_all()

    _calls[undo] = options, skipped
    _apply_all()
    return undo


@functools.cache
def _watch_imports() -> None:
    try:
        from wrapt import register_post_import_hook
    except ModuleNotFoundError as error:
        error.add_note("guard_all needs the extra `run`: pip install '.[run]' in tripcoil's clone")
        raise
    from tripcoil._run.libraries import MODULES, OLDEST

    for library in OLDEST:
        # Ours imports the library, and is then only half made when the library's hook runs.
        for module in (*MODULES.get(library, (library,)), f"tripcoil.{library}"):
            register_post_import_hook(functools.partial(_notice, library), module)


def _notice(library: str, module: object) -> None:
    _imported[library] = None
    _apply(library)


def _skipped() -> frozenset[str]:
    return frozenset().union(*(skipped for _, skipped in list(_calls.values())))


def _apply_all() -> None:
    from tripcoil._clients import layers
    from tripcoil._run.libraries import CALLERS

    layers.skipped = tuple(CALLERS[name] for name in _skipped() & CALLERS.keys())
    with contextlib.suppress(KeyError):
        while True:
            _undoing.popitem()[1]()
    for library in list(_imported):
        _apply(library)


def _apply(library: str) -> None:
    """This runs inside the program's `import`, so it raises nothing."""
    from tripcoil._clients.checks import warn_unguarded
    from tripcoil._run.libraries import check_version

    calls = list(_calls.values())
    if not calls or library in _refused | _skipped():
        return
    ours = f"tripcoil.{library}"
    try:
        check_version(library)
        module = sys.modules.get(ours) or importlib.import_module(ours)
        if begin := getattr(module, "_guard_all", None):
            _undoing[library] = begin(**calls[-1][0])
    except Exception as error:
        if library not in _refused:  # importing ours has been here too
            _refused.add(library)
            warn_unguarded(library, error)
