"""Throughput of two threads or processes on one breaker, as a multiple of one's."""

import multiprocessing
import statistics
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tripcoil

ROUNDS = 11
CALLS = 3_000_000


def work(value: int) -> int:
    return value


def loop(function: Callable[[int], int]) -> None:
    for _ in range(CALLS):
        function(1)


def throughput(worker: Any, count: int, function: Callable[[int], int]) -> float:
    workers = [worker(target=loop, args=(function,)) for _ in range(count)]
    began = time.perf_counter()
    for each in workers:
        each.start()
    for each in workers:
        each.join()
    return count * CALLS / (time.perf_counter() - began)


def speedup(worker: Any, store: Path | None) -> float:
    function = tripcoil.Breaker(name="scaling", store=store)(work)
    return statistics.median(
        throughput(worker, 2, function) / throughput(worker, 1, function) for _ in range(ROUNDS)
    )


def measure(folder: Path) -> dict[str, list[float]]:
    """Threads are measured only where they can run at once. Processes need a store."""
    store = folder / "scaling"
    found = {"processes": [speedup(multiprocessing.get_context("fork").Process, store)]}
    if not getattr(sys, "_is_gil_enabled", lambda: True)():
        found["threads"] = [speedup(threading.Thread, None), speedup(threading.Thread, store)]
    return found
