"""One run: the shop under steady load, while its payment service turns slow and recovers."""

import asyncio
import math
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from payments import Payments

CATALOG_RATE = 100
CHECKOUT_RATE = 20
WARM_UP = 1
SAMPLES_PER_SECOND = 10


class Timeline(NamedTuple):
    """Seconds from the end of the warm-up."""

    slow_from: float
    slow_until: float
    end: float


class Request(NamedTuple):
    due: float
    latency: float
    status: int


@dataclass
class Result:
    guard: str
    catalog: list[Request] = field(default_factory=list)
    checkout: list[Request] = field(default_factory=list)
    stuck: list[tuple[float, int]] = field(default_factory=list)

    def catalog_p99(self, start: float, end: float) -> float:
        """Of the requests that were due in this span, however late they were answered."""
        latencies = sorted(each.latency for each in self.catalog if start <= each.due < end)
        return latencies[math.ceil(0.99 * len(latencies)) - 1]


class Experiment:
    def __init__(self, guard: str, timeline: Timeline) -> None:
        self._timeline = timeline
        self._result = Result(guard)
        self._payments = Payments()
        self._port = 0
        self._zero = 0.0

    async def run(self) -> Result:
        async with await asyncio.start_server(self._payments.serve, "127.0.0.1", 0) as payments:
            shop = await asyncio.create_subprocess_exec(
                sys.executable,
                Path(__file__).with_name("service.py"),
                self._result.guard,
                str(payments.sockets[0].getsockname()[1]),
                stdout=asyncio.subprocess.PIPE,
            )
            try:
                assert shop.stdout
                self._port = int(await shop.stdout.readline())
                self._zero = time.monotonic() + WARM_UP
                await asyncio.gather(
                    self._load("/catalog", CATALOG_RATE, self._result.catalog),
                    self._load("/checkout", CHECKOUT_RATE, self._result.checkout),
                    self._outage(),
                    self._count_stuck(),
                )
            finally:
                shop.terminate()
                await shop.wait()
        return self._result

    def _now(self) -> float:
        return time.monotonic() - self._zero

    async def _until(self, moment: float) -> None:
        await asyncio.sleep(moment - self._now())

    async def _load(self, path: str, rate: int, log: list[Request]) -> None:
        """Open loop: like real users, requests keep coming whether or not any is answered."""
        async with asyncio.TaskGroup() as requests:
            for number in range(-WARM_UP * rate, round(self._timeline.end * rate)):
                await self._until(number / rate)
                requests.create_task(self._get(path, number / rate, log))

    async def _get(self, path: str, due: float, log: list[Request]) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", self._port)
        writer.write(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        status = int((await reader.read()).split()[1])
        writer.close()
        # Timed from when it was due, so that a delay in sending cannot hide one in answering.
        if due >= 0:
            log.append(Request(due, self._now() - due, status))

    async def _outage(self) -> None:
        await self._until(self._timeline.slow_from)
        self._payments.slow_down()
        await self._until(self._timeline.slow_until)
        self._payments.recover()

    async def _count_stuck(self) -> None:
        for number in range(round(self._timeline.end * SAMPLES_PER_SECOND) + 1):
            await self._until(number / SAMPLES_PER_SECOND)
            self._result.stuck.append((self._now(), self._payments.stuck()))
