"""tripcoil.redis with one server."""

import asyncio
import gc
import pickle
import subprocess
import sys
import weakref

import pytest
import redis
import redis.asyncio
from redis.backoff import ConstantBackoff, NoBackoff
from redis.cache import CacheConfig

import tripcoil
from tripcoil._clients.redis_commands import seconds_blocked
from tripcoil.redis import CircuitOpenError, guard, is_outage

from ..servers import Redis, free_port, wait_for
from .databases import PASSWORD, counts


@pytest.fixture(scope="module")
def server():
    with Redis() as started:
        yield started


@pytest.fixture(params=[redis, redis.asyncio], ids=["blocking", "asyncio"])
def library(request):
    return request.param


@pytest.fixture
def connect(library, server, run):
    """Gives a guarded client and its breaker."""
    made = []

    def make(client=None, **options):
        settings = {"retry": library.retry.Retry(NoBackoff(), 0), "socket_timeout": 60}
        made.append(library.Redis(host="127.0.0.1", port=server.port, **settings | (client or {})))
        return made[-1], guard(made[-1], **{"adaptive": False} | options)[server.address]

    server.tell("FLUSHALL")
    yield make
    for client in made:
        run(client.connection_pool.disconnect())


def test_a_callers_mistake_is_a_success(connect, run):
    client, breaker = connect(failure_threshold=1)
    assert run(client.get("missing")) is None
    run(client.set("text", "a"))
    for mistake in [("LPUSH", "text", 1), ("NONSENSE",), ("EVALSHA", "0" * 40, 0), ("BLPOP",)]:
        with pytest.raises(redis.ResponseError) as caught:
            run(client.execute_command(*mistake))
        assert not is_outage(caught.value)
    with pytest.raises(redis.DataError):
        run(client.set("text", None))
    assert counts(breaker) == (6, 0)


def test_a_wrong_password_is_no_outage_and_reaches_no_name(connect, server, run):
    client, breaker = connect({"username": "nobody", "password": PASSWORD}, failure_threshold=1)
    with pytest.raises(redis.RedisError):
        run(client.ping())
    assert (breaker.name, breaker.state) == (f"redis[{server.address}]", "closed")


def test_a_stopped_server_opens_the_circuit_until_it_is_back(connect, server, run, clock):
    client, breaker = connect(failure_threshold=2, cooldown=5, clock=clock)
    run(client.ping())
    with server.stopped():
        for _ in range(2):
            with pytest.raises(redis.ConnectionError) as caught:
                run(client.get("a"))
            assert is_outage(caught.value)
        with pytest.raises(redis.ConnectionError) as caught:
            run(client.get("a"))
    rejection = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(rejection, tripcoil.CircuitOpenError)
    assert (rejection.name, is_outage(rejection)) == (breaker.name, False)
    assert "is open" in repr(rejection)
    clock.now += 10
    while breaker.state != "closed":
        assert run(client.ping())


def test_a_paused_server_fails_by_timeout(connect, server, run):
    client, breaker = connect({"socket_timeout": 0.05})
    with server.paused(), pytest.raises(redis.TimeoutError):
        run(client.get("a"))
    assert counts(breaker) == (0, 1)


def test_a_rejection_is_not_retried(connect, library, run):
    retry = library.retry.Retry(ConstantBackoff(3600), 3)
    client, breaker = connect({"retry": retry, "retry_on_error": [redis.ConnectionError]})
    breaker.trip()
    with pytest.raises(CircuitOpenError):
        run(client.get("a"))
    assert breaker.stats().rejected == 1


