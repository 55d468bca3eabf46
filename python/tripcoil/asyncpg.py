"""A breaker for the database of a connection or a pool, for asyncpg."""

from __future__ import annotations

import contextlib
import urllib.parse
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Unpack

import asyncpg
from asyncpg.prepared_stmt import PreparedStatement

import tripcoil
from tripcoil._clients import sql_errors
from tripcoil._clients.checks import describe, refuse_if_guarded, require_names
from tripcoil._clients.rejection import ClientRejection
from tripcoil._clients.sql_sessions import (
    BULK,
    PREPARING,
    QUEUED,
    STATEMENT,
    WAITING,
    Database,
    Kind,
    Session,
    SqlCall,
    SqlPolicy,
    place_of,
)
from tripcoil._clients.wrapping import UNCHANGED, Context, Hook, Hooks

if TYPE_CHECKING:
    from tripcoil._clients.policy import Options

__all__ = ["BulkheadFullError", "CircuitOpenError", "guard", "is_outage"]

# A connection has slots, and so no room for its session.
_sessions: weakref.WeakKeyDictionary[Any, Session] = weakref.WeakKeyDictionary()


def is_outage(error: BaseException) -> bool:
    """Whether an error from asyncpg means that the database is in trouble. For `errors=`."""
    return sql_errors.is_outage(error)


# A server that cannot be reached raises the socket's error, and a lost connection asyncpg's.
class _Rejection(ClientRejection, ConnectionRefusedError, asyncpg.PostgresConnectionError):  # type: ignore[misc]
    pass


class CircuitOpenError(_Rejection, tripcoil.CircuitOpenError):
    """A `tripcoil.CircuitOpenError` that is also a `ConnectionRefusedError`."""


class BulkheadFullError(_Rejection, tripcoil.BulkheadFullError):
    """A `tripcoil.BulkheadFullError` that is also a `ConnectionRefusedError`."""


class _Call(SqlCall):
    circuit_open = CircuitOpenError
    bulkhead_full = BulkheadFullError


def _statement(kind: Kind) -> Hook:
    def hook(connection: Any, query: object = None, *args: Any, **options: Any) -> Context:
        if not (session := _sessions.get(connection)):
            return UNCHANGED
        in_transaction = not connection.is_closed() and connection.is_in_transaction()
        return session.statement(query if kind is STATEMENT else None, in_transaction, kind)

    return hook


_executing = _statement(STATEMENT)


def _resting(connection: Any, **options: Any) -> Context:
    """Resetting and closing are never rejected, and neither are the statements that they run."""
    if not (session := _sessions.get(connection)):
        return UNCHANGED
    session.rest()
    return session.step(WAITING)


_FETCHING = ("executemany", "fetch", "fetchmany", "fetchrow", "fetchval")
_COPYING = ("copy_from_query", "copy_from_table", "copy_records_to_table", "copy_to_table")
_CONNECTION = Hooks(
    **dict.fromkeys(("execute", "prepare", *_FETCHING), _executing),
    **dict.fromkeys(_COPYING, _statement(BULK)),
    **dict.fromkeys(("reset", "close", "terminate"), _resting),
    cursor=_statement(QUEUED),
)
_PREPARED = Hooks(
    **dict.fromkeys(_FETCHING, lambda prepared, *_, **__: _executing(prepared._connection))
)


def _pool_hooks(database: Database) -> Hooks:
    def attach(lent: Any) -> Any:
        _sessions[lent._con] = Session(database)
        return lent

    @contextlib.contextmanager
    def lending(pool: Any, *args: Any, **options: Any) -> Iterator[Any]:
        with database.checkout(TimeoutError):
            yield attach

    def taking_back(pool: Any, connection: Any, **options: Any) -> Context:
        """What the pool runs on its own, to reset or to set up a connection, is no call."""
        if getattr(connection, "_con", None):
            _sessions.pop(connection._con, None)
        return UNCHANGED

    def connecting(pool: Any) -> Context:
        return Session(database, is_new=True).step(PREPARING)

    return Hooks(_acquire=lending, release=taking_back, _get_new_connection=connecting)


def _place_of_pool(pool: Any) -> tuple[str, bool]:
    """The default key, and whether it tells this database from every other."""
    given = {name: value for name, value in pool._connect_kwargs.items() if value}
    url = urllib.parse.urlsplit(given.get("dsn") or next(iter(pool._connect_args), None) or "")
    given = dict(urllib.parse.parse_qsl(url.query)) | given
    host = given.get("host") or urllib.parse.unquote(url.netloc.rpartition("@")[2])
    hosts, ports = (
        ",".join(map(str, each)) if isinstance(each, list | tuple) else each
        for each in (host, given.get("port"))
    )
    database = given.get("database") or given.get("dbname") or url.path[1:]
    place = place_of(hosts, ports, database, given.get("target_session_attrs"))
    return place or "postgresql", bool(host)


def _place_of_connection(connection: Any) -> str:
    address = connection._addr
    host, port = (address, None) if isinstance(address, str) else address
    return place_of(host, port, connection._params.database)


def guard(
    target: asyncpg.Connection | asyncpg.Pool, /, **options: Unpack[Options[str, str]]
) -> tripcoil.Group:
    """Guard a pool or one connection, and return the breakers.

    It takes `max_size` and every setting of `tripcoil.Breaker` but `errors` and `is_failure`, and
    these options. Defaults are in brackets.
        name: the group's name ["sql"]
        key: a function from `host:port/database` to a string, with a breaker for each [the same]
        ignore_statuses: SQLSTATEs, such as "57014", that count as nothing
        group: an existing Group, in place of `name` and the settings
    """
    is_pool = isinstance(target, asyncpg.Pool)
    # What a pool lends passes for a connection, unless its type is asked for.
    if not (is_pool or asyncpg.Connection in type(target).__mro__):
        raise TypeError(f"target must be an asyncpg Connection or Pool, not {describe(target)}")
    require_names(asyncpg, PreparedStatement, "_connection")
    if is_pool:
        require_names(asyncpg, target, "_acquire", "_get_new_connection")
        require_names(asyncpg, target, "_connect_args", "_connect_kwargs")
        require_names(asyncpg, asyncpg.pool.PoolConnectionProxy, "_con")
        refuse_if_guarded("pool", hasattr(target, "_tripcoil"))
        place, is_distinct = _place_of_pool(target)
    else:
        require_names(asyncpg, target, "_addr", "_params")
        refuse_if_guarded("connection", target in _sessions)
        place, is_distinct = _place_of_connection(target), True
    policy = SqlPolicy("sql", place, None if is_distinct else object(), **options)
    database = Database(_Call, policy, place, place)
    _CONNECTION.patch(asyncpg.Connection)
    _PREPARED.patch(PreparedStatement)
    if is_pool:
        # A pool has slots too, but now has a class of its own.
        type(_pool_hooks(database).install(target))._tripcoil = database
    else:
        _sessions[target] = Session(database, is_new=True)
    return policy.group
