"""tripcoil.redis with a cluster of two primaries and a replica."""

import contextlib

import pytest
import redis
import redis.asyncio
from redis.backoff import ConstantBackoff, NoBackoff

from tripcoil.redis import CircuitOpenError, guard, is_outage

from ..servers import redis_cluster, wait_for
from .databases import counts

FIRST, SECOND = "b", "a"  # a key on each primary


@pytest.fixture(scope="module")
def started():
    nodes = redis_cluster("0 8191", "8192 16383", None)
    yield nodes
    for node in nodes:
        node.close()


@pytest.fixture
def nodes(started):
    """The first primary, the second, and the replica of the first."""
    one, second, other = started
    return started if one.tell("ROLE").startswith("master") else [other, second, one]


@pytest.fixture(params=[redis, redis.asyncio], ids=["blocking", "asyncio"])
def connect(request, nodes, run):
    library = request.param

    def make(client=None, retries=0, backoff=None, **options):
        kind = library.RedisCluster
        settings = {"retry": library.retry.Retry(backoff or NoBackoff(), retries)}
        settings["socket_timeout"] = 60
        settings["topology_refresh_min_interval"] = 0.05
        made = kind(host="127.0.0.1", port=nodes[1].port, **settings | (client or {}))
        request.addfinalizer(lambda: run(getattr(made, "aclose", made.close)()))
        group = guard(made, **{"adaptive": False} | options)
        if library is redis.asyncio:  # or its first command may go to any node
            run(made.initialize())
        return made, [group[node.address] for node in nodes]

    return make


def test_each_node_counts_its_own_commands_and_its_part_of_a_pipeline(connect, run):
    client, (first, second, _) = connect()
    run(client.set(FIRST, "text"))
    with pytest.raises(redis.ResponseError):
        run(client.lpush(FIRST, 1))
    assert run(client.pipeline().get(FIRST).set(SECOND, 1).get(SECOND).execute())[2] == b"1"
    assert (counts(first), counts(second)) == ((3, 0), (1, 0))


def test_an_open_node_rejects_only_its_own_keys(connect, run):
    client, (first, second, _) = connect({"max_connections": 3})
    run(client.set(SECOND, 1))
    first.trip()
    for _ in range(5):
        with pytest.raises(CircuitOpenError) as caught:
            run(client.get(FIRST))
        assert caught.value.name == first.name
        with pytest.raises(CircuitOpenError):
            run(client.pipeline().get(SECOND).get(FIRST).execute())
        assert run(client.get(SECOND)) == b"1"
    assert second.stats().failures == 0


def test_a_paused_node_fails_alone(connect, nodes, run):
    def connected():  # a loaded machine may miss the timeout
        with contextlib.suppress(redis.TimeoutError, redis.exceptions.RedisClusterException):
            client, breakers = connect({"socket_timeout": 1}, failure_threshold=1)
            run(client.pipeline().get(FIRST).get(SECOND).execute())
            return client, breakers

    client, (first, second, _) = wait_for(connected)
    with nodes[0].paused():
        with pytest.raises((redis.TimeoutError, CircuitOpenError)):
            run(client.pipeline().get(FIRST).get(SECOND).execute())
        assert (first.state, second.state) == ("open", "closed")


def test_a_node_that_refuses_work_fails_once_though_it_gives_the_layout(connect, nodes, run):
    client, (first, second, _) = connect(retries=2)
    refuse = "return redis.error_reply('CLUSTERDOWN The cluster is down')"
    with pytest.raises(redis.ResponseError) as caught:
        run(client.eval(refuse, 1, SECOND))
    assert (is_outage(caught.value), counts(first), counts(second)) == (True, (0, 0), (0, 1))


def test_a_renamed_private_method_is_refused_with_the_version(connect, monkeypatch):
    for owner in (redis.cluster.NodesManager, redis.asyncio.RedisCluster):
        monkeypatch.delattr(owner, "_request_refresh")
    with pytest.raises(RuntimeError, match=f"redis {redis.__version__}"):
        connect()


def test_a_rejection_is_not_retried(connect, run):
    client, (first, _, _) = connect(retries=3, backoff=ConstantBackoff(3600))
    first.trip()
    for atomic in (False, True):
        with pytest.raises(CircuitOpenError):
            run(client.pipeline(transaction=atomic).get(FIRST).execute())
    with pytest.raises(CircuitOpenError):
        run(client.get(FIRST))


def test_a_read_that_a_replica_may_serve_avoids_an_open_node(connect, nodes, run):
    def lists_the_replica():  # which it does once that has replicated something
        nodes[0].tell(f"SET {FIRST} 1")
        return all(str(nodes[2].port) in node.tell("CLUSTER SLOTS") for node in nodes)

    wait_for(lists_the_replica)
    strategy = {"load_balancing_strategy": redis.cluster.LoadBalancingStrategy.ROUND_ROBIN}
    client, (first, _, replica) = connect(strategy)
    for down, up in [(first, replica), (replica, first)]:
        down.trip()
        up.reset()
        for _ in range(4):
            run(client.get(FIRST))
    assert (counts(first), counts(replica)) == ((4, 0), (4, 0))


def test_a_blocking_command_is_not_slow(connect, run):
    client, (first, _, _) = connect(slow_call=0.05)
    run(client.blpop("{b}queue", 0.1))
    run(client.pipeline().blpop("{b}queue", 0.1).execute())
    assert (counts(first), first.stats().slow) == ((2, 0), 0)


def test_a_transaction_is_called_on_its_node_and_may_finish(connect, run):
    client, (first, second, _) = connect(max_concurrent=1)
    run(client.set(SECOND, 1))
    pipeline = client.pipeline(transaction=True)
    run(pipeline.watch(FIRST))
    assert (counts(first), counts(second)) == ((1, 0), (1, 0))
    first.trip()
    pipeline.multi()
    assert run(pipeline.set(FIRST, 1).execute()) in ([True], [b"OK"])
    with pytest.raises(CircuitOpenError):
        run(client.pipeline(transaction=True).set(FIRST, 2).execute())


def test_a_promoted_replica_is_found_while_the_old_primary_is_open(connect, nodes, run):
    primary, _, replica = nodes
    client, (first, _, promoted) = connect(failure_threshold=1, cooldown=3600)
    run(client.set(FIRST, 1))

    def is_served():
        with contextlib.suppress(CircuitOpenError):
            return run(client.pipeline().set(FIRST, 2).execute())

    with primary.stopped():
        with pytest.raises(redis.ConnectionError):
            run(client.get(FIRST))
        assert (first.state, is_served()) == ("open", None)
        replica.tell("CLUSTER FAILOVER TAKEOVER")
        wait_for(is_served)
        assert (first.state, counts(promoted)) == ("open", (1, 0))
    wait_for(lambda: primary.tell("ROLE").startswith("slave"))
    wait_for(lambda: "slave" in nodes[1].tell("CLUSTER NODES"))