@pytest.mark.parametrize(
    ("refuse", "relent"),
    [
        ("CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0"),
        ("CONFIG SET min-replicas-to-write 1", "CONFIG SET min-replicas-to-write 0"),
        ("REPLICAOF 127.0.0.1 {port}", "REPLICAOF NO ONE"),
    ],
    ids=["OOM", "NOREPLICAS", "READONLY"],
)
def test_a_server_that_refuses_only_writes_is_not_down(connect, server, run, refuse, relent):
    client, breaker = connect(failure_threshold=1)
    run(client.set("session", "ada"))
    server.tell(refuse.format(port=free_port()))
    try:
        for write in (lambda: client.set("a", 1), client.pipeline().set("a", 1).execute):
            with pytest.raises(redis.ResponseError) as caught:
                run(write())
            assert not is_outage(caught.value)
        assert (run(client.get("session")), breaker.stats().failures) == (b"ada", 0)
    finally:
        server.tell(relent)


@pytest.mark.parametrize(("ignored", "failures"), [([], 4), (["MASTERDOWN"], 0)])
def test_refusing_reads_too_fails_unless_the_code_is_ignored(
    connect, server, run, ignored, failures
):
    client, breaker = connect(ignore_statuses=ignored)
    server.tell("CONFIG SET replica-serve-stale-data no")
    server.tell(f"REPLICAOF 127.0.0.1 {free_port()}")
    try:
        for read in (
            lambda: client.get("a"),
            client.pipeline(True).get("a").execute,
            client.pipeline(False).get("a").execute,
        ):
            with pytest.raises(redis.ResponseError):
                run(read())
        run(client.pipeline(False).execute_command("NONSENSE").get("a").execute(False))
    finally:
        server.tell("REPLICAOF NO ONE")
        server.tell("CONFIG SET replica-serve-stale-data yes")
    assert counts(breaker) == (0, failures)
    assert breaker.stats().last_error == ("MASTERDOWN" if failures else None)


def test_retries_are_one_call(connect, library, server, run):
    client, breaker = connect({"retry": library.retry.Retry(NoBackoff(), 5)})
    with server.stopped(), pytest.raises(redis.ConnectionError):
        run(client.get("a"))
    assert counts(breaker) == (0, 1)


def test_a_connection_that_died_in_the_pool_is_no_failure(connect, server, run):
    client, breaker = connect()
    run(client.ping())
    server.tell("CLIENT KILL TYPE normal")
    run(asyncio.sleep(0.05))
    assert (run(client.ping()), counts(breaker)) == (True, (2, 0))


def test_an_exhausted_pool_counts_as_nothing(connect, run):
    client, breaker = connect({"max_connections": 1})
    watching = client.pipeline()
    run(watching.watch("a"))
    with pytest.raises(redis.ConnectionError):
        run(client.get("a"))
    assert counts(breaker) == (1, 0)
    run(watching.reset())


def test_a_pipeline_is_one_call_with_its_scripts(connect, run):
    client, breaker = connect(max_concurrent=1)
    pipeline = client.pipeline()
    assert run(pipeline.execute()) == []
    run(client.register_script("return 7")(client=pipeline))
    assert run(pipeline.set("a", 1).execute()) == [7, True]
    assert counts(breaker) == (1, 0)


def test_a_transaction_that_has_begun_may_finish_and_a_rejected_one_is_emptied(connect, run):
    client, breaker = connect({"max_connections": 1})
    pipeline = client.pipeline()
    run(pipeline.watch("a"))
    breaker.trip()
    assert run(pipeline.get("a")) is None
    pipeline.multi()
    assert run(pipeline.set("a", 1).execute()) == [True]
    for begin in (lambda: pipeline.watch("a"), lambda: pipeline.set("a", 2).execute()):
        with pytest.raises(CircuitOpenError):
            run(begin())
    breaker.reset()
    assert (len(pipeline), run(client.get("a"))) == (0, b"1")


def test_a_watch_fails_only_when_the_connection_is_lost(connect, server, run):
    client, breaker = connect(max_concurrent=1)
    for failures, disturbance in enumerate(["SET a 2", "CLIENT KILL TYPE normal"]):
        pipeline = client.pipeline()
        run(pipeline.watch("a"))
        assert breaker.stats().in_flight == 0
        server.tell(disturbance)
        pipeline.multi()
        with pytest.raises(redis.WatchError):
            run(pipeline.set("a", 1).execute())
        assert breaker.stats().failures == failures


