"""The libraries that `guard_all` knows. Each has a module of tripcoil's with a `_guard_all`."""

from __future__ import annotations

import importlib
import re
from collections.abc import Iterable

# The oldest versions that the guards work with, as in the extras of pyproject.toml.
OLDEST = {
    "aiohttp": "3.12",
    "anthropic": "1",
    "asyncpg": "0.30",
    "botocore": "1.44",
    "django": "5.2",
    "grpc": "1.82.1",
    "httpx": "0.26",
    "httpx2": "2",
    "openai": "3",
    "psycopg": "3.2.3",
    "redis": "8.2",
    "requests": "2.30",
    "sqlalchemy": "2.0.43",
    "urllib3": "2.3",
}
# The modules whose import shows that a library's clients are wanted, where that is not its name.
MODULES = {
    "botocore": ("botocore.client",),
    "django": ("django.db.backends.base.base",),
    "psycopg": ("psycopg", "psycopg_pool"),
}
# The libraries that are built on another, and the package that makes their calls of it.
CALLERS = {
    **{name: name for name in ("anthropic", "botocore", "openai", "requests", "sqlalchemy")},
    "django": "django.db.backends",
}
_BODIES_FROM = {"botocore": ("urllib3",), "requests": ("urllib3",)}
_ALSO_KNOWN_AS = {"boto3": "botocore", "grpcio": "grpc", "psycopg3": "psycopg"}


def named(names: Iterable[str]) -> frozenset[str]:
    """The libraries that a user means by these names, each of which may be a list with commas."""
    words = {word.lower() for name in names for word in re.findall(r"[^\s,]+", name)}
    found = frozenset(_ALSO_KNOWN_AS.get(word, word) for word in words)
    if unknown := found - OLDEST.keys():
        raise ValueError(f"cannot skip {min(unknown)!r}: the libraries are {', '.join(OLDEST)}")
    return found


def check_version(library: str) -> None:
    """Raise RuntimeError if a library that has been imported is older than its guard needs."""
    for name in (library, *_BODIES_FROM.get(library, ())):
        version = str(importlib.import_module(name).__version__)  # another thread may be at it
        if _numbers(version) < _numbers(OLDEST[name]):
            raise RuntimeError(f"it needs {name} {OLDEST[name]} or later, not {version}")


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]
