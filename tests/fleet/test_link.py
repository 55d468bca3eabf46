"""Clients that have no timeout of their own, and a Redis that is silent."""

import threading

import pytest
import redis
from redis.sentinel import Sentinel

from tripcoil._fleet import clients
from tripcoil._fleet.connection import FleetError, Link, Script

from ..servers import wait_for

FOR_EVER = {"socket_timeout": None, "socket_connect_timeout": None}


@pytest.fixture(params=["plain", "blocking pool", "cluster", "cluster from a URL", "sentinel"])
def setup(request, new_server, new_cluster, tmp_path):
    """A client, and every server that it may wait for."""
    if request.param.startswith("cluster"):
        nodes = new_cluster()
        for node in nodes:
            node.admin.config_set("requirepass", "secret")
        if request.param == "cluster":
            client = redis.RedisCluster("127.0.0.1", nodes[0].port, password="secret", **FOR_EVER)
        else:
            client = redis.RedisCluster.from_url(nodes[0].url, password="secret", **FOR_EVER)
        return client, nodes
    server = new_server(password="secret")
    if request.param == "plain":
        return server.client(**FOR_EVER), [server]
    if request.param == "blocking pool":
        pool = redis.BlockingConnectionPool.from_url(server.url, password="secret", **FOR_EVER)
        return redis.Redis(connection_pool=pool), [server]
    config = tmp_path / "sentinel.conf"
    config.write_text(
        f"sentinel monitor main 127.0.0.1 {server.port} 1\nsentinel auth-pass main secret\n"
    )
    sentinel = new_server("--sentinel", config=config)
    client = Sentinel([("127.0.0.1", sentinel.port)], **FOR_EVER).master_for(
        "main", password="secret"
    )
    return client, [server, sentinel]


def attempt(link):
    try:
        return link.run(Script("return 7"), ["key"], [])
    except FleetError:
        return None


def test_no_thread_waits_for_ever_and_syncing_resumes(setup, monkeypatch):
    client, servers = setup
    for option in FOR_EVER:
        monkeypatch.setitem(clients._TIMEOUTS, option, 0.2)
    before = set(threading.enumerate())
    link, closed = Link(client), Link(client)
    wait_for(lambda: attempt(link) == attempt(closed) == 7)
    for server in servers:
        server.freeze()
    assert [attempt(each) for each in (link, closed, link, closed)] == [None] * 4
    assert len(set(threading.enumerate()) - before) == 2
    closed.close()
    wait_for(lambda: len(set(threading.enumerate()) - before) == 1)

    for server in servers:
        server.thaw()
    wait_for(lambda: attempt(link) == 7)
    link.close()
    assert client.set("key", 1)
    assert client.get_connection_kwargs()["socket_timeout"] is None
