"""Real worker processes and real nginx, in front of a server in trouble: `make bench-traffic`.

Every setup runs at once, each with its own server and the same arrivals, so that the machine's
noise falls on all alike.
"""

import argparse
import asyncio
import contextlib
import logging
import multiprocessing
import socket
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from random import Random
from typing import Any

import pybreaker
from chart import COLOURS
from limited_server import END, TROUBLES, serve
from matplotlib.figure import Figure

import tripcoil

sys.path.append(str(Path(__file__).resolve().parents[1]))

from tests.nginx.harness import Nginx, configuration

RATE, PROCESSES, TIMEOUT = 40, 4, 2
LATE = 0.1  # seconds by which a call may begin late before the machine is to blame
SETUPS = (
    *(("workers", policy) for policy in ("no breaker", "pybreaker", "fixed rules", "default")),
    *(("nginx", policy) for policy in ("no breaker", "fixed rules", "default")),
)

Outcomes = Counter[
    tuple[int, str]
]  # by second of arrival, and "good", "failed", "rejected" or "late"
Guard = Callable[[], contextlib.AbstractContextManager[Any]]


def guard_for(policy: str, store: Path) -> Guard:
    """A worker's breaker. pybreaker's is its own, and tripcoil's is in the store."""
    if policy == "no breaker":
        return contextlib.nullcontext
    if policy == "pybreaker":
        return pybreaker.CircuitBreaker().calling
    breaker = tripcoil.Breaker(policy, store=store, adaptive=policy == "default")
    return lambda: breaker


def gateway(policy: str, port: int) -> Nginx:
    """Four nginx workers that share a breaker."""
    init = balancer = handlers = ""
    if policy != "no breaker":
        adaptive = str(policy == "default").lower()
        init = f'breaker = tripcoil.new("server", {{ store = STORE, adaptive = {adaptive} }})'
        balancer = "balancer_by_lua_block { resty.balance(breaker) }"
        handlers = """
            header_filter_by_lua_block { resty.header_filter() }
            body_filter_by_lua_block { resty.body_filter() }
            log_by_lua_block { resty.record() }"""
    upstream = f"upstream backend {{ server 127.0.0.1:{port}; {balancer} }}"
    server = (
        f"{handlers} location / {{ proxy_read_timeout {TIMEOUT}s; proxy_pass http://backend; }}"
    )
    return Nginx(configuration(init, server, upstream, PROCESSES))


async def call(guard: Guard, port: int, timeout: float) -> str:
    """One request, and what came of it."""
    try:
        with guard():
            async with asyncio.timeout(timeout):
                reader, writer = await asyncio.open_connection("127.0.0.1", port)
                with contextlib.closing(writer):
                    writer.write(b"GET / HTTP/1.0\r\n\r\n")
                    status = (await reader.read())[9:12]
            if status == b"503":  # only nginx's rejection
                return "rejected"
            if status != b"200":
                raise ConnectionError(status)
    except tripcoil.RejectedError:
        return "rejected"
    except pybreaker.CircuitBreakerError as error:  # also in place of the error that trips it
        return "failed" if error.__context__ else "rejected"
    except OSError:
        return "failed"
    return "good"


def work(setup: tuple[str, str], port: int, store: Path, began: float, seed: int) -> Outcomes:
    """One process's share of the arrivals, which never wait for earlier calls."""
    place, policy = setup
    guard = guard_for(policy if place == "workers" else "no breaker", store)
    outcomes: Outcomes = Counter()

    async def count(second: int) -> None:
        outcomes[second, await call(guard, port, TIMEOUT + (place == "nginx"))] += 1

    async def main() -> None:
        rng, due = Random(seed), 0.0
        async with asyncio.TaskGroup() as calls:
            while (due := due + rng.expovariate(RATE / PROCESSES)) < END:
                await asyncio.sleep(began + due - time.monotonic())
                outcomes[int(due), "late"] += time.monotonic() > began + due + LATE
                calls.create_task(count(int(due)))

    asyncio.run(main())
    return outcomes


def measure() -> dict[tuple[str, str], Outcomes]:
    """Runs every setup."""
    with contextlib.ExitStack() as stack:
        store = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "store"
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in SETUPS]
        ports = [listener.getsockname()[1] for listener in listeners]
        for index, (place, policy) in enumerate(SETUPS):
            if place == "nginx":
                ports[index] = stack.enter_context(gateway(policy, ports[index])).port
        fork = multiprocessing.get_context("fork")
        pool = stack.enter_context(ProcessPoolExecutor(len(SETUPS) * (PROCESSES + 1), fork))
        began = time.monotonic() + 3
        servers = [pool.submit(serve, listener, began) for listener in listeners]
        workers = {
            setup: [pool.submit(work, setup, port, store, began, seed) for seed in range(PROCESSES)]
            for setup, port in zip(SETUPS, ports, strict=True)
        }
        for server in servers:
            server.result()
        return {setup: sum((w.result() for w in workers[setup]), Counter()) for setup in SETUPS}


def draw(results: dict[tuple[str, str], Outcomes], path: Path) -> None:
    """A strip for each setup: good calls a second above the line, and failed ones below."""
    figure = Figure(figsize=(9, 7), layout="constrained")
    strips = figure.subplots(len(results), sharex=True, sharey=True)
    for axes, ((place, policy), outcomes) in zip(strips, results.items(), strict=True):
        for kind, sign, colour in ("good", 1, COLOURS[policy]), ("failed", -1, "#c0392b"):
            counts = [sign * outcomes[second, kind] for second in range(END)]
            axes.stairs(counts, range(END + 1), fill=True, color=colour)
        for start, stop in TROUBLES.values():
            axes.axvspan(start, stop, facecolor="#f0f0f0", edgecolor="white", zorder=0)
        axes.set_ylabel(f"{place},\n{policy}", rotation=0, ha="right", va="center")
        axes.set_yticks([-RATE, 0, RATE], [str(RATE), "0", str(RATE)], fontsize=8)
        axes.spines[["top", "right"]].set_visible(False)
    for name, (start, stop) in TROUBLES.items():
        strips[0].text((start + stop) / 2, 1.5 * RATE, name, ha="center")
    strips[-1].set(xlim=(0, END), xlabel="seconds")
    figure.suptitle("Calls a second: good ones above the line, failed ones in red below")
    figure.savefig(path, dpi=110)


def main() -> None:
    """Prints the manual's table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chart", type=Path, help="where to draw the chart")
    arguments = parser.parse_args()
    logging.disable()  # Breakers open on purpose.
    results = measure()
    print("| setup | good | failed | rejected |\n|---|---|---|---|")
    for setup, outcomes in results.items():
        kinds = ("good", "failed", "rejected")
        totals = (sum(outcomes[second, kind] for second in range(END)) for kind in kinds)
        print(f"| {', '.join(setup)} |", " | ".join(f"{total:,}" for total in totals), "|")
    if arguments.chart:
        draw(results, arguments.chart)
    late = sum(outcomes[second, "late"] for outcomes in results.values() for second in range(END))
    if late > 0.01 * RATE * END * len(SETUPS):
        sys.exit(f"{late:,} calls began over {LATE} s late: run this on an idle machine")


if __name__ == "__main__":
    main()
