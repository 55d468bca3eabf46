"""A real thread pool's batch builds a queue, which is no harm."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import tripcoil


@pytest.mark.parametrize("bad_items", [False, True])
def test_a_batch_after_a_trickle_loses_nothing(bad_items):
    breaker, slots = tripcoil.Breaker("batch"), threading.Semaphore(4)

    @breaker
    def send(item):
        with slots:
            time.sleep(0.002)
        if bad_items and item % 300 == 299:
            raise ConnectionError

    def work(item):
        for _ in range(10):
            try:
                return send(item)
            except ConnectionError:
                pass

    for item in range(100):
        work(item)
    with ThreadPoolExecutor(64) as pool:
        list(pool.map(work, range(5000)))
    stats = breaker.stats()
    assert (stats.rejected, stats.successes) == (0, 5100 - 16 * bad_items)
