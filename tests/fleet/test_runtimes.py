"""Sync under gevent, and in a subinterpreter."""

import subprocess
import sys
import textwrap

import pytest

PATCH = "from gevent import monkey; monkey.patch_all()\n"
IMPORTS = "import redis, tripcoil.fleet\n"
START = """
import logging, os, signal, subprocess, time
from tripcoil._fleet.operator import Fleet
def until(condition):
    while not condition():
        time.sleep(0.01)
logging.getLogger("tripcoil").addFilter(lambda record: record.msg.startswith("fleet"))
breaker = tripcoil.Breaker("api", window=300)
sync = tripcoil.fleet.Sync(redis.Redis.from_url(URL), interval=0.02).start()
until(lambda: breaker.stats().sync_age is not None)
"""


@pytest.fixture
def run(server, tmp_path):
    def run_program(*parts):
        program = f"URL = {server.url!r}\n" + "".join(map(textwrap.dedent, parts))
        command = [sys.executable, "-W", "ignore", "-c", program]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run_program


@pytest.mark.parametrize("order", [(PATCH, IMPORTS), (IMPORTS, PATCH)], ids=["before", "after"])
def test_no_other_greenlet_runs_in_the_child_of_subprocess(run, order):
    program = """
        import gevent
        def write():
            while True:
                os.write(log, b"%d " % os.getpid())
                gevent.sleep(0)
        log = os.open("log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        gevent.spawn(write)
        for _ in range(5):
            subprocess.run(["true"], close_fds=False)
        print(len(set(open("log").read().split())))
    """
    assert run(*order, START, program) == "1\n"


def test_a_forked_child_under_gevent_syncs_with_one_agent_of_its_own(run):
    program = """
        fleet = Fleet(URL, "default")
        if os.fork() == 0:
            signal.alarm(50)
            breaker.call(int)
            until(lambda: breaker.state == "forced_open")
            sync.stop()
            breaker.reset()
            time.sleep(0.2)
            os._exit(breaker.state != "closed")
        breaker.call(int)
        until(lambda: fleet.status("api")["calls_in_window"] >= 2)
        print(fleet.status("api")["calls_in_window"], fleet.status("api")["hosts"])
        fleet.force_open("api")
        print(os.waitpid(-1, 0)[1])
    """
    assert run(PATCH, IMPORTS, START, program) == "2 1\n0\n"


@pytest.mark.parametrize("patch", ["", PATCH], ids=["threads", "gevent"])
def test_a_child_that_stops_at_once_stays_stopped(run, patch):
    program = """
        if os.fork() == 0:
            sync.stop()
            time.sleep(0.2)
            os._exit(sync._service is not None)
        print(os.waitpid(-1, 0)[1])
    """
    assert run(patch, IMPORTS, START, program) == "0\n"


@pytest.mark.parametrize("patch", ["", PATCH], ids=["threads", "gevent"])
def test_no_call_to_redis_begins_during_a_fork_and_calls_go_on_after_it(run, patch):
    # Registered first, so it runs after the package's hook, just before the fork itself.
    slow_hook = """
        import os, time
        calls, during = [], []
        def dawdle():
            before = len(calls)
            time.sleep(0.2)
            during.append(len(calls) - before)
        os.register_at_fork(before=dawdle)
    """
    program = """
        tripcoil._fleet.service._FORK_WAIT = 50
        send = redis.Redis.execute_command
        redis.Redis.execute_command = lambda *args, **rest: calls.append(1) or send(*args, **rest)
        until(lambda: calls)
        if os.fork() == 0:
            os._exit(0)
        calls.clear()
        until(lambda: calls)
        print(during)
    """
    assert run(patch, slow_hook, IMPORTS, START, program) == "[0]\n"


def in_a_subinterpreter(inner):
    if sys.version_info >= (3, 14):
        program = f"""
            from concurrent import interpreters
            interpreter = interpreters.create()
            interpreter.exec({inner!r})
            interpreter.close()
        """
    else:
        pytest.importorskip("_testcapi")
        program = f"import _testcapi; assert _testcapi.run_in_subinterp({inner!r}) == 0"
    return program


@pytest.mark.parametrize("ending", ["sync.stop()", "pass"])
def test_it_syncs_in_a_subinterpreter_and_ends_with_it(run, server, fleet, ending):
    inner = f"URL = {server.url!r}\n{IMPORTS}{START}" + textwrap.dedent(f"""
        breaker.call(int)
        watcher = redis.Redis.from_url(URL)
        until(lambda: b":1:0:0" in b"".join(watcher.hvals("tripcoil:1:{{default}}:window:api")))
        {ending}
    """)
    run(in_a_subinterpreter(inner))
    assert fleet.status("api")["calls_in_window"] == 1


def test_a_silent_redis_does_not_keep_a_subinterpreter_from_ending(run, server):
    inner = IMPORTS + textwrap.dedent(f"""
        import logging, time
        logging.disable()
        breaker = tripcoil.Breaker("api")
        tripcoil.fleet.Sync(redis.Redis.from_url({server.url!r}, socket_timeout=None)).start()
        time.sleep(0.3)
    """)
    server.freeze()
    assert run(in_a_subinterpreter(inner), "\nprint('ended')") == "ended\n"
