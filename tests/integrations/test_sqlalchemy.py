"""tripcoil.sqlalchemy with PostgreSQL's three drivers, with MariaDB and with SQLite."""

import asyncio
import contextlib
import pickle
import sqlite3
import threading

import pymysql
import pytest
from sqlalchemy import Integer, TypeDecorator, create_engine, exc, literal, select, text
from sqlalchemy.ext.asyncio import AsyncEngine, AsyncSession, create_async_engine
from sqlalchemy.orm import Session
from sqlalchemy.util import greenlet_spawn

import tripcoil
from tripcoil._clients import sql_sessions
from tripcoil.sqlalchemy import BulkheadFullError, CircuitOpenError, guard, is_outage

from ..servers import free_port, wait_for
from .databases import PASSWORD, MariaDB, PgBouncer, PostgreSQL, counts

DRIVERS = ["psycopg", "psycopg2", "asyncpg", "psycopg_async"]
UNREACHABLE = (exc.DBAPIError, OSError)


class Database:
    """A guarded engine, which `do` lets a test use as a blocking one."""

    def __init__(self, url, run, engine=None, **options):
        is_async = "async" in url or "aio" in url
        self.outer = (create_async_engine if is_async else create_engine)(url, **engine or {})
        self.engine = self.outer.sync_engine if is_async else self.outer
        self.do = (lambda work: run(greenlet_spawn(work))) if is_async else lambda work: work()
        self.group = guard(self.outer, **options)

    @property
    def breaker(self):
        url = self.engine.url
        return self.group[f"{url.host}:{url.port}/{url.database}" if url.host else url.database]

    def query(self, *statements):
        def work():
            with self.engine.begin() as connection:
                result = [connection.execute(text(each)) for each in statements][-1]
                return result.scalar() if result.returns_rows else None

        return self.do(work)


@pytest.fixture
def open_url(run, request, forget_guards):
    def make(url, engine=None, **options):
        forget_guards()
        options = options if "group" in options else {"adaptive": False} | options
        database = Database(url, run, engine, **options)
        request.addfinalizer(lambda: database.do(database.engine.dispose))
        return database

    return make


@pytest.fixture(params=DRIVERS)
def driver(request):
    return request.param


@pytest.fixture
def connect(driver, postgresql, open_url):
    return lambda engine=None, **options: open_url(postgresql.url(driver), engine, **options)


def test_each_statement_is_a_call_and_a_callers_mistake_is_a_success(connect):
    database = connect(failure_threshold=1)
    database.query("CREATE TEMP TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    for mistake in [
        "SELEC 1",
        "SELECT * FROM missing",
        "INSERT INTO t VALUES (1)",
        "SELECT 1 / 0",
        "DO $$BEGIN RAISE 'server closed the connection' USING ERRCODE = '40001'; END$$",
        "SELECT pg_cancel_backend(pg_backend_pid()), pg_sleep(60)",
    ]:
        with pytest.raises(exc.DBAPIError) as caught:
            database.query(mistake)
        assert not is_outage(caught.value)
    with pytest.raises(exc.StatementError):
        database.query("SELECT :unbound")
    assert counts(database.breaker) == (8, 0)


@pytest.mark.parametrize(("ignored", "failures"), [([], 1), (["57014"], 0)])
def test_a_statement_timeout_fails_unless_it_is_ignored(connect, ignored, failures):
    database = connect(ignore_statuses=ignored)
    with pytest.raises(exc.DBAPIError) as caught:
        database.query("SET LOCAL statement_timeout = 10", "SELECT pg_sleep(60)")
    assert is_outage(caught.value)
    stats = database.breaker.stats()
    assert (stats.failures, stats.last_error) == (failures, "57014" if failures else None)


