"""Users' text, made fit for a terminal."""

import re

from tripcoil._core import quote

FILE_HELP = "a service's store (default: $TRIPCOIL_STORE, or that of tripcoil run in this folder)"

_URL = re.compile(r"(-[\w-]*=|-+)?([\w+]+://)?(.*)", re.DOTALL)
_MAY_HOLD_PASSWORD = re.compile(r"@|password=|(redis|valkey)s?://|unix://", re.IGNORECASE)


def shown(name: str) -> str:
    """The name as it is, or quoted if it holds anything that would act or not be seen."""
    quoted = quote(name)
    return name if quoted[1:-1] == name == name.strip() else quoted


def masked(argument: str) -> str:
    """The argument, cut after its option and scheme if it could be a URL with a password."""
    return _URL.sub(r"\1\2***", argument, 1) if _MAY_HOLD_PASSWORD.search(argument) else argument
