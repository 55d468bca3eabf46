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
