"""Judges libraries' errors and responses for a breaker that has no `errors` or `is_failure`.

`import tripcoil` loads this, so a library's table is imported only when its first error is seen.
"""

from __future__ import annotations

import functools
import importlib
from typing import Any

from tripcoil._core import Permit, failing_statuses

# The statuses that fail, and that count as nothing, when no option says otherwise.
FAILING, IGNORED, _ = failing_statuses(None, (), False)

# By a library's package or module, ours that has `is_outage` and `_is_answer` for its errors.
_TABLES = {
    **{name: name for name in ("aiohttp", "anthropic", "grpc", "httpx", "httpx2", "openai")},
    **{name: name for name in ("redis", "requests", "sqlalchemy", "urllib3")},
    **dict.fromkeys(("boto3", "botocore", "s3transfer"), "botocore"),
    **dict.fromkeys(("asyncpg", "pg8000", "psycopg", "psycopg2"), "_clients.sql_errors"),
    **dict.fromkeys(("MySQLdb", "asyncmy", "mariadb", "mysql", "pymysql"), "_clients.sql_errors"),
    **dict.fromkeys(("django.db.utils", "pyodbc", "sqlite3"), "_clients.sql_errors"),
    "aiohttp.web_exceptions": None,  # a server's
}
# No guard meets these, so they say only that the call failed. The first line's arise afterwards,
# as from decoding an error page. The others are base classes, which programs raise by hand.
_IN_NO_TABLE = {
    *("requests.JSONDecodeError", "grpc.FutureTimeoutError"),
    *("requests.RequestException", "aiohttp.ClientError", "grpc.RpcError", "redis.RedisError"),
    *("httpx.HTTPError", "httpx.RequestError", "httpx2.HTTPError", "httpx2.RequestError"),
    "urllib3.HTTPError",
}

# Each class of response, and the attribute that has its status.
_RESPONSES = {
    "aiohttp.ClientResponse": "status",
    "httpx.Response": "status_code",
    "httpx2.Response": "status_code",
    "requests.Response": "status_code",
    "urllib3.BaseHTTPResponse": "status",
}


def _package(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


def _name(kind: type) -> str:
    return f"{_package(kind)}.{kind.__name__}"


@functools.cache
def _table(name: str) -> Any:
    try:
        return importlib.import_module(f"tripcoil.{name}")
    except (ImportError, AttributeError, TypeError):  # a version of the library that it predates
        return None


def outcome_of(error: Exception) -> bool | None:
    """The extension's entry: True for a success, False for a failure, and None for nothing."""
    for base in type(error).__mro__:
        if name := _TABLES.get(str(base.__module__), _TABLES.get(_package(base))):
            table = None if _name(base) in _IN_NO_TABLE else _table(name)
            if table is None or table.is_outage(error):
                return False
            if table._is_answer(error):
                return True
            # A table cannot excuse a class that another package derived for errors of its own.
            is_throttling = status_of(getattr(error, "response", None)) in IGNORED
            return None if base is type(error) or is_throttling else False
    return False


def status_attribute(kind: type) -> str | None:
    """The name of the status in a response of this class, or None if it is no response."""
    found = (_RESPONSES.get(_name(base)) for base in kind.__mro__)
    return next(filter(None, found), None)


def status_of(result: object) -> int | None:
    """The status of a library's response, or None for anything else."""
    attribute = status_attribute(type(result))
    status = attribute and getattr(result, attribute, None)
    return status if isinstance(status, int) else None


def judge_response(permit: Permit, result: object) -> None:
    """Give the permit its verdict, if this is a response whose status is no success."""
    status = status_of(result)
    if status in FAILING or status in IGNORED:
        settings = permit._breaker.settings
        if settings.get("errors") is None and settings.get("is_failure") is None:
            permit._fail(cause=f"{status:d}") if status in FAILING else permit.ignore()
