"""tripcoil.grpc with a real server, for the four kinds of call on both kinds of channel."""

import asyncio
import contextlib
import gc
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc import StatusCode

import tripcoil
from tripcoil.grpc import BreakerInterceptor, aio_interceptors, guard, is_outage

from ..servers import wait_for
from .databases import counts

KINDS = ["unary_unary", "unary_stream", "stream_unary", "stream_stream"]
OUTAGES = {"UNAVAILABLE", "DEADLINE_EXCEEDED", "INTERNAL"}


def follow(script, context):
    """A request is a script of words: `say`, `hang`, or the name of a status to end with."""
    for word in script.decode().split():
        if word == "say":
            yield b"hello"
        elif word == "hang":
            ended = threading.Event()
            if context.add_callback(ended.set):
                ended.wait()
        else:
            context.abort(StatusCode[word], "as asked")


class Service:
    def __init__(self):
        behaviours = {
            "unary_unary": lambda request, context: b"".join(follow(request, context)),
            "unary_stream": follow,
            "stream_unary": lambda parts, context: b"".join(follow(b"".join(parts), context)),
            "stream_stream": lambda parts, context: follow(b"".join(parts), context),
        }
        handlers = {
            kind: getattr(grpc, f"{kind}_rpc_method_handler")(behaviour)
            for kind, behaviour in behaviours.items()
        }
        self.server = grpc.server(ThreadPoolExecutor(8))
        self.server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler("shop.Prices", handlers)]
        )
        self.address = f"127.0.0.1:{self.server.add_insecure_port('127.0.0.1:0')}"
        self.server.start()

    def stop(self):
        self.server.stop(None).wait()


class Blocking:
    def __init__(self, address, run, copies=1, **options):
        if not copies:
            self.channel = grpc.insecure_channel(address)
            self.group = guard(self.channel, **options)
            return
        interceptor = BreakerInterceptor(**options)
        self.group = interceptor.group
        self.channel = grpc.intercept_channel(
            grpc.insecure_channel(address), *[interceptor] * copies
        )

    def method(self, kind, **options):
        return getattr(self.channel, kind)(f"/shop.Prices/{kind}", **options)

    def start(self, kind, script, **options):
        request = iter([script.encode()]) if kind.startswith("stream") else script.encode()
        return self.starter(kind)(request, **options)

    def starter(self, kind):
        return self.method(kind).future if kind.endswith("unary") else self.method(kind)

    def call(self, kind, script, **options):
        if kind.endswith("stream"):
            return b"".join(self.start(kind, script, **options))
        request = iter([script.encode()]) if kind.startswith("stream") else script.encode()
        return self.method(kind)(request, **options)

    def read(self, stream):
        return next(stream)

    def cancel(self, call):
        call.cancel()

    def close(self):
        self.channel.close()


class Futures(Blocking):
    def call(self, kind, script, **options):
        started = self.start(kind, script, **options)
        return started.result() if kind.endswith("unary") else b"".join(started)


class Aio(Blocking):
    def __init__(self, address, run, copies=1, **options):
        interceptors = aio_interceptors(**options)
        self.group, self.run = interceptors.group, run
        make = grpc.aio.insecure_channel
        self.channel = self.in_loop(lambda: make(address, interceptors=interceptors * copies))
        if not copies:
            self.group = guard(self.channel, **options)

    def in_loop(self, work):
        async def inside():
            result = work()
            await asyncio.sleep(0.001)
            return result

        return self.run(inside())

    def starter(self, kind):
        return lambda *args, **options: self.in_loop(lambda: self.method(kind)(*args, **options))

    def call(self, kind, script, **options):
        async def joined():
            return b"".join([message async for message in started])

        started = self.start(kind, script, **options)
        return self.run(started if kind.endswith("unary") else joined())

    def read(self, stream):
        return self.run(stream.read())

    def cancel(self, call):
        self.in_loop(call.cancel)

    def close(self):
        self.run(self.channel.close())


