"""`breaker()`: breakers by name, and the decorator that gives a function its own."""

from __future__ import annotations

import functools
import os
import sys
import weakref
from collections.abc import Callable
from types import MethodType
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, Unpack, overload

from tripcoil import _core
from tripcoil._alike import alike
from tripcoil._breaker import Breaker
from tripcoil._callables import without_partials
from tripcoil._decorator import OPTIONS
from tripcoil._live import registered
from tripcoil._settings import Checked, MadeUpName

if TYPE_CHECKING:
    from tripcoil._types import Decorator, Guarded, Settings, SettingsAndOptions

P = ParamSpec("P")
R = TypeVar("R")

_DEFAULT_FILTERS = {"errors": (Exception,), "ignore": ()}

# The newest function of each name. Closures share a name, but not a breaker.
_of_functions: weakref.WeakValueDictionary[str, Breaker] = weakref.WeakValueDictionary()


@overload
def breaker(name: str, **settings: Unpack[Settings]) -> Breaker: ...  # type: ignore[overload-overlap]
@overload
def breaker(name: Callable[P, R], **settings: Unpack[SettingsAndOptions]) -> Guarded[P, R]: ...
@overload
def breaker(name: str | None = None, **settings: Unpack[SettingsAndOptions]) -> Decorator: ...
def breaker(name: Any = None, **settings: Any) -> Any:
    """Return this process's one breaker of a name, or decorate a function with its own.

    `breaker("payments", cooldown=5)` makes the breaker on first use. Later calls return the same
    one, and raise ValueError if they give settings that differ.

    `@breaker` and `@breaker(failure_threshold=3, fallback=...)` make a breaker named
    `module.qualname`, which is the function's `breaker` attribute. In the store of TRIPCOIL_STORE,
    a script's function is `path:qualname`, since every script is the module `__main__`.

    It takes every setting of `Breaker`, and the decorator's options that are listed there.
    """
    if name is None:
        return functools.partial(breaker, **settings)
    options = {option: settings.pop(option) for option in OPTIONS if option in settings}
    if callable(name) or isinstance(name, classmethod):
        usual_name = _name_of(name)
        own = Breaker(usual_name, **settings)
        guarded = own(name, **options)
        _of_functions[usual_name] = _of_functions[own.name] = own
        return guarded
    named = _named(name, settings)
    return named(**options) if options else named


def _named(name: object, settings: dict[str, Any]) -> Breaker:
    if not isinstance(name, str):
        raise TypeError(f"breaker() takes a name or a function, not {name!r}")
    found = registered.get(name) or _of_functions.get(name)
    if found is None:
        made = Breaker(name, **settings)
        found = registered.setdefault(name, made)
        if found is made:
            return made
    if settings and (difference := _difference(found, Checked(name, _core.FOR_BREAKER, settings))):
        raise ValueError(f"breaker {name!r} already exists with {difference}")
    return found


def _difference(found: Breaker, wanted: Checked) -> str:
    """Makes no handle to compare with, since that would count as one more worker of a store."""
    pairs: dict[str, tuple[object, object]] = {}
    if not found._has_settings(wanted.native):
        has, wants = found._own_settings(), _core.list_settings(wanted.native)
        pairs = {key: (has.get(key), wants.get(key)) for key in has | wants}
    pairs["store"] = found._store, wanted.store
    pairs = {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}
    for key, given in wanted.objects.items():
        held = found._objects.get(key, _DEFAULT_FILTERS.get(key))
        if not (_covers(held, given) and _covers(given, held)):
            pairs[key] = held, given
    return "; ".join(f"{key}={has!r}, not {wants!r}" for key, (has, wants) in pairs.items())


def _covers(some: object, others: object) -> bool:
    """Whether each entry of the second filter is in the first, in any order."""
    mine, theirs = (each if isinstance(each, tuple) else (each,) for each in (some, others))
    return all(any(alike(entry, other) for entry in mine) for other in theirs)


def _name_of(given: Any) -> str:
    """Closures, partials and objects' methods of one name may each call another dependency."""
    function = without_partials(given)
    named = function if hasattr(function, "__qualname__") else type(function)
    module = getattr(named, "__module__", None) or "builtins"
    is_main = module in ("__main__", "__mp_main__")  # the second in multiprocessing's workers
    name = MadeUpName(f"{'__main__' if is_main else module}.{named.__qualname__}")
    if named is given and "<" not in name and not isinstance(given, MethodType):
        name.unique = _in_program(sys.modules.get(module), named) if is_main else str(name)
    return name


def _in_program(main: object, function: Any) -> str | None:
    """A name that the workers and runs of one program agree on, and no other has."""
    module = getattr(getattr(main, "__spec__", None), "name", "__main__")
    if module != "__main__":  # python -m
        return f"{module}.{function.__qualname__}"
    path = getattr(main, "__file__", "<stdin>")
    if path == "<stdin>":
        return None
    name = f"{os.path.abspath(path)}:{function.__qualname__}".encode(errors="backslashreplace")
    return name[-_core.NAME_MAX :].decode(errors="ignore")
