"""What every SQL client shares: which steps may be rejected, and what each one proves.

- A transaction that has run a statement may hold locks that others wait for, so it may finish.
- Only a statement proves health. A server may accept connections, BEGIN and pings, and run nothing.
- A connection that died while idle says nothing about the server now.
- A step inside another, as psycopg's inside SQLAlchemy's, is a part of the outer one.
"""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Iterator, Mapping
from time import monotonic
from typing import Any, NamedTuple

from tripcoil import State
from tripcoil._clients import sql_errors
from tripcoil._clients.database_call import DatabaseCall, DatabasePolicy
from tripcoil._clients.everywhere import Automatic
from tripcoil._clients.keys import default_name
from tripcoil._clients.scope import Scope
from tripcoil._clients.sql_errors import Meaning
from tripcoil._clients.wrapping import UNCHANGED, Context
from tripcoil._settings import MadeUpName

# Seconds. A connection that is already dead fails within this, one that has been unused for longer
# is idle, and a database that has work and has answered nothing for longer may be stuck.
MOMENT = 0.25


class Kind(NamedTuple):
    """What a step is to the breaker."""

    refusable: bool  # unless its transaction has begun
    proves: bool  # health, if it works
    holds: bool  # a permit while it runs, and so is timed


STATEMENT = Kind(refusable=True, proves=True, holds=True)
# COPY, which takes as long as its data does.
BULK = Kind(refusable=True, proves=True, holds=False)
# A statement whose answer comes later, and that answer.
QUEUED = Kind(refusable=True, proves=False, holds=False)
RESULT = Kind(refusable=False, proves=True, holds=False)
# Connecting, BEGIN and SAVEPOINT.
PREPARING = Kind(refusable=True, proves=False, holds=True)
# Committing and letting go, and a pool's ping, whose rejection would cost it a good connection.
FINISHING = Kind(refusable=False, proves=False, holds=True)
# Whatever else may meet an outage, such as fetching rows.
WAITING = Kind(refusable=False, proves=False, holds=False)

