"""Each guarded client beside the same client unguarded, on loopback: python clients.py [NAME...]

To add a client, give `client()` a generator that starts its server, makes the client, guards it if
asked, and yields a function that makes so many calls.
"""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import functools
import multiprocessing
import os
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager
from importlib import import_module
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parents[1]))

Calls = Callable[[int], object]
CLIENTS: dict[str, Callable[[bool], AbstractContextManager[Calls]]] = {}

# Many short turns, each compared with its neighbour, so that a noisy moment spoils few of them.
PAIRS, TURNS, CALLS = 4, 50, 10

ANSWER = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 2\r\n\r\n{}"
QUESTION: Any = {"model": "m", "max_tokens": 1, "messages": [{"role": "user", "content": "hi"}]}


def client(name: str, make: Callable[..., Iterator[Calls]], *arguments: object) -> None:
    """Add a client. `make` gets the arguments, and then whether to guard."""
    CLIENTS[name] = functools.partial(contextlib.contextmanager(make), *arguments)


def repeated(call: Callable[[], object]) -> Calls:
    """The function to yield for a blocking client."""
    return lambda count: [call() for _ in range(count)]


def awaited(runner: asyncio.Runner, call: Callable[[], Awaitable[object]]) -> Calls:
    """The function to yield for an asyncio client."""

    async def calls(count: int) -> None:
        for _ in range(count):
            await call()

    return lambda count: runner.run(calls(count))


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            length = head.partition(b"content-length:")[2].partition(b"\r")[0]
            await reader.readexactly(int(length or 0))
            writer.write(ANSWER)


def serve(listener: socket.socket) -> None:
    async def forever() -> None:
        await (await asyncio.start_server(answer, sock=listener)).serve_forever()

    asyncio.run(forever())


@functools.cache
def http_url() -> str:
    """A server in another process that does as little as it can, which is the hardest case."""
    with socket.create_server(("127.0.0.1", 0), backlog=64) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        forking = multiprocessing.get_context("fork")
        forking.Process(target=serve, args=(listener,), daemon=True).start()
        return f"http://127.0.0.1:{listener.getsockname()[1]}"


def blocking_http(library: str, kind: str, guarded: bool) -> Iterator[Calls]:
    with getattr(import_module(library), kind)() as made:
        if guarded:
            import_module(f"tripcoil.{library}").guard(made)
        yield repeated(functools.partial(made.get, http_url()))


def async_httpx(library: str, guarded: bool) -> Iterator[Calls]:
    url, made = http_url(), import_module(library).AsyncClient()
    if guarded:
        import_module(f"tripcoil.{library}").guard(made)
    with asyncio.Runner() as runner:
        yield awaited(runner, lambda: made.get(url))
        runner.run(made.aclose())


def aiohttp(guarded: bool) -> Iterator[Calls]:
    url = http_url()

    async def connect() -> Any:
        made = import_module("aiohttp").ClientSession()
        if guarded:
            import_module("tripcoil.aiohttp").guard(made)
        return made

    async def get() -> None:
        async with session.get(url) as response:
            await response.read()

    with asyncio.Runner() as runner:
        session = runner.run(connect())
        yield awaited(runner, get)
        runner.run(session.close())


def model_sdk(library: str, kind: str, guarded: bool) -> Iterator[Calls]:
    with getattr(import_module(library), kind)(api_key="dummy", base_url=http_url()) as made:
        if guarded:
            import_module(f"tripcoil.{library}").guard(made)
        resource = made.chat.completions if library == "openai" else made.messages
        yield repeated(lambda: resource.create(**QUESTION))


def botocore(guarded: bool) -> Iterator[Calls]:
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    account = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
    session = import_module("botocore.session").Session()
    made = session.create_client("dynamodb", "us-east-1", endpoint_url=http_url(), **account)
    if guarded:
        import_module("tripcoil.botocore").guard(made)
    yield repeated(made.list_tables)
    made.close()


@functools.cache
def database(module: str, kind: str) -> Any:
    """One of the servers that the tests start."""
    server = getattr(import_module(f"tests.{module}"), kind)()
    atexit.register(server.close)
    return server


def redis(library: str, guarded: bool) -> Iterator[Calls]:
    made = import_module(library).Redis(host="127.0.0.1", port=database("servers", "Redis").port)
    if guarded:
        import_module("tripcoil.redis").guard(made)
    if library == "redis":
        with made:
            yield repeated(lambda: made.get("key"))
        return
    with asyncio.Runner() as runner:
        yield awaited(runner, lambda: made.get("key"))
        runner.run(made.aclose())


