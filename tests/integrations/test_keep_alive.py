"""A connection that died while idle says nothing about the server now."""

import pytest

from .clients import counts
from .server import Handler


def fail(client, url):
    with pytest.raises(client.error):
        client.get(url, method="POST")


def test_only_a_new_connections_loss_is_a_failure(connect, server, time_for_connections):
    client = connect()
    client.get(server.url)
    time_for_connections.now += 60
    fail(client, f"{server.url}/drop")
    assert counts(client.group[server.url]) == (1, 0, 1)
    fail(client, f"{server.url}/drop")
    assert counts(client.group[server.url]) == (1, 1, 1)


@pytest.mark.parametrize(
    ("first", "pause", "second"),
    [
        ("status", 0, "drop"),
        ("status?Connection=close", 60, "drop"),
        ("status", 60, "garbage"),
        ("status", 60, "body/length/cut"),
        ("status", 60, "crash"),
    ],
)
def test_any_other_loss_is_a_failure(connect, server, time_for_connections, first, pause, second):
    class Crashing(Handler):
        def serve_crash(self):
            time_for_connections.now += 5
            self.serve_drop()

    server.RequestHandlerClass = Crashing
    client = connect()
    client.get(f"{server.url}/{first}")
    time_for_connections.now += pause
    fail(client, f"{server.url}/{second}")
    assert counts(client.group[server.url]) == (1, 1, 0)
