"""Under `tripcoil run`, databases whose settings name no host are still apart in the store."""

import sys
from pathlib import Path

import pytest

import tripcoil

# Each reaches for a database that is not there, by a socket's folder or a file.
REPORT = """
import asyncio, tripcoil
{}
try:
    result = connect()
    asyncio.iscoroutine(result) and asyncio.run(result)
except Exception as error:
    print(isinstance(error, tripcoil.RejectedError))
"""
ENGINE = "import os, sqlalchemy; connect = sqlalchemy.create_engine({}).connect"
DJANGO = """
import django.conf, django.db
database = dict(ENGINE="django.db.backends.{}", NAME="missing/shop")
django.conf.settings.configure(DATABASES=dict(default=database))
connect = django.db.connection.cursor
"""
CLIENTS = {
    "sqlalchemy-file": ENGINE.format("'sqlite:///missing/shop'"),
    "sqlalchemy-pghost": ENGINE.format("'postgresql+psycopg:///shop'"),
    "sqlalchemy-arguments": ENGINE.format(
        "'postgresql+psycopg:///shop', connect_args={'host': os.environ.pop('PGHOST')}"
    ),
    "sqlalchemy-mysql": ENGINE.format(
        "'mysql+pymysql:///shop', connect_args={'unix_socket': os.path.abspath('mysql')}"
    ),
    "django-file": DJANGO.format("sqlite3"),
    "django-pghost": DJANGO.format("postgresql"),
    "psycopg": "import psycopg; connect = lambda: psycopg.connect('dbname=shop')",
    "asyncpg": "import asyncpg; connect = lambda: asyncpg.connect(database='shop')",
}


@pytest.fixture
def is_rejected(launch, monkeypatch, tmp_path):
    """Makes one call in a folder, and then opens every breaker in the store."""

    def is_rejected(client, folder):
        Path(folder).mkdir(exist_ok=True)
        monkeypatch.setenv("PGHOST", str(tmp_path / folder))
        command = [sys.executable, "-c", REPORT.format(client)]
        done = launch(*command, options=["--store", tmp_path / "store"], cwd=folder)
        store = tripcoil.Store(tmp_path / "store")
        for name in store.names():
            store.get(name).force_open()
        return {"True\n": True, "False\n": False}[done.stdout]

    return is_rejected


@pytest.mark.parametrize("client", CLIENTS)
def test_an_outage_is_shared_only_with_the_same_database(is_rejected, client):
    assert [is_rejected(CLIENTS[client], folder) for folder in "aab"] == [False, True, False]


def test_a_database_that_a_programs_creator_hides_stays_out_of_the_store(is_rejected):
    client = ENGINE.format("'sqlite://', creator=lambda: __import__('sqlite3').connect('no/db')")
    assert [is_rejected(client, folder) for folder in "ab"] == [False, False]


@pytest.mark.parametrize(
    "client",
    [
        ENGINE.format("'postgresql+psycopg://', connect_args={'conninfo': 'host=' + os.getcwd()}"),
        ENGINE.format("'postgresql+psycopg://'")
        + "\ndef aim(dialect, record, args, given): given['host'] = os.getcwd()"
        + "\nsqlalchemy.event.listen(connect.__self__, 'do_connect', aim)",
    ],
    ids=["string", "listener"],
)
def test_so_does_one_that_a_connection_string_or_a_listener_picks(is_rejected, client):
    client = "import os; del os.environ['PGHOST']\n" + client
    assert [is_rejected(client, folder) for folder in "ab"] == [False, False]


def test_a_creator_may_use_a_variable_that_is_set_after_the_guard(python):
    program = """
        import sqlalchemy, sqlite3, tripcoil.sqlalchemy

        def main():
            engine = sqlalchemy.create_engine("sqlite://", creator=lambda: connection)
            tripcoil.sqlalchemy.guard(engine)
            connection = sqlite3.connect(":memory:")
            print(engine.connect().exec_driver_sql("select 1").scalar())

        main()
    """
    assert python(program, alone=True).stdout == "1\n"
