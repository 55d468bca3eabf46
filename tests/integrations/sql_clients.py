"""Each guarded SQL client behind one blocking interface, so that one test serves them all."""

import contextlib
import itertools

import asyncpg
import django.conf
import django.db
import psycopg_pool
import pytest
import sqlalchemy
from django.apps import apps
from django.db import transaction
from django.db.utils import ConnectionHandler
from sqlalchemy.ext.asyncio import create_async_engine
from sqlalchemy.util import greenlet_spawn

import tripcoil.asyncpg
import tripcoil.django
import tripcoil.psycopg
import tripcoil.sqlalchemy

from .databases import PASSWORD


@pytest.fixture
def django_settings(monkeypatch):
    """Django's defaults and no guard, for one test. Both are otherwise for a process's life."""
    before = django.conf.settings._wrapped
    django.conf.settings._wrapped = django.conf.UserSettingsHolder(django.conf.global_settings)
    monkeypatch.setattr(apps, "ready", True)
    monkeypatch.setattr(tripcoil.django, "_policies", {})
    yield
    django.conf.settings._wrapped = before


class Client:
    """A pool of `size` connections, which waits `timeout` for one, and its guard's `options`."""

    def __init__(self, server, run, size=2, timeout=60, database="postgres", **options):
        self.run, self.size, self.timeout = run, size, timeout
        self.server, self.database = server, database
        self.dsn = server.url("", database=database).replace("+", "")
        self.group = self.open(options)
        self.breaker = self.group[f"127.0.0.1:{server.port}/{database}"]

    @contextlib.contextmanager
    def entered(self, manager):
        """`with`, or `async with`."""
        names = ("__aenter__", "__aexit__") if self.is_async else ("__enter__", "__exit__")
        enter, leave = (getattr(manager, name) for name in names)
        value = self.run(enter())
        try:
            yield value
        except BaseException as error:
            with contextlib.suppress(Exception):  # a dead connection's, which hides the first
                self.run(leave(type(error), error, error.__traceback__))
            raise
        self.run(leave(None, None, None))

    @contextlib.contextmanager
    def transaction(self):
        """Gives a function that runs a statement in it."""
        with self.borrowed() as connection, self.entered(self.begin(connection)):
            yield lambda sql: self.execute(connection, sql)

    def query(self, *statements):
        with self.transaction() as execute:
            return [execute(each) for each in statements][-1]


class SQLAlchemy(Client):
    module = tripcoil.sqlalchemy
    driver, is_async = "psycopg", False

    def open(self, options):
        make = create_async_engine if self.is_async else sqlalchemy.create_engine
        url = self.server.url(self.driver, database=self.database)
        self.engine = make(url, pool_size=self.size, max_overflow=0, pool_timeout=self.timeout)
        return self.module.guard(self.engine, **options)

    def borrowed(self):
        return self.entered(self.engine.connect())

    def begin(self, connection):
        return connection.begin_nested() if connection.in_transaction() else connection.begin()

    @contextlib.contextmanager
    def autocommit(self):
        with self.borrowed() as connection:
            self.run(connection.execution_options(isolation_level="AUTOCOMMIT"))
            yield lambda sql: self.execute(connection, sql)

    def execute(self, connection, sql):
        result = self.run(connection.exec_driver_sql(sql))
        return result.scalar() if result.returns_rows else None

    def close(self):
        engine = getattr(self.engine, "sync_engine", self.engine)
        self.run(greenlet_spawn(engine.dispose))


class SQLAlchemyPsycopg2(SQLAlchemy):
    driver = "psycopg2"


class SQLAlchemyAsyncpg(SQLAlchemy):
    driver, is_async = "asyncpg", True


class Psycopg(Client):
    module = tripcoil.psycopg
    kind, is_async = psycopg_pool.ConnectionPool, False

    def open(self, options):
        self.pool = self.kind(self.dsn, min_size=self.size, timeout=self.timeout, open=False)
        group = self.module.guard(self.pool, **options)
        self.run(self.pool.open(wait=True))
        return group

    def borrowed(self):
        return self.entered(self.pool.connection())

    def begin(self, connection):
        return connection.transaction()

    @contextlib.contextmanager
    def autocommit(self):
        with self.borrowed() as connection:
            self.run(connection.set_autocommit(True))
            yield lambda sql: self.execute(connection, sql)

    def execute(self, connection, sql):
        cursor = self.run(connection.execute(sql))
        return self.run(cursor.fetchone())[0] if cursor.description else None

    def close(self):
        self.run(self.pool.close())


class AsyncPsycopg(Psycopg):
    kind, is_async = psycopg_pool.AsyncConnectionPool, True


class Asyncpg(Client):
    module = tripcoil.asyncpg
    is_async = True

    def open(self, options):
        async def create():
            return await asyncpg.create_pool(self.dsn, min_size=0, max_size=self.size)

        self.pool = self.run(create())
        return self.module.guard(self.pool, **options)

    def borrowed(self):
        return self.entered(self.pool.acquire(timeout=self.timeout))

    def begin(self, connection):
        return connection.transaction()

    @contextlib.contextmanager
    def autocommit(self):
        with self.borrowed() as connection:
            yield lambda sql: self.execute(connection, sql)

    def execute(self, connection, sql):
        return self.run(connection.fetchval(sql))

    def close(self):
        self.pool.terminate()


class Django(Client):
    """With kept connections. Each borrower gets one of its own, as each thread does."""

    module = tripcoil.django
    is_async = False
    aliases = (f"database{number}" for number in itertools.count())

    def extra_settings(self):
        return {"CONN_MAX_AGE": None}

    def open(self, options):
        self.alias, self.idle = next(self.aliases), []
        given = {"ENGINE": "django.db.backends.postgresql", "NAME": self.database, "USER": "shop"}
        given |= {"PASSWORD": PASSWORD, "HOST": "127.0.0.1", "PORT": self.server.port}
        handler = ConnectionHandler({"default": given | self.extra_settings()})
        django.db.connections.settings[self.alias] = handler.settings["default"]
        return self.module.guard(self.alias, **options)

    @contextlib.contextmanager
    def borrowed(self):
        connections = django.db.connections
        connection = self.idle.pop() if self.idle else connections.create_connection(self.alias)
        connection.inc_thread_sharing()
        try:
            connection.ensure_connection()
            yield connection
        finally:
            connection.close_if_unusable_or_obsolete()
            self.idle.append(connection)

    def begin(self, connection):
        django.db.connections[self.alias] = connection
        return transaction.atomic(self.alias)

    @contextlib.contextmanager
    def autocommit(self):
        with self.borrowed() as connection:
            yield lambda sql: self.execute(connection, sql)

    def execute(self, connection, sql):
        with connection.cursor() as cursor:
            cursor.execute(sql)
            return cursor.fetchone()[0] if cursor.description else None

    def close(self):
        for connection in self.idle:
            connection.close()
            connection.close_pool()
        del django.db.connections.settings[self.alias]


class DjangoPool(Django):
    def extra_settings(self):
        return {"OPTIONS": {"pool": {"min_size": self.size, "timeout": self.timeout}}}


ALL = {
    "sqlalchemy-psycopg": SQLAlchemy,
    "sqlalchemy-psycopg2": SQLAlchemyPsycopg2,
    "sqlalchemy-asyncpg": SQLAlchemyAsyncpg,
    "psycopg": Psycopg,
    "psycopg-asyncio": AsyncPsycopg,
    "asyncpg": Asyncpg,
    "django": Django,
    "django-pool": DjangoPool,
}
