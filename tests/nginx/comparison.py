"""The pool of examples/nginx.conf against an upstream block, with two workers."""

import asyncio
import contextlib
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from .harness import ROOT, Nginx

Fault = Literal["well", "fails", "hangs", "slow"]

SLOW = 0.3
WELL: tuple[Fault, ...] = ("well", "well", "well")


class Row(NamedTuple):
    title: str
    faults: tuple[Fault, ...]
    counted: Literal["errors", "touched", "tries"]
    """Answers that are not 200, requests that met a faulty host, or tries at any host."""
    requests: int = 600
    clients: int = 8
    """Each sends a request as soon as its last has been answered."""
    rate: float = 0
    """In place of clients, so many requests a second, however they fare."""
    method: str = "GET"
    stock: str = ""
    read_timeout: float = 0.5
    patience: float = 60
    """A client leaves after so many seconds."""
    down: Sequence[tuple[int, float, float]] = ()
    """A host, and the seconds from and until which it refuses connections."""
    counted_from: float = 0
    over_quota: int = 0
    """So many requests in each ten are one client's, get 429, and are not counted."""


def rolling_restart(hosts: int) -> Row:
    """Slow enough for an upstream block to take the first host back before the last one goes."""
    stops = [1 + 12 * host / (hosts - 1) for host in range(hosts)]
    down = [(host, stop, stop + 2) for host, stop in enumerate(stops)]
    title = f"a rolling restart of {hosts} hosts: errors"
    return Row(title, WELL[:hosts], "errors", 960, rate=60, down=down)


ROWS = {
    "one fails": Row(
        "one answers POST with 500: errors", ("fails", *WELL[1:]), "errors", 600, 1, method="POST"
    ),
    "two fail": Row("two do: errors", ("fails", "fails", "well"), "errors", 600, 1, method="POST"),
    "two hang": Row("two hang: requests delayed", ("hangs", "hangs", "well"), "touched"),
    "three hang": Row("three hang: tries sent upstream", ("hangs",) * 3, "tries"),
    "slow": Row(
        "one is slow: slow answers", ("slow", *WELL[1:]), "touched", 300, stock="least_conn;"
    ),
    "restart two": rolling_restart(2),
    "restart three": rolling_restart(3),
    "quota": Row("one client gets 429s: the others' errors", WELL, "errors", 700, over_quota=8),
    "clients leave": Row(
        "one hangs, and clients leave after 2 s: errors",
        ("hangs", *WELL[1:]),
        "errors",
        400,
        rate=40,
        read_timeout=60,
        patience=2,
    ),
    "outage": Row(
        "all are down for 4 s: errors after that",
        WELL,
        "errors",
        640,
        rate=40,
        down=[(host, 1, 5) for host in range(3)],
        counted_from=5,
    ),
}


def configuration(row: Row, addresses: Sequence[str], stock: bool) -> str:
    """The example, with only its addresses, its workers and a timeout changed."""
    conf = (ROOT / "examples/nginx.conf").read_text()
    listen = (
        f"proxy_read_timeout {row.read_timeout * 1000:.0f}ms; listen 127.0.0.1:@PORT@ reuseport"
    )
    conf = conf.replace("listen 8080", listen).replace("/run/nginx.tripcoil", "@FOLDER@/store")
    conf = re.sub(r"worker_processes \d+", "worker_processes 2", conf)
    conf = re.sub(r'"127.0.0.1:9001".*"127.0.0.1:9003"', str(list(addresses))[1:-1], conf)
    if not stock:
        return conf
    servers = "".join(f"server {each} max_fails=5 fail_timeout=10s;" for each in addresses)
    block = f"upstream search {{ {row.stock} {servers} }}"
    return re.sub(r"upstream search \{.*?\n    \}", block, conf, flags=re.DOTALL)


class Host:
    def __init__(self, fault: Fault) -> None:
        self.fault, self.port = fault, 0
        self.paths: list[bytes] = []

    async def start(self) -> None:
        self.server = await asyncio.start_server(self.serve, "127.0.0.1", self.port)
        self.port = self.server.sockets[0].getsockname()[1]

    async def restart(self, stop: float, start: float) -> None:
        await asyncio.sleep(stop)
        self.server.close()
        await asyncio.sleep(start - stop)
        await self.start()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(ConnectionError, EOFError):
            self.paths.append(path := (await reader.readuntil(b"\r\n\r\n")).split()[1])
            if self.fault == "hangs":
                await reader.read()
                return
            await asyncio.sleep(SLOW if self.fault == "slow" else 0)
            status = 500 if self.fault == "fails" else 429 if path.endswith(b"quota") else 200
            writer.write(b"HTTP/1.0 %d -\r\n\r\n" % status)


async def errors(port: int, row: Row) -> int:
    """Send the row's requests, each on a new connection."""

    async def fails(number: int) -> bool:
        start, over_quota = number / row.rate if row.rate else 0, number % 10 < row.over_quota
        await asyncio.sleep(start)
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        answer = b""
        with contextlib.closing(writer), contextlib.suppress(TimeoutError):
            path = f"/search/{number}{'/quota' * over_quota}"
            writer.write(f"{row.method} {path} HTTP/1.0\r\n\r\n".encode())
            answer = await asyncio.wait_for(reader.read(), row.patience)
        return b" 200 " not in answer[:13] and not over_quota and start >= row.counted_from

    numbers = iter(range(row.requests))

    async def client() -> int:
        return sum([await fails(number) for number in numbers])

    work = map(fails, numbers) if row.rate else (client() for _ in range(row.clients))
    return sum(await asyncio.gather(*work))


async def count(row: Row, gateway: Literal["stock", "pool"]) -> int:
    """Run one row on a new nginx."""
    hosts = [Host(fault) for fault in row.faults]
    try:
        for host in hosts:
            await host.start()
        addresses = [f"127.0.0.1:{host.port}" for host in hosts]
        with Nginx(configuration(row, addresses, gateway == "stock")) as nginx:
            restarts = asyncio.gather(*(hosts[at].restart(*times) for at, *times in row.down))
            failed, _ = await asyncio.gather(errors(nginx.port, row), restarts)
    finally:
        for host in hosts:
            host.server.close()
    return {
        "errors": failed,
        "touched": len({path for host in hosts if host.fault != "well" for path in host.paths}),
        "tries": sum(len(host.paths) for host in hosts),
    }[row.counted]
