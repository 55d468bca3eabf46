"""The errors for guarding the wrong object, one object twice, or a library that has changed."""

from __future__ import annotations

from types import ModuleType, UnionType

from tripcoil._events import logger

_MARK = "_tripcoil_guarded"


def require(argument: str, value: object, kind: type | UnionType, expected: str) -> None:
    """Raise TypeError unless `value` is a `kind`, which `expected` puts in words."""
    if not isinstance(value, kind):
        raise TypeError(f"{argument} must be {expected}, not {describe(value)}")


def require_names(library: ModuleType, target: object, *names: str) -> None:
    """Raise RuntimeError unless `target` has these private names, on which a guard depends."""
    for name in names:
        if not hasattr(target, name):
            raise RuntimeError(
                f"tripcoil cannot guard {library.__name__} {library.__version__}, "
                f"in which {describe(target)} has no {name}"
            )


def warn_unguarded(what: str, error: Exception) -> None:
    """Log why an automatic guard was left out. Other errors' words may repeat a password."""
    is_ours = isinstance(error, RuntimeError | ImportError | AttributeError)
    logger().warning(
        "tripcoil leaves %s unguarded: %s", what, error if is_ours else describe(error)
    )


def describe(value: object) -> str:
    """Name a value by its type. Its repr may hold a password, as a URL or a client's does."""
    if isinstance(value, ModuleType):
        return f"the module {value.__name__}"
    kind = value if isinstance(value, type) else type(value)
    name = f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
    return f"the class {name}" if kind is value else name


def refuse_if_guarded(noun: str, guarded: bool) -> None:
    """Raise ValueError if `guarded`, since each call would count twice."""
    if guarded:
        raise ValueError(f"this {noun} is already guarded")


def mark_guarded(noun: str, target: object) -> None:
    """For hooks that cannot be found again. Call it last, so that a bad option leaves no mark."""
    refuse_if_guarded(noun, _MARK in vars(target))
    vars(target)[_MARK] = True
