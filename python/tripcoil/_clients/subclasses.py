"""The subclass that an object takes on, where its library has no hooks."""

from __future__ import annotations

import functools
from typing import Any


def subclass(base: Any, attributes: dict[str, Any], is_inherited: bool = False) -> type:
    """A subclass that has the name of `base`, since reprs and loggers' names show it.

    Calling it, as `type(client)(...)` does, makes a plain `base`, since the new object has no
    guard's state. With `is_inherited` the new object stays in the subclass.
    """

    @functools.wraps(base.__init__)
    def initialize(self: Any, /, *args: Any, **options: Any) -> None:
        if type(self) is made and not is_inherited:
            self.__class__ = base
        base.__init__(self, *args, **options)

    names = {"__module__": base.__module__, "__qualname__": base.__qualname__, "__slots__": ()}
    made: type = type(base)(base.__name__, (base,), {"__init__": initialize} | names | attributes)
    return made
