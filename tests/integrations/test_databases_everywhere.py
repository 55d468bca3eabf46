"""Guarding every database client of a process. It patches libraries, so each test has a process."""

import subprocess
import sys
import textwrap

import pytest

from ..servers import free_port, redis_cluster
from .databases import PASSWORD

PRELUDE = """
import asyncio, contextlib, importlib, sys
import asyncpg, django, django.conf, psycopg, psycopg_pool, redis, redis.asyncio, sqlalchemy
import tripcoil
from sqlalchemy.ext.asyncio import create_async_engine

DSN, PORT, PASSWORD, REDIS, DEAD = sys.argv[1:]
group = tripcoil.Group("all", failure_threshold=100)

def guard_all():
    names = "sqlalchemy", "django", "psycopg", "asyncpg", "redis"
    return [importlib.import_module(f"tripcoil.{name}")._guard_all(group=group) for name in names]

def counts():
    stats = [group[key].stats() for key in group]
    return sum(each.successes for each in stats), sum(each.failures for each in stats)

def url(driver):
    return DSN.replace("postgresql", f"postgresql+{driver}")

def django_cursor(**settings):
    database = dict(NAME="postgres", USER="shop", PASSWORD=PASSWORD, HOST="127.0.0.1", PORT=PORT)
    database |= dict(ENGINE="django.db.backends.postgresql", CONN_HEALTH_CHECKS=True, **settings)
    django.conf.settings.configure(DATABASES={"default": database})
    django.setup()
    return django.db.connection.cursor
"""

# Each makes a client, and a function `call` that runs one statement or command on it.
CLIENTS = {
    "sqlalchemy": """
        engine = sqlalchemy.create_engine(url("psycopg"), pool_pre_ping=True)
        def call():
            with engine.begin() as connection:
                connection.exec_driver_sql("SELECT 1")
    """,
    "sqlalchemy-asyncpg": """
        engine = create_async_engine(url("asyncpg"), pool_pre_ping=True)
        async def call():
            async with engine.begin() as connection:
                await connection.exec_driver_sql("SELECT 1")
    """,
    "django": """
        cursor = django_cursor()
        call = lambda: cursor().execute("SELECT 1") and django.db.close_old_connections()
    """,
    "django-pool": """
        cursor = django_cursor(OPTIONS={"pool": {"min_size": 1}})
        call = lambda: cursor().execute("SELECT 1") and django.db.close_old_connections()
    """,
    "psycopg": """
        def call():
            with psycopg.connect(DSN) as connection:
                connection.execute("SELECT 1")
    """,
    "psycopg-kept": """
        connection = await psycopg.AsyncConnection.connect(DSN, autocommit=True)
        call = lambda: connection.execute("SELECT 1")
    """,
    "psycopg-pool": """
        pool = psycopg_pool.ConnectionPool(DSN, min_size=1, open=True)
        def call():
            with pool.connection() as connection:
                connection.execute("SELECT 1")
    """,
    "asyncpg": """
        connection = await asyncpg.connect(DSN)
        call = lambda: connection.fetch("SELECT 1")
    """,
    "asyncpg-pool": """
        pool = await asyncpg.create_pool(DSN, min_size=1)
        call = lambda: pool.fetch("SELECT 1")
    """,
    "redis": """
        client = redis.Redis(host="127.0.0.1", port=REDIS)
        call = lambda: client.pipeline().get("a").execute()
    """,
    "redis-asyncio": """
        call = lambda: redis.asyncio.Redis(host="127.0.0.1", port=REDIS).get("a")
    """,
}
SCENARIO = """
async def attempt():
    try:
        if inspect.isawaitable(result := call()):
            await result
    except tripcoil.RejectedError:
        return "rejected"
    return "ran"
print(await attempt(), await attempt(), counts())
for key in group:
    group[key].trip()
print(await attempt())
for each in undo:
    each()
print(await attempt(), counts())
"""


@pytest.fixture
def output(postgresql, cache):
    def run(*parts, redis_port=cache.port):
        body = textwrap.indent("\n".join(map(textwrap.dedent, parts)), "    ")
        ending = "sys.stdout.flush(); os._exit(0)"  # without closing anything
        program = f"import inspect, os{PRELUDE}async def main():\n{body}\n    {ending}\n"
        dsn = postgresql.dsn
        given = map(str, (dsn, postgresql.port, PASSWORD, redis_port, free_port()))
        command = [sys.executable, "-c", f"{program}asyncio.run(main())", *given]
        environment = {"DJANGO_ALLOW_ASYNC_UNSAFE": "1"}
        return subprocess.check_output(command, text=True, env=environment).splitlines()

    return run


@pytest.mark.parametrize("order", [1, -1], ids=["made before", "made after"])
@pytest.mark.parametrize("client", CLIENTS)
def test_a_call_counts_once_and_can_be_rejected_until_it_is_undone(output, client, order):
    steps = [CLIENTS[client], "undo = guard_all()"][::order]
    assert output(*steps, SCENARIO) == ["ran ran (2, 0)", "rejected", "ran (2, 0)"]


def test_a_failure_to_connect_counts_once(output):
    program = """
        guard_all()
        dead = DSN.replace(PORT, DEAD)
        engine = sqlalchemy.create_engine(url("psycopg").replace(PORT, DEAD))
        for connect in (engine.connect, lambda: psycopg.connect(dead)):
            with contextlib.suppress(sqlalchemy.exc.OperationalError, psycopg.OperationalError):
                connect()
        for connect in (asyncpg.connect, psycopg.AsyncConnection.connect):
            with contextlib.suppress(OSError, psycopg.OperationalError):
                await connect(dead)
        print(counts(), len(group))
    """
    assert output(program) == ["(0, 4) 1"]


def test_a_programs_own_guard_keeps_its_settings(output):
    program = """
        guard_all()
        engine = sqlalchemy.create_engine(url("psycopg"))
        connection, client = psycopg.connect(DSN), redis.Redis(host="127.0.0.1", port=REDIS)
        def call():
            engine.connect().exec_driver_sql("SELECT 1"), connection.execute("SELECT 1")
            client.get("a")
        call()
        own = tripcoil.Group("own")
        tripcoil.sqlalchemy.guard(engine, group=own)
        tripcoil.psycopg.guard(connection, group=own)
        tripcoil.redis.guard(client, group=own)
        call()
        print(counts(), sum(own[key].stats().successes for key in own))
    """
    assert output(program) == ["(3, 0) 3"]


def test_a_clusters_own_clients_do_not_count_a_call_again(output):
    (node,) = redis_cluster("0 16383")
    program = """
        guard_all()
        cluster = redis.RedisCluster(host="127.0.0.1", port=int(REDIS))
        before = counts()[0]
        cluster.get("a"), cluster.pipeline().get("a").execute()
        print(counts()[0] - before, len(group))
    """
    try:
        assert output(program, redis_port=node.port) == ["2 1"]
    finally:
        node.close()


def test_a_client_that_cannot_be_guarded_still_works(output):
    program = """
        import logging, tripcoil.redis
        logging.basicConfig(stream=sys.stdout, format="%(message)s")
        tripcoil.redis._guard_all(cooldown=-1)
        client = redis.Redis(host="127.0.0.1", port=REDIS)
        print(client.ping(), client.ping())
    """
    warning, replies = output(program)
    assert (warning.startswith("tripcoil leaves a Redis unguarded"), replies) == (True, "True True")
