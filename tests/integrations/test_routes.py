"""One URL by different proxies or Unix sockets is different dependencies, in a store too."""

import contextlib
import importlib
import pickle
import socket

import aiohttp
import botocore.config
import httpx2
import pytest
import requests
import urllib3

import tripcoil
import tripcoil.requests

from .any_client import QUESTION, aws_session
from .clients import BARE_TLS
from .scripted import Answer


def with_requests(url, proxy=None, path=None):
    session = requests.Session()
    session.proxies = {"http": proxy} if proxy else {}
    if path:
        session.mount("http://", SocketAdapter(path))
    return session, lambda: session.get(url)


def with_urllib3(url, proxy=None, path=None):
    pool = urllib3.ProxyManager(proxy) if proxy else urllib3.PoolManager()
    pool = SocketPool(path) if path else pool
    return pool, lambda: pool.request("GET", "/" if path else url, retries=False)


def with_httpx(url, proxy=None, path=None, library="httpx"):
    httpx = importlib.import_module(library)
    transport = httpx.HTTPTransport(uds=path, verify=BARE_TLS) if path else None
    client = httpx.Client(proxy=proxy, transport=transport, verify=BARE_TLS)
    return client, lambda: client.get(url)


async def with_aiohttp(url, proxy=None, path=None):
    session = aiohttp.ClientSession(proxy=proxy, connector=path and aiohttp.UnixConnector(path))

    async def call():
        async with session:
            await (await session.post(url)).read()

    return session, call


def with_sdk(url, proxy=None, path=None, library="openai"):
    inner, _ = with_httpx(url, proxy, path, httpx2.__name__)
    kind = getattr(importlib.import_module(library), library.title().replace("ai", "AI"))
    client = kind(api_key="dummy", base_url=url, max_retries=0, http_client=inner)
    calls = client.chat.completions if library == "openai" else client.messages
    return client, lambda: calls.create(**QUESTION)


def with_botocore(url, proxy=None):
    proxies = {"http": proxy} if proxy else {}
    config = botocore.config.Config(retries={"total_max_attempts": 1}, proxies=proxies)
    client = aws_session().client("dynamodb", endpoint_url=url, config=config)
    return client, client.list_tables


class SocketPool(urllib3.HTTPConnectionPool):
    """As Docker's SDK has one."""

    def __init__(self, path):
        super().__init__("127.0.0.1", 1)
        self.socket_path = path

    def _new_conn(self):
        def refuse():
            with socket.socket(socket.AF_UNIX) as unix:
                unix.connect(self.socket_path)

        connection = super()._new_conn()
        connection.connect = refuse
        return connection


class SocketAdapter(requests.adapters.HTTPAdapter):
    def __init__(self, path):
        super().__init__()
        self.socket_path = path

    def get_connection_with_tls_context(self, *args, **options):
        return SocketPool(self.socket_path)

    get_connection = get_connection_with_tls_context  # before requests 2.32


MAKERS = {
    "requests": with_requests,
    "urllib3": with_urllib3,
    "httpx": with_httpx,
    "httpx2": lambda url, **route: with_httpx(url, **route, library="httpx2"),
    "aiohttp": with_aiohttp,
    "openai": with_sdk,
    "anthropic": lambda url, **route: with_sdk(url, **route, library="anthropic"),
    "botocore": with_botocore,
}


@pytest.fixture(params=["guard", "guard_all"])
def outcome(request, run, scripted, tmp_path):
    """Makes one call with a new client, and says how that ended."""
    scripted.gives(Answer(200, {"id": "1"}))
    settings = {"failure_threshold": 1, "store": tmp_path / "store"}
    if request.param == "guard_all":
        request.addfinalizer(tripcoil.guard_all(**settings))

    def outcome(library, **route):
        client, call = run(MAKERS[library](scripted.url, **route))
        if request.param == "guard":
            importlib.import_module(f"tripcoil.{library}").guard(client, **settings)
        try:
            run(call())
        except Exception as error:
            return "rejected" if isinstance(error, tripcoil.RejectedError) else "failed"
        finally:
            run((getattr(client, "close", None) or client.clear)())
        return "answered"

    return outcome


@pytest.mark.parametrize("library", MAKERS)
def test_a_dead_proxy_stops_only_its_own_calls(outcome, library, refused, scripted, tmp_path):
    dead = refused.replace("//", "//me:secret@")
    proxies = [dead, dead, None, scripted.url]
    seen = [outcome(library, proxy=proxy) for proxy in proxies]
    assert seen == ["failed", "rejected", "answered", "answered"]
    assert "secret" not in str(tripcoil.Store(tmp_path / "store").names())


@pytest.mark.parametrize("library", [name for name in MAKERS if name != "botocore"])
def test_a_dead_socket_stops_only_its_own_calls(outcome, library, tmp_path):
    seen = [outcome(library, path=str(tmp_path / name)) for name in "aab"]
    assert [*seen, outcome(library)] == ["failed", "rejected", "failed", "answered"]


def test_a_proxy_for_one_request_is_in_its_key(server, refused):
    session = requests.Session()
    breakers = tripcoil.requests.guard(session, failure_threshold=1)
    with contextlib.suppress(requests.exceptions.ProxyError):
        session.get(server.url, proxies={"http": refused})
    assert session.get(server.url).ok
    states = {key: breakers[key].state for key in breakers}
    assert states == {f"{server.url} via {refused[7:]}": "open", server.url: "closed"}


def test_the_environments_proxy_is_in_no_name(server, refused, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url)
    monkeypatch.setenv("no_proxy", "inside.test")
    session = requests.Session()
    breakers = tripcoil.requests.guard(session)
    assert pickle.loads(pickle.dumps(session)).get(refused).ok
    assert breakers[refused].name == f"http[{refused}]"
    assert breakers[refused].stats().successes == 1


@pytest.mark.parametrize("rest", [":me:secret", "?token=secret", "/?next=http://secret"])
def test_what_follows_a_proxys_port_is_in_no_name(rest):
    session, _ = with_requests("", proxy=f"http://127.0.0.1:1{rest}")
    assert tripcoil.requests.guard(session).name == "http:127.0.0.1:1"


@pytest.mark.parametrize("name", ["socks_password", "websocket_token", "unix_time", "clouds"])
def test_an_adapters_other_attributes_are_in_no_name(server, name):
    session, call = with_requests(server.url)
    session.mount("http://", adapter := type("Own", (requests.adapters.HTTPAdapter,), {})())
    setattr(adapter, name, "secret")
    breakers = tripcoil.requests.guard(session)
    call()
    assert [breakers[key].name for key in breakers] == [f"http[{server.url}]"]


def test_the_environments_proxy_is_known_by_an_ipv6_address_too(monkeypatch):
    monkeypatch.setenv("http_proxy", "http://[::1]:1")
    client, _ = with_httpx("")
    assert importlib.import_module("tripcoil.httpx").guard(client).name == "http"
