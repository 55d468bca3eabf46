"""The payment service, which can be made slow, and counts the calls that are stuck in it."""

import asyncio
import time

HEALTHY_LATENCY = 0.15
SLOW_LATENCY = 15
STUCK_AFTER = 1


class Payments:
    def __init__(self) -> None:
        self._healthy = asyncio.Event()
        self._healthy.set()
        self._waiting_since: dict[asyncio.StreamWriter, float] = {}

    def slow_down(self) -> None:
        self._healthy.clear()

    def recover(self) -> None:
        """The calls that are stuck get their answers too."""
        self._healthy.set()

    def stuck(self) -> int:
        now = time.monotonic()
        return sum(now - since > STUCK_AFTER for since in self._waiting_since.values())

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await reader.readuntil(b"\r\n\r\n")
        self._waiting_since[writer] = time.monotonic()
        await asyncio.sleep(HEALTHY_LATENCY)
        recovered = asyncio.create_task(self._healthy.wait())
        caller_gave_up = asyncio.create_task(reader.read())
        _, pending = await asyncio.wait(
            [recovered, caller_gave_up],
            timeout=SLOW_LATENCY - HEALTHY_LATENCY,
            return_when=asyncio.FIRST_COMPLETED,
        )
        for task in pending:
            task.cancel()
        del self._waiting_since[writer]
        writer.write(b"HTTP/1.0 200 OK\r\n\r\n")
        writer.close()