def test_too_many_connections_is_an_outage_with_its_sqlstate(driver, postgresql, open_url):
    role = f"limited_{driver}"
    admin = open_url(postgresql.url(driver))
    admin.query(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}' CONNECTION LIMIT 0")
    for ignored, failures in [([], 1), (["53300"], 0)]:
        database = open_url(postgresql.url(driver).replace("shop", role), ignore_statuses=ignored)
        with pytest.raises(Exception, match="too many connections"):
            database.query("SELECT 1")
        assert counts(database.breaker) == (0, failures)


def test_a_stopped_server_opens_the_circuit_until_it_is_restarted(postgresql, open_url, clock):
    options = {"failure_threshold": 2, "cooldown": 5, "clock": clock}
    databases = [open_url(postgresql.url(driver), **options) for driver in DRIVERS]
    pinging = [open_url(postgresql.url(driver), {"pool_pre_ping": True}) for driver in DRIVERS]
    for database in databases + pinging:
        database.query("SELECT 1")
    with postgresql.stopped():
        for database in databases:
            for _ in ("the pooled connection has died", "a new one is refused", "and another"):
                with pytest.raises(UNREACHABLE) as failure:
                    database.query("SELECT 1")
                assert is_outage(failure.value)
            with pytest.raises(type(failure.value)) as caught:
                database.query("SELECT 1")
            rejection = pickle.loads(pickle.dumps(caught.value))
            assert isinstance(rejection, exc.OperationalError)
            assert isinstance(rejection, tripcoil.CircuitOpenError)
            assert (rejection.name, is_outage(rejection)) == (database.breaker.name, False)
            assert PASSWORD not in f"{rejection} {rejection.orig} {database.breaker.stats()}"
    clock.now += 10
    for database in databases:
        while database.breaker.state != "closed":
            assert database.query("SELECT 1") == 1
    for database in pinging:  # which never saw the outage
        assert (database.query("SELECT 1"), counts(database.breaker)) == (1, (2, 0))


def test_connections_that_idled_through_an_outage_do_not_prolong_it(postgresql, open_url, clock):
    group = tripcoil.Group("sql", failure_threshold=1, cooldown=5, clock=clock)
    busy, *idle = (
        open_url(postgresql.url(each), group=group) for each in ["psycopg", *DRIVERS * 2]
    )
    for worker in (busy, *idle):
        worker.query("SELECT 1")
    with postgresql.stopped():
        for _ in range(2):
            with pytest.raises(UNREACHABLE):
                busy.query("SELECT 1")
    clock.now += 10
    for workers, state in [(idle[: len(DRIVERS)], "half_open"), (idle[len(DRIVERS) :], "closed")]:
        for worker in workers:
            with pytest.raises(UNREACHABLE):
                worker.query("SELECT 1")
            assert busy.breaker.state == state
        assert [worker.query("SELECT 1") for worker in workers] == [1] * len(DRIVERS)
    assert busy.breaker.stats().failures == 1


def test_a_paused_server_fails_by_timeout(postgresql, open_url):
    waiting = open_url(postgresql.url("asyncpg"), {"connect_args": {"command_timeout": 2}})
    waiting.query("SELECT 1")
    connecting = open_url(postgresql.url("asyncpg"), {"connect_args": {"timeout": 0.05}})
    blocking = [open_url(f"{postgresql.url(each)}?connect_timeout=2") for each in DRIVERS[:2]]

    def fail(database):
        with contextlib.suppress(*UNREACHABLE):
            database.query("SELECT 1")

    def time_out():
        connection = waiting.engine.connect()
        with pytest.raises(TimeoutError):
            connection.execute(text("SELECT 2"))
        return connection

    with postgresql.paused():
        threads = [threading.Thread(target=fail, args=(each,)) for each in blocking]
        for thread in threads:
            thread.start()
        fail(connecting)
        connection = waiting.do(time_out)
        for thread in threads:
            thread.join()
    assert [each.breaker.stats().failures for each in (waiting, connecting, *blocking)] == [1] * 4
    waiting.do(connection.invalidate)