def test_letting_go_is_never_rejected(connect, server, run):
    client, breaker = connect()
    lock, pipeline, subscription = client.lock("lock"), client.pipeline(), client.pubsub()
    run(lock.acquire())
    run(pipeline.watch("a"))
    run(subscription.subscribe("news"))
    breaker.trip()
    for letting_go in (lock.release, pipeline.unwatch, pipeline.reset, subscription.unsubscribe):
        run(letting_go())
    run(getattr(subscription, "aclose", subscription.close)())
    assert (server.tell("EXISTS lock"), breaker.stats().rejected) == ("0", 0)


def test_what_the_client_makes_is_guarded(connect, run):
    client, breaker = connect()
    single = client.client()
    breaker.trip()
    for call in [
        lambda: single.get("a"),
        lambda: client.pubsub().subscribe("news"),
        lambda: client.blpop("a"),
        lambda: client.json().get("a"),
        lambda: client.register_script("return 1")(),
    ]:
        with pytest.raises(CircuitOpenError):
            run(call())


def test_a_modules_pipeline_is_guarded(server):
    client = redis.Redis(host="127.0.0.1", port=server.port)
    guard(client)[server.address].trip()
    with pytest.raises(CircuitOpenError):
        client.json().pipeline().get("a").execute()


@pytest.mark.parametrize(
    "wait",
    [
        lambda client: client.blpop("queue", 0.02),
        lambda client: client.blmpop(0.02, 1, "queue", direction="LEFT"),
        lambda client: client.xread({"events": "$"}, block=20),
        lambda client: client.execute_command("wait", 1, 20),
        lambda client: client.pipeline(False).get("a").brpop("queue", 0.02).execute(),
    ],
)
def test_a_blocking_command_is_not_slow(connect, server, run, wait):
    def clock():  # it jumps when the command arrives
        return 2.0 * any(name in server.tell("INFO commandstats") for name in waiting)

    waiting = ("cmdstat_b", "cmdstat_xread", "cmdstat_wait")
    server.tell("CONFIG RESETSTAT")
    client, breaker = connect(slow_call=1, clock=clock)
    run(wait(client))
    assert (clock(), counts(breaker), breaker.stats().slow) == (2, (1, 0), 0)


@pytest.mark.parametrize(
    "wait",
    [
        lambda client: client.blmovem("from", "to", 2, count=3, ordering="BULK"),
        lambda client: client.bzmove("from", "to", 2, min=True, count=3),
        lambda client: client.ts().read("series", 0, block_milliseconds=2000),
        lambda client: client.xreadgroup("BLOCK", "STREAMS", {"events": ">"}, block=2000),
        lambda client: client.waitaof(1, 0, 2000),
    ],
)
def test_newer_blocking_commands_are_known_as_redis_py_words_them(server, wait):
    client = redis.Redis(host="127.0.0.1", port=server.port)
    client.execute_command = lambda *args, **options: seconds_blocked(args)
    assert wait(client) == 2


def test_a_blocked_command_holds_no_probe_or_place_and_its_loss_counts(server, clock):
    async def scenario():
        retry = redis.asyncio.retry.Retry(NoBackoff(), 0)
        client = redis.asyncio.Redis(host="127.0.0.1", port=server.port, retry=retry)
        breaker = guard(client, max_concurrent=1, clock=clock)[server.address]
        breaker.trip(1)
        clock.now += 2
        blocked = asyncio.ensure_future(client.blpop("nothing"))
        while "blocked_clients:1" not in server.tell("INFO clients"):
            await asyncio.sleep(0.01)
        while breaker.state != "closed":
            await client.ping()
        server.tell("CLIENT KILL TYPE normal")
        with pytest.raises(redis.ConnectionError):
            await blocked
        assert breaker.stats().failures == 1
        await client.connection_pool.disconnect()

    asyncio.run(scenario())


