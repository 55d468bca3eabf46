"""What is particular to tripcoil.asyncpg. test_sql_clients.py has the rest."""

import asyncio

import asyncpg
import pytest

from tripcoil.asyncpg import CircuitOpenError, guard, is_outage

from ..servers import free_port
from .databases import PASSWORD, counts


@pytest.fixture
def guarded(dsn, postgresql, run):
    connection = run(asyncpg.connect(dsn))
    run(connection.execute("CREATE TEMP TABLE t (n int)"))
    group = guard(connection, failure_threshold=100)
    yield connection, group[f"127.0.0.1:{postgresql.port}/postgres"]
    run(connection.close())


async def discard(data):
    pass


@pytest.mark.parametrize(
    "work",
    [
        lambda connection: connection.execute("SELECT 1"),
        lambda connection: connection.fetch(query="SELECT 1"),
        lambda connection: connection.fetchrow("SELECT $1::int", 1),
        lambda connection: connection.fetchmany("SELECT $1::int", [[1], [2]]),
        lambda connection: connection.executemany("INSERT INTO t VALUES ($1)", [[1], [2]]),
        lambda connection: connection.prepare("SELECT 1"),
        lambda connection: connection.copy_records_to_table("t", records=[[1]]),
        lambda connection: connection.copy_from_query("SELECT 1", output=discard),
    ],
)
def test_every_way_to_run_a_statement_is_one_call(guarded, run, work):
    connection, breaker = guarded
    run(work(connection))
    assert counts(breaker) == (1, 0)
    breaker.trip()
    with pytest.raises(ConnectionRefusedError, match="is open"):
        run(work(connection))


def test_a_prepared_statement_is_guarded(guarded, run):
    connection, breaker = guarded
    prepared = run(connection.prepare("SELECT 1"))
    assert (run(prepared.fetchval()), counts(breaker)) == (1, (2, 0))
    breaker.trip()
    with pytest.raises(asyncpg.PostgresConnectionError, match="is open"):
        run(prepared.fetchval())


def test_a_transaction_that_began_with_a_cursor_may_finish(guarded, run):
    connection, breaker = guarded

    async def work():
        async with connection.transaction():
            async for row in connection.cursor("SELECT generate_series(1, 3)"):
                breaker.trip()
                await connection.execute("INSERT INTO t VALUES ($1)", row[0])

    run(work())
    breaker.reset()
    assert run(connection.fetchval("SELECT sum(n) FROM t")) == 6


def test_a_timeout_fails_but_the_callers_own_trouble_does_not(guarded, run):
    async def source(error):
        yield b"1\n"
        raise error

    connection, breaker = guarded
    for error in (ConnectionResetError, TimeoutError):
        with pytest.raises((error, asyncpg.QueryCanceledError)):
            run(connection.copy_to_table("t", source=source(error)))
    with pytest.raises(asyncpg.DataError):
        run(connection.fetchval("SELECT $1::int", "connection failed"))
    with pytest.raises(TimeoutError):
        run(asyncio.wait_for(connection.execute("SELECT pg_sleep(60)"), 0.05))
    assert breaker.stats().failures == 0
    with pytest.raises(TimeoutError) as caught:
        run(connection.execute("SELECT pg_sleep(60)", timeout=0.05))
    assert (is_outage(caught.value), breaker.stats().failures) == (True, 1)


def test_a_pool_that_stuck_statements_emptied_is_an_outage(dsn, run):
    async def scenario():
        async with asyncpg.create_pool(dsn, min_size=1, max_size=1) as pool:
            group = guard(pool, failure_threshold=1)
            stuck = asyncio.ensure_future(pool.execute("SELECT pg_sleep(60)"))
            await asyncio.sleep(0.05)
            with pytest.raises(TimeoutError):
                await pool.acquire(timeout=0.05)
            with pytest.raises(CircuitOpenError):
                await pool.fetchval("SELECT 1")
            stuck.cancel()
        return [counts(group[key]) for key in group]

    assert run(scenario()) == [(0, 1)]


def test_a_pool_is_guarded_before_it_connects_and_its_key_has_no_password(run):
    port = free_port()

    async def scenario(*args, **options):
        pool = asyncpg.create_pool(*args, min_size=1, **options)
        group = guard(pool, name=f"{len(args)}")
        with pytest.raises(ConnectionRefusedError):
            await pool
        return {key: counts(group[key]) for key in group}

    expected = {f"127.0.0.1:{port}/shop": (0, 1)}
    assert run(scenario(f"postgresql://shop:{PASSWORD}@127.0.0.1:{port}/shop")) == expected
    assert run(scenario(host="127.0.0.1", port=port, user="shop", database="shop")) == expected


def test_misuse_gets_a_clear_error(guarded, dsn):
    with pytest.raises(TypeError, match="must be an asyncpg Connection or Pool") as caught:
        guard(dsn)
    assert PASSWORD not in str(caught.value)
    with pytest.raises(ValueError, match="already guarded"):
        guard(guarded[0])


def test_a_renamed_private_method_is_refused_with_the_version(dsn, run, monkeypatch):
    connection = run(asyncpg.connect(dsn))
    monkeypatch.delattr(asyncpg.Pool, "_acquire")
    with pytest.raises(RuntimeError, match=f"asyncpg {asyncpg.__version__}"):
        guard(connection)
    run(connection.close())
