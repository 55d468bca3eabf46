"""Which breaker a request gets. Other hosts' names only ever go to the local proxy."""

import httpx
import pytest

import tripcoil

from .clients import FAILURE, SUCCESS, Requests, counts


@pytest.mark.parametrize(
    ("key", "spellings"),
    [
        ("http://shop.test", ["HTTP://Shop.TEST:80/", "http://user:p%40ss@shop.test/?a=b#c"]),
        ("http://shop.test:443", ["http://shop.test:443/"]),
        ("http://xn--bcher-kva.test", ["http://BÜCHER.test/", "http://xn--bcher-kva.test/"]),
        ("http://xn--fa-hia.test", ["http://faß.test/"]),
        ("http://[2001:db8::1]:81", ["http://[2001:DB8:0:0::1]:81/", "http://[2001:db8::1]:81/"]),
        ("http://under_score.test", ["http://under_score.test/"]),
    ],
)
def test_an_origin_has_one_spelling(connect, server, key, spellings):
    client = connect(proxy=server.url)
    for url in spellings:
        assert client.get(url).status == 200
        assert url in client.group
        assert client.group[url].name == f"http:127.0.0.1:{server.server_port}[{key}]"
    assert list(client.group) == [key]
    assert client.group[key].stats().successes == len(spellings)


def test_schemes_are_apart_but_a_websocket_is_its_handshake(connect):
    group = connect().group
    assert group["https://shop.test:443"] is group["wss://shop.test"]
    assert group["https://shop.test"] is not group["http://shop.test"]


def test_a_lookup_needs_a_url(connect):
    group = connect().group
    assert "shop.test" not in group
    with pytest.raises(ValueError, match="a scheme and a host"):
        group["shop.test"]
    with pytest.raises(TypeError, match="a URL must be a string, not URL"):
        group[httpx.URL("https://shop.test")]


def test_overlong_hosts_work_and_stay_apart(connect, server):
    client = connect(proxy=server.url)
    good, bad = (f"http://{'label.' * 60}{end}.test" for end in ("good", "bad"))
    client.get(f"{good}/")
    client.get(f"{bad}/status/500")
    assert (counts(client.group[good]), counts(client.group[bad])) == (SUCCESS, FAILURE)
    assert [len(client.group[key].name) for key in client.group] == [255, 255]


@pytest.mark.parametrize("kind", [Requests])
def test_a_url_that_cannot_be_parsed_gets_the_clients_error_and_no_name(connect, server):
    client = connect(proxy=server.url)
    with pytest.raises(ValueError, match=r"Port|parse"):
        client.get(f"{server.url}/status/302?Location=http://user:secret/word@shop.test/")
    assert not any("secret" in key for key in client.group)


def test_a_key_function_gets_the_request(connect, server):
    client = connect(key=lambda request: request.headers["Tenant"], failure_threshold=1)
    client.get(f"{server.url}/status/500", headers={"Tenant": "a"})
    assert client.get(server.url, headers={"Tenant": "b"}).status == 200
    assert (client.group["a"].state, client.group["b"].state) == ("open", "closed")


@pytest.mark.parametrize("spell", [str, str.lower])
def test_credentials_are_kept_out_of_a_key_functions_key(connect, server, spell):
    client = connect(key=lambda request: spell(str(request.url)))
    client.get(server.url.replace("//", "//user:Secret@") + "/status/200")
    assert list(client.group) == [f"{server.url}/status/200"]


@pytest.mark.parametrize("key", ["", "é" * 500, "\ud800", 'a"\n\0'])
def test_any_text_is_a_key(connect, server, key):
    client = connect(key=lambda request: key)
    assert client.get(server.url).status == 200
    assert [counts(client.group[key]) for key in client.group] == [SUCCESS]


def test_a_key_must_be_text(connect, server):
    with pytest.raises(TypeError, match="key must return a string, not int"):
        connect(key=lambda request: 5).get(server.url)


def test_clients_share_breakers_through_a_group(connect, server):
    group = tripcoil.Group("shared", failure_threshold=1)
    connect(group=group).get(f"{server.url}/status/500")
    with pytest.raises(tripcoil.CircuitOpenError):
        connect(group=group).get(server.url)
    assert group[server.url].state == "open"


def test_clients_share_breakers_through_a_store(connect, server, tmp_path):
    connect(store=tmp_path / "store", failure_threshold=1).get(f"{server.url}/status/500")
    with pytest.raises(tripcoil.CircuitOpenError):
        connect(store=tmp_path / "store").get(server.url)
    assert tripcoil.Store(tmp_path / "store").names() == [f"http[{server.url}]"]


def test_max_size_bounds_the_breakers(connect, server):
    client = connect(proxy=server.url, max_size=2)
    for number in range(5):
        client.get(f"http://host{number}.test/")
    assert len(client.group) == 2


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"key": "host"}, TypeError, "key must be a function"),
        ({"retry_after": 30}, TypeError, "retry_after must be True or False, not 30"),
        ({"retry_after": True, "statuses": [500]}, ValueError, "retry_after has no effect"),
        ({"statuses": 500}, TypeError, "statuses must be a collection"),
        ({"statuses": ["5xx"]}, TypeError, "whole numbers, not '5xx'"),
        ({"statuses": [5]}, ValueError, "from 100 to 999, not 5"),
        ({"ignore_statuses": 429}, TypeError, "ignore_statuses must be a collection"),
        ({"ignore_statuses": [42]}, ValueError, "ignore_statuses must hold HTTP statuses from"),
        ({"retry_after": True, "ignore_statuses": [429, 503]}, ValueError, "has no effect"),
        ({"group": "api"}, TypeError, "group must be a tripcoil.Group"),
        ({"group": tripcoil.Group("g"), "cooldown": 1}, TypeError, "cooldown has no effect"),
        ({"errors": OSError}, TypeError, "use ignore"),
        ({"is_failure": bool}, TypeError, "use statuses"),
        ({"name": "n" * 222}, ValueError, "at most 221 bytes"),
        ({"failure_rate": 50}, ValueError, "0.5"),
        ({"verify": False}, TypeError, "verify"),
    ],
)
def test_bad_arguments_are_refused_at_once(connect, options, error, message):
    with pytest.raises(error, match=message):
        connect(**options)
