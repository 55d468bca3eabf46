"""What is particular to tripcoil.psycopg. test_sql_clients.py has the rest."""

import psycopg
import pytest
import sqlalchemy
from psycopg_pool import ConnectionPool

import tripcoil.sqlalchemy
from tripcoil.psycopg import CircuitOpenError, guard, is_outage

from .databases import PASSWORD, counts


@pytest.fixture
def guarded(dsn, postgresql, clock):
    with psycopg.connect(dsn, autocommit=True) as connection:
        connection.execute("CREATE TEMP TABLE t (n int)")
        group = guard(connection, failure_threshold=100, clock=clock)
        yield connection, group[f"127.0.0.1:{postgresql.port}/postgres"]


def copy_in(connection):
    with connection.cursor().copy("COPY t FROM STDIN") as copy:
        copy.write_row([1])


def copy_out(connection):
    with connection.cursor().copy("COPY (SELECT 1) TO STDOUT") as copy:
        list(copy)


def pipeline(connection):
    with connection.pipeline():
        connection.execute("SELECT 1")
        connection.execute("SELECT 2")


def named_cursor(connection):
    with connection.transaction(), connection.cursor("rows") as cursor:
        list(cursor.execute("SELECT generate_series(1, 500)"))


@pytest.mark.parametrize(
    "work",
    [
        lambda connection: connection.execute(query="SELECT 1"),
        lambda connection: psycopg.ClientCursor(connection).execute("SELECT %s", [1]),
        lambda connection: connection.cursor().executemany("INSERT INTO t VALUES (%s)", [[1], [2]]),
        lambda connection: list(connection.cursor().stream("SELECT generate_series(1, 5)")),
        copy_in,
        copy_out,
        pipeline,
        named_cursor,
    ],
)
def test_every_way_to_run_a_statement_is_one_call_and_can_be_a_probe(guarded, clock, work):
    connection, breaker = guarded
    work(connection)
    assert counts(breaker) == (1, 0)
    breaker.trip(1)
    with pytest.raises(psycopg.OperationalError, match="is open"):
        work(connection)
    clock.now += 2
    work(connection)
    assert breaker.state == "closed"


def test_a_timeout_in_a_stream_or_a_pipeline_fails_once(guarded):
    connection, breaker = guarded
    connection.execute("SET statement_timeout = 50")
    with pytest.raises(psycopg.errors.QueryCanceled):
        list(connection.cursor().stream("SELECT pg_sleep(60)"))
    with pytest.raises(psycopg.errors.QueryCanceled), connection.pipeline():
        connection.execute("SELECT pg_sleep(60)")
    assert counts(breaker) == (1, 2)


def test_the_callers_own_trouble_is_no_failure(guarded):
    def rows():
        yield [1]
        raise ConnectionResetError

    connection, breaker = guarded
    with pytest.raises(ConnectionResetError) as caught:
        connection.cursor().executemany("INSERT INTO t VALUES (%s)", rows())
    assert not is_outage(caught.value)
    with pytest.raises(ConnectionResetError), connection.cursor().copy("COPY t FROM STDIN") as copy:
        for row in rows():
            copy.write_row(row)
    stream = connection.cursor().stream("SELECT generate_series(1, 99999999)")
    next(stream)
    stream.close()
    assert list(connection.notifies(timeout=0.01)) == []
    cursor = connection.cursor()
    connection.close()
    with pytest.raises(psycopg.OperationalError):
        cursor.execute("SELECT 1")
    assert breaker.stats().failures == 0


def test_other_connections_are_left_alone(guarded, dsn):
    guarded[1].trip()
    with psycopg.connect(dsn) as other:
        assert other.execute("SELECT 1").fetchone() == (1,)


def test_a_pools_own_checks_are_no_calls(dsn):
    with ConnectionPool(dsn, min_size=1, check=ConnectionPool.check_connection) as pool:
        group = guard(pool)
        for _ in range(2):
            with pool.connection() as connection:
                connection.execute("SELECT 1")
    assert [counts(group[key]) for key in group] == [(2, 0)]


def test_a_statement_counts_once_under_sqlalchemy(dsn, postgresql):
    def connect():
        connection = psycopg.connect(dsn)
        inner.append(guard(connection, name="inner"))
        return connection

    inner, engine = [], sqlalchemy.create_engine(postgresql.url("psycopg"), creator=connect)
    outer, key = tripcoil.sqlalchemy.guard(engine), f"127.0.0.1:{postgresql.port}/postgres"
    engine.connect().close()
    inner[0][key].trip()
    with engine.begin() as connection:
        connection.exec_driver_sql("SELECT 1")
    engine.dispose()
    assert (counts(outer[key]), counts(inner[0][key])) == ((1, 0), (0, 0))


def test_a_pools_key_has_no_password():
    pool = ConnectionPool(
        f"host=127.0.0.1 password={PASSWORD} target_session_attrs=standby",
        kwargs={"port": 1, "dbname": "shop"},
        open=False,
    )
    guard(pool)["127.0.0.1:1/shop?standby"].trip()
    with pytest.raises(CircuitOpenError):
        pool.getconn()


def test_misuse_gets_a_clear_error(guarded, dsn):
    for wrong in (dsn, psycopg, guarded[0].cursor()):
        with pytest.raises(TypeError, match="must be a psycopg connection or pool") as caught:
            guard(wrong)
        assert PASSWORD not in str(caught.value)
    with pytest.raises(ValueError, match="already guarded"):
        guard(guarded[0])
