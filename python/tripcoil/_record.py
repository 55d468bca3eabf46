"""Frozen records, without the cost of importing `dataclasses`."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, ClassVar


class _AsDataclass:
    """Lets `dataclasses.asdict`, and libraries that serialize dataclasses, take a record."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, record: object, kind: type) -> Any:
        return getattr(_dataclass_like(kind), self._name)


@functools.cache
def _dataclass_like(kind: type[Record]) -> type:
    import dataclasses

    return dataclasses.make_dataclass(kind.__name__, kind._fields.items(), frozen=True)


class Record:
    """A subclass annotates its fields, and its constructor puts them in `vars(self)`."""

    if TYPE_CHECKING:
        _fields: ClassVar[dict[str, Any]]
        __dataclass_fields__: ClassVar[dict[str, Any]]
    else:
        __dataclass_fields__ = _AsDataclass()
        __dataclass_params__ = _AsDataclass()

    _not_compared = frozenset[str]()

    def __init_subclass__(cls) -> None:
        cls._fields = getattr(cls, "_fields", {}) | cls.__annotations__
        cls.__match_args__ = tuple(cls._fields)  # type: ignore[attr-defined, misc]

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"cannot change {name!r}: a {type(self).__name__} is frozen")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def _compared(self) -> tuple[object, ...]:
        return tuple(getattr(self, name) for name in self._fields if name not in self._not_compared)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Record) or type(other) is not type(self):
            return NotImplemented
        return self._compared() == other._compared()

    def __hash__(self) -> int:
        return hash(self._compared())

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={getattr(self, name)!r}" for name in self._fields)
        return f"{type(self).__name__}({fields})"