@pytest.mark.parametrize("pre_ping", [False, True])
def test_a_call_that_hangs_on_a_paused_server_holds_its_place(postgresql, open_url, pre_ping):
    database = open_url(postgresql.url("psycopg"), {"pool_pre_ping": pre_ping}, max_concurrent=1)
    database.query("SELECT 1")
    thread = threading.Thread(target=database.query, args=("SELECT 1",))
    with postgresql.paused():
        thread.start()
        wait_for(lambda: database.breaker.stats().in_flight)
        with pytest.raises(BulkheadFullError):
            database.query("SELECT 1")
    thread.join()


@pytest.mark.parametrize("step", ["commit", "fetch"])
def test_a_connection_lost_after_its_statement_fails_once(connect, step, monkeypatch):
    monkeypatch.setattr(sql_sessions, "MOMENT", 60)
    database, admin = connect(), connect()

    def begin():
        connection = database.engine.connect()
        pid = connection.scalar(text("SELECT pg_backend_pid()"))
        streaming = {"yield_per": 1} if step == "fetch" else {}
        rows = connection.execute(
            text("SELECT generate_series(1, 9999)").execution_options(**streaming)
        )
        return connection, pid, rows

    connection, pid, rows = database.do(begin)
    admin.query(f"SELECT pg_terminate_backend({pid}, 60000)")
    with pytest.raises(Exception, match=r"(?i)connection") as caught:
        database.do(connection.commit if step == "commit" else rows.all)
    assert (is_outage(caught.value), database.breaker.stats().failures) == (True, 1)
    database.do(connection.invalidate)


def test_an_idle_connection_holds_no_probe_or_place(connect, clock):
    database = connect(max_concurrent=1, clock=clock)
    database.breaker.trip(1)
    clock.now += 2
    idle = database.do(database.engine.connect)
    assert database.breaker.state == "half_open"
    while database.breaker.state != "closed":
        database.query("SELECT 1")
    database.do(idle.close)


def test_a_rejection_does_not_wait_for_the_pool_whose_timeout_is_nothing(connect):
    database = connect({"pool_size": 1, "max_overflow": 0, "pool_timeout": 0.01})
    database.do(database.engine.dispose)
    held = database.do(database.engine.connect)
    with pytest.raises(exc.TimeoutError) as caught:
        database.query("SELECT 1")
    assert (is_outage(caught.value), counts(database.breaker)) == (False, (0, 0))
    database.breaker.trip()
    for engine in (database.engine, database.engine.execution_options(logging_token="a")):
        with pytest.raises(CircuitOpenError):
            database.do(engine.connect)
    database.do(held.invalidate)
    with pytest.raises(CircuitOpenError):  # not wrapped when it reconnects
        database.do(lambda: held.execute(text("SELECT 1")))


def test_a_cancelled_statement_counts_as_nothing(postgresql):
    async def scenario():
        engine = create_async_engine(postgresql.url("asyncpg"))
        group = guard(engine, max_concurrent=1, key=lambda url: url.database)
        async with AsyncSession(engine) as session:
            await session.execute(text("SELECT 1"))
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(session.execute(text("SELECT pg_sleep(60)")), 0.05)
        await AsyncEngine.dispose(engine)
        return group["postgres"]

    breaker = asyncio.run(scenario())
    assert (counts(breaker), breaker.stats().in_flight) == ((1, 0), 0)


