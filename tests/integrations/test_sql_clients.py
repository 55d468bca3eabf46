"""What every SQL client does alike, on PostgreSQL."""

import asyncio
import contextlib
import pickle
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

import tripcoil
from tripcoil._clients.sql_sessions import MOMENT

from ..servers import wait_for
from . import sql_clients
from .databases import PASSWORD, PgBouncer, counts

django_settings = sql_clients.django_settings

SLOW = ("SET LOCAL statement_timeout = 10", "SELECT pg_sleep(60)")


def only(*names):
    return pytest.mark.parametrize("connect", names, indirect=True)


@pytest.fixture(params=sql_clients.ALL)
def connect(request, postgresql, run, django_settings):
    def make(server=postgresql, **options):
        fixed = {} if "group" in options else {"failure_threshold": 100}
        client = sql_clients.ALL[request.param](server, run, **fixed | options)
        request.addfinalizer(client.close)
        return client

    return make


@pytest.fixture
def stock(postgresql):
    postgresql.tell("DROP TABLE IF EXISTS stock; CREATE TABLE stock AS SELECT 0 AS n")
    return lambda: int(postgresql.tell("SELECT n FROM stock"))


def fails(call, *args):
    with pytest.raises(Exception) as caught:
        call(*args)
    assert not isinstance(caught.value, tripcoil.RejectedError | AssertionError)
    return caught.value


def test_each_statement_is_one_call_and_a_mistake_is_a_success(connect):
    client = connect()
    assert client.query("SELECT 1", "SELECT 2") == 2
    assert not client.module.is_outage(fails(client.query, "SELEC 1"))
    assert counts(client.breaker) == (3, 0)
    assert client.module.is_outage(fails(client.query, *SLOW))
    assert (counts(client.breaker), client.breaker.stats().last_error) == ((4, 1), "57014")
    assert list(client.group) == [f"127.0.0.1:{client.server.port}/postgres"]


def test_the_bare_decorator_judges_by_the_same_table(connect):
    client, breaker = connect(), tripcoil.Breaker("shop")
    fails(breaker.call, client.query, "SELEC 1")
    fails(breaker.call, client.query, *SLOW)
    assert counts(breaker) == (1, 1)


@pytest.mark.parametrize(
    ("code", "expected"), [("53100", (1, 0)), ("25006", (1, 0)), ("U0001", (0, 0))]
)
def test_a_refused_write_is_an_answer_and_an_unknown_code_is_nothing(connect, code, expected):
    client = connect()
    fails(client.query, f"DO $$BEGIN RAISE 'no' USING ERRCODE = '{code}'; END$$")
    assert counts(client.breaker) == expected


def test_a_transaction_that_has_begun_may_finish_and_a_new_one_is_rejected(connect, stock):
    client = connect()
    with client.borrowed() as connection:
        with client.entered(client.begin(connection)):
            client.execute(connection, "SELECT n FROM stock FOR UPDATE")
            client.breaker.trip(3600)
            with client.entered(client.begin(connection)):
                client.execute(connection, "UPDATE stock SET n = 100")
        assert (stock(), client.breaker.stats().rejected) == (100, 0)
        with (
            pytest.raises(client.module.CircuitOpenError),
            client.entered(client.begin(connection)),
        ):
            client.execute(connection, "UPDATE stock SET n = 0")
    with pytest.raises(client.module.CircuitOpenError) as caught:
        client.query("SELECT 1")
    rejection = pickle.loads(pickle.dumps(caught.value))
    assert (rejection.name, client.module.is_outage(rejection)) == (client.breaker.name, False)
    assert "is open" in str(rejection)
    assert PASSWORD not in f"{rejection!r} {client.breaker.stats()}"


def test_a_full_bulkhead_lets_a_begun_transaction_finish(connect):
    client = connect(max_concurrent=1)
    with client.transaction() as execute:
        execute("SELECT 1")
        place = client.breaker.acquire()
        assert execute("SELECT 2") == 2
    with pytest.raises(client.module.BulkheadFullError):
        client.query("SELECT 1")
    place.ignore()


def test_in_autocommit_only_what_begin_began_and_letting_go_are_spared(connect, stock):
    client = connect()
    with client.autocommit() as execute:
        for sql in ("SELECT pg_advisory_lock(1)", "BEGIN", "UPDATE stock SET n = 1"):
            execute(sql)
        client.breaker.trip(3600)
        for sql in ("UPDATE stock SET n = n + 1", "commit", "SELECT pg_advisory_unlock(1)"):
            execute(sql)
        with pytest.raises(tripcoil.CircuitOpenError):
            execute("BEGIN")
        client.breaker.reset()
        execute("SELECT 1")
        client.breaker.trip(3600)
        with pytest.raises(tripcoil.CircuitOpenError):
            execute("SELECT 1")
    assert stock() == 2


