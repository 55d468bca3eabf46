"""tripcoil.guard_all with every client. What happens at an import is in tests/run."""

import asyncio
import importlib
import pickle
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import grpc
import httpx
import httpx2
import openai
import psycopg
import pytest
import redis
import requests
import sqlalchemy

import tripcoil
import tripcoil.fleet
import tripcoil.grpc
import tripcoil.httpx2
import tripcoil.urllib3

from ..servers import Redis, wait_for
from .any_client import CLIENTS, QUESTION, counted
from .scripted import Answer
from .test_grpc import KINDS, Service

GOOD, BAD = Answer(200, {"id": "1"}), Answer(503, {})
GROUPS = {"openai": "openai", "anthropic": "anthropic", "botocore": "dynamodb"}


@pytest.fixture
def guard_all(request):
    def begin(**settings):
        undo = tripcoil.guard_all(**{"failure_threshold": 3} | settings)
        request.addfinalizer(undo)
        return undo

    return begin


class Subject:
    def __init__(self, name, server, run):
        self.name, self.server, self.run = name, server, run
        self.library = name.partition("-")[0]
        self.group = GROUPS.get(self.library, "http")
        self.made = []

    def make(self):
        self.client, self._call = self.run(CLIENTS[self.name](self.server.url))
        self.made.append(self.client)

    def call(self, answer=GOOD):
        self.server.gives(answer)
        return self.run(self._call())

    def guard(self, **options):
        importlib.import_module(f"tripcoil.{self.library}").guard(self.client, **options)

    def counted(self):
        return counted(self.server.url)


@pytest.fixture(params=CLIENTS)
def subject(request, scripted, run):
    subject = Subject(request.param, scripted, run)
    subject.make()
    yield subject
    for client in subject.made:
        run((getattr(client, "aclose", None) or getattr(client, "close", None) or client.clear)())


def test_a_call_counts_once_at_the_outermost_layer(guard_all, subject):
    subject.call()
    guard_all()
    assert (subject.call(), subject.call(BAD)) == (200, 503)
    subject.make()
    assert (subject.call(), subject.call(BAD)) == (200, 503)
    assert subject.counted() == {subject.group: (2, 2)}


def test_clients_made_for_each_request_are_rejected_with_the_librarys_error(guard_all, subject):
    guard_all()
    for _ in range(3):
        subject.call(BAD)
        subject.make()
    with pytest.raises(importlib.import_module(f"tripcoil.{subject.library}").CircuitOpenError):
        subject.call()
    assert len(subject.server.requests) == 3


def test_a_programs_earlier_guard_keeps_its_settings(guard_all, subject):
    subject.guard(name="own", failure_threshold=9)
    guard_all()
    assert [subject.call(BAD) for _ in range(5)] == [503] * 5
    assert subject.counted() == {"own": (0, 5)}


def test_a_programs_later_guard_takes_over_and_outlasts_the_undoing(guard_all, subject):
    undo = guard_all()
    subject.call()
    subject.guard(name="own")
    subject.call()
    undo()
    subject.call()
    assert subject.counted() == {subject.group: (1, 0), "own": (2, 0)}


def test_it_is_undone_and_can_begin_again(guard_all, subject):
    undo = guard_all(failure_threshold=1)
    subject.call(BAD)
    undo()
    undo()
    assert subject.call() == 200
    assert subject.counted() == {subject.group: (0, 1)}
    guard_all()
    subject.call()
    assert subject.counted() == {subject.group: (1, 1)}


def test_a_skipped_library_is_not_counted_by_the_one_below_it(guard_all, subject):
    guard_all(skip=[subject.library])
    assert subject.call(BAD) == 503
    assert subject.counted() == {}


@pytest.mark.parametrize("subject", ["openai", "anthropic", "botocore"], indirect=True)
def test_threads_that_meet_a_new_client_at_once_count_once_each(guard_all, subject, request):
    interval = sys.getswitchinterval()
    request.addfinalizer(lambda: sys.setswitchinterval(interval))
    sys.setswitchinterval(1e-5)
    guard_all()
    together = threading.Barrier(4)
    with ThreadPoolExecutor(4) as threads:
        statuses = list(threads.map(lambda _: (together.wait(), subject.call())[1], range(4)))
    assert statuses == [200] * 4
    assert sum(successes for successes, _ in subject.counted().values()) == 4
    before = subject.counted()[subject.group][0]
    subject.call()
    assert subject.counted()[subject.group] == (before + 1, 0)