@pytest.mark.parametrize("scheme", ["sqlite", "sqlite+aiosqlite"])
def test_sqlite_fails_when_locked_or_unopenable_but_not_for_bad_sql(open_url, tmp_path, scheme):
    url = f"{scheme}:///{tmp_path}/shop.db?timeout=0"
    database, lenient = open_url(url), open_url(url, ignore_statuses=["SQLITE_BUSY"])
    with pytest.raises(exc.OperationalError):
        database.query("SELECT * FROM missing")
    with contextlib.closing(sqlite3.connect(tmp_path / "shop.db")) as other:
        other.execute("BEGIN EXCLUSIVE")
        for each in (database, lenient):
            with pytest.raises(exc.OperationalError, match="locked"):
                each.query("CREATE TABLE t (id)")
    missing = open_url(f"{scheme}:///{tmp_path}/missing/shop.db")
    with pytest.raises(exc.OperationalError):
        missing.query("SELECT 1")
    assert [counts(each.breaker) for each in (database, lenient, missing)] == [
        (1, 1),
        (0, 0),
        (0, 1),
    ]


def test_a_full_sqlite_still_serves_reads(open_url, tmp_path):
    database = open_url(f"sqlite:///{tmp_path}/shop.db", failure_threshold=1)
    database.query("CREATE TABLE t (data)", "PRAGMA max_page_count = 2")
    with pytest.raises(exc.OperationalError, match="full"):
        database.query("INSERT INTO t VALUES (zeroblob(99999))")
    assert database.query("SELECT count(*) FROM t") == 0


def test_an_error_from_the_callers_own_code_counts_as_nothing(connect):
    class Unreadable(TypeDecorator):
        impl, cache_ok = Integer, True

        def process_bind_param(self, value, dialect):
            raise ConnectionResetError

    def work():
        with database.engine.connect() as connection:
            connection.execute(select(literal(1, Unreadable())))

    database = connect()
    with pytest.raises(exc.StatementError) as caught:
        database.do(work)
    assert (is_outage(caught.value), counts(database.breaker)) == (False, (0, 0))


def test_engines_whose_urls_name_no_server_share_no_breaker():
    first, second = create_engine("sqlite://"), create_engine("sqlite://")
    guard(first)["sqlite"].trip()
    assert guard(second)["sqlite"].state == "closed"


@pytest.fixture(scope="module")
def fronts(postgresql):
    servers = {"english": postgresql, "pgbouncer": PgBouncer(postgresql, client_login_timeout=1)}
    servers["german"] = PostgreSQL(language="de")
    yield servers
    servers["pgbouncer"].close()
    servers["german"].close()


def test_in_another_language_a_cancellation_is_still_no_timeout(driver, fronts, open_url):
    database = open_url(fronts["german"].url(driver))
    with pytest.raises(exc.DBAPIError, match="Benutzer"):
        database.query("SELECT pg_cancel_backend(pg_backend_pid()), pg_sleep(60)")
    assert counts(database.breaker) == (1, 0)
    with pytest.raises(exc.DBAPIError, match="Zeit"):
        database.query("SET statement_timeout = 10", "SELECT pg_sleep(60)")
    assert counts(database.breaker) == (2, 1)


@pytest.mark.parametrize("front", ["english", "pgbouncer", "german"])
@pytest.mark.parametrize("wrong", ["password", "user", "database", "parameter"])
def test_a_wrong_login_counts_as_nothing(driver, fronts, open_url, front, wrong):
    url, arguments = fronts[front].url(driver), {}
    if wrong == "parameter":
        setting = {"server_settings": {"nonsense": "1"}}
        arguments = setting if driver == "asyncpg" else {"options": "-c nonsense=1"}
    else:
        right = {"password": PASSWORD, "user": "shop"}.get(wrong, "postgres")
        url = wrong.join(url.rsplit(right, 1))
    database = open_url(url, {"connect_args": arguments})
    with pytest.raises(Exception, match=r"(?i)passwor|user|data|daten|parameter") as caught:
        database.query("SELECT 1")
    assert (is_outage(caught.value), counts(database.breaker)) == (False, (0, 0))