def test_only_a_statement_passes_a_probe(connect, clock):
    client = connect(clock=clock)
    client.breaker.trip(1)
    clock.now += 2
    with client.transaction() as execute:
        assert client.breaker.state == "half_open"
        execute("SELECT 1")
        assert client.breaker.state == "closed"


def test_a_connection_that_died_in_the_pool_counts_as_nothing(connect, postgresql):
    client = connect(size=1)
    client.query("SELECT 1")
    postgresql.end_sessions()
    with contextlib.suppress(Exception):
        client.query("SELECT 1")
    assert (client.query("SELECT 1"), client.breaker.stats().failures) == (1, 0)


def test_a_connection_that_is_lost_during_a_statement_fails_once(connect):
    client = connect(size=1)
    client.query("SELECT 1")
    lose = f"SELECT pg_sleep({MOMENT}), pg_terminate_backend(pg_backend_pid()), pg_sleep(60)"
    assert client.module.is_outage(fails(client.query, lose))
    assert counts(client.breaker) == (1, 1)


@pytest.mark.parametrize("then", ["SELECT 1", None], ids=["statement", "commit"])
def test_idling_in_a_transaction_is_the_callers_own_trouble(connect, then):
    client = connect()

    def idle():
        with client.transaction() as execute:
            execute("SET LOCAL idle_in_transaction_session_timeout = 200")
            client.run(asyncio.sleep(0.2 + MOMENT))
            if then:
                execute(then)

    fails(idle)
    assert counts(client.breaker) == (1, 0)


def test_a_stopped_server_opens_the_circuit_until_it_is_back(connect, postgresql, clock):
    client = connect(size=1, timeout=0.5, failure_threshold=2, cooldown=5, clock=clock)
    client.query("SELECT 1")

    def attempt():
        with contextlib.suppress(Exception):
            return client.query("SELECT 1")

    with postgresql.stopped():
        for _ in range(4):
            attempt()
        assert client.breaker.state == "open"
        clock.now += 10
        attempt()
        assert client.breaker.state == "open"

    def is_back():
        clock.now += 10
        return attempt()

    wait_for(is_back)
    assert client.breaker.state == "closed"


@only(*sorted(sql_clients.ALL.keys() - {"django"}))
def test_a_pool_that_the_caller_emptied_is_no_outage_and_a_rejection_skips_its_queue(connect):
    client = connect(size=1, timeout=0.5)
    with client.borrowed():
        assert not client.module.is_outage(fails(client.query, "SELECT 1"))
        assert counts(client.breaker) == (0, 0)
        client.breaker.trip()
        with pytest.raises(client.module.CircuitOpenError):
            client.query("SELECT 1")


@only("sqlalchemy-psycopg", "psycopg", "django-pool")
def test_a_pool_that_stuck_statements_emptied_is_an_outage(connect, postgresql, stock):
    client = connect(size=1, timeout=0.5, failure_threshold=2)
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
    with ThreadPoolExecutor(1) as threads, psycopg.connect(client.dsn) as migration:
        migration.execute("LOCK TABLE stock")
        stuck = threads.submit(client.query, "SELECT n FROM stock")
        wait_for(lambda: postgresql.tell(waiting) == "1")
        for _ in range(2):
            assert client.module.is_outage(fails(client.query, "SELECT 1"))
        assert client.breaker.state == "open"
    assert stuck.result() == 0


def test_clients_of_one_database_share_its_breaker(connect):
    first, second, other = connect(), connect(), connect(database="template1")
    first.breaker.trip()
    with pytest.raises(tripcoil.CircuitOpenError):
        second.query("SELECT 1")
    assert other.query("SELECT 1") == 1


@pytest.fixture(scope="module")
def pgbouncer(postgresql):
    server = PgBouncer(postgresql, default_pool_size=1, query_wait_timeout=1)
    yield server
    server.close()


@only("sqlalchemy-psycopg", "sqlalchemy-psycopg2", "asyncpg", "django")
def test_a_pooler_that_has_no_server_to_give_is_an_outage(connect, pgbouncer):
    client = connect(pgbouncer)
    with psycopg.connect(client.dsn) as holder:
        holder.execute("SELECT 1")
        assert client.module.is_outage(fails(client.query, "SELECT 1"))
    assert counts(client.breaker) == (0, 1)


def test_in_shadow_a_transaction_is_rejected_once(connect):
    client = connect(shadow=True)
    client.query("SELECT 1")
    client.breaker.force_open()
    assert client.query("SELECT 1", "SELECT 2") == 2
    stats = client.breaker.stats()
    assert (stats.rejected, stats.shadow_successes, stats.shadow_failures) == (1, 1, 0)
