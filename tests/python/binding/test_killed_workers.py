"""Calls that die with their process."""

import contextlib
import os
import signal
import sys

import pytest

from tripcoil import Breaker, CircuitOpenError, testing

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork")


@pytest.fixture
def time():
    with testing.ManualClock() as clock:
        yield clock


def kill_workers(breaker, count, calls=4):
    """Each takes the place of the one before, begins its calls, and is killed."""
    for each in [calls] * count + [0]:
        if not (pid := os.fork()):
            try:
                _permits = breaker.state, [breaker.acquire() for _ in range(each)]
                os.kill(os.getpid(), signal.SIGKILL)
            finally:
                os._exit(1)
        assert os.waitpid(pid, 0)[1] == signal.SIGKILL


@pytest.mark.parametrize("settings", [{}, {"slow_call": 2, "min_calls": 8}])
def test_workers_that_are_killed_again_and_again_show_a_hang(tmp_path, time, settings):
    breaker = Breaker("api", store=tmp_path / "store", **settings)
    for _ in range(2):
        assert breaker.state == "closed"
        kill_workers(breaker, 1)
        time.advance(30)
        with contextlib.suppress(CircuitOpenError):
            breaker.acquire().ignore()
    assert (breaker.state, breaker.stats().failures) == ("open", 8)
    assert breaker.stats().last_error == "worker killed"


def test_deploys_that_kill_healthy_calls_show_nothing(tmp_path, time):
    breaker = Breaker("api", store=tmp_path / "store")
    for _ in range(3):
        kill_workers(breaker, 8)
        time.advance(60)
        breaker.acquire().succeed()
    assert (breaker.state, breaker.stats().failures) == ("closed", 0)


def test_nor_does_one_whose_workers_come_back_slowly(tmp_path, time):
    breaker, workers = Breaker("api", store=tmp_path / "store"), []

    def start_worker():
        reader, writer = os.pipe()
        if not (pid := os.fork()):
            try:
                _permits = [breaker.acquire() for _ in range(4)]
                os.write(writer, b".")
                signal.pause()
            finally:
                os._exit(1)
        workers.append(pid)
        os.close(writer)
        with open(reader, "rb", 0) as ready:
            assert ready.read(1)

    for pause in 0, 10:
        try:
            for _ in range(3):
                start_worker()
                time.advance(pause)
        finally:
            while workers:
                os.kill(workers[-1], signal.SIGKILL)
                os.waitpid(workers.pop(), 0)
    assert breaker.stats().failures == 0


@pytest.mark.parametrize(("waited", "state"), [(0.05, "closed"), (30, "open")])
@pytest.mark.parametrize("ending", [SystemExit, KeyboardInterrupt])
def test_an_exit_is_a_failure_only_long_past_the_usual_time(make, clock, ending, waited, state):
    breaker = make()
    for _ in range(100):
        breaker.call(clock.advance, 0.02)
    clock.advance(60)
    permits = [breaker.acquire() for _ in range(8)]
    clock.advance(waited)
    for permit in permits:
        permit.record(ending())
    assert breaker.state == state


def test_a_job_that_is_killed_in_two_runs_shows_no_hang(tmp_path, time):
    for calls in 20, 20, 20, 0:
        if not (pid := os.fork()):
            try:
                breaker = Breaker("api", store=tmp_path / "store")
                _permits = breaker.state, [breaker.acquire() for _ in range(calls)]
                os.kill(os.getpid(), signal.SIGKILL)
            finally:
                os._exit(1)
        assert os.waitpid(pid, 0)[1] == signal.SIGKILL
        time.advance(60)
    assert Breaker("api", store=tmp_path / "store").stats().failures == 0