def test_module_level_calls_share_a_breaker(guard_all, server):
    guard_all()
    requests.get(server.url)
    httpx.get(server.url, verify=False)
    importlib.import_module("urllib3").request("GET", server.url)
    assert counted(server.url) == {"http": (3, 0)}


def test_secrets_in_a_url_reach_no_name_error_or_log(guard_all, refused, caplog):
    guard_all(failure_threshold=1)
    url = refused.replace("//", "//me:secret@") + "/secret?token=secret"
    for _ in range(2):
        with pytest.raises(requests.ConnectionError) as caught:
            requests.get(url)
    assert caught.value.name == f"http[{refused}]"
    stats = [each.stats() for each in tripcoil.breakers() if each.name == caught.value.name]
    assert "secret" not in f"{caught.value} {caplog.text} {stats}"


@pytest.mark.parametrize("is_early", [True, False])
def test_a_guard_on_a_lower_layer_is_the_only_one(guard_all, scripted, is_early):
    scripted.gives(GOOD)
    guard_all()
    client, call = CLIENTS["openai"](scripted.url)
    session, get = CLIENTS["requests"](scripted.url)
    if not is_early:
        assert (call(), get()) == (200, 200)
    tripcoil.httpx2.guard(client._client, name="own")
    tripcoil.urllib3.guard(session.get_adapter(scripted.url).poolmanager, name="own")
    assert (call(), get()) == (200, 200)
    earlier = {} if is_early else {"openai": (1, 0), "http": (1, 0)}
    assert counted(scripted.url) == {"own": (2, 0)} | earlier


def test_an_sdks_copies_and_its_token_provider_count_apart(guard_all, scripted, server):
    scripted.gives(GOOD)
    guard_all()
    client = openai.OpenAI(
        api_key=lambda: httpx2.get(server.url, verify=False).text, base_url=scripted.url
    )
    client.chat.completions.create(**QUESTION)
    client.with_options(timeout=9).chat.completions.create(**QUESTION)
    assert counted(scripted.url) == {"openai": (2, 0)}
    assert counted(server.url) == {"http": (2, 0)}


def test_an_application_in_the_process_is_no_server_and_its_own_calls_count(guard_all, server):
    def application(environ, start):
        start("503 Unavailable", [])
        return [requests.get(server.url).content]

    guard_all()
    httpx.Client(transport=httpx.WSGITransport(application)).get("http://inside.test")
    assert (counted("inside.test"), counted(server.url)) == ({}, {"http": (1, 0)})


def test_aiobotocores_calls_are_not_judged_as_plain_http(guard_all, server, monkeypatch):
    # The real one pins a release of botocore. It sends through aiohttp, as this does.
    sdk = types.ModuleType("aiobotocore")
    exec("async def send(session, url): return (await session.get(url)).status", vars(sdk))
    monkeypatch.setitem(sys.modules, "aiobotocore", sdk)

    async def main():
        async with aiohttp.ClientSession() as session:
            assert await sdk.send(session, f"{server.url}/status/503") == 503
            await (await session.get(server.url)).read()

    guard_all()
    asyncio.run(main())
    assert counted(server.url) == {"http": (1, 0)}


def test_a_sessions_middlewares_still_run(guard_all, server):
    seen = []

    async def note(request, handler):
        seen.append(request.method)
        return await handler(request)

    async def main():
        async with aiohttp.ClientSession(middlewares=[note]) as session:
            await (await session.get(server.url)).read()
            await (await session.post(server.url, middlewares=())).read()

    guard_all()
    asyncio.run(main())
    assert (seen, counted(server.url)) == (["GET"], {"http": (2, 0)})


def test_a_session_and_its_response_can_still_be_pickled(guard_all, server):
    guard_all()
    session = requests.Session()
    response = pickle.loads(pickle.dumps(session.get(server.url)))
    assert pickle.loads(pickle.dumps(session)).get(server.url).content == response.content


@pytest.fixture
def service():
    service = Service()
    yield service
    service.stop()


@pytest.mark.parametrize("is_own", [False, True])
@pytest.mark.parametrize("package", [grpc, grpc.aio])
@pytest.mark.parametrize("kind", KINDS)
def test_grpc_stubs_that_exist_already_count_once(guard_all, service, kind, package, is_own):
    async def call(stub, script):
        answer = stub(iter([script]) if kind.startswith("stream") else script)
        if kind.endswith("unary"):
            return answer if package is grpc else await answer
        return b"".join(answer if package is grpc else [each async for each in answer])

    async def main():
        channel = package.insecure_channel(service.address)
        if is_own:
            tripcoil.grpc.guard(channel, name=f"own:{service.address}", failure_threshold=1)
        stub = getattr(channel, kind)(f"/shop.Prices/{kind}")
        guard_all(failure_threshold=1)
        assert await call(stub, b"say") == b"hello"
        for expected in (grpc.RpcError, tripcoil.grpc.CircuitOpenError):
            with pytest.raises(expected) as caught:
                await call(stub, b"UNAVAILABLE")
            assert caught.value.code() is grpc.StatusCode.UNAVAILABLE
            await asyncio.sleep(0)
        if closing := channel.close():
            await closing

    asyncio.run(main())
    assert counted(service.address) == {f"{'own' if is_own else 'grpc'}:{service.address}": (1, 1)}