def test_a_timeout_while_blocked_fails_only_if_the_server_was_due(connect, server, run):
    client, breaker = connect({"socket_timeout": 0.1})
    with server.paused():
        for seconds, failures in [(0, 0), (0.01, 1)]:
            with pytest.raises(redis.TimeoutError):
                run(client.blpop("queue", seconds))
            assert counts(breaker) == (0, failures)


def test_a_subscription_holds_nothing_and_its_loss_counts(connect, server, run):
    client, breaker = connect(max_concurrent=1)
    subscription = client.pubsub()
    run(subscription.subscribe("news"))
    assert run(subscription.get_message(timeout=60))["type"] == "subscribe"
    assert run(subscription.get_message(timeout=0.01)) is None
    assert run(client.publish("other", "a")) == 0
    with server.stopped(), pytest.raises(redis.ConnectionError):
        wait_for(lambda: run(subscription.get_message(timeout=1)))
    assert counts(breaker) == (2, 1)


def test_key_gets_the_address_and_the_command(library, server, run):
    client = library.Redis(host="127.0.0.1", port=server.port)
    group = guard(client, key=lambda command: f"{command.address} {command.args[0]}")
    run(client.get("a"))
    run(client.pipeline().get("a").execute())
    assert sorted(group) == [f"{server.address} GET", f"{server.address} PIPELINE"]
    run(client.connection_pool.disconnect())


def test_a_socket_names_its_breaker(tmp_path):
    client = redis.Redis.from_url(f"unix://:{PASSWORD}@{tmp_path}/redis")
    guard(client)[f"{tmp_path}/redis"].trip()
    with pytest.raises(CircuitOpenError):
        client.ping()


@pytest.fixture
def sentinel(server, tmp_path):
    settings = tmp_path / "sentinel.conf"
    settings.write_text(f"sentinel monitor carts 127.0.0.1 {server.port} 1\n")
    with Redis("--sentinel", config=settings) as started:
        yield started


def test_a_sentinel_services_primary_and_replicas_are_apart(library, sentinel, run):
    sentinels = library.Sentinel([("127.0.0.1", sentinel.port)])
    primary, replicas = sentinels.master_for("carts"), sentinels.slave_for("carts")
    elsewhere = library.Sentinel([("127.0.0.1", free_port())]).master_for("carts")
    group = guard(primary)
    group["carts"].trip()
    assert guard(replicas) is group
    with pytest.raises(CircuitOpenError):
        run(primary.ping())
    assert (run(replicas.ping()), counts(group["carts/replicas"])) == (True, (1, 0))
    assert guard(elsewhere)["carts"].state == "closed"
    for client in (replicas, *sentinels.sentinels):
        run(client.connection_pool.disconnect())


def test_sentinel_services_of_one_name_are_apart_in_a_store(library, tmp_path):
    def breaker(*ports):
        client = library.Sentinel([("127.0.0.1", port) for port in ports]).master_for("carts")
        return guard(client, store=tmp_path / "store")["carts"]

    breaker(1, 2).trip()
    assert (breaker(2, 1).state, breaker(3, 4).state) == ("open", "closed")


def test_a_new_client_of_a_guarded_ones_class_is_a_plain_one(connect, server, run):
    client, breaker = connect()
    breaker.trip()
    other = type(client)(host="127.0.0.1", port=server.port)
    assert (run(other.ping()), run(other.pipeline().ping().execute())) == (True, [True])
    run(other.connection_pool.disconnect())


def test_a_client_for_each_request_is_protected(connect, run):
    connect()[1].trip()
    with pytest.raises(CircuitOpenError):
        run(connect()[0].ping())


