"""Store: a file through which processes share their breakers."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self, final

from tripcoil import _core, _live

if TYPE_CHECKING:
    from tripcoil import Breaker
    from tripcoil._types import Path


@final
class Store:
    """A file in which breakers of one name share their state between processes.

    These apply only if the file has to be created:
        capacity: how many breakers it has room for
        mode: its permission bits
        unix_group: the name or number of the group that owns it
    """

    _native: _core._Store
    _address: int  # of the core's store, of which a process has one for each file
    _id: int
    _capacity: int
    _path: str
    _options: dict[str, Any] | None = None  # for a store that may create its file

    def __new__(
        cls,
        path: Path,
        capacity: int = 1024,
        mode: int = 0o600,
        unix_group: str | int | None = None,
    ) -> Self:
        options = {"capacity": capacity, "mode": mode, "unix_group": unix_group}
        settings, _ = _core.finish_settings(_core.FOR_STORE, options)
        if isinstance(unix_group, bool) or not isinstance(unix_group, str | int | None):
            _core.refuse("unix_group", unix_group)
        group = () if unix_group is None else (os.fsencode(str(unix_group)),)
        self = cls._open(path, _core.STORE_CREATE, settings, *group)
        self._options = options
        return self

    @classmethod
    def _open(cls, path: Path, access: int, *creation: Any) -> Self:
        self = super().__new__(cls)
        opened = _core.store_open(os.fsencode(path), access, *creation)
        self._native, self._address, self._id, self._capacity = opened
        self._path = os.path.abspath(os.fsdecode(path))
        _live.track_store(self)
        return self

    @classmethod
    def _attach(cls, path: Path) -> Self:
        """Open an existing file, and never create one."""
        return cls._open(path, _core.STORE_ATTACH)

    @classmethod
    def _view(cls, path: Path) -> Self:
        """Open an existing file read-only. Its breakers change nothing."""
        return cls._open(path, _core.STORE_VIEW)

    def get(self, name: str, /) -> Breaker:
        """Return the breaker of this name, with its workers' settings, or raise KeyError."""
        from tripcoil._breaker import wrap  # which needs this module to open a path

        return wrap(_core.store_get(self._native, _core.check_name(name)), {}, self)

    def remove(self, name: str, /) -> None:
        """Forget the breaker of this name, with its state and counts, or raise KeyError.

        A process that still has it goes on with a new one, which its next call lists again.
        """
        _core.store_remove(self._native, _core.check_name(name))

    def names(self) -> list[str]:
        """Return the names of the breakers in the file, sorted."""
        return _core.store_names(self._native)

    def _unshared(self) -> list[str]:
        """Some of the names that workers keep to themselves, as the file has no room for them."""
        return _core.store_unshared(self._native)

    def _overrides(self) -> list[tuple[str, bool, dict[str, Any]]]:
        """For each: the name, whether it came from the fleet, and its changes."""
        return _core.store_overrides(self._native)

    def _override(
        self,
        name: str,
        changes: dict[str, Any],
        dropped: Iterable[str] | None,
        from_fleet: bool = False,
    ) -> None:
        """Drop these settings from a name's override, or all for None, and add the changes."""
        _core.store_override(self._native, name, changes, dropped, from_fleet)

    def __eq__(self, other: object) -> bool:
        return self._address == other._address if isinstance(other, Store) else NotImplemented

    def __hash__(self) -> int:
        return self._address

    def __reduce__(self) -> tuple[Any, ...]:
        if self._options is None:
            raise TypeError("cannot pickle a store that was only attached")
        return functools.partial(Store, **self._options), (self._path,)

    def __repr__(self) -> str:
        return f"<tripcoil.Store {self._path!r}>"
