"""A breaker for the database of a connection or a pool, for psycopg 3."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Unpack

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus

import tripcoil
from tripcoil._clients import sql_errors
from tripcoil._clients.checks import describe, require_names
from tripcoil._clients.everywhere import Everywhere
from tripcoil._clients.rejection import ClientRejection
from tripcoil._clients.sql_places import place_of, postgresql_place
from tripcoil._clients.sql_sessions import (
    FINISHING,
    PREPARING,
    QUEUED,
    RESULT,
    STATEMENT,
    WAITING,
    Database,
    Kind,
    Session,
    SqlCall,
    SqlPolicy,
    is_nested,
)
from tripcoil._clients.wrapping import UNCHANGED, Context, Hook, Hooks, wrapped

if TYPE_CHECKING:
    from psycopg_pool import AsyncConnectionPool, ConnectionPool

    from tripcoil._clients.policy import Options

__all__ = ["BulkheadFullError", "CircuitOpenError", "guard", "is_outage"]


def is_outage(error: BaseException) -> bool:
    """Whether an error from psycopg means that the database is in trouble. For `errors=`."""
    return isinstance(error, psycopg.Error) and sql_errors.is_outage(error)


class _Rejection(ClientRejection, psycopg.OperationalError):
    _info = _pgconn = None
    _encoding = "utf-8"


class CircuitOpenError(_Rejection, tripcoil.CircuitOpenError):
    """A `tripcoil.CircuitOpenError` that is also a `psycopg.OperationalError`."""


class BulkheadFullError(_Rejection, tripcoil.BulkheadFullError):
    """A `tripcoil.BulkheadFullError` that is also a `psycopg.OperationalError`."""


class _Call(SqlCall):
    circuit_open = CircuitOpenError
    bulkhead_full = BulkheadFullError


class _Session(Session):
    # Whether a COPY, a stream or a pipeline's statement has been sent, and not answered in full.
    awaits_result = False


def _session(connection: Any) -> _Session | None:
    """A connection's `_tripcoil` is None while a pool or a library above psycopg answers for it."""
    return None if is_nested() else vars(connection).get("_tripcoil")


def _in_transaction(connection: Any) -> bool:
    return bool(connection.pgconn.transaction_status != TransactionStatus.IDLE)


def _statement(kind: Kind) -> Hook:
    def hook(cursor: Any, query: object = None, *args: Any, **options: Any) -> Context:
        connection = cursor.connection
        if vars(connection).get("_tripcoil", True) and not is_nested():
            _everywhere.reach(connection)
        if not (session := _session(connection)):
            return UNCHANGED
        in_transaction = _in_transaction(connection)
        if kind is QUEUED or connection.pgconn.pipeline_status:
            return _queuing(session, in_transaction)
        return session.statement(query, in_transaction)

    return hook


@contextlib.contextmanager
def _queuing(session: _Session, in_transaction: bool) -> Iterator[None]:
    with session.step(QUEUED, in_transaction):
        yield
    session.awaits_result = True


def _step(kind: Kind) -> Hook:
    def hook(connection: Any, *args: Any, **options: Any) -> Context:
        session = _session(connection)
        return session.step(kind, _in_transaction(connection)) if session else UNCHANGED

    return hook


def _waiting(connection: Any, *args: Any, **options: Any) -> Context:
    """All that a connection sends or receives passes through `wait`."""
    session = _session(connection)
    return _waiting_in(session, connection) if session else UNCHANGED


@contextlib.contextmanager
def _waiting_in(session: _Session, connection: Any) -> Iterator[None]:
    # A stream and a COPY are admitted when they are made, and then send outside any transaction.
    awaited, session.awaits_result = session.awaits_result, False
    with session.step(WAITING, awaited or _in_transaction(connection)):
        yield
    if connection.pgconn.transaction_status == TransactionStatus.ACTIVE:
        session.awaits_result = awaited
    elif awaited:
        with session.step(RESULT):
            pass


def _closing(connection: Any) -> Context:
    if session := _session(connection):
        session.rest()
    return UNCHANGED


@contextlib.contextmanager
def _lending(pool: Any, *args: Any, **options: Any) -> Iterator[Any]:
    def attach(connection: Any) -> Any:
        connection._tripcoil = _Session(pool._tripcoil)
        return connection

    with pool._tripcoil.checkout(sys.modules["psycopg_pool"].PoolTimeout):
        yield attach


def _taking_back(pool: Any, conn: Any) -> Context:
    """What the pool runs on its own, to check or to reset a connection, is no call."""
    conn._tripcoil = None
    return UNCHANGED


# A pool connects in the background, where a rejection would spare nobody a wait.
_FILLING = Hooks(_connect=lambda pool, *_, **__: Session(pool._tripcoil, True).step(WAITING))
_POOL = Hooks(getconn=_lending, putconn=_taking_back, **_FILLING.by_name)
_CONNECTION = Hooks(
    transaction=_step(PREPARING), commit=_step(FINISHING), wait=_waiting, close=_closing
)
_EXECUTE = Hooks(execute=_statement(STATEMENT))
_CURSOR = Hooks(
    executemany=_statement(STATEMENT),
    stream=_statement(QUEUED),
    copy=_statement(QUEUED),
    **_EXECUTE.by_name,
)