@pytest.mark.parametrize("single", [False, True])
def test_a_hit_in_the_cache_is_no_call_and_is_served_while_open(server, monkeypatch, single):
    # Redis has been able to since 6, and Debian's is older than redis-py asks for.
    monkeypatch.setattr(redis.connection.CacheProxyConnection, "MIN_ALLOWED_VERSION", "6.0.0")
    options = {"protocol": 3, "cache_config": CacheConfig(), "single_connection_client": single}
    client = redis.Redis(host="127.0.0.1", port=server.port, **options)
    client.mset({"hot": 1, "cold": 2})
    breaker = guard(client)[server.address]
    assert ([client.get("hot") for _ in range(3)], counts(breaker)) == ([b"1"] * 3, (1, 0))
    breaker.trip()
    for miss in (lambda: client.get("cold"), client.pipeline().get("cold").execute):
        with pytest.raises(CircuitOpenError):
            miss()
        assert client.get("hot") == b"1"
    breaker.reset()
    assert (client.get("cold"), counts(breaker), breaker.stats().rejected) == (b"2", (2, 0), 2)
    client.close()


@pytest.mark.parametrize("order", [1, -1], ids=["wrapped first", "guarded first"])
def test_another_tools_wrapper_on_the_client_keeps_the_guard(library, server, run, order):
    client, seen = library.Redis(host="127.0.0.1", port=server.port), []

    def wrap():  # as OpenTelemetry's instrument_client does
        for name in ("execute_command", "pipeline"):
            inner = getattr(client, name)
            setattr(client, name, lambda *a, _inner=inner, **k: seen.append(1) or _inner(*a, **k))

    for step in (wrap, lambda: guard(client))[::order]:
        step()
    run(client.get("a"))
    run(client.pipeline().get("a").execute())
    breaker = guard(library.Redis(host="127.0.0.1", port=server.port))[server.address]
    assert (counts(breaker), len(seen)) == ((2, 0), 2)
    run(client.connection_pool.disconnect())


def test_an_older_version_is_refused_by_name():
    program = (
        "import redis; redis.VERSION = (7, 4); redis.__version__ = '7.4'; import tripcoil.redis"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "cannot guard redis 7.4" in done.stderr


def test_the_bare_decorator_judges_by_the_table(server):
    client, breaker = redis.Redis(host="127.0.0.1", port=server.port), tripcoil.Breaker("cache")
    for command in (["NONSENSE"], ["EVAL", "return redis.error_reply('BUSY script')", 0]):
        with pytest.raises(redis.ResponseError):
            breaker.call(client.execute_command, *command)
    assert counts(breaker) == (1, 1)


def test_a_dropped_client_is_freed_at_once(server):
    client = redis.Redis(host="127.0.0.1", port=server.port)
    guard(client)
    reference = weakref.ref(client)
    gc.disable()
    try:
        del client
        assert reference() is None
    finally:
        gc.enable()


def test_misuse_gets_a_clear_error(library, server):
    client = library.Redis(host="127.0.0.1", port=server.port, password=PASSWORD)
    for wrong in (client.pipeline(), client.connection_pool, f"redis://:{PASSWORD}@127.0.0.1"):
        with pytest.raises(TypeError, match="must be a Redis or a RedisCluster") as caught:
            guard(wrong)
        assert PASSWORD not in str(caught.value)
    for statuses, kind in [([429], TypeError), (["oom"], ValueError)]:
        with pytest.raises(kind, match="error codes"):
            guard(client, ignore_statuses=statuses)
    guard(client)
    for again in (client, client.client()) if library is redis.asyncio else (client,):
        with pytest.raises(ValueError, match="already guarded"):
            guard(again)


def test_the_fleet_still_gets_the_redis_library():
    program = "import tripcoil.redis, tripcoil._fleet.connection as c, redis\n"
    subprocess.run([sys.executable, "-c", f"{program}assert c.Redis is redis.Redis"], check=True)
