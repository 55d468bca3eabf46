"""Asks the server at the given URL for a price, until the breaker has opened and closed again."""

import logging
import sys
import time
import urllib.request

from tripcoil import Breaker, RejectedError, State

logging.basicConfig(level=logging.INFO, format="tripcoil: %(message)s")

prices = Breaker("prices", failure_threshold=3, cooldown=0.5)
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def cached(error: RejectedError) -> str:
    return "cached price (fallback: the server was not called)"


@prices(fallback=cached)
def price() -> str:
    with direct.open(sys.argv[1], timeout=5) as response:
        body: bytes = response.read()
    return body.decode()


for _ in range(50):
    try:
        print(price())
    except OSError as error:
        print(f"failed: {error}")
    if prices.stats().opened and prices.state == State.CLOSED:
        break
    time.sleep(0.15)
