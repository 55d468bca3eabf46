"""A breaker for an engine's database, for SQLAlchemy."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Unpack

import sqlalchemy
from sqlalchemy import URL, Connection, Engine, PoolProxiedConnection, event, exc
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.pool import ConnectionPoolEntry

import tripcoil
from tripcoil._clients import sql_errors
from tripcoil._clients.checks import require, require_names
from tripcoil._clients.everywhere import Everywhere
from tripcoil._clients.rejection import ClientRejection
from tripcoil._clients.sql_errors import Meaning
from tripcoil._clients.sql_places import other_place, place_of, postgresql_place, sqlite_place
from tripcoil._clients.sql_sessions import (
    FINISHING,
    PREPARING,
    WAITING,
    Database,
    Kind,
    Session,
    SqlCall,
    SqlPolicy,
)
from tripcoil._clients.wrapping import UNCHANGED, Context, Hook, InheritedHooks, wrapped

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncEngine

    from tripcoil._clients.policy import Options

__all__ = ["BulkheadFullError", "CircuitOpenError", "guard", "is_outage"]

# The key of a connection's `Session` in its `info`.
_SESSION = "tripcoil"
_HAS_INFO = (Connection, PoolProxiedConnection, ConnectionPoolEntry)


def is_outage(error: BaseException) -> bool:
    """Whether an error from SQLAlchemy or a driver means that the database is in trouble."""
    return sql_errors.is_outage(error)


_is_answer = sql_errors._is_answer


class _Rejection(ClientRejection, exc.OperationalError, exc.DontWrapMixin):
    statement = params = ismulti = None
    hide_parameters = connection_invalidated = False

    def __init__(self, name: str, retry_after: float | None = None, *cause: str) -> None:
        super().__init__(name, retry_after, *cause)
        self.detail = []
        self.orig = ConnectionError(str(self))


class CircuitOpenError(_Rejection, tripcoil.CircuitOpenError):
    """A `tripcoil.CircuitOpenError` that is also a `sqlalchemy.exc.OperationalError`."""


class BulkheadFullError(_Rejection, tripcoil.BulkheadFullError):
    """A `tripcoil.BulkheadFullError` that is also a `sqlalchemy.exc.OperationalError`."""


# With asyncpg, a server that cannot be reached raises the socket's own error.
class _AsyncpgCircuitOpenError(CircuitOpenError, ConnectionRefusedError):
    pass


class _AsyncpgBulkheadFullError(BulkheadFullError, ConnectionRefusedError):
    pass


class _Call(SqlCall):
    circuit_open = CircuitOpenError
    bulkhead_full = BulkheadFullError


class _AsyncpgCall(SqlCall):
    circuit_open = _AsyncpgCircuitOpenError
    bulkhead_full = _AsyncpgBulkheadFullError


def _place(engine: Any) -> tuple[str, object]:
    """The default key, and where the database is if the key does not say, or None if unknown."""
    url, kind = engine.url, engine.url.get_backend_name()

    def given(*names: str) -> str:
        return ",".join(each for name in names for each in url.normalized_query.get(name, ()))

    host = url.host or given("host") or given("hostaddr", "unix_socket", "service")
    database = (url.database or given("dbname", "service_name")).partition("?")[0]
    place = place_of(host, url.port or given("port"), database, given("target_session_attrs"))
    found = place if host else _destination(kind, database, engine)
    return place or kind, "" if found == (place or kind) else found


def _destination(kind: str, database: str, engine: Any) -> object:
    """Where an engine without a host connects. Only its creator has its `connect_args`."""
    create = engine.pool._creator
    is_own = inspect.isfunction(create) and "cparams" in create.__code__.co_freevars
    if not is_own or engine.dialect.dispatch.do_connect:  # the program decides
        return (kind == "sqlite" and sqlite_place(database)) or None
    held = inspect.getclosurevars(create).nonlocals
    given = held["cparams"]
    if kind == "sqlite":
        name = (held.get("cargs_tup") or held.get("cargs") or [database])[0]
        return sqlite_place(name) or object()  # in memory
    if kind == "postgresql" and not given.keys() & {"dsn", "conninfo"}:
        return postgresql_place(given)
    return other_place(kind, given) if kind in ("mysql", "mariadb") else None


class _EngineHooks:
    """One engine's hooks, most of them on its dialect, through which all its work passes."""

    def __init__(self, engine: Engine, database: Database) -> None:
        self._dialect: Any = engine.dialect
        self.database = database

    def install(self, pool: Any) -> None:
        hooks: dict[str, Hook] = {
            "do_execute": self._executing,
            "do_executemany": self._executing,
            "do_execute_no_params": lambda cursor, sql, context=None: self._executing(
                cursor, sql, None, context
            ),
            "do_commit": functools.partial(self._ending, FINISHING),
            "do_rollback": functools.partial(self._ending, WAITING),
            "do_ping": lambda connection: Session(self.database).step(FINISHING),
            # The dialect's own queries on its first connection are no calls of the program's.
            "initialize": lambda connection: Session(self.database).step(FINISHING),
        }
        # A subclass of a dialect would lose its cache of statements.
        for name, hook in hooks.items():
            setattr(self._dialect, name, wrapped(getattr(self._dialect, name), hook))
        event.listen(self._dialect, "handle_error", self._record_other_error)
        # The pool that `dispose` makes has the same listeners, creator and class.
        event.listen(pool, "checkin", lambda _, record: self._session(record).rest())
        pool._creator = self._connecting(pool._invoke_creator)
        InheritedHooks(connect=lambda _: self.database.checkout(exc.TimeoutError)).install(pool)

    def _session(self, connection: Any) -> Session:
        try:
            info = connection.info if isinstance(connection, _HAS_INFO) else {}
        except NotImplementedError:  # the first connection, while the dialect initializes
            info = {}
        session: Session = info.get(_SESSION) or info.setdefault(_SESSION, Session(self.database))
        session.database = self.database  # a program's guard replaces an automatic one
        return session

    def _executing(self, cursor: Any, statement: str, _: Any, context: Any = None) -> Context:
        connection = context and context.root_connection.connection
        session = self._session(connection)
        try:
            raw = connection.dbapi_connection
            is_autocommit = session.has_begun and self._dialect.detect_autocommit_setting(raw)
        except (AttributeError, NotImplementedError):
            is_autocommit = False
        return session.statement(statement, session.was_told_to_begin or not is_autocommit)

    def _ending(self, kind: Kind, connection: Any) -> Context:
        session = self._session(connection)
        session.end_transaction()
        return session.step(kind)

    def _connecting(self, create: Callable[[Any], Any]) -> Callable[..., Any]:
        unreachable: Any = getattr(self._dialect.loaded_dbapi, "OperationalError", ())

        def connect(connection_record: Any = None) -> Any:
            with Session(self.database, is_new=True).step(PREPARING):
                try:
                    connection = create(connection_record)
                except unreachable as error:
                    if sql_errors.code_of(error) is None:  # from a driver whose codes are unknown
                        sql_errors.explain(error, Meaning.OUTAGE)
                    raise
            if connection_record is not None:
                connection_record.info[_SESSION] = Session(self.database, is_new=True)
            return connection

        return connect

    def _record_other_error(self, context: ExceptionContext) -> None:
        """An outage while rows are fetched or a connection is set up, or a dialect's disconnect."""
        error, connection = context.sqlalchemy_exception, context.connection
        if (error or sql_errors.code_of(context.original_exception)) and not context.is_pre_ping:
            # Asking an invalidated connection for its session would make a new one.
            is_usable = connection and not (connection.invalidated or connection.closed)
            session = self._session(connection) if is_usable else Session(self.database, True)
            session.record(error or context.original_exception)