def test_a_grpc_future_and_a_call_with_its_metadata_count(guard_all, service):
    guard_all()
    with grpc.insecure_channel(service.address) as channel:
        stub = channel.unary_unary("/shop.Prices/unary_unary")
        assert stub.future(b"say").result() == b"hello"
        assert stub.with_call(request=b"say")[1].code() is grpc.StatusCode.OK
    assert counted(service.address) == {f"grpc:{service.address}": (2, 0)}


@pytest.mark.parametrize(("skip", "calls"), [((), 1), (["psycopg"], 1), (["sqlalchemy"], 0)])
def test_sqlalchemy_over_psycopg_counts_once_unless_skipped(guard_all, postgresql, skip, calls):
    guard_all(skip=skip)
    engine = sqlalchemy.create_engine(postgresql.url("psycopg"))
    with engine.connect() as connection:
        connection.exec_driver_sql("SELECT 1")
    engine.dispose()
    assert counted(f":{postgresql.port}/") == ({"sql": (1, 0)} if calls else {})


def test_a_warning_repeats_no_password(guard_all, caplog):
    guard_all()
    with pytest.raises(psycopg.ProgrammingError, match="secret"):
        psycopg.connect("host=127.0.0.1 password=my secret")
    assert "secret" not in caplog.text


def test_the_fleets_own_client_is_left_alone(guard_all, request):
    server = Redis()
    request.addfinalizer(server.close)
    guard_all()
    client = redis.Redis("127.0.0.1", server.port)
    client.ping()
    breaker = tripcoil.Breaker("in a fleet")
    with tripcoil.fleet.Sync(client, interval=0.1):
        wait_for(lambda: breaker.call(server.tell, "DBSIZE") != "0")
    assert counted(server.address) == {"redis": (1, 0)}


def test_the_newest_settings_hold_until_they_are_undone(guard_all, server):
    guard_all(failure_threshold=1)
    undo = guard_all(failure_threshold=9)
    assert [requests.get(f"{server.url}/status/503").ok for _ in range(3)] == [False] * 3
    undo()
    requests.get(f"{server.url}/status/503")
    with pytest.raises(tripcoil.CircuitOpenError):
        requests.get(server.url)


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        ({"failure_treshold": 3}, TypeError, "did you mean"),
        ({"cooldown": -1}, ValueError, "cooldown"),
        ({"statuses": [500]}, TypeError, "give it to a client's guard"),
        ({"name": "all"}, TypeError, "give it to a client's guard"),
        ({"skip": ["reqests"]}, ValueError, "cannot skip 'reqests': the libraries are aiohttp"),
    ],
)
def test_a_mistake_is_refused_at_once(server, settings, error, words):
    with pytest.raises(error, match=words):
        tripcoil.guard_all(**settings)
    requests.get(server.url)
    assert counted(server.url) == {}


@pytest.mark.parametrize("is_automatic", [False, True])
@pytest.mark.parametrize("library", [httpx, httpx2, aiohttp], ids=lambda each: each.__name__)
def test_servers_on_unix_sockets_are_apart_under_one_url(
    library, is_automatic, guard_all, tmp_path, run
):
    async def get(socket):
        path = str(tmp_path / socket)
        if library is aiohttp:
            client = aiohttp.ClientSession(connector=aiohttp.UnixConnector(path))
        else:
            client = library.AsyncClient(transport=library.AsyncHTTPTransport(uds=path))
        if not is_automatic:
            ours = importlib.import_module(f"tripcoil.{library.__name__}")
            ours.guard(client, failure_threshold=1)
        async with client:
            with pytest.raises((OSError, httpx.ConnectError, httpx2.ConnectError)) as caught:
                await client.post("http://localhost/")
        return isinstance(caught.value, tripcoil.RejectedError)

    if is_automatic:
        guard_all(failure_threshold=1)
    assert [run(get(socket)) for socket in "aab"] == [False, True, False]