def _watch_pool(pool: Any, database: Database, hooks: Hooks = _FILLING) -> None:
    require_names(sys.modules["psycopg_pool"], pool, "_connect")
    pool._tripcoil = database
    hooks.install(pool)


def _place(target: Any) -> tuple[str, bool]:
    """The default key of a connection or a pool, and whether it tells one database from all."""
    if isinstance(target, psycopg.BaseConnection):
        return place_of(target.info.host, target.info.port, target.info.dbname), True
    if callable(target.conninfo) or callable(target.kwargs):
        return target.name, False
    return postgresql_place(conninfo_to_dict(target.conninfo) | (target.kwargs or {})), True


def guard(
    target: psycopg.BaseConnection[Any] | ConnectionPool[Any] | AsyncConnectionPool[Any],
    /,
    **options: Unpack[Options[str, str]],
) -> tripcoil.Group:
    """Guard a pool or one connection, blocking or asyncio, and return the breakers.

    It takes `max_size` and every setting of `tripcoil.Breaker` but `errors` and `is_failure`, and
    these options. Defaults are in brackets.
        name: the group's name ["sql"]
        key: a function from `host:port/database` to a string, with a breaker for each [the same]
        ignore_statuses: SQLSTATEs, such as "57014", that count as nothing
        group: an existing Group, in place of `name` and the settings
    """
    pools = sys.modules.get("psycopg_pool")
    is_pool = pools and isinstance(target, pools.ConnectionPool | pools.AsyncConnectionPool)
    if not (is_pool or isinstance(target, psycopg.BaseConnection)):
        raise TypeError(f"target must be a psycopg connection or pool, not {describe(target)}")
    _everywhere.refuse_if_guarded("pool" if is_pool else "connection", target)
    return _attach(target, options).group


class _Attempt(SimpleNamespace):
    """A connection that is about to be made, with its `conninfo` and `kwargs` as a pool has."""


def _attach(target: Any, options: Any) -> SqlPolicy:
    place, is_distinct = _place(target)
    policy = SqlPolicy.of(place, "" if is_distinct else None, options)
    database = Database(_Call, policy, place, place)
    _patch()
    if isinstance(target, psycopg.BaseConnection | _Attempt):
        vars(target)["_tripcoil"] = _Session(database, is_new=True)
    else:
        _watch_pool(target, database, _POOL)
    return policy


def _patch() -> None:
    """A program can make a cursor without its connection's help."""
    _CONNECTION.patch(psycopg.Connection, psycopg.AsyncConnection)
    _CURSOR.patch(psycopg.Cursor, psycopg.AsyncCursor)
    _EXECUTE.patch(psycopg.ServerCursor, psycopg.AsyncServerCursor)


def _policy_of(target: Any) -> SqlPolicy | None:
    found = vars(target).get("_tripcoil")
    return getattr(getattr(found, "database", found), "policy", None)


@contextlib.contextmanager
def _connecting(conninfo: str = "", **kwargs: Any) -> Iterator[Any]:
    def adopt(connection: Any) -> Any:
        connection._tripcoil = database and _Session(database, is_new=True)
        return connection

    attempt, database = _Attempt(conninfo=conninfo, kwargs=kwargs), None
    if is_nested():
        yield adopt
    elif _everywhere.reach(attempt):
        database = attempt._tripcoil.database
        with attempt._tripcoil.step(PREPARING):
            yield adopt
    else:
        yield None


@functools.cache
def _patch_connect() -> None:
    def patch(kind: Any) -> None:
        def connect(cls: type, /, *args: Any, **options: Any) -> Any:
            return original.__get__(None, cls)(*args, **options)

        def hook(cls: type, /, *args: Any, **options: Any) -> Context:
            return _connecting(*args, **options)

        original = vars(kind)["connect"]
        kind.connect = classmethod(wrapped(connect, hook, kind.connect))

    patch(psycopg.Connection)
    patch(psycopg.AsyncConnection)
    psycopg.connect = wrapped(psycopg.connect, _connecting)


_everywhere = Everywhere(_attach, _policy_of)
_ANY_POOL = _everywhere.at_first_use(getconn=_lending, **_FILLING.by_name)


def _guard_all(**options: Any) -> Callable[[], None]:
    """Guard every connection and pool that has no guard, and return the function that undoes it.

    Call it again if psycopg_pool is imported afterwards.
    """
    _patch()
    _patch_connect()
    pools: Any = sys.modules.get("psycopg_pool")  # which is half made if it is importing psycopg
    if hasattr(pools, "ConnectionPool") and hasattr(pools, "AsyncConnectionPool"):
        _ANY_POOL.patch(pools.ConnectionPool, pools.AsyncConnectionPool)
    return _everywhere.begin(options)