def test_a_server_that_is_stopping_is_an_outage_in_german_too(fronts, open_url):
    server = fronts["german"]
    holder = open_url(server.url("psycopg")).engine.connect()
    server.process.terminate()  # it refuses new connections, and waits for the holder
    wait_for(lambda: not server.is_ready())
    for driver in DRIVERS:
        database = open_url(server.url(driver))
        with pytest.raises(Exception, match="herunter"):
            database.query("SELECT 1")
        assert counts(database.breaker) == (0, 1)
    holder.invalidate()
    server.process.wait()
    server.start()


def test_a_pooler_whose_server_is_down_is_an_outage(driver, fronts, open_url):
    database = open_url(fronts["pgbouncer"].url(driver, database="down"))
    with pytest.raises(Exception, match=r"login_timeout|connect") as caught:
        database.query("SELECT 1")
    assert (is_outage(caught.value), counts(database.breaker)) == (True, (0, 1))


def test_pg8000_is_judged_by_its_own_errors(postgresql, open_url):
    database = open_url(postgresql.url("pg8000"))
    for statements in (["SELEC 1"], ["SET LOCAL statement_timeout = 10", "SELECT pg_sleep(60)"]):
        with pytest.raises(exc.DBAPIError):
            database.query(*statements)
    dead = open_url(f"postgresql+pg8000://shop@127.0.0.1:{free_port()}/shop")
    with pytest.raises(exc.DBAPIError):
        dead.query("SELECT 1")
    assert (counts(database.breaker), counts(dead.breaker)) == ((2, 1), (0, 1))


def test_every_way_to_execute_is_one_call():
    engine = create_engine("sqlite://")
    breaker = guard(engine)["sqlite"]
    with engine.connect() as connection:
        connection.exec_driver_sql("CREATE TABLE t (id)", execution_options={"no_parameters": True})
        connection.exec_driver_sql("INSERT INTO t VALUES (?)", [(1,), (2,)])
        assert (connection.scalar(text("SELECT sum(id) FROM t")), counts(breaker)) == (3, (3, 0))


def test_a_creator_of_the_programs_is_guarded(tmp_path):
    engine = create_engine("sqlite://", creator=lambda: sqlite3.connect(tmp_path / "no/such"))
    group = guard(engine)
    with pytest.raises(exc.OperationalError):
        engine.connect()
    assert counts(group["sqlite"]) == (0, 1)


@pytest.mark.parametrize(
    ("url", "options", "key"),
    [
        (f"//shop:{PASSWORD}%40%2F@[::1]:1/shop", {}, "[::1]:1/shop"),
        (f"///shop?host=127.0.0.1&port=1&password={PASSWORD}", {}, "127.0.0.1:1/shop"),
        (
            f"//shop:{PASSWORD}@127.0.0.1:1/shop",
            {"key": lambda url: url.render_as_string(hide_password=False)},
            "postgresql+psycopg://127.0.0.1:1/shop",
        ),
    ],
)
def test_no_password_reaches_a_name(url, options, key):
    engine = create_engine(f"postgresql+psycopg:{url}")
    engine.pool._creator = lambda: pytest.fail("the test would have connected")
    group = guard(engine, **options)
    group[key].trip()
    with pytest.raises(CircuitOpenError):
        engine.connect()
    assert list(group) == [key]


@pytest.fixture(scope="module")
def mariadb():
    server = MariaDB()
    yield server
    server.close()


@pytest.fixture(params=["pymysql", "aiomysql"])
def open_mariadb(request, mariadb, open_url):
    return lambda engine=None, **login: open_url(mariadb.url(request.param, **login), engine)


def outcome(database, *statements):
    """What the last statement's error adds to the successes and the failures, and its code."""
    before = counts(database.breaker)
    with pytest.raises(exc.DBAPIError) as caught:
        database.query(*statements)
    successes, failures = counts(database.breaker)
    added = successes - before[0] - len(statements[1:]), failures - before[1]
    return *added, caught.value.orig.args[0]