@pytest.fixture(scope="module")
def service():
    started = Service()
    yield started
    started.stop()


@pytest.fixture(params=[Blocking, Futures, Aio])
def connect(request, service, run):
    """With no `copies` of an interceptor, the channel gets `guard`."""

    def make(address=service.address, copies=0, **options):
        client = request.param(address, run, copies, **options)
        request.addfinalizer(client.close)
        return client, client.group["shop.Prices"]

    return make


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


def test_only_the_statuses_of_an_outage_fail_even_after_a_message(connect, kind):
    client, breaker = connect(failure_threshold=100)
    assert client.call(kind, "say say") == b"hellohello"
    successes, failures = 1, 0
    for code in list(StatusCode)[1:]:
        with pytest.raises(grpc.RpcError) as caught:
            client.call(kind, f"say {code.name}")
        assert (caught.value.code(), is_outage(caught.value)) == (code, code.name in OUTAGES)
        failures += code.name in OUTAGES
        successes += code.name not in {*OUTAGES, "RESOURCE_EXHAUSTED"}
        assert counts(breaker) == (successes, failures)


def test_an_ignored_status_counts_as_nothing(connect, kind):
    client, breaker = connect(ignore_statuses={StatusCode.RESOURCE_EXHAUSTED, StatusCode.NOT_FOUND})
    for script in ("RESOURCE_EXHAUSTED", "NOT_FOUND"):
        with pytest.raises(grpc.RpcError):
            client.call(kind, script)
    assert counts(breaker) == (0, 0)


def test_statuses_can_name_throttling(connect):
    client, breaker = connect(statuses={StatusCode.RESOURCE_EXHAUSTED})
    for script in ("RESOURCE_EXHAUSTED", "INTERNAL"):
        with pytest.raises(grpc.RpcError):
            client.call("unary_unary", script)
    assert (counts(breaker), breaker.stats().last_error) == ((1, 1), "RESOURCE_EXHAUSTED")


@pytest.mark.parametrize(
    ("options", "is_shared"),
    [({}, True), ({"copies": 1}, False), ({"copies": 1, "name": "a"}, True)],
)
def test_channels_share_breakers_if_they_are_known_to_have_one_server(connect, options, is_shared):
    assert (connect(**options)[1] is connect(**options)[1]) is is_shared


@pytest.mark.parametrize("options", [{}, {"name": "prices"}])
def test_different_servers_never_share_a_breaker(connect, refused, options):
    connect(refused.removeprefix("http://"), **options)[1].trip()
    assert connect(**options)[0].call("unary_unary", "say") == b"hello"


def test_servers_stay_apart_in_a_store(connect, service, refused, tmp_path):
    connect(refused.removeprefix("http://"), store=tmp_path / "store")[1].trip()
    _, breaker = connect(store=tmp_path / "store")
    assert (breaker.name, breaker.state) == (f"grpc:{service.address}[shop.Prices]", "closed")


def test_a_channel_that_is_closed_before_it_connects_proves_nothing(connect, kind, refused):
    client, breaker = connect(refused.removeprefix("http://"), max_concurrent=1)
    call = client.start(kind, "say", wait_for_ready=True, timeout=30)
    client.close()
    wait_for(lambda: call.done() and breaker.stats().in_flight == 0)
    assert counts(breaker) == (0, 0)


def test_a_credentials_plugin_that_raises_is_no_outage():
    def plugin(context, callback):
        raise KeyError("no token")

    server = grpc.server(ThreadPoolExecutor(1))
    port = server.add_secure_port("127.0.0.1:0", grpc.local_server_credentials())
    server.start()
    credentials = grpc.composite_channel_credentials(
        grpc.local_channel_credentials(), grpc.metadata_call_credentials(plugin)
    )
    with grpc.secure_channel(f"127.0.0.1:{port}", credentials) as channel:
        group = guard(channel)
        with pytest.raises(grpc.RpcError, match="no token") as caught:
            channel.unary_unary("/shop.Prices/Get")(b"", timeout=30)
    server.stop(None).wait()
    assert (counts(group["shop.Prices"]), is_outage(caught.value)) == ((0, 0), False)


