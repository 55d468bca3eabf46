"""One breaker for four real sync workers, with and without --preload."""

import itertools
import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tripcoil import Store

from .. import servers
from ..servers import wait_for

WORKERS = 4
FAILED, OPEN, FULL = "ConnectionError", "CircuitOpenError", "BulkheadFullError"


class Dependency(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Answer)
        self.status = 500
        self.latency = 0
        self.answering = threading.Event()
        self.answering.set()
        self.arrivals = []
        self.inside = set()
        self.most_inside = 0
        self.lock = threading.Lock()


class Answer(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        with server.lock:
            server.arrivals.append(time.monotonic())
            server.inside.add(self)
            server.most_inside = max(server.most_inside, len(server.inside))
        server.answering.wait()
        time.sleep(server.latency)
        with server.lock:
            server.inside.remove(self)
        with suppress(ConnectionError):  # the worker was killed
            self.wfile.write(b"HTTP/1.0 %d -\r\n\r\n" % server.status)


class Request:
    """Occupies one worker, which calls the dependency at `send`."""

    def __init__(self, address):
        self.socket = socket.create_connection(address, timeout=60)
        self.socket.sendall(b"POST / HTTP/1.0\r\nContent-Length: 1\r\n\r\n")
        self.reader = self.socket.makefile("rb")
        while self.reader.readline().strip():
            pass
        self.pid = int(self.reader.readline())

    def fileno(self):
        return self.socket.fileno()

    def send(self):
        self.socket.sendall(b"!")
        return self

    def answer(self):
        with self.socket, self.reader:
            return self.reader.read().decode()

    def close(self):
        self.socket.shutdown(socket.SHUT_WR)
        self.answer()


class Gunicorn:
    def __init__(self, stack, dependency, options, store):
        self.stack, self.dependency, self.options, self.store = stack, dependency, options, store

    def start(self, **settings):
        running = servers.gunicorn(
            *("shop", f"--workers={WORKERS}", "--timeout=120", *self.options),
            cwd=Path(__file__).parent,
            SETTINGS=json.dumps({"store": self.store, "cooldown": 600} | settings),
            DEPENDENCY_PORT=str(self.dependency.server_port),
        )
        self.master, self.port = self.stack.enter_context(running)

    def stop(self):
        self.master.terminate()
        self.master.wait(60)

    def occupy(self):
        requests = [Request(("127.0.0.1", self.port)) for _ in range(WORKERS)]
        assert len({request.pid for request in requests}) == WORKERS
        return requests

    def pids(self):
        requests = self.occupy()
        for request in requests:
            request.close()
        return {request.pid for request in requests}

    def in_turn(self, rounds=1):
        """Sequential calls, from each worker in turn."""
        return [request.send().answer() for _ in range(rounds) for request in self.occupy()]

    def at_once(self, refused):
        """A call from each worker, held in the dependency. Returns those, and the refusals."""
        self.dependency.answering.clear()
        held, refusals = [request.send() for request in self.occupy()], []
        while len(refusals) < refused:
            ended, _, _ = select.select(held, [], [], 60)
            assert ended
            held.remove(ended[0])
            refusals.append(ended[0].answer())
        return held, refusals

    def release(self, held):
        self.dependency.answering.set()
        return [request.answer() for request in held]

    def stats(self):
        return Store._view(self.store).get("payments").stats()

    def command(self, name):
        subprocess.run([sys.executable, "-m", "tripcoil", name, self.store, "payments"], check=True)


@pytest.fixture
def dependency():
    with Dependency() as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        yield server
        server.answering.set()
        server.shutdown()
        thread.join()


@pytest.fixture(params=[[], ["--preload"]], ids=["plain", "preload"])
def gunicorn(request, dependency, store):
    with ExitStack() as stack:
        yield Gunicorn(stack, dependency, request.param, store)


def test_a_dead_dependency_gets_exactly_the_threshold(gunicorn, dependency):
    gunicorn.start(failure_threshold=5)
    assert gunicorn.in_turn(rounds=10) == [FAILED] * 5 + [OPEN] * 35
    assert len(dependency.arrivals) == 5
    stats = gunicorn.stats()
    assert (stats.failures, stats.rejected, stats.opened) == (5, 35, 1)


def test_without_a_store_it_gets_the_threshold_from_each_worker(gunicorn, dependency):
    gunicorn.start(failure_threshold=5, store=None)
    gunicorn.in_turn(rounds=10)
    assert len(dependency.arrivals) == 5 * WORKERS


def test_workers_that_arrive_together_send_one_probe(gunicorn, dependency):
    gunicorn.start(failure_threshold=4, cooldown=0.1)
    assert gunicorn.in_turn() == [FAILED] * 4
    for probes, (status, verdict) in enumerate([(500, FAILED), (500, FAILED), (200, "ok")], 1):
        dependency.status = status
        wait_for(lambda: gunicorn.stats().state == "half_open")
        held, refusals = gunicorn.at_once(refused=3)
        assert (refusals, gunicorn.release(held)) == ([OPEN] * 3, [verdict])
        assert len(dependency.arrivals) == 4 + probes
    assert gunicorn.in_turn() == ["ok"] * WORKERS


def test_under_steady_calls_probes_are_a_cooldown_apart(gunicorn, dependency):
    gunicorn.start(failure_threshold=5, cooldown=0.25)
    wait_for(lambda: gunicorn.in_turn() and len(dependency.arrivals) >= 5 + 3)
    gaps = [later - earlier for earlier, later in itertools.pairwise(dependency.arrivals[4:])]
    assert min(gaps) >= 0.25


@pytest.mark.parametrize("how", ["restart", "reload", "kill"])
def test_new_workers_keep_the_count_and_the_deadline(gunicorn, dependency, how):
    def replace_workers():
        old = gunicorn.pids()
        if how == "restart":
            gunicorn.stop()
            gunicorn.start(failure_threshold=5)
        elif how == "reload":
            gunicorn.master.send_signal(signal.SIGHUP)
        else:
            for pid in old:
                os.kill(pid, signal.SIGKILL)
        wait_for(lambda: not any(os.path.exists(f"/proc/{pid}") for pid in old))

    def deadline():
        """Bounds, as the clock moves during the reading."""
        before, left, after = time.monotonic(), gunicorn.stats().retry_after, time.monotonic()
        return before + left - 1e-5, after + left + 1e-5

    gunicorn.start(failure_threshold=5)
    assert gunicorn.in_turn() == [FAILED] * 4
    replace_workers()
    assert gunicorn.in_turn() == [FAILED] + [OPEN] * 3
    first = deadline()
    replace_workers()
    assert gunicorn.in_turn() == [OPEN] * WORKERS
    earliest, latest = zip(first, deadline(), strict=True)
    assert max(earliest) <= min(latest)
    assert len(dependency.arrivals) == 5


def test_each_command_takes_effect_in_every_worker_at_its_next_call(gunicorn, dependency):
    gunicorn.start(failure_threshold=2)
    for command, status, answer in [
        ("trip", 200, OPEN),
        ("reset", 200, "ok"),
        ("force-open", 200, OPEN),
        ("disable", 500, FAILED),
    ]:
        dependency.status = status
        waiting = gunicorn.occupy()
        gunicorn.command(command)
        assert [request.send().answer() for request in waiting] == [answer] * WORKERS
    gunicorn.command("reset")
    assert gunicorn.in_turn() == [FAILED] * 2 + [OPEN] * 2


def test_the_bulkhead_counts_every_worker(gunicorn, dependency):
    gunicorn.start(max_concurrent=2)
    dependency.status, dependency.latency = 200, 0.005
    answers = Counter()
    for _ in range(50):
        answers.update(gunicorn.release([request.send() for request in gunicorn.occupy()]))
    held, refusals = gunicorn.at_once(refused=2)
    assert refusals == [FULL] * 2
    assert gunicorn.stats().in_flight == 2
    assert gunicorn.release(held) == ["ok"] * 2
    assert set(answers) <= {"ok", FULL}
    assert dependency.most_inside <= 2
    assert (gunicorn.stats().in_flight, gunicorn.stats().successes) == (0, answers["ok"] + 2)


def test_killed_workers_give_their_slots_back(gunicorn, dependency):
    gunicorn.start(max_concurrent=2)
    dependency.status = 200
    for _ in range(3):
        held, refusals = gunicorn.at_once(refused=2)
        assert refusals == [FULL] * 2
        wait_for(lambda: len(dependency.inside) == 2)
        for request in held:
            os.kill(request.pid, signal.SIGKILL)
        assert gunicorn.release(held) == ["", ""]
        wait_for(lambda: not dependency.inside and gunicorn.stats().in_flight == 0)
        # The search for dead processes is spaced out, by 50 ms at most.
        time.sleep(0.05)
    assert gunicorn.in_turn() == ["ok"] * WORKERS
    assert dependency.most_inside == 2
