"""The command line and the sync agent."""

import json
import os
import signal
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tripcoil import Breaker
from tripcoil._cli import main

from ..servers import wait_for

COMMAND = [sys.executable, "-m", "tripcoil"]


def output_of(*args):
    return subprocess.run([*COMMAND, *args], stdout=subprocess.PIPE, check=True).stdout


def test_a_trip_reaches_a_running_process(store):
    breaker = Breaker("支払い", store=store)
    output_of("trip", store, "支払い")
    assert breaker.state == json.loads(output_of("status", store, "--json"))[0]["state"] == "open"


def test_metrics_are_utf_8_with_bare_line_feeds(store):
    Breaker("支払い", store=store)
    assert '\ntripcoil_state{breaker="支払い",state="closed"} 1\n'.encode() in output_of(
        "metrics", store
    )


def test_a_closed_pipe_ends_the_command_quietly(store):
    Breaker("api", store=store)
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as closed:
        done = subprocess.run([*COMMAND, "status", store], stdout=closed, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.skipif(sys.platform != "win32", reason="there are Unix sockets here")
def test_a_unix_socket_is_refused_on_windows(capsys):
    pytest.importorskip("redis")
    assert main(["status", "--redis", "unix:///absent"]) == 2
    assert "no Unix sockets on Windows" in capsys.readouterr().err


@pytest.mark.skipif("TEST_REDIS_URL" not in os.environ, reason="needs with_redis.py")
def test_the_agent_brings_a_fleets_trip_and_stops_on_ctrl_c(store):
    pytest.importorskip("ssl", reason="redis-py needs it")
    fleet = ["--redis", os.environ["TEST_REDIS_URL"], "--namespace", uuid.uuid4().hex]
    breaker = Breaker("api", store=store, cooldown=600)

    def trip_and_interrupt():
        try:
            wait_for(lambda: breaker.stats().sync_age is not None)
            wait_for(lambda: main(["trip", "api", *fleet]) == 0)
            wait_for(lambda: breaker.state == "open")
        finally:
            signal.raise_signal(signal.SIGINT)

    with ThreadPoolExecutor() as threads:
        tripping = threads.submit(trip_and_interrupt)
        assert main(["sync", store, *fleet]) == 0
        tripping.result()
