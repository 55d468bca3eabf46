"""What the errors of SQL drivers say, by their codes. No driver is imported."""

from __future__ import annotations

import re
from enum import Enum

from tripcoil import RejectedError


class Meaning(Enum):
    OUTAGE = "the server, or the way to it, is in trouble"
    LOST = "the connection is gone: an outage, unless it died while idle"
    ANSWER = "a working server refused the caller"
    OWN = "the caller's own trouble, which says nothing about the server"
    UNKNOWN = "nothing is known, which is no proof of health"


def _table(**patterns: str) -> list[tuple[re.Pattern[str], Meaning]]:
    """The first pattern that matches the whole of a code decides."""
    return [(re.compile(codes, re.VERBOSE), Meaning[name]) for name, codes in patterns.items()]


# A full disk (53100, SQLITE_FULL) refuses only writes, and an open circuit would lose the reads
# and the deletions that make room. HYT00 and HYT01 are ODBC's timeouts.
_SQLSTATES = _table(
    OWN="25P0[34] | 57P05 | 08P01",  # limits on idleness and on a transaction; a bad message
    LOST="0800[036] | 08S01 | 57P0[12]",
    ANSWER="(0[1-79A-Z] | [2-4]. | 5[45] | P0)... | 53100 | 53400",
    OUTAGE="(08 | 53 | 58)... | 57014 | 57P03 | XX00[12] | HYT0.",
)
_SQLITE = _table(
    ANSWER="""SQLITE_(ERROR | CONSTRAINT | MISMATCH | TOOBIG | AUTH | LOCKED | READONLY | FULL
              | INTERRUPT | SCHEMA | BUSY_SNAPSHOT).*""",
    OUTAGE="SQLITE_(BUSY | CANTOPEN | CORRUPT | IOERR | PROTOCOL).*",
)
_MYSQL = _table(
    OWN="1153 | 2020",  # a packet that is too large
    LOST="0 | 1053 | 1927 | 2006 | 2013 | 2055 | 4031",
    OUTAGE="""1021 | 1030 | 1114              # storage
            | 1037 | 1038 | 1041 | 1135       # memory and threads
            | 1040 | 1129 | 1203 | 1226       # no more connections
            | 1047                            # a cluster's node is not ready
            | 1969 | 3024                     # a statement's time limit
            | 115[89] | 116[01] | 200[235] | 2026  # the network and TLS
            | 900[12]                         # ProxySQL reached no server""",
    ANSWER="""104[4569] | 114[23] | 1227 | 1698    # a login or a privilege
            | 100[78] | 105[0-4] | 106[0-8] | 1091 | 1111 | 1136 | 1146 | 1193 | 1241 | 1242 | 1305
            | 1048 | 1264 | 1265 | 1292 | 136[456] | 1406 | 145[12] | 1690 | 3819 | 4025  # data
            | 1205 | 1213 | 3572              # a lock
            | 1290 | 1792 | 1836              # read-only
            | 1317 | 1644                     # killed, or signalled by the caller's own code""",
)
_MYSQL_DRIVERS = frozenset({"MySQLdb", "asyncmy", "mariadb", "mysql", "pymysql"})
_POSTGRESQL_DRIVERS = frozenset({"asyncpg", "pg8000", "psycopg", "psycopg2"})

# libpq gives no SQLSTATE for a connection that fails or is lost, and PgBouncer gives 08P01 for
# everything. The first message that matches gives the code.
_MESSAGES = [
    (re.compile(pattern), code)
    for pattern, code in [
        ("authentication failed|no password supplied|password is required", "28P01"),
        ("pg_hba.conf|role .* (does not exist|is not permitted)|no such user", "28000"),
        ("login rejected|SSL required|(?i:user not found)", "28000"),
        ("database .* does not exist|no such database", "3D000"),
        ("permission denied for database", "42501"),
        ("startup parameter|invalid .*(value|option)|(certificate|key) file", "22023"),
        ("idle.(in.)?transaction.timeout", "25P03"),
        ("client_idle_timeout|idle-session timeout", "57P05"),
        ("too many (clients|connections)|slots are reserved|no more connections", "53300"),
        ("query_wait_timeout", "53300"),
        ("query_timeout", "57014"),
        ("the database system is|not (currently accepting|allow) connections|is disabled", "57P03"),
        ("cannot connect to server|login has been failing|login_timeout|connect failed", "08001"),
        ("server conn crashed|server shutting down", "08006"),
        # The server's refusal in another language. Those that are the caller's fault quote a user,
        # a database or a parameter; those of a server that is starting or full quote nothing.
        (r'failed: [^\n]*?\w ?:  [^\n]*["«»„“”「]', "28000"),
        (
            "(?i)connection (to server|failed|timeout|is bad)|could not (connect|translate host)|"
            "failed to resolve host|^timeout expired|can't create a connection|none of the hosts",
            "08001",
        ),
        (
            "server closed the connection|connection (already closed|is closed|is lost|not open)|"
            "the connection has been closed|consuming input failed|terminating connection|"
            "could not (receive|send) data|SSL (SYSCALL|error|connection)|no connection to the|"
            "connection was closed|network error",
            "08006",
        ),
    ]
]
# The classes for a bad argument, whose message may quote it.
_MISTAKES = ("DataError", "ProgrammingError", "ClientConfigurationError")
# Under the code of a statement's timeout. Only the word "user", in each of the server's languages,
# tells a cancellation from that: both come from one function of the server's.
_CANCELLED = re.compile(
    "due to user request|COPY|Benutzer|usu[aá]rio|utilisateur|utente|användare|użytkownik|kullanıc"  # noqa: RUF001
    "|пользовател|користувач|ユーザ|사용자|用户|使用者|მომხმარებ"
)
_MEANING, _JUDGED = "_tripcoil_meaning", "_tripcoil_judged"