def test_a_stub_that_was_made_first_is_guarded_or_the_guard_is_refused(service, run):
    class Passing(grpc.UnaryUnaryClientInterceptor):
        def intercept_unary_unary(self, continuation, details, request):
            return continuation(details, request)

    async def call_async():
        async with grpc.aio.insecure_channel(service.address) as channel:
            stub = channel.unary_unary("/shop.Prices/unary_unary")
            guard(channel)
            await stub(b"say")

    with grpc.insecure_channel(service.address) as channel:
        stub = channel.unary_unary("/shop.Prices/unary_unary")
        with pytest.raises(ValueError, match="guard it first"):
            guard(channel)
    with grpc.intercept_channel(grpc.insecure_channel(service.address), Passing()) as channel:
        stub = channel.unary_unary("/shop.Prices/unary_unary")
        group = guard(channel)
        stub(b"say")
    run(call_async())
    assert counts(group["shop.Prices"]) == (2, 0)


@pytest.mark.parametrize("copies", [0, 1])
def test_a_channel_is_guarded_once(connect, copies):
    with pytest.raises(ValueError, match="already guarded"):
        guard(connect(copies=copies)[0].channel)
    with pytest.raises(TypeError, match="channel must be"):
        guard("127.0.0.1:1")


def test_a_deadline_fails_unless_it_had_passed_before_the_call(connect, kind):
    client, breaker = connect()
    for timeout in (-1, 0.1):
        # grpc.aio cancels a call whose deadline passes while it is writing.
        with pytest.raises((grpc.RpcError, asyncio.CancelledError)):
            client.call(kind, "hang", timeout=timeout)
    assert counts(breaker) == (0, 1)


def test_a_refused_connection_opens_the_circuit(connect, kind, refused):
    client, breaker = connect(refused.removeprefix("http://"), copies=1, failure_threshold=1)
    for _ in range(2):
        with pytest.raises(grpc.RpcError) as caught:
            client.call(kind, "say")
        assert caught.value.code() is StatusCode.UNAVAILABLE
    rejection = pickle.loads(pickle.dumps(caught.value))
    for base in (tripcoil.CircuitOpenError, grpc.aio.AioRpcError, grpc.Call):
        assert isinstance(rejection, base)
    assert (rejection.name, is_outage(rejection)) == ("grpc[shop.Prices]", False)
    assert "is open" in rejection.details()
    assert breaker.stats().last_error == "UNAVAILABLE"
    assert (counts(breaker), breaker.stats().rejected) == ((0, 1), 1)


def test_a_rejected_call_has_the_status_unavailable(connect, kind, run):
    client, breaker = connect()
    breaker.trip()
    call = client.start(kind, "say")
    assert (call.done(), run(call.code())) == (True, StatusCode.UNAVAILABLE)


def test_a_probe_closes_the_circuit(connect, kind, clock):
    client, breaker = connect(clock=clock)
    breaker.trip(1)
    clock.now += 2
    while breaker.state != "closed":
        assert client.call(kind, "say") == b"hello"


@pytest.mark.parametrize("how", ["cancelled", "dropped"])
def test_a_call_that_is_given_up_counts_as_nothing_and_frees_its_place(connect, kind, how):
    client, breaker = connect(max_concurrent=1)
    call = client.start(kind, "hang")
    assert breaker.stats().in_flight == 1
    with pytest.raises(tripcoil.BulkheadFullError):
        client.call("unary_unary", "say")
    if how == "cancelled" or isinstance(client, Aio):
        client.cancel(call)
    del call
    gc.collect()  # an error in an earlier test's finalizer may have caught the call's frame
    wait_for(lambda: breaker.stats().in_flight == 0)
    assert counts(breaker) == (0, 0)


