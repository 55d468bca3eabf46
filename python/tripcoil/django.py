"""A breaker for each of Django's databases, and middleware that answers a rejection with 503."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Unpack

from django import db
from django.core.exceptions import BadRequest, PermissionDenied, SuspiciousOperation
from django.core.signals import got_request_exception
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.utils import CursorWrapper
from django.utils.deprecation import MiddlewareMixin

import tripcoil
from tripcoil import _unavailable
from tripcoil._clients import sql_errors
from tripcoil._clients.checks import require
from tripcoil._clients.everywhere import Everywhere
from tripcoil._clients.rejection import ClientRejection
from tripcoil._clients.sql_places import other_place, postgresql_place, sqlite_place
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
from tripcoil._clients.wrapping import UNCHANGED, Context, Hook, Hooks

if TYPE_CHECKING:
    from tripcoil._clients.policy import Options

__all__ = ["BulkheadFullError", "CircuitOpenError", "Middleware", "guard", "is_outage"]

# By alias, and under None for every other.
_policies: dict[str | None, SqlPolicy] = {}
# Each thread has connections of its own, and all share these.
_databases: dict[tuple[SqlPolicy, str, str], Database] = {}


def is_outage(error: BaseException) -> bool:
    """Whether an error from Django means that a database is in trouble. For `errors=`."""
    return isinstance(error, db.Error) and sql_errors.is_outage(error)


class _Rejection(ClientRejection, db.OperationalError):
    pass


class CircuitOpenError(_Rejection, tripcoil.CircuitOpenError):
    """A `tripcoil.CircuitOpenError` that is also a `django.db.OperationalError`."""


class BulkheadFullError(_Rejection, tripcoil.BulkheadFullError):
    """A `tripcoil.BulkheadFullError` that is also a `django.db.OperationalError`."""


class Middleware(MiddlewareMixin):
    """Turns a rejection that nothing handles into a 503. List it first in `MIDDLEWARE`."""

    def __init__(self, get_response: Callable[[Any], Any]) -> None:
        super().__init__(get_response)
        got_request_exception.connect(_note_rejection)

    def process_exception(self, request: Any, exception: Exception) -> Any:
        """Answer for a view, unless it raised an answer of its own."""
        from django.http import Http404  # too early while Django loads a database's backend

        if isinstance(exception, Http404 | PermissionDenied | BadRequest | SuspiciousOperation):
            return None
        return _answer(tripcoil.rejection(exception))

    def process_response(self, request: Any, response: Any) -> Any:
        """Answer for later middleware, whose error Django has already turned into a 500."""
        rejected = vars(request).pop("_tripcoil_rejection", None)
        return (_answer(rejected) if response.status_code == 500 else None) or response


def _note_rejection(request: Any = None, **others: object) -> None:
    if request is not None and (rejected := tripcoil.rejection(sys.exception())):
        request._tripcoil_rejection = rejected


def _answer(rejected: tripcoil.RejectedError | None) -> Any:
    from django.http import HttpResponse  # too early while Django loads a database's backend

    if rejected is None:
        return None
    headers = _unavailable.headers(rejected)
    return HttpResponse(_unavailable.BODY, status=_unavailable.STATUS, headers=headers)


class _Call(SqlCall):
    circuit_open = CircuitOpenError
    bulkhead_full = BulkheadFullError


def _place(connection: Any) -> str:
    """The default key. An alias would not do, as every project has a `default`."""
    settings, vendor = connection.settings_dict, connection.vendor
    if vendor == "sqlite":
        return sqlite_place(settings["NAME"]) or str(connection.alias)
    named = {"host": settings["HOST"], "port": settings["PORT"], "database": settings["NAME"]}
    given = settings["OPTIONS"] | {name: value for name, value in named.items() if value}
    return postgresql_place(given) if vendor == "postgresql" else other_place(vendor, given)


def _session(connection: Any) -> Session | None:
    policy = _policies.get(connection.alias) or _policies.get(None)
    if policy is None:
        return None
    session: Session | None = vars(connection).get("_tripcoil")
    if session is None or session.database.policy is not policy:
        alias, place = connection.alias, _place(connection)
        made = Database(_Call, policy, alias, place)
        session = Session(_databases.setdefault((policy, alias, place), made))
        session.has_begun = connection.in_atomic_block
        connection._tripcoil = session
    return session


@contextlib.contextmanager
def _connecting(connection: Any) -> Iterator[None]:
    vars(connection).pop("_tripcoil", None)  # a test runner changes the database's name
    if not (session := _session(connection)):
        yield
    elif connection.vendor == "postgresql" and connection.pool:
        from psycopg_pool import PoolTimeout

        from tripcoil.psycopg import _watch_pool

        _watch_pool(connection.pool, session.database)
        with session.database.checkout(PoolTimeout):
            yield
    else:
        with Session(session.database, is_new=True).step(PREPARING):
            yield
        connection._tripcoil = Session(session.database, is_new=True)


def _executing(cursor: Any, sql: object = None, *args: Any, **options: Any) -> Context:
    if not (session := _session(cursor.db)):
        return UNCHANGED
    return session.statement(sql, session.was_told_to_begin or not cursor.db.autocommit)


def _between_transactions(kind: Kind) -> Hook:
    def hook(connection: Any, *args: Any, **options: Any) -> Context:
        if not (session := _session(connection)):
            return UNCHANGED
        session.end_transaction()
        return session.step(kind)

    return hook


def _switching(connection: Any, *args: Any, **options: Any) -> Context:
    if session := _session(connection):
        session.end_transaction()
    return UNCHANGED


def _checking_health(connection: Any) -> Context:
    """The check of a kept connection would hang on a server that does."""
    is_due = connection.health_check_enabled and not connection.health_check_done
    session = _session(connection) if is_due and connection.connection else None
    return session.step(PREPARING, connection.in_atomic_block) if session else UNCHANGED


def _between_requests(connection: Any) -> Context:
    if not connection.in_atomic_block and (session := _session(connection)):
        session.rest()
    return UNCHANGED


_CONNECTION = Hooks(
    connect=_connecting,
    commit=_between_transactions(FINISHING),
    rollback=_between_transactions(WAITING),
    set_autocommit=_switching,
    close_if_health_check_failed=_checking_health,
    close_if_unusable_or_obsolete=_between_requests,
)
_CURSOR = Hooks(**dict.fromkeys(("execute", "executemany", "callproc"), _executing))


def guard(*aliases: str, **options: Unpack[Options[str, str]]) -> tripcoil.Group:
    """Guard these databases, or all that have no guard of their own, and return the breakers.

    Call it once in a process, as in an `AppConfig.ready`. It holds for every thread.

    It takes `max_size` and every setting of `tripcoil.Breaker` but `errors` and `is_failure`, and
    these options. Defaults are in brackets.
        name: the group's name ["sql"]
        key: a function from an alias to a string, with a breaker for each [the database]
        ignore_statuses: error codes, such as the SQLSTATE "57014", that count as nothing
        group: an existing Group, in place of `name` and the settings
    """
    for alias in aliases:
        require("an alias", alias, str, "a key of DATABASES")
        if alias not in db.connections:
            raise ValueError(f"DATABASES has no {alias!r}")
    for each in aliases or (None,):
        _everywhere.refuse_if_guarded("database", each)
    return _attach(aliases or (None,), options).group


def _attach(aliases: tuple[str | None, ...], options: Any) -> SqlPolicy:
    policy = SqlPolicy("sql", None, None, **options)
    _CONNECTION.patch(BaseDatabaseWrapper)
    _CURSOR.patch(CursorWrapper)
    _policies.update(dict.fromkeys(aliases, policy))
    return policy


_everywhere = Everywhere(
    lambda alias, options: _attach((alias,), options), lambda alias: _policies.get(alias)
)


def _guard_all(**options: Any) -> Callable[[], None]:
    """Guard every database that has no guard, and return the function that undoes it."""
    undo = _everywhere.begin(options)
    _everywhere.reach(None)
    return undo