def sqlalchemy(driver: str, guarded: bool) -> Iterator[Calls]:
    """One statement on a connection that is held, which is the least that a call can be."""
    url = database("integrations.databases", "PostgreSQL").url(driver)
    query = import_module("sqlalchemy").text("SELECT 1")
    if driver == "asyncpg":
        engine = import_module("sqlalchemy.ext.asyncio").create_async_engine(url)
    else:
        engine = import_module("sqlalchemy").create_engine(url)
    if guarded:
        import_module("tripcoil.sqlalchemy").guard(engine)
    if driver != "asyncpg":
        with engine.connect() as connection:
            yield repeated(lambda: connection.scalar(query))
        engine.dispose()
        return
    with asyncio.Runner() as runner:
        connection = runner.run(engine.connect().start())
        yield awaited(runner, lambda: connection.scalar(query))
        runner.run(connection.close())
        runner.run(engine.dispose())


GRPC_SERVER = """
import concurrent.futures, sys, grpc
server = grpc.server(concurrent.futures.ThreadPoolExecutor(1))
echo = grpc.unary_unary_rpc_method_handler(lambda request, context: request)
server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Echo", {"Say": echo})])
port = server.add_insecure_port("127.0.0.1:0")
server.start()
print(port, flush=True)
sys.stdin.read()
"""


@functools.cache
def grpc_address() -> str:
    command = [sys.executable, "-c", GRPC_SERVER]
    server: Any = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    atexit.register(server.communicate)
    return f"127.0.0.1:{int(server.stdout.readline())}"


def passing_on(base: type) -> object:
    """An interceptor that does nothing, to part gRPC's cost for any one from the breaker's."""
    methods = {"intercept_unary_unary": lambda _, continuation, *call: continuation(*call)}
    return type("PassingOn", (base,), methods)()


def blocking_grpc(intercepted: bool, guarded: bool) -> Iterator[Calls]:
    grpc = import_module("grpc")
    interceptors = [passing_on(grpc.UnaryUnaryClientInterceptor)] if intercepted else []
    if guarded:
        interceptors = [import_module("tripcoil.grpc").BreakerInterceptor()]
    with grpc.intercept_channel(grpc.insecure_channel(grpc_address()), *interceptors) as channel:
        yield repeated(functools.partial(channel.unary_unary("/Echo/Say"), b"hi"))


def async_grpc(intercepted: bool, guarded: bool) -> Iterator[Calls]:
    aio = import_module("grpc.aio")
    interceptors = [passing_on(aio.UnaryUnaryClientInterceptor)] if intercepted else []
    if guarded:
        interceptors = import_module("tripcoil.grpc").aio_interceptors()

    async def connect() -> Any:
        return aio.insecure_channel(grpc_address(), interceptors=interceptors)

    runner = grpc_runner()
    channel = runner.run(connect())
    yield awaited(runner, functools.partial(channel.unary_unary("/Echo/Say"), b"hi"))
    runner.run(channel.close())


@functools.cache
def grpc_runner() -> asyncio.Runner:
    """grpc.aio wakes every loop that it has known, so all its channels share one."""
    return asyncio.Runner()


client("requests", blocking_http, "requests", "Session")
client("httpx", blocking_http, "httpx", "Client")
client("httpx-async", async_httpx, "httpx")
client("httpx2", blocking_http, "httpx2", "Client")
client("httpx2-async", async_httpx, "httpx2")
client("aiohttp", aiohttp)
client("openai", model_sdk, "openai", "OpenAI")
client("anthropic", model_sdk, "anthropic", "Anthropic")
client("botocore", botocore)
client("grpc", blocking_grpc, False)
client("grpc-intercepted", blocking_grpc, True)
client("grpc-async", async_grpc, False)
client("grpc-async-intercepted", async_grpc, True)
client("sqlalchemy-psycopg", sqlalchemy, "psycopg")
client("sqlalchemy-psycopg2", sqlalchemy, "psycopg2")
client("sqlalchemy-asyncpg", sqlalchemy, "asyncpg")
client("redis", redis, "redis")
client("redis-async", redis, "redis.asyncio")


def seconds_a_call(calls: Calls) -> float:
    start = time.perf_counter()
    calls(CALLS)
    return (time.perf_counter() - start) / CALLS


def compare(name: str) -> tuple[float, float]:
    """The median seconds of an unguarded call, and the median ratio of a guarded one to it."""
    plain_times, ratios = [], []
    for _ in range(PAIRS):  # as one client may be luckier than another of its kind
        with CLIENTS[name](False) as plain, CLIENTS[name](True) as guarded:
            plain(CALLS)
            guarded(CALLS)
            for turn in range(TURNS):
                order = (plain, guarded) if turn % 2 else (guarded, plain)
                times = {calls: seconds_a_call(calls) for calls in order}
                plain_times.append(times[plain])
                ratios.append(times[guarded] / times[plain])
    return statistics.median(plain_times), statistics.median(ratios)


def main(names: list[str]) -> None:
    if unknown := set(names) - set(CLIENTS):
        sys.exit(f"no client {unknown.pop()!r}; there are {', '.join(CLIENTS)}")
    print("| client | unguarded call | the guard adds |\n|---|---|---|")
    for name in names or CLIENTS:
        seconds, ratio = compare(name)
        print(f"| {name} | {seconds * 1e6:.0f} µs | {ratio - 1:.1%} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
