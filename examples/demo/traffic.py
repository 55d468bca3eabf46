"""A simulated dependency that goes through trouble, and a client that calls it steadily."""

import asyncio
import selectors
from typing import Any, NamedTuple

from tripcoil import Breaker, RejectedError
from tripcoil.testing import ManualClock

CALLS_A_SECOND = 100
SECONDS = 50
TROUBLE = range(10, 30)  # seconds


class Health(NamedTuple):
    latency: float = 0.05
    capacity: float = 1000  # calls that it can start on in a second; the others queue
    down: bool = False


class Call(NamedTuple):
    second: int  # in which it began
    outcome: str  # good, failed or rejected
    waited: float


class Client:
    """Calls a dependency of its own, which like most servers works for callers that have left."""

    def __init__(self, breaker: Breaker | None, trouble: Health, timeout: float) -> None:
        self.calls: list[Call] = []
        self.most_waiting = self._waiting = 0
        self._trouble, self._timeout = trouble, timeout
        self._send = breaker(self._request) if breaker else self._request
        self._queue: asyncio.Queue[asyncio.Event] = asyncio.Queue()
        self._health = Health()

    async def _serve(self) -> None:
        while True:
            answered = await self._queue.get()
            asyncio.get_running_loop().call_later(self._health.latency, answered.set)
            await asyncio.sleep(1 / self._health.capacity)

    async def _request(self) -> None:
        if self._health.down:
            raise ConnectionRefusedError
        answered = asyncio.Event()
        self._queue.put_nowait(answered)
        self._waiting += 1
        self.most_waiting = max(self.most_waiting, self._waiting)
        try:
            await asyncio.wait_for(answered.wait(), self._timeout)
        finally:
            self._waiting -= 1

    async def _call(self, second: int) -> None:
        now = asyncio.get_running_loop().time
        began, outcome = now(), "good"
        try:
            await self._send()
        except RejectedError:
            outcome = "rejected"
        except OSError:  # refused, or timed out
            outcome = "failed"
        self.calls.append(Call(second, outcome, now() - began))

    async def _play(self) -> None:
        server = asyncio.create_task(self._serve())
        async with asyncio.TaskGroup() as tasks:
            for second in range(SECONDS):
                self._health = self._trouble if second in TROUBLE else Health()
                for _ in range(CALLS_A_SECOND):
                    tasks.create_task(self._call(second))
                    await asyncio.sleep(1 / CALLS_A_SECOND)
        server.cancel()

    def play(self, clock: ManualClock) -> None:
        with asyncio.Runner(loop_factory=lambda: SkippingLoop(clock)) as runner:
            runner.run(self._play())


class SkippingLoop(asyncio.SelectorEventLoop):
    """Moves the breakers' clock where another loop would wait."""

    def __init__(self, clock: ManualClock) -> None:
        class Selector(selectors.DefaultSelector):
            def select(self, timeout: float | None = None) -> list[Any]:
                if timeout:
                    clock.advance(max(timeout, 1e-6))
                return []

        super().__init__(Selector())
        self._clock, self._start = clock, clock.now()

    def time(self) -> float:
        return self._clock.now() - self._start