def guard(engine: Engine | AsyncEngine, /, **options: Unpack[Options[URL, str]]) -> tripcoil.Group:
    """Guard an engine, with its connections and sessions, and return the breakers.

    It takes `max_size` and every setting of `tripcoil.Breaker` but `errors` and `is_failure`, and
    these options. Defaults are in brackets.
        name: the group's name ["sql"]
        key: a function from the engine's URL to a string, with a breaker for each [the database]
        ignore_statuses: error codes, such as the SQLSTATE "57014", that count as nothing
        group: an existing Group, in place of `name` and the settings
    """
    # Importing AsyncEngine needs greenlet. An AsyncConnection has `sync_engine` too, but no pool.
    inner: Any = getattr(engine, "sync_engine", engine) if hasattr(engine, "pool") else engine
    require("engine", inner, Engine, "an Engine or an AsyncEngine")
    _everywhere.refuse_if_guarded("engine", inner)
    return _attach(inner, options).group


def _attach(engine: Any, options: Any) -> SqlPolicy:
    require_names(sqlalchemy, engine.pool, "_creator", "_invoke_creator")
    require_names(sqlalchemy, engine.dialect, "detect_autocommit_setting")
    url = engine.url
    # Kept, since the hooks replace the creator.
    place, whereabouts = vars(engine.dialect).setdefault("_tripcoil_place", _place(engine))
    policy = SqlPolicy.of(place, whereabouts, options)
    login = URL.create("sql", url.username, url.password).render_as_string(hide_password=False)
    kind = _AsyncpgCall if engine.driver == "asyncpg" else _Call
    made = _EngineHooks(engine, Database(kind, policy, url, login + place))
    hooks = vars(engine.dialect).setdefault("_tripcoil", made)
    hooks.database = made.database
    if hooks is made:
        hooks.install(engine.pool)
    return policy


def _policy_of(engine: Engine) -> SqlPolicy | None:
    hooks: _EngineHooks | None = vars(engine.dialect).get("_tripcoil")
    return hooks.database.policy if hooks else None


_everywhere = Everywhere(_attach, _policy_of)
_ANY_ENGINE = _everywhere.at_first_use(raw_connection=lambda engine: UNCHANGED)


def _guard_all(**options: Any) -> Callable[[], None]:
    """Guard every engine that has no guard, and return the function that undoes it."""
    _ANY_ENGINE.patch(Engine)
    return _everywhere.begin(options)
