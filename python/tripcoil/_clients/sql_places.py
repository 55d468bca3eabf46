"""Where a SQL database is, which is its default key."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any


def place_of(host: object, port: object, database: object, role: object = None) -> str:
    """`host:port/database` as far as they are known, and the `role` that picks among hosts."""
    host, port = (
        ",".join(map(str, each)) if isinstance(each, list | tuple) else each
        for each in (host, port)
    )
    is_ipv6 = re.fullmatch("[0-9a-fA-F.]*:[0-9a-fA-F.]*:[0-9a-fA-F:.]*", str(host))
    server = (f"[{host}]" if is_ipv6 else str(host or "")) + (f":{port}" if port else "")
    picked = f"?{role}" if role and role != "any" else ""
    return "/".join(filter(None, (server, str(database or "")))) + picked


def postgresql_place(given: Mapping[str, Any]) -> str:
    """The place that a driver's parameters lead to. libpq's variables fill in what they omit."""

    def read(names: str, variables: str) -> Any:
        return _first(given, names) or _first(os.environ, variables)

    host = read("host hostaddr unix_sock service", "PGHOST PGHOSTADDR PGSERVICE")
    port, database = read("port", "PGPORT"), read("dbname database", "PGDATABASE")
    role = read("target_session_attrs", "PGTARGETSESSIONATTRS")
    return place_of(host, port, database, role) or "postgresql"


def other_place(kind: str, given: Mapping[str, Any]) -> str:
    """The same for a driver such as MySQL's. `kind` stands for that driver's default server."""
    host = _first(given, "unix_socket host read_default_file") or kind
    return place_of(host, given.get("port"), _first(given, "database db"))


def sqlite_place(name: object) -> str:
    """The absolute path of a database's file, or "" for one in memory."""
    path, _, query = str(name or "").removeprefix("file:").partition("?")
    return "" if path in ("", ":memory:") or "mode=memory" in query else os.path.abspath(path)


def _first(given: Mapping[str, Any], names: str) -> Any:
    return next(filter(None, map(given.get, names.split())), None)
