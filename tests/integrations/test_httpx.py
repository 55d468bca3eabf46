"""What is particular to httpx."""

import asyncio
import io

import httpx
import pytest

import tripcoil
from tripcoil.httpx import AsyncBreakerTransport, BreakerTransport, guard

from .clients import FAILURE, IGNORED, SUCCESS, counts
from .scripted import Answer


def test_the_transport_works_alone(server):
    transport = BreakerTransport(failure_threshold=1)
    with httpx.Client(transport=transport) as client:
        response = client.get(f"{server.url}/status/500")
        assert (response.http_version, response.text) == ("HTTP/1.1", "first-rest")
        with pytest.raises(tripcoil.CircuitOpenError) as caught:
            client.get(server.url)
    assert caught.value.request.url == server.url
    assert counts(transport.group[server.url]) == FAILURE


def test_the_async_transport_works_alone(server):
    transport = AsyncBreakerTransport()

    async def fetch():
        async with httpx.AsyncClient(transport=transport) as client:
            return await client.get(server.url)

    assert asyncio.run(fetch()).text == "first-rest"
    assert counts(transport.group[server.url]) == SUCCESS


def test_the_inner_transports_retries_are_one_call(refused):
    transport = BreakerTransport(httpx.HTTPTransport(retries=1))
    attempts = []
    with httpx.Client(transport=transport) as client, pytest.raises(httpx.ConnectError):
        client.get(refused, extensions={"trace": lambda event, info: attempts.append(event)})
    assert attempts.count("connection.connect_tcp.failed") == 2
    assert counts(transport.group[refused]) == FAILURE


def test_guard_keeps_the_environments_proxies(serve, refused, monkeypatch):
    proxy, direct = serve(), serve()
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", direct.url)
    with httpx.Client() as client:
        group = guard(client)
        client.get(refused)
        client.get(direct.url)
    assert (proxy.requests, direct.requests) == ([f"{refused}/"], ["/"])
    assert counts(group[refused]) == counts(group[direct.url]) == SUCCESS


def test_a_response_that_is_already_read_counts_at_once():
    transport = BreakerTransport(httpx.MockTransport(lambda request: httpx.Response(200, text="a")))
    with httpx.Client(transport=transport) as client:
        response = client.get("https://shop.test")
        assert (response.text, counts(transport.group["https://shop.test"])) == ("a", SUCCESS)


@pytest.mark.parametrize(
    ("url", "key"), [("ftp://shop.test", "ftp://shop.test"), ("/a", "invalid")]
)
def test_an_unusable_url_is_the_callers_mistake(url, key):
    with httpx.Client() as client:
        group = guard(client)
        with pytest.raises(httpx.UnsupportedProtocol):
            client.get(url)
    assert counts(group[key]) == IGNORED


def test_the_inner_transport_is_entered_and_left():
    steps = []

    class Inner(httpx.BaseTransport):
        def __enter__(self):
            steps.append("entered")

        def close(self):
            steps.append("closed")

    with httpx.Client(transport=BreakerTransport(Inner())):
        pass
    assert steps == ["entered", "closed"]


def test_misuse_is_refused():
    with httpx.Client() as client:
        guard(client)
        with pytest.raises(ValueError, match="already guarded"):
            guard(client)
    with pytest.raises(TypeError, match="client must be"):
        guard(httpx)
    with pytest.raises(TypeError, match="AsyncBaseTransport"):
        AsyncBreakerTransport(httpx.BaseTransport())
    with pytest.raises(TypeError, match=r"httpx\.BaseTransport"):
        BreakerTransport(httpx.AsyncBaseTransport())


def test_a_file_is_sent_whole_again_after_a_redirect(scripted):
    scripted.gives(Answer(307, headers={"Location": "/again"}), Answer(200))
    with httpx.Client(follow_redirects=True) as client:
        group = guard(client)
        client.post(scripted.url, files={"file": io.BytesIO(b"data")})
    assert [b"\r\ndata\r\n" in body for body in scripted.bodies] == [True, True]
    assert counts(group[scripted.url]) == (2, 0, 0)
