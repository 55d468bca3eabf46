import asyncio
import inspect
import os

import pytest

import tripcoil._clients.stream
from tripcoil._clients import keep_alive, sharing

from ..servers import Redis, refusing_port
from .clients import ALL
from .databases import PostgreSQL
from .scripted import Scripted
from .server import Server

PROVIDERS = ("AWS_", "OPENAI_", "ANTHROPIC_")


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith(("_proxy", "_ca_bundle")) or name.startswith(PROVIDERS):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)


@pytest.fixture(autouse=True)
def forget_guards():
    """No test meets another's breakers. Calling this gives the next guard new ones too."""

    def forget():
        sharing._kept.clear()
        sharing._in_use.clear()

    yield forget
    forget()


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """An unread body waits until a test says otherwise, however slow the machine."""

    def set_to(seconds):
        monkeypatch.setattr(tripcoil._clients.stream, "PATIENCE", seconds)

    set_to(3600)
    return set_to


@pytest.fixture(autouse=True)
def time_for_connections(monkeypatch):
    """No HTTP connection has been idle until a test says so, however slow the machine."""
    stopped = Clock()
    monkeypatch.setattr(keep_alive, "monotonic", stopped)
    return stopped


@pytest.fixture
def serve(request):
    def start(tls=None):
        server = Server(tls)
        request.addfinalizer(server.stop)
        return server

    return start


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def scripted():
    server = Scripted()
    yield server
    server.stop()


@pytest.fixture
def refused():
    with refusing_port() as port:
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(params=ALL)
def kind(request):
    return request.param


@pytest.fixture
def connect(kind, request):
    def make(**options):
        client = kind(**options)
        request.addfinalizer(client.close)
        return client

    return make


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture(scope="session")
def postgresql():
    with PostgreSQL() as server:
        yield server


@pytest.fixture
def dsn(postgresql):
    return postgresql.dsn


@pytest.fixture(scope="module")
def cache():
    with Redis() as server:
        yield server


@pytest.fixture
def run():
    """Gives the result of a blocking client's call or an asyncio client's, alike."""

    async def result_of(awaitable):
        return await awaitable

    with asyncio.Runner() as runner:
        yield lambda value: runner.run(result_of(value)) if inspect.isawaitable(value) else value