def _driver_error(error: BaseException) -> BaseException:
    """What SQLAlchemy or Django wrapped. SQLAlchemy wraps asyncpg's errors twice."""
    while type(error).__module__.startswith(("sqlalchemy.", "django.db.")):
        inner = getattr(error, "orig", None) or error.__cause__
        if inner is None or type(error).__name__ == "StatementError":  # a bad parameter
            break
        error = inner
    return error


def _library(error: BaseException) -> str:
    return type(error).__module__.partition(".")[0]


def code_of(error: BaseException) -> str | None:
    """The SQLSTATE, SQLite's name for the error or MySQL's number, if the error has one."""
    error = _driver_error(error)
    driver, first = _library(error), error.args[0] if error.args else None
    if driver in _MYSQL_DRIVERS:
        number = getattr(error, "errno", first)
        return str(number) if isinstance(number, int) else None
    if driver == "pyodbc":
        return str(first)
    names = ("sqlstate", "pgcode", "sqlite_errorname")
    code = next(filter(None, (getattr(error, name, None) for name in names)), None)
    if driver == "pg8000" and isinstance(first, dict):
        code = first.get("C")
    is_worded = driver in _POSTGRESQL_DRIVERS and type(error).__name__ not in _MISTAKES
    if code in (None, "08P01") and is_worded:
        code = next((each for words, each in _MESSAGES if words.search(str(error))), code)
    return code and str(code)


def meaning_of(error: BaseException) -> Meaning:
    """What a driver's error, wrapped or not, says about the server."""
    if isinstance(error, RejectedError):
        return Meaning.OWN
    cause, code = _driver_error(error), code_of(error)
    if told := vars(cause).get(_MEANING):
        return Meaning[told]
    if code is None:
        # asyncpg lets the socket's errors through. A missing file is the client's certificate.
        from_socket = isinstance(cause, OSError) and type(cause) is not PermissionError
        if from_socket and not getattr(cause, "filename", None):
            return Meaning.OUTAGE
    elif code == "57014" and _CANCELLED.search(str(cause)):
        return Meaning.ANSWER
    else:
        is_mysql = _library(cause) in _MYSQL_DRIVERS
        for codes, meaning in _MYSQL if is_mysql else _SQLSTATES + _SQLITE:
            if codes.fullmatch(code):
                timed_out = meaning is Meaning.LOST and "timed out" in str(cause)
                return Meaning.OUTAGE if timed_out else meaning
    return Meaning.LOST if getattr(error, "connection_invalidated", False) else Meaning.UNKNOWN


def is_outage(error: BaseException) -> bool:
    """Whether a driver's error, wrapped or not, speaks of the server or the way to it."""
    return meaning_of(error) in (Meaning.OUTAGE, Meaning.LOST)


def _is_answer(error: BaseException) -> bool:
    """Whether a driver's error, wrapped or not, came from a working server."""
    return meaning_of(error) is Meaning.ANSWER


def explain(error: BaseException, meaning: Meaning) -> None:
    """Give an error the meaning that the circumstances show, and its code does not."""
    vars(_driver_error(error))[_MEANING] = meaning.name


def is_new(error: BaseException) -> bool:
    """True once for an error, which may pass several hooks on its way out."""
    marks = vars(_driver_error(error))
    was_judged, marks[_JUDGED] = _JUDGED in marks, True
    return not was_judged
