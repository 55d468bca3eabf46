"""Throughput of two threads or processes on one breaker, as a multiple of one's."""

import multiprocessing
import os
import statistics
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tripcoil

ROUNDS = 21
CALLS = 2_000_000

Loop = Callable[[], None]


def work(value: int) -> int:
    return value


def decorator(breaker: tripcoil.Breaker) -> Loop:
    function = breaker(work)

    def loop() -> None:
        for _ in range(CALLS):
            function(1)

    return loop


def block(breaker: tripcoil.Breaker) -> Loop:
    def loop() -> None:
        for _ in range(CALLS):
            with breaker:
                pass

    return loop


def pinned(cpu: int, loop: Loop) -> None:
    """Or two short-lived workers may spend much of their time on one core."""
    os.sched_setaffinity(0, {cpu})
    loop()


def throughput(worker: Any, count: int, loop: Loop) -> float:
    cpus = sorted(os.sched_getaffinity(0))
    workers = [worker(target=pinned, args=(cpus[i % len(cpus)], loop)) for i in range(count)]
    began = time.perf_counter()
    for each in workers:
        each.start()
    for each in workers:
        each.join()
    return count * CALLS / (time.perf_counter() - began)


def speedup(worker: Any, loop: Loop) -> float:
    return statistics.median(
        throughput(worker, 2, loop) / throughput(worker, 1, loop) for _ in range(ROUNDS)
    )


def measure(folder: Path) -> dict[str, list[float]]:
    """Threads are measured only where they can run at once. Processes need a store."""
    private, shared = (tripcoil.Breaker("scaling", store=s) for s in (None, folder / "scaling"))
    process = multiprocessing.get_context("fork").Process
    found = {"processes": [speedup(process, decorator(shared))]}
    if not getattr(sys, "_is_gil_enabled", lambda: True)():
        fixed = [tripcoil.Breaker("fixed", adaptive=False, store=s) for s in (None, folder / "f")]
        for case, form, breakers in (
            ("threads", decorator, (private, shared)),
            ("threads in `with`", block, (private, shared)),
            ("threads, fixed rules", decorator, fixed),
        ):
            found[case] = [speedup(threading.Thread, form(each)) for each in breakers]
    return found
