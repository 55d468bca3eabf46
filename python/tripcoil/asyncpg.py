"""A breaker for the database of a connection or a pool, for asyncpg."""

from __future__ import annotations

import contextlib
import functools
import urllib.parse
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Unpack

import asyncpg
from asyncpg.prepared_stmt import PreparedStatement

import tripcoil
from tripcoil._clients import sql_errors
from tripcoil._clients.checks import describe, require_names
from tripcoil._clients.everywhere import Everywhere
from tripcoil._clients.rejection import ClientRejection
from tripcoil._clients.sql_places import place_of, postgresql_place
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
    is_nested,
)
from tripcoil._clients.subclasses import subclass
from tripcoil._clients.wrapping import UNCHANGED, Context, Hook, Hooks, wrapped

if TYPE_CHECKING:
    from tripcoil._clients.policy import Options

__all__ = ["BulkheadFullError", "CircuitOpenError", "guard", "is_outage"]

# A connection has slots, and so no room for its session. That is None while a pool or a library
# above asyncpg answers for the connection.
_sessions: weakref.WeakKeyDictionary[Any, Session | None] = weakref.WeakKeyDictionary()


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
        if _sessions.get(connection, True) and not is_nested():
            _everywhere.reach(connection)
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


@contextlib.contextmanager
def _lending(pool: Any, *args: Any, **options: Any) -> Iterator[Any]:
    def attach(lent: Any) -> Any:
        _sessions[lent._con] = Session(pool._tripcoil)
        return lent

    with pool._tripcoil.checkout(TimeoutError):
        yield attach


def _taking_back(pool: Any, connection: Any, **options: Any) -> Context:
    """What the pool runs on its own, to reset or to set up a connection, is no call."""
    if getattr(connection, "_con", None):
        _sessions[connection._con] = None
    return UNCHANGED


def _filling(pool: Any) -> Context:
    return Session(pool._tripcoil, is_new=True).step(PREPARING)


_POOL = Hooks(_acquire=_lending, release=_taking_back, _get_new_connection=_filling)


class _Attempt:
    """A connection that is about to be made, with its arguments as a pool has them."""

    def __init__(self, args: Any, options: Any) -> None:
        self._connect_args, self._connect_kwargs = args, options


def _place(target: Any) -> tuple[str, bool]:
    """The default key, and whether it tells this database from every other."""
    if isinstance(target, asyncpg.Connection):
        require_names(asyncpg, target, "_addr", "_params")
        host, port = (target._addr, None) if isinstance(target._addr, str) else target._addr
        return place_of(host, port, target._params.database), True
    require_names(asyncpg, target, "_connect_args", "_connect_kwargs")
    given = {name: value for name, value in target._connect_kwargs.items() if value}
    url = urllib.parse.urlsplit(given.get("dsn") or next(iter(target._connect_args), None) or "")
    given = dict(urllib.parse.parse_qsl(url.query)) | given
    host = given.get("host") or urllib.parse.unquote(url.netloc.rpartition("@")[2])
    database = given.get("database") or given.get("dbname") or url.path[1:]
    # A `connect` of the program's can lead anywhere.
    connect = getattr(target, "_connect", asyncpg.connect)
    is_distinct = bool(host) or getattr(connect, "__module__", None) == "asyncpg.connection"
    return postgresql_place(given | {"host": host, "dbname": database}), is_distinct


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
    _everywhere.refuse_if_guarded("pool" if is_pool else "connection", target)
    return _attach(target, options).group


def _attach(target: Any, options: Any) -> SqlPolicy:
    place, is_distinct = _place(target)
    policy = SqlPolicy.of(place, "" if is_distinct else None, options)
    database = Database(_Call, policy, place, place)
    _patch()
    if isinstance(target, asyncpg.Pool):
        # A pool has slots too, so it gets a class of its own.
        target.__class__ = subclass(type(_POOL.install(target)), {"_tripcoil": database})
    else:
        _sessions[target] = Session(database, is_new=True)
    return policy


def _patch() -> None:
    require_names(asyncpg, asyncpg.Pool, "_acquire", "_get_new_connection")
    require_names(asyncpg, asyncpg.pool.PoolConnectionProxy, "_con")
    require_names(asyncpg, PreparedStatement, "_connection")
    _CONNECTION.patch(asyncpg.Connection)
    _PREPARED.patch(PreparedStatement)


def _policy_of(target: Any) -> SqlPolicy | None:
    if isinstance(target, asyncpg.Pool):
        return getattr(getattr(target, "_tripcoil", None), "policy", None)
    session = _sessions.get(target)
    return session.database.policy if session else None


@contextlib.contextmanager
def _connecting(*args: Any, **options: Any) -> Iterator[Any]:
    def adopt(connection: Any) -> Any:
        _sessions[connection] = session and Session(session.database, is_new=True)
        return connection

    attempt, session = _Attempt(args, options), None
    if is_nested():
        yield adopt
    elif _everywhere.reach(attempt) and (session := _sessions[attempt]):
        with session.step(PREPARING):
            yield adopt
    else:
        yield None


@functools.cache
def _patch_connect() -> None:
    for module in (asyncpg, asyncpg.connection):
        module.connect = wrapped(module.connect, _connecting)


_everywhere = Everywhere(_attach, _policy_of)
_ANY_POOL = _everywhere.at_first_use(_acquire=_lending, _get_new_connection=_filling)


def _guard_all(**options: Any) -> Callable[[], None]:
    """Guard every connection and pool that has no guard, and return the function that undoes it."""
    _patch()
    _patch_connect()
    _ANY_POOL.patch(asyncpg.Pool)
    return _everywhere.begin(options)