def test_a_stream_is_not_slow_and_may_be_left_early(connect, clock):
    client, breaker = connect(slow_call=1, clock=clock)
    stream = client.start("unary_stream", "say hang")
    clock.now += 100
    assert client.read(stream) == b"hello"
    client.cancel(stream)
    assert (counts(breaker), breaker.stats().slow) == ((1, 0), 0)


def test_a_subscription_gives_its_permit_up_and_its_loss_still_counts(connect, patience):
    service = Service()
    client, breaker = connect(service.address, max_concurrent=1)
    stream = client.start("stream_stream", "say hang")
    client.read(stream)
    patience(0)
    assert client.call("unary_unary", "say") == b"hello"
    service.stop()
    with pytest.raises(grpc.RpcError):
        client.read(stream)
    wait_for(lambda: counts(breaker) == (2, 1))


@pytest.mark.parametrize("kind", ["unary_stream", "stream_stream"])
def test_a_streams_first_message_passes_its_probe(connect, kind, clock):
    client, breaker = connect(clock=clock)
    breaker.trip(1)
    clock.now += 2
    stream = client.start(kind, "say hang")
    assert breaker.state == "half_open"
    client.read(stream)
    assert breaker.state == "closed"
    client.cancel(stream)


def test_a_silent_stream_does_not_close_the_circuit(connect, patience, clock):
    client, breaker = connect(clock=clock)
    breaker.trip(1)
    clock.now += 2
    patience(0)
    streams = [client.start("unary_stream", "hang") for _ in range(4)]
    assert (breaker.state, breaker.stats().rejected) == ("half_open", 0)
    for stream in streams:
        client.cancel(stream)


def test_a_message_that_is_too_large_is_no_outage(connect):
    client, breaker = connect()
    with pytest.raises(grpc.RpcError) as caught:
        client.call("unary_unary", " " * 5_000_000)
    assert (caught.value.code(), counts(breaker)) == (StatusCode.RESOURCE_EXHAUSTED, (0, 0))


def test_a_request_that_cannot_be_made_counts_as_nothing(service):
    client = Blocking(service.address, None)
    with contextlib.closing(client):
        for kind, request in [("unary_unary", 0), ("unary_stream", 0), ("stream_unary", iter([0]))]:
            with pytest.raises(grpc.RpcError):
                list(client.method(kind, request_serializer=lambda number: 1 / number)(request))
        with pytest.raises(grpc.RpcError):
            client.method("stream_unary")(1 / number for number in [0])
    assert counts(client.group["shop.Prices"]) == (0, 0)


def test_a_future_calls_back_with_itself_once_it_is_recorded(service):
    client, seen = Blocking(service.address, None), []
    with contextlib.closing(client):
        future = client.start("unary_unary", "hang", timeout=0.05)
        future.add_done_callback(
            lambda done: seen.append((done, counts(client.group["shop.Prices"])))
        )
        assert wait_for(lambda: seen) == [(future, (0, 1))]


def test_an_asyncio_stream_can_be_written_to(service, run):
    client = Aio(service.address, run)

    async def converse():
        call = client.method("stream_stream")()
        await call.write(b"say")
        await call.done_writing()
        return await call.read(), await call.read()

    with contextlib.closing(client):
        assert run(converse()) == (b"hello", grpc.aio.EOF)
    assert counts(client.group["shop.Prices"]) == (1, 0)


def test_key_gets_the_method_as_text(connect):
    client, _ = connect(key=lambda details: details.method)
    client.call("unary_unary", "say")
    assert counts(client.group["/shop.Prices/unary_unary"]) == (1, 0)


def test_misuse_gets_a_clear_error(connect):
    with pytest.raises(TypeError, match="StatusCode"):
        connect(ignore_statuses=[8])
    client, breaker = connect(copies=2)
    with pytest.raises(ValueError, match="already guarded"):
        client.call("unary_unary", "say")
    assert counts(breaker) == (0, 0)


def test_an_interceptor_can_be_pickled():
    interceptor = BreakerInterceptor(name="prices", statuses=[StatusCode.UNKNOWN])
    assert pickle.loads(pickle.dumps(interceptor)).group is interceptor.group
