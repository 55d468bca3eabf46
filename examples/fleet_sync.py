"""Joins the fleet at $TRIPCOIL_REDIS_URL, and waits for `tripcoil trip --fleet payments`."""

import os
import time

import redis

from tripcoil import Breaker, State
from tripcoil.fleet import Sync

payments = Breaker("payments")
client = redis.Redis.from_url(os.environ["TRIPCOIL_REDIS_URL"])
sync = Sync(client).start()

while payments.state is State.CLOSED:
    time.sleep(0.1)
print(f"payments is {payments.state}")
sync.stop()
