"""Runs a command beside a Redis of its own, at $TEST_REDIS_URL. Wine could not start one."""

import os
import subprocess
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2]))

from tests.servers import Redis

with Redis() as redis:
    sys.exit(subprocess.call(sys.argv[1:], env=os.environ | {"TEST_REDIS_URL": redis.url}))