_control = re.compile(
    r"""\s*+(?:(?P<begin> (BEGIN | START\s+TRANSACTION) (\s+(ISOLATION|READ|NOT|WITH|WORK|DEFERR
                          |TRANSACTION|IMMEDIATE|EXCLUSIVE)[\w\s,]*)? | XA\s+(BEGIN|START)\b[^;]* )
             | (?P<prepare> SAVEPOINT\b[^;]* | )
             | (?P<release> (ROLLBACK\s+((WORK|TRANSACTION)\s+)?TO | RELEASE | UNLOCK | XA\s+END
                            | SELECT\s+(pg_advisory_unlock\w*|RELEASE_LOCK))\b.* )
             | (?P<end> (XA\s+)?(COMMIT|ROLLBACK|ABORT|END)\b.* )
           )[\s;]*""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
).fullmatch


def is_nested() -> bool:
    """Whether this code runs inside a step."""
    return _Step.current() is not None


class SqlCall(DatabaseCall):
    """A subclass names its library's rejections."""

    is_outage = staticmethod(sql_errors.is_outage)
    is_answer = staticmethod(sql_errors._is_answer)
    cause_of = staticmethod(sql_errors.code_of)

    def status_of(self, error: Exception) -> str | None:
        code = sql_errors.code_of(error)
        # SQLITE_BUSY stands for SQLITE_BUSY_TIMEOUT too.
        return code if code in self._policy.ignored else code and "_".join(code.split("_")[:2])


class SqlPolicy(DatabasePolicy):
    """An address is a key, after `sql://user:password@` if a user's `key` could show those."""

    status_words = 'SQLSTATEs such as "57014"'
    status_pattern = "[0-9A-Z]{5}|[0-9]{1,4}|SQLITE_[A-Z_]+"

    def default_key(self, address: str) -> str:
        return re.sub("^sql://([^@/]*@)?", "", address)

    @classmethod
    def of(cls, place: str, whereabouts: object, options: Mapping[str, Any]) -> SqlPolicy:
        """`whereabouts` tells the database from others of its key, or is None if nothing can.

        If it is text, it is in the group's default name.
        """
        if whereabouts is not None:
            name = default_name("sql", isinstance(whereabouts, str) and whereabouts)
            return cls(name, place, whereabouts or None, **options)
        # A store knows only names, so this one stays out of any that was not given for it.
        if isinstance(options, Automatic):
            options = {name: value for name, value in options.items() if name != "store"}
        return cls(MadeUpName("sql"), place, object(), **options)


class Database:
    """One client's view of a database. The option `key` is given `request`."""

    def __init__(self, kind: type[SqlCall], policy: SqlPolicy, request: Any, address: str) -> None:
        self.policy = policy
        self._kind, self._request, self._address = kind, request, address
        self.steps: set[_Step] = set()
        self.answered_at = -math.inf
        self.is_failing = False

    def call(self, refusable: bool, proves: bool = False) -> SqlCall:
        """An admitted call, or else the library's rejection."""
        return self._kind(self.policy, self._request, self._address, refusable, proves)

    def _is_stuck(self, since: float, own_steps: int = 0) -> bool:
        return self.answered_at < since and (self.is_failing or len(self.steps) > own_steps)

    @contextlib.contextmanager
    def checkout(self, timeout: type[Exception]) -> Iterator[None]:
        """Taking a connection from a pool, which raises `timeout` if it has none in time.

        While the circuit is closed, waiters hold no permit: a queue is the caller's own doing. It
        is the database's if that answered nothing all the while, and then a timeout is a failure.
        """
        began = monotonic()
        is_closed = self.policy.breaker(self._request, self._address).state is State.CLOSED
        if is_closed and self._is_stuck(began - MOMENT):
            self.call(refusable=True).ignore()
        with UNCHANGED if is_closed else Session(self).step(PREPARING):
            try:
                yield
            except timeout as error:
                if sql_errors.is_new(error):
                    is_stuck = self._is_stuck(began, own_steps=0 if is_closed else 1)
                    sql_errors.explain(error, Meaning.OUTAGE if is_stuck else Meaning.OWN)
                    if is_closed:
                        self.call(refusable=False).untimed().end(error)
                raise


class Session:
    """One connection. If it `is_new`, it has been seen to work just now."""

    def __init__(self, database: Database, is_new: bool = False) -> None:
        self.database = database
        self.used_at = monotonic() if is_new else -math.inf
        self.stepped_at = monotonic()
        # Whether a statement has run since it was last outside a transaction.
        self.has_begun = False
        # Whether BEGIN has been sent as a statement, which a driver in autocommit may not know.
        self.was_told_to_begin = False

    def end_transaction(self) -> None:
        """Its next statement is a new transaction's first."""
        self.has_begun = self.was_told_to_begin = False

    def rest(self) -> None:
        """It is idle from now on, as in a pool."""
        self.end_transaction()
        self.used_at = -math.inf

    def step(self, kind: Kind, in_transaction: bool = True) -> Context:
        """One step, as a `with` block."""
        if is_nested():
            return UNCHANGED
        self.has_begun &= in_transaction
        return _Step(self, kind)

    def record(self, error: BaseException) -> None:
        """Count an outage that came after the last step, or that the step could not tell."""
        if sql_errors.is_outage(error) and not is_nested():
            _Step(self, RESULT).end(error, self.stepped_at)

    def statement(self, sql: object, in_transaction: bool, kind: Kind = STATEMENT) -> Context:
        """One statement, as a step of the kind that its text shows."""
        control = _control(sql) if isinstance(sql, str) else None
        if control is None:
            return self.step(kind, in_transaction)
        if control["end"]:
            self.end_transaction()
        elif control["begin"]:
            self.has_begun &= in_transaction
            self.was_told_to_begin = True
        return self.step(
            FINISHING if control["end"] or control["release"] else PREPARING, in_transaction
        )


class _Step(Scope):
    _call: SqlCall | None = None

    def __init__(self, session: Session, kind: Kind) -> None:
        self._session, self._kind = session, kind

    def __enter__(self) -> None:
        session, kind = self._session, self._kind
        refusable = kind.refusable and not session.has_begun
        try:
            if kind.holds:
                self._call = session.database.call(refusable, kind.proves)
            elif refusable:
                session.database.call(refusable).ignore()
        except BaseException:
            session.was_told_to_begin &= kind is not PREPARING
            raise
        session.has_begun |= kind.refusable and kind is not PREPARING
        session.database.steps.add(self)
        self._began = session.stepped_at = monotonic()
        super().__enter__()

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        super().__exit__(kind, error, traceback)
        self._session.database.steps.discard(self)
        self.end(error, self._began)

    def end(self, error: BaseException | None, began: float) -> None:
        database, call, proves = self._session.database, self._call, self._kind.proves
        meaning = Meaning.ANSWER if error is None else self._meaning_of(error, began)
        if meaning is Meaning.ANSWER and proves:
            database.answered_at = self._session.used_at = monotonic()
            database.is_failing = False
        elif meaning is Meaning.OUTAGE:
            database.is_failing = True
        else:
            return call.ignore() if call else None
        return (call or database.call(refusable=False, proves=proves).untimed()).end(error)

    def _meaning_of(self, error: BaseException, began: float) -> Meaning:
        """OUTAGE for whatever the breaker should judge, such as a cancellation."""
        if not isinstance(error, Exception):
            return Meaning.OUTAGE if self._call else Meaning.OWN
        # Once connected, drivers word the loss of a socket themselves, but for a timeout.
        is_timeout = isinstance(error, TimeoutError) and self._kind is not BULK
        if isinstance(error, OSError) and self._kind.proves and not is_timeout:
            sql_errors.explain(error, Meaning.OWN)
        meaning = sql_errors.meaning_of(error)
        if meaning is Meaning.UNKNOWN or not (sql_errors.is_new(error) or self._call):
            return Meaning.UNKNOWN
        if meaning is not Meaning.LOST:
            return meaning
        was_idle = began - self._session.used_at > MOMENT
        self._session.rest()
        return Meaning.OWN if was_idle and monotonic() - began < MOMENT else Meaning.OUTAGE