def test_mariadb_tells_mistakes_from_outages_and_from_unknown_codes(open_mariadb):
    database = open_mariadb()
    database.query("CREATE OR REPLACE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    assert outcome(database, "SELEC 1") == (1, 0, 1064)
    assert outcome(database, "SELECT missing FROM t") == (1, 0, 1054)
    assert outcome(database, "INSERT INTO t VALUES (1)") == (1, 0, 1062)
    slow = "SET STATEMENT max_statement_time = 0.01 FOR SELECT count(*) FROM seq_1_to_9999999999"
    assert outcome(database, f"{slow} WHERE seq % 7") == (0, 1, 1969)
    signal = "SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = {}".format
    for code in (1030, 1047, 1114, 1135, 1226, 2026, 9001):
        assert outcome(database, signal(code)) == (0, 1, code)
    for code in (1927, 4031, 2014):  # the last is a disconnect only to the dialect
        assert outcome(database, "SELECT 1", signal(code)) == (0, 1, code)
    for code in (1105, 5301):
        assert outcome(database, signal(code)) == (0, 0, code)


def test_mariadb_refuses_a_wrong_login_and_one_connection_too_many(open_mariadb):
    assert outcome(open_mariadb(password="wrong"), "SELECT 1") == (0, 0, 1045)
    assert outcome(open_mariadb(database="missing"), "SELECT 1") == (0, 0, 1049)
    login = f"few IDENTIFIED BY '{PASSWORD}' WITH MAX_USER_CONNECTIONS 1"
    open_mariadb().query(f"GRANT ALL ON shop.* TO {login}")
    open_mariadb(user="few").query("SELECT 1")
    assert outcome(open_mariadb(user="few"), "SELECT 1") == (0, 1, 1226)


def test_mariadb_losing_a_connection_fails_unless_it_was_idle(open_mariadb):
    database, admin = open_mariadb(), open_mariadb()
    admin.query(f"KILL {database.query('SELECT connection_id()')}")
    assert outcome(database, "SELECT sleep(1)")[:2] == (0, 0)
    assert outcome(database, "SELECT 1", "KILL connection_id()") == (0, 1, 1927)


def test_a_mariadb_transaction_may_finish(open_mariadb):
    def work():
        with database.engine.begin() as connection:
            connection.execute(text("INSERT INTO t VALUES (1)"))
            database.breaker.trip()
            connection.execute(text("INSERT INTO t VALUES (2)"))

    database = open_mariadb()
    database.query("CREATE OR REPLACE TABLE t (id int)")
    database.do(work)
    with pytest.raises(CircuitOpenError):
        database.query("SELECT 1")
    assert open_mariadb().query("SELECT sum(id) FROM t") == 3


def test_a_mariadb_that_is_stopped_or_silent_fails(mariadb, open_url):
    database = open_url(mariadb.url("pymysql"), {"connect_args": {"read_timeout": 1}})
    database.query("SELECT 1")
    with mariadb.paused():
        assert outcome(database, "SELECT 1") == (0, 1, 2013)
    with mariadb.stopped():
        assert outcome(database, "SELECT 1") == (0, 1, 2003)
    assert is_outage(pymysql.InterfaceError(0, ""))


def test_a_renamed_private_name_is_refused_with_the_version():
    engine = create_engine("sqlite://")
    del engine.pool._invoke_creator
    with pytest.raises(RuntimeError, match=r"sqlalchemy \d.*_invoke_creator"):
        guard(engine)


def test_misuse_gets_a_clear_error():
    engine = create_engine("sqlite://")
    with engine.connect() as connection:
        for wrong in (connection, Session(engine), engine.url):
            with pytest.raises(TypeError, match="must be an Engine or an AsyncEngine"):
                guard(wrong)
    for statuses, kind in [([57014], TypeError), (["timeout"], ValueError)]:
        with pytest.raises(kind, match="SQLSTATEs"):
            guard(engine, ignore_statuses=statuses)
    guard(engine)
    with pytest.raises(ValueError, match="already guarded"):
        guard(engine.execution_options(logging_token="a"))
